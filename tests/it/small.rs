//! The harness for small models, on a scripted one.

use crate::support::*;

const SMALL: &[&str] = &["exec", "-s", "workspace-write", "-m", "SmolLM2-1.7B"];

fn block(script: &str) -> Step {
    say(&format!("```bash\n{script}\n```"))
}

fn ask(world: &World, request: &str) -> Run {
    world.run(&[SMALL, &[request]].concat()).ok()
}

fn commands(world: &World) -> usize {
    world.entries("action").iter().filter(|action| action["tool"] == "shell").count()
}

#[test]
fn a_failed_block_is_retried_and_real_output_is_the_answer() {
    let model = Model::new([block("cat nope"), say("Try:\n```bash\nwc -l < 'my log'\n```")]);
    let world = World::with(&model);
    world.put("my log", "a\nb\n");
    assert_eq!(ask(&world, "Count the lines of my log").out, "2\n");
    let [first, second] = &model.requests()[..] else { panic!("{:#?}", model.requests()) };
    let (first, second) = (first.json(), second.json());
    let messages = first["messages"].as_array().unwrap();
    let words: usize = messages.iter().map(|message| message["content"].as_str().unwrap().len()).sum();
    assert!(words < 1500 && first["tools"].is_null(), "{first:#}");
    assert_eq!(messages.last().unwrap()["content"], "Files: my log\n\nTask: Count the lines of my log");
    assert!(second["messages"].as_array().unwrap().starts_with(messages));
    assert_has(model.said().last().unwrap(), "nope: No such file");
}

#[test]
fn it_does_not_repeat_a_failed_command_or_fight_the_sandbox() {
    for (script, mode, requests) in [("echo x >> log; false", "workspace-write", 2), ("touch log", "read-only", 1)] {
        let model = Model::new(vec![block(script); 3]);
        let world = World::with(&model);
        assert_has(&world.run(&["exec", "-s", mode, "-c", "tool_style=code-blocks", "go"]).ok().err, "may not be done");
        assert_eq!((model.requests().len(), commands(&world)), (requests, 1));
    }
}

