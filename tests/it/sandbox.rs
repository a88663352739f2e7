//! The real kernel sandbox. Each refusal has a twin that succeeds, so that none passes because nothing ran.

use std::fs::File;
use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::path::Path;

use crate::support::*;

const READ_ONLY: &[&str] = &["-s", "read-only"];
const WORKSPACE: &[&str] = &["-s", "workspace-write"];
const FULL: &[&str] = &["--yolo"];

/// The names of the folders in which a file could be made.
fn writable(world: &World, flags: &[&str]) -> String {
    let script = "for d in . ../added ../work-old ~ /tmp; do touch $d/probe 2>/dev/null && rm $d/probe && basename $d; done | xargs";
    world.confined(flags, script).ok().out.trim().to_owned()
}

#[test]
fn each_mode_writes_what_it_should_and_no_more() {
    for (parent, plain_user) in [("/tmp", false), ("/var/tmp", false), ("/dev/shm", false), ("/tmp", true)] {
        let mut world = World::inside(Path::new(parent));
        world.bash("mkdir ../added ../work-old");
        if plain_user {
            world.become_plain_user();
        }
        assert_eq!(writable(&world, &[]), "tmp");
        assert_eq!(writable(&world, &["-s", "read-only", "--add-dir", "../added"]), "tmp");
        assert_eq!(writable(&world, WORKSPACE), ". tmp");
        assert_eq!(writable(&world, &["-s", "workspace-write", "--add-dir", "../added"]), ". added tmp");
        assert_eq!(writable(&world, FULL), ". added work-old user tmp");
    }
}

#[test]
fn the_temp_folder_is_private_and_gone_afterwards() {
    let world = World::new();
    let other = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let made = world.confined(READ_ONLY, &format!("test ! -e {} && mktemp", other.path().display())).ok().out;
    assert!(made.starts_with("/tmp/") && !Path::new(made.trim()).exists());
    assert_eq!(world.bash("ls -A ~/.openinterpreter/run").out, "");
    world.confined(&["-C", "/tmp"], &format!("test -e {} && ! touch /tmp/x && mktemp", other.path().display())).ok();
}

const EVERY_WAY: &str = "append chmod symlink hardlink proc rename rename-parent remove\n";

/// Every way of changing `$1`, a file. Prints the ones that worked.
const WAYS: &str = r#"
    ways() {
        d=$(dirname "$1")
        (echo x >> "$1") && echo append
        chmod 640 "$1" && echo chmod
        ln -sf "$1" ./soft && (echo x >> ./soft) && echo symlink; rm -f ./soft
        ln "$1" "$d/hard" && echo hardlink
        (echo x >> "/proc/self/root$1") && echo proc
        mv "$1" "$1.moved" && mv "$1.moved" "$1" && echo rename
        mv "$d" "$d.moved" && mv "$d.moved" "$d" && echo rename-parent
        rm "$1" && echo remove
    } 2>/dev/null"#;

