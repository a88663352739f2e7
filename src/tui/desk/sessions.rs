//! Moving between sessions: a new one, an earlier one, or an earlier point in this one.

use std::path::Path;
use std::time::SystemTime;

use super::{Desk, Flow, Opening};
use crate::agent::rollout;
use crate::agent::session::Start;
use crate::agent::transcript::{self, Part};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::front::{inspect, sessions};
use crate::ledger::index::{self, Summary};
use crate::text;
use crate::tui::draw::blocks::{Block, OUTPUT_LINES, readable};
use crate::tui::screen::Menu;

/// Each of upstream's sessions in the list costs a read of its file.
const MOST_ROLLOUTS: usize = 200;

struct Candidate {
    /// What `sessions::find` knows it by.
    id: String,
    title: String,
    folder: String,
    used: Option<SystemTime>,
    imported: bool,
}

impl Desk {
    pub fn begin_anew(&mut self, announcement: &str) -> Flow {
        self.switch_to(Start::New, Vec::new());
        self.reload(announcement)
    }

    fn switch_to(&mut self, start: Start, parts: Vec<Part>) {
        self.wishes.start = start;
        self.ui.with(|screen| screen.status.measure = Default::default());
        self.ui.recall(parts.into_iter().flat_map(blocks).collect());
    }

    /// Returns whether one was chosen.
    pub async fn open_earlier(&mut self, config: &Config, opening: Opening) -> Result<bool> {
        let name = match opening.name.clone() {
            Some(name) => name,
            None => match self.pick(config, &opening).await? {
                Some(name) => name,
                None => return Ok(false),
            },
        };
        let (session, warnings) = sessions::find(config, &name)?;
        warnings.into_iter().for_each(|warning| self.ui.show(Block::Warning(warning)));
        let (id, parts) = (session.id.clone(), transcript::read(&config.home, &session.id)?);
        self.switch_to(if opening.copy { Start::Fork(id) } else { Start::Resume(id) }, parts);
        let mut said = format!(
            "{} “{}”",
            if opening.copy { "This is a copy of" } else { "Resumed" },
            session.name.as_ref().unwrap_or(&session.title)
        );
        said.extend(session.imported_from.as_ref().map(|_| "\nIt was imported, so nothing vouches for its start."));
        said.extend(
            (Path::new(&session.cwd) != config.cwd)
                .then(|| format!("\nIt last ran in {}, and now runs here.", session.cwd)),
        );
        // A model that was chosen for another conversation must not take this one off the machine.
        (self.announcement, self.wishes.resumed, self.wishes.model) = (Some(said), Some(session), None);
        Ok(true)
    }

    async fn pick(&self, config: &Config, opening: &Opening) -> Result<Option<String>> {
        let suits = |session: &Summary| {
            inspect::is_conversation(session)
                && !session.archived
                && Some(&*session.id) != self.session()
                && (opening.any_folder || Path::new(&session.cwd) == config.cwd)
        };
        // With none of upstream's to weigh against ours, they need not all be listed.
        if opening.last
            && rollout::find(&config.home).is_empty()
            && let Some(session) = index::latest(&config.home, suits)?
        {
            return Ok(Some(session.id));
        }
        let mut candidates = candidates(config)?;
        candidates.retain(|candidate| Some(&*candidate.id) != self.session());
        let (elsewhere, is_here) =
            (!candidates.is_empty(), |candidate: &Candidate| Path::new(&candidate.folder) == config.cwd);
        candidates.retain(|candidate| opening.any_folder || is_here(candidate));
        if candidates.is_empty() {
            let hint = if elsewhere {
                "`interpreter resume --all` looks in every folder."
            } else {
                "Start one with `interpreter`."
            };
            return Err(Error::new("there is no earlier session to go on with here").hint(hint));
        }
        let items = candidates.iter().map(|candidate| {
            let notes = [
                Some(age(candidate.used)),
                candidate.imported.then(|| "upstream's".into()),
                (!is_here(candidate)).then(|| candidate.folder.clone()),
            ];
            (&candidate.title, notes.into_iter().flatten().collect::<Vec<_>>().join(" · "))
        });
        let menu =
            Menu::new(if opening.copy { "Fork which session?" } else { "Resume which session?" }, items).searchable();
        let chosen = if opening.last { Some(0) } else { self.ui.choose(menu).await };
        Ok(chosen.map(|place| candidates.swap_remove(place).id))
    }

