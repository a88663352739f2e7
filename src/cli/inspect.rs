//! Commands that only look: at the settings, the sessions and the record.

use serde_json::{Value, json};

use super::{FAILURE, console};
use crate::config::Config;
use crate::config::tree::show_key;
use crate::digest;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::index::{self, Summary};
use crate::ledger::requests::Requests;
use crate::ledger::{self, Kind, verify};

pub fn settings(config: &Config, json: bool) -> Result<u8> {
    let resolved = config.resolved()?;
    if json {
        let entries =
            resolved.iter().map(|(key, leaf)| (show_key(key), json!({"value": leaf.value, "origin": leaf.origin})));
        console::json(&entries.collect::<Value>())?;
    } else {
        resolved.iter().try_for_each(|(key, leaf)| {
            console::line(&format!("{} = {}  # {}", show_key(key), leaf.value, leaf.origin))
        })?;
    }
    Ok(0)
}

/// The sessions that hold a conversation, the latest first.
pub fn conversations(home: &Home) -> Result<Vec<Summary>> {
    Ok(index::sessions(home)?.into_iter().filter(|session| session.source != super::confine::SOURCE).collect())
}

pub fn sessions(json: bool) -> Result<u8> {
    let sessions = conversations(&Home::locate()?)?;
    if json {
        console::json(&sessions)?;
    } else if sessions.is_empty() {
        console::note("There are no sessions yet.");
    } else {
        let row = |session: Summary| {
            [session.id, crate::text::head(&session.updated, 16).replace('T', " "), session.cwd, session.title]
        };
        let heading = ["SESSION", "LAST USED (UTC)", "FOLDER", "FIRST REQUEST"].map(String::from);
        console::table(&[heading].into_iter().chain(sessions.into_iter().map(row)).collect::<Vec<_>>())?;
    }
    Ok(0)
}

pub fn verify(session: Option<&str>, json: bool) -> Result<u8> {
    let home = Home::locate()?;
    // A whole id need not have a file: a missing one is exactly what must be reported.
    let find = |text: &str| if ledger::is_session_id(text) { Ok(text.to_owned()) } else { index::find(&home, text) };
    let report = verify::verify(&home, session.map(find).transpose()?.as_deref())?;
    let status = if report.ok { 0 } else { FAILURE };
    if json {
        return console::json(&report).map(|()| status);
    }
    let Some(owner) = &report.owner else { return console::line("There is no record yet.").map(|()| 0) };
    for chain in &report.chains {
        if let Some(problem) = &chain.problem {
            console::line(&format!(
                "FAILED {}: {problem}. Its first {} entries are sound.",
                chain.id, chain.sound_entries
            ))?;
        }
        chain.note.iter().try_for_each(|note| console::line(&format!("note: {} {note}", chain.id)))?;
    }
    let sessions = report.chains.len() - 1;
    let entries: u64 = report.chains.iter().map(|chain| chain.sound_entries).sum();
    let plural = if sessions == 1 { "" } else { "s" };
    match report.chains.iter().filter(|chain| !chain.ok).count() {
        0 => console::line(&format!(
            "OK: the catalog and {sessions} session{plural}, {entries} entries, under owner key {owner}"
        ))?,
        _ => console::error(
            &Error::new("the record does not verify")
                .hint("Keep a copy of the home as it is, and compare it with a backup."),
        ),
    }
    Ok(status)
}

pub fn request(session: Option<&str>, number: Option<u64>, json: bool) -> Result<u8> {
    let home = Home::locate()?;
    let id = match session {
        Some(prefix) => index::find(&home, prefix)?,
        None => conversations(&home)?.into_iter().next().ok_or_else(|| Error::new("there are no sessions yet"))?.id,
    };
    let (mut requests, mut recorded, mut total) = (Requests::default(), String::new(), 0);
    verify::read(&home, &id, |entry| {
        total += u64::from(entry.kind == Kind::Request);
        if entry.kind == Kind::Request && number.is_none_or(|number| total <= number) {
            entry.text("sha256").clone_into(&mut recorded);
            requests.replay(entry)?;
        }
        Ok(())
    })?;
    if total == 0 || number.is_some_and(|number| number > total) {
        return Err(
            Error::new(format!("session {id} has {total} requests")).hint("Choose another with --request or SESSION.")
        );
    }
    if digest::of(requests.body().as_bytes()) != recorded {
        return Err(
            Error::new("the rebuilt request does not have its recorded digest").hint("Run `interpreter audit verify`.")
        );
    }
    if json {
        console::json(
            &json!({"session": id, "request": requests.count(), "sha256": recorded, "body": requests.body()}),
        )?;
    } else {
        console::exact(requests.body())?;
    }
    Ok(0)
}
