//! `prompts`: the templates for every word that a model is sent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{new_text, remind_of_pin};
use crate::cli::args::{Listing, Settings, Shared};
use crate::cli::{console, load_config};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::history::{By, History};
use crate::prompts::Prompts;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the templates
    List(Listing),
    /// Print one as it is now
    Show {
        /// One of `prompts list`
        name: String,
        /// As it is built in
        #[arg(long)]
        built_in: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Rewrite one in your editor
    Edit {
        /// One of `prompts list`
        name: String,
        /// Take the text from this file, or from standard input for -
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Switch some off, so that nothing is sent in their place
    Off(Several),
    /// Go back to the built-in wording
    Reset(Several),
}

#[derive(clap::Args)]
pub struct Several {
    /// Any of `prompts list`
    #[arg(required_unless_present = "all")]
    names: Vec<String>,
    /// Every template
    #[arg(long, conflicts_with = "names")]
    all: bool,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(mut shared: Shared, command: Command) -> Result<()> {
    let usual = Prompts::built_in()?;
    let known = |name: &str| match usual.all().get(name) {
        Some(text) => Ok((*text).to_owned()),
        None => {
            let near = text::nearest(name, usual.all().into_keys());
            let hint = near.map_or("See `interpreter prompts list`.".into(), |near| format!("Did you mean `{near}`?"));
            Err(Error::new(format!("there is no template `{}`", text::summary(name, 80))).hint(hint))
        }
    };
    let switches_off = matches!(command, Command::Off(_));
    match command {
        Command::List(listing) => {
            list(&Prompts::load(&load_config(&mut shared, listing.settings)?)?, &usual, listing.json)
        }
        Command::Show { name, built_in, listing } => {
            let (original, prompts) = (known(&name)?, Prompts::load(&load_config(&mut shared, listing.settings)?)?);
            let text = if built_in { &original } else { prompts.get(&name) };
            if listing.json {
                console::json(&describe(&name, text, &original))
            } else {
                console::exact(&format!("{text}\n"))
            }
        }
        Command::Edit { name, from, settings } => {
            let (original, config) = (known(&name)?, load_config(&mut shared, settings)?);
            let present = format!("{}\n", Prompts::load(&config)?.get(&name));
            let text = new_text(&config, from.as_deref(), &format!("{name}.md"), &present).await?;
            if text.trim_end() == present.trim_end() {
                return console::line("Nothing was changed.");
            }
            for slot in slots(&original).difference(&slots(&text)) {
                console::warning(&format!("without {{{slot}}}, the model is not told what stood there"));
            }
            save(&config, &name, Some(&text), "prompts edit")?;
            remind_of_pin(&config);
            console::line(&format!("Replaced `{name}`."))
        }
        Command::Off(Several { mut names, all, settings }) | Command::Reset(Several { mut names, all, settings }) => {
            let config = load_config(&mut shared, settings)?;
            names.iter().try_for_each(|name| known(name).map(drop))?;
            names.extend(usual.all().into_keys().filter(|_| all).map(String::from));
            let (text, command) = if switches_off { (Some(""), "prompts off") } else { (None, "prompts reset") };
            names.iter().try_for_each(|name| save(&config, name, text, command))?;
            remind_of_pin(&config);
            console::line(&format!(
                "{} {}.",
                if switches_off { "Switched off" } else { "Reset" },
                text::count(names.len(), "template")
            ))
        }
    }
}

fn save(config: &Config, name: &str, text: Option<&str>, command: &str) -> Result<()> {
    let settings = &config.settings;
    let overriding = match name {
        "system" | "small-system" => settings.model_instructions_file.as_ref().map(|_| "model_instructions_file"),
        "compact" => settings.compact_prompt.as_ref().map(|_| "compact_prompt"),
        _ => None,
    };
    overriding
        .into_iter()
        .for_each(|key| console::warning(&format!("`{key}` is set, and is used in place of `{name}`")));
    History::of(config).write(
        &config.home.prompts().join(format!("{name}.md")),
        text.map(str::as_bytes),
        By::owner(command),
    )
}

/// The names between braces, for which something is filled in.
fn slots(template: &str) -> BTreeSet<&str> {
    let names = template.split('{').skip(1).filter_map(|part| Some(part.split_once('}')?.0));
    names
        .filter(|name| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase()) && template.len() < 4096)
        .collect()
}

fn state(text: &str, original: &str) -> &'static str {
    [(text == original, "built-in"), (text.is_empty(), "off")].into_iter().find(|it| it.0).map_or("replaced", |it| it.1)
}

fn describe(name: &str, text: &str, original: &str) -> Value {
    json!({"name": name, "state": state(text, original), "slots": slots(original), "text": text})
}

fn list(prompts: &Prompts, usual: &Prompts, json: bool) -> Result<()> {
    let all = prompts.all().into_iter();
    if json {
        return console::json(&all.map(|(name, text)| describe(name, text, usual.get(name))).collect::<Value>());
    }
    let rows = all.map(|(name, text)| [name.into(), state(text, usual.get(name)).into(), text::summary(text, 60)]);
    console::table(
        &[["TEMPLATE", "STATE", "STARTS WITH"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>(),
    )
}
