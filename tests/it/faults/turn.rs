//! A turn, in a home so new that it must make its keys.

use serde_json::{Value, json};

use super::*;
use crate::support::model::render;

const JOB: [&str; 4] = ["exec", "-s", "workspace-write", "the-job"];
const EFFECTS: [&str; 2] = ["one", "two"];

fn steps() -> [Step; 4] {
    [
        shell("echo one >> effects; rm old; seq 3000"),
        call("write_file", json!({"path": "new", "content": "whole"})),
        shell("echo two >> effects"),
        say("finished"),
    ]
}

/// Answers by how far the job has come, so it would repeat a step of which it was not told.
fn worker() -> Model {
    Model::thinking(Wire::Chat, |request| match request.body.contains("go on") {
        true => say("resumed"),
        false => steps()[request.body.matches(r#""role":"tool""#).count()].clone(),
    })
}

/// Also returns its tree.
fn workspace(model: &Model) -> (World, String) {
    let world = World::with(model);
    world.put("old", "precious");
    let tree = world.tree();
    (world, tree)
}

fn effects(world: &World) -> Vec<String> {
    std::fs::read_to_string(world.work.join("effects")).unwrap_or_default().lines().map(Into::into).collect()
}

/// Whether an action that holds `text` was allowed and sealed.
fn is_on_record(world: &World, text: &str) -> bool {
    let record: String = world.sessions().iter().map(|path| world.read(path)).collect();
    let entries: Vec<Value> = record.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    entries.windows(3).any(|three| {
        three[0].to_string().contains(text) && three[1]["data"]["verdict"] == "allow" && three[2]["kind"] == "seal"
    })
}

/// Nothing ran twice or off the record, the session goes on, and all of it can be undone.
fn check(world: &World, before: &str, must_be_whole: bool) {
    let happened = effects(world);
    let once: Vec<&str> =
        EFFECTS.into_iter().filter(|it| must_be_whole || happened.contains(&it.to_string())).collect();
    assert_eq!(happened, once);
    assert!(happened.iter().all(|effect| is_on_record(world, &format!("echo {effect} >>"))));
    if must_be_whole || world.has("new") {
        assert!(world.read("new") == "whole" && is_on_record(world, "work/new"));
    }
    world.line("audit verify").ok();
    world.run(&["exec", "-s", "workspace-write", "resume", "--last", "go on"]).ok();
    assert_eq!(effects(world), happened);
    let undone = world.line("undo --yes --to 1").ok();
    assert_eq!(world.tree(), before, "{undone:#?}");
    world.line("audit verify").ok();
}

#[test]
fn a_turn() {
    let model = worker();
    at_each_stage("turn", &Fault::ALL, |trial| {
        let (world, before) = workspace(&model);
        let run = trial.run(&world, world.command(&JOB));
        // A tool that fails is the model's to deal with, so the turn may end well without its effect.
        let tools_worked = run.code == 0 && trial.fault == Fault::DroppedOutput;
        check(&world, &before, trial.is_harmless() || tools_worked);
    });
}

#[test]
fn an_ephemeral_turn() {
    let model = worker();
    at_each_stage("ephemeral turn", &[Fault::FullDisk, Fault::FailedSync, Fault::Kill], |trial| {
        let (world, _) = workspace(&model);
        trial.run(&world, world.command(&[&JOB[..], &["--ephemeral"]].concat()));
        world.line("audit verify").ok();
        assert!(!world.home_holds("the-job") && !world.home_holds("effects") && world.sessions().is_empty());
    });
}

#[test]
fn an_ephemeral_session_is_erased_after_a_kill_and_not_while_it_runs() {
    let model = Model::new([shell("echo marmot; seq 9000"), Step::Hang]);
    let world = World::with(&model);
    // Nothing reads its output, which could fill a pipe.
    let mut child =
        world.command(&["exec", "--ephemeral", "marmot"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until("it has acted", || model.requests().len() == 2);
    assert_has(&world.line("audit search marmot").ok().out, "marmot");
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_until("it is erased", || world.line("sessions").ok().err.contains("Erased the ephemeral session"));
    assert!(!world.home_holds("marmot") && world.sessions().is_empty());
    world.has_sound_record_of(&["erasure"]);
}

#[test]
fn a_reply_that_is_dropped_at_any_event_runs_only_once_it_has_come_whole() {
    for wire in Wire::ALL {
        let mut cuts = Vec::new();
        for (place, step) in steps().iter().enumerate() {
            let stream = render(wire, step, 100 + place, true);
            let ends = stream.match_indices("\n\n").flat_map(|(end, _)| [end - 9, end + 2]);
            // Once a stream says that it has ended, it is whole.
            let is_early = |end: &usize| *end <= render(wire, step, 100 + place, false).len();
            cuts.extend(ends.chain([0]).filter(is_early).map(|end| (place, Step::Raw(stream[..end].into()))));
        }
        let chosen = sample(cuts.len());
        for (place, cut) in chosen.iter().map(|at| cuts[*at].clone()) {
            let mut script = steps().to_vec();
            script.insert(place, cut);
            let model = Model::on(wire, script);
            let (world, before) = workspace(&model);
            let run = world.run(&[&JOB[..], &["-c", "model_providers.test.retry_delay_ms=1"]].concat()).ok();
            assert_eq!((run.out.as_str(), world.entries("action").len()), ("finished\n", 3));
            check(&world, &before, true);
        }
        println!("turn: DroppedStream struck at {} of {} stages on {wire:?}", chosen.len(), cuts.len());
    }
}

#[test]
fn after_the_clock_is_set_back_the_latest_session_is_still_the_last_that_ran() {
    let Some(library) = faketime() else { return skipped("faketime is not installed") };
    let world = World::with(&crate::owner::obedient());
    world.command(&["exec", "earlier"]).env("LD_PRELOAD", library).env("FAKETIME", "+400d").finish().ok();
    world.job("touch later");
    assert_has(&world.line("undo --yes").ok().err, "touch later");
    assert!(!world.has("later"));
}