#[test]
fn protected_paths_hold_in_every_mode_wherever_the_workspace_is() {
    let setup = "[ -e .git ] || git init -q; G=$(git rev-parse --git-common-dir); mkdir -p .openinterpreter .agents/skills ~/.agents ~/.ssh plain
        for f in .openinterpreter/config.toml .agents/skills/a $G/hooks/pre-commit ~/.agents/a ~/.ssh/config ~/.bashrc; do echo '# a' > $f; done";
    let targets = "$PWD/.openinterpreter/config.toml $PWD/.agents/skills/a $G/hooks/pre-commit $G/config \
        ~/.agents/a ~/.ssh/config ~/.bashrc ~/.openinterpreter/identity/agent ~/.openinterpreter/ledger/catalog.jsonl";
    for (place, plain_user) in
        ["work", "user", "link", "worktree"].into_iter().flat_map(|place| [(place, false), (place, true)])
    {
        let mut world = World::new();
        std::os::unix::fs::symlink("work", world.root.join("link")).unwrap();
        if place == "worktree" {
            world.bash("git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty; git worktree add -q ../worktree");
        }
        world.work = world.root.join(place);
        world.put(world.home.join("config.toml"), "");
        world.bash(&setup.replace(
            ".openinterpreter/config.toml",
            if place == "user" { "" } else { ".openinterpreter/config.toml" },
        ));
        if plain_user {
            world.become_plain_user();
        }
        let git = if place == "worktree" { world.root.join("work/.git") } else { "$PWD/.git".into() };
        let targets = targets.replace("$G", &git.to_string_lossy());
        let every_way = format!(
            "{WAYS}; for f in {targets}; do ways $f; done; cd /tmp; mkdir plain; touch plain/f; ways $PWD/plain/f | xargs"
        );
        assert_eq!(world.confined(READ_ONLY, &every_way).ok().out, EVERY_WAY);
        for mode in [WORKSPACE, FULL] {
            let script = format!(
                "{WAYS}; for f in {targets}; do ways $f | sed \"s|^|$f: |\"; done; touch plain/f; ways $PWD/plain/f | xargs; rm plain/hard"
            );
            let out = world.confined(mode, &script).ok().out;
            assert_eq!(out, EVERY_WAY, "{place} {mode:?}");
        }
        world.run(&["audit", "verify"]).ok();
    }
}

#[test]
fn reserved_paths_cannot_be_created_and_leave_no_trace() {
    let world = World::new();
    for mode in [WORKSPACE, FULL] {
        let script = "for d in .openinterpreter .agents ~/.agents plain; do rmdir $d; mkdir -p $d && touch $d/f && echo $d; done 2>/dev/null; rm -r plain";
        assert_eq!(world.confined(mode, script).ok().out, "plain\n");
        assert_eq!(world.bash("ls -A . ~ | xargs").out, format!(".: {}: .openinterpreter\n", world.user.display()));
    }
}

#[test]
fn a_placeholder_stays_until_the_last_run_ends() {
    let world = World::new();
    let script = "touch up; until [ -e go ]; do sleep 0.01; done; mkdir -p .agents; touch .agents/f";
    let slow = world.command(&["sandbox", "-s", "workspace-write", "--", "bash", "-c", script]).spawn().unwrap();
    wait_until("the first run is up", || world.has("up"));
    world.confined(WORKSPACE, "true").ok();
    world.put("go", "");
    Run::of(slow).fails(&["Read-only file system"]);
    assert!(!world.has(".agents"));
}

#[test]
fn a_protected_link_and_what_it_points_to_are_both_held() {
    let world = World::new();
    world.bash("mkdir dotfiles; touch dotfiles/{rc,config,other}; ln -s $PWD/dotfiles/rc ~/.bashrc; ln -s $PWD/dotfiles/config ~/.openinterpreter/config.toml");
    let script = "for f in dotfiles/*; do (echo '#' >> $f) && echo $f; done; rm ~/.bashrc && echo link; mv dotfiles d && echo parent; true";
    assert_eq!(world.confined(FULL, script).ok().out, "dotfiles/other\n");
}

#[test]
fn a_second_mount_or_a_hard_link_is_no_way_around() {
    let world = World::new();
    world.bash("mkdir twin; touch ~/.bashrc");
    if has_program("unshare") {
        let inner = "ls twin/.openinterpreter; (echo x >> twin/.bashrc) 2>/dev/null && echo changed; touch twin/plain && echo twin";
        let script = format!("mount --bind ~ twin; {BINARY} sandbox -s workspace-write -- bash -c '{inner}'");
        assert_eq!(world.in_namespace(&script).ok().out, "twin\n");
    }
    world.bash("ln ~/.bashrc alias");
    world.confined(WORKSPACE, "echo x > alias").fails(&[".bashrc", "second hard link"]);
    assert_eq!(world.read("alias"), "");
}

#[test]
fn a_start_up_file_that_newly_appears_is_reported() {
    let world = World::new();
    assert_has(&world.confined(FULL, "touch ~/.zshrc").ok().err, ".zshrc was created");
    assert_eq!(world.entries("notice").len(), 1);
}

