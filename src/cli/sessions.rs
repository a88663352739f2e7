//! `sessions`, `archive` and `unarchive`.

use std::path::PathBuf;

use super::args::{Sessions, SessionsCommand, Shared};
use super::{FAILURE, console, load_config};
use crate::agent::{rollout, session};
use crate::config::Config;
use crate::error::Result;
use crate::front;
use crate::front::sessions::{find, not_imported, title};
use crate::home::Home;
use crate::ledger::data::Label;
use crate::ledger::index::Summary;
use crate::text;

pub fn run(mut shared: Shared, Sessions { archived, listing, command }: Sessions) -> Result<u8> {
    shared.settings.extend(listing.settings);
    match command {
        None => list(&Home::locate()?, archived, listing.json).map(|()| 0),
        Some(SessionsCommand::Import { files, settings }) => import(&load_config(&mut shared, settings)?, files),
    }
}

fn list(home: &Home, archived: bool, json: bool) -> Result<()> {
    let mut sessions = front::inspect::conversations(home)?;
    let (waiting, all) = (not_imported(home, &sessions).len(), sessions.len());
    sessions.retain(|session| session.archived == archived);
    if json {
        return console::json(&sessions);
    }
    let others = all - sessions.len();
    if sessions.is_empty() {
        console::note(if archived { "No session is archived." } else { "There are no sessions yet." });
    } else {
        let row = |session: Summary| {
            let title = title(&session) + if session.imported_from.is_some() { " (imported)" } else { "" };
            [session.id, text::head(&session.updated, 16).replace('T', " "), session.cwd, title]
        };
        let heading = ["SESSION", "LAST USED (UTC)", "FOLDER", "NAME OR FIRST REQUEST"].map(String::from);
        console::table(&[heading].into_iter().chain(sessions.into_iter().map(row)).collect::<Vec<_>>())?;
    }
    if others > 0 && !archived {
        console::note(&format!("--archived lists {others} more."));
    }
    if waiting > 0 {
        console::note(&format!(
            "`interpreter sessions import` copies in {} of upstream's.",
            text::count(waiting, "session")
        ));
    }
    Ok(())
}

/// One file that cannot be read does not keep the others out.
fn import(config: &Config, named: Vec<PathBuf>) -> Result<u8> {
    let mut files: Vec<(PathBuf, bool)> = named.into_iter().map(|file| (file, false)).collect();
    if files.is_empty() {
        let waiting = not_imported(&config.home, &front::inspect::conversations(&config.home)?);
        files.extend(waiting.into_iter().map(|found| (found.file, found.archived)));
    }
    if files.is_empty() {
        console::note("There is nothing new to import.");
    }
    let mut status = 0;
    for (file, archived) in files {
        match rollout::import(config, &std::path::absolute(&file)?, archived) {
            Ok((id, warnings)) => {
                warnings.iter().for_each(|warning| console::warning(warning));
                console::line(&format!("{id}  {}", file.display()))?;
            }
            Err(error) => {
                console::error(&error);
                status = FAILURE;
            }
        }
    }
    Ok(status)
}

pub fn archive(config: &Config, name: &str, archived: bool) -> Result<u8> {
    let (session, _) = find(config, name)?;
    if session.archived != archived {
        session::label(config, &session.id, &Label { archived: Some(archived), ..Label::default() })?;
    }
    console::line(&format!("{} {}", if archived { "Archived" } else { "Took back" }, session.id)).map(|()| 0)
}
