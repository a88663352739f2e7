//! `app-server` on stdio.

use serde_json::{Value, json};

use super::client::Client;
use super::{ASKING, column};
use crate::support::*;

fn items(client: &Client, method: &str) -> Vec<Value> {
    client.all(method).iter().map(|params| params["item"].clone()).collect()
}

/// Answers the next question, which must be of this kind, and returns it.
#[track_caller]
fn decide(client: &mut Client, kind: &str, result: Value) -> Value {
    let question = client.until(|message| message["id"].is_number() && message["method"].is_string());
    assert_eq!(question["method"], format!("item/{kind}/requestApproval"));
    client.write(json!({"id": question["id"], "result": result}));
    question["params"].clone()
}

#[test]
fn a_turn_streams_its_items_under_the_servers_flags_and_the_threads_settings() {
    let write = call("write_file", json!({"path": "new", "content": "text\n"}));
    let model = Model::new([shell("echo hello"), write, say("All done.")]);
    let world = World::with(&model);
    let mut client = Client::app(&world, &["-s", "workspace-write", "-m", "flagged", "-c", "model_verbosity=low"]);
    let started =
        client.call("thread/start", json!({"baseInstructions": "Be brief.", "developerInstructions": "Mine."}));
    assert_eq!((&started["model"], &started["sandbox"]["type"]), (&json!("flagged"), &json!("workspaceWrite")));
    client.turn(&started["thread"]["id"], "go");

    let ended = items(&client, "item/completed");
    assert_eq!(column(&ended, "type"), ["userMessage", "commandExecution", "fileChange", "agentMessage"]);
    assert_eq!(column(&ended, "id"), column(&items(&client, "item/started"), "id"));
    assert_eq!((&ended[1]["aggregatedOutput"], &ended[1]["exitCode"]), (&json!("hello\n"), &json!(0)));
    assert_eq!(column(&client.all("item/commandExecution/outputDelta"), "delta").concat(), "hello\n");
    assert_has(ended[2]["changes"][0]["diff"].as_str().unwrap(), "+text");
    assert_eq!(column(&client.all("item/agentMessage/delta"), "delta"), ["All ", "done."]);
    assert_eq!((&ended[3]["text"], &ended[3]["phase"]), (&json!("All done."), &json!("final_answer")));
    let usage = &client.all("thread/tokenUsage/updated")[2]["tokenUsage"];
    assert_eq!((&usage["total"]["inputTokens"], &usage["last"]["inputTokens"]), (&json!(300), &json!(100)));
    assert!(client.heard.iter().all(|message| message.get("jsonrpc").is_none()));
    assert!(model.last().json()["messages"][0]["content"].as_str().unwrap().starts_with("Be brief.\n\nMine."));
    client.leave().unwrap().ok();
    let header = &world.entries("session")[0];
    assert_eq!(
        (&header["source"], &header["config"]["model_verbosity"]["value"]),
        (&json!("app-server"), &json!("low"))
    );
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn only_a_clear_yes_is_a_yes() {
    let model = Model::new([
        shell("touch once"),
        call("write_file", json!({"path": "declined", "content": "x"})),
        shell("touch unclear"),
        call("remember", json!({"text": "a fact"})),
        shell("echo >> twice"),
        shell("echo >> twice"),
        shell("touch cancelled"),
    ]);
    let world = World::with(&model);
    let mut client = Client::app(&world, &[ASKING, &["--enable", "memories"]].concat());
    let thread = client.thread(json!({}));
    client.begin(&thread, "go");
    let first = decide(&mut client, "commandExecution", json!({"decision": "accept"}));
    assert_eq!((&first["command"], &first["cwd"]), (&json!("touch once"), &json!(world.work)));
    let edit = decide(&mut client, "fileChange", json!({"decision": "decline"}));
    let shown = items(&client, "item/started").pop().unwrap();
    assert_eq!((&shown["id"], &shown["changes"][0]["path"]), (&edit["itemId"], &json!(world.work.join("declined"))));
    decide(&mut client, "commandExecution", json!({"decision": true}));
    assert_eq!(decide(&mut client, "commandExecution", Value::Null)["command"], "remember:\na fact");
    decide(&mut client, "commandExecution", json!({"decision": "acceptForSession"}));
    decide(&mut client, "commandExecution", json!({"decision": "cancel"}));
    assert_eq!(client.ending()["status"], "interrupted");

    let ended = items(&client, "item/completed");
    assert_eq!(ended[1]["id"], first["itemId"]);
    assert_eq!(
        column(&ended[1..], "status"),
        ["completed", "declined", "declined", "completed", "completed", "declined"]
    );
    assert!(world.has("once") && !["declined", "unclear", "cancelled"].iter().any(|name| world.has(name)));
    assert_eq!(world.read("twice"), "\n\n");
    assert_eq!(world.entries("approval")[0]["by"], "the app-server client \"tester\"");
    client.leave();
}

#[test]
fn a_blocked_command_runs_again_only_with_the_grant_that_was_asked_for() {
    let model = Model::new([shell("touch refused"), shell("touch granted")]);
    let world = World::with(&model);
    let mut client = Client::app(&world, &[]);
    let thread = client.thread(json!({}));
    client.begin(&thread, "go");
    for decision in ["decline", "accept"] {
        let question = decide(&mut client, "commandExecution", json!({"decision": decision}));
        assert_has(question["reason"].as_str().unwrap(), "a yes allows writing to");
    }
    client.ending();
    let ended = items(&client, "item/completed");
    assert_eq!(column(&ended[1..5], "status"), ["failed", "declined", "failed", "completed"]);
    assert_eq!(column(&ended, "id"), column(&items(&client, "item/started"), "id"));
    assert!(world.has("granted") && !world.has("refused"));
    client.leave();
}

#[test]
fn a_turn_is_steered_and_interrupted() {
    let sleeper = Sleeper::new();
    let model = Model::new([shell("touch a"), shell(&sleeper.command())]);
    let world = World::with(&model);
    let mut client = Client::app(&world, ASKING);
    let thread = client.thread(json!({}));
    let turn = client.begin(&thread, "go");
    let (question, input) =
        (client.next("item/commandExecution/requestApproval"), json!([{"type": "text", "text": "also"}]));
    client.refuses("turn/start", json!({"threadId": thread, "input": input}), "a turn is running");
    client.refuses("turn/steer", json!({"threadId": thread, "expectedTurnId": "other", "input": input}), "latest turn");
    client.call("turn/steer", json!({"threadId": thread, "expectedTurnId": turn, "input": input}));
    client.write(json!({"id": question["id"], "result": {"decision": "accept"}}));
    decide(&mut client, "commandExecution", json!({"decision": "accept"}));
    wait_until("the command runs", || sleeper.count() > 0);
    assert_has(&model.last().body, "also");
    client.call("turn/interrupt", json!({"threadId": thread, "turnId": turn}));
    assert_eq!((&client.ending()["status"], sleeper.count()), (&json!("interrupted"), 0));
    client.turn(&thread, "again");
    client.leave();
}

#[test]
fn an_answer_is_held_to_a_schema_and_a_failure_is_reported() {
    let model = Model::new([say("```json\n{\"n\": 1}\n```"), refusal(400, "no such thing")]);
    let world = World::with(&model);
    let mut client = Client::app(&world, &[]);
    let (thread, input) = (client.thread(json!({})), json!([{"type": "text", "text": "go"}]));
    client.refuses("turn/start", json!({"threadId": thread, "input": input, "outputSchema": {"type": 1}}), "Schema");
    client.refuses("turn/start", json!({"threadId": thread, "input": []}), "no prompt");
    let hidden = json!([{"type": "localImage", "path": world.home.join("config.toml")}]);
    client.refuses("turn/start", json!({"threadId": thread, "input": hidden}), "protected");
    client.call("turn/start", json!({"threadId": thread, "input": input, "outputSchema": {"required": ["n"]}}));
    client.ending();
    assert_eq!(items(&client, "item/completed")[1]["text"], "{\"n\": 1}");
    client.begin(&thread, "more");
    let ending = client.ending();
    assert_eq!(ending["status"], "failed");
    assert_has(&ending["error"].to_string(), "no such thing");
    assert_eq!(client.all("error")[0]["willRetry"], false);
    client.leave();
}

#[test]
fn threads_are_listed_read_resumed_forked_and_changed() {
    let model = Model::new([say("one"), say("two")]);
    let world = World::with(&model);
    let mut client = Client::app(&world, &[]);
    let thread = client.thread(json!({}));
    ["first", "second"].into_iter().for_each(|text| client.turn(&thread, text));
    let fleeting = client.thread(json!({"ephemeral": true}));
    client.turn(&fleeting, "forget this");
    client.leave().unwrap().ok();
    assert!(!world.home_holds("forget this"));

    let mut client = Client::app(&world, &[]);
    let read = client.call("thread/read", json!({"threadId": thread, "includeTurns": true}))["thread"].clone();
    assert_eq!((&read["preview"], &read["turns"][1]["items"][1]["text"]), (&json!("first"), &json!("two")));
    let fork = client.call("thread/fork", json!({"threadId": thread, "lastTurnId": read["turns"][0]["id"]}));
    client.turn(&fork["thread"]["id"], "aside");
    assert_eq!(model.said(), ["first", "aside"]);
    client.call("thread/resume", json!({"threadId": thread}));
    client.call(
        "turn/start",
        json!({"threadId": thread, "model": "other", "input": [{"type": "text", "text": "third"}]}),
    );
    client.ending();
    assert_eq!(model.said(), ["first", "second", "third"]);
    assert_eq!(model.last().json()["model"], "other");

    let page = client.call("thread/list", json!({"limit": 1}));
    let rest = client.call("thread/list", json!({"cursor": page["nextCursor"]}));
    assert_eq!((&page["data"][0]["id"], &rest["data"][0]["id"]), (&thread, &fork["thread"]["id"]));
    assert!(rest["nextCursor"].is_null());
    assert_eq!(client.call("thread/unsubscribe", json!({"threadId": thread}))["status"], "unsubscribed");
    world.run(&["exec", "resume", thread.as_str().unwrap(), "free again"]).ok();
    client.refuses("thread/resume", json!({"threadId": "0000"}), "there is no session");
    client.leave();
}

#[test]
fn settings_are_shown_masked_and_a_client_cannot_reach_the_ones_that_matter() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.add_config(
        "[model_providers.spare]\nbase_url = 'http://127.0.0.1:1'\nexperimental_bearer_token = 'hush-0123456789'",
    );
    let before = world.read(world.home.join("config.toml"));
    let mut client = Client::app(&world, &[]);
    let read = client.call("config/read", Value::Null);
    assert_eq!((&read["config"]["model"], &read["origins"]["model"]["name"]["type"]), (&json!("m"), &json!("user")));
    assert_lacks(&read.to_string(), "hush-0123456789");
    for key in ["model_providers.test.base_url", "hooks", "notify", "mcp_servers", "forward.to", "projects", "offline"]
    {
        client.refuses("thread/start", json!({"config": {key: "x"}}), &format!("cannot set `{key}`"));
    }
    client.refuses("thread/start", json!({"sandbox": "unprotected"}), "bad parameters");
    assert!(world.sessions().is_empty());

    assert_eq!(client.call("model/list", json!({}))["data"][0]["model"], "m");
    assert_eq!(client.call("interpreter/model/list", json!({"modelProvider": "spare"}))["data"], json!([]));
    assert_has(&client.call("interpreter/provider/list", json!({})).to_string(), "\"spare\"");
    assert_eq!(client.call("interpreter/harness/list", json!({}))["data"][0]["label"], "Native");
    client.refuses("interpreter/harness/set", json!({"harness": "nobody"}), "there is no harness");
    assert_eq!(client.call("interpreter/harness/set", json!({"harness": "pi"})), json!({}));
    assert_eq!(client.call("config/read", json!({}))["config"]["harness"], "pi");
    client.refuses("interpreter/provider/set", json!({"providerId": "nobody"}), "there is no provider");
    client.call("interpreter/provider/set", json!({"providerId": "spare"}));
    client.call("interpreter/model/set", json!({"model": "big", "reasoningEffort": "high"}));
    let started = client.call("thread/start", json!({"config": {"model_verbosity": "low"}}));
    assert_eq!(["modelProvider", "model", "reasoningEffort"].map(|name| &started[name]), ["spare", "big", "high"]);
    assert_eq!(world.read(world.home.join("config.toml")), before);
    client.refuses("account/login/start", json!({}), "there is no method");
    client.leave();
}

