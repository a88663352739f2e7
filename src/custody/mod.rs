//! Moving and destroying the agent's data: export and import, deleting a session, and erasing all.

mod archive;
pub mod delete;
pub mod erase;
pub mod export;
pub mod import;
mod manifest;

#[cfg(fuzzing)]
pub use self::{archive::*, manifest::*};

use std::collections::BTreeSet;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::listing::Listing;
use crate::ledger::{Kind, catalog, reader};
use crate::model::keyring;

fn require_no_runs(home: &Home) -> Result<()> {
    match crate::sandbox::anything_runs(home) {
        true => Err(Error::new("the agent is running").hint("Wait for it to end, or run `interpreter stop`.")),
        false => Ok(()),
    }
}

fn require_leave_to_destroy(config: &Config, what: &str) -> Result<()> {
    if config.managed.require_record { Err(config.managed.refusal(what, "require_record")) } else { Ok(()) }
}

/// The providers that have a key in the keyring, each with it. The record says whether to look, since the setting may
/// have changed since.
fn keyring_entries(config: &Config) -> Result<Vec<(String, String)>> {
    let (mut providers, mut was_used) = (BTreeSet::new(), false);
    if config.home.catalog().exists() {
        reader::read_sound_part(&config.home, &Listing::read(&config.home).0, catalog::ID, |entry| {
            let provider = entry.text("key").strip_prefix("login.").filter(|_| entry.kind == Kind::Setting);
            providers.extend(provider.map(str::to_owned));
            was_used |= entry.kind == Kind::Errand && entry.data["errand"] == "keyring";
            Ok(())
        });
    }
    let look_up = |provider: String| match keyring::look_up(config, &provider) {
        // Under `auto`, a keyring that cannot be reached never took a key.
        Err(_) if config.settings.cli_auth_credentials_store != crate::config::settings::CredentialStore::Keyring => {
            None
        }
        found => found.map(|key| Some((provider, key?))).transpose(),
    };
    providers.into_iter().filter(|_| was_used).filter_map(look_up).collect()
}
