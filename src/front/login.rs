//! Where a provider's key is saved: OpenAI's in upstream's `auth.json`, any other in the home's `.env`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::config::settings::CredentialStore;
use crate::config::{Config, secrets};
use crate::error::{Context, Error, Result};
use crate::home::durable;
use crate::ledger::{catalog, data};
use crate::model::choice::OPENAI;
use crate::model::keyring;
use crate::paths::real_path;
use crate::text;

pub const OPENAI_KEY: &str = "OPENAI_API_KEY";

/// Where one provider's key is kept, if not in the keyring.
pub struct Place {
    /// The keyring's name for it.
    pub provider: String,
    pub variable: String,
    pub file: PathBuf,
    pub is_json: bool,
}

impl Place {
    pub fn of(config: &Config, id: &str) -> Result<Self> {
        let provider =
            config.provider(id)?.filter(|provider| provider.env_key.is_some() || provider.requires_openai_auth);
        let provider = provider.ok_or_else(|| {
            Error::new(format!("`{id}` is not a provider that takes a key")).hint("See `interpreter models providers`.")
        })?;
        let root = config.home.root();
        Ok(match provider.env_key {
            Some(variable) => Self { provider: id.into(), variable, file: root.join(".env"), is_json: false },
            None => Self {
                provider: OPENAI.into(),
                variable: OPENAI_KEY.into(),
                file: root.join("auth.json"),
                is_json: true,
            },
        })
    }

    pub fn source(&self) -> Result<String> {
        Ok(text::read_settings(&self.file, u64::MAX)?.unwrap_or_default())
    }

    pub fn sets_it(&self, line: &str) -> bool {
        line.split_once('=').is_some_and(|(name, _)| name.trim().trim_start_matches("export ").trim() == self.variable)
    }

    pub fn holds_a_key(&self) -> Result<bool> {
        match self.is_json {
            true => Ok(secrets::saved_openai_key(&self.file, u64::MAX)?.is_some()),
            false => Ok(self.source()?.lines().any(|line| self.sets_it(line))),
        }
    }

    /// All else in the file stays.
    pub fn write(&self, key: Option<&str>) -> Result<()> {
        let source = self.source()?;
        let content: String = if self.is_json {
            let mut fields: serde_json::Map<String, Value> = serde_json::from_str(&source).unwrap_or_default();
            fields.retain(|name, value| {
                name != OPENAI_KEY && !(name == "auth_mode" && (key.is_some() || value == "apikey"))
            });
            fields.extend(
                key.into_iter()
                    .flat_map(|key| [("auth_mode".into(), json!("apikey")), (OPENAI_KEY.into(), json!(key))]),
            );
            if fields.is_empty() { String::new() } else { format!("{:#}\n", Value::Object(fields)) }
        } else {
            let others = source.lines().filter(|line| !self.sets_it(line)).map(|line| format!("{line}\n"));
            others.chain(key.map(|key| format!("{}='{key}'\n", self.variable))).collect()
        };
        match content.is_empty() && !self.file.is_symlink() {
            true => std::fs::remove_file(&self.file).at("remove", &self.file),
            false if content.is_empty() && self.is_json => durable::write(&real_path(&self.file), b"{}\n"),
            false => durable::write(&real_path(&self.file), content.as_bytes()),
        }
    }

    pub fn record(&self, config: &Config, change: &str) -> Result<()> {
        catalog::add(&config.home, &data::SettingChange { key: &format!("login.{}", self.provider), value: change })
    }
}

/// Removes the saved key, and returns what to tell the user.
pub fn forget(config: &Config, provider: &str) -> Result<String> {
    let place = Place::of(config, provider)?;
    let in_file = place.holds_a_key()?;
    let mut said = format!("No key is saved for {}.", place.provider);
    let in_keyring = match config.settings.cli_auth_credentials_store {
        CredentialStore::Keyring if !in_file => keyring::look_up(config, &place.provider)?,
        _ => keyring::find(config, &place.provider),
    };
    if in_file || in_keyring.is_some() {
        place.record(config, "removed")?;
        in_keyring.map(|_| keyring::remove(config, &place.provider)).transpose()?;
        in_file.then(|| place.write(None)).transpose()?;
        said = format!("Removed the key for {}.", place.provider);
    }
    let names = if place.is_json { &secrets::OPENAI_KEY_VARIABLES[..] } else { &[&*place.variable] };
    for name in names {
        if std::env::var_os(name).is_some() {
            said += &format!(" {name} is still set in your environment.");
        } else if place.is_json && config.variables.get(name).is_some() {
            said += &format!(" {name} is still set in {}.", config.home.root().join(".env").display());
        }
    }
    Ok(said)
}
