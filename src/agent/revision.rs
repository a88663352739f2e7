//! Undo, redo and diff: a session's files and its conversation, taken back together.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::thread::{Thread, Turn};
use crate::config::Config;
use crate::config::secrets::Redactor;
use crate::error::{Context, Error, Result, if_exists};
use crate::history::{By, History};
use crate::home::{Home, durable};
use crate::ledger::{self, Kind, Record, data};
use crate::text;
use crate::undo::difference::{self, Difference};
use crate::undo::node::{self, Change};
use crate::undo::plan::{self, Obstacle, Plan};
use crate::undo::store::Store;

const UNFINISHED: &str = "Put that right, and run `interpreter undo --list`. It first finishes whatever was begun.";

#[derive(Clone, Copy)]
pub enum Wish {
    /// Back to before this turn, counted from 1, or else before the last.
    Undo(Option<usize>),
    Redo,
}

/// All that an undo or a redo will do. It holds the session until it is carried out or dropped.
pub struct Revision<'a> {
    config: &'a Config,
    record: Record,
    kind: Kind,
    entry: u64,
    plans: Vec<(Store, Plan)>,
    pub report: Report,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub session: String,
    pub folder: PathBuf,
    pub turns: Vec<Numbered>,
    pub files: Vec<Step>,
    pub left: Vec<Left>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Numbered {
    pub number: usize,
    pub time: String,
    pub text: String,
    /// How many files and folders it changed.
    pub changed: u64,
}

#[derive(Serialize)]
pub struct Step {
    /// `restore`, `remove` or `move`.
    pub action: &'static str,
    pub path: String,
    pub from: Option<String>,
}

#[derive(Serialize)]
pub struct Left {
    pub path: String,
    pub reason: Obstacle,
}

/// On disk from before the first file is touched until after the last.
#[derive(Serialize, Deserialize)]
struct Pending {
    v: u32,
    seq: u64,
}

pub fn numbered(turns: &[Turn], first: usize) -> Vec<Numbered> {
    let number = |(turn, number): (&Turn, usize)| {
        let changed = turn.folders.iter().map(|(_, count)| count).sum();
        Numbered { number, time: turn.time.clone(), text: turn.text.clone(), changed }
    };
    turns.iter().zip(first..).map(number).collect()
}

fn turn_number(thread: &Thread, number: usize) -> Result<usize> {
    match thread.turns.len() {
        0 => Err(Error::new("this session has no turn that still stands").hint("See `interpreter sessions`.")),
        count if (1..=count).contains(&number) => Ok(number),
        count => Err(Error::new(format!("this session has {}", text::count(count, "turn")))
            .hint("List them with `interpreter undo --list`.")),
    }
}

fn stores(home: &Home, id: &str, turns: &[Turn]) -> Result<Vec<Store>> {
    Store::of_session(home, id, &turns.iter().flat_map(|turn| &turn.folders).map(|(root, _)| root).collect::<Vec<_>>())
}

/// What is known to be missing from these turns' snapshots, or not to be theirs.
fn gaps(stores: &[Store], id: &str, turns: &[Turn], first: usize) -> Result<Vec<String>> {
    let mut gaps = Vec::new();
    for (turn, number) in turns.iter().zip(first..) {
        let mut unfound: Vec<&PathBuf> = turn.folders.iter().map(|(root, _)| root).collect();
        for store in stores {
            let Some(step) = store.step((id, turn.seq))? else { continue };
            unfound.retain(|root| **root != store.root);
            let stirred = step.changes.iter().filter(|change| change.stirs_a_skipped_folder()).map(Change::label);
            let stirred = Some(stirred.take(5).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty());
            gaps.extend(stirred.map(|names| format!("turn {number} also worked in {names}, which is not covered")));
            gaps.extend(step.mixed.then(|| {
                format!("turn {number} was killed, ran beside another or saw the clock go back, so check that each change is its own")
            }));
        }
        gaps.extend(unfound.iter().map(|root| format!("the snapshot of turn {number} in {} is gone", root.display())));
        gaps.extend(turn.uncovered.iter().map(|root| format!("turn {number} has no snapshot of {}", root.display())));
        gaps.extend(turn.inherited.then(|| format!("turn {number} ran in another session, which has its files")));
    }
    gaps.dedup();
    Ok(gaps)
}

