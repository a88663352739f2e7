//! An undo that restores, removes, moves and relinks.

use super::*;
use crate::owner::obedient;

#[test]
fn an_undo_that_is_repeated_after_a_full_disk_takes_back_only_one_turn() {
    let world = World::with(&obedient());
    world.job("echo first > a");
    world.job("echo second > a");
    let is_draft = |call: Call| call.file.is_some_and(|file| file.starts_with(&world.work));
    let judge = |call| if is_draft(call) { Verdict::Fail(libc::ENOSPC) } else { Verdict::Proceed };
    trap::run(world.command(&["undo", "--yes"]), judge).fails(&["No space left", "undo --list"]);
    world.line("undo --yes").fails(&["Finished an undo", "nothing more was done"]);
    assert_eq!(world.read("a"), "first\n");
}

#[test]
fn an_undo() {
    let model = obedient();
    at_each_stage("undo", WITHOUT_CHILDREN, |trial| {
        let world = World::with(&model);
        world.bash("mkdir d; echo a > a; echo b > d/b; echo c > c; ln -s a link");
        let before = world.tree();
        world.job("rm -r d link; echo changed > a; mkdir e; mv c e; touch e/new");
        let after = world.tree();
        let run = trial.run(&world, world.command(&["undo", "--yes"]));

        let stands = world.line("undo --list --json").ok().json() != serde_json::json!([]);
        assert!(!stands || run.code != 0 || trial.fault == Fault::DroppedOutput);
        assert_eq!(world.tree(), *if stands { &after } else { &before }, "{run:#?}");
        stands.then(|| world.line("undo --yes").ok());
        assert_eq!((world.tree(), world.entries("undo").len()), (before, 1));
        world.line("redo --yes").ok();
        assert_eq!(world.tree(), after);
        world.line("audit verify").ok();
    });
}
