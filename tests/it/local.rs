//! Local servers, their windows, and `offline`.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::support::http::{Request, Server, respond};
use crate::support::model::stream;
use crate::support::*;

const SUMMARISE: &str = "Summarise this transcript";
const LONG_OUTPUT: &str = "seq 1500";

/// As Ollama does, it tells a model's window only once that is loaded.
fn ollama(address: &str, answer: impl FnMut(&Request) -> Step + Send + 'static) -> Model {
    let mut loaded = Vec::new();
    let lookup = move |request: &Request| match request.path.as_str() {
        "/api/tags" => Some(json!({"models": [
            {"name": "big:latest", "details": {"parameter_size": "8.0B"}},
            {"name": "plain:8b", "details": {"parameter_size": "8.0B"}},
            {"name": "tiny:1b", "details": {"parameter_size": "999.89M"}},
            {"name": "far:latest", "remote_host": "https://ollama.example"},
            {"name": "embed:latest", "details": {"family": "nomic-bert"}},
        ]})),
        "/api/show" if request.json()["model"] == "plain:8b" => Some(json!({"capabilities": ["completion"]})),
        "/api/show" => {
            Some(json!({"capabilities": ["completion", "tools"], "model_info": {"llama.context_length": 131072}}))
        }
        "/api/generate" => {
            loaded = vec![json!({"name": request.json()["model"], "context_length": 2048})];
            Some(json!({"done": true}))
        }
        "/api/ps" => Some(json!({"models": loaded})),
        _ => None,
    };
    Model::serving(address, Wire::Responses, lookup, answer)
}

fn using_ollama(model: &Model) -> World {
    let world = World::new();
    let config = format!("model_provider = 'ollama'\nmodel_providers.ollama.base_url = '{}/v1'", model.server.url());
    world.put(world.home.join("config.toml"), config);
    world
}

#[test]
fn oss_finds_each_server_on_its_usual_port() {
    in_own_network(|| {
        let world = World::new();
        let places = ["ollama (http://localhost:11434/v1)", "lmstudio", "llama-cpp", "Start the server"];
        world.run(&["exec", "--oss", "hi"]).fails(&places);
        world.run(&["models", "list", "--oss"]).fails(&places);

        let llama = |request: &Request| match request.path.as_str() {
            "/v1/models" => Some(json!({"data": [{"id": "q.gguf", "meta": {"n_ctx": 4096, "n_ctx_train": 40960}}]})),
            _ => None,
        };
        let llama = Model::serving("127.0.0.1:8080", Wire::Chat, llama, |_| say("from llama"));
        assert_eq!(world.run(&["exec", "--oss", "hi"]).ok().out, "from llama\n");
        assert_eq!(llama.last().json()["model"], "q.gguf");

        let _ollama = ollama("127.0.0.1:11434", |_| say("from ollama"));
        let studio = json!({"data": [
            {"id": "gemma", "type": "vlm", "state": "loaded", "max_context_length": 131072, "loaded_context_length": 8192},
            {"id": "idle\u{1b}[2J", "type": "llm", "state": "not-loaded", "max_context_length": 131072},
            {"id": "embed", "type": "embeddings", "state": "loaded"},
        ]});
        let studio = move |request: &Request| (request.path == "/api/v0/models").then(|| studio.clone());
        let _studio = Model::serving("127.0.0.1:1234", Wire::Responses, studio, |_| say("from studio"));
        assert_eq!(world.run(&["exec", "resume", "--last", "more"]).ok().out, "from llama\n");
        world.put(world.home.join("config.toml"), "model = 'gpt-5'");
        assert_eq!(world.run(&["exec", "--oss", "hi"]).ok().out, "from studio\n");
        world.put(world.home.join("config.toml"), "");
        world.run(&["exec", "--local-provider", "ollama", "hi"]).fails(&["big:latest, plain:8b", "-m MODEL"]);
        world.run(&["exec", "--oss", "-m", "nope", "hi"]).fails(&["no local server has the model `nope`", "gemma"]);
        assert_eq!(world.run(&["exec", "--oss", "-m", "big", "hi"]).ok().out, "from ollama\n");

        let listed = world.run(&["models", "list", "--oss", "--json"]).ok().json();
        let windows: Vec<&Value> =
            listed.as_array().unwrap().iter().take(3).map(|server| &server["models"][0]["window"]).collect();
        assert_eq!(windows, [2048, 8192, 4096]);
        let table = world.run(&["models", "list", "--oss"]).ok().out;
        assert!(table.contains("not loaded") && !table.contains("embed") && !table.contains('\x1b'), "{table}");
        assert_has(&world.read(world.home.join("ledger/catalog.jsonl")), "/api/tags");
        world.run(&["audit", "verify"]).ok();
    });
}

#[test]
fn a_newer_llama_server_is_found_on_its_own_port() {
    in_own_network(|| {
        let listing = |request: &Request| (request.path == "/v1/models").then(|| json!({"data": [{"id": "q.gguf"}]}));
        let _llama = Model::serving("127.0.0.1:9931", Wire::Chat, listing, |_| say("from llama"));
        assert_eq!(World::new().run(&["exec", "--oss", "hi"]).ok().out, "from llama\n");
    });
}

