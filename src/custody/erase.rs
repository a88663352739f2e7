//! Removes the whole agent.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::Config;
use crate::error::{Context, Result};
use crate::home::contents::{self, Class};
use crate::model::keyring;
use crate::paths;
use crate::{ledger, sandbox};

#[derive(Serialize)]
pub struct Erasure {
    pub home: PathBuf,
    pub sessions: usize,
    pub destroyed: Vec<Item>,
    /// The providers whose keys are in the keyring.
    pub keyring: Vec<String>,
    /// What is in the home and is not the agent's, and where its links lead.
    pub kept: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Item {
    pub name: String,
    pub bytes: u64,
    #[serde(skip)]
    class: Class,
}

impl Erasure {
    pub fn plan(config: &Config) -> Result<Self> {
        super::require_leave_to_destroy(config, "erasing the agent")?;
        let home = &config.home;
        super::require_no_runs(home)?;
        let keyring = super::keyring_entries(config)?.into_iter().map(|(provider, _)| provider).collect();
        // INTERPRETER_HOME may name any folder, so only known names go, and none unless an agent has been here.
        let all = contents::list(home.root())?;
        let is_a_home =
            ["identity", "ledger", "config.toml", "auth.json"].iter().any(|name| home.root().join(name).exists())
                || all.iter().all(|(_, class)| class.is_some());
        let (mut destroyed, mut kept) = (Vec::new(), Vec::new());
        for (path, class) in all {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match class.filter(|_| is_a_home) {
                Some(class) => destroyed.push(Item { name, bytes: size(&path), class }),
                None => kept.push(path.clone()),
            }
            kept.extend((class.is_some() && path.is_symlink()).then(|| paths::real_path(&path)));
        }
        Ok(Self { home: home.root().into(), sessions: ledger::session_files(home)?.len(), destroyed, keyring, kept })
    }

    pub fn carry_out(&self, config: &Config) -> Result<()> {
        super::require_no_runs(&config.home)?;
        self.keyring.iter().try_for_each(|provider| keyring::remove(config, provider).map(drop))?;
        // This also takes the placeholders of killed runs out of their workspaces.
        sandbox::sweep(&config.home);
        // The record goes last, since it is what marks this as a home if the rest must be done again.
        let (record, rest): (Vec<&Item>, _) = self.destroyed.iter().partition(|item| item.class == Class::Record);
        for path in rest.into_iter().chain(record).map(|item| self.home.join(&item.name)) {
            sandbox::remove_tree(&path).at("remove", &path)?;
        }
        let _ = fs::remove_dir(&self.home);
        Ok(())
    }
}

fn size(path: &Path) -> u64 {
    let all = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten().filter(|_| !path.is_symlink());
    all.filter_map(|entry| entry.metadata().ok()).filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}