#[test]
fn each_thread_is_held_to_the_pin_and_the_policy_of_the_day() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.run(&["pin"]).ok();
    let mut client = Client::app(&world, &[]);
    client.thread(json!({"sandbox": "read-only"}));
    client.refuses("thread/start", json!({"baseInstructions": "Other."}), "pinned");
    world.put(world.home.join("config.toml"), format!("front_ends = []\n{}", model.config()));
    client.refuses("thread/start", json!({}), "`front_ends`");
    client.leave();
}

#[test]
fn a_server_with_no_sandbox_still_confines_a_thread_that_names_a_mode() {
    let model = Model::new([]);
    let world = World::with(&model);
    let mut client = Client::app(&world, &["--unprotected"]);
    for (settings, mode) in [(json!({}), "unprotected"), (json!({"sandbox": "read-only"}), "read-only")] {
        client.thread(settings);
        assert_eq!(world.entries("session")[0]["policy"]["mode"], mode);
    }
    client.leave();
}

#[test]
fn the_models_plan_search_and_question_reach_the_client() {
    let model = Model::new([
        call("update_plan", json!({"plan": [{"step": "look", "status": "in_progress"}]})),
        call("web_search", json!({"query": "paint"})),
        call("request_user_input", json!({"questions": [{"id": "colour", "question": "Which colour?"}]})),
        say("ok"),
    ]);
    let world = World::with(&model);
    world.add_config(&format!(
        "[tools]\nupdate_plan = true\nrequest_user_input = true\n[web]\nfolder = {:?}",
        world.work
    ));
    let mut client = Client::app(&world, ASKING);
    let thread = client.thread(json!({}));
    client.begin(&thread, "go");
    let question = client.until(|message| message["method"] == "item/tool/requestUserInput");
    assert_eq!(question["params"]["questions"][0]["question"], "Which colour?");
    client.write(json!({"id": question["id"], "result": {"answers": {"colour": {"answers": ["Green"]}}}}));
    client.ending();
    assert_has(&model.results()[2], "The user answered: Green");
    assert_eq!(client.all("turn/plan/updated")[0]["plan"], json!([{"step": "look", "status": "inProgress"}]));
    assert!(
        items(&client, "item/completed").iter().any(|item| item["type"] == "webSearch" && item["query"] == "paint")
    );
}
