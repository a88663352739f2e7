//! `models check`, against models with known abilities.

use base64::Engine;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::http::Request;
use crate::support::*;

fn find(pattern: &str, text: &str) -> Option<String> {
    Some(Regex::new(pattern).unwrap().captures(text)?[1].to_owned())
}

/// Reads the first and last pixel of the image's first row, which is stored uncompressed.
fn colours(body: &str) -> Option<String> {
    let png = base64::engine::general_purpose::STANDARD.decode(find(r#"(iVBOR[^"]+)"#, body)?).unwrap();
    let pixels = image::load_from_memory(&png).unwrap().into_rgb8();
    let name = |x: u32| match pixels.get_pixel(x, 0).0 {
        [255, 0, 0] => "Red",
        [0, 170, 0] => "green",
        [0, 0, 255] => "blue",
        [255, 255, 0] => "yellow",
        _ => "black",
    };
    Some(format!("{} and {}.", name(0), name(63)))
}

fn able(request: &Request) -> Step {
    let body = &request.body;
    match (find(r"The code is (\d+)", body), find(r"(note-\d+\.txt)", body)) {
        (Some(code), _) => say(&format!("It is {code}.")),
        (_, Some(file)) if request.json()["tools"].is_array() => shell(&format!("touch made; cat {file}")),
        (_, Some(file)) => say(&format!("```bash\ntouch made; cat {file}\n```")),
        _ => say(&colours(body).unwrap_or("One, two, three.".into())),
    }
}

fn failed(report: &Value) -> Vec<&Value> {
    report["trials"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|trial| trial["passed"] == false)
        .map(|trial| &trial["name"])
        .collect()
}

#[test]
fn an_able_model_passes_on_every_wire_and_nothing_that_it_asks_for_runs() {
    for wire in Wire::ALL {
        let model = Model::thinking(wire, able);
        let world = World::with(&model);
        let report = world.run(&["--yolo", "models", "check", "--json"]).ok().json();
        assert_eq!((&report["tier"], failed(&report)), (&json!("agent"), vec![]), "{report:#}");
        assert_eq!(report["settings"], json!({"model_provider": "test", "model": "m", "tool_style": "native"}));
        assert!(!world.has("made") && world.entries("action").is_empty());
        assert_eq!(world.entries("request").len(), model.requests().len());
        world.run(&["audit", "verify"]).ok();
        assert_eq!(world.run(&["sessions", "--json"]).ok().json(), json!([]));
    }
}

#[test]
fn a_model_with_no_tools_and_a_small_window_gets_settings_that_work() {
    let model = Model::thinking(Wire::Chat, |request| match &request.body {
        body if body.contains("\"tools\"") => refusal(400, "m does not support tools"),
        body if body.contains("image_url") => refusal(400, "no images"),
        body if body.len() > 8000 => say("I saw no code."),
        _ => able(request),
    });
    let world = World::with(&model);
    let out = world.run(&["models", "check", "m"]).ok().out;
    [
        "FAIL  tool calls",
        "pass  code blocks",
        "FAIL  window",
        "FAIL  vision",
        "Tier: code-blocks",
        "model_context_window = 2048",
    ]
    .iter()
    .for_each(|part| assert_has(&out, part));
    let (settings, old) = (out.split_once("config.toml:\n").unwrap().1, model.config());
    world.put(world.home.join("config.toml"), format!("{settings}{}", &old[old.find('[').unwrap()..]));
    world.put("note-1.txt", "hello");
    assert_eq!(
        world.run(&["exec", "--strict-config", "-s", "workspace-write", "Print note-1.txt"]).ok().out,
        "hello\n"
    );
}

#[test]
fn a_model_that_only_talks_or_cannot_be_reached_fails() {
    let model = Model::thinking(Wire::Chat, |_| deltas(json!([{"content": "red green blue yellow black\u{1b}[2J"}])));
    let run = World::with(&model).run(&["models", "check", "--json"]).fails(&[]);
    assert_eq!((&run.json()["tier"], failed(&run.json()).len()), (&json!("none"), 6));
    assert_lacks(&run.err, "\x1b");

    let model = Model::new([refusal(401, "who?")]);
    assert_eq!(World::with(&model).run(&["models", "check"]).fails(&["TEST_KEY"]).out, "");
}

#[test]
fn a_model_that_ignores_a_result_is_no_agent() {
    let model = Model::thinking(Wire::Chat, |request| {
        if request.body.contains("tool_call_id") { say("It is 1.") } else { able(request) }
    });
    let report = World::with(&model).run(&["models", "check", "--json"]).ok().json();
    assert_eq!((&report["tier"], failed(&report)), (&json!("code-blocks"), vec![&json!("following a result")]));
}

#[test]
fn a_key_that_the_model_repeats_stays_out_of_the_record() {
    let calls = vec![(KEY.into(), "{}".into()), ("shell".into(), json!({"command": "true"}).to_string())];
    let model = Model::new([
        say(KEY),
        Step::Reply { text: KEY.into(), calls: calls[1..].to_vec() },
        Step::Reply { text: String::new(), calls },
    ]);
    let world = World::with(&model);
    assert_lacks(&format!("{:?}", world.run(&["models", "check"])), KEY);
    assert!(model.requests()[3].body.contains("[redacted]") && !world.home_holds(KEY));
}
