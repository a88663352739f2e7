//! Words for the state of servers, skills and plugins, and their switches.

use super::settings;
use crate::config::Config;
use crate::config::extensions::McpServer;
use crate::config::extensions::SkillSwitch;
use crate::config::plugins::{Plugin, State};
use crate::error::{Error, Result};
use crate::extend::mcp::oauth;
use crate::extend::mcp::pins::Catalog;
use crate::extend::skills::Skill;
use crate::text;
use std::path::PathBuf;
use toml_edit::{ArrayOfTables, Item, Table};

/// Its state and its rights.
pub fn describe_server(config: &Config, name: &str, server: &McpServer) -> String {
    let state = match Catalog::load(config, name, server) {
        _ if !server.enabled => "off".into(),
        _ if config.check_server(name, server).is_err() => "forbidden".into(),
        Ok(Some(catalog)) => text::count(catalog.tools.keys().filter(|tool| server.offers(tool)).count(), "tool"),
        Ok(None) => "not started yet".into(),
        Err(_) => "its pin is damaged".into(),
    };
    format!("{state}; {}{}", rights(server), if oauth::is_signed_in(config, name, server) { ", signed in" } else { "" })
}

/// Returns what to tell the owner.
pub fn switch_plugin(config: &Config, name: &str, on: bool) -> Result<String> {
    settings::save_items(config, "plugin", &[(vec!["plugins", name, "enabled"], on.into())])?;
    Ok(format!("`{name}` is {}.", if on { "on" } else { "off" }))
}

pub fn describe_plugin(plugin: &Plugin) -> &'static str {
    match plugin.state {
        State::On => "on",
        State::Off => "off",
        State::Forbidden => "forbidden",
        State::Changed(_) => "changed",
    }
}

/// Returns what to tell the owner.
pub fn switch_skill(config: &Config, name: &str, on: bool) -> Result<String> {
    let (origin, own) = (config.origin("skills.config"), config.home.root().join("config.toml"));
    let earlier = &config.settings.skills.config;
    if !earlier.is_empty() && origin.file != Some(own) {
        return Err(Error::new(format!("`skills.config` is set at {origin}")).hint("Change it there."));
    }
    let new = SkillSwitch { name: Some(name.into()), path: None, enabled: on };
    let table = |SkillSwitch { name, path, enabled }: &SkillSwitch| {
        let fields = [("name", name.as_deref()), ("path", path.as_deref().and_then(|path| path.to_str()))];
        let mut table: Table = fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        table["enabled"] = (*enabled).into();
        table
    };
    let tables: ArrayOfTables =
        earlier.iter().filter(|switch| switch.name != new.name).chain([&new]).map(table).collect();
    settings::save_items(config, "skills", &[(vec!["skills", "config"], Item::ArrayOfTables(tables))])?;
    Ok(format!("`{name}` is {}.", if on { "on" } else { "off" }))
}

pub fn describe_skill(skill: &Skill) -> &'static str {
    [(!skill.enabled, "off"), (!skill.implicit, "by name")].into_iter().find(|it| it.0).map_or("on", |it| it.1)
}

pub fn rights(server: &McpServer) -> String {
    let paths = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let grants = [
        ("has the profile", server.permissions.clone().unwrap_or_default()),
        ("also reads", paths(&server.read)),
        ("writes", paths(&server.write)),
        ("reaches", server.hosts.join(", ")),
    ];
    let grants: Vec<String> =
        grants.iter().filter(|it| !it.1.is_empty()).map(|(verb, what)| format!("{verb} {what}")).collect();
    match server.url {
        Some(_) => "over HTTP".into(),
        None if grants.is_empty() => "it only reads, with no network".into(),
        None => format!("it {}", grants.join("; ")),
    }
}
