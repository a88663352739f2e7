//! The tools that are off until the owner sets them up.

mod computer;
mod finishing;
mod harnesses;
mod images;
mod platform;
mod voice;
mod web;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

/// The names of the tools in the last request, on any wire.
fn offered(model: &Model) -> Vec<String> {
    let name = |tool: &Value| tool["function"]["name"].as_str().or(tool["name"].as_str()).unwrap().to_owned();
    model.last().json()["tools"].as_array().unwrap().iter().map(name).collect()
}

/// Puts a copy of `paths` in the user's `tools`, since a sandbox would not see them if they lay in /tmp.
fn bring_in(world: &World, paths: &[&Path]) -> PathBuf {
    for path in paths {
        world.bash(&format!("mkdir -p ~/tools && cd ~/tools && {{ cp -al {path:?} . || cp -af {path:?} .; }}")).ok();
    }
    world.user.join("tools")
}

/// Config for a second provider at `server`.
fn beside(server: &http::Server) -> String {
    format!("[model_providers.beside]\nbase_url = \"{}/v1\"\n", server.url())
}

#[test]
fn what_is_off_costs_nothing_and_cannot_be_called() {
    let model = Model::new([call("web_fetch", serde_json::json!({"url": "http://127.0.0.1:9/"})), say("ok")]);
    World::with(&model).exec().ok();
    let first = model.requests()[0].body.to_lowercase();
    for word in ["web_", "image", "\"computer\"", "update_plan", "request_user_input"] {
        assert_lacks(&first, word);
    }
    assert!(!offered(&model).contains(&"web_fetch".into()));
    assert_has(&model.results()[0], "no tool");
}
