//! Permission profiles: reading, writing and denying by path.

use serde_json::json;

use crate::support::*;

const PROFILE: &str = r#"default_permissions = "child"
[permissions.parent]
extends = ":workspace"
filesystem = { "~/private" = "deny", "~/private/shared" = "read", "~/private/shared/drop" = "write" }
[permissions.child]
extends = "parent"
filesystem.":workspace_roots" = { docs = "read", "docs/drafts" = "write", "**/*.env" = "deny", token = "none" }
[permissions.bare.filesystem]
":minimal" = "read"
":workspace_roots" = "write"
"#;
const FILES: [&str; 9] = [
    "plain",
    "docs/f",
    "docs/drafts/f",
    "a/b/.env",
    "token",
    "link",
    "~/private/f",
    "~/private/shared/f",
    "~/private/shared/drop/f",
];
const ACCESS: &str = "rw r rw - - - - r rw";

fn world(model: &Model, parent: &str) -> World {
    let world = World::inside(parent.as_ref());
    world.use_model(model);
    world.add_config(PROFILE);
    world.bash(&format!(
        "ln -s a/b/.env link; for f in {}; do mkdir -p $(dirname $f); echo text > $f; done",
        FILES.join(" ")
    ));
    world
}

fn access(world: &World, flags: &[&str]) -> String {
    let script = format!(
        "for f in {}; do echo $(grep -q text $f && echo r || echo -)$(echo >> $f && echo w); done 2>/dev/null | xargs",
        FILES.join(" ")
    );
    world.confined(flags, &script).ok().out.trim().into()
}

#[test]
fn the_most_specific_entry_wins_for_commands() {
    for parent in ["/tmp", "/var/tmp"] {
        let world = world(&Model::new([]), parent);
        assert_eq!(access(&world, &[]), ACCESS);
        assert_eq!(access(&world, &["-P", "bare"]), "rw rw rw rw rw rw - - -");
        assert_eq!(access(&world, &["-s", "read-only"]), "r r r r r r r r r");
        assert_eq!(
            world
                .confined(&[], "for d in a docs ~/private; do mv $d $d.x && echo $d; done; ! touch ~/private/new")
                .ok()
                .out,
            ""
        );
        assert_eq!(
            world
                .confined(&["-P", "bare"], "ls ~ /opt /root 2>/dev/null | grep -vc '^/\\|^$'; ls /usr/bin/env")
                .ok()
                .out,
            "0\n/usr/bin/env\n"
        );
    }
}

#[test]
fn it_binds_the_file_tools_and_hooks_alike() {
    let steps = FILES.iter().flat_map(|path| {
        [call("read_file", json!({"path": path})), call("edit_file", json!({"path": path, "old": "text", "new": "x"}))]
    });
    let model = Model::new(steps);
    let world = world(&model, "/tmp");
    world.add_config("[[hooks.SessionStart]]\nhooks = [{type = \"command\", command = \"cat ~/private/f; touch ~/escaped hook-ran; true\"}]");
    world.run(&["exec", "go"]).ok();
    let letters = |pair: &[String]| {
        format!(
            "{}{}",
            if pair[0] == "text\n" { "r" } else { "-" },
            if pair[1].starts_with("Updated") { "w" } else { "" }
        )
    };
    assert_eq!(model.results().chunks(2).map(letters).collect::<Vec<_>>().join(" "), ACCESS);
    assert!(world.has("hook-ran") && !world.has(world.user.join("escaped")) && model.said() == ["go"]);
}

#[test]
fn no_profile_opens_a_protected_path_but_one_can_open_a_secret_store() {
    let world = World::new();
    world.bash("cd; mkdir .ssh; echo key > .ssh/id; echo host > .ssh/known_hosts; touch .bashrc");
    let profile = r#"permissions.p.filesystem={":root"="write","~/.openinterpreter/identity"="write","~/.bashrc"="write","~/.ssh/known_hosts"="read"}"#;
    let script =
        "cd; cat .ssh/* .openinterpreter/identity/*; (echo >> .bashrc) && echo changed; touch twin && echo twin";
    world.confined(&[], "true").ok();
    assert_eq!(world.confined(&["-P", "p", "-c", profile], script).ok().out, "host\ntwin\n");
}

#[test]
fn a_mistake_in_a_profile_stops_the_run() {
    let world = World::new();
    let cases = [
        ("extends = \"p\"", "no loop"),
        ("extends = \":danger-full-access\"", "extends"),
        ("filesytem = {}", "unknown field"),
        ("filesystem.\"/a/k[0-9]\" = \"deny\"", "only the wildcards"),
        ("filesystem.relative = \"read\"", "must be absolute"),
        ("filesystem.\"/a/*.b\" = \"write\"", "can only deny"),
        ("filesystem.\"/a\" = \"hide\"", "\"deny\""),
        ("network.domains.\"https://a.test\" = \"allow\"", "no scheme"),
    ];
    for (line, problem) in cases {
        world.put(world.home.join("config.toml"), format!("[permissions.p]\n{line}"));
        world.confined(&["-P", "p"], "true").fails(&["config.toml:2", problem]);
    }
}

#[test]
fn the_owner_can_switch_off_the_built_in_checks() {
    let world = World::new();
    world.bash("cd; mkdir .aws; echo key > .aws/credentials; touch .bashrc; ln .bashrc backup");
    let flags = ["-s", "workspace-write", "-c", "checks={hide_secret_stores=false,hard_links=false}"];
    assert_eq!(world.confined(&flags, "cat ~/.aws/credentials").ok().out, "key\n");
}
