//! Saves a setting that the owner has chosen.

use std::path::PathBuf;

use toml_edit::Item;

use crate::config::{self, Config};
use crate::error::{Error, Result};
use crate::history::{By, History};
use crate::ledger::{catalog, data};
use crate::supply::pin;

/// Records the change, makes it in `config.toml`, and returns that file.
pub fn save(config: &Config, command: &str, values: &[(&str, toml_edit::Value)]) -> Result<PathBuf> {
    let items = values.iter().map(|(key, value)| (key.split('.').collect(), Item::Value(value.clone())));
    save_items(config, command, &items.collect::<Vec<_>>())
}

/// A table may hold a credential, so the record has only its key.
pub fn save_items(config: &Config, command: &str, items: &[(Vec<&str>, Item)]) -> Result<PathBuf> {
    require_no_pin(config)?;
    let (path, source) = config::edit::with_items(&config.home, items)?;
    for (key, item) in items {
        let value = item.as_value().map_or(item.type_name().into(), ToString::to_string);
        catalog::add(&config.home, &data::SettingChange { key: &key.join("."), value: &value })?;
    }
    History::of(config).write(&path, Some(source.as_bytes()), By::owner(command)).map(|()| path)
}

pub fn require_no_pin(config: &Config) -> Result<()> {
    match config.home.root().join(pin::FILE).exists() {
        true => Err(Error::new("this install is pinned to its config, so nothing was saved")
            .hint("Change config.toml yourself, and run `interpreter pin` again.")),
        false => Ok(()),
    }
}