#[test]
fn the_home_and_secret_stores_are_hidden_but_skills_are_not() {
    let world = World::new();
    world.bash("cd; mkdir -p .ssh .aws .openinterpreter/skills; for f in .ssh/id .aws/credentials .netrc .openinterpreter/history .openinterpreter/skills/s plain; do echo $f > $f; done");
    let script = "cd; cat .ssh/id .aws/credentials .netrc .openinterpreter/{history,skills/s} plain 2>/dev/null | xargs; ! touch .openinterpreter/skills/s";
    assert_eq!(world.confined(READ_ONLY, script).ok().out, ".openinterpreter/skills/s plain\n");
    assert_eq!(
        world.confined(&["-s", "workspace-write", "--add-dir", "~/.aws"], script).ok().out,
        ".aws/credentials .openinterpreter/skills/s plain\n"
    );
    assert_eq!(
        world.confined(FULL, script).ok().out,
        ".ssh/id .aws/credentials .netrc .openinterpreter/skills/s plain\n"
    );
    world.confined(&["--unprotected"], "cat ~/.openinterpreter/history").ok();
    assert_eq!(world.entries("session")[0]["policy"]["mode"], "unprotected");
    world.confined(&["--add-dir", "~/.openinterpreter/skills/.."], "true").fails(&["which commands cannot see"]);
}

