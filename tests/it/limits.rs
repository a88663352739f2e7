//! Every limit, just under and far over, in capped memory and time.
//!
//! Limits that are slow to reach are lowered, unless `INTERPRETER_TEST_DEFAULT_LIMITS=1`, which takes ten minutes.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::http::{Server, respond};
use crate::support::*;

/// What is far over would need more than this if it were held, or read to its end.
const CAPS: &str = "ulimit -d 1048576 -t 60";
const HUGE: u64 = 1 << 40;
const KIB: u64 = 1024;

struct Case {
    setting: &'static str,
    what: &'static str,
    /// `None` is the default.
    lowered: Option<u64>,
    far: u64,
    /// Whether going over is refused. If not, the cut is marked or made up for.
    is_refused: bool,
    /// Returns whether all of this size was taken.
    attempt: fn(&mut Attempt, u64) -> bool,
}

const fn case(setting: &'static str, what: &'static str, attempt: fn(&mut Attempt, u64) -> bool) -> Case {
    Case { setting, what, lowered: None, far: HUGE, is_refused: true, attempt }
}

impl Case {
    const fn lowered(self, limit: u64) -> Self {
        Self { lowered: Some(limit), ..self }
    }

    const fn far(self, far: u64) -> Self {
        Self { far, ..self }
    }

    const fn cut(self) -> Self {
        Self { is_refused: false, ..self }
    }
}

/// How much sooner than a time limit something ends that is to be under it.
const MARGIN_MS: u64 = 4000;

