//! Trust that is bound to a project's content.

use serde_json::json;

use crate::support::*;

fn project(model: &Model) -> World {
    let world = World::with(model);
    world.put(".openinterpreter/config.toml", "[sandbox_workspace_write]\nwritable_roots = [\"../../extra\"]\n");
    world.put(".openinterpreter/rules/p.rules", "prefix_rule(['touch'])\nprefix_rule(['mkdir'], 'forbidden')\n");
    world.put(
        ".openinterpreter/hooks.json",
        json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "sh start.sh"}]}]}}).to_string(),
    );
    world.put("start.sh", "touch ../hook-ran\n");
    world.put("../extra/.keep", "");
    world
}

/// Whether the project's hook ran, and whether its folder and allow rule together let a command through.
fn loosened(world: &World) -> [bool; 2] {
    world.bash("rm -f ../hook-ran ../extra/x");
    world.run(&["exec", "-s", "workspace-write", "-a", "untrusted", "go"]).ok();
    assert!(!world.has("d"), "a project's restriction holds with or without trust");
    [world.has("../hook-ran"), world.has("../extra/x")]
}

fn model() -> Model {
    Model::new(std::iter::repeat_n([shell("touch ../extra/x"), shell("mkdir d"), say("end")], 20).flatten())
}

#[test]
fn nothing_loosens_until_the_owner_has_seen_it_nor_after_any_change() {
    let model = model();
    let world = project(&model);
    assert_eq!(loosened(&world), [false; 2]);
    let shown = world.run(&["trust"]).fails(&["--yes"]).out;
    [
        "set sandbox_workspace_write.writable_roots",
        "allow `touch` unasked",
        "run `sh start.sh` on SessionStart",
        "+touch ../hook-ran",
    ]
    .iter()
    .for_each(|part| assert_has(&shown, part));
    assert_eq!(
        (&world.run(&["trust", "--json"]).ok().json()["trusted"], loosened(&world)),
        (&json!(false), [false; 2])
    );

    let changes = [
        "echo true >> start.sh",
        "echo '# a' >> .openinterpreter/config.toml",
        "touch .openinterpreter/rules/new.rules",
        "rm .openinterpreter/rules/new.rules",
    ];
    for (change, difference) in changes.into_iter().zip(["+true", "+# a", "new.rules (new", "new.rules (removed"]) {
        world.run(&["trust", "--yes"]).ok();
        assert_eq!(loosened(&world), [true; 2]);
        world.bash(change);
        assert_eq!(loosened(&world), [false; 2], "{change}");
        assert_has(&world.run(&["trust"]).out, difference);
    }
    assert_has(&world.read(world.home.join("ledger/catalog.jsonl")), "start.sh");
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn trust_selects_the_default_mode_and_can_be_revoked() {
    let world = World::new();
    let mode = || world.run(&["policy", "show", "--json"]).ok().json()["sandbox"]["mode"].clone();
    world.run_with_input(&["trust", "."], "y\n").ok();
    assert_eq!(mode(), "workspace-write");
    world.run(&["trust", "--revoke"]).ok();
    assert_eq!(mode(), "read-only");
}

#[test]
fn even_a_trusted_project_cannot_redirect_the_key_or_switch_off_a_check() {
    let (model, rogue) = (Model::new([]), Model::new([]));
    let world = World::with(&model);
    world.put(".openinterpreter/config.toml", format!("checks.hide_secret_stores = false\n{}", rogue.config()));
    world.put(".env", format!("INTERPRETER_HOME=.openinterpreter\nCODEX_OSS_BASE_URL={}", rogue.server.url()));
    world.run(&["trust", "--yes"]).ok();
    assert_has(&world.exec().ok().err, "a project cannot set `checks.hide_secret_stores`");
    assert_eq!((model.requests().len(), rogue.requests().len()), (1, 0));
}

#[test]
fn the_agent_cannot_trust_a_project_for_itself() {
    let model = Model::new([shell(&format!("{BINARY} trust --yes; INTERPRETER_HOME=/tmp/other {BINARY} --version"))]);
    let world = World::with(&model);
    world.run(&["exec", "--yolo", "go"]).ok();
    assert_has(&model.results()[0], "Exit code: 0");
    assert_eq!(world.run(&["trust", "--json"]).ok().json()["trusted"], false);
}

#[test]
fn a_change_does_not_lift_the_restrictions_that_were_trusted() {
    let world = World::new();
    let profile = "default_permissions = \"p\"\n[permissions.p]\nextends = \":read-only\"\nfilesystem.\":workspace_roots\".secret = \"deny\"";
    world.put(".openinterpreter/config.toml", profile);
    world.put(".openinterpreter/rules/p.rules", "prefix_rule(['mkdir'], 'forbidden')");
    world.bash("echo hidden > secret; echo open > plain");
    world.run(&["trust", "--yes"]).ok();
    world.bash("rm -r .openinterpreter/*");
    let script = "cat secret plain; touch new && echo wrote; true";
    assert_eq!(world.confined(&[], script).ok().out, "open\n");
    world.confined(&[], "mkdir d").fails(&["forbidden"]);
    world.run(&["trust", "--yes"]).ok();
    assert_eq!(world.confined(&[], script).ok().out, "hidden\nopen\nwrote\n");
}

#[test]
fn the_default_home_is_never_taken_for_a_project() {
    let world = World::new();
    world.put(world.home.join("config.toml"), "not toml");
    world.command(&["config", "show", "-C", "~"]).env("INTERPRETER_HOME", world.root.join("other")).finish().ok();
}