#[test]
fn something_else_on_a_usual_port_is_sent_no_prompt() {
    in_own_network(|| {
        let site = Server::at("127.0.0.1:8080", |_, stream| respond(stream, 200, "", "<html>"));
        World::new().run(&["exec", "--oss", "-m", "m", "private"]).fails(&["not JSON"]);
        assert!(site.requests().iter().all(|request| request.body.is_empty()));
    });
}

#[test]
fn a_model_that_is_small_or_has_no_tools_gets_code_blocks() {
    let model = ollama("127.0.0.1:0", |_| say("hello"));
    let world = using_ollama(&model);
    for (name, native) in [("big", true), ("plain:8b", false), ("tiny:1b", false), ("unlisted", true)] {
        world.run(&["exec", "-m", name, "hi"]).ok();
        assert_eq!(model.last().json()["tools"].is_array(), native, "{name}");
        assert_eq!(model.last().json()["temperature"], json!((!native).then_some(0)));
    }
    let model = Model::new([refusal(400, "library/x does not support tools")]);
    World::with(&model).exec().fails(&["tool_style=code-blocks"]);
}

#[test]
fn the_loaded_window_is_learnt_and_the_conversation_is_kept_inside_it() {
    let mut steps = vec![say("finished"), say("THE GIST"), shell(LONG_OUTPUT)];
    let model = ollama("127.0.0.1:0", move |_| steps.pop().unwrap());
    let world = using_ollama(&model);
    assert_has(&world.run(&["exec", "-m", "big", "THE JOB"]).ok().err, "window of 2048 tokens is nearly full");
    assert!(model.requests().iter().all(|request| request.body.len() < 2048 * 4));
    assert!(model.said()[0].ends_with("THE GIST") && model.said()[1] == "THE JOB");
    assert_eq!(world.entries("connection").len(), model.server.requests().len());
}

#[test]
fn a_summary_that_fails_is_not_tried_at_every_step() {
    let model = Model::new([shell(LONG_OUTPUT), say(" "), shell("true"), shell("true")]);
    World::with(&model).run(&["exec", "-c", "model_context_window=2048", "go"]).ok();
    assert_eq!(model.requests().iter().filter(|request| request.body.contains(SUMMARISE)).count(), 1);
}

#[test]
fn a_server_that_cuts_the_prompt_is_found_out() {
    let reply = |read: u64| {
        let usage = json!({"prompt_tokens": read, "completion_tokens": 1});
        Step::Raw(stream([json!({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage})]))
    };
    let model = Model::new([reply(2050), reply(12_500)]);
    let (world, prompt) = (World::with(&model), "word ".repeat(12_000));
    let run = world.run(&["exec", &prompt]).ok();
    ["read 2050 tokens of about 15", "OLLAMA_CONTEXT_LENGTH"].iter().for_each(|part| assert_has(&run.err, part));
    assert_lacks(&world.run(&["exec", &prompt]).ok().err, "warning");
}

#[test]
fn an_overflow_in_any_wording_is_compacted_and_retried() {
    let in_stream = |message: &str| Step::Raw(stream([json!({"error": {"message": message}})]));
    let overflows = [
        refusal(400, "This model's maximum context length is 8192 tokens. Lower max_tokens."),
        refusal(500, "request (4031 tokens) exceeds the available context size (2048 tokens)"),
        refusal(400, "prompt is too long: 213462 tokens > 200000 maximum"),
        refusal(400, "The input token count (1196265) exceeds the maximum number of tokens allowed"),
        refusal(413, ""),
        in_stream("Your input exceeds the context window of this model"),
    ];
    for (overflow, wire) in overflows.into_iter().zip(Wire::ALL.into_iter().cycle()) {
        let model = Model::on(wire, [shell(LONG_OUTPUT), overflow.clone(), overflow, say("THE GIST"), say("finished")]);
        let world = World::with(&model);
        world.put("AGENTS.md", "THE RULE");
        assert_eq!(world.run(&["exec", "THE JOB"]).ok().out, "finished\n");
        let requests = model.requests();
        assert!(requests[3].body.contains(SUMMARISE) && requests[3].body.len() < requests[2].body.len() / 2);
        let said = model.said().concat();
        assert!(["THE RULE", "THE GIST", "THE JOB"].map(|part| said.find(part).unwrap()).is_sorted());
        assert!(model.results().is_empty() && world.entries("action").len() == 1);
        world.run(&["exec", "resume", "--last", "more"]).ok();
        assert!(model.last().body.starts_with(requests[4].body.strip_suffix("]}").unwrap()));
    }
}

