//! Where the catalog's keys and each session's heads are, so that a resume costs the same in a home of any size.
//!
//! The map only says where to look. Each line is read from the catalog itself.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use rusqlite::{Connection, OptionalExtension, params};

use super::entry::{Entry, Kind};
use super::scan::last_seal;
use crate::home::Home;
use crate::{os, text};

/// Stands for a session's id on the lines that concern them all.
const KEYS: &str = "keys";
/// So many bytes from the end of a seal hold its signature, which covers all before it.
const ENDING_BYTES: u64 = 128;

/// Maps what was sealed since the last call, and returns the sessions that it names. Needs a transaction.
pub fn extend(database: &Connection, home: &Home) -> rusqlite::Result<BTreeSet<String>> {
    let mut named = BTreeSet::new();
    let Ok(Some(mut file)) = text::open(&home.catalog()) else { return Ok(named) };
    let sealed = last_seal(&file).map_or(0, |end| end.sealed_length);
    let known: Option<(i64, Vec<u8>)> =
        database.query_row("SELECT bytes, ending FROM mapped", [], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    let still_holds = |(bytes, was): &(i64, Vec<u8>)| ending(&file, bytes.cast_unsigned()).as_ref() == Some(was);
    let mut at = known.filter(still_holds).map_or(0, |(bytes, _)| bytes.cast_unsigned());
    if at == 0 {
        clear(database)?;
    }
    if at >= sealed || file.seek(SeekFrom::Start(at)).is_err() {
        return Ok(named);
    }
    let mut insert = database.prepare("INSERT OR REPLACE INTO places VALUES (?1, ?2, ?3)")?;
    for line in BufReader::new((&file).take(sealed - at)).split(b'\n').map_while(Result::ok) {
        if let Some(subject) = subject(&line) {
            insert.execute(params![subject, at.cast_signed(), line.len() as i64])?;
            named.insert(subject);
        }
        at += line.len() as u64 + 1;
    }
    let reached = params![at.cast_signed(), ending(&file, at).unwrap_or_default()];
    database.execute("INSERT OR REPLACE INTO mapped VALUES (1, ?1, ?2)", reached)?;
    named.remove(KEYS);
    Ok(named)
}

/// The start and length of each line with a key, a revocation or a head of this session, in order.
pub fn places(database: &Connection, id: &str) -> rusqlite::Result<Vec<(u64, u64)>> {
    let mut query = database.prepare("SELECT start, bytes FROM places WHERE subject IN (?1, ?2) ORDER BY start")?;
    let place = |row: &rusqlite::Row<'_>| Ok((i64::cast_unsigned(row.get(0)?), i64::cast_unsigned(row.get(1)?)));
    query.query_map([KEYS, id], place)?.collect()
}

pub fn clear(database: &Connection) -> rusqlite::Result<()> {
    database.execute_batch("DELETE FROM mapped; DELETE FROM places")
}

fn subject(line: &[u8]) -> Option<String> {
    let start = &line[..line.len().min(200)];
    if memchr::memmem::find(start, br#""kind":"seal""#).is_some() {
        return None;
    }
    let entry: Entry = serde_json::from_slice(line).ok()?;
    match entry.kind {
        Kind::Key | Kind::Revocation => Some(KEYS.into()),
        Kind::Head => Some(entry.text("session").into()),
        _ => None,
    }
}

fn ending(file: &File, end: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; ENDING_BYTES as usize];
    os::read_at(file, &mut bytes, end.checked_sub(ENDING_BYTES)?).ok().map(|()| bytes)
}