const SIZES: &[Case] = &[
    case("prompt_bytes", "a piped prompt", |it, size| {
        let model = it.with([]);
        it.run(&format!("yes | head -c {size} | $I exec")) && model.said()[0].len() as u64 >= size - 1
    })
    .lowered(256 * KIB),
    case("reply_bytes", "a reply in many events", |it, size| reply(it, size, "\"}}]}\n\n", EVENT)).lowered(256 * KIB),
    case("reply_bytes", "a reply in one event", |it, size| reply(it, size - 100, "", "")).lowered(256 * KIB),
    case("config_bytes", "the config", |it, size| settings(it, "config.toml", &it.with([]).config(), size)),
    case("config_bytes", "rules", |it, size| settings(it, "rules/a.rules", "", size)),
    case("config_bytes", "hooks", |it, size| settings(it, "hooks.json", r#"{"hooks": {}}"#, size)),
    case("config_bytes", "a skill", |it, size| settings(it, "skills/s/SKILL.md", "---\ndescription: d\n---\n", size)),
    case("config_bytes", "a role", |it, size| {
        it.flags += " -c features.multi_agent=true";
        settings(it, "agents/a.toml", "description = 'd'\n", size)
    }),
    case("config_bytes", "a template", |it, size| settings(it, "prompts/stdin.md", "{prompt}{text}", size)),
    case("config_bytes", "a template to save", |it, size| {
        it.file("new", "Be brief.", size);
        it.run("$I prompts edit system --from new")
    }),
    case("config_bytes", "an output schema", |it, size| {
        it.with([say("{}")]);
        it.file("schema", r#"{"type": "object"}"#, size);
        it.run("$I exec --output-schema schema go")
    }),
    case("file_bytes", "read_file", |it, size| {
        it.file("f", "needle\n", size);
        it.tool(call("read_file", json!({"path": "f", "limit": 1}))).contains("needle")
    })
    .lowered(256 * KIB),
    case("file_bytes", "edit_file", |it, size| {
        it.file("f", "needle\n", size);
        it.tool(call("edit_file", json!({"path": "f", "old": "needle", "new": "thread"})));
        it.world.bash("head -c 6 f").out == "thread"
    })
    .lowered(256 * KIB),
    case("media_bytes", "an attached image", |it, size| {
        let model = it.with([]);
        it.file("i.png", picture(8, 8), size);
        it.run("$I exec -i i.png -- go") && model.last().body.contains("data:image/")
    })
    .lowered(256 * KIB),
    case("page_bytes", "a page", |it, size| {
        let site = Server::start(move |_, stream| {
            respond(stream, 200, "content-type: text/plain\r\n", "");
            pour(stream, size, "", "");
        });
        it.flags += r#" -c web.hosts=["127.0.0.1"]"#;
        it.tool(call("web_fetch", json!({"url": site.url()}))).contains("xxxx")
    }),
    case("recorded_output_bytes", "a command's output", |it, size| {
        assert_has(&it.tool(shell(&format!("yes | head -c {size}"))), "bytes omitted");
        let result = &it.world.entries("result")[0];
        assert!(result["output_bytes"] == size && result["blobs"][0]["bytes"] == size.min(it.limit), "{result}");
        result["blobs"][0]["bytes"] == size
    })
    .lowered(256 * KIB)
    .far(64 << 20)
    .cut(),
    case("steps", "a turn", |it, size| {
        let mut steps = 1..size;
        let look = |step| call("read_file", json!({"path": format!("f{step}")}));
        it.world.use_model(&Model::thinking(Wire::Chat, move |_| steps.next().map_or(say("done"), look)));
        it.run("$I exec go")
    })
    .lowered(10),
    case("memory_bytes", "a memory", |it, size| {
        it.run(&format!("yes | tr '\\n' y | head -c {size} | $I memory add -"))
    })
    .far(1 << 20),
    case("import_bytes", "an export", |it, size| {
        let source = World::new();
        // The rest of it is its record.
        source.put(source.home.join("models/m"), vec![b'x'; (size - 8 * KIB) as usize]);
        source.line("export agent --unencrypted --models").ok();
        it.run(&format!("$I import --yes {}/agent", source.work.display()))
    })
    .lowered(256 * KIB)
    .far(8 << 20),
    case("listed_tools", "an MCP server's tools", |it, size| {
        let model = it.with([]);
        let tools: Value = (0..size).map(|number| json!({"name": format!("t{number}")})).collect();
        it.world.put("tools.json", tools.to_string());
        it.world.put("odd.py", include_str!("../ecosystem/odd_server.py"));
        it.world.add_config("[mcp_servers.s]\ncommand = 'python3'\nargs = ['odd.py', 'works']\ncwd = '../../work'");
        assert!(it.run("$I exec go"));
        let request = model.last().body;
        assert_ne!(request.contains("mcp__s__t0"), request.contains("tool_search"));
        request.contains("mcp__s__t0")
    })
    .far(1000)
    .cut(),
    case("skill_list_bytes", "the list of skills", |it, size| {
        let (model, count) = (it.with([]), size / 256);
        for number in 0..count {
            let path = it.world.home.join(format!("skills/s{number:05}/SKILL.md"));
            let description = "d".repeat(240 - path.as_os_str().len());
            it.world.put(path, format!("---\ndescription: {description}\n---\n"));
        }
        it.run("$I exec go") && model.last().body.matches("SKILL.md)").count() as u64 == count
    })
    .far(256 * KIB),
];

const TIMES: &[Case] = &[
    case("command_timeout_ms", "a command", |it, size| {
        it.tool(shell(&format!("sleep {}; echo woke", (size - MARGIN_MS) / 1000))).contains("woke")
    })
    .lowered(MARGIN_MS),
    case("stdin_wait_ms", "silent input", |it, size| {
        let model = it.with([]);
        let late = format!("read -t {} <> <(:); echo late", (size - MARGIN_MS) / 1000);
        it.run(&format!("exec 3< <(exec 2>&-; {late}); $I exec go <&3; kill $! 2>&-; true"))
            && model.said()[0].contains("late")
    })
    .far(3_600_000),
];

struct Attempt {
    world: World,
    limit: u64,
    flags: String,
    /// All that the user and the model were told.
    said: String,
}

impl Attempt {
    fn new(flags: String, limit: u64) -> Self {
        let attempt = Self { world: World::new(), limit, flags, said: String::new() };
        attempt.with([]);
        attempt
    }

    fn with(&self, steps: impl IntoIterator<Item = Step>) -> Model {
        let model = Model::new(steps);
        self.world.use_model(&model);
        model
    }

    /// Padded with blank lines, or with a hole where no disk would hold those.
    fn file(&self, path: impl AsRef<std::path::Path>, start: impl AsRef<[u8]>, size: u64) {
        let mut content = start.as_ref().to_vec();
        let padding = (content.len() as u64..size.min(self.limit)).map(|at| if at % KIB == 0 { b'\n' } else { b' ' });
        content.extend(padding);
        self.world.put(&path, content);
        std::fs::File::options().write(true).open(self.world.work.join(path)).unwrap().set_len(size).unwrap();
    }

    /// `$I` is the program with the limit set. Returns whether it went well.
    fn run(&mut self, script: &str) -> bool {
        let program = format!("{BINARY} {}", self.flags);
        let run = self.world.program("bash").args(["-fc", &format!("{CAPS}; {script}")]).env("I", program).finish();
        assert!(run.code == 0 || run.code == 1, "it was not refused in order: {} {}", run.code, end_of(&run.err));
        self.said += &run.err;
        run.code == 0
    }

    /// Returns the result.
    fn tool(&mut self, step: Step) -> String {
        let model = self.with([step]);
        assert!(self.run("$I exec -s workspace-write go"), "{}", end_of(&self.said));
        let result = model.results().remove(0);
        self.said += &result;
        result
    }
}

fn end_of(text: &str) -> &str {
    &text[text.floor_char_boundary(text.len().saturating_sub(600))..]
}

fn settings(it: &mut Attempt, name: &str, start: &str, size: u64) -> bool {
    it.file(it.world.home.join(name), start, size);
    it.run("$I exec go") && !it.said.contains("warning")
}

/// Writes `size` bytes in pieces, with `end` and `start` between them, until nobody listens.
fn pour(stream: &mut impl Write, size: u64, end: &str, start: &str) {
    let piece = |at: u64| "x".repeat((size - at).min(4 * KIB) as usize) + end + start;
    let _ = (0..size).step_by(4 * KIB as usize).try_for_each(|at| stream.write_all(piece(at).as_bytes()));
}

const EVENT: &str = r#"data: {"choices": [{"delta": {"content": ""#;

fn reply(it: &mut Attempt, size: u64, end: &'static str, start: &'static str) -> bool {
    let size = size - 100;
    let server = Server::start(move |request, stream| {
        if request.body.is_empty() {
            return respond(stream, 404, "", "");
        }
        respond(stream, 200, "content-type: text/event-stream\r\n", EVENT);
        pour(stream, size, end, start);
        let _ = stream.write_all(b"\"}, \"finish_reason\": \"stop\"}]}\n\ndata: [DONE]\n\n");
    });
    it.flags += &format!(" -c model_providers.test.base_url={}/v1", server.url());
    it.run("$I exec go > answer") && it.world.read("answer").len() as u64 > size
}

fn defaults() -> Value {
    World::new().line("config schema").ok().json()["properties"]["limits"]["default"].take()
}

/// `is_over` says on which side of its limit the case is tried.
fn try_case(case: &Case, default: u64, is_over: bool) {
    // No disk here holds an import of the default size.
    let is_lowered = rounds("INTERPRETER_TEST_DEFAULT_LIMITS", 0) == 0 || case.setting == "import_bytes";
    let (limit, setting) = (case.lowered.filter(|_| is_lowered).unwrap_or(default), format!("limits.{}", case.setting));
    let mut attempt = Attempt::new(format!("-c {setting}={limit}"), limit);
    let was_taken = (case.attempt)(&mut attempt, if is_over { case.far } else { limit });
    let told = format!("{} with {setting} = {limit}, over: {is_over}\n{}", case.what, end_of(&attempt.said));
    assert_eq!(was_taken, !is_over, "{told}");
    assert_eq!(attempt.said.contains(&setting), is_over && case.is_refused, "{told}");
}

/// Each on a thread of its own, so that all are tried whichever fail.
fn try_all(cases: &'static [Case], at_once: usize) {
    let defaults = defaults();
    let tries: Vec<_> = cases.iter().flat_map(|case| [(case, false), (case, true)]).collect();
    let mut failed = 0;
    for batch in tries.chunks(at_once) {
        std::thread::scope(|scope| {
            let start = |&(case, is_over): &(&'static Case, bool)| {
                let default = defaults[case.setting].as_u64().unwrap();
                scope.spawn(move || try_case(case, default, is_over))
            };
            let threads: Vec<_> = batch.iter().map(start).collect();
            failed += threads.into_iter().filter_map(|thread| thread.join().err()).count();
        });
    }
    assert_eq!(failed, 0);
}

#[test]
fn what_fits_is_taken_whole_and_what_is_far_too_large_is_refused_by_name() {
    try_all(SIZES, 2);
}

#[test]
fn what_ends_in_time_is_waited_for_and_what_never_would_is_ended_by_name() {
    try_all(TIMES, 2 * TIMES.len());
}

#[test]
fn every_limit_is_tried() {
    let tried: BTreeSet<&str> = SIZES.iter().chain(TIMES).map(|case| case.setting).collect();
    assert_eq!(tried, defaults().as_object().unwrap().keys().map(String::as_str).collect());
}

#[test]
fn deep_nesting_is_read_and_endless_nesting_is_refused_in_every_format() {
    type Nested = fn(&mut Attempt, &str) -> bool;
    fn home_file(it: &mut Attempt, name: &str, content: String) -> bool {
        it.world.put(it.world.home.join(name), content);
        it.run("$I exec go") && !it.said.contains("skipped")
    }
    let formats: [(&str, usize, Nested); 7] = [
        ("config", 78, |it, list| home_file(it, "config.toml", format!("a = {list}\n{}", it.with([]).config()))),
        ("rules", 120, |it, list| home_file(it, "rules/a.rules", format!("a = {list}"))),
        ("hooks", 120, |it, list| home_file(it, "hooks.json", format!(r#"{{"hooks": {{}}, "a": {list}}}"#))),
        ("skill", 120, |it, list| home_file(it, "skills/s/SKILL.md", format!("---\ndescription: d\na: {list}\n---\n"))),
        ("schema", 120, |it, list| {
            it.with([say("{}")]);
            it.world.put("schema", format!(r#"{{"type": "object", "examples": {list}}}"#));
            it.run("$I exec --output-schema schema go")
        }),
        ("call", 120, |it, list| {
            let calls = vec![("shell".into(), format!(r#"{{"command": "echo ran", "a": {list}}}"#))];
            it.tool(Step::Reply { text: String::new(), calls }).starts_with("ran")
        }),
        ("event", 120, |it, list| {
            let event = format!(r#"{EVENT}hi"}}, "finish_reason": "stop"}}], "a": {list}}}"#);
            it.with(vec![Step::Raw(event + "\n\ndata: [DONE]\n\n"); 3]);
            it.run("$I exec go")
        }),
    ];
    let mut wrong = Vec::new();
    for (format, deep, attempt) in formats {
        for depth in [deep, 100_000] {
            let mut it = Attempt::new(String::new(), 0);
            let was_taken = attempt(&mut it, &("[".repeat(depth) + &"]".repeat(depth)));
            let says_why = ["nest", "recurs", "deep"].iter().any(|word| it.said.contains(word));
            // Front matter that cannot be parsed is read line by line.
            let fits = depth == deep || format == "skill";
            if (was_taken, says_why) != (fits, !fits) {
                wrong.push(format!("{format} at {depth}, taken: {was_taken}. {}", end_of(&it.said)));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
