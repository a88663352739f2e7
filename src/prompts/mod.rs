//! Named templates for every word that a model is sent and the user did not type.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::{Display, Write};

use crate::config::Config;
use crate::config::harness::Harness;
use crate::error::{Error, Result};
use crate::{platform, text};

/// They use GNU's programs, so other systems go without.
#[cfg(not(target_os = "linux"))]
const RECIPES: &str = "";
#[cfg(target_os = "linux")]
const RECIPES: &str = concat!(
    include_str!("recipes/files.toml"),
    include_str!("recipes/archives.toml"),
    include_str!("recipes/git.toml"),
    include_str!("recipes/system.toml"),
    include_str!("recipes/text.toml"),
    include_str!("recipes/tables.toml"),
    include_str!("recipes/json.toml"),
    include_str!("recipes/code.toml"),
    include_str!("recipes/families.toml"),
);

pub type Values<'a> = &'a [(&'a str, &'a dyn Display)];

/// The recipes are long and few runs need them, so they are not copied.
type Templates = HashMap<String, Cow<'static, str>>;

#[derive(Debug, Clone)]
pub struct Prompts(Templates);

/// The templates that models with tool calls meet.
fn for_tool_calls(templates: &mut Templates) -> impl Iterator<Item = &mut String> {
    templates.iter_mut().filter(|(name, _)| !name.starts_with("small-")).map(|(_, template)| template.to_mut())
}

impl Prompts {
    pub fn built_in() -> Result<Self> {
        let mut templates: Templates = text::built_in(include_str!("templates.toml"))?;
        templates.extend(text::built_in::<Templates>(include_str!("wires.toml"))?);
        templates.extend(text::built_in::<Templates>(include_str!("terminal.toml"))?);
        templates.extend(text::built_in::<Templates>(include_str!("extensions.toml"))?);
        templates.extend(text::built_in::<Templates>(include_str!("capabilities.toml"))?);
        let for_system = match std::env::consts::OS {
            "macos" => include_str!("macos.toml"),
            "windows" => include_str!("windows.toml"),
            _ => "",
        };
        templates.extend(text::built_in::<Templates>(for_system)?);
        templates.insert("small-recipes".into(), RECIPES.into());
        if cfg!(windows) {
            templates.values_mut().for_each(|template| *template = template.replace("bash", "PowerShell").into());
        }
        Ok(Self(templates))
    }

    /// The built-in templates under the owner's replacements.
    pub fn load(config: &Config) -> Result<Self> {
        let Self(mut templates) = Self::built_in()?;
        if let Some(shell) = config.settings.shell.as_deref().filter(|_| !cfg!(windows)) {
            let name =
                if platform::is_powershell(shell) { "PowerShell" } else { shell.rsplit('/').next().unwrap_or(shell) };
            for_tool_calls(&mut templates).for_each(|template| *template = template.replace("bash", name));
        }
        if let Some(harness) = Harness::chosen(config)? {
            // `shell` and `computer` are plain words too, so only names with an underscore are replaced.
            for tool in harness.tools.iter().filter(|tool| tool.action.contains('_')) {
                for_tool_calls(&mut templates)
                    .for_each(|template| *template = template.replace(&tool.action, &tool.name));
            }
            if let Some((system, prompt)) = templates.get_mut("system").zip(harness.prompt.as_ref()) {
                *system = prompt.trim().replace("{rules}", system).into();
            }
        }
        let limit = config.settings.limits.config_bytes;
        for path in std::fs::read_dir(config.home.prompts()).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md"));
            if let Some(template) = name.and_then(|name| templates.get_mut(name)) {
                text::without_blank_edges(&text::read_settings(&path, limit)?.unwrap_or_default())
                    .trim_end()
                    .clone_into(template.to_mut());
            }
        }
        if let Some(path) = &config.settings.model_instructions_file {
            let replacement = text::read_settings(path, limit)?.ok_or_else(|| {
                let origin = config.origin("model_instructions_file");
                Error::new(format!("{origin}: `model_instructions_file`: {} does not exist", path.display()))
                    .hint("Create the file or remove the setting.")
            })?;
            let replacement = text::without_blank_edges(&replacement).trim_end();
            templates.extend(["system", "small-system"].map(|name| (name.into(), replacement.to_owned().into())));
        }
        templates.extend(config.settings.compact_prompt.clone().map(|prompt| ("compact".into(), prompt.into())));
        Ok(Self(templates))
    }

    pub fn replace_system(&mut self, text: &str) {
        self.0.extend(["system", "small-system"].map(|name| (name.into(), text.to_owned().into())));
    }

    /// Ends the template `name` with the template `more`, unless the owner has switched either off.
    pub fn extend(&mut self, name: &str, more: &str) {
        let more = self.get(more).to_owned();
        if let Some(template) = self.0.get_mut(name).filter(|template| !template.is_empty() && !more.is_empty()) {
            template.to_mut().extend(["\n", &more]);
        }
    }

    /// Each name with its text, in order.
    pub fn all(&self) -> BTreeMap<&str, &str> {
        self.0.iter().map(|(name, text)| (name.as_str(), text.as_ref())).collect()
    }

    pub fn get(&self, name: &str) -> &str {
        debug_assert!(self.0.contains_key(name), "no template is named {name}");
        self.0.get(name).map_or("", Cow::as_ref)
    }

    /// Fills each `{name}` in one pass, so that a value is never read as a template.
    pub fn fill(&self, name: &str, values: Values<'_>) -> String {
        let mut parts = self.get(name).split('{');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let slot =
                part.split_once('}').and_then(|(name, rest)| Some((values.iter().find(|v| v.0 == name)?.1, rest)));
            let _ = match slot {
                Some((value, rest)) => write!(filled, "{value}{rest}"),
                None => write!(filled, "{{{part}"),
            };
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_never_expanded() {
        let filled = Prompts::built_in().unwrap().fill("stdin", &[("prompt", &"{text}"), ("text", &"{prompt} {")]);
        assert_eq!(filled, "{text}\n\n<stdin>\n{prompt} {\n</stdin>");
    }
}
