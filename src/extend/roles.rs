//! The roles of subagents. A role can change what a subagent is told and take rights away, and can give none.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::config::Config;
use crate::config::settings::SandboxMode;
use crate::error::{Error, Result};
use crate::prompts::Prompts;
use crate::{home, os, text};

pub const DEFAULT: &str = "default";

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Role {
    name: Option<String>,
    pub description: String,
    pub developer_instructions: Option<String>,
    pub model: Option<String>,
    pub model_reasoning_effort: Option<String>,
    sandbox_mode: Option<SandboxMode>,
    #[serde(flatten)]
    ignored: BTreeMap<String, Value>,
}

impl Role {
    pub fn only_looks(&self) -> bool {
        self.sandbox_mode == Some(SandboxMode::ReadOnly)
    }

    fn read(config: &Config, path: &Path) -> Result<Self> {
        toml::from_str(&text::read_named_settings(path, config.settings.limits.config_bytes)?)
            .map_err(|cause| Error::new(format!("{}: {}", path.display(), cause.message())))
    }
}

/// Also returns what the owner must know.
pub fn all(config: &Config, prompts: &Prompts) -> (BTreeMap<String, Role>, Vec<String>) {
    let built_in =
        [(DEFAULT, None), ("explorer", Some(SandboxMode::ReadOnly)), ("worker", None)].map(|(name, sandbox_mode)| {
            (
                name.to_owned(),
                Role { description: prompts.get(&format!("role-{name}")).into(), sandbox_mode, ..Role::default() },
            )
        });
    let projects = config.project.folders.iter().filter(|_| config.project.is_trusted_as_is());
    let bases = [Path::new(os::SYSTEM_FOLDERS[1]), config.home.root()].map(Path::to_owned).into_iter();
    let mut found = Vec::new();
    for base in bases.chain(projects.map(|folder| folder.join(crate::config::project::FOLDER))) {
        let mut files: Vec<_> =
            std::fs::read_dir(base.join("agents")).into_iter().flatten().flatten().map(|it| it.path()).collect();
        files.retain(|path| path.extension().is_some_and(|ending| ending == "toml"));
        files.sort();
        found.extend(files.iter().map(|path| {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            Role::read(config, path).map(|role| (role.name.clone().unwrap_or(stem.into()), role))
        }));
    }
    for (name, table) in config.settings.agents.roles.iter().filter(|(_, table)| table.is_object()) {
        let origin = config.origin_of(&["agents", name, "config_file"]).file;
        let base = origin.as_deref().and_then(Path::parent).unwrap_or(&config.cwd);
        let role = table["config_file"].as_str().map(|file| Role::read(config, &home::resolve(file.as_ref(), base)));
        found.push(role.unwrap_or_else(|| Ok(Role::default())).map(|role| {
            (
                name.clone(),
                Role {
                    description: table["description"].as_str().map_or(role.description.clone(), Into::into),
                    ..role
                },
            )
        }));
    }
    let (mut roles, mut warnings) = (BTreeMap::from(built_in), Vec::new());
    for outcome in found {
        match outcome {
            Ok((name, role)) => {
                let ignored = role.ignored.keys().filter(|key| *key != "nickname_candidates");
                warnings.extend(ignored.map(|key| format!("the role `{name}` cannot set `{key}`")));
                roles.insert(name, role);
            }
            Err(error) => warnings.push(format!("a role is skipped: {error}")),
        }
    }
    (roles, warnings)
}
