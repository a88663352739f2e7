//! The embedded engine. `INTERPRETER_TEST_MODEL` names a real GGUF chat model; `scripts/test` fetches one.

use serde_json::json;

use crate::support::*;

fn has_engine() -> bool {
    if !cfg!(feature = "engine") {
        skipped("built without the `engine` feature");
    }
    cfg!(feature = "engine")
}

pub fn real_model() -> Option<String> {
    let model = has_engine().then(|| std::env::var("INTERPRETER_TEST_MODEL").ok())?;
    model.or_else(|| {
        skipped("INTERPRETER_TEST_MODEL is not set");
        None
    })
}

/// One thread, since tests run side by side and llama.cpp's threads spin while they wait for each other.
fn exec(world: &World, model: &str, arguments: &[&str]) -> Run {
    world.run(
        &[&["exec", "-m", model, "-c", "engine.threads=1", "-c", "model_max_output_tokens=120"], arguments].concat(),
    )
}

#[test]
fn a_missing_or_foreign_file_is_refused_at_once() {
    let world = World::new();
    world.put("page.gguf", "<html>");
    world.put("empty.gguf", "");
    world.run(&["exec", "-m", "gone.gguf", "hi"]).fails(&["gone.gguf does not exist", "models pull"]);
    world.run(&["exec", "-m", "page.gguf", "hi"]).fails(&["not a GGUF model file"]);
    world.run(&["exec", "-m", "empty.gguf", "hi"]).fails(&["not a GGUF model file"]);
}

