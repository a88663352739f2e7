//! Systems without user namespaces, and `doctor`.

use crate::support::*;

fn without_namespaces(world: &World, arguments: &str) -> Run {
    world.in_namespace(&format!("echo 0 > /proc/sys/user/max_user_namespaces; $I {arguments}"))
}

#[test]
fn the_weaker_sandbox_is_named_reads_unasked_and_writes_only_with_consent() {
    if !has_program("unshare") {
        return;
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "cat ~/.openinterpreter/identity/agent ~/.ssh/id ~/plain 2>/dev/null; mktemp > /dev/null && echo temp
         for f in inside ../outside; do touch $f 2>/dev/null && echo $f; done; (echo > /dev/tcp/127.0.0.1/{}) 2>/dev/null && echo network; true",
        listener.local_addr().unwrap().port()
    );
    let model = Model::new([shell(&script), say("a"), shell(&script), shell(&script)]);
    let world = World::with(&model);
    world.bash("cd; mkdir .ssh; echo key > .ssh/id; echo plain > plain");

    assert_has(&without_namespaces(&world, "exec go").ok().err, "landlock-only");
    assert_eq!(model.results(), ["plain\ntemp\nExit code: 0"]);
    assert_has(world.entries("notice")[0]["text"].as_str().unwrap(), "landlock-only");
    without_namespaces(&world, "exec -s workspace-write go")
        .fails(&["cannot set up the sandbox", "checks.full_sandbox=false"]);
    assert!(!world.has("inside"));
    without_namespaces(&world, "exec -s workspace-write -c checks.full_sandbox=false go").ok();
    assert_eq!(model.results(), ["plain\ntemp\ninside\nExit code: 0"]);
}

#[test]
fn doctor_tries_each_protection_and_tells_the_two_sandboxes_apart() {
    let world = World::new();
    let full = world.run(&["doctor", "--json"]).ok().json();
    assert!(full["sandbox"] == "full" && full["checks"].as_array().unwrap().len() >= 11, "{full}");
    if has_program("unshare") {
        let weak = without_namespaces(&world, "doctor").fails(&[]).out;
        ["landlock-only", "holds  The agent's keys", "holds  The network is off", "FAILS  Git hooks", "apparmor"]
            .iter()
            .for_each(|part| assert_has(&weak, part));
    }
}
