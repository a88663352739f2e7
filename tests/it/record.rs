//! The record: written first, checked afterwards.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

fn recorded() -> (Model, World) {
    let model = Model::new([shell("echo one"), shell("seq 20000"), say("finished")]);
    let world = World::with(&model);
    world.exec().ok();
    (model, world)
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn id_of(world: &World) -> String {
    world.sessions()[0].file_stem().unwrap().to_str().unwrap().to_owned()
}

#[test]
fn lines_are_chained_as_documented_and_each_action_is_sealed_first() {
    let (_, world) = recorded();
    let (text, mut prev, mut kinds) = (world.read(&world.sessions()[0]), "0".repeat(64), Vec::new());
    for (seq, line) in text.lines().enumerate() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert_eq!(entry.as_object().unwrap().keys().collect::<Vec<_>>(), ["v", "seq", "time", "prev", "kind", "data"]);
        assert_eq!((&entry["v"], &entry["seq"], &entry["prev"]), (&json!(1), &json!(seq), &json!(prev)));
        kinds.push(entry["kind"].as_str().unwrap().to_owned());
        prev = sha256(line);
    }
    let step = "request connection seal reply action decision seal result";
    assert_eq!(
        kinds.join(" "),
        format!("session message message {step} {step} request connection seal reply turn seal")
    );
    assert_has(&world.run(&["audit", "verify"]).ok().out, "OK");
}

#[test]
fn an_action_is_on_disk_before_it_starts() {
    let model = Model::new([shell(
        "tail -n 3 ~/.openinterpreter/ledger/sessions/* | grep -o 'kind\":\"[a-z]*' | cut -c8- | xargs",
    )]);
    World::with(&model).run(&["exec", "--unprotected", "go"]).ok();
    assert_eq!(model.results(), ["action decision seal\nExit code: 0"]);
}

#[test]
fn a_new_home_and_its_keys_are_private() {
    let world = World::new();
    fs::remove_dir(&world.home).unwrap();
    world.confined(&[], "true").ok();
    assert_eq!(
        world.bash("cd ~/.openinterpreter; stat -c %a . identity identity/{owner,agent} ledger/sessions/* | xargs").out,
        "700 700 600 600 600\n"
    );
}

#[test]
fn an_action_is_withheld_when_its_record_cannot_be_written() {
    // The second command's entry is what no longer fits.
    let padded = shell(&format!("touch second # {}", "x".repeat(30_000)));
    let limits = ["ulimit -f 40", "mount -t tmpfs -o size=56k none ~/.openinterpreter/ledger"];
    for (limit, cause) in limits.into_iter().zip(["File too large", "No space left"]).filter(|_| has_program("unshare"))
    {
        let model = Model::new([shell("touch first"), padded.clone()]);
        let world = World::with(&model);
        let script = format!(
            "mkdir ~/.openinterpreter/ledger; ({limit}; exec {BINARY} exec -s workspace-write -c undo.enabled=false go) || echo status $?
             {BINARY} audit verify > /dev/null; {BINARY} exec resume --last 'go on'"
        );
        let run = world.in_namespace(&script).ok();
        assert_eq!(run.out, "status 1\ndone\n");
        ["shell did not start", "cannot write the record", cause, "try again"]
            .iter()
            .for_each(|part| assert_has(&run.err, part));
        assert!(world.has("first") && !world.has("second"));
        assert_eq!(model.results(), ["Exit code: 0"]);
    }
}

#[test]
fn a_record_that_was_removed_meanwhile_stops_the_run() {
    let scripts = ["rm ~/.openinterpreter/ledger/sessions/*", "touch second"];
    let calls = scripts.map(|script| ("shell".into(), json!({"command": script}).to_string())).into();
    let model = Model::new([Step::Reply { text: String::new(), calls }]);
    let world = World::with(&model);
    world.run(&["exec", "--unprotected", "go"]).fails(&["shell did not start"]);
    assert!(!world.has("second"));
}

#[test]
fn a_read_only_home_stops_the_run_before_anything_is_sent() {
    for used_before in [false, true] {
        let model = Model::new([]);
        let mut world = World::with(&model);
        world.become_plain_user();
        if used_before {
            world.confined(&[], "true").ok();
        }
        world.bash("chmod -R a-w ~/.openinterpreter");
        world.exec().fails(&["Permission denied", "INTERPRETER_HOME"]);
        assert!(model.requests().is_empty());
        world.bash("chmod -R u+w ~/.openinterpreter");
    }
}