#[test]
fn a_truncated_or_damaged_file_ends_in_one_message() {
    let Some(model) = real_model() else { return };
    let world = World::new();
    world.bash(&format!("head -c 30000000 {model} > half.gguf; head -c 999 {model} > start.gguf; (printf GGUF; yes | head -c 9999) > junk.gguf"));
    for file in ["half.gguf", "start.gguf", "junk.gguf"] {
        let run = world.run(&["exec", "-m", file, "hi"]).fails(&["cannot load", file, "Download it again"]);
        assert_eq!(run.err.lines().count(), 3, "{}", run.err);
    }
    world.run(&["models", "add", "half.gguf"]).fails(&["cut short"]);
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn a_real_model_writes_a_command_under_its_own_template_and_reuses_its_cache() {
    let Some(model) = real_model() else { return };
    let world = World::new();
    world.put("a.txt", "one two three");
    for _ in 0..2 {
        exec(&world, &model, &["How many words are in a.txt?"]).ok();
    }
    let reply = &world.entries("reply")[0];
    assert!(reply["text"].as_str().unwrap().starts_with("```bash\n"), "{reply}");
    assert_eq!(world.entries("action")[1]["tool"], "shell");
    let count = |reply: &serde_json::Value, name: &str| reply["usage"][name].as_u64().unwrap();
    assert!(
        count(reply, "cached_input_tokens") > 150
            && count(reply, "input_tokens") - count(reply, "cached_input_tokens") < 150,
        "{reply}"
    );
    let request = world.run(&["context", "show", "--request", "1"]).ok().out;
    assert!(request.starts_with("<|im_start|>system\n") && request.len() < 1500, "{request}");

    // With no -m, a local session stays local, whatever is configured.
    world.use_model(&Model::new([]));
    world.run(&["exec", "-c", "engine.threads=1", "resume", "--last", "How many lines are in a.txt?"]).ok();
    assert_eq!(world.entries("session")[1]["provider"], "engine");
}

#[test]
fn guessing_ahead_changes_no_token_and_keeps_to_the_limit() {
    let Some(model) = real_model() else { return };
    let prompt = format!("Without running anything, repeat: {}", "one two three four five six seven eight ".repeat(9));
    let replies = ["engine.guess=true", "engine.guess=false"].map(|setting| {
        let world = World::new();
        exec(&world, &model, &["-c", setting, "-c", "model_max_output_tokens=20", &prompt]);
        world.entries("reply").remove(0)
    });
    assert_eq!(replies[0]["text"], replies[1]["text"]);
    assert_eq!((&replies[0]["usage"]["output_tokens"], &replies[0]["cut_off"]), (&json!(20), &json!(true)));
}

#[test]
fn only_a_real_device_can_be_granted() {
    let Some(model) = real_model() else { return };
    for path in ["/etc/passwd", "/dev", "/dev/../dev/null", "/dev/none"] {
        exec(&World::new(), &model, &["-c", &format!("engine.devices=[{path:?}]"), "hi"])
            .fails(&["not a character device"]);
    }
}

#[test]
fn a_damaged_cache_costs_only_time() {
    let Some(model) = real_model() else { return };
    let world = World::new();
    let first = exec(&world, &model, &["Print the word hello."]).ok().out;
    world.bash("truncate -s 5000 ~/.openinterpreter/cache/engine/*/*.state");
    assert_eq!(exec(&world, &model, &["Print the word hello."]).ok().out, first);
    assert_eq!(world.entries("reply")[0]["usage"]["cached_input_tokens"], 0);
}

#[test]
fn grammars_hold_an_answer_to_its_schema_and_a_call_to_its_form() {
    let Some(model) = real_model() else { return };
    let world = World::new();
    let fields = json!({"colour": {"enum": ["red", "blue"]}, "sure": {"type": "boolean"}});
    world.put("s.json", json!({"type": "object", "properties": fields, "required": ["colour", "sure"]}).to_string());
    // Long enough that the context must grow on the way.
    let prompt = format!("{} Which colour is the sky?", "Nothing to see here. ".repeat(120));
    let flags = ["-c", "tool_style=native", "-c", "limits.steps=3", "--output-schema", "s.json", &prompt];
    let run = exec(&world, &model, &flags);
    let replies = world.entries("reply");
    assert!(replies[0]["usage"]["input_tokens"].as_u64().unwrap() > 1024, "{run:#?}");
    for reply in replies.iter().filter(|reply| reply["cut_off"] != true) {
        let json = reply["calls"][0]["arguments"].as_str().or(reply["text"].as_str()).unwrap();
        assert!(serde_json::from_str::<serde_json::Value>(json).unwrap().is_object(), "{reply}");
    }
    assert!(
        exec(&world, &model, &["--output-schema", "s.json", "Print the word blue."]).ok().json()["sure"].is_boolean()
    );
}

#[test]
fn a_prompt_beyond_the_window_is_refused_with_the_setting() {
    let Some(model) = real_model() else { return };
    exec(&World::new(), &model, &["-c", "model_context_window=64", "hi"])
        .fails(&["window holds 64", "model_context_window"]);
}

#[test]
fn the_worker_has_no_network_no_capabilities_and_no_view_of_the_home() {
    let Some(model) = real_model() else { return };
    let world = World::new();
    let prompt = "word ".repeat(7000);
    // A stand-in for a GPU's file: the worker is given it, and never opens it.
    let device = ["/dev/net/tun", "/dev/fuse", "/dev/kmsg"].into_iter().find(|path| world.has(path)).unwrap();
    let settings = format!("engine={{threads=1,devices=[{device:?}]}}");
    let child = world.command(&["exec", "--yolo", "-m", &model, "-c", &settings, &prompt]).spawn().unwrap();
    wait_until("the prompt is on record", || world.home_holds("\"kind\":\"request\""));
    let mut family = vec![child.id().to_string()];
    let mut worker = None;
    while let Some(id) = family.pop() {
        family.extend(world.read(format!("/proc/{id}/task/{id}/children")).split_whitespace().map(String::from));
        worker = worker.or(std::fs::read_to_string(format!("/proc/{id}/maps"))
            .is_ok_and(|maps| maps.contains(".gguf"))
            .then_some(id));
    }
    let worker = worker.expect("no process has the model open");
    assert_has(&world.read(format!("/proc/{worker}/status")), "CapEff:\t0000000000000000");
    assert_ne!(
        std::fs::read_link(format!("/proc/{worker}/ns/net")).unwrap(),
        std::fs::read_link("/proc/self/ns/net").unwrap()
    );
    assert!(
        world.has(format!("/proc/{worker}/root/usr"))
            && !world.has(format!("/proc/{worker}/root{}/identity", world.home.display()))
    );
    // `find -type` would report what lies under each mount.
    let list = "find dev -exec stat -c '%n %F' {} + | sed -n '/pts.ptmx/d; s/ [a-z]* special file$//p' | sort";
    let devices = world.bash(&format!("cd /proc/{worker}/root; {list}"));
    let mut expected = ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero", device];
    expected.sort_unstable();
    assert_eq!(devices.out.lines().map(|name| format!("/{name}")).collect::<Vec<_>>(), expected);
    signal(&child, rustix::process::Signal::INT);
    Run::of(child).fails(&["Interrupted"]);
    wait_until("the worker ends", || {
        !world.has(format!("/proc/{worker}/maps")) || world.read(format!("/proc/{worker}/maps")).is_empty()
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_cpu_without_avx2_gets_a_message_and_one_without_avx512_works() {
    let Some(model) = real_model().filter(|_| has_program("qemu-x86_64")) else { return };
    let world = World::new();
    // The emulator cannot follow into the sandbox, so the worker's role is started directly.
    let load = json!({"Load": {"model": model, "cache": world.work, "threads": 1, "avx2_only": false}});
    let on = |cpu: &str| {
        let mut worker = world.program("bash");
        worker.args(["-c", "echo \"$2\" | qemu-x86_64 -cpu $1 $0 __engine", BINARY, cpu, &load.to_string()]).finish()
    };
    assert_has(&on("Nehalem").fails(&[]).out, "this CPU lacks instructions that the engine needs: AVX2");
    assert_has(&on("Haswell").ok().out, "\"instructions\":\"AVX2\"");
}
