//! The owner takes back, inspects, rewrites, moves and erases.

mod commitments;
mod custody;
mod history;
mod memory;
mod preview;
mod prompts;
mod random;
mod shortcuts;
mod undo;

use serde_json::{Value, json};

use crate::audit::schemas::Schema;
use crate::support::*;

/// Runs whatever follows `Run: ` in the request.
pub fn obedient() -> Model {
    Model::thinking(Wire::Chat, |request| {
        let body = request.json();
        let last = body["messages"].as_array().unwrap().last().unwrap();
        let script = last["content"].as_str().filter(|_| last["role"] == "user").and_then(|it| it.rsplit_once("Run: "));
        script.map_or(say("done"), |(_, script)| shell(script))
    })
}

impl World {
    pub fn job(&self, script: &str) -> Run {
        self.run(&["exec", "-s", "workspace-write", &format!("Run: {script}")]).ok()
    }

    fn next_job(&self, script: &str) -> Run {
        self.run(&["exec", "-s", "workspace-write", "resume", "--last", &format!("Run: {script}")]).ok()
    }

    /// A command whose arguments hold no spaces.
    pub fn line(&self, line: &str) -> Run {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    /// Every name in the workspace with its kind, mode, target and content.
    pub fn tree(&self) -> String {
        let list = "find . -mindepth 1 -printf '%p %y %m %l\\n'; find . -type f -exec sha256sum {} +";
        self.bash(&format!("({list}) | LC_ALL=C sort")).out
    }

    pub fn latest_session(&self) -> String {
        self.sessions().pop().unwrap().file_stem().unwrap().to_str().unwrap().into()
    }

    /// The record verifies, fits its schema, and has entries of these kinds.
    #[track_caller]
    pub fn has_sound_record_of(&self, kinds: &[&str]) {
        self.line("audit verify").ok();
        let found = Schema::of_record().check_home(self);
        assert!(kinds.iter().all(|kind| found.iter().any(|it| it == kind)), "{found:?}");
    }
}

pub fn sent(model: &Model) -> String {
    model.last().json().to_string()
}

/// One field of each item in a list.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default()).collect()
}