#[test]
fn any_changed_byte_shows() {
    let (_, world) = recorded();
    for path in [world.sessions()[0].clone(), world.home.join("ledger/catalog.jsonl")] {
        let original = fs::read(&path).unwrap();
        // Spread over the file, and closely over the last seal, which no later line covers.
        let spread = (0..original.len()).step_by(original.len() / 25);
        for at in spread.chain((original.len() - 330..original.len()).rev().step_by(7)) {
            let mut changed = original.clone();
            changed[at] ^= 1;
            fs::write(&path, changed).unwrap();
            assert_eq!(world.run(&["audit", "verify"]).code, 1, "byte {at} of {path:?}");
        }
        fs::write(&path, original).unwrap();
    }
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn cuts_insertions_and_removals_show() {
    let cases = [
        ("sed -i 5d ledger/sessions/*", "line 5"),
        ("sed -i '2{h;d};3G' ledger/sessions/*", "line 2"),
        ("sed -i '11,$d' ledger/sessions/*", "cut short"),
        ("truncate -s -9 ledger/sessions/*", "cut short"),
        ("tail -n1 ledger/sessions/* | tee -a ledger/sessions/*", "numbered"),
        ("rm ledger/sessions/*", "is missing"),
        ("cp ledger/sessions/* ledger/sessions/0199a213-81c0-7800-8aa1-bbab2a035a53.jsonl", "signature is wrong"),
        ("for f in blobs/*/*; do echo >> $f; done", "was changed"),
        ("rm -r blobs", "cannot read the blob"),
        ("sed -i '5,$d' ledger/catalog.jsonl", "the watermark of"),
        (": > ledger/catalog.jsonl", "it is empty"),
        ("rm identity/watermark", "watermark is missing"),
        ("rm -r ledger", "catalog.jsonl is missing"),
        ("echo -n {} > ledger/sessions/0199a213-81c0-7800-8aa1-bbab2a035a53.jsonl", "no seal covers it"),
        ("cp identity/agent.pub identity/owner.pub", "did not certify"),
    ];
    let (_, world) = recorded();
    world.bash("cp -a ~/.openinterpreter ~/pristine");
    for (change, problem) in cases {
        world.bash(&format!(
            "cd; rm -r .openinterpreter; cp -a pristine .openinterpreter; cd .openinterpreter; {change}"
        ));
        let report = world.run(&["audit", "verify", "--json"]);
        assert_eq!((report.code, &report.json()["ok"]), (1, &json!(false)), "{change}");
        assert_has(&report.out, problem);
    }
}

#[test]
fn a_rechained_session_fails_its_seals_and_is_not_resumed() {
    let (model, world) = recorded();
    let (mut forged, mut prev) = (String::new(), "0".repeat(64));
    for mut entry in json_lines(&world.read(&world.sessions()[0]).replace("echo one", "echo two")) {
        entry["prev"] = prev.into();
        prev = sha256(&entry.to_string());
        forged += &format!("{entry}\n");
    }
    world.put(&world.sessions()[0], forged);
    assert_has(&world.run(&["audit", "verify", &id_of(&world)]).fails(&[]).out, "signature is wrong");
    world.run(&["exec", "resume", "--last", "go on"]).fails(&["is damaged", "audit verify"]);
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_torn_write_is_reported_set_aside_and_never_used() {
    let (model, world) = recorded();
    world.bash(r#"cd ~/.openinterpreter/ledger; for f in sessions/* catalog.jsonl; do printf '{"v":1,"time":"TORN' >> $f; done"#);
    assert_eq!(world.run(&["audit", "verify"]).ok().out.matches("unfinished write").count(), 2);
    assert_has(&world.run(&["exec", "resume", "--last", "go on"]).ok().err, "set aside");
    assert_lacks(&model.last().body, "TORN");
    assert_has(world.entries("recovery")[0]["torn"].as_str().unwrap(), "TORN");
    assert_lacks(&world.run(&["audit", "verify"]).ok().out, "unfinished");
}

#[test]
fn every_request_can_be_printed_again_yet_the_record_grows_linearly() {
    let model = Model::new(vec![shell("seq 1000"); 12]);
    let world = World::with(&model);
    world.run_with_input(&["exec"], "é".repeat(40_000)).ok();
    world.run(&["exec", "resume", "--last", "a\u{2028}b"]).ok();
    let requests = model.requests();
    for (number, request) in requests.iter().enumerate() {
        assert!(world.run(&["context", "show", "--request", &(number + 1).to_string()]).ok().out == request.body);
    }
    assert!(world.run(&["context", "show"]).ok().out == model.last().body);
    let inserted =
        world.entries("request").iter().filter_map(|entry| entry["insert"].as_str().map(str::len)).sum::<usize>();
    assert!(inserted < model.last().body.len());
    world.run(&["context", "show", "--request", "99"]).fails(&["has 14 requests"]);
}

#[test]
fn a_key_that_a_command_prints_reaches_neither_the_model_nor_the_record() {
    let model = Model::new([shell("cat found"), call("read_file", json!({"path": "found"}))]);
    let world = World::with(&model);
    world.put("found", format!("key={KEY}"));
    world.run(&["exec", &format!("my key is {KEY}")]).ok();
    assert_lacks(&model.last().body, KEY);
    assert!(world.home_holds("key=") && !world.home_holds(KEY));
}

#[test]
fn one_sessions_text_can_be_erased_whole_while_the_rest_verifies() {
    let (_, world) = recorded();
    let model = Model::new([shell("yes UNIQUE-WORDS | head -c 100000")]);
    world.use_model(&model);
    world.run(&["exec", "--ephemeral", "UNIQUE-WORDS"]).ok();
    assert!(!world.home_holds("UNIQUE-WORDS") && world.home_holds("erasure"));
    assert_has(&world.run(&["audit", "verify"]).ok().out, "1 session,");
}

#[test]
fn the_index_is_sqlite_and_is_rebuilt_when_lost_or_damaged() {
    let (_, world) = recorded();
    let index = world.home.join("index.sqlite");
    let title = || {
        rusqlite::Connection::open(&index)
            .unwrap()
            .query_row("SELECT title FROM sessions", [], |row| row.get::<_, String>(0))
            .unwrap()
    };
    assert_eq!(title(), "do it");
    for damage in ["rm ~/.openinterpreter/index.sqlite", "yes | head -c 9000 > ~/.openinterpreter/index.sqlite"] {
        world.bash(damage);
        assert_has(&world.run(&["sessions"]).ok().out, &id_of(&world));
        assert_eq!(title(), "do it");
    }
}

#[test]
fn resuming_follows_the_record_when_the_index_is_behind_it() {
    let world = World::with(&Model::new([]));
    let thread = |arguments: &[&str]| {
        let run = world.run(&[&["exec", "--json"], arguments].concat()).ok();
        run.events()[0]["thread_id"].as_str().unwrap().to_owned()
    };
    let (first, second) = (thread(&["one"]), thread(&["two"]));
    world.bash("cp ~/.openinterpreter/index.sqlite ~/behind").ok();
    let (file, put_back) = (&world.sessions()[0], "cp ~/behind ~/.openinterpreter/index.sqlite");
    let before = world.read(file);
    thread(&["resume", &first, "three"]);

    world.bash(put_back).ok();
    assert_eq!(thread(&["resume", "--last", "four"]), first);

    world.bash(put_back).ok();
    world.put(file, before);
    world.run(&["exec", "resume", &first, "five"]).fails(&["cut short"]);

    fs::remove_file(file).unwrap();
    assert_eq!(thread(&["resume", "--last", "six"]), second);
}

#[test]
fn several_runs_share_a_new_home_but_not_a_session() {
    let model = Model::new([]);
    let world = World::with(&model);
    let children: Vec<_> = (0..8).map(|_| world.command(&["exec", "hi"]).spawn().unwrap()).collect();
    children.into_iter().for_each(|child| drop(Run::of(child).ok()));
    assert_has(&world.run(&["audit", "verify"]).ok().out, "8 sessions");

    let model = Model::new([Step::Hang]);
    world.use_model(&model);
    let holder = world.command(&["exec", "resume", &id_of(&world), "wait"]).spawn().unwrap();
    wait_until("the request arrives", || !model.requests().is_empty());
    world.run(&["exec", "resume", &id_of(&world), "me too"]).fails(&["in use"]);
    signal(&holder, rustix::process::Signal::TERM);
    Run::of(holder).fails(&[]);
}

#[test]
fn lost_keys_are_not_quietly_replaced() {
    let (_, world) = recorded();
    fs::remove_dir_all(world.home.join("identity")).unwrap();
    world.exec().fails(&["keys that sealed this record are missing", "backup"]);
}

#[test]
fn a_killed_session_cannot_be_cut_back_and_a_removed_ledger_stays_on_record() {
    let sleeper = Sleeper::new();
    let model = Model::new([shell("true"), shell(&sleeper.command())]);
    let world = World::with(&model);
    let child = world.command(&["exec", "go"]).spawn().unwrap();
    wait_until("the second command runs", || sleeper.count() == 1);
    signal(&child, rustix::process::Signal::KILL);
    Run::of(child);
    world.run(&["audit", "verify"]).ok();
    world.bash("sed -i '7,$d' ~/.openinterpreter/ledger/sessions/*");
    assert_has(&world.run(&["audit", "verify"]).fails(&[]).out, "cut short");

    world.bash("rm -r ~/.openinterpreter/ledger");
    world.confined(&[], "true").ok();
    assert_has(&world.run(&["audit", "verify"]).fails(&[]).out, "an earlier catalog was removed");
}
