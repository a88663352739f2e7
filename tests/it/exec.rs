//! `exec`: its input, output, flags and sessions.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_person_sees_each_command_and_then_only_the_answer_on_stdout() {
    let model = Model::new([shell("printf 'a\\033[2Jb'; exit 3"), say("All done.")]);
    let run = World::with(&model).exec().ok();
    assert_eq!(run.out, "All done.\n");
    assert_eq!(run.err.split_once('\n').unwrap().1, "$ printf 'a\\033[2Jb'; exit 3\n  a\\x1b[2Jb\nexit 3\n");
}

#[test]
fn output_is_shown_while_the_command_still_runs() {
    let model = Model::new([shell("echo ear''ly; until [ -e go ]; do sleep 0.01; done")]);
    let world = World::with(&model);
    let mut child = world.command(&["exec", "hi"]).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "  early"));
    world.put("go", "");
    Run::of(child).ok();
}

#[test]
fn json_events_have_upstreams_shape() {
    let model =
        Model::new([shell("echo 'a b'; exit 2"), call("write_file", json!({"path": "n", "content": ""})), say("ok")]);
    let world = World::with(&model);
    let events = world.run(&["exec", "--experimental-json", "--sandbox", "workspace-write", "hi"]).ok().events();
    let id = world.sessions()[0].file_stem().unwrap().to_str().unwrap().to_owned();
    let command = events[2]["item"]["command"].as_str().unwrap();
    assert_eq!(shlex::split(command).unwrap()[1..], ["-c", "echo 'a b'; exit 2"]);
    let execution = |output: &str, code: Value, status: &str| json!({"id": "item_0", "type": "command_execution", "command": command, "aggregated_output": output, "exit_code": code, "status": status});
    let change = json!({"id": "item_1", "type": "file_change", "changes": [{"path": world.work.join("n"), "kind": "add"}], "status": "completed"});
    let expected = [
        json!({"type": "thread.started", "thread_id": id}),
        json!({"type": "turn.started"}),
        json!({"type": "item.started", "item": execution("", Value::Null, "in_progress")}),
        json!({"type": "item.completed", "item": execution("a b\n", 2.into(), "failed")}),
        json!({"type": "item.completed", "item": change}),
        json!({"type": "item.completed", "item": {"id": "item_2", "type": "agent_message", "text": "ok"}}),
    ];
    assert_eq!(events[..6], expected);
    assert_eq!((events.len(), &events[6]["type"]), (7, &json!("turn.completed")));
}

#[test]
fn a_failed_turn_says_so_in_json_and_writes_no_answer_file() {
    let model = Model::new([Step::Status(400, "", "nope".into())]);
    let world = World::with(&model);
    let last = world.run(&["exec", "--json", "-o", "answer", "hi"]).fails(&["nope"]).events().pop().unwrap();
    assert_eq!(last["type"], "turn.failed");
    assert_has(last["error"]["message"].as_str().unwrap(), "nope");
    assert!(!world.has("answer"));
    world.run(&["exec", "-o", "answer", "hi"]).ok();
    assert_eq!(world.read("answer"), "done");
}

#[test]
fn a_command_cannot_redirect_the_answer_file() {
    let model = Model::new([shell("ln -s ~/.bashrc answer")]);
    let world = World::with(&model);
    world.run(&["exec", "-s", "workspace-write", "-o", "answer", "hi"]).fails(&["replaced by a link"]);
    assert!(!world.has(world.user.join(".bashrc")));
}

#[test]
fn stdin_is_the_prompt_or_is_attached_to_it() {
    let model = Model::new([]);
    let world = World::with(&model);
    let cases: [(&[&str], &[u8], &str); 5] = [
        (&["exec"], b"plain", "plain"),
        (&["exec", "-"], b"\xEF\xBB\xBFmarked", "marked"),
        (&["e"], b"\xFF\xFEh\0\xE9\0", "hé"),
        (&["exec", "sum"], b"1\n2\n", "sum\n\n<stdin>\n1\n2\n</stdin>"),
        (&["exec", "resume", "--last", "next"], b"not read", "next"),
    ];
    for (arguments, input, prompt) in cases {
        world.run_with_input(arguments, input).ok();
        assert_eq!(model.said().last().unwrap(), prompt);
    }
}

