//! Freezes the shape of every JSON output.
//!
//! Each `$` line of `outputs.txt` is run in turn, in one home. Under each that prints JSON stand its fields and their types.

use std::collections::{BTreeMap, BTreeSet};

use super::commands::Help;
use super::*;
use crate::audit::forward::{Rsyslog, free_port};
use crate::supply::releases::Site;

const FILE: &str = "tests/it/manual/outputs.txt";

/// What these print is frozen by `docs/schemas`.
const HAVE_SCHEMAS: [&str; 6] = ["exec", "exec resume", "exec fork", "exec review", "review", "config schema"];

type Shape = BTreeMap<String, BTreeSet<&'static str>>;

/// The items of a list count as one, and so do the entries of a table whose keys are names or paths.
fn note(value: &Value, path: &str, shape: &mut Shape) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) if items.is_empty() => "list",
        Value::Object(fields) if fields.is_empty() => "table",
        Value::Array(items) => return items.iter().for_each(|item| note(item, &format!("{path}[]"), shape)),
        Value::Object(fields) => {
            let is_map = fields.keys().any(|key| key.contains(['/', '.']));
            let name = |key| if is_map { "*" } else { key };
            return fields
                .iter()
                .for_each(|(key, field)| note(field, &format!("{path}.{}", name(key.as_str())), shape));
        }
    };
    shape.entry(path.into()).or_default().insert(kind);
}

fn shape(command: &str, output: &str) -> String {
    let mut shape = Shape::new();
    for value in serde_json::Deserializer::from_str(output).into_iter() {
        note(&value.unwrap_or_else(|cause| panic!("{command}: {cause} in:\n{output}")), "", &mut shape);
    }
    assert!(!shape.is_empty(), "{command} printed nothing");
    shape.into_iter().map(|(path, kinds)| format!("    {path}: {}\n", Vec::from_iter(kinds).join(" | "))).collect()
}

/// Ends the daemon even if the test fails.
struct Tidy<'a>(&'a Site);

impl Drop for Tidy<'_> {
    fn drop(&mut self) {
        self.0.i("daemon stop");
    }
}

#[test]
fn every_json_output_keeps_its_shape() {
    let Some(site) = Site::installed() else { return };
    let (model, port) = (crate::owner::obedient(), free_port());
    let Some(_collector) = Rsyslog::start(&site, port, false) else { return };
    site.small_release("102.0.0");
    site.put(site.home.join("config.toml"), model.config() + &site.read(site.home.join("config.toml")));
    site.put("odd.py", page("tests/ecosystem/odd_server.py"));
    let _tidy = Tidy(&site);

    let (mut text, mut printed_json, mut names) = (String::new(), Vec::new(), BTreeSet::new());
    for line in page(FILE).lines().filter(|line| !line.starts_with("    ")) {
        text += &format!("{line}\n");
        let Some(command) = line.strip_prefix("$ ") else { continue };
        let run = site.bash(&format!("umask 022; PATH=$PWD/bin:$PATH; {command}"));
        if command.contains("--json") || command.contains("execpolicy") {
            text += &shape(command, &run.out);
            printed_json.push(command.to_owned());
        }
        names.extend(fs::read_dir(&site.home).into_iter().flatten().map(|entry| entry.unwrap().file_name()));
    }
    assert_current(FILE, &text);

    // These commands write nearly everything, so they also show a new stored format.
    let passing = Regex::new(r"^(cache|run|app-server-control|index\.sqlite-.*|\.tmp.*)$").unwrap();
    let fixture = in_repository("tests/fixtures/whole-v1/user/.openinterpreter");
    names.retain(|name| !fixture.join(name).exists() && !passing.is_match(name.to_str().unwrap()));
    assert!(names.is_empty(), "{} lacks {names:?}", fixture.display());

    let helps = Help::of_all();
    let named = |command: &String| {
        let fitting = helps.iter().filter(|help| command.contains(&format!("interpreter {} ", help.name)));
        fitting.map(|help| help.name.as_str()).max_by_key(|name| name.len())
    };
    let covered: Vec<&str> = printed_json.iter().filter_map(named).chain(HAVE_SCHEMAS).collect();
    let with_json = helps.iter().filter(|help| help.runs() && help.takes("--json")).map(|help| help.name.as_str());
    let missing: Vec<&str> = with_json.filter(|name| !covered.contains(name)).collect();
    assert!(missing.is_empty(), "add these to {FILE}: {missing:?}");
}