/// What the turns from `first` to `last` changed, or else the latest that changed anything. Also returns warnings.
pub fn differences(
    home: &Home,
    id: &str,
    range: Option<(usize, Option<usize>)>,
) -> Result<(Vec<Difference>, Vec<String>)> {
    let thread = Thread::read(home, id)?;
    let latest = thread.turns.iter().rposition(|turn| !turn.folders.is_empty()).map_or(thread.turns.len(), |at| at + 1);
    let (first, last) =
        range.map_or((latest, thread.turns.len()), |(first, last)| (first, last.unwrap_or(thread.turns.len())));
    let turns = &thread.turns[turn_number(&thread, first)? - 1..turn_number(&thread, last)?];
    let (stores, mut all) = (stores(home, id, turns)?, Vec::new());
    for store in &stores {
        if ledger::lock(home, id, false).is_ok() {
            store.close_turns_of(id)?;
        }
        let steps = turns.iter().map(|turn| store.step((id, turn.seq))).collect::<Result<Vec<_>>>()?;
        for change in
            difference::with_moves(difference::merge(steps.into_iter().flatten().flat_map(|step| step.changes)))
        {
            all.push(difference::describe(&difference::prefix(&store.root, &thread.workspace), &change, |node, _| {
                let mut bytes = Vec::new();
                store.write_content(node, &mut bytes).map(|()| bytes).context(change.label())
            })?);
        }
    }
    Ok((all, gaps(&stores, id, turns, first)?))
}

impl<'a> Revision<'a> {
    /// With `force`, later changes are overwritten too. They are saved first, so going the other way brings them back.
    pub fn plan(config: &'a Config, id: &str, wish: Wish, force: bool) -> Result<Self> {
        let (home, mut thread) = (&config.home, Thread::default());
        recover(home)?;
        let (record, _) = Record::resume(home, id, &config.redactor, |entry| thread.add(entry))?;
        let (kind, first, turns, steps): (_, _, _, Vec<u64>) = match (wish, thread.undone.last()) {
            (Wish::Undo(number), _) => {
                let first = turn_number(&thread, number.unwrap_or(thread.turns.len()))?;
                let turns = &thread.turns[first - 1..];
                (Kind::Undo, first, turns, turns.iter().rev().map(|turn| turn.seq).collect())
            }
            (Wish::Redo, Some(undone)) => (Kind::Redo, thread.turns.len() + 1, &undone.turns[..], vec![undone.seq]),
            (Wish::Redo, None) => {
                return Err(
                    Error::new("there is nothing to redo").hint("An undo can be redone until the session goes on.")
                );
            }
        };
        let stores = stores(home, id, turns)?;
        stores.iter().try_for_each(|store| store.close_turns_of(id))?;
        let warnings = gaps(&stores, id, turns, first)?;
        let mut report = Report {
            session: id.into(),
            folder: thread.workspace.clone(),
            turns: numbered(turns, first),
            warnings,
            ..Report::default()
        };
        let mut plans = Vec::new();
        for store in stores {
            let found = steps.iter().map(|seq| store.step((id, *seq))).collect::<Result<Vec<_>>>()?;
            let wanted = found.into_iter().flatten().flat_map(|step| step.changes).map(Change::reversed).collect();
            let plan = plan::plan(&store, wanted, config.settings.undo.file_bytes, force).at("look at", &store.root)?;
            report.add(&plan, &difference::prefix(&store.root, &thread.workspace));
            plans.extend((!plan.changes.is_empty()).then_some((store, plan)));
        }
        Ok(Self { config, record, kind, entry: steps.last().copied().unwrap_or_default(), plans, report })
    }

    /// Fails, once all else is done, if some file could not be put back.
    pub fn carry_out(self) -> Result<Report> {
        let Self { config, record, kind, entry, plans, report } = self;
        let (id, seq, history) = (record.id(), record.next_seq(), History::of(config));
        let roots: Vec<PathBuf> = plans.iter().map(|(store, _)| store.root.clone()).collect();
        history.notice(&roots, By::OUTSIDE)?;
        let marker = pending(&config.home).join(id);
        durable::write(&marker, &serde_json::to_vec(&Pending { v: 1, seq })?)?;
        plans.iter().try_for_each(|(store, plan)| store.add_step((id, seq), &plan.changes))?;
        let revision = data::Revision {
            entry,
            changed: report.files.iter().map(|step| step.path.clone()).collect(),
            left: report.left.iter().map(|left| left.path.clone()).collect(),
            for_good: false,
        };
        record.append_value(kind, serde_json::to_value(revision)?)?;
        record.checkpoint().map_err(|error| error.hint(UNFINISHED))?;
        let finished = finish(&record, plans.iter().map(|(store, plan)| (store, &plan.changes[..])), &marker);
        let noticed = history.notice(&roots, By::owner(&kind.name()));
        finished
            .and(noticed.map_err(|error| error.hint("Put that right. The files are back already.")))
            .map(|()| report)
    }
}