#[test]
fn bad_input_is_refused_before_anything_is_sent_or_recorded() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.run_with_input(&["exec"], " \n").fails(&["there is no prompt"]);
    world.run_with_input(&["exec"], b"caf\xE9").fails(&["not valid UTF-8"]);
    world.run_with_input(&["exec", "-c", "limits.prompt_bytes=4"], "12345").fails(&["limits.prompt_bytes"]);
    world.run(&["exec", "-C", "missing", "hi"]).fails(&["missing", "-C"]);
    world.run(&["exec", "--add-dir", "missing", "hi"]).fails(&["--add-dir"]);
    world.run(&["exec", "-o", "missing/answer", "hi"]).fails(&["-o"]);
    world.run(&["exec", "-i", "missing.png", "hi"]).fails(&["missing.png does not exist"]);
    world.run(&["exec", "--enable", "warp", "hi"]).fails(&["unknown feature"]);
    world.run(&["exec", "resume", "0199a213-81c0-7800-8aa1-bbab2a035a53", "hi"]).fails(&["there is no session"]);
    for usage in [&["exec", "--nope"][..], &["exec", "-s", "open", "hi"], &["exec", "-c", "x", "hi"], &["nope"], &[]] {
        assert_eq!(world.run(usage).code, 2, "{usage:?}");
    }
    assert!(model.requests().is_empty() && world.sessions().is_empty());
}

#[test]
fn a_prompt_argument_does_not_wait_for_ever_on_a_silent_stdin() {
    let model = Model::new([]);
    let world = World::with(&model);
    let mut child =
        world.command(&["exec", "-c", "limits.stdin_wait_ms=50", "hi"]).stdin(Stdio::piped()).spawn().unwrap();
    let _still_open = child.stdin.take();
    assert_has(&Run::of(child).ok().err, "stayed open and silent");
    assert_eq!(model.said(), ["hi"]);
}

