//! Plans, questions, `--timeout` and `--verify`.

use std::process::Stdio;

use serde_json::json;

use crate::support::*;

fn question() -> Step {
    let options = json!([{"label": "Blue"}, {"label": "Green", "description": "like grass"}]);
    call("request_user_input", json!({"questions": [{"question": "Which colour?", "options": options}]}))
}

#[test]
fn a_plan_is_shown() {
    let plan = json!({"plan": [{"step": "look", "status": "completed"}, {"step": "mend", "status": "in_progress"}]});
    let model = Model::new([call("update_plan", plan.clone()), say("ok"), call("update_plan", plan), say("ok")]);
    let world = World::with(&model);
    world.add_config("[tools]\nupdate_plan = true");
    assert_has(&world.exec().ok().err, "[x] look\n[>] mend\n");
    let events = world.run(&["exec", "--json", "go"]).ok().events();
    let list = events.iter().find(|event| event["item"]["type"] == "todo_list").unwrap();
    assert_eq!(
        list["item"]["items"],
        json!([{"text": "look", "completed": true}, {"text": "mend", "completed": false}])
    );
}

#[test]
fn a_question_reaches_the_user_or_says_that_nobody_is_there() {
    let model = Model::new([question(), say("Assumed."), question(), say("Painted.")]);
    let world = World::trusting(&model);
    world.add_config("[tools]\nrequest_user_input = true");
    world.exec().ok();
    assert_has(&model.results()[0], "Nobody is there");
    let terminal = world.at_prompt(&[]);
    terminal.send("paint").wait_for("like grass").press("\x1b[B").send("").wait_for("Painted.").quit();
    assert_has(&model.results()[0], "The user answered: Green");
    assert_lacks(&model.last().body, "Nobody can answer");
}

#[test]
fn the_time_limit_ends_everything() {
    let sleeper = Sleeper::new();
    let background = call("shell", json!({"command": sleeper.command(), "background": true}));
    let model = Model::new([background, shell(&sleeper.command())]);
    let world = World::with(&model);
    world.run(&["exec", "--timeout", "5", "go"]).fails(&["time limit ran out"]);
    assert_eq!(sleeper.count(), 0);
    assert_has(&world.entries("turn").last().unwrap().to_string(), "time limit");
    world.run(&["audit", "verify"]).ok();

    let mut waiting = world.command(&["exec", "--timeout", "0", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    let _never_closed = waiting.stdin.take();
    Run::of(waiting).fails(&["time limit ran out"]);
}

#[test]
fn a_check_that_finds_the_work_undone_fails_the_run() {
    let model = Model::new([say("All done."), say("NOT DONE: the file is missing."), say("Done."), say("Checked.")]);
    let world = World::with(&model);
    let run = world.run(&["exec", "--verify", "go"]).fails(&["did not pass its check", "the file is missing"]);
    assert_eq!(run.out, "");
    assert_eq!(world.run(&["exec", "--verify", "go"]).ok().out, "Checked.\n");
}
