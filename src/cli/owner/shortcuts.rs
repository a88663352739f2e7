//! `shortcuts`: keeping them, and running one through the gate with no model.

use std::path::PathBuf;
use std::time::Duration;

use super::new_text;
use crate::agent::keeping::Keeper;
use crate::agent::session::SHORTCUT;
use crate::cli::approver::Terminal;
use crate::cli::args::{Listing, Protection, Settings, Shared};
use crate::cli::confine::{self, Direct};
use crate::cli::{cancel_on_signals, console, load_config, streams};
use crate::config::Config;
use crate::config::hooks::Event;
use crate::config::settings::ApprovalPolicy;
use crate::error::{Error, Result};
use crate::extend::shortcuts::{self, Shortcut};
use crate::front;
use crate::gate::approval;
use crate::history::{By, History};
use crate::ledger::data;
use crate::sandbox::policy::{Choices, Mode, Policy};
use crate::sandbox::{self, Exit};
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them
    List(Listing),
    /// Print one's file
    Show {
        /// The shortcut's name
        name: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Run one, confined and on the record. `undo` takes it back
    Run(Box<Run>),
    /// Add one
    Add {
        /// What to call it
        name: String,
        /// A bash script, with "$1", "$2" and so on for its arguments
        script: String,
        /// What it does
        #[arg(long, value_name = "TEXT")]
        about: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Rewrite one in your editor
    Edit {
        /// The shortcut's name
        name: String,
        /// Take the text from this file, or from standard input for -
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Give one another name
    Rename {
        /// The shortcut's name
        name: String,
        /// What to call it
        new_name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Remove one. It is not learnt again
    Remove {
        /// The shortcut's name
        name: String,
        /// Accepted for scripts. Nothing is asked, since `history` can put it back
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Switch the learning of new ones on or off
    Learn {
        /// Whether to learn
        #[arg(value_parser = ["on", "off"])]
        state: String,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(clap::Args)]
pub struct Run {
    /// The shortcut's name
    name: String,
    /// Its "$1", "$2" and so on
    #[arg(allow_negative_numbers = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    protection: Protection,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(mut shared: Shared, command: Command) -> Result<u8> {
    let write = |config: &Config, name: &str, source: Option<&str>, command: &str| {
        History::of(config).write(&shortcuts::file(&config.home, name)?, source.map(str::as_bytes), By::owner(command))
    };
    match command {
        Command::Run(request) => return carry_out(shared, *request).await,
        Command::List(listing) => list(&load_config(&mut shared, listing.settings)?, listing.json),
        Command::Show { name, listing } => match load_config(&mut shared, listing.settings)? {
            config if listing.json => console::json(&Shortcut::load(&config, &name)?),
            config => console::exact(&shortcuts::source(&config, &name)?),
        },
        Command::Add { name, script, about, settings } => {
            let config = load_config(&mut shared, settings)?;
            require_free(&config, &name)?;
            let parsed = Shortcut::parse(&name, &script).map_err(|error| error.hint("Correct it."))?;
            let shortcut = Shortcut { about: about.unwrap_or(parsed.about), ..parsed };
            shortcut.save(&config, By::owner("shortcuts add"))?;
            console::line(&format!("Run it with: interpreter shortcuts run {}", shortcut.usage()))
        }
        Command::Edit { name, from, settings } => {
            let config = load_config(&mut shared, settings)?;
            let source = new_text(&config, from.as_deref(), "shortcut.sh", &shortcuts::source(&config, &name)?).await?;
            // Saved even with a mistake in it, so that no work is lost.
            write(&config, &name, Some(&source), "shortcuts edit")?;
            console::line(&format!("Changed: {}", Shortcut::parse(&name, &source)?.usage()))
        }
        Command::Rename { name, new_name, settings } => {
            let config = load_config(&mut shared, settings)?;
            let source = shortcuts::source(&config, &name)?;
            require_free(&config, &new_name)?;
            write(&config, &new_name, Some(&source), "shortcuts rename")?;
            write(&config, &name, None, "shortcuts rename")?;
            console::line(&format!("`{name}` is now `{new_name}`."))
        }
        Command::Remove { name, settings, .. } => {
            let config = load_config(&mut shared, settings)?;
            shortcuts::source(&config, &name)?;
            write(&config, &name, None, "shortcuts remove")?;
            console::line(&format!("Removed `{name}`."))
        }
        Command::Learn { state, settings } => {
            front::settings::save(
                &load_config(&mut shared, settings)?,
                "shortcuts learn",
                &[("shortcuts.learn", (state == "on").into())],
            )?;
            console::line(&format!("Learning is {state}."))
        }
    }
    .map(|()| 0)
}

fn require_free(config: &Config, name: &str) -> Result<()> {
    match shortcuts::file(&config.home, name)?.exists() || crate::tui::is_built_in_command(name) {
        true => Err(Error::new(format!("the name `{name}` is taken")).hint("Choose another.")),
        false => Ok(()),
    }
}

fn list(config: &Config, json: bool) -> Result<()> {
    let load =
        |name: String| Shortcut::load(config, &name).inspect_err(|error| console::warning(&error.to_string())).ok();
    let all: Vec<Shortcut> = shortcuts::names(&config.home).into_iter().filter_map(load).collect();
    if json {
        return console::json(&all);
    }
    if all.is_empty() {
        console::note("There are no shortcuts yet.");
        return Ok(());
    }
    let rows = all.iter().map(|it| [it.usage(), text::summary(&it.script, 60), text::summary(&it.about, 60)]);
    console::table(&[["SHORTCUT", "RUNS", "ABOUT"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())
}

async fn carry_out(mut shared: Shared, Run { name, arguments, protection, settings }: Run) -> Result<u8> {
    shared.protection.extend(protection);
    let config = load_config(&mut shared, settings)?;
    crate::supply::pin::enforce(&config, None)?;
    let script = Shortcut::load(&config, &name)?.filled(&arguments)?;
    let (cancel, mut relays) = (cancel_on_signals()?, streams::Relays::default());
    let asks = approval::policy(&config)? != ApprovalPolicy::Never;
    let approver = Terminal::if_present(&cancel).filter(|_| asks);
    let choices = Choices { attended: approver.is_some(), ..shared.protection.choices() };
    let policy = Policy::new(&config, choices)?;
    let hook_policy = (!config.controls.hooks.is_empty()).then(|| policy.for_hooks(&config, choices));
    let work = async {
        let mut direct = Direct::open_as(&config, policy, SHORTCUT, approver)?;
        hook_policy.map(|policy| direct.gate.add_hooks(&config, policy, "", cancel.clone())).transpose()?;
        let (record, mut keeper) = (direct.gate.record.clone(), Keeper::new(&config, &direct.gate.record, true));
        keeper.notice_outside_edits()?;
        keeper.begin_turn();
        record.append(&data::Command { text: &format!("/{name} {}", arguments.join(" ")) })?;
        let (ticket, script) = direct.gate.screen_shortcut(&script).await?;
        let permit = direct.admit(&ticket, sandbox::Command::shell(&script, config.cwd.clone())).await?;
        keeper.cover(&direct.gate.policy, &cancel).await?.iter().for_each(|notice| console::warning(notice));
        let exit = direct.run_permitted(permit, streams::own(&mut relays)?, Duration::MAX, &cancel).await?;
        direct.gate.fire_for_tool(Event::PostToolUse, &ticket, Some("")).await?;
        direct.gate.wait_for_background_hooks().await;
        let mut notices = [keeper.end_turn().await?.1, direct.notices, direct.gate.notices].concat();
        let was_hindered = exit != Exit::Code(0) && direct.gate.policy.mode == Mode::ReadOnly;
        notices.extend(was_hindered.then(|| "it ran read-only; to let it write here, add `-s workspace-write`".into()));
        record.checkpoint().map(|()| (exit, notices))
    };
    let (exit, notices) = front::forward::during(&config, work).await?;
    confine::conclude(&exit, &notices, relays)
}
