//! `trust`.

use serde_json::json;

use super::args::{self, Shared};
use super::console;
use crate::config::Config;
use crate::config::trust::Trusted;
use crate::error::{Error, Result};
use crate::front::trust::digests;
use crate::front::trust::{accept, describe};
use crate::home::Home;
use crate::ledger::{catalog, data};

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
