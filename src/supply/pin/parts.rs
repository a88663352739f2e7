//! The files that decide how the agent behaves, under names that mean the same on another machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::config::supply::Releases;
use crate::config::tree::Layer;
use crate::error::{Context, Error, Result, if_exists};
use crate::supply::disk;
use crate::{digest, os};

pub const HOME: &str = "home";
pub const MANAGED_POLICY: &str = "system/requirements.toml";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Policy,
    Prompts,
    Config,
}

impl Part {
    pub fn name(self) -> &'static str {
        ["policy", "prompts", "config"][self as usize]
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    pub part: Part,
    pub sha256: String,
}

fn bases(config: &Config) -> [(&'static str, &Path); 3] {
    let [ours, upstream] = os::SYSTEM_FOLDERS.map(Path::new);
    [(HOME, config.home.root()), ("system", ours), ("upstream", upstream)]
}

/// `home/…`, `system/…` or `upstream/…`, or else the whole path.
fn name(config: &Config, path: &Path) -> String {
    let under = |(word, base): (&str, &Path)| {
        let rest = path.strip_prefix(base).ok()?.iter();
        Some(rest.fold(word.to_owned(), |name, next| format!("{name}/{}", next.to_string_lossy())))
    };
    bases(config).into_iter().find_map(under).unwrap_or_else(|| path.display().to_string())
}

/// Where a name is on this machine.
pub fn path(config: &Config, name: &str) -> PathBuf {
    let under = |(word, base): (&str, &Path)| Some(base.join(name.strip_prefix(word)?.strip_prefix('/')?));
    bases(config).into_iter().find_map(under).unwrap_or_else(|| name.into())
}

/// Each that exists, with its digest. What is built in is part of the binary, and credentials are left out.
pub fn measure(config: &Config) -> Result<BTreeMap<String, Pinned>> {
    let mut found = BTreeMap::new();
    for (part, path) in candidates(config)? {
        let Some(file) = if_exists(os::open_without_waiting(&path)).at("read", &path)? else { continue };
        if !file.metadata().at("read", &path)?.is_file() {
            return Err(Error::new(format!("{} is not a regular file", path.display())).hint("Move it away."));
        }
        found.insert(name(config, &path), Pinned { part, sha256: digest::of_reader(file).at("read", &path)? });
    }
    Ok(found)
}

fn candidates(config: &Config) -> Result<Vec<(Part, PathBuf)>> {
    let ending = |folder: &Path, end: &str| -> Result<Vec<PathBuf>> {
        let names = disk::names(folder)?.into_iter().filter(|name| name.to_ascii_lowercase().ends_with(end));
        Ok(names.map(|name| folder.join(name)).collect())
    };
    let [(_, home), (_, system), (_, upstream)] = bases(config);

    let mut policy = vec![system.join("requirements.toml"), upstream.join("requirements.toml"), config.home.grants()];
    for folder in [home, upstream] {
        policy.extend(["hooks.json", "syscalls.toml"].map(|name| folder.join(name)));
        policy.extend(ending(&folder.join("rules"), ".rules")?);
    }
    policy.extend(ending(&config.home.plugins(), crate::config::plugins::PIN_ENDING)?);
    policy.extend(Releases::in_force(config).files().cloned());
    // A script elsewhere may be a project's, which differs from run to run and is held by `trust`.
    let scripts = config.controls.hooks.iter().flat_map(|hook| &hook.scripts);
    policy.extend(scripts.filter(|script| bases(config).iter().any(|(_, base)| script.starts_with(base))).cloned());

    let mut prompts = ending(&config.home.prompts(), ".md")?;
    prompts.extend(ending(&config.home.harnesses(), ".toml")?);
    prompts.extend(["AGENTS.md", "AGENTS.override.md"].map(|name| home.join(name)));
    let is_owners = config.origin("model_instructions_file").layer != Layer::Project;
    prompts.extend(config.settings.model_instructions_file.clone().filter(|_| is_owners));

    let mut settings = ending(home, ".config.toml")?;
    settings.extend([home.join("config.toml"), upstream.join("config.toml"), upstream.join("managed_config.toml")]);

    let parts = [(Part::Policy, policy), (Part::Prompts, prompts), (Part::Config, settings)];
    Ok(parts.into_iter().flat_map(|(part, paths)| paths.into_iter().map(move |path| (part, path))).collect())
}
