//! Takes a turn's snapshots: one before its first action that can change a file, and one at its end.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::clock::Clock;
use super::node::{Change, Name, Why, show, split};
use super::store::Store;
use super::turns::{Pulse, SLACK};
use super::upkeep;
use super::walk::Scope;
use crate::cancel::Cancel;
use crate::config::settings::Undo;
use crate::error::{Context, Result};
use crate::home::Home;
use crate::{os, text};

const NAMED: usize = 5;

pub struct Recorder {
    home: Home,
    limits: Undo,
    session: String,
    /// The entry that began the turn.
    turn: u64,
    /// Each root that the turn has looked at, with its store if it is covered.
    roots: BTreeMap<PathBuf, Option<Store>>,
    pulses: Vec<Pulse>,
    /// Not tried again in this run.
    too_large: HashSet<PathBuf>,
    /// The times in this turn at which no command was running.
    idle: Vec<(i64, i64)>,
    clock: Clock,
}

/// What a turn changed in one root.
pub struct Summary {
    pub root: PathBuf,
    /// `None` if it is not covered.
    pub changed: Option<Vec<String>>,
}

impl Recorder {
    pub fn new(home: &Home, limits: &Undo, session: &str) -> Self {
        Self {
            home: home.clone(),
            limits: limits.clone(),
            session: session.into(),
            turn: 0,
            roots: BTreeMap::new(),
            pulses: Vec::new(),
            too_large: HashSet::new(),
            idle: Vec::new(),
            clock: Clock::default(),
        }
    }

    pub fn begin_turn(&mut self, seq: u64) {
        (self.turn, self.idle, self.clock) = (seq, Vec::new(), Clock::default());
    }

    pub fn note_idle_since(&mut self, start: SystemTime) {
        let (start, end) = (os::nanoseconds(start).max(self.clock.last()), self.clock.now());
        let leap = self.clock.leap;
        match self.idle.last_mut() {
            // The time that was skipped is not idle: it may yet come, or the files may have a clock of their own.
            _ if (1..=end - start).contains(&leap) => self.idle.extend([(start, end - leap), (start + leap, end)]),
            Some(last) if start - last.1 < SLACK / 50 => last.1 = end,
            _ => self.idle.push((start, end)),
        }
    }

    pub fn has_seen(&self, root: &Path) -> bool {
        self.roots.keys().any(|seen| root.starts_with(seen))
    }

