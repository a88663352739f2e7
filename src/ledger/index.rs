//! The SQLite index. The record is the truth: rows are refreshed from it, and a bad index is rebuilt.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params, params_from_iter};
use serde::Serialize;

use super::entry::{Entry, Kind};
use super::{catalog_map, is_session_id, session_files};
use crate::error::{Context, Error, Result};
use crate::home::Home;
use crate::os;
use crate::text;

/// Stored as `user_version`. An index of any other version is rebuilt.
const VERSION: u32 = 4;

pub const SCHEMA: &str = include_str!("index.sql");
const LATEST_FIRST: &str = "SELECT * FROM sessions ORDER BY updated DESC, id DESC";

#[derive(Debug, Clone, Default, Serialize)]
pub struct Summary {
    pub id: String,
    /// The command that started it.
    pub source: String,
    pub started: String,
    pub updated: String,
    pub cwd: String,
    pub provider: String,
    pub model: String,
    pub title: String,
    pub name: Option<String>,
    pub archived: bool,
    /// Upstream's id for it.
    pub imported_from: Option<String>,
}

/// Every session, the most recently used first.
pub fn sessions(home: &Home) -> Result<Vec<Summary>> {
    if !home.sessions().exists() {
        return Ok(Vec::new());
    }
    let ids = session_files(home)?;
    query(home, |database| {
        refresh(database, home, ids.iter().map(String::as_str).filter(|id| is_session_id(id)))?;
        database.prepare(LATEST_FIRST)?.query_map([], summary)?.collect()
    })
}

/// The most recently used session that `suits`. The catalog says which have changed, so the others are not looked at.
pub fn latest(home: &Home, suits: impl Fn(&Summary) -> bool) -> Result<Option<Summary>> {
    first_of(home, LATEST_FIRST, &[], suits)
}

pub fn with_id(home: &Home, id: &str) -> Result<Option<Summary>> {
    first_of(home, "SELECT * FROM sessions WHERE id = ?1", &[id], |session| session.id == id)
}

fn first_of(home: &Home, rows: &str, values: &[&str], suits: impl Fn(&Summary) -> bool) -> Result<Option<Summary>> {
    if !home.sessions().exists() {
        return Ok(None);
    }
    let found = query(home, |database| {
        follow_catalog(database, home)?;
        let mut rows = database.prepare(rows)?;
        let mut rows = rows.query_map(params_from_iter(values), |row| Ok((summary(row)?, row.get("bytes")?)))?;
        rows.find(|row| row.as_ref().map_or(true, |(session, _)| suits(session))).transpose()
    })?;
    match found {
        Some((session, bytes)) if length(home, &session.id) == Some(bytes) => Ok(Some(session)),
        // A crash can keep a write out of the catalog, and files can be moved by hand.
        _ => Ok(sessions(home)?.into_iter().find(suits)),
    }
}

/// Where the catalog has the keys and this session's heads: each line's start and length.
pub(super) fn places(home: &Home, id: &str) -> Result<Vec<(u64, u64)>> {
    query(home, |database| follow_catalog(database, home).and_then(|()| catalog_map::places(database, id)))
}

/// A map made while the catalog was damaged must not outlast the repair.
pub(super) fn forget_places(home: &Home) {
    drop(query(home, |database| catalog_map::clear(database)));
}

fn follow_catalog(database: &mut Connection, home: &Home) -> rusqlite::Result<()> {
    let batch = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for id in catalog_map::extend(&batch, home)?.iter().filter(|id| is_session_id(id)) {
        let indexed = batch.query_row("SELECT bytes FROM sessions WHERE id = ?1", [id], |row| row.get(0)).optional()?;
        match length(home, id) {
            None => forget_session(&batch, id)?,
            now if now != indexed => store(&batch, home, id)?,
            _ => {}
        }
    }
    batch.commit()
}

/// `work` brings up to date what it reads. If the index is damaged, it is run again on an empty one.
pub fn query<T>(home: &Home, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
    // A home that cannot be written can still be read.
    let may_write = !home.is_evidence && !super::export::is_export(home);
    let on_disk = may_write.then(|| with_index(home, &work).ok()).flatten();
    on_disk.map_or_else(|| Ok(work(&mut prepare(Connection::open_in_memory()?)?)?), Ok)
}

/// The full id of the session that `prefix` begins.
pub fn find(home: &Home, prefix: &str) -> Result<String> {
    let prefix = prefix.to_ascii_lowercase();
    if is_session_id(&prefix) && home.session(&prefix).exists() {
        return Ok(prefix);
    }
    let mut found = session_files(home)?.into_iter().filter(|id| !prefix.is_empty() && id.starts_with(&prefix));
    let problem = match (found.next(), found.next()) {
        (Some(id), None) => return Ok(id),
        (None, _) => format!("there is no session `{prefix}`"),
        (Some(_), Some(_)) => format!("several sessions start with `{prefix}`"),
    };
    Err(Error::new(problem).hint("List them with `interpreter sessions`."))
}

/// Brings one session's row up to date.
pub fn update(home: &Home, id: &str) -> Result<()> {
    with_index(home, |database| {
        store(database, home, id)?;
        follow_catalog(database, home)?;
        // The clock has been set back since these were used, and they must not pass for the latest.
        let before_it = "SELECT strftime('%Y-%m-%dT%H:%M:%fZ', updated, '-1 second') FROM sessions WHERE id = ?1";
        let change = format!("UPDATE sessions SET updated = ({before_it}) WHERE updated > ?2 AND id != ?1");
        database.execute(&change, params![id, super::now()]).map(drop)
    })
}