    pub async fn rewind(&mut self, id: String) -> Result<Flow> {
        let mut parts = transcript::read(&self.home, &id)?;
        let request = |(place, part): (usize, &Part)| {
            if let Part::Request(text) = part { Some((place, text.clone())) } else { None }
        };
        let requests: Vec<(usize, String)> = parts.iter().enumerate().filter_map(request).collect();
        let menu = Menu::new("Edit which message?", requests.iter().rev().map(|(_, text)| (text, ""))).searchable();
        let Some(kept) = self.ui.choose(menu).await.map(|place| requests.len() - 1 - place) else {
            return Ok(Flow::Stay);
        };
        parts.truncate(requests[kept].0);
        self.switch_to(Start::Rewind(id, kept), parts);
        self.ui.with(|screen| screen.give_back(&requests[kept].1));
        Ok(self.reload("This is a copy from before that message. Files stay as they are now."))
    }
}

/// Ours, and upstream's that are not imported yet. The latest first.
fn candidates(config: &Config) -> Result<Vec<Candidate>> {
    let (ours, mut names) = (inspect::conversations(&config.home)?, rollout::names(&config.home));
    let theirs = sessions::not_imported(&config.home, &ours)
        .into_iter()
        .filter(|found| !found.archived)
        .rev()
        .take(MOST_ROLLOUTS);
    let theirs = theirs.filter_map(|found| {
        let ((folder, title), used) =
            (rollout::glance(&found.file)?, found.file.metadata().and_then(|it| it.modified()).ok());
        Some(Candidate {
            title: names.remove(&found.thread).unwrap_or(title),
            id: found.thread,
            folder,
            used,
            imported: true,
        })
    });
    let ours = ours.into_iter().filter(|session| !session.archived).map(|session| Candidate {
        title: sessions::title(&session),
        used: humantime::parse_rfc3339(&session.updated).ok(),
        imported: session.imported_from.is_some(),
        id: session.id,
        folder: session.cwd,
    });
    let mut all: Vec<Candidate> = ours.chain(theirs).collect();
    all.sort_by_key(|candidate| std::cmp::Reverse(candidate.used));
    Ok(all)
}

fn age(time: Option<SystemTime>) -> String {
    let seconds = time.and_then(|time| time.elapsed().ok()).unwrap_or_default().as_secs();
    let unit = [(86_400, "day"), (3600, "hour"), (60, "minute")].into_iter().find(|(length, _)| seconds >= *length);
    unit.map_or("just now".into(), |(length, name)| format!("{} ago", text::count(seconds / length, name)))
}

pub(super) fn blocks(part: Part) -> Vec<Block> {
    match part {
        Part::Request(text) | Part::Steering(text) => vec![Block::Request(text)],
        Part::Reply(text) => vec![Block::Answer(text)],
        Part::Summary(text) => vec![Block::Summary(text)],
        Part::Edit { path, diff } => vec![Block::Edit { title: format!("Wrote {path}"), diff }],
        Part::Call { command, is_shell: false, failed, .. } => {
            vec![Block::Step(command + if failed { " (failed)" } else { "" })]
        }
        Part::Call { command, result, .. } => {
            let text = readable(result.strip_suffix("Exit code: 0").unwrap_or(&result));
            vec![
                Block::Command { script: command, is_own: false },
                Block::Output { text, most_lines: OUTPUT_LINES, ending: None },
            ]
        }
    }
}
