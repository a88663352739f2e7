//! A harness: a prompt, and the names and arguments under which a model meets our actions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Config;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::text;

pub const NATIVE: &str = "native";

const BUILT_IN: [(&str, &str); 8] = [
    ("codex", include_str!("harnesses/codex.toml")),
    ("claude-code", include_str!("harnesses/claude-code.toml")),
    ("claude-code-bare", include_str!("harnesses/claude-code-bare.toml")),
    ("kimi-code", include_str!("harnesses/kimi-code.toml")),
    ("zcode", include_str!("harnesses/zcode.toml")),
    ("pi", include_str!("harnesses/pi.toml")),
    ("qwen-code", include_str!("harnesses/qwen-code.toml")),
    ("minimal", include_str!("harnesses/minimal.toml")),
];

/// Upstream's other names, each with the nearest of ours.
const NEAREST: [(&str, &str); 7] = [
    ("kimi-cli", "kimi-code"),
    ("deepseek-tui", "claude-code-bare"),
    ("opencode", "claude-code"),
    ("little-coder", "pi"),
    ("swe-agent", "minimal"),
    ("mini-swe-agent", "minimal"),
    ("terminus-2", "minimal"),
];

const ACTIONS: [&str; 18] = [
    "shell",
    "write_stdin",
    "read_file",
    "write_file",
    "edit_file",
    "apply_patch",
    "find_files",
    "view_image",
    "generate_image",
    "web_search",
    "web_fetch",
    "computer",
    "update_plan",
    "request_user_input",
    "remember",
    "propose_schedule",
    "spawn_agent",
    "send_input",
];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Harness {
    #[serde(default)]
    pub description: String,
    /// Takes the place of the system prompt, which it can hold as `{rules}`.
    pub prompt: Option<String>,
    pub tools: Vec<Mapping>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    pub name: String,
    pub description: String,
    pub action: String,
    pub arguments: Vec<Argument>,
    /// The action's arguments that the model has no say in.
    pub fixed: Map<String, Value>,
    /// A built-in harness whose tool of this name stands here.
    like: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Argument {
    pub name: String,
    #[serde(default, rename = "type")]
    pub kind: Kind,
    #[serde(default)]
    pub required: bool,
    /// The action's name for it. Empty if the action has no use for it.
    pub to: Option<String>,
    /// A factor, such as 1000 from seconds to milliseconds.
    pub times: Option<u32>,
    #[serde(default)]
    pub values: Vec<String>,
    /// The JSON Schema of an array's items.
    pub items: Option<Value>,
    /// Of the fields in an array's items.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Array,
}

impl Harness {
    /// The one that `harness` names. `None` is the native one.
    pub fn chosen(config: &Config) -> Result<Option<Self>> {
        Self::named(config, config.settings.harness.as_deref().unwrap_or_default())
    }

    pub fn named(config: &Config, name: &str) -> Result<Option<Self>> {
        let (home, limit) = (&config.home, config.settings.limits.config_bytes);
        if name.is_empty() || name == NATIVE {
            return Ok(None);
        }
        if owners(home).iter().any(|own| own == name) {
            let path = home.harnesses().join(format!("{name}.toml"));
            let source = text::read_settings(&path, limit)?.unwrap_or_default();
            let hint = "Correct the file, or choose another `harness`.";
            let located = |error: Error| Error::new(format!("{}: {}", path.display(), error.message())).hint(hint);
            return Self::parse(&source).map(Some).map_err(located);
        }
        let unknown = || {
            Error::new(format!("there is no harness called `{name}`"))
                .hint(format!("Set `harness` to one of {}.", names(home).join(", ")))
        };
        Self::parse(built_in(stand_in(home, name).unwrap_or(name)).ok_or_else(unknown)?).map(Some)
    }

    fn parse(source: &str) -> Result<Self> {
        let mut harness: Self = toml::from_str(source).map_err(|cause| Error::new(cause.to_string()))?;
        for tool in &mut harness.tools {
            let Some(other) = tool.like.take() else { continue };
            let tools = built_in(&other).map(Self::parse).transpose()?.map(|it| it.tools).unwrap_or_default();
            let lacking = Error::new(format!("no built-in harness `{other}` has a tool `{}`", tool.name));
            *tool = tools.into_iter().find(|it| it.name == tool.name).ok_or(lacking)?;
        }
        for (index, tool) in harness.tools.iter().enumerate() {
            let is_repeated = harness.tools[..index].iter().any(|earlier| earlier.name == tool.name);
            if let Some(fault) = is_repeated.then(|| "it is there twice".into()).or_else(|| tool.fault()) {
                return Err(Error::new(format!("tool `{}`: {fault}", tool.name)));
            }
        }
        Ok(harness)
    }
}

impl Mapping {
    fn fault(&self) -> Option<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !(1..=64).contains(&self.name.len()) || !self.name.chars().all(is_plain) {
            return Some("a name is 1 to 64 letters, digits, `_` or `-`".into());
        }
        if !ACTIONS.contains(&self.action.as_str()) {
            return Some(format!("`action` is one of {}", ACTIONS.join(", ")));
        }
        let shapeless = self.arguments.iter().find(|it| it.kind == Kind::Array && it.items.is_none())?;
        Some(format!("the array `{}` needs `items`", shapeless.name))
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, source)| *source)
}

fn owners(home: &Home) -> Vec<String> {
    let files = std::fs::read_dir(home.harnesses()).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned())).collect();
    names.sort();
    names
}

/// The harness that is used for a name of upstream's that has none of its own.
pub fn stand_in(home: &Home, name: &str) -> Option<&'static str> {
    let (_, nearest) = NEAREST.iter().find(|(other, _)| *other == name)?;
    (!owners(home).iter().any(|own| own == name)).then_some(nearest)
}

/// The native one, the built-in ones, then the owner's.
fn names(home: &Home) -> Vec<String> {
    let own = owners(home).into_iter().filter(|name| name != NATIVE && built_in(name).is_none());
    [NATIVE].into_iter().chain(BUILT_IN.map(|(name, _)| name)).map(String::from).chain(own).collect()
}

/// Every name with its description, or with what is wrong with its file.
pub fn described(config: &Config) -> Vec<(String, String)> {
    let describe = |name: String| match Harness::named(config, &name) {
        Ok(Some(harness)) => (name, harness.description),
        Ok(None) => (name, "This program's own prompt and tools".into()),
        Err(error) => (name, text::summary(error.message(), 200)),
    };
    names(&config.home).into_iter().map(describe).collect()
}
