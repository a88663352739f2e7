//! The `computer` tool on a real X server, with a real program.

use serde_json::{Value, json};

use crate::support::*;

const ON: &str = "[tools]\ncomputer = true\n[computer]\nwidth = 640\nheight = 400\n";

fn act(arguments: Value) -> Step {
    call("computer", arguments)
}

/// Where the latest reading of the screen has `text`.
fn place(request: &Value, text: &str) -> (u32, u32) {
    let screen = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
    let line = screen.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("no {text} in {screen}"));
    let mut numbers = line.split(' ').map(|word| word.parse().unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

#[test]
fn a_model_without_vision_fills_in_and_saves_a_form() {
    if !has_program("Xvfb") || !has_program("tesseract") {
        return;
    }
    for mode in ["workspace-write", "danger-full-access"] {
        let mut turn = 0;
        let model = Model::thinking(Wire::Chat, move |request| {
            let click = |text: &str, right: u32| {
                let (x, y) = place(&request.json(), text);
                act(json!({"action": "click", "x": x + right, "y": y}))
            };
            turn += 1;
            match turn {
                1 => call("shell", json!({"command": "/usr/bin/python3 form.py", "background": true})),
                2 => shell("until [ -e ready ]; do sleep 0.1; done"),
                3 => act(json!({"action": "screenshot"})),
                4 => click("Customer", 250),
                5 => act(json!({"action": "type", "text": "Zoë & Co?"})),
                6 => act(json!({"action": "key", "text": "BackSpace Tab"})),
                7 => act(json!({"action": "type", "text": "Łódź"})),
                8 => click("Save order", 0),
                _ => say("Saved."),
            }
        });
        let world = World::with(&model);
        world.add_config(&format!("{ON}[images]\nvision = false"));
        world.put("form.py", include_str!("form.py"));
        world.run(&["exec", "-s", mode, "order"]).ok();
        let saved: Value = serde_json::from_str(&world.read("saved.json")).unwrap();
        assert_eq!(saved, json!({"Customer": "Zoë & Co", "Town": "Łódź"}));
        let screens = world.entries("result").into_iter().filter(|entry| entry.to_string().contains("image/png"));
        assert_eq!(screens.count(), 6);
        world.run(&["audit", "verify"]).ok();
        assert_has(&world.run(&["audit", "show"]).ok().out, "Use the private display");
    }
}

#[test]
fn old_screenshots_leave_the_request_and_bad_steps_are_told() {
    if !has_program("Xvfb") {
        return;
    }
    let bad = [json!({"action": "click", "x": 9000, "y": 1}), json!({"action": "key", "text": "hyperdrive"})];
    let looks = (0..11).map(|x| act(json!({"action": "move", "x": x, "y": 5})));
    let model = Model::new(bad.map(act).into_iter().chain(looks).chain([say("ok")]));
    let world = World::with(&model);
    world.add_config(&format!("{ON}settle_ms = 0"));
    world.exec().ok();
    assert_has(&model.results()[0], "off the screen");
    assert_has(&model.results()[1], "hyperdrive");
    let images: Vec<usize> = model.requests().iter().map(|it| it.body.matches("data:image/png").count()).collect();
    assert_eq!(images[images.len() - 2..], [10, 3]);
}

#[test]
fn the_real_desktop_is_a_grant_of_its_own_with_a_warning() {
    if !has_program("Xvfb") {
        return;
    }
    in_own_network(|| {
        let model = Model::new([act(json!({"action": "screenshot"})), say("ok")]);
        let world = World::with(&model);
        let mut desktop = world.program("Xvfb");
        desktop.args(["-displayfd", "1", "-nolisten", "unix", "-listen", "tcp", "-screen", "0", "320x200x24"]);
        let (mut desktop, mut number) = (desktop.stdout(std::process::Stdio::piped()).spawn().unwrap(), String::new());
        std::io::BufRead::read_line(&mut std::io::BufReader::new(desktop.stdout.take().unwrap()), &mut number).unwrap();
        world.add_config(&format!("{ON}display = \"desktop\""));
        let mut command = world.command(&["exec", "-s", "workspace-write", "look"]);
        let run = Run::of(command.env("DISPLAY", format!("127.0.0.1:{}", number.trim())).spawn().unwrap());
        signal(&desktop, rustix::process::Signal::TERM);
        desktop.wait().unwrap();
        assert_has(&run.ok().err, "reaches past the sandbox");
        assert_has(&model.results()[0], "320 by 200");
        world.run(&["exec", "--preview", "look"]).fails(&["cannot be used with a run that changes nothing"]);
    });
}
