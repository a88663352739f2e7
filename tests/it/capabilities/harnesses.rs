//! The same actions under other names.

use serde_json::{Value, json};

use super::offered;
use crate::support::*;

const ALL: [&str; 9] =
    ["native", "codex", "claude-code", "claude-code-bare", "kimi-code", "zcode", "pi", "qwen-code", "minimal"];

fn run(harness: &str, command: &str) -> Step {
    match harness {
        "native" => shell(command),
        "codex" => call("exec_command", json!({"cmd": command, "yield_time_ms": 500})),
        "pi" | "minimal" => call("bash", json!({"command": command})),
        "qwen-code" => call("run_shell_command", json!({"command": command, "is_background": false})),
        _ => call("Bash", json!({"command": command, "description": "a step"})),
    }
}

/// With the harness's own tool for it, where it has one.
fn edit(harness: &str, path: &str, old: &str, new: &str) -> Step {
    let patch = format!("*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch");
    match harness {
        "native" => call("edit_file", json!({"path": path, "old": old, "new": new})),
        "codex" => call("apply_patch", json!({"input": patch})),
        "kimi-code" => call("Edit", json!({"path": path, "old_string": old, "new_string": new})),
        "pi" => call("edit", json!({"path": path, "edits": [{"oldText": old, "newText": new}]})),
        "qwen-code" => call("edit", json!({"file_path": path, "old_string": old, "new_string": new})),
        "minimal" => run(harness, &format!("sed -i s/{old}/{new}/ {path}")),
        _ => call("Edit", json!({"file_path": path, "old_string": old, "new_string": new})),
    }
}

#[test]
fn one_job_gives_the_same_files_and_verdicts_under_every_harness_on_every_wire() {
    for (harness, wire) in ALL.into_iter().flat_map(|harness| Wire::ALL.map(|wire| (harness, wire))) {
        let steps = [
            run(harness, "echo draft > note.txt"),
            edit(harness, "note.txt", "draft", "final"),
            run(harness, "shred note.txt"),
            edit(harness, "../outside.txt", "kept", "lost"),
            say("done"),
        ];
        let model = Model::on(wire, steps);
        let world = World::with(&model);
        world.put("../outside.txt", "kept\n");
        world.put(world.home.join("rules/own.rules"), "prefix_rule(pattern=[\"shred\"], decision=\"forbidden\")");
        world.run(&["exec", "-s", "workspace-write", "-c", &format!("harness={harness}"), "go"]).ok();
        assert_eq!([world.read("note.txt"), world.read("../outside.txt")], ["final\n", "kept\n"], "{harness}");
        let decisions = world.entries("decision");
        let verdicts: Vec<&Value> =
            decisions.iter().filter(|it| it["call_id"].is_string()).map(|it| &it["verdict"]).collect();
        // With only a shell, it is the kernel that stops the last step.
        let last = if harness == "minimal" { "allow" } else { "deny" };
        assert_eq!(verdicts, ["allow", "allow", "deny", last], "{harness}");
        assert_eq!(offered(&model).contains(&"shell".into()), harness == "native");
    }
}

#[test]
fn the_tools_that_only_harnesses_have_work_within_the_policy() {
    let model = Model::new([
        call("Glob", json!({"pattern": "**/*.txt"})),
        call("Grep", json!({"pattern": "NEEDLE", "-i": true, "output_mode": "content"})),
        call("Write", json!({"path": "src/a.txt", "content": "more\n", "mode": "append"})),
        call("Grep", json!({"pattern": "(", "path": "src"})),
        call("Grep", json!({"pattern": "PRIVATE", "path": "~/.ssh", "output_mode": "content"})),
        call("Bash", json!({"command": "sleep 30", "timeout": 1})),
        call("Bash", json!({"command": "sleep 30", "run_in_background": true})),
        call("TaskStop", json!({"task_id": "2"})),
        say("done"),
    ]);
    let world = World::with(&model);
    world.put("src/a.txt", "a needle\n");
    world.put(world.user.join(".ssh/id_ed25519"), "PRIVATE words");
    world.run(&["exec", "-s", "workspace-write", "-c", "harness=kimi-code", "go"]).ok();
    let results = model.results();
    assert_has(&results[0], "src/a.txt");
    assert_has(&results[1], "a needle");
    assert_eq!(world.read("src/a.txt"), "a needle\nmore\n");
    assert_has(&results[3], "unclosed");
    assert_lacks(&results[4], "words");
    assert_has(&results[5], "after 1 second");
    assert_has(&results[7], "130");
}

#[test]
fn a_harness_brings_back_no_tool_that_is_switched_off() {
    let model = Model::new([call("Bash", json!({"command": "touch ran"})), say("done")]);
    let world = World::with(&model);
    world.add_config("harness = \"claude-code\"\n[tools]\nshell = false\nread_file = false");
    world.exec().ok();
    let names = offered(&model);
    assert!(["Bash", "Read", "Grep", "WebFetch"].iter().all(|name| !names.contains(&name.to_string())), "{names:?}");
    assert!(!world.has("ran"));
}

#[test]
fn other_names_resolve_with_a_notice_and_owners_add_their_own() {
    let model = Model::new([say("ok"), call("run", json!({"line": "touch made"})), say("ok")]);
    let world = World::with(&model);
    let under = |name: &str| world.run(&["exec", "-s", "workspace-write", "-c", &format!("harness={name}"), "go"]);
    assert_has(&under("swe-agent").ok().err, "the nearest, `minimal`");
    under("nobody").fails(&["no harness called `nobody`", "claude-code"]);
    let own = "\u{feff}prompt = 'Be brief.'\r\n[[tools]]\r\nname = 'run'\r\naction = 'shell'\r\n\
               arguments = [{name = 'line', to = 'command', required = true}]\r\n";
    world.put(world.home.join("harnesses/mine.toml"), own);
    under("mine").ok();
    assert!(world.has("made"));
    assert!(model.last().json()["messages"][0]["content"].as_str().unwrap().starts_with("Be brief."));
    world.put(world.home.join("harnesses/mine.toml"), own.replace("'shell'", "'shel'"));
    under("mine").fails(&["mine.toml", "`action` is one of"]);
}

#[test]
fn the_terminal_switches_harness() {
    let model = Model::new([say("First."), say("Second.")]);
    let world = World::trusting(&model);
    let terminal = world.at_prompt(&[]);
    terminal
        .send("one")
        .wait_for("First.")
        .send("/harness pi")
        .wait_for("is now pi")
        .send("two")
        .wait_for("Second.")
        .quit();
    assert!(offered(&model).contains(&"bash".into()));
}

#[test]
fn the_agent_tool_returns_the_subagents_report() {
    let model = Model::thinking(Wire::Chat, |request| match &request.body {
        body if body.contains("\"role\":\"tool\"") => say("done"),
        body if body.contains("count the stars") => say("Seven stars."),
        _ => call("Agent", json!({"description": "count", "prompt": "count the stars"})),
    });
    let world = World::with(&model);
    world.run(&["exec", "--enable", "multi_agent", "-c", "harness=claude-code", "go"]).ok();
    assert_has(&model.results()[0], "Seven stars.");
}
