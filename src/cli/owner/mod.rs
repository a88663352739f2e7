//! The commands with which the owner takes back, inspects, rewrites, moves and erases what the agent has.

mod custody;
mod history;
mod memory;
mod prompts;
mod shortcuts;
mod undo;

use std::io::Read;
use std::path::Path;

pub use self::undo::unified;
use super::args::{Settings, Shared};
use super::{console, editor, load_config};
use crate::config::managed::Managed;
use crate::config::{Config, Overrides};
use crate::error::{Context, Error, Result};
use crate::home::Home;
use crate::ledger::ephemeral;
use crate::sandbox::policy::{Choices, Policy};
use crate::supply::pin;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take back a turn: its files and its conversation
    Undo(undo::Undo),
    /// Take back an undo
    Redo(undo::Revise),
    /// Show what a turn changed
    Diff(undo::Diff),
    /// See every change to settings, rules and instructions, and put one back
    History(history::Request),
    /// See and rewrite every word that a model is sent
    #[command(subcommand)]
    Prompts(prompts::Command),
    /// What the model is told in every session
    #[command(subcommand)]
    Memory(memory::Command),
    /// Commands that run with no model
    #[command(subcommand)]
    Shortcuts(shortcuts::Command),
    /// Write the whole agent to one encrypted file
    Export(custody::Export),
    /// Take in an agent that was exported
    Import(custody::Import),
    /// Remove a session's text from everywhere
    Delete(custody::Delete),
    /// Remove the whole agent
    Erase(custody::Erase),
}

impl Command {
    fn revises(&self) -> bool {
        matches!(self, Self::Undo(undo::Undo { list: false, .. }) | Self::Redo(_))
    }
}

/// For a command that asks before it acts.
#[derive(clap::Args)]
pub struct Asking {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(shared: Shared, command: Command) -> Result<u8> {
    match command {
        Command::Undo(request) => undo::undo(shared, request),
        Command::Redo(request) => undo::redo(shared, request),
        Command::Diff(request) => undo::diff(shared, request),
        Command::History(request) => history::run(shared, request),
        Command::Prompts(command) => prompts::run(shared, command).await,
        Command::Memory(command) => memory::run(shared, command).await,
        Command::Shortcuts(command) => return shortcuts::run(shared, command).await,
        Command::Export(request) => custody::export(shared, request),
        Command::Import(request) => custody::import(shared, request),
        Command::Delete(request) => custody::delete(shared, request),
        Command::Erase(request) => custody::erase(shared, request),
    }
    .map(|()| 0)
}

/// Nothing may run on half an import. Half an undo concerns one session, so that is only reported.
pub fn finish_what_was_cut_off(next: Option<&Command>) -> Result<()> {
    let Ok(home) = Home::locate() else { return Ok(()) };
    if crate::custody::import::recover(&home)? {
        console::note("Finished an import that was cut off.");
    }
    match crate::agent::revision::recover(&home) {
        Ok(all) => {
            all.iter()
                .for_each(|id| console::note(&format!("Finished an undo or redo that was cut off in session {id}.")));
            // Whoever repeats a command that was cut off does not mean it to happen twice.
            if !all.is_empty() && next.is_some_and(Command::revises) {
                return Err(Error::new("nothing more was done").hint("To go a step further, run this again."));
            }
        }
        Err(error) => console::warning(&error.within("an undo or redo was cut off").to_string()),
    }
    if let Err(error) = erase_killed_ephemeral_sessions(&home) {
        console::warning(&error.within("an ephemeral session was cut off, and is not erased yet").to_string());
    }
    Ok(())
}

fn erase_killed_ephemeral_sessions(home: &Home) -> Result<()> {
    for id in ephemeral::marked(home) {
        if !Managed::load()?.require_record && ephemeral::erase_if_abandoned(home, &id)? {
            crate::sandbox::sweep(home);
            console::note(&format!("Erased the ephemeral session {id}, whose run was cut off."));
        }
    }
    Ok(())
}

/// For the commands that must work when the settings are what is wrong.
fn config_even_if_broken(shared: &mut Shared, settings: Settings) -> Result<Config> {
    load_config(shared, settings).or_else(|error| {
        let bare = Overrides { ignore_user_config: true, ignore_rules: true, ..Overrides::default() };
        let home = Home::locate()?;
        // Managed policy still applies, since it does not come from the home.
        let elsewhere = || {
            let empty = Home::at(home.cache().join("none"));
            let cwd = std::env::temp_dir().ancestors().last().map(Into::into);
            Config::load(empty, &Overrides { cwd, ..bare.clone() }).map(|config| config.with_home(home.clone()))
        };
        console::warning(error.message());
        Config::load(home.clone(), &bare).or_else(|_| elsewhere()).map_err(|_| error)
    })
}

/// The new text for `present`: from a file, from standard input for `-`, or else from the owner's editor.
async fn new_text(config: &Config, from: Option<&Path>, name: &str, present: &str) -> Result<String> {
    let limit = config.settings.limits.config_bytes;
    match from {
        Some(path) if path == Path::new("-") => {
            let mut bytes = Vec::new();
            std::io::stdin()
                .take(limit.saturating_add(1))
                .read_to_end(&mut bytes)
                .context("cannot read standard input")?;
            match bytes.len() as u64 > limit {
                true => Err(text::over_limit("standard input", limit, "limits.config_bytes")),
                false => text::decode(&bytes).context("cannot use standard input"),
            }
        }
        Some(path) => text::read_named_settings(path, limit),
        None => {
            editor::edit(&config.home, &Policy::new(config, Choices::default())?.program_path(), name, present).await
        }
    }
}

fn remind_of_pin(config: &Config) {
    if config.home.root().join(pin::FILE).exists() {
        console::warning("this install is pinned, and may not run until you have used `interpreter pin` again");
    }
}
