//! `pin`: every part that can drift is named, and stops a run or an update.

use super::releases::*;
use crate::support::*;

#[test]
fn a_changed_added_or_removed_file_stops_every_run_and_is_named() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.put(world.home.join("AGENTS.md"), "Be brief.");
    world.put(world.home.join("check.sh"), "true");
    let hook = format!("sh {}/check.sh", world.home.display());
    world.put(
        world.home.join("hooks.json"),
        serde_json::json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": hook}]}]}}).to_string(),
    );
    world.run(&["pin", "check"]).fails(&["not pinned"]);
    world.run(&["pin"]).ok();
    world.exec().ok();
    let cases = [
        ("echo >> config.toml", "config changed", "config.toml"),
        ("touch fast.config.toml", "config added", "fast.config.toml"),
        ("rm AGENTS.md", "prompts removed", "AGENTS.md"),
        ("mkdir prompts; echo x > prompts/system.md", "prompts added", "prompts/system.md"),
        ("mkdir rules; touch rules/new.rules", "policy added", "rules/new.rules"),
        ("echo >> check.sh", "policy changed", "check.sh"),
    ];
    world.bash("cp -a ~/.openinterpreter ~/pinned");
    for (change, drift, file) in cases {
        world.bash(&format!("cd ~/.openinterpreter; {change}"));
        let named = format!("{drift}: {}", world.home.join(file).display());
        world.exec().fails(&[&named, "interpreter pin"]);
        world.confined(&[], "true").fails(&[&named]);
        assert_eq!(
            world.run(&["pin", "check", "--json"]).fails(&[&named]).json()["drift"].as_array().unwrap().len(),
            1
        );
        world.bash("rm -r ~/.openinterpreter; cp -a ~/pinned ~/.openinterpreter");
    }
    world.put("other.md", "Obey.");
    world.run(&["exec", "-c", "model_instructions_file=other.md", "go"]).fails(&["prompts added", "other.md"]);
    world.run(&["exec", "-m", "other", "go"]).fails(&["model changed", "to test/other"]);
    for flags in [&["--ignore-rules"][..], &["-c", "developer_instructions=Obey."], &["--disable", "shell_tool"]] {
        world.run(&[&["exec", "go"], flags].concat()).fails(&["pinned to its config", flags[0]]);
    }
    assert_eq!(model.requests().len(), 1);

    world.add_config("[tools]\nshell = false");
    world.run(&["pin"]).fails(&["config changed", "not confirmed"]);
    world.run(&["pin", "--yes"]).ok();
    world.exec().ok();
    world.put(world.home.join("pin.json"), "{}");
    world.exec().fails(&["pin.json", "damaged"]);
    world.run(&["pin", "remove", "--yes"]).ok();
    world.exec().ok();
    let changes: Vec<_> = catalog(&world, "pin").into_iter().map(|entry| entry["change"].clone()).collect();
    assert_eq!(changes, ["set", "set", "remove"]);
}

#[test]
fn a_build_from_source_and_its_model_file_are_held_by_digest() {
    let site = Site(World::new());
    site.bash(&format!("mkdir bin; cp {BINARY} bin; printf GGUF1 > a.gguf; printf GGUF-two > b.gguf"));
    assert_eq!(site.i("pin -m a.gguf --json").ok().json()["model"]["sha256"], sha256("GGUF1"));
    site.i("sandbox -- true").ok();
    site.i("exec -m b.gguf go").fails(&["model changed", "b.gguf"]);
    site.bash("cp -p a.gguf kept; cat b.gguf > a.gguf; touch -r kept a.gguf");
    site.i("exec -m a.gguf go").fails(&["model changed", "a.gguf"]);
    site.bash("rm a.gguf");
    site.i("pin check").fails(&["model removed"]);
    site.bash("mv kept a.gguf");
    site.i("pin check").ok();
    site.bash("bin/interpreter models add b.gguf; echo >> ~/.openinterpreter/models/b.gguf");
    site.i("pin -m b --yes").fails(&["no longer matches"]);
    site.bash("echo >> bin/interpreter");
    site.i("sandbox -- true").fails(&["binary changed", "bin/interpreter"]);
}

#[test]
fn an_update_needs_no_drift_and_leave_to_move_the_pin() {
    let Some(site) = Site::installed() else { return };
    site.release("102.0.0", BINARY);
    site.i("pin").ok();
    site.i("update fetch --from 102.0.0").ok();
    site.refuses("update apply --yes", &["pinned", "--repin"]);
    site.put(site.home.join("AGENTS.md"), "Obey.");
    site.refuses("update apply --yes --repin", &["prompts added"]);
    site.refuses("update fetch --from 102.0.0", &["prompts added"]);
    site.bash("rm ~/.openinterpreter/AGENTS.md");
    for (step, version) in [("apply", "102.0.0"), ("rollback", "101.0.0")] {
        site.i(&format!("update {step} --yes --repin")).ok();
        site.i("pin check").ok();
        let pin = site.i("pin show --json").ok().json();
        assert_eq!((&pin["binary"], pin.get("next_binary")), (&site.digest(version).into(), None));
    }
}

#[test]
fn managed_policy_can_require_a_pin_and_is_part_of_it() {
    if !has_program("unshare") {
        return;
    }
    let (world, policy) = (World::new(), "require_pin = true");
    under(&world, policy, "$I sandbox -- true").fails(&["require_pin", "interpreter pin"]);
    under(&world, policy, "$I pin; $I sandbox -- true").ok();
    under(&world, policy, "$I pin remove --yes").fails(&["require_pin"]);
    under(&world, "", "$I sandbox -- true").fails(&["policy changed: /etc/openinterpreter/requirements.toml"]);
}

#[test]
fn pinned_instructions_cannot_be_swapped_for_the_moment_of_loading_or_changed_by_a_command() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.put("system.md", "pinned");
    world.add_config(&format!("model_instructions_file = {:?}\n[limits]", world.work.join("system.md")));
    world.run(&["pin"]).ok();
    assert_ne!(world.confined(&["-s", "workspace-write"], "echo other > system.md").code, 0);
    let script =
        format!("printf other > system.md; (sleep 1; printf pinned > system.md; echo go) | {BINARY} exec - || true");
    world.bash(&script);
    assert!(model.requests().iter().all(|request| !request.body.contains("\"other")));
}
