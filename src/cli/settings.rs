//! `features`.

use serde_json::{Value, json};

use super::args::{Features, Shared};
use super::{console, load_config};
use crate::config::{Config, FEATURES};
use crate::error::Result;
use crate::front::settings::save;

/// The features that this version has, each with whether it is on at first. The other names are upstream's.
const PRESENT: [(&str, bool, &str); 6] = [
    ("hooks", true, "Run your own and the project's hooks"),
    ("memories", false, "Tell the model your memories, and let it propose more"),
    ("multi_agent", false, "Let the model start subagents"),
    ("plugins", true, "Use the plugins that you have added"),
    ("shell_tool", true, "Let the model run commands"),
    ("view_image", false, "Let the model look at image files"),
];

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
