use super::*;

#[test]
fn three_pasted_lines_are_one_draft_marked_or_not_and_enter_then_sends() {
    let model = Model::new([say("first answer"), say("second answer"), say("third answer")]);
    let world = World::trusting(&model);
    let terminal = world.at_prompt(&[]);
    terminal.press("one\rtwo\rthree\r").wait_for("› one two three");
    assert!(model.requests().is_empty());
    terminal.press("\r").wait_past("first answer");
    terminal.press("\x1b[200~four\r\nfive\r\nsix\x1b[201~\r").wait_past("second answer");
    terminal.press("a\nb\x1b\rc\x1b[13;2ud\r").wait_past("third answer");
    assert_eq!(model.said(), ["one\ntwo\nthree", "four\nfive\nsix", "a\nb\nc\nd"]);

    let large = "0123456789 é\n".repeat(40_000);
    terminal.send(&large).wait_past("done");
    assert_eq!(model.said()[3], large.trim_end());
}

#[test]
fn what_an_input_method_commits_shows_at_once_with_the_cursor_after_it() {
    let model = Model::new([]);
    let world = World::trusting(&model);
    let terminal = world.at_prompt(&[]);
    let column = || terminal.display().emulator.screen().cursor_position().1;
    terminal.press("中国").wait_for("› 中国");
    assert_eq!(column(), 6);
    terminal.press("\x1b[200~中国\x1b[201~").wait_for("› 中国中国");
    assert_eq!(column(), 10);
    terminal.press("\x1b[De\u{301}").wait_for("› 中国中e\u{301}国");
    assert_eq!(column(), 9);
}

#[test]
fn history_comes_back_is_searched_and_is_out_of_the_agents_reach() {
    let model = Model::new([say("noted")]);
    let world = World::trusting(&model);
    world.bash(&format!(
        "cp {}/tests/fixtures/terminal-v1/prompt-history.jsonl ~/.openinterpreter",
        env!("CARGO_MANIFEST_DIR")
    ));
    let upstream = "{\"session_id\":\"s\",\"ts\":1,\"text\":\"from upstream\"}\n";
    world.put(world.home.join("history.jsonl"), upstream);
    world.at_prompt(&[]).send(&format!("my key is {KEY}")).wait_past("noted");
    world.at_prompt(&["-c", "history.persistence=none"]).send("unsaved").wait_past("done");

    let terminal = world.at_prompt(&["--yolo"]);
    terminal.press("draft").press(UP).wait_for("› my key is [redacted]").press(UP).wait_for("› Count the files.");
    terminal.press(DOWN).press(DOWN).wait_for("› draft").press("\x12").wait_for("Earlier messages").snapshot("history");
    terminal.press("UPSTR\r").wait_for("› from upstream m ·").press("\x03");
    terminal.send("!cat ~/.openinterpreter/*history.jsonl").wait_past("exit 1");
    assert_eq!(world.read(world.home.join("history.jsonl")), upstream);
    assert!(!world.home_holds(KEY));
}

#[test]
fn at_completes_files_that_git_does_not_ignore_and_attaches_an_image() {
    let model = Model::new([]);
    let world = World::trusting(&model);
    world.put(".gitignore", "target\n");
    ["src/main.rs", "target/main.o", "my manual.txt"].into_iter().for_each(|file| world.put(file, ""));
    world.put("shot.png", picture(4, 4));
    let terminal = world.at_prompt(&[]);
    terminal.press("Read @ma").wait_for("src/main.rs").snapshot("files");
    terminal
        .press(DOWN)
        .press("\t@sho")
        .wait_for("▸ shot.png")
        .press("\r")
        .wait_for("@shot.png")
        .press("\r")
        .wait_past("done");
    assert_eq!(model.said(), ["Read \"my manual.txt\" @shot.png"]);
    assert_has(&model.last().json().to_string(), "data:image/png;base64,");
}

