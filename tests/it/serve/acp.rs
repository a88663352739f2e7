//! `acp`.

use serde_json::{Value, json};

use super::client::Client;
use super::{column, with_sdk};
use crate::support::*;

fn chunks(step: &Value, kind: &str) -> String {
    let updates = step["updates"].as_array().unwrap().iter().filter(|update| update["sessionUpdate"] == kind);
    updates.map(|update| update["content"]["text"].as_str().unwrap()).collect()
}

#[test]
fn the_official_sdk_asks_cancels_switches_and_loads() {
    let sleeper = Sleeper::new();
    let model = Model::new([
        shell("touch allowed; echo made"),
        say("It is there."),
        call("write_file", json!({"path": "rejected", "content": "```\nx"})),
        say("Then not."),
        shell(&sleeper.command()),
        shell("touch unanswered"),
    ]);
    let world = World::with(&model);
    let Some(seen) = with_sdk(&world, "acp-client.js", &[]) else { return };
    assert_eq!((&seen["initialized"]["protocolVersion"], &seen["exit"]), (&json!(1), &json!(0)));
    assert_eq!(seen["session"]["modes"]["currentModeId"], "workspace-write");

    let allowed = &seen["allowed"];
    assert_eq!(chunks(allowed, "agent_message_chunk"), "It is there.");
    assert_has(&chunks(allowed, "agent_thought_chunk"), "MCP servers are not used");
    assert_has(&model.requests()[0].body, "unsaved words");
    let asked = &allowed["questions"][0]["toolCall"];
    assert_eq!(asked["title"], "touch allowed; echo made");
    let mut of_call = allowed["updates"].as_array().unwrap().clone();
    of_call.retain(|update| update["toolCallId"] == asked["toolCallId"]);
    assert_eq!(column(&of_call[1..], "status"), ["in_progress", "completed"]);
    assert_eq!(of_call[2]["content"][0]["content"]["text"], "```\nmade\n```");
    let edit = &seen["rejected"]["questions"][0]["toolCall"];
    assert_eq!(edit["kind"], "edit");
    assert!(edit["content"][0]["content"]["text"].as_str().unwrap().starts_with("````\nwrite "), "{edit}");

    let steps =
        ["allowed", "rejected", "cancelledWhileRunning", "cancelledWhileAsking", "last"].map(|it| seen[it].clone());
    assert_eq!(column(&steps, "stopReason"), ["end_turn", "end_turn", "cancelled", "cancelled", "end_turn"]);
    assert!(world.has("allowed") && !["rejected", "unanswered", "started"].iter().any(|name| world.has(name)));
    assert_eq!(sleeper.count(), 0);
    let approvals = world.entries("approval");
    assert_eq!(column(&approvals, "answer"), ["once", "no", "once", "no"]);
    assert_eq!(approvals[0]["by"], "the acp client \"an-editor\"");

    let options = seen["options"]["configOptions"].as_array().unwrap();
    assert_eq!(column(options, "currentValue"), ["read-only", "another", "default"]);
    assert_eq!(model.last().json()["model"], "another");
    assert_eq!(seen["listed"]["sessions"][0]["sessionId"], seen["session"]["sessionId"]);
    assert_has(&chunks(&seen["loaded"], "user_message_chunk"), "rejected");
    assert_eq!(chunks(&seen["loaded"], "agent_message_chunk"), "It is there.Then not.done");
    assert_eq!((world.sessions().len(), &world.entries("session")[0]["source"]), (1, &json!("acp")));
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn the_owners_settings_hold_and_a_failure_names_its_cause() {
    let model = Model::new([shell("touch made"), refusal(400, "no such thing")]);
    let world = World::with(&model);
    let mut editor = Client::start(&world, &["acp", "-s", "read-only", "-a", "never"]);
    let place = json!({"cwd": world.work, "mcpServers": []});
    editor.refuses("session/new", place.clone(), "`initialize` first");
    editor.call("initialize", json!({"protocolVersion": 1}));
    editor.refuses("session/new", json!({"cwd": world.work.join("absent"), "mcpServers": []}), "absent");
    let session = editor.call("session/new", place)["sessionId"].clone();
    editor.refuses("session/set_mode", json!({"sessionId": session, "modeId": "unprotected"}), "there is no mode");
    editor.call("session/set_model", json!({"sessionId": session, "modelId": "other"}));
    let prompt = |block: Value| json!({"sessionId": session, "prompt": [{"type": "text", "text": "go"}, block]});
    editor.refuses("session/prompt", prompt(json!({"type": "image", "mimeType": "image/png", "data": "?"})), "base64");
    let data = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, picture(4, 4));
    editor.refuses(
        "session/prompt",
        prompt(json!({"type": "image", "mimeType": "image/png", "data": data})),
        "such thing",
    );
    assert_has(&model.last().body, &format!("data:image/png;base64,{data}"));
    assert_eq!(model.last().json()["model"], "other");
    assert!(!world.has("made") && editor.heard.iter().all(|message| message["jsonrpc"] == "2.0"));
    editor.leave().unwrap().ok();
}
