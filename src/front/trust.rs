//! Says what a project's files would allow, and binds the owner's yes to their digests.

use std::collections::BTreeMap;

use crate::config::Project;
use crate::config::settings::TrustLevel;
use crate::config::trust::{Change, Content};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::{catalog, data};
use crate::text;

/// All that trusting it would allow.
pub fn describe(project: &Project) -> Result<Vec<String>> {
    let root = project.folders[0].display();
    if project.level == Some(TrustLevel::Untrusted) {
        return Err(
            Error::new(format!("your config marks {root} as untrusted")).hint("Remove its `trust_level` entry first.")
        );
    }
    let asks = project.asks.iter().map(|ask| format!("  It will also {}", ask.replace('\n', "\\n")));
    let start = format!("Trusting {root} lets commands write it by default.");
    Ok([start].into_iter().chain(asks).chain(project.changes.iter().map(difference)).collect())
}

pub fn accept(home: &Home, project: Project) -> Result<()> {
    let root = &project.folders[0];
    catalog::add(home, &data::Trust::Trust { folder: root, files: &digests(&project) })?;
    let mut trusted = project.trusted.unwrap_or_default();
    trusted.accept(root, project.changes);
    trusted.save(home)
}

fn difference(Change { path, before, now }: &Change) -> String {
    let text = |content: &Option<Content>| {
        content.as_ref().map(|content| content.text.replace("\r\n", "\n")).unwrap_or_default()
    };
    let state = match (before, now) {
        (_, None) => "removed".into(),
        (before, Some(now)) => format!("{}, SHA-256 {}", if before.is_some() { "changed" } else { "new" }, now.sha256),
    };
    format!("\n{} ({state})\n{}", path.replace('\n', "\\n"), text::difference(&text(before), &text(now)).trim_end())
}

pub fn digests(project: &Project) -> BTreeMap<String, Option<String>> {
    let digest = |change: &Change| (change.path.clone(), change.now.as_ref().map(|now| now.sha256.clone()));
    project.changes.iter().map(digest).collect()
}