#[test]
fn recipes_come_with_the_requests_names_and_stay_out_of_a_larger_models_history() {
    let model = Model::new([block("true")]);
    let world = World::with(&model);
    world.put("my list.txt", "a\n");
    let recipe = r#"[[recipe]]
        request = "Frobnicate x.txt"
        files = "x.txt"
        command = 'cat "x.txt" # frobnicated'"#;
    world.put(world.home.join("prompts/small-recipes.md"), recipe);
    ask(&world, "Frobnicate my list.txt");
    assert_has(&model.last().body, r#"cat \"my list.txt\" # frobnicated"#);
    world.run(&["exec", "-m", "large", "resume", "--last", "again"]).ok();
    assert_lacks(&model.last().body, "frobnicated");

    world.put(world.home.join("prompts/small-recipes.md"), "[[recipe]]");
    world.run(&[SMALL, &["hi"]].concat()).fails(&["small-recipes", "missing field"]);
}

#[test]
fn a_named_file_is_looked_at_through_the_gate() {
    let model = Model::new(vec![block("echo 1"); 3]);
    let world = World::with(&model);
    world.put("a.csv", "one\ntwo\nthree\nfour\n");
    ask(&world, "Sum up a.csv");
    assert_has(model.said().last().unwrap(), "a.csv begins:\none\ntwo\nthree\n\nTask");
    assert_eq!(world.entries("action")[0]["tool"], "read_file");

    world.put("a.json", "{\n  \"a\": {\n    \"b\": 1,\n    \"c\": 2\n  }\n}\n");
    ask(&world, "Sum up a.json");
    assert_has(model.said().last().unwrap(), "a.json begins:\n{\"a\": {\"b\": 1, \"c\": 2}}\n\nTask");

    std::os::unix::fs::symlink(world.sessions().remove(0), world.work.join("b.csv")).unwrap();
    ask(&world, "Sum up b.csv");
    assert_lacks(model.said().last().unwrap(), "begins");
}

#[test]
fn a_flawed_command_does_not_start() {
    let cases = [
        ("Show a.txt in order", "touch ran; echo 'open", "not valid bash"),
        ("Show a.txt in order", "touch ran; no-such-program a.txt", "no-such-program is not installed"),
        ("Show a.txt in order", "touch ran; sort a.txt > a.txt", "would empty a.txt"),
        ("What is in a.txt?", "touch ran; rm a.txt", "only a question"),
    ];
    for (request, script, reason) in cases {
        let model = Model::new([block(script), block("cat a.txt")]);
        let world = World::with(&model);
        world.put("a.txt", "kept\n");
        assert_eq!((ask(&world, request).out.as_str(), world.has("ran")), ("kept\n", false));
        assert_has(model.said().last().unwrap(), reason);
    }
}

#[test]
fn a_name_with_a_space_is_not_taken_for_two() {
    let model = Model::new([block("rm old notes"), block("rm 'old notes'")]);
    let world = World::with(&model);
    world.bash("touch old notes 'old notes'").ok();
    ask(&world, "Delete old notes").ok();
    assert_eq!([world.has("old"), world.has("notes"), world.has("old notes")], [true, true, false]);
}

#[test]
fn a_job_goes_on_after_a_command_that_only_looked() {
    let model = Model::new([block("cat name"), block("mv draft otter"), block("touch more")]);
    let world = World::with(&model);
    world.put("name", "otter");
    world.put("draft", "");
    ask(&world, "Rename draft to what name says");
    assert_has(model.said().last().unwrap(), "otter");
    assert!(world.has("otter") && !world.has("more"));
}

#[test]
fn a_plain_question_runs_nothing() {
    let model = Model::new([say("Lisbon."), block("touch ran"), block("touch ran")]);
    let world = World::with(&model);
    let run = ask(&world, "Which city is Portugal's seat of government?");
    assert_eq!((run.out.as_str(), run.err.contains("warning")), ("Lisbon.\n", false));
    assert_has(&ask(&world, "Without running anything, how do I make a file?").out, "touch ran");
    assert_has(&ask(&world, "How do I delete all files in a folder?").out, "touch ran");
    assert_eq!(commands(&world), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_question_that_no_job_deals_with_is_answered_in_words_and_one_about_this_machine_is_not() {
    let model = Model::new([block("touch ran"), block("touch ran"), block("echo 12:00"), block("echo no")]);
    let world = World::with(&model);
    assert_has(&ask(&world, "How many moons are there in the solar system?").out, "touch ran");
    assert_has(&ask(&world, "Translate good night into Dutch.").out, "touch ran");
    assert_eq!(commands(&world), 0);
    assert_eq!(ask(&world, "What time is it?").out, "12:00\n");
    assert_eq!(ask(&world, "Is postgres up?").out, "no\n");
}

#[test]
fn a_claim_of_success_never_stands_alone() {
    let claim = || say("I have deleted it.");
    let cases = [
        (vec![claim()], "ran no command", true),
        (vec![block("ls"), claim()], "only looked", false),
        (vec![block("rm b"), claim()], "may not be done", false),
    ];
    for (steps, warning, is_shown) in cases {
        let model = Model::new(steps);
        let run = ask(&World::with(&model), "Delete the old file");
        assert_has(&run.err, warning);
        assert_eq!(run.out.contains("I have deleted"), is_shown);
    }
}

#[test]
fn a_summary_is_made_without_the_examples() {
    let model = Model::new([block("echo forty"), say("It printed a word.")]);
    let world = World::with(&model);
    ask(&world, "Count the files");
    world.run(&[SMALL, &["resume", "--last", "/compact"]].concat()).ok();
    assert_has(&model.last().body, "forty");
    assert_lacks(&model.last().body, "old draft.md");
}
