//! `features`, and saving a setting that the owner has chosen.

use std::path::PathBuf;

use serde_json::{Value, json};
use toml_edit::Item;

use super::args::{Features, Shared};
use super::{console, load_config};
use crate::config::{self, Config, FEATURES};
use crate::error::{Error, Result};
use crate::history::{By, History};
use crate::ledger::{catalog, data};
use crate::supply::pin;

/// The features that this version has, each with whether it is on at first. The other names are upstream's.
const PRESENT: [(&str, bool, &str); 6] = [
    ("hooks", true, "Run your own and the project's hooks"),
    ("memories", false, "Tell the model your memories, and let it propose more"),
    ("multi_agent", false, "Let the model start subagents"),
    ("plugins", true, "Use the plugins that you have added"),
    ("shell_tool", true, "Let the model run commands"),
    ("view_image", false, "Let the model look at image files"),
];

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

pub fn features(mut shared: Shared, command: Features) -> Result<u8> {
    let (name, on, settings) = match command {
        Features::List(listing) => return list(&load_config(&mut shared, listing.settings)?, listing.json).map(|()| 0),
        Features::Enable { name, settings } => (name, true, settings),
        Features::Disable { name, settings } => (name, false, settings),
    };
    // Loading with it refuses a name that is unknown, and shows whether an administrator has the last word.
    if on { &mut shared.settings.enable } else { &mut shared.settings.disable }.push(name.clone());
    let config = load_config(&mut shared, settings)?;
    if config.settings.features.get(&name) != Some(&Value::Bool(on)) {
        return Err(config.managed.refusal(format_args!("changing `{name}`"), "features"));
    }
    let path = save(&config, "features", &[(&format!("features.{name}"), on.into())])?;
    console::line(&format!("`{name}` is {} in {}.", if on { "on" } else { "off" }, path.display())).map(|()| 0)
}

fn list(config: &Config, json: bool) -> Result<()> {
    let described = FEATURES.iter().map(|name| {
        let present = PRESENT.into_iter().find(|(present, ..)| present == name);
        let on = config.settings.features.get(*name).and_then(Value::as_bool);
        (*name, on.unwrap_or(present.is_some_and(|(_, on, _)| on)), present.map(|(.., effect)| effect))
    });
    if json {
        return console::json(
            &described
                .map(|(name, on, effect)| json!({"name": name, "enabled": on, "effect": effect}))
                .collect::<Value>(),
        );
    }
    let rows = described
        .map(|(name, on, effect)| [name, if on { "on" } else { "off" }, effect.unwrap_or("None in this version")]);
    console::table(
        &[["FEATURE", "STATE", "EFFECT"]].into_iter().chain(rows).map(|row| row.map(String::from)).collect::<Vec<_>>(),
    )
}