#[test]
fn an_overflow_is_retried_only_once_and_a_useless_summary_changes_nothing() {
    let overflow = || refusal(400, "context_length_exceeded");
    let model = Model::new([shell(LONG_OUTPUT), overflow(), say("gist"), overflow()]);
    World::with(&model).exec().fails(&["larger context window"]);
    assert_eq!(model.requests().len(), 4);

    for summary in [say(&"long ".repeat(2000)), say(" "), shell("touch a")] {
        let model = Model::new([shell(LONG_OUTPUT), overflow(), summary]);
        let world = World::with(&model);
        world.exec().fails(&["the conversation is unchanged", "larger context window"]);
        world.run(&["exec", "resume", "--last", "more"]).ok();
        assert!(model.results().len() == 1 && !model.last().body.contains("long long") && !world.has("a"));
    }
}

#[test]
fn compact_works_on_a_conversation_that_is_already_too_long() {
    let model = Model::new([shell(LONG_OUTPUT), say("a"), refusal(400, "prompt is too long"), say("THE GIST")]);
    let world = World::with(&model);
    world.exec().ok();
    assert_eq!(world.run(&["exec", "resume", "--last", "/compact"]).ok().out, "THE GIST\n");
    world.run(&["exec", "resume", "--last", "more"]).ok();
    assert!(model.results().is_empty() && model.said()[0].contains("THE GIST"));
}

#[test]
fn a_cold_load_is_waited_for_under_a_limit_of_its_own() {
    let limits = "model_providers.test={stream_idle_timeout_ms=100,stream_max_retries=0,request_max_retries=0}";
    let loading = Step::Status(503, "retry-after: 0\r\n", json!({"error": {"message": "Loading model"}}).to_string());
    let late = Step::Late(Duration::from_millis(500), say("warm").into());
    let model = Model::new([loading.clone(), loading, late, Step::Stall(say("half").into())]);
    let world = World::with(&model);
    assert_eq!(world.run(&["exec", "-c", limits, "hi"]).ok().out, "warm\n");
    world.run(&["exec", "-c", limits, "hi"]).fails(&["stream_idle_timeout_ms"]);
}

#[test]
fn a_long_wait_shows_its_time_and_can_be_cancelled() {
    let model = Model::new([Step::Hang]);
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut screen = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&screen).unwrap();
    let (world, terminal) = (World::with(&model), pty::ioctl_tiocgptpeer(&screen, flags).unwrap());
    let child = world.command(&["exec", "hi"]).env("TERM", "xterm").stderr(terminal).spawn().unwrap();
    let (mut shown, mut buffer) = (String::new(), [0; 4096]);
    wait_until("a second is shown", || {
        let length = screen.read(&mut buffer).unwrap();
        shown.push_str(&String::from_utf8_lossy(&buffer[..length]));
        shown.contains(" 1s") || shown.contains(" 2s")
    });
    signal(&child, Signal::INT);
    assert_eq!(Run::of(child).code, 1);
}

#[test]
fn offline_lets_nothing_leave_and_keeps_loopback() {
    in_own_network(|| {
        let outside = Server::at(&format!("{ELSEWHERE}:0"), |_, stream| respond(stream, 404, "", ""));
        let (url, reach) =
            (format!("http://{ELSEWHERE}:{}", outside.port), format!("echo > /dev/tcp/{ELSEWHERE}/{}", outside.port));
        let model = Model::new([shell(&reach)]);
        let world = World::with(&model);
        world.confined(&["--yolo"], &reach).ok();
        world.add_config(&format!(
            "offline = true\n[[hooks.SessionStart]]\nhooks = [{{type = 'command', command = '{reach}'}}]"
        ));
        world.put(".openinterpreter/config.toml", "offline = false");
        world.put(
            world.home.join("rules/a.rules"),
            format!("network_rule(host='{ELSEWHERE}', protocol='https', decision='allow')"),
        );
        world.run(&["trust", "--yes"]).ok();

        assert_has(&world.run(&["exec", "--yolo", "go"]).ok().err, "a project cannot set `offline`");
        assert_has(&model.results()[0], "unreachable");
        assert_eq!(world.entries("hook")[1]["verdict"], "failed");
        let open = ["-s", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"];
        world.confined(&open, &reach).fails(&["unreachable"]);
        assert_has(&world.run(&["policy", "explain", "--host", ELSEWHERE]).ok().out, "forbidden");

        let refused = ["`offline` is set"];
        world.confined(&["--unprotected"], &reach).fails(&refused);
        world.run(&["exec", "-c", &format!("model_providers.test.base_url={url}"), "go"]).fails(&refused);
        world.command(&["models", "pull", "smollm2-135m", "--yes"]).env("HF_ENDPOINT", &url).finish().fails(&refused);
        world.run(&["audit", "forward", "-c", &format!("forward.to={url}")]).fails(&refused);
        assert!(outside.requests().is_empty());
    });
}

#[test]
fn offline_refuses_a_model_that_a_local_server_would_run_elsewhere() {
    let model = ollama("127.0.0.1:0", |_| say("hello"));
    let world = using_ollama(&model);
    for name in ["far", "FAR", "gpt-oss:120b-cloud", "gpt-oss:CLOUD"] {
        world.run(&["exec", "-c", "offline=true", "-m", name, "hi"]).fails(&["on another machine"]);
    }
    assert!(model.requests().is_empty());
}
