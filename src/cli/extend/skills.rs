//! `skills`.

use crate::cli::args::{Listing, Settings, Shared};
use crate::cli::{console, load_config};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::extend::skills::{self, Skill};
use crate::front::extensions::{describe_skill, switch_skill};
use crate::sandbox::policy::Policy;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List those that apply here
    List(Listing),
    /// Print one's instructions
    Show(Named),
    /// Switch one on
    Enable(Named),
    /// Switch one off
    Disable(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The skill's name
    name: String,
    #[command(flatten)]
    settings: Settings,
}

fn all(config: &Config) -> Result<Vec<Skill>> {
    let (skills, warnings) = skills::all(config, &Policy::new(config, Default::default())?);
    warnings.iter().for_each(|warning| console::warning(warning));
    Ok(skills)
}

pub fn run(mut shared: Shared, command: Command) -> Result<()> {
    let (Named { name, settings }, on) = match command {
        Command::List(listing) => return list(&all(&load_config(&mut shared, listing.settings)?)?, listing.json),
        Command::Show(named) => (named, None),
        Command::Enable(named) => (named, Some(true)),
        Command::Disable(named) => (named, Some(false)),
    };
    let config = load_config(&mut shared, settings)?;
    let missing = || Error::new(format!("there is no skill `{name}`")).hint("See `interpreter skills list`.");
    let skill = all(&config)?.into_iter().find(|skill| skill.name == name).ok_or_else(missing)?;
    console::line(&on.map_or(Ok(skill.body), |on| switch_skill(&config, &name, on))?)
}

fn list(skills: &[Skill], json: bool) -> Result<()> {
    if json {
        return console::json(&skills);
    }
    if skills.is_empty() {
        console::note("There are no skills. One is a folder with a SKILL.md, in .agents/skills or ~/.agents/skills.");
        return Ok(());
    }
    let rows = skills.iter().map(|it| {
        [it.name.clone(), describe_skill(it).into(), text::summary(&it.description, 50), it.path.display().to_string()]
    });
    console::table(&[["SKILL", "STATE", "ABOUT", "FILE"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())
}
