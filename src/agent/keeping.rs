//! What is kept around a turn so that it can be taken back: snapshots, and versions of the files that steer the agent.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::cancel::Cancel;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::history::{By, History};
use crate::ledger::{Record, data};
use crate::paths::real_path;
use crate::sandbox::CONFINES_COMMANDS;
use crate::sandbox::policy::{Mode, Policy};
use crate::undo::Recorder;

pub struct Keeper {
    /// `None` where nothing is to be kept.
    recorder: Option<Recorder>,
    history: History,
    projects: Vec<PathBuf>,
    home: PathBuf,
    record: Record,
    /// The entry that began the turn.
    pub turn: u64,
    has_acted: bool,
    /// Then a change to the home may be a command's.
    was_unconfined: bool,
}

impl Keeper {
    pub fn new(config: &Config, record: &Record, with_snapshots: bool) -> Self {
        Self {
            recorder: with_snapshots.then(|| Recorder::new(&config.home, &config.settings.undo, record.id())),
            history: History::of(config),
            projects: config.project.folders.clone(),
            home: config.home.root().into(),
            record: record.clone(),
            turn: 0,
            has_acted: false,
            was_unconfined: false,
        }
    }

    pub fn notice_outside_edits(&self) -> Result<()> {
        self.history.notice(&self.projects, By::OUTSIDE)
    }

    /// Call it just before the entry that begins the turn.
    pub fn begin_turn(&mut self) {
        self.turn = self.record.next_seq();
        self.recorder.iter_mut().for_each(|recorder| recorder.begin_turn(self.turn));
    }

    pub fn note_idle_since(&mut self, start: SystemTime) {
        self.recorder.iter_mut().for_each(|recorder| recorder.note_idle_since(start));
    }

    /// What no snapshot may read and no undo or preview may write.
    pub fn closed_paths(&self, policy: &Policy) -> Vec<PathBuf> {
        [policy.closed_paths(), vec![real_path(&self.home)]].concat()
    }

    /// Call it before whatever can change a file. Returns what the owner must know first.
    pub async fn cover(&mut self, policy: &Policy, cancel: &Cancel) -> Result<Vec<String>> {
        (self.has_acted, self.was_unconfined) = (true, policy.mode == Mode::Unprotected || !CONFINES_COMMANDS);
        let mut roots = policy.changeable_roots();
        roots.retain(|root| self.recorder.as_ref().is_some_and(|recorder| !recorder.has_seen(root)));
        if roots.is_empty() {
            return Ok(Vec::new());
        }
        let (closed, beyond, cancel) = (self.closed_paths(policy), policy.reach_beyond_roots(), cancel.clone());
        let cover = move |recorder: &mut Recorder| {
            let each = roots.iter().map(|root| recorder.cover(root, &closed, &beyond, &cancel));
            Ok(each.collect::<Result<Vec<_>>>()?.concat())
        };
        self.aside(cover).await
    }

    /// Returns how many files and folders the turn changed, and what the owner must know.
    pub async fn end_turn(&mut self) -> Result<(usize, Vec<String>)> {
        if !std::mem::take(&mut self.has_acted) {
            return Ok((0, Vec::new()));
        }
        let notice = if self.was_unconfined { History::notice } else { History::notice_in_projects };
        notice(&self.history, &self.projects, By::session(data::Author::Action, self.record.id()))?;
        let is_in_turn = self.recorder.as_ref().is_some_and(Recorder::is_in_turn);
        let (summaries, notices) = if is_in_turn { self.aside(Recorder::end_turn).await? } else { Default::default() };
        let count = summaries.iter().flat_map(|summary| &summary.changed).map(Vec::len).sum();
        for summary in summaries {
            let (covered, changed) = (summary.changed.is_some(), summary.changed.into_iter().flatten().collect());
            self.record.append(&data::Snapshot { folder: summary.root, covered, changed })?;
        }
        Ok((count, notices))
    }

    /// On another thread, since a first snapshot takes long enough for someone to press a key.
    async fn aside<T: Default + Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Recorder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(mut recorder) = self.recorder.take() else { return Ok(T::default()) };
        let done = tokio::task::spawn_blocking(move || (work(&mut recorder), recorder)).await;
        let (outcome, recorder) = done.map_err(|_| Error::new("a snapshot was cut off"))?;
        self.recorder = Some(recorder);
        outcome
    }
}