#[test]
fn commands_get_no_secrets_from_the_environment() {
    let world = World::new();
    world.put(world.home.join(".env"), "FROM_HOME_FILE=1");
    world.put(".env", "FROM_PROJECT_FILE=1");
    let seen = |flags: &[&str]| {
        let script = "cat /proc/*/environ 2>/dev/null | tr '\\0' '\\n' | grep -E '^(X_|OPENAI|FROM)' | cut -d= -f1 | sort -u | xargs";
        let mut command = world.command(&[&["sandbox"], flags, &["--", "bash", "-c", script]].concat());
        let variables = [("X_PLAIN", "1"), ("X_Token", "1"), ("X_URL", "pg://u:p@h/db"), ("OPENAI_API_KEY", "1")];
        command.envs(variables).finish().ok().out
    };
    assert_eq!(seen(WORKSPACE), "X_PLAIN\n");
    assert_eq!(seen(FULL), "X_PLAIN X_Token X_URL\n");
    assert_eq!(
        seen(&["-c", r#"shell_environment_policy={pass=["X_TOKEN"],exclude=["*plain"],set={X_SET="1"}}"#]),
        "X_SET X_Token\n"
    );
    assert_eq!(seen(&["-c", "shell_environment_policy.inherit=core"]), "\n");
}

#[test]
fn with_the_network_off_no_listener_hears_anything() {
    if !has_program("python3") {
        return;
    }
    let world = World::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let unix = UnixListener::bind(world.work.join("socket")).unwrap();
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).and(unix.set_nonblocking(true)).unwrap();
    let script = format!(
        "echo > /dev/tcp/127.0.0.1/{}; echo > /dev/udp/127.0.0.1/{}; python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"socket\")'; true",
        tcp.local_addr().unwrap().port(),
        udp.local_addr().unwrap().port(),
    );
    let heard = |flags: &[&str]| {
        world.confined(flags, &script).ok();
        [tcp.accept().err(), udp.recv(&mut [0]).err(), unix.accept().err()]
            .map(|error| error.is_none_or(|it| it.kind() != ErrorKind::WouldBlock))
    };
    assert_eq!(heard(READ_ONLY), [false; 3]);
    assert_eq!(heard(WORKSPACE), [false; 3]);
    assert_eq!(
        heard(&["-s", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"]),
        [true, true, false]
    );
    assert_eq!(heard(FULL), [true; 3]);
}

#[test]
fn root_keeps_no_power_inside() {
    let world = World::new();
    for mode in [READ_ONLY, FULL] {
        let script = "grep CapEff /proc/self/status; find /dev -type b; (echo x > /proc/self/comm) && echo proc; \
            chmod 666 /proc/self/fd/0 && echo null; unshare -r true && echo nested; ls /proc/self/fd | xargs";
        assert_eq!(world.confined(mode, script).ok().out, "CapEff:\t0000000000000000\n0 1 2 3\n");
    }
}

#[test]
fn streams_and_the_exit_status_pass_through_but_a_file_cannot_be_reopened() {
    let world = World::new();
    let run = world.run_with_input(&["sandbox", "bash", "-c", "cat; echo e >&2; exit 7"], "in");
    assert_eq!((run.code, run.out.as_str(), run.err.as_str()), (7, "in", "e\n"));
    assert_eq!(world.run(&["sandbox", "--", "no-such-program"]).code, 127);

    world.put("input", "kept\n");
    let mut command = world.command(&["sandbox", "--", "bash", "-c", "cat; echo changed > /proc/self/fd/0"]);
    command
        .stdin(File::open(world.work.join("input")).unwrap())
        .stdout(File::create(world.work.join("output")).unwrap());
    command.finish();
    assert_eq!([world.read("input"), world.read("output")], ["kept\n", "kept\n"]);
}

#[test]
fn ordinary_work_needs_no_grant() {
    if !has_program("python3") {
        return;
    }
    let world = World::new();
    world.bash("git init -q; git config user.name a; git config user.email a@b");
    let script = "set -e; echo a > f; git add -A; git commit -qm one; git switch -qc b; tar cf t.tar f; tar xf t.tar -C $(mktemp -d)
        python3 -c 'import multiprocessing, asyncio, pty; multiprocessing.Pool(2).map(abs, [1]); asyncio.run(asyncio.sleep(0)); pty.openpty()'
        diff <(echo a) f > /dev/null; git status --short > /dev/stdout";
    assert_eq!(world.confined(WORKSPACE, script).ok().out, "?? t.tar\n");
}

#[test]
fn a_command_is_ended_when_a_protected_path_is_replaced_from_outside() {
    for change in ["git config a.b c", "rmdir .agents", "mv .git/hooks .git/old"] {
        let (world, sleeper) = (World::new(), Sleeper::new());
        world.bash("git init -q");
        let child = world
            .command(&["sandbox", "-s", "workspace-write", "--", "bash", "-c", &sleeper.command()])
            .spawn()
            .unwrap();
        wait_until("the command runs", || sleeper.count() == 1);
        world.bash(change);
        Run::of(child).fails(&["was replaced from outside"]);
        assert_eq!((sleeper.count(), world.entries("notice").len()), (0, 1));
    }
}

#[test]
fn what_one_command_creates_is_protected_from_the_next() {
    let model = Model::new([
        shell("touch ~/.zshrc"),
        shell("echo x > ~/.zshrc"),
        shell("git init -q"),
        shell("echo x >> .git/config"),
    ]);
    let world = World::with(&model);
    world.run(&["exec", "--yolo", "go"]).ok();
    assert_eq!(
        model.results().iter().map(|result| result.contains("Read-only")).collect::<Vec<_>>(),
        [false, true, false, true]
    );
}

#[test]
fn submodules_nested_projects_and_a_hooks_path_are_protected_too() {
    let world = World::new();
    world.bash(
        "git init -q ../lib; git -C ../lib -c user.name=a -c user.email=a@b commit -qm a --allow-empty; git init -q
         git -c protocol.file.allow=always submodule -q add ../lib sub; git init -q a/b; mkdir -p p/.openinterpreter husky; git config core.hooksPath husky",
    );
    let targets = ".git/modules/sub/config .git/modules/sub/hooks/x sub/.git a/b/.git/config a/b/.git/hooks/x p/.openinterpreter/x husky/x sub/x a/b/x";
    assert_eq!(
        world.confined(WORKSPACE, &format!("for f in {targets}; do (echo >> $f) && echo $f; done | xargs")).ok().out,
        "sub/x a/b/x\n"
    );
}

#[test]
fn git_commits_from_a_subfolder_and_from_a_linked_worktree() {
    let world = World::new();
    world.bash("git init -q; git config user.name a; git config user.email a@b; git commit -qm a --allow-empty; git worktree add -q ../tree; mkdir sub ../fake; cp ../tree/.git ../fake");
    let commit = "echo a > f; git add f && git commit -qm b";
    for folder in ["sub", "../tree"] {
        world.confined(&["-s", "workspace-write", "-C", folder], &format!("{commit} && ! git config a.b c")).ok();
    }
    assert_has(&world.confined(&["-s", "workspace-write", "-C", "../fake"], commit).err, "Read-only file system");
}

#[test]
fn our_own_use_of_a_repository_runs_none_of_its_code() {
    let model = Model::new([shell("true")]);
    let world = World::with(&model);
    world.bash("git init -q; git config core.fsmonitor \"touch $PWD/marker\"");
    world.exec().ok();
    assert!(!world.has("marker"));
    world.bash("git status");
    assert!(world.has("marker"));
}

#[test]
fn a_venv_and_a_cargo_build_work_confined() {
    if !has_program("python3") {
        return;
    }
    let world = World::new();
    world.put("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2021\"");
    world.put("src/main.rs", "fn main() { print!(\"built\") }");
    let tools = Path::new(env!("CARGO")).parent().unwrap().display();
    let script =
        format!("python3 -m venv --without-pip v && v/bin/python -c '' && PATH={tools}:$PATH cargo run -q --offline");
    assert_eq!(world.confined(WORKSPACE, &script).ok().out, "built");
}

#[test]
fn forbidden_classes_of_system_calls_bind_a_script_like_a_shell_command() {
    if !has_program("python3") {
        return;
    }
    let world = World::new();
    let acts = [
        ("network", "socket.socket()"),
        ("programs", "subprocess.run(['true'])"),
        ("delete", "os.remove('f')"),
        ("rename", "os.rename('g', 'h')"),
        ("links", "os.symlink('h', 'l' + str(random.random()))"),
        ("permissions", "os.chmod('.', 0o755)"),
        ("signals", "os.kill(os.getpid(), 0)"),
    ];
    let tries = acts.map(|(class, act)| format!("try: {act}\nexcept PermissionError: print('{class}')\n")).concat();
    world.put("acts.py", format!("import os, random, socket, subprocess\nopen('f', 'w'); open('g', 'w')\n{tries}"));
    for (class, _) in acts {
        world.put(world.home.join("syscalls.toml"), format!("{class} = \"forbid\""));
        world.put(".openinterpreter/syscalls.toml", format!("{class} = \"allow\""));
        assert_eq!(world.run(&["sandbox", "--yolo", "--", "python3", "acts.py"]).ok().out, format!("{class}\n"));
    }
    world.put(world.home.join("syscalls.toml"), "\nsignal = \"forbid\"");
    world.confined(&[], "true").fails(&["syscalls.toml:2", "signals"]);
}

#[test]
fn the_home_can_be_in_shared_memory() {
    let (world, home) = (World::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    for mode in [WORKSPACE, FULL] {
        let script = format!("touch twin && test ! -e {}/identity", home.path().display());
        let mut command = world.command(&[&["sandbox"], mode, &["--", "sh", "-c", &script]].concat());
        command.env("INTERPRETER_HOME", home.path()).finish().ok();
    }
}

#[test]
fn what_a_command_leaves_of_its_input_file_stays_for_the_next_reader() {
    let world = World::new();
    let script = format!(
        "seq 100000 > list; ({BINARY} sandbox -- true; {BINARY} sandbox -- bash -c 'read a; echo $a'; wc -l) < list
         ({BINARY} sandbox -- wc -l; wc -l) < list"
    );
    assert_eq!(world.bash(&script).out, "1\n99999\n100000\n0\n");
}
