//! Commands fitted to real BusyBox and real PowerShell. Each must do what it does with GNU's programs under bash.

use crate::support::*;

/// What each command printed, and what the folder then holds. `prepare` returns the `PATH`.
fn outcome(commands: &[&str], prepare: impl FnOnce(&World) -> String) -> (Vec<String>, String, World, Model) {
    let model = Model::new(commands.iter().map(|command| shell(command)).chain([say("ok")]));
    let world = World::with(&model);
    world.put("in put.txt", "b 10\na 9\na 9\nc 100\n");
    world.put("old/gone.txt", "x");
    world.put("gone.txt", "x");
    let path = prepare(&world);
    Run::of(world.command(&["exec", "-s", "workspace-write", "go"]).env("PATH", path).spawn().unwrap()).ok();
    let own_words = |result: &String| match result.strip_prefix("To fit this system") {
        Some(rest) => rest.split_once('\n').unwrap().1.to_owned(),
        None => result.clone(),
    };
    (model.results().iter().map(own_words).collect(), world.bash("find . | sort").out, world, model)
}

fn with_gnu(commands: &[&str]) -> (Vec<String>, String) {
    let (printed, files, ..) = outcome(commands, |_| "/usr/bin:/bin".into());
    (printed, files)
}

fn busybox(world: &World) -> String {
    let folder = world.user.join("applets");
    world.bash(&format!("mkdir {folder:?} && busybox --install -s {folder:?}")).ok();
    format!("{}:/usr/bin:/bin", folder.display())
}

/// As on Windows, where `head` and the like are no programs.
fn powershell(world: &World) -> String {
    let mut program = find_program("pwsh").unwrap().canonicalize().unwrap();
    let conda = program.with_file_name("../powershell");
    if conda.is_dir() {
        program = super::bring_in(world, &[&conda]).join("powershell/pwsh");
    }
    world.add_config(&format!("shell = {program:?}\n[limits]\ncommand_timeout_ms = 120000"));
    world.user.join("no-programs").display().to_string()
}

#[test]
fn busybox_does_what_gnu_does() {
    let commands = [
        "head --lines=2 'in put.txt' | tail --lines 1",
        "sort --numeric-sort --reverse -k2 'in put.txt' | uniq --count | cut --delimiter=' ' --fields=7-",
        "grep --count --ignore-case A 'in put.txt'; sed --quiet --expression=2p 'in put.txt'",
        "mkdir --parents new/deep && cp --recursive old new/ && rm --recursive --force old",
        "echo 'head --lines=2' | tr --delete 2 | wc --bytes",
    ];
    if has_program("busybox") {
        let (printed, files, _, model) = outcome(&commands, busybox);
        assert_eq!((printed, files), with_gnu(&commands));
        assert_has(&model.requests()[0].body, "BusyBox");
        assert_has(&model.results()[0], "it ran as: head -n");
    }
}

#[test]
fn what_busybox_lacks_gets_a_hint() {
    if has_program("busybox") {
        assert_has(&outcome(&["grep -P '\\d' 'in put.txt'"], busybox).0[0], "This grep has no -P");
    }
}

#[test]
fn powershell_does_what_bash_does() {
    let commands =
        ["head -n 2 'in put.txt'", "tail -n 1 'in put.txt'", "mkdir -p new/deep", "rm -f gone.txt", "touch made"];
    if find_program("pwsh").is_some() {
        let (printed, files, world, model) = outcome(&commands, powershell);
        assert_eq!((printed, files), with_gnu(&commands));
        assert_has(&model.requests()[0].body, "PowerShell");
        assert_lacks(&model.requests()[0].body, "bash");
        assert_has(&world.entries("action")[0].to_string(), "Get-Content");
    }
}

#[test]
fn a_rule_holds_for_what_was_written_and_for_what_runs() {
    if find_program("pwsh").is_none() {
        return;
    }
    let ruled = |world: &World| {
        let rule = |word| format!("prefix_rule(pattern=[\"{word}\"], decision=\"forbidden\")\n");
        world.put(world.home.join("rules/own.rules"), rule("rm") + &rule("Get-Content"));
        powershell(world)
    };
    let (.., world, _) = outcome(&["rm -f gone.txt", "head gone.txt"], ruled);
    assert_eq!(world.entries("decision").iter().map(|it| &it["verdict"]).collect::<Vec<_>>(), ["deny", "deny"]);
}