impl Report {
    fn add(&mut self, plan: &Plan, prefix: &str) {
        let named = |path: &[u8]| format!("{prefix}{}", node::show(path));
        let moved: std::collections::HashSet<_> = plan.changes.iter().filter_map(|it| it.moved_from.as_ref()).collect();
        for change in plan.changes.iter().filter(|change| !change.is_none()) {
            let action = match (&change.moved_from, &change.to) {
                (Some(_), _) => "move",
                (None, Some(_)) => "restore",
                (None, None) if moved.contains(&change.path) => continue,
                (None, None) => "remove",
            };
            let (path, from) = (format!("{prefix}{}", change.label()), change.moved_from.as_deref().map(named));
            self.files.push(Step { action, path, from });
        }
        self.left.extend(plan.left.iter().map(|(path, reason)| Left { path: named(path), reason: *reason }));
    }

    /// For a person. Of the steps, at most `most` are listed.
    pub fn lines(&self, most: usize) -> Vec<String> {
        let turns = self.turns.iter().map(|turn| format!("Turn {}: {}", turn.number, text::summary(&turn.text, 70)));
        let steps = self.files.iter().take(most).map(|Step { action, path, from }| match from {
            Some(from) => format!("  {action:8} {from} back to {path}"),
            None => format!("  {action:8} {path}"),
        });
        let more = self.files.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("  and {more} more"));
        let left = self.left.iter().map(|left| format!("  {:8} {}: {}", "leave", left.path, left.reason.words()));
        let none =
            (self.files.is_empty() && self.left.is_empty()).then(|| "  Only the conversation, and no file.".into());
        turns.chain(steps).chain(more).chain(left).chain(none).collect()
    }

    pub fn could_be_forced(&self) -> bool {
        self.left.iter().any(|left| left.reason.yields_to_force())
    }
}

fn pending(home: &Home) -> PathBuf {
    home.snapshots().join("pending")
}

fn finish<'a>(record: &Record, work: impl Iterator<Item = (&'a Store, &'a [Change])>, marker: &Path) -> Result<()> {
    let mut failures = Vec::new();
    for (store, changes) in work {
        let failed = crate::undo::apply(&store.root, changes, &|_, node, file| store.write_content(node, file));
        if let Some((path, error)) = failed.iter().find(|(_, error)| error.is_of_the_disk()) {
            let place = store.root.join(node::show(path));
            return Err(error.clone().within(format_args!("cannot put back {}", place.display())).hint(UNFINISHED));
        }
        failures.extend(failed.iter().map(|(path, error)| format!("{}: {}", node::show(path), error.message())));
    }
    fs::remove_file(marker).at("remove", marker)?;
    if failures.is_empty() {
        return Ok(());
    }
    let count = text::count(failures.len(), "file");
    let message = format!("{count} could not be put back:\n{}", text::head(&failures.join("\n"), 4000));
    record.append(&data::Notice { text: &message })?;
    record.checkpoint()?;
    Err(Error::new(message).hint("The rest is done. Once that is put right, go the other way and then try again."))
}

/// Finishes each undo or redo that a kill or a full disk cut off once it was on record, and drops any that was not yet.
/// Returns the sessions in which it finished one.
pub fn recover(home: &Home) -> Result<Vec<String>> {
    let mut finished = Vec::new();
    for marker in fs::read_dir(pending(home)).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let id = marker.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if !home.session(&id).exists() {
            // It may be one that is being written.
            ledger::is_session_id(&id).then(|| fs::remove_file(&marker));
            continue;
        }
        if ledger::lock(home, &id, false).is_err() {
            continue;
        }
        let mut thread = Thread::default();
        let (record, _) = Record::resume(home, &id, &Redactor::default(), |entry| thread.add(entry))?;
        let Some(bytes) = if_exists(fs::read(&marker)).at("read", &marker)? else { continue };
        let Pending { seq, .. } = serde_json::from_slice(&bytes).at("read", &marker)?;
        let (stores, mut work) = (Store::of_session(home, &id, &[])?, Vec::new());
        for store in &stores {
            if thread.last_revision != Some(seq) {
                store.remove_step((&id, seq))?;
            }
            work.extend(store.step((&id, seq))?.map(|step| (store, step.changes)));
        }
        finish(&record, work.iter().map(|(store, changes)| (*store, &changes[..])), &marker)?;
        finished.extend((thread.last_revision == Some(seq)).then_some(id));
    }
    Ok(finished)
}
