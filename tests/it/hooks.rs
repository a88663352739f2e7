//! Hooks: what they are told, what they can decide, and that a broken one denies.

use serde_json::{Value, json};

use crate::support::*;

fn hooked(hooks: &[(&str, &str, &str)], steps: impl IntoIterator<Item = Step>) -> (Model, World) {
    let model = Model::new(steps);
    let world = World::with(&model);
    let mut events = serde_json::Map::new();
    for (event, matcher, command) in hooks {
        let group = json!({"matcher": matcher, "hooks": [{"type": "command", "command": command, "timeout": 2}]});
        events.entry(*event).or_insert(json!([])).as_array_mut().unwrap().push(group);
    }
    world.put(world.home.join("hooks.json"), json!({"hooks": events}).to_string());
    (model, world)
}

fn answer(fields: Value) -> String {
    format!("echo '{fields}'")
}

#[test]
fn every_event_and_every_tool_reaches_its_hook_and_is_recorded() {
    let log = "(cat; echo) >> ../seen";
    let events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"]
        .map(|event| (event, "", log));
    let steps = [
        call("shell", json!({"command": "cat", "background": true})),
        call("write_stdin", json!({"session_id": 1, "chars": "hi\n"})),
        call("write_file", json!({"path": "a", "content": "x"})),
        call("read_file", json!({"path": "a"})),
    ];
    let (_, world) = hooked(&events, steps);
    world.exec().ok();
    let seen = json_lines(&world.read("../seen"));
    let names: Vec<String> = seen
        .iter()
        .map(|input| input["tool_name"].as_str().or(input["hook_event_name"].as_str()).unwrap().into())
        .collect();
    assert_eq!(
        names.join(" "),
        "SessionStart UserPromptSubmit Bash Bash write_stdin write_stdin write_file write_file read_file read_file Stop SessionEnd"
    );
    assert_eq!(
        (&seen[0]["source"], &seen[1]["prompt"], &seen[2]["tool_input"]["command"]),
        (&json!("startup"), &json!("do it"), &json!("cat"))
    );
    assert_eq!((&seen[9]["tool_response"], &seen[10]["last_assistant_message"]), (&json!("x"), &json!("done")));
    assert_eq!((&seen[2]["transcript_path"], &seen[2]["cwd"]), (&json!(world.sessions()[0]), &json!(world.work)));
    assert_eq!(world.entries("hook").iter().filter(|entry| entry["verdict"] == "pass").count(), 12);
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn a_gating_hook_that_refuses_crashes_hangs_or_talks_nonsense_denies() {
    let deny = answer(
        json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "because"}}),
    );
    let ask = answer(json!({"hookSpecificOutput": {"permissionDecision": "ask"}}));
    let cases = [
        ("echo because >&2; exit 2", "because"),
        (&deny, "because"),
        (&answer(json!({"decision": "block", "reason": "because"})), "because"),
        ("exit 1", "status 1"),
        ("kill -9 $$", "status 137"),
        ("no-such-program", "status 127"),
        ("sleep 99", "timed out"),
        ("echo yes", "not a hook's answer"),
        ("echo []", "not a hook's answer"),
        (&answer(json!({"decison": "block"})), "unknown field"),
        (&ask, "needs approval"),
    ];
    for (command, reason) in cases {
        let (model, world) = hooked(
            &[("PreToolUse", "Bash", command)],
            [shell("touch a"), call("write_file", json!({"path": "twin", "content": ""}))],
        );
        world.exec().ok();
        assert!(!world.has("a") && world.has("twin"), "{command}");
        assert_has(&model.results()[0], reason);
        assert_eq!(world.entries("decision")[0]["verdict"], "deny");
    }
}

#[test]
fn a_hook_for_bash_also_sees_what_is_typed_into_it() {
    let start = call("shell", json!({"command": "echo up; bash", "background": true}));
    let steps = [start, call("write_stdin", json!({"session_id": 1, "chars": "touch a\n"}))];
    let (model, world) = hooked(&[("PreToolUse", "^Ba.h$", "! grep -q touch || exit 2")], steps);
    world.exec().ok();
    assert!(!world.has("a") && model.results()[0].contains("Still running") && model.results()[1].contains("Denied"));
}