    /// `closed` is what commands cannot change, and `beyond` what else they can reach. Returns what the owner must know.
    pub fn cover(&mut self, root: &Path, closed: &[PathBuf], beyond: &[&str], cancel: &Cancel) -> Result<Vec<String>> {
        let seen = self.roots.keys().cloned();
        let closed = relative(root, closed.iter().cloned().chain(seen));
        self.roots.insert(root.into(), None);
        if self.too_large.contains(root) || !self.limits.enabled {
            return Ok(Vec::new());
        }
        if root.to_str().is_none() || root.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            return Ok(vec![format!("undo does not cover {}", root.display())]);
        }
        let (store, scope) = (Store::of(&self.home, root)?, Scope { closed, limits: self.limits.clone() });
        let began = self.clock.now();
        let is_alive = |session: &str| std::fs::File::open(self.home.session(session)).is_ok_and(os::is_locked);
        let begun = store.begin(&scope, (&self.session, self.turn), began, is_alive, cancel);
        let hint = "Nothing ran. To work without undo, pass -c undo.enabled=false.";
        let Some(left_out) = begun.at("take a snapshot of", root).map_err(|error| error.hint(hint))? else {
            return Ok((!cancel.is_requested()).then(|| self.give_up_on(root)).into_iter().collect());
        };
        self.pulses.push(store.pulse(&self.session)?);
        let mut beyond = beyond.to_vec();
        store.retain_news(&mut beyond, |what| what.as_bytes().into())?;
        let news = announce(&store, left_out, beyond.into_iter().map(Into::into).collect())?;
        self.roots.insert(root.into(), Some(store));
        Ok(news.into_iter().collect())
    }

    fn give_up_on(&mut self, root: &Path) -> String {
        self.too_large.insert(root.into());
        format!("undo does not cover {}, which holds over {} files (`undo.files`)", root.display(), self.limits.files)
    }

    pub fn is_in_turn(&self) -> bool {
        !self.roots.is_empty()
    }

    /// Also returns what the owner must know.
    pub fn end_turn(&mut self) -> Result<(Vec<Summary>, Vec<String>)> {
        let (mut summaries, mut notices, mut idle) = (Vec::new(), Vec::new(), std::mem::take(&mut self.idle));
        self.clock.now();
        // A time that came twice says nothing of who was at work.
        let set_back = self.clock.set_back;
        idle.retain(|_| set_back == 0);
        let was_idle = |time: i64| idle.iter().any(|(start, end)| (start + SLACK..end - SLACK).contains(&time));
        let (roots, _pulses) = (std::mem::take(&mut self.roots), std::mem::take(&mut self.pulses));
        let uncovered = roots.iter().filter(|(_, store)| store.is_none());
        summaries.extend(uncovered.map(|(root, _)| Summary { root: root.clone(), changed: None }));
        let stores: Vec<Store> = roots.into_values().flatten().collect();
        for store in &stores {
            let ended =
                store.end((&self.session, self.turn), was_idle, set_back).at("take a snapshot of", &store.root)?;
            let Some(mut ended) = ended else {
                notices.push(self.give_up_on(&store.root));
                summaries.push(Summary { root: store.root.clone(), changed: None });
                continue;
            };
            ended.changes.retain(|change| !change.is_none() && !change.by_another);
            notices.extend(announce(store, ended.left_out, Vec::new())?.into_iter().chain(losses(&ended.changes)));
            let changed: Vec<String> = ended.changes.iter().map(Change::label).collect();
            summaries
                .extend((!changed.is_empty()).then(|| Summary { root: store.root.clone(), changed: Some(changed) }));
        }
        if !stores.is_empty() {
            notices.extend(upkeep::keep_within(&self.home, self.limits.total_bytes, &stores)?);
        }
        Ok((summaries, notices))
    }
}

/// Those of `paths` that lie in `root`, by their names there.
pub(super) fn relative(root: &Path, paths: impl Iterator<Item = PathBuf>) -> HashSet<Name> {
    let name = |path: PathBuf| {
        let parts: Vec<&[u8]> = path.strip_prefix(root).ok()?.iter().map(|part| part.as_encoded_bytes()).collect();
        Some(parts.join(&b'/'))
    };
    paths.filter_map(name).collect()
}

/// Each thing is named once for a folder, since a warning that always comes is never read.
fn announce(store: &Store, mut left_out: Vec<(Name, Why)>, mut parts: Vec<String>) -> Result<Option<String>> {
    // There may be a thousand folders called `__pycache__`.
    left_out.iter_mut().filter(|(_, why)| *why == Why::Skipped).for_each(|(path, _)| *path = split(path).1.into());
    left_out.sort_unstable_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
    left_out.dedup();
    store.retain_news(&mut left_out, |(path, _)| path.clone())?;
    for alike in left_out.chunk_by(|a, b| a.1 == b.1) {
        parts.push(format!("{} ({})", some_of(alike.iter().map(|(path, _)| show(path)).collect()), alike[0].1.words()));
    }
    Ok((!parts.is_empty()).then(|| format!("undo does not cover {}", parts.join("; "))))
}

fn losses(changes: &[Change]) -> Option<String> {
    let present: HashSet<_> = changes.iter().filter_map(|change| Some(change.to.as_ref()?.identity())).collect();
    let is_lost = |change: &&Change| {
        change.from.as_ref().is_some_and(|node| {
            let is_there = change.to.as_ref().is_some_and(|now| now.has_content_of(node));
            node.is_uncovered()
                && node.stat.kind != os::FileKind::Other
                && !is_there
                && !present.contains(&node.identity())
        })
    };
    let lost: Vec<String> = changes.iter().filter(is_lost).map(Change::label).collect();
    (!lost.is_empty()).then(|| format!("undo cannot bring back {}", some_of(lost)))
}

fn some_of(mut names: Vec<String>) -> String {
    let more = names.split_off(names.len().min(NAMED)).len();
    let names = names.iter().map(|name| text::head(name, 200)).collect::<Vec<_>>().join(", ");
    if more == 0 { names } else { format!("{names} and {more} more") }
}
