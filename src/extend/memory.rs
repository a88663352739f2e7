//! Memories: one Markdown file each, which says where it came from.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::gate::Permit;
pub use crate::gate::extensions::Proposal;
use crate::history::{By, History};
use crate::ledger::data::Author;
use crate::{ledger, text};

/// Upstream's folder. It tells a model only the first of these files.
const UPSTREAMS: (&str, [&str; 3]) = ("memories", ["memory_summary", "MEMORY", "raw_memories"]);
const FENCE: &str = "---\n";

#[derive(Clone, Serialize)]
pub struct Memory {
    pub id: String,
    pub text: String,
    pub source: String,
    pub created: Option<String>,
    /// Whether a model is told it.
    pub in_use: bool,
    pub file: PathBuf,
    /// As it stands in the file.
    #[serde(skip)]
    header: String,
}

/// Oldest first. Also returns a warning for each file that cannot be read.
pub fn all(config: &Config) -> (Vec<Memory>, Vec<String>) {
    let ours = fs::read_dir(config.home.memory()).into_iter().flatten().flatten();
    let ours =
        ours.filter_map(|entry| Some((entry.file_name().to_str()?.strip_suffix(".md")?.to_owned(), entry.path())));
    let theirs = UPSTREAMS
        .1
        .map(|name| (format!("upstream/{name}"), config.home.root().join(format!("{}/{name}.md", UPSTREAMS.0))));
    let (mut memories, mut warnings) = (Vec::new(), Vec::new());
    for (id, file) in ours.chain(theirs) {
        match text::read_settings(&file, config.settings.limits.config_bytes) {
            Ok(source) => memories.extend(source.map(|source| parse(id, file, &source))),
            Err(error) => warnings.push(format!("skipped: {error}")),
        }
    }
    memories.retain(|memory| !memory.text.is_empty());
    memories.sort_by(|a, b| (&a.created, &a.id).cmp(&(&b.created, &b.id)));
    (memories, warnings)
}

/// A file that someone wrote by hand needs no header.
fn parse(id: String, file: PathBuf, source: &str) -> Memory {
    let source = source.trim_start();
    let fenced = source.strip_prefix(FENCE).and_then(|rest| rest.split_once(&format!("\n{FENCE}")));
    let (fields, body) = fenced.unwrap_or(("", source));
    let field = |name: &str| {
        fields.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
    };
    let upstreams = id.strip_prefix("upstream/");
    Memory {
        text: body.trim().into(),
        source: field("source")
            .unwrap_or_else(|| if upstreams.is_some() { "upstream" } else { "written by hand" }.into()),
        created: field("created"),
        in_use: upstreams.is_none_or(|name| name == UPSTREAMS.1[0]),
        header: source[..source.len() - body.len()].into(),
        file,
        id,
    }
}

/// By its id or the start of that.
pub fn find(config: &Config, name: &str) -> Result<Memory> {
    let mut fitting: Vec<Memory> =
        all(config).0.into_iter().filter(|it| !name.is_empty() && it.id.starts_with(name)).collect();
    let problem = match fitting.iter().position(|memory| memory.id == name || fitting.len() == 1) {
        Some(place) => return Ok(fitting.swap_remove(place)),
        None if fitting.is_empty() => format!("there is no memory `{name}`"),
        None => format!("several memories start with `{name}`"),
    };
    Err(Error::new(problem).hint("List them with `interpreter memory list`."))
}

/// Says why a text cannot be one.
pub fn check(config: &Config, text: &str) -> Result<()> {
    let limit = config.settings.limits.memory_bytes;
    match text.trim() {
        "" => Err(Error::new("a memory cannot be empty").hint("Give its text.")),
        text if text.len() as u64 > limit => Err(text::over_limit("that memory", limit, "limits.memory_bytes")),
        text if config.redactor.finds(text) => {
            Err(Error::new("it holds one of your API keys").hint("Leave the key out."))
        }
        _ => Ok(()),
    }
}

/// Returns its id, which says nothing of its text, since the catalog keeps it for good.
pub fn add(config: &Config, text: &str, source: &str, by: By<'_>) -> Result<String> {
    check(config, text)?;
    let text = text.trim().replace("\r\n", "\n");
    if let Some(same) = all(config).0.into_iter().find(|memory| memory.text == text) {
        return Ok(same.id);
    }
    let id = uuid::Uuid::now_v7().simple().to_string().split_off(24);
    let content = format!("{FENCE}v: 1\nsource: {source}\ncreated: {}\n{FENCE}{text}\n", ledger::now());
    let file = config.home.memory().join(format!("{id}.md"));
    History::of(config).write(&file, Some(content.as_bytes()), by).map(|()| id)
}

pub fn accept(config: &Config, permit: Permit<Proposal>, session: &str) -> Result<String> {
    let source = format!("proposed in session {session}, and approved");
    add(config, &permit.into_action().memory, &source, By::session(Author::Action, session))
}

impl Memory {
    pub fn rewrite(&self, config: &Config, text: &str) -> Result<()> {
        check(config, text)?;
        let content = format!("{}{}\n", self.header, text.trim());
        History::of(config).write(&self.file, Some(content.as_bytes()), By::owner("memory edit"))
    }

    pub fn remove(&self, config: &Config) -> Result<()> {
        History::of(config).write(&self.file, None, By::owner("memory remove"))
    }
}