#[test]
fn a_command_after_a_bang_is_confined_recorded_and_told_to_the_model() {
    let model = Model::new([]);
    let world = World::trusting(&model);
    world.put(world.home.join("rules/a.rules"), "prefix_rule(pattern=['curl'], decision='forbidden')");
    let terminal = world.at_prompt(&["-a", "never"]);
    terminal.send("!seq 20; touch inside ../outside").wait_past("│ 10").send("!curl x").wait_past("is forbidden");
    assert_eq!((world.has("inside"), world.has("../outside"), model.requests().len()), (true, false, 0));
    terminal.send("What happened?").wait_past("done").quit();
    assert_has(&model.said().concat(), "The user ran: seq 20");
    assert_eq!(
        (&world.entries("action")[0]["call_id"], &world.entries("decision")[1]["verdict"]),
        (&Value::Null, &json!("deny"))
    );
}

#[test]
fn the_editor_gets_the_draft_on_a_restored_terminal_and_is_recorded_first() {
    let model = Model::new([]);
    let world = World::trusting(&model);
    let script = r#"grep -q '"errand":"edit"' ~/.openinterpreter/ledger/catalog.jsonl
        echo editing; read more; echo " $more" >> "$1"; [ "$more" != bad ]"#;
    world.put("../editor", script);
    let mut command = world.leader(BINARY, &[]);
    command.env("EDITOR", format!("bash -e {}/editor", world.root.display()));
    let terminal = Terminal::start(&world, command);
    terminal.wait_for(READY).press("start\x07").wait_for("editing");
    assert!(terminal.is_restored());
    terminal
        .press("end\r")
        .wait_for("› start end")
        .press("\x07")
        .wait_until("it again", |text| text.matches("editing").count() == 2);
    terminal
        .press("bad\r")
        .wait_for("the draft is unchanged")
        .wait_for("› start end m ·")
        .press("\r")
        .wait_past("done");
    assert_eq!(model.said(), ["start end"]);
}

#[test]
fn enter_steers_the_running_turn_and_tab_queues_for_the_next() {
    let model = Model::new([shell(HOLD), say("steered"), say("second turn")]);
    let world = World::trusting(&model);
    let terminal = world.terminal(&["first"]);
    terminal
        .wait_for("│ holding")
        .press("later\t")
        .wait_for("queued: later")
        .send("use tabs")
        .wait_for("next step: use tabs");
    terminal.snapshot("steering");
    world.put("go", "");
    terminal.wait_past("second turn");
    let during = model.requests()[1].json().to_string();
    assert!(during.contains("use tabs") && !during.contains("later"));
    assert_eq!(
        (model.said(), world.entries("turn").len()),
        (["first", "use tabs", "later"].map(String::from).into(), 2)
    );
}

#[test]
fn esc_stops_the_turn_and_all_that_it_started_and_gives_back_what_was_waiting() {
    let (earlier, started, running) = (Sleeper::new(), Sleeper::new(), Sleeper::new());
    let steps = [background(&earlier.command()), say("serving"), background(&started.command())];
    let model = Model::new(steps.into_iter().chain([shell(&format!("setsid {} & {HOLD}", running.command()))]));
    let world = World::trusting(&model);
    let terminal = world.terminal(&["serve"]);
    terminal.wait_past("serving").send("more").wait_for("│ holding").send("unsent").wait_for("next step");
    wait_until("all run", || earlier.count() + started.count() + running.count() == 3);
    terminal.press("\x1b").wait_for("Stopped. › unsent");
    assert_eq!((earlier.count(), started.count(), running.count()), (1, 0, 0));
    terminal.press("\r").wait_past("done").quit();
    assert_eq!(earlier.count(), 0);
}

#[test]
fn esc_twice_edits_an_earlier_message_in_a_copy() {
    let model = Model::new([say("answer one"), say("answer two")]);
    let world = World::trusting(&model);
    let terminal = world.terminal(&["one"]);
    terminal.wait_past("answer one").send("two").wait_past("answer two");
    terminal.press(ESC).press(ESC).wait_for("Edit which message?").press("\r").wait_for("as they are now. › two");
    terminal.press(", better\r").wait_past("done");
    assert_eq!((model.said(), world.sessions().len()), (vec!["one".to_owned(), "two, better".into()], 2));
}
