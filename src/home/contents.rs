//! What each name in the home is for. History, export, import and erase all go by this.

use std::fs;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::error::{Context, Result, if_exists};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Steers the agent, so its versions are kept.
    Steering,
    State,
    Credentials,
    /// These belong together: none makes sense beside another home's.
    Record,
    Models,
    /// Made from the rest, or of use only on this machine.
    Local,
    Upstreams,
}

const NAMES: [(Class, &str); 7] = [
    (
        Class::Steering,
        "config.toml *.config.toml AGENTS.md AGENTS.override.md hooks.json syscalls.toml grants.rules hooks rules \
         prompts harnesses skills agents memory memories shortcuts schedules mcp recordings",
    ),
    (Class::State, "trust pin.json consent.json prompt-history.jsonl plugins"),
    (Class::Credentials, ".env auth.json .credentials.json credentials secrets"),
    (Class::Record, "identity ledger blobs history forward"),
    (Class::Models, "models"),
    (Class::Local, "snapshots index.sqlite* cache run schedule-runs replaced imported .import .identity* .tmp??????"),
    (
        Class::Upstreams,
        "sessions archived_sessions history.jsonl session_index.jsonl environments.toml installation_id device_id \
         version.json models_cache*.json state_*.sqlite* logs_*.sqlite* goals_*.sqlite* memories_*.sqlite* \
         queue_*.sqlite* thread_history_*.sqlite* cron themes pets log packages proxy models-cache shell_snapshots \
         thread-writer-locks app-server-daemon app-server-control tmp .tmp .zcode .sandbox*",
    ),
];

/// `None` for a name that neither we nor upstream would have made.
pub fn class_of(name: &str) -> Option<Class> {
    let fits = |known: &str| known == name || (known.contains(['*', '?']) && WildMatch::new(known).matches(name));
    NAMES.into_iter().find(|(_, names)| names.split(' ').any(fits)).map(|(class, _)| class)
}

/// What is directly in a home, in order.
pub fn list(root: &Path) -> Result<Vec<(PathBuf, Option<Class>)>> {
    let entries = if_exists(fs::read_dir(root)).at("list", root)?.into_iter().flatten();
    let classed = |entry: fs::DirEntry| (entry.path(), entry.file_name().to_str().and_then(class_of));
    let mut all = entries.map(|entry| entry.map(classed)).collect::<Result<Vec<_>, _>>().at("list", root)?;
    all.sort();
    Ok(all)
}

/// The files at or under `path`, through links, since people keep their settings elsewhere and link to them.
pub fn files(path: &Path) -> impl Iterator<Item = Result<PathBuf, ignore::Error>> + use<> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);
    walk.build().filter_map(|entry| match entry {
        Ok(entry) => entry.file_type().is_some_and(|kind| kind.is_file()).then(|| Ok(entry.into_path())),
        Err(cause) if cause.io_error().is_some_and(|cause| cause.kind() == std::io::ErrorKind::NotFound) => None,
        Err(cause) => Some(Err(cause)),
    })
}

/// A path's name inside `root`, with `/` between its parts on every system.
pub fn name_in(root: &Path, path: &Path) -> Option<String> {
    let parts: Option<Vec<&str>> = path.strip_prefix(root).ok()?.iter().map(|part| part.to_str()).collect();
    Some(parts?.join("/"))
}
