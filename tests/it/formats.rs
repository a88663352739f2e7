//! What each released format version wrote must open in every later release.

use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn a_version_1_record_and_model_still_open() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.bash(&format!("cp -r {}/tests/fixtures/home-v1/. ~/.openinterpreter", env!("CARGO_MANIFEST_DIR")));
    assert_has(&world.run(&["audit", "verify"]).ok().out, "1 session,");
    assert_has(&world.run(&["context", "show", "--request", "1"]).ok().out, "Count to 9000.");
    assert_has(&world.run(&["models", "pull", "stand-in"]).ok().out, "already installed");

    world.run(&["exec", "resume", "--last", "--all", "And again."]).ok();
    assert_eq!(model.said()[0], "Count to 9000.");
    assert_has(&model.results()[0], "9000\nExit code: 0");
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn a_version_1_trust_entry_still_applies() {
    let world = World::new();
    let folder = world.work.to_str().unwrap();
    let entry = include_str!("../fixtures/trust-v1.json").replace("/var/tmp/example/work", folder);
    world.put(world.home.join(format!("trust/{}.json", hex::encode(Sha256::digest(folder)))), entry);
    world.put(".openinterpreter/config.toml", "[sandbox_workspace_write]\nnetwork_access = true\n");
    assert_eq!(world.run(&["policy", "show", "--json"]).ok().json()["sandbox"]["network"], "open");
}

#[test]
fn version_1_keys_anchors_exports_signatures_and_cursors_still_hold() {
    let world = World::new();
    world.bash(&format!(
        "cp -r {}/tests/fixtures/audit-v1/. .; cp -r home/. ~/.openinterpreter",
        env!("CARGO_MANIFEST_DIR")
    ));
    assert_has(&world.run(&["audit", "verify", "--anchor", "anchor"]).ok().out, "2 sessions,");
    assert_has(&world.run(&["audit", "verify", "--from", "export", "--anchor", "anchor"]).ok().out, "2 sessions,");
    assert_has(&world.run(&["identity", "show"]).ok().out, "void from entry");
    world.run(&["identity", "verify", "--message", "hello", "--signature", "hello.sig"]).ok();
    assert_has(&world.run(&["audit", "search", "echo first"]).ok().out, "Run in");
    let forward = ["audit", "forward", "--send", "entries", "--to", "unix:///var/tmp/example/log.sock"];
    assert_has(&world.run(&forward).ok().out, "has everything already");
    world.confined(&[], "true").ok();
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn version_1_snapshots_history_memories_shortcuts_and_exports_still_open() {
    let (world, fixture) = (World::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/owner-v1"));
    world.put("pass", "fixture");
    world.run(&["import", &format!("{fixture}/agent.age"), "--passphrase-file", "pass", "--yes"]).ok();
    world.bash(&format!("cp -r {fixture}/snapshots ~/.openinterpreter"));
    assert_has(&world.run(&["diff"]).ok().out, "-first\n+second");
    assert_has(&world.run(&["history", "--diff"]).ok().out, "+Uses tabs.");
    assert_eq!(world.run(&["memory", "list", "--json"]).ok().json()[0]["source"], "the owner");
    assert_eq!(world.run(&["shortcuts", "run", "put", "a", "/dev/stdout"]).ok().out, "a\n");
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn version_1_pins_of_servers_and_plugins_and_a_schedule_still_hold() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.bash(&format!("cp -r {}/tests/fixtures/extend-v1/home/. ~/.openinterpreter", env!("CARGO_MANIFEST_DIR")));
    world.add_config("[mcp_servers.s]\ncommand = 'python3'\nargs = ['odd.py', 'works']");
    world.exec().ok();
    ["Does a thing", "tidy: Tidies"].iter().for_each(|part| assert_has(&model.last().body, part));
    assert_eq!(world.run(&["schedule", "list", "--json"]).ok().json()[0]["cron"], "0 9 * * 1");
}

/// Runs the `$` lines of the fixture's `opens.txt`. Each must print the lines under it.
#[test]
fn a_version_1_home_with_every_format_opens_whole() {
    if !has_program("unshare") {
        return;
    }
    let (model, fixture) = (Model::new([]), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/whole-v1"));
    let world = World::new();
    world.bash(&format!("umask 022; cp -r --no-preserve=mode {fixture}/. ..; cp {BINARY} ../interpreter"));
    for step in world.read("../opens.txt").split("$ ").skip(1) {
        let (command, expected) = step.split_once('\n').unwrap();
        // Trust, snapshots and schedules are bound to the paths that it was made at.
        let place = "mount --bind .. /srv; cd /srv/work; export HOME=/srv/user PATH=/srv:$PATH";
        let run = world.in_namespace(&format!("{place}; MODEL={}/v1; {{ {command}; }} 2>&1", model.server.url()));
        assert_eq!(run.code, 0, "{command}: {run:#?}");
        expected.lines().for_each(|line| assert_has(&run.out, line.trim()));
    }
}
