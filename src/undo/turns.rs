//! Opens and closes a turn in a store, and works out which changes are its own.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use rusqlite::{OptionalExtension, params};

use super::baseline::{self, Refreshed};
use super::node::{Change, Name, Why};
use super::store::{StepId, Store};
use super::tree::Tree;
use super::walk::Scope;
use crate::cancel::Cancel;
use crate::error::{Context, Result};
use crate::os;

const BEAT: Duration = Duration::from_millis(250);
/// A file's time comes from a coarser clock than ours, and a command takes a moment to start.
pub const SLACK: i64 = 50_000_000;

/// While it is held, a file's time says that the turn is alive. After a kill, it says until when.
pub struct Pulse {
    _stop: Sender<()>,
}

impl Store {
    /// Brings the baseline up to date and opens a turn. `None` if the tree is too large or it was cancelled.
    pub(super) fn begin(
        &self,
        scope: &Scope,
        (session, seq): StepId<'_>,
        began: i64,
        is_alive: impl Fn(&str) -> bool,
        cancel: &Cancel,
    ) -> Result<Option<Vec<(Name, Why)>>> {
        self.closing(|| {
            let (open, mut mixed) = (self.open_steps()?, false);
            if !open.is_empty() {
                self.catch_up(cancel)?;
            }
            for (id, owner) in open {
                if (owner != session && is_alive(&owner)) || cancel.is_requested() {
                    self.database.execute("UPDATE steps SET mixed = 1 WHERE id = ?1", [id])?;
                    mixed = true;
                } else {
                    self.close_abandoned(id, &owner)?;
                }
            }
            let Some(Refreshed { left_out, .. }) = baseline::refresh(self, scope, false, cancel)? else {
                return Ok(None);
            };
            // A turn that was killed before its first entry was on disk may have had this number.
            self.remove_step((session, seq))?;
            let values = params![session, seq as i64, began, mixed];
            self.database.execute("INSERT INTO steps VALUES (NULL, ?1, ?2, ?3, 1, ?4)", values)?;
            Ok(Some(left_out))
        })
    }

    fn pulse_file(&self, session: &str) -> PathBuf {
        self.folder.join(format!("pulse-{session}"))
    }

    /// A turn's pulse goes only once its closing is on disk, since a kill before that leaves it open.
    fn closing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (outcome, before, after) = self.atomically(|| {
            let before = self.open_steps()?;
            Ok((work()?, before, self.open_steps()?))
        })?;
        for (_, session) in before.iter().filter(|(_, session)| after.iter().all(|(_, open)| open != session)) {
            let _ = std::fs::remove_file(self.pulse_file(session));
        }
        Ok(outcome)
    }

    pub(super) fn pulse(&self, session: &str) -> Result<Pulse> {
        let (path, (stop, stopped)) = (self.pulse_file(session), mpsc::channel());
        let file = os::private_file().write(true).create(true).truncate(true).open(&path).at("create", &path)?;
        let beat = move || {
            while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                let _ = file.set_modified(SystemTime::now());
            }
        };
        std::thread::Builder::new().spawn(beat)?;
        Ok(Pulse { _stop: stop })
    }

    /// Closes a turn. A file last changed at a time that `was_idle` is not its work. `None` if the tree grew too large.
    /// `set_back` is how far the clock went back during it.
    pub(super) fn end(
        &self,
        step: StepId<'_>,
        was_idle: impl Fn(i64) -> bool,
        set_back: i64,
    ) -> Result<Option<Refreshed>> {
        self.closing(|| {
            let (refreshed, Some(id)) = (self.catch_up(&Cancel::default())?, self.id_of(step)?) else {
                return Ok(None);
            };
            if set_back > 0 {
                self.database
                    .execute("UPDATE steps SET began = began - ?2, mixed = 1 WHERE id = ?1", [id, set_back])?;
            }
            let changes = self.close(id, was_idle)?;
            Ok(refreshed.map(|refreshed| Refreshed { changes, ..refreshed }))
        })
    }

    /// Closes any turn that a kill left open. The caller holds the session.
    pub fn close_turns_of(&self, session: &str) -> Result<()> {
        self.closing(|| {
            self.open_steps()?.iter().filter(|(_, owner)| owner == session).try_for_each(|(id, _)| {
                self.catch_up(&Cancel::default())?;
                self.close_abandoned(*id, session)
            })
        })
    }

    fn close_abandoned(&self, id: i64, session: &str) -> Result<()> {
        let last_beat = self.pulse_file(session).metadata().and_then(|file| file.modified());
        let ended = last_beat.map_or(0, |time| os::nanoseconds(time + 4 * BEAT));
        self.database.execute("UPDATE steps SET mixed = 1 WHERE id = ?1", [id])?;
        self.close(id, |time| time > ended).map(drop)
    }

    fn close(&self, id: i64, was_idle: impl Fn(i64) -> bool) -> Result<Vec<Change>> {
        let closing = "UPDATE steps SET open = 0 WHERE id = ?1 RETURNING began";
        let began: i64 = self.database.query_row(closing, [id], |row| row.get(0))?;
        let (mut changes, mut tree) = (self.changes(id)?, Tree::new(&self.root));
        let known: HashSet<u64> = changes.iter().flat_map(|change| &change.from).map(|node| node.stat.number).collect();
        for change in &mut changes {
            let Some(node) = &change.to else { continue };
            let is_new = !known.contains(&node.stat.number);
            let born = is_new.then(|| tree.parent(&change.path).ok().and_then(|(folder, name)| folder.birth(name)));
            // A folder's own time says only that something in it changed.
            let time = if node.is_folder() { born.flatten() } else { Some(node.stat.changed) };
            change.by_another = time.is_some_and(&was_idle);
            change.arrived = born.flatten().is_some_and(|born| born < began - SLACK);
            if change.by_another || change.arrived {
                self.put_change(id, change)?;
            }
        }
        Ok(changes)
    }

    /// Adds what has changed to every open turn. Under another scope, files would seem to come and go.
    fn catch_up(&self, cancel: &Cancel) -> Result<Option<Refreshed>> {
        let refreshed = self.scope()?.map(|scope| baseline::refresh(self, &scope, true, cancel)).transpose()?.flatten();
        let mut earlier = self.database.prepare("SELECT change FROM changes WHERE step = ?1 AND path = ?2")?;
        for (id, _) in self.open_steps()? {
            for change in refreshed.iter().flat_map(|refreshed| &refreshed.changes) {
                let first: Option<String> = earlier.query_row(params![id, change.path], |row| row.get(0)).optional()?;
                let first: Option<Change> = first.map(|json| serde_json::from_str(&json)).transpose()?;
                let from = first.map_or_else(|| change.from.clone(), |first| first.from);
                self.put_change(id, &Change { from, ..change.clone() })?;
            }
        }
        Ok(refreshed)
    }
}
