//! `history`, `history show` and `history restore`.

use serde_json::json;

use super::{Asking, config_even_if_broken, remind_of_pin};
use crate::cli::args::{Listing, Shared};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::front::console;
use crate::history::{By, History, Version, credentials};
use crate::ledger::data::{Author, Change};
use crate::text;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Request {
    /// Only the files whose names hold this
    file: Option<String>,
    /// Show what each one changed
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what one change was
    Show {
        /// The change, as `history` numbers it
        number: usize,
        /// Print the whole file as it then was
        #[arg(long)]
        whole: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Put a file back as a change left it
    Restore {
        /// The change, as `history` numbers it
        number: usize,
        /// As it was before that change
        #[arg(long)]
        before: bool,
        #[command(flatten)]
        asking: Asking,
    },
}

pub fn run(mut shared: Shared, Request { file, diff, listing, command }: Request) -> Result<()> {
    let mut load = |settings| {
        let config = config_even_if_broken(&mut shared, settings)?;
        let history = History::of(&config);
        history.notice(&config.project.folders, By::OUTSIDE)?;
        history.versions().map(|versions| (config, history, versions))
    };
    match command {
        None => {
            let (_, history, mut versions) = load(listing.settings)?;
            versions.retain(|version| file.as_ref().is_none_or(|part| version.change.file.contains(part)));
            list(&history, &versions, diff, listing.json)
        }
        Some(Command::Show { number, whole, listing }) => {
            let (_, history, versions) = load(listing.settings)?;
            match numbered(&versions, number)? {
                version if listing.json => console::json(&with_difference(&history, version)?),
                version if whole => console::exact(&content(&history, version.change.sha256.as_deref())?),
                version => list(&history, std::slice::from_ref(version), true, false),
            }
        }
        Some(Command::Restore { number, before, asking }) => {
            let (config, _, versions) = load(asking.settings)?;
            let change = &numbered(&versions, number)?.change;
            let sha256 = if before { &change.before } else { &change.sha256 };
            let masked = versions.iter().any(|it| it.change.masked && it.change.sha256 == *sha256);
            restore(&config, &change.file, sha256.as_deref(), masked, (asking.yes, asking.json))
        }
    }
}

fn numbered(versions: &[Version], number: usize) -> Result<&Version> {
    let version = versions.iter().find(|version| version.number == number);
    version.ok_or_else(|| Error::new(format!("there is no change {number}")).hint("See `interpreter history`."))
}

fn content(history: &History, sha256: Option<&str>) -> Result<String> {
    sha256.map_or(Ok(String::new()), |sha256| history.content(sha256).map(|bytes| text::decode_lossy(&bytes)))
}

fn difference(history: &History, change: &Change) -> Result<String> {
    Ok(text::difference(&content(history, change.before.as_deref())?, &content(history, change.sha256.as_deref())?))
}

fn with_difference(history: &History, version: &Version) -> Result<serde_json::Value> {
    let mut fields = serde_json::to_value(version)?;
    fields["diff"] = json!(difference(history, &version.change).ok());
    Ok(fields)
}

fn list(history: &History, versions: &[Version], with_diffs: bool, json: bool) -> Result<()> {
    if json {
        return console::json(&versions.iter().map(|it| with_difference(history, it)).collect::<Result<Vec<_>>>()?);
    }
    if versions.is_empty() {
        console::note("No such file has been seen yet.");
        return Ok(());
    }
    let row = |Version { number, time, change }: &Version| {
        let session = change.session.as_deref().unwrap_or_default();
        let by = match change.by {
            Author::Owner => format!("you, with `{}`", change.command.as_deref().unwrap_or_default()),
            Author::Approval => format!("your approval in {session}"),
            Author::Action => format!("an action in {session}"),
            Author::Learning => format!("learnt in {session}"),
            Author::Outside => "an outside edit".into(),
            Author::Found => "unknown: first seen".into(),
        };
        let what = [(&change.before, "added"), (&change.sha256, "removed")].into_iter().find(|it| it.0.is_none());
        [
            number.to_string(),
            text::head(time, 16).replace('T', " "),
            what.map_or("changed", |it| it.1).into(),
            change.file.clone(),
            by,
        ]
    };
    if !with_diffs {
        let heading = ["#", "TIME (UTC)", "WHAT", "FILE", "BY"].map(String::from);
        return console::table(&[heading].into_iter().chain(versions.iter().map(row)).collect::<Vec<_>>());
    }
    versions.iter().try_for_each(|version| {
        console::table(&[row(version)])?;
        console::line(difference(history, &version.change).unwrap_or_else(|error| error.message().into()).trim_end())
    })
}

fn restore(config: &Config, file: &str, sha256: Option<&str>, masked: bool, (yes, json): (bool, bool)) -> Result<()> {
    let history = History::of(config);
    let (path, mut bytes) = (history.path(file), sha256.map(|sha256| history.content(sha256)).transpose()?);
    let present = text::read_start(&history.locate(&path)?, u64::MAX)?.unwrap_or_default();
    let shown = credentials::mask(file, &present, &config.redactor).unwrap_or_else(|| text::decode_lossy(&present));
    let old = text::decode_lossy(bytes.as_deref().unwrap_or_default());
    console::note(&format!("{}\n{}", path.display(), text::difference(&shown, &old).trim_end()));
    if masked {
        match credentials::reinstate(&old, &text::decode_lossy(&present)).filter(|_| file.ends_with(".toml")) {
            Some((text, dropped)) => {
                dropped.iter().for_each(|key| {
                    console::warning(&format!("`{key}` may be a credential and was not kept, so set it again"))
                });
                bytes = Some(text.into());
            }
            None => console::warning("a credential in that version was not kept, so put it back by hand"),
        }
    }
    console::confirm(if bytes.is_some() { "Put that version back?" } else { "Remove the file?" }, yes)?;
    #[cfg(unix)]
    let is_new_script = !path.exists() && old.starts_with("#!");
    history.write(&path, bytes.as_deref(), By::owner("history restore"))?;
    #[cfg(unix)]
    if is_new_script {
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    }
    remind_of_pin(config);
    if json {
        console::json(&json!({"file": file, "sha256": sha256}))
    } else {
        console::line(&format!("Restored {file}."))
    }
}
