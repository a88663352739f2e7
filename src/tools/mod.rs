//! The tools offered to a model, and the checked form of a call to one. Nothing here has an effect.
#![forbid(unsafe_code)]

pub mod capabilities;
pub mod code_block;
mod extensions;
pub mod harness;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::extensions::{Delegate, Plan, Resource, Search, for_servers, for_subagents};
use crate::config::settings::Settings;
use crate::prompts::{Prompts, Values};

pub const SHELL: &str = "shell";
pub const READ_FILE: &str = "read_file";
pub const REMEMBER: &str = "remember";
pub const SEARCH: &str = "tool_search";

#[derive(Debug, Clone)]
pub struct Spec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Debug)]
pub enum Tool {
    Shell(Shell),
    WriteStdin(WriteStdin),
    ReadFile(ReadFile),
    WriteFile(WriteFile),
    EditFile(EditFile),
    ApplyPatch(ApplyPatch),
    Remember(Remember),
    Schedule(Plan),
    Search(Search),
    /// With its method in the protocol.
    Resource(&'static str, Resource),
    /// One of an MCP server's own, whose arguments are that server's business.
    Server,
    Delegate(Delegate),
    Capability(capabilities::Capability),
}

#[derive(Debug, Deserialize)]
pub struct Shell {
    pub command: String,
    pub workdir: Option<String>,
    pub timeout_ms: Option<u64>,
    pub background: Option<bool>,
    /// What the model wrote, where `command` was fitted to this system.
    pub adapted_from: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct WriteStdin {
    pub session_id: u32,
    pub chars: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct ReadFile {
    pub path: String,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

#[derive(Debug, Deserialize)]
pub struct WriteFile {
    pub path: String,
    pub content: String,
    /// Only harnesses offer it.
    pub mode: Option<WriteMode>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    Overwrite,
    Append,
}

#[derive(Debug, Deserialize)]
pub struct EditFile {
    pub path: String,
    #[serde(flatten)]
    pub first: Replacement,
    pub replace_all: Option<bool>,
    /// Made with the first, or not at all. Only harnesses offer it.
    #[serde(skip)]
    pub more: Vec<Replacement>,
}

#[derive(Debug, Deserialize)]
pub struct Replacement {
    pub old: String,
    pub new: String,
}

impl EditFile {
    fn of_list(mut arguments: Value) -> Result<Self, Invalid> {
        let mut edits = typed::<Vec<Replacement>>(arguments["edits"].take())?.into_iter();
        let first = edits.next().ok_or_else(|| Invalid::Arguments("`edits` is empty".into()))?;
        Ok(Self { path: typed(arguments["path"].take())?, first, replace_all: None, more: edits.collect() })
    }
}

#[derive(Debug, Deserialize)]
pub struct ApplyPatch {
    pub input: String,
}

#[derive(Debug, Deserialize)]
pub struct Remember {
    pub text: String,
}

impl Spec {
    /// The first so many `fields` are required. `values` go into its description.
    fn new(prompts: &Prompts, name: &str, required: usize, fields: &[(&str, &str)], values: Values<'_>) -> Self {
        let schema = |kind: &str| {
            if kind == "array" { json!({"type": kind, "items": {"type": "string"}}) } else { json!({"type": kind}) }
        };
        let properties: Value = fields.iter().map(|(field, kind)| (*field, schema(kind))).collect();
        let required: Vec<&str> = fields[..required].iter().map(|(field, _)| *field).collect();
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        Self { name: name.into(), description: prompts.fill(&format!("tool-{name}"), values), parameters }
    }
}

/// The tools that are switched on, always in the same order so that servers can reuse their cache.
pub fn offered(settings: &Settings, prompts: &Prompts) -> Vec<Spec> {
    let on = &settings.tools;
    let shell = on.shell && settings.features.get("shell_tool") != Some(&Value::Bool(false));
    let spec = |name: &str, required: usize, fields: &[(&str, &str)]| Spec::new(prompts, name, required, fields, &[]);
    let (text, number, flag) = ("string", "integer", "boolean");
    let all = [
        (shell, spec(SHELL, 1, &[("command", text), ("workdir", text), ("timeout_ms", number), ("background", flag)])),
        (shell && on.write_stdin, spec("write_stdin", 1, &[("session_id", number), ("chars", text)])),
        (on.read_file, spec(READ_FILE, 1, &[("path", text), ("offset", number), ("limit", number)])),
        (on.write_file, spec("write_file", 2, &[("path", text), ("content", text)])),
        (on.edit_file, spec("edit_file", 3, &[("path", text), ("old", text), ("new", text), ("replace_all", flag)])),
        (on.apply_patch, spec("apply_patch", 1, &[("input", text)])),
        (
            on.remember && settings.has_memory() && settings.memories.generate_memories,
            spec(REMEMBER, 1, &[("text", text)]),
        ),
        (on.propose_schedule, spec("propose_schedule", 3, &[("name", text), ("cron", text), ("prompt", text)])),
    ];
    all.into_iter()
        .filter_map(|(on, spec)| on.then_some(spec))
        .chain(capabilities::offered(settings, prompts))
        .collect()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Invalid {
    UnknownTool,
    /// Never repaired: half a command or half a file is worse than none.
    CutOff,
    Arguments(String),
}

/// A call's arguments, if it names a tool and they are an object.
pub fn arguments(offered: &[Spec], name: &str, arguments: &str) -> Result<Value, Invalid> {
    let spec = offered.iter().find(|spec| spec.name == name).ok_or(Invalid::UnknownTool)?;
    let mut arguments: Value = match serde_json::from_str(if arguments.trim().is_empty() { "{}" } else { arguments }) {
        Ok(object @ Value::Object(_)) => object,
        Ok(_) => return Err(Invalid::Arguments("expected a JSON object".into())),
        Err(cause) if cause.is_eof() => return Err(Invalid::CutOff),
        Err(cause) => return Err(Invalid::Arguments(cause.to_string())),
    };
    unquote_scalars(&mut arguments, &spec.parameters["properties"]);
    Ok(arguments)
}

pub fn parse(name: &str, arguments: Value) -> Result<Tool, Invalid> {
    match name {
        SHELL => typed(arguments).map(Tool::Shell),
        "write_stdin" => typed(arguments).map(Tool::WriteStdin),
        READ_FILE => typed(arguments).map(Tool::ReadFile),
        "write_file" => typed(arguments).map(Tool::WriteFile),
        "edit_file" if arguments["edits"].is_array() => EditFile::of_list(arguments).map(Tool::EditFile),
        "edit_file" => typed(arguments).map(Tool::EditFile),
        "apply_patch" => typed(arguments).map(Tool::ApplyPatch),
        REMEMBER => typed(arguments).map(Tool::Remember),
        _ => capabilities::parse(name, arguments),
    }
}

/// Models often send `"5"`, `5.0` or `"true"` where a number or a flag belongs.
fn unquote_scalars(arguments: &mut Value, properties: &Value) {
    for (field, value) in arguments.as_object_mut().into_iter().flatten() {
        if ["integer", "number", "boolean"].iter().any(|kind| properties[field]["type"] == *kind)
            && let Some(Ok(scalar @ (Value::Number(_) | Value::Bool(_)))) = value.as_str().map(serde_json::from_str)
        {
            *value = scalar;
        }
        if let Some(whole) = value
            .as_f64()
            .filter(|number| value.is_f64() && number.fract() == 0.0 && properties[field]["type"] == "integer")
        {
            *value = (whole as i64).into();
        }
    }
}

fn typed<T: DeserializeOwned>(arguments: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|cause| Invalid::Arguments(crate::text::summary(&cause.to_string(), 300)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(name: &str, arguments: &str) -> Result<Tool, Invalid> {
        parse(name, super::arguments(&offered(&Settings::default(), &Prompts::built_in().unwrap()), name, arguments)?)
    }

    #[test]
    fn a_bad_call_says_what_is_wrong() {
        assert_eq!(call("rm", "{}").unwrap_err(), Invalid::UnknownTool);
        assert_eq!(call("write_file", r#"{"path":"a","content":"hal"#).unwrap_err(), Invalid::CutOff);
        assert_eq!(call("shell", "").unwrap_err(), Invalid::Arguments("missing field `command`".into()));
        let wrong_type = call("write_file", r#"{"path":"a","content":{"k":1}}"#).unwrap_err();
        assert_eq!(wrong_type, Invalid::Arguments("content: invalid type: map, expected a string".into()));
    }

    #[test]
    fn a_quoted_number_is_taken_only_where_a_number_belongs() {
        let Ok(Tool::WriteStdin(input)) = call("write_stdin", r#"{"session_id":"7","chars":"8"}"#) else { panic!() };
        assert_eq!((input.session_id, input.chars.as_deref()), (7, Some("8")));
    }
}
