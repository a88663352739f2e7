//! A full-text index of a folder of documents. It is only a cache, and is rebuilt whenever it cannot be used.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::{Connection, params};

use super::Hit;
use crate::error::Result;
use crate::files::library::{Document, Stamps};
use crate::text;

const PASSAGE_BYTES: usize = 800;
const MOST_TERMS: usize = 64;
/// A file's passages have the row numbers from `first` to `last`, so that removing them needs no scan.
const TABLES: &str = "
    pragma secure_delete = on;
    begin immediate;
    create table if not exists files (path text primary key, stamp text, first integer, last integer);
    create virtual table if not exists passages using fts5(name, text, path unindexed, tokenize = 'porter unicode61');";

/// Holds one transaction, so that a search sees just the files that its own listing could read.
pub struct Index {
    database: Connection,
    next_row: i64,
    listed: BTreeSet<String>,
}

impl Index {
    /// In memory if there is no `file`, or it is damaged or in use.
    pub fn open(file: Option<&Path>) -> Result<(Self, Stamps)> {
        let on_disk = file.and_then(|file| {
            crate::os::private_file().create(true).append(true).open(file).ok()?;
            let opened = Connection::open(file).and_then(Self::prepare);
            let is_busy =
                |error: &rusqlite::Error| error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy);
            opened.inspect_err(|error| drop((!is_busy(error)).then(|| std::fs::remove_file(file)))).ok()
        });
        Ok(on_disk.map_or_else(|| Self::prepare(Connection::open_in_memory()?), Ok)?)
    }

    fn prepare(database: Connection) -> rusqlite::Result<(Self, Stamps)> {
        database.execute_batch(TABLES)?;
        let next_row = database.query_row("select coalesce(max(last), 0) + 1 from files", [], |row| row.get(0))?;
        let stamps = database
            .prepare("select path, stamp from files")?
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<rusqlite::Result<_>>()?;
        Ok((Self { database, next_row, listed: BTreeSet::new() }, stamps))
    }

    pub fn add(&mut self, Document { path, stamp, text }: Document) -> Result<()> {
        if let Some(text) = text {
            self.remove(&path)?;
            let (first, name) = (self.next_row, Path::new(&path).file_name().and_then(|name| name.to_str()));
            for passage in passages(&text) {
                let insert = "insert into passages (rowid, name, text, path) values (?, ?, ?, ?)";
                self.database.execute(insert, params![self.next_row, name, passage, path])?;
                self.next_row += 1;
            }
            self.database
                .execute("insert into files values (?, ?, ?, ?)", params![path, stamp, first, self.next_row - 1])?;
        }
        self.listed.insert(path);
        Ok(())
    }

    fn remove(&self, path: &str) -> Result<()> {
        let rows = "delete from passages where rowid between (select first from files where path = ?1) \
                    and (select last from files where path = ?1)";
        self.database.execute(rows, [path])?;
        Ok(self.database.execute("delete from files where path = ?", [path]).map(drop)?)
    }

    /// Forgets those of `known` that were not added again, and gives the best passages.
    pub fn search(self, known: &Stamps, query: &str, most: u8) -> Result<Vec<Hit>> {
        known.keys().filter(|path| !self.listed.contains(*path)).try_for_each(|path| self.remove(path))?;
        // Quoted, a word is never an operator.
        let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(MOST_TERMS);
        let terms = words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" OR ");
        let hits = self
            .database
            .prepare("select name, path, text from passages where passages match ? order by rank limit ?")?
            .query_map(params![if terms.is_empty() { "\"\"" } else { &terms }, most], |row| {
                Ok(Hit { title: row.get(0)?, place: row.get(1)?, text: row.get(2)? })
            })?
            .collect::<rusqlite::Result<_>>()?;
        self.database.execute_batch("commit")?;
        Ok(hits)
    }
}

/// Cut at a paragraph, line or word where one ends in the second half.
fn passages(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let most = text::head(rest, PASSAGE_BYTES);
        let gap = |gap: &&str| most.rfind(gap).filter(|at| *at > PASSAGE_BYTES / 2 && most.len() < rest.len());
        let (passage, after) = rest.split_at(["\n\n", "\n", " "].iter().find_map(gap).unwrap_or(most.len()));
        rest = after;
        Some(passage.trim_end()).filter(|passage| !passage.is_empty())
    })
}
