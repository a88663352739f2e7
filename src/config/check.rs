//! Turns a merged tree into typed settings, and says what is wrong with it and where.

use std::collections::BTreeSet;

use serde_json::Value;
use serde_path_to_error::Segment;

use super::secrets::is_secret_setting;
use super::settings::{Settings, Tools};
use super::tree::{Key, Tree, show_key};
use crate::error::{Error, Result};
use crate::text;

/// Upstream's keys that have no effect here and that nobody would miss. `*` is any one name.
const WITHOUT_EFFECT: &[&str] = &[
    "analytics",
    "approvals_reviewer",
    "chatgpt_base_url",
    "check_for_update_on_startup",
    "feedback",
    "history.max_bytes",
    "log_dir",
    "memories.*",
    "model_catalog_json",
    "model_providers.*.supports_websockets",
    "notice",
    "otel",
    "personality",
    "plugins.*.*",
    "review_model",
    "skills.*",
    "tui.*",
];

/// Upstream's keys whose absence changes what a user gets, so they are told.
const UNSUPPORTED: &[&str] = &["model_providers.*.aws.profile"];

pub const FEATURES: &[&str] = &[
    "apps",
    "code_mode",
    "goals",
    "hooks",
    "memories",
    "multi_agent",
    "multi_agent_v2",
    "network_proxy",
    "plugins",
    "shell_snapshot",
    "shell_tool",
    "unified_exec",
    "view_image",
];

pub fn typed<T: serde::de::DeserializeOwned>(tree: &Tree) -> Result<T> {
    serde_path_to_error::deserialize(tree.to_json()).map_err(|cause| {
        let path: Key = cause.path().iter().filter_map(segment_name).collect();
        let problem = if is_secret_setting(&path) { "it has the wrong type".into() } else { plain(cause.inner()) };
        Error::new(format!("{}: `{}`: {problem}", tree.origin(&path), show_key(&path))).hint("Correct that value.")
    })
}

fn segment_name(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
        Segment::Seq { .. } | Segment::Unknown => None,
    }
}

/// serde's wording, less the names of Rust types.
fn plain(cause: &serde_json::Error) -> String {
    let mut message = cause.to_string().replace("unknown variant", "unknown value").replace("a sequence", "a list");
    if let Some((start, expected)) = message.rsplit_once("expected ") {
        let expected = match expected {
            "u32" | "u64" | "usize" => "a whole number, zero or more",
            "a nonzero u16" => "a whole number from 1 to 65535",
            other if other.starts_with("struct ") || other == "a map" => "a table",
            other => other,
        };
        message = format!("{start}expected {expected}");
    }
    text::summary(&message, 300)
}

#[derive(Default)]
pub struct Unused {
    pub unknown: Vec<String>,
    pub unsupported: Vec<String>,
}

/// Finds the keys that `settings` did not take, by looking each one up in what it would write back.
pub fn unused(tree: &Tree, settings: &Settings) -> Result<Unused> {
    let known = serde_json::to_value(settings)?;
    let mut found = Unused::default();
    let mut reported = BTreeSet::new();
    for (path, leaf) in &tree.leaves {
        let Some((stray, siblings)) = first_unknown(&known, path) else { continue };
        if listed(WITHOUT_EFFECT, stray) || !reported.insert(stray) {
            continue;
        }
        let (origin, name) = (&leaf.origin, show_key(stray));
        if listed(UNSUPPORTED, stray) {
            found.unsupported.push(format!("{origin}: `{name}` is not supported by this version and has no effect"));
            continue;
        }
        let guess = stray.last().and_then(|word| text::nearest(word, siblings));
        let guess = guess.map(|word| format!("; did you mean `{word}`?")).unwrap_or_default();
        found.unknown.push(format!("{origin}: unknown key `{name}`{guess}"));
    }
    Ok(found)
}

/// Stacks a project's layer without the keys that have no effect, and returns a warning for each unknown one.
pub fn drop_unknown(mut layer: Tree, onto: &mut Tree) -> Result<Vec<String>> {
    let settings: Settings = typed(&layer)?;
    let (known, unused) = (serde_json::to_value(&settings)?, unused(&layer, &settings)?);
    layer.leaves.retain(|path, _| first_unknown(&known, path).is_none());
    super::layers::stack(onto, layer);
    Ok([unused.unknown, unused.unsupported].concat())
}

fn first_unknown<'a, 'k>(known: &'k Value, path: &'a [String]) -> Option<(&'a [String], Vec<&'k str>)> {
    if let [table, name, ..] = path
        && table == "features"
    {
        return (!FEATURES.contains(&name.as_str())).then(|| (&path[..2], FEATURES.to_vec()));
    }
    if let [table, name, ..] = path
        && table == "tools"
        && !name.starts_with("mcp__")
    {
        return (!Tools::NAMES.contains(&name.as_str())).then(|| (&path[..2], Tools::NAMES.to_vec()));
    }
    let mut table = known.as_object()?;
    for (depth, name) in path.iter().enumerate() {
        match table.get(name) {
            Some(value) => table = value.as_object()?,
            None => return Some((&path[..=depth], table.keys().map(String::as_str).collect())),
        }
    }
    None
}

fn listed(patterns: &[&str], path: &[String]) -> bool {
    patterns.iter().any(|pattern| {
        pattern.split('.').count() == path.len() && pattern.split('.').zip(path).all(|(a, b)| a == "*" || a == b)
    })
}