pub fn forget(home: &Home, id: &str) -> Result<()> {
    with_index(home, |database| forget_entries(database, id).and_then(|()| forget_session(database, id)))
}

fn forget_session(database: &Connection, id: &str) -> rusqlite::Result<()> {
    database.execute("DELETE FROM sessions WHERE id = ?1", [id]).map(drop)
}

pub fn forget_entries(database: &Connection, chain: &str) -> rusqlite::Result<()> {
    database.execute("DELETE FROM indexed WHERE session = ?1", [chain])?;
    database.execute("DELETE FROM entries WHERE session = ?1", [chain]).map(drop)
}

fn with_index<T>(home: &Home, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
    let path = home.index();
    let attempt = || {
        // SQLite would create it readable by everyone.
        let _ = os::private_file().write(true).create_new(true).open(&path);
        work(&mut prepare(Connection::open(&path)?)?)
    };
    let is_busy = |cause: &rusqlite::Error| cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    match attempt() {
        Err(cause) if !is_busy(&cause) && fs::remove_file(&path).is_ok() => attempt(),
        other => other,
    }
    .at("update", &path)
}

fn prepare(database: Connection) -> rusqlite::Result<Connection> {
    database.busy_timeout(Duration::from_secs(5))?;
    // Losing the index loses nothing, and an erased title must not linger in a free page or a journal.
    database.execute_batch("PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; PRAGMA journal_mode = MEMORY")?;
    match database.pragma_query_value(None, "user_version", |row| row.get(0))? {
        VERSION => {}
        0 => database.execute_batch(&format!("BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"))?,
        _ => return Err(rusqlite::Error::InvalidQuery),
    }
    Ok(database)
}

fn refresh<'a>(database: &mut Connection, home: &Home, ids: impl Iterator<Item = &'a str>) -> rusqlite::Result<()> {
    let batch = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut indexed: HashMap<String, i64> = batch
        .prepare("SELECT id, bytes FROM sessions")?
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<rusqlite::Result<_>>()?;
    for id in ids {
        if indexed.remove(id) != length(home, id) {
            store(&batch, home, id)?;
        }
    }
    for gone in indexed.keys() {
        forget_session(&batch, gone)?;
    }
    batch.commit()
}

fn length(home: &Home, id: &str) -> Option<i64> {
    fs::metadata(home.session(id)).ok()?.len().try_into().ok()
}

fn store(database: &Connection, home: &Home, id: &str) -> rusqlite::Result<()> {
    let (Some(bytes), Some(row)) = (length(home, id), summarize(home, id)) else { return Ok(()) };
    database.execute(
        "INSERT OR REPLACE INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
        params![
            id,
            row.source,
            row.started,
            row.updated,
            row.cwd,
            row.provider,
            row.model,
            row.title,
            row.name,
            row.archived,
            row.imported_from,
            bytes
        ],
    )?;
    Ok(())
}

/// Reads without verifying: whoever uses a session verifies it then.
fn summarize(home: &Home, id: &str) -> Option<Summary> {
    let (mut row, mut only_labelled) = (Summary::default(), false);
    for line in BufReader::new(File::open(home.session(id)).ok()?).split(b'\n').map_while(Result::ok) {
        let start = &line[..line.len().min(200)];
        let wanted = [r#""kind":"session""#, r#""kind":"message""#, r#""kind":"seal""#, r#""kind":"label""#];
        if !wanted.iter().any(|kind| memchr::memmem::find(start, kind.as_bytes()).is_some()) {
            continue;
        }
        let Ok(entry) = serde_json::from_slice::<Entry>(&line) else { continue };
        if entry.kind == Kind::Label {
            row.name = entry.data["name"].as_str().map(str::to_owned).or(row.name);
            row.archived = entry.data["archived"].as_bool().unwrap_or(row.archived);
        } else if entry.kind == Kind::Session {
            for (field, name) in [(&mut row.cwd, "cwd"), (&mut row.provider, "provider"), (&mut row.model, "model")] {
                entry.text(name).clone_into(field);
            }
            if row.started.is_empty() {
                (row.source, row.started) = (entry.text("source").to_owned(), entry.time.clone());
                row.imported_from = entry.data["imported_from"]["thread"].as_str().map(str::to_owned);
            }
        } else if row.title.is_empty() && entry.text("role") == "user" {
            row.title = text::summary(entry.text("text"), 80);
        }
        // Naming or archiving a session is not using it.
        only_labelled = entry.kind == Kind::Label || (only_labelled && entry.kind == Kind::Seal);
        if !only_labelled {
            row.updated = entry.time;
        }
    }
    (!row.started.is_empty()).then_some(row)
}

fn summary(row: &rusqlite::Row<'_>) -> rusqlite::Result<Summary> {
    Ok(Summary {
        id: row.get("id")?,
        source: row.get("source")?,
        started: row.get("started")?,
        updated: row.get("updated")?,
        cwd: row.get("cwd")?,
        provider: row.get("provider")?,
        model: row.get("model")?,
        title: row.get("title")?,
        name: row.get("name")?,
        archived: row.get("archived")?,
        imported_from: row.get("imported_from")?,
    })
}
