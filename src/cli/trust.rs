//! `trust`: shows what a project's files would allow, and binds the owner's yes to their digests.

use std::collections::BTreeMap;

use serde_json::json;

use super::args::{self, Shared};
use super::console;
use crate::config::settings::TrustLevel;
use crate::config::trust::{Change, Content, Trusted};
use crate::config::{Config, Project};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::{catalog, data};
use crate::text;

pub fn run(mut shared: Shared, mut request: args::Trust) -> Result<u8> {
    request.listing.settings.cd = request.folder.or(request.listing.settings.cd);
    shared.settings.extend(request.listing.settings);
    let Config { home, project, .. } = Config::load(Home::locate()?, &shared.overrides())?;
    let root = project.folders[0].clone();
    if request.revoke {
        if project.trusted.is_none() {
            return Err(Error::new(format!("{} is not trusted", root.display()))
                .hint("A `trust_level` entry is removed in config.toml."));
        }
        catalog::add(&home, &data::Trust::Revoke { folder: &root })?;
        Trusted::remove(&home, &root)?;
        if request.listing.json {
            return console::json(&json!({"folder": root, "trusted": false})).map(|()| 0);
        }
        return console::line(&format!("{} is no longer trusted.", root.display())).map(|()| 0);
    }
    let (lines, settled) = (describe(&project)?, project.is_trusted_as_is());
    let (asks, digests) = (project.asks.clone(), digests(&project));
    if !request.listing.json {
        lines.iter().try_for_each(|line| console::line(line))?;
    }
    // With --json alone, nothing is asked and nothing changes.
    let accepts = !settled && (request.yes || !request.listing.json);
    if accepts {
        console::confirm("Trust it as it is now?", request.yes)?;
        accept(&home, project)?;
    }
    match (request.listing.json, settled) {
        (true, _) => {
            console::json(&json!({"folder": root, "trusted": settled || accepts, "allows": asks, "changed": digests}))
        }
        (false, true) => console::line("It is trusted, and unchanged since then."),
        (false, false) => {
            console::line("Trusted. If any of those files changes, it loosens nothing until you trust it again.")
        }
    }
    .map(|()| 0)
}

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

fn digests(project: &Project) -> BTreeMap<String, Option<String>> {
    let digest = |change: &Change| (change.path.clone(), change.now.as_ref().map(|now| now.sha256.clone()));
    project.changes.iter().map(digest).collect()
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