#[test]
fn the_typescript_sdks_command_line_works() {
    let model = Model::on(Wire::Responses, [say("first"), say(r#"{"n": 1}"#)]);
    let world = World::new();
    world.put("schema.json", r#"{"type":"object"}"#);
    world.put("p.png", picture(4, 4));
    let base = format!("openai_base_url=\"{}/v1\"", model.server.url());
    let start = [
        "exec",
        "--experimental-json",
        "--config",
        &base,
        "--model",
        "m",
        "--sandbox",
        "workspace-write",
        "--cd",
        ".",
        "--add-dir",
        "..",
        "--skip-git-repo-check",
    ];
    let id = world.run_with_input(&start, "one").ok().events()[0]["thread_id"].as_str().unwrap().to_owned();
    let rest = [
        "--output-schema",
        "schema.json",
        "--config",
        "model_reasoning_effort=\"high\"",
        "--config",
        "sandbox_workspace_write.network_access=false",
        "--config",
        "web_search=\"disabled\"",
        "--config",
        "approval_policy=\"never\"",
        "resume",
        &id,
        "--image",
        "p.png",
    ];
    let run = world.run_with_input(&[&start[..], &rest].concat(), "two").ok();
    assert_eq!((run.events()[0]["thread_id"].as_str(), run.events().len()), (Some(id.as_str()), 4));
    let body = model.last().json();
    assert_eq!(
        (&body["reasoning"]["effort"], &body["text"]["format"]["schema"]),
        (&json!("high"), &json!({"type": "object"}))
    );
    assert_has(&model.last().body, "data:image/png;base64,iVBORw0KGgo");
    assert_eq!(model.said(), ["one", "two"]);
}

#[test]
fn flags_on_both_sides_of_a_subcommand_add_up() {
    let model = Model::new([]);
    let world = World::with(&model);
    world
        .run(&[
            "-c",
            "developer_instructions=EARLY",
            "-m",
            "a",
            "--yolo",
            "exec",
            "-s",
            "read-only",
            "-c",
            "service_tier=LATE",
            "-m",
            "b",
            "hi",
        ])
        .ok();
    assert_has(&model.last().body, "EARLY");
    assert_eq!(world.entries("session")[0]["policy"]["mode"], "read-only");
    assert_eq!((&model.last().json()["service_tier"], &model.last().json()["model"]), (&json!("LATE"), &json!("b")));
}

#[test]
fn an_answer_must_match_the_output_schema() {
    for wire in Wire::ALL {
        let model = Model::on(wire, [say(r#"{"n":"x"}"#), say("```json\n{\"n\":2}\n```"), say("no"), say("still no")]);
        let world = World::with(&model);
        world.put("s.json", r#"{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}"#);
        assert_eq!(world.run(&["exec", "--output-schema", "s.json", "hi"]).ok().out, "{\"n\":2}\n");
        assert_has(&model.requests()[0].body, r#""required":["n"]"#);
        assert_has(model.said().last().unwrap(), "want integer");
        assert_eq!(world.run(&["exec", "--output-schema", "s.json", "hi"]).fails(&["does not match"]).out, "");
        world.put("s.json", r#"{"$ref":"file:///etc/passwd"}"#);
        world.run(&["exec", "--output-schema", "s.json", "hi"]).fails(&["s.json", "not a valid JSON Schema"]);
    }
}

#[test]
fn resume_finds_the_last_session_of_this_folder_and_fork_leaves_it_alone() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.put("other/x", "");
    assert_has(&world.run(&["exec", "resume", "--last", "here"]).ok().err, "this is a new one");
    world.run(&["exec", "-C", "other", "there"]).ok();
    world.confined(&[], "true").ok();
    world.run(&["exec", "resume", "--last", "again"]).ok();
    assert_eq!(model.said(), ["here", "again"]);

    let listed = world.run(&["sessions", "--json"]).ok().json();
    assert_eq!(
        listed.as_array().unwrap().iter().map(|it| it["title"].as_str().unwrap()).collect::<Vec<_>>(),
        ["here", "there"]
    );
    let before = world.read(&world.sessions()[0]);
    world.run(&["exec", "fork", listed[0]["id"].as_str().unwrap(), "aside"]).ok();
    assert_eq!(
        (model.said(), world.read(&world.sessions()[0])),
        (["here", "again", "aside"].map(String::from).to_vec(), before)
    );
    world.run(&["exec", "resume", "--last", "--all", "on"]).ok();
    assert_eq!(model.said(), ["here", "again", "aside", "on"]);
}

#[test]
fn compact_replaces_the_conversation_but_keeps_the_instructions() {
    let model = Model::new([say("long story"), say("THE GIST")]);
    let world = World::with(&model);
    world.put("AGENTS.md", "RULE");
    world.run(&["exec", "first"]).ok();
    world.run(&["exec", "resume", "--last", "/compact"]).ok();
    world.run(&["exec", "resume", "--last", "next"]).ok();
    ["THE GIST", "RULE", "next"].iter().for_each(|part| assert_has(&model.last().body, part));
    assert_lacks(&model.last().body, "long story");
}

#[test]
fn review_is_read_only_and_verify_asks_once_more() {
    let model = Model::new([shell("touch x"), say("fine"), say("first try"), say("checked")]);
    let world = World::with(&model);
    world.run(&["exec", "--yolo", "review", "--base", "trunk"]).ok();
    assert_has(&model.said()[0], "git diff trunk...HEAD");
    assert!(!world.has("x"));
    assert_eq!(world.run(&["exec", "--verify", "--timeout", "600", "hi"]).ok().out, "checked\n");
    assert_has(&model.said()[0], "About 600 seconds are left");
}

#[test]
fn agents_md_is_read_from_the_home_and_from_the_root_down() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.put(world.home.join("AGENTS.md"), "FROM-HOME");
    world.put(world.root.join("AGENTS.md"), "ABOVE-ROOT");
    world.put(".git/HEAD", "");
    world.put("AGENTS.md", b"\xFF\xFER\0O\0O\0T\0");
    world.put("sub/AGENTS.md", "SHADOWED");
    world.put("sub/AGENTS.override.md", "\u{feff}NEAREST\r\n");
    world.run(&["exec", "-C", "sub", "hi"]).ok();
    let said = model.said().concat();
    assert!(
        ["FROM-HOME", "\nROOT\n", "\nNEAREST\n", "\nhi"].map(|part| said.find(part).unwrap()).is_sorted(),
        "{said}"
    );
    ["ABOVE-ROOT", "SHADOWED"].iter().for_each(|part| assert_lacks(&said, part));

    assert_has(&world.run(&["exec", "-C", "sub", "-c", "project_doc_max_bytes=9", "hi"]).ok().err, "were cut");
    ["\nRO\n", "\nNEAREST\n"].iter().for_each(|part| assert_has(&model.said().concat(), part));
}

#[test]
fn agents_md_cannot_bring_in_a_hidden_file() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.bash("mkdir ~/.ssh; echo PRIVATE > ~/.ssh/id; ln -s ~/.ssh/id AGENTS.md");
    assert_has(&world.exec().ok().err, "leads to a protected file");
    assert_lacks(&model.last().body, "PRIVATE");
}

#[test]
fn the_owner_can_replace_or_switch_off_a_template() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.put(world.home.join("prompts/system.md"), "Be brief.\n");
    world.put(world.home.join("prompts/environment.md"), "");
    world.run(&["exec", "-c", "tools={shell=false,edit_file=false}", "hi"]).ok();
    let body = model.last().json();
    assert_eq!(body["messages"][0]["content"], "Be brief.");
    assert_eq!(
        body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]).collect::<Vec<_>>(),
        ["read_file", "write_file"]
    );
}

#[test]
fn a_failed_call_goes_back_to_the_model() {
    for wire in Wire::ALL {
        let calls = [
            ("no such/tool", "{}"),
            ("write_file", r#"{"path":"a","content":"hal"#),
            ("shell", "[]"),
            ("write_stdin", r#"{"session_id":9}"#),
        ];
        let model = Model::on(
            wire,
            [Step::Reply { text: String::new(), calls: calls.map(|(a, b)| (a.into(), b.into())).into() }],
        );
        let world = World::with(&model);
        world.exec().ok();
        assert_eq!(model.results().len(), 4);
        for (result, part) in
            model.results().iter().zip(["there is no tool", "cut off", "invalid arguments", "no background command"])
        {
            assert_has(result, part);
        }
        assert!(!world.has("a"));
    }
}

#[test]
fn a_turn_that_goes_nowhere_is_stopped() {
    let model = Model::new(vec![shell("false"); 9]);
    World::with(&model).exec().fails(&["same failing `shell` call 5 times"]);
    assert_eq!(model.requests().len(), 5);
    let model = Model::new(vec![shell("true"); 9]);
    World::with(&model).run(&["exec", "-c", "limits.steps=2", "hi"]).fails(&["limits.steps"]);
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn ctrl_c_cancels_a_request_and_leaves_no_closing_event() {
    let model = Model::new([Step::Hang]);
    let world = World::with(&model);
    let child = world.command(&["exec", "--json", "hi"]).spawn().unwrap();
    wait_until("the request arrives", || !model.requests().is_empty());
    signal(&child, Signal::INT);
    assert_eq!(Run::of(child).fails(&["Interrupted"]).events().last().unwrap()["type"], "turn.started");
    assert_eq!(world.entries("turn"), [json!({"status": "interrupted"})]);
}
