//! The published schemas are the generated ones, and real output fits them.

use serde_json::Value;

use super::*;
use crate::manual::assert_current;

const PUBLISHED: [(&str, &str); 4] =
    [("record", "record.json"), ("events", "events.json"), ("config", "config.json"), ("index", "index.sql")];

fn published(file: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/schemas/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub struct Schema(boon::Schemas, boon::SchemaIndex);

impl Schema {
    pub fn of_events() -> Self {
        Self::of(serde_json::from_str(&published("events.json")).unwrap())
    }

    fn of(schema: Value) -> Self {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.add_resource("urn:schema", schema).unwrap();
        let index = compiler.compile("urn:schema", &mut schemas).unwrap();
        Self(schemas, index)
    }

    /// Closed, so that a field or a kind that it leaves out fails too.
    pub fn of_record() -> Self {
        let mut schema: Value = serde_json::from_str(&published("record.json")).unwrap();
        let cases = schema["allOf"].as_array_mut().unwrap();
        cases.iter_mut().for_each(|case| case["then"]["properties"]["data"]["unevaluatedProperties"] = false.into());
        schema["properties"]["kind"]["enum"] =
            cases.iter().map(|case| case["if"]["properties"]["kind"]["const"].clone()).collect();
        Self::of(schema)
    }

    fn fits(&self, value: &Value) -> bool {
        self.0.validate(value, self.1).is_ok()
    }

    #[track_caller]
    pub fn check(&self, value: &Value) {
        self.0.validate(value, self.1).unwrap_or_else(|error| panic!("{error:#}\nin {value}"));
    }

    /// Returns the kinds that it found.
    pub fn check_home(&self, world: &World) -> Vec<String> {
        let entries = json_lines(
            &world
                .bash("cat ~/.openinterpreter/ledger/catalog.jsonl; cat ~/.openinterpreter/ledger/sessions/* || true")
                .out,
        );
        entries.iter().inspect(|entry| self.check(entry)).map(|entry| entry["kind"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn the_published_schemas_are_up_to_date() {
    let world = World::new();
    for (format, file) in PUBLISHED {
        assert_current(&format!("docs/schemas/{file}"), &world.run(&["audit", "schema", format]).ok().out);
    }
    assert!(world.run(&["config", "schema"]).ok().out == published("config.json"));
}

#[test]
fn entries_of_every_kind_fit_the_records_schema() {
    if !has_program("curl") {
        return;
    }
    let world = reading::eventful("binary \u{0}");
    world.bash(r#"printf '{"v":1' >> "$(ls ~/.openinterpreter/ledger/sessions/*)"; printf 'GGUF\3\0\0\0' > m.gguf; head -c 99 /dev/zero >> m.gguf"#);
    let commands = [
        "exec fork --last again",
        &format!("exec resume {} /compact", id(&world, 0)),
        "exec --ephemeral hi",
        &format!("exec {KEY}"),
        "sandbox -- true",
        "trust --yes",
        "trust --revoke",
        "models add m.gguf",
        "models remove m --yes",
        "identity sign shown",
        "audit export",
        "identity revoke --yes",
    ];
    commands.iter().for_each(|command| drop(world.run(&command.split(' ').collect::<Vec<_>>()).ok()));
    world.put(world.home.join("identity/watermark"), "damaged");
    world.confined(&[], "true").ok();

    let schema = Schema::of_record();
    let found = schema.check_home(&world);
    let all: Value = serde_json::from_str(&published("record.json")).unwrap();
    let kinds =
        all["allOf"].as_array().unwrap().iter().map(|case| case["if"]["properties"]["kind"]["const"].as_str().unwrap());
    // The tests of the supply chain, of sessions, of the terminal and of the owner's commands check their own kinds.
    let elsewhere =
        "update pin bundle label import consent setting errand command snapshot undo redo preview transfer delegation";
    let unseen: Vec<&str> = kinds.filter(|kind| !found.iter().any(|seen| seen == kind)).collect();
    assert!(unseen.iter().all(|kind| elsewhere.split(' ').any(|it| it == *kind)), "{unseen:?}");
    let entry = |data: Value| json!({"v": 1, "seq": 0, "time": "", "prev": "", "kind": "turn", "data": data});
    assert!(
        schema.fits(&entry(json!({"status": "interrupted"}))) && !schema.fits(&entry(json!({"status": "completed"})))
    );
}

#[test]
fn events_fit_theirs() {
    let steps = [
        Step::Status(503, "retry-after: 0\r\n", String::new()),
        shell("false"),
        call("write_file", json!({"path": "a", "content": ""})),
        call("shell", json!({"command": "true", "workdir": "~/.openinterpreter"})),
        say("done"),
        Step::Status(400, "", String::new()),
    ];
    let (world, schema) = (World::with(&Model::new(steps)), Schema::of_events());
    let run = || world.run(&["exec", "--json", "-s", "workspace-write", "-c", "unknown=1", "go"]).events();
    let events = [run(), run()].concat();
    events.iter().for_each(|event| schema.check(event));
    let types: std::collections::BTreeSet<String> =
        events.iter().map(|event| format!("{} {}", event["type"], event["item"]["type"])).collect();
    assert_eq!(types.len(), 10, "{types:#?}");
    assert!(!schema.fits(&json!({"type": "item.completed", "item": {"id": "1", "type": "command_execution"}})));
}

#[test]
fn a_config_fits_its_schema_just_when_it_loads() {
    let (world, schema) = (World::new(), Schema::of(serde_json::from_str(&published("config.json")).unwrap()));
    let cases = [
        (Model::new([]).config(), true),
        (
            "approval_policy = 'on-failure'\n[profiles.a]\nmodel = 'b'\n[permissions.p.filesystem]\n'~/a' = 'none'"
                .into(),
            true,
        ),
        (
            "[forward]\nto = 'tcp://logs.test'\nsend = 'entries'\n[masking]\npatterns = ['a+']\n[tui]\ntheme = 'x'"
                .into(),
            true,
        ),
        ("approval_policy = {granular = {sandbox_approval = true, rules = false}}".into(), true),
        ("sandbox_mode = 'open'".into(), false),
        ("[limits]\nsteps = -1".into(), false),
        ("[forward]\nsned = 'entries'".into(), false),
    ];
    for (source, good) in cases {
        world.put(world.home.join("config.toml"), &source);
        let verdicts = (schema.fits(&toml::from_str(&source).unwrap()), world.run(&["config", "show"]).code == 0);
        assert_eq!(verdicts, (good, good), "{source}");
    }
}