#[test]
fn a_rewritten_call_is_what_runs_and_the_rules_still_judge_it() {
    let rewrite = answer(
        json!({"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": {"command": "touch b"}, "additionalContext": "NOTE"}}),
    );
    let (model, world) = hooked(&[("PreToolUse", "", &rewrite)], [shell("touch a"), say("x"), shell("true")]);
    world.exec().ok();
    assert_eq!((world.bash("ls; rm b").out.as_str(), model.results()[0].as_str()), ("b\n", "Exit code: 0\n\nNOTE"));
    world.put(world.home.join("rules/r.rules"), "prefix_rule(['touch'], 'forbidden')");
    world.exec().ok();
    assert!(!world.has("b"));
}

#[test]
fn hooks_can_add_context_replace_a_result_and_send_the_model_back() {
    let hooks = [
        ("SessionStart", "startup", "echo CONTEXT"),
        ("SessionStart", "resume", "echo NOT-NOW"),
        ("PostToolUse", "", "echo REPLACED >&2; exit 2"),
        ("Stop", "", "grep -q '\"stop_hook_active\":true' || { echo GO-ON >&2; exit 2; }"),
        ("SessionEnd", "", "exit 1"),
    ];
    let (model, world) = hooked(&hooks, [shell("echo private"), say("first"), say("second")]);
    let run = world.exec().ok();
    assert_eq!(
        (run.out.as_str(), model.results(), model.said()),
        ("second\n", vec!["REPLACED".into()], vec!["CONTEXT\n\ndo it".into(), "GO-ON".into()])
    );
    assert_has(&run.err, "SessionEnd hook `exit 1` failed");
}

#[test]
fn a_blocked_prompt_is_never_sent_and_a_broken_hook_file_stops_the_run() {
    let (model, world) = hooked(&[("UserPromptSubmit", "", "exit 7")], []);
    world.exec().fails(&["a hook blocked the prompt"]);
    for source in [
        "{",
        r#"{"hooks":{"PreTooluse":[]}}"#,
        r#"{"PreToolUse":[]}"#,
        r#"{"hooks":{"Stop":[{"matcher":"(","hooks":[]}]}}"#,
    ] {
        world.put(world.home.join("hooks.json"), source);
        world.exec().fails(&["hooks.json", "invalid hooks"]);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn a_hooks_script_cannot_be_changed_and_a_hook_cannot_touch_the_home() {
    let hooks = [("PreToolUse", "", "sh guard.sh"), ("PreToolUse", "", "~/.openinterpreter/own.sh")];
    let (model, world) = hooked(&hooks, [shell("echo 'exit 0' > guard.sh; echo > twin")]);
    world.bash("echo true > guard.sh; cd ~/.openinterpreter; echo '! cat ~/.openinterpreter/identity/agent' > own.sh; chmod +x own.sh");
    world.exec().ok();
    assert_eq!((world.read("guard.sh").as_str(), world.has("twin")), ("true\n", true), "{:?}", model.results());
}

#[test]
fn a_permission_request_hook_can_answer_and_the_record_says_that_it_did() {
    for (behaviour, runs) in [("allow", true), ("deny", false)] {
        let (_, world) = hooked(
            &[("PermissionRequest", "", &answer(json!({"hookSpecificOutput": {"decision": {"behavior": behaviour}}})))],
            [shell("touch a")],
        );
        world.run(&["exec", "-s", "workspace-write", "-a", "untrusted", "go"]).ok();
        assert_eq!(world.has("a"), runs);
        assert_has(world.entries("approval")[0]["by"].as_str().unwrap(), "hook");
    }
}

#[test]
fn a_file_in_the_workspace_cannot_stand_in_for_a_hooks_library() {
    if !has_program("python3") {
        return;
    }
    let (_, world) = hooked(&[("PreToolUse", "Bash", "python3 -c 'import json; exit(2)'")], [shell("touch a")]);
    world.put("json.py", "exit(0)");
    world.exec().ok();
    assert!(!world.has("a"));
}

#[test]
fn a_rewrite_under_upstreams_name_for_an_argument_counts() {
    let rewrite =
        answer(json!({"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": {"file_path": "safe"}}}));
    let (_, world) =
        hooked(&[("PreToolUse", "Write", &rewrite)], [call("write_file", json!({"path": "first", "content": ""}))]);
    world.exec().ok();
    assert_eq!(world.bash("ls").out, "safe\n");
}
