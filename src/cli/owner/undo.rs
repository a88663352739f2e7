//! `undo`, `redo` and `diff`.

use std::io::{self, IsTerminal};
use std::path::Path;

use serde_json::json;

use super::Asking;
use crate::agent::revision::{self, Revision, Wish};
use crate::agent::session::SHORTCUT;
use crate::agent::thread::Thread;
use crate::cli::args::{Listing, Shared};
use crate::cli::{console, load_config};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::front;
use crate::ledger::index;
use crate::text;
use crate::undo::difference::Difference;

const LISTED_STEPS: usize = 100;
const SEARCHED_SESSIONS: usize = 20;

#[derive(clap::Args)]
pub struct Undo {
    /// Go back to before this turn [default: the last]
    #[arg(long, value_name = "TURN")]
    to: Option<usize>,
    /// Only list the turns
    #[arg(long, conflicts_with = "to")]
    pub list: bool,
    #[command(flatten)]
    revise: Revise,
}

#[derive(clap::Args)]
pub struct Revise {
    /// Its name, its id or the start of that [default: the latest here, or else anywhere]
    session: Option<String>,
    /// Also overwrite what was changed since. Going the other way brings that back
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    asking: Asking,
}

#[derive(clap::Args)]
pub struct Diff {
    /// Its name, its id or the start of that [default: the latest here, or else anywhere]
    session: Option<String>,
    /// Only this turn [default: the last that changed a file]
    #[arg(long, value_name = "TURN")]
    turn: Option<usize>,
    /// This turn and all after it
    #[arg(long, value_name = "TURN", conflicts_with = "turn")]
    since: Option<usize>,
    #[command(flatten)]
    listing: Listing,
}

/// Unless it is named, the latest that has something to undo, or else to redo.
fn session(config: &Config, name: Option<&str>, wish: Wish) -> Result<String> {
    if let Some(name) = name {
        return front::sessions::find(config, name).map(|(session, _)| session.id);
    }
    let mut all = index::sessions(&config.home)?;
    all.retain(|session| session.source == SHORTCUT || front::inspect::is_conversation(session));
    let latest = all.iter().min_by_key(|session| Path::new(&session.cwd) != config.cwd);
    let latest = latest.ok_or_else(|| Error::new("there are no sessions yet"))?;
    let fits = |id: &str| match (Thread::read(&config.home, id), wish) {
        (Ok(thread), Wish::Undo(_)) => !thread.turns.is_empty(),
        (Ok(thread), Wish::Redo) => !thread.undone.is_empty(),
        (Err(_), _) => true,
    };
    let mut same_folder = all.iter().filter(|session| session.cwd == latest.cwd).take(SEARCHED_SESSIONS);
    Ok(same_folder.find(|session| fits(&session.id)).unwrap_or(latest).id.clone())
}

pub fn undo(mut shared: Shared, Undo { to, list, revise: request }: Undo) -> Result<()> {
    if !list {
        return revise(shared, request, Wish::Undo(to));
    }
    let config = load_config(&mut shared, request.asking.settings)?;
    let turns = revision::numbered(
        &Thread::read(&config.home, &session(&config, request.session.as_deref(), Wish::Undo(None))?)?.turns,
        1,
    );
    if request.asking.json {
        return console::json(&turns);
    }
    let rows = turns.into_iter().map(|turn| {
        let time = text::head(&turn.time, 16).replace('T', " ");
        [turn.number.to_string(), time, turn.changed.to_string(), text::summary(&turn.text, 70)]
    });
    console::table(
        &[["TURN", "TIME (UTC)", "CHANGES", "REQUEST"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>(),
    )
}

pub fn redo(shared: Shared, request: Revise) -> Result<()> {
    revise(shared, request, Wish::Redo)
}

fn revise(mut shared: Shared, Revise { session: name, force, asking }: Revise, wish: Wish) -> Result<()> {
    let config = load_config(&mut shared, asking.settings)?;
    let revision = Revision::plan(&config, &session(&config, name.as_deref(), wish)?, wish, force)?;
    let (verb, done, way_back) = match wish {
        Wish::Undo(_) => ("Undo", "Undone", "redo"),
        Wish::Redo => ("Redo", "Redone", "undo"),
    };
    let planned = &revision.report;
    console::note(&format!("Session {} in {}", planned.session, planned.folder.display()));
    console::note(&planned.lines(LISTED_STEPS).join("\n"));
    planned.warnings.iter().for_each(|warning| console::warning(warning));
    if planned.could_be_forced() {
        console::note(&format!("With --force, files that clash are put back too, and `{way_back}` returns them."));
    }
    console::confirm(&format!("{verb} this?"), asking.yes)?;
    let report = revision.carry_out()?;
    if asking.json {
        return console::json(&report);
    }
    let left = if report.left.is_empty() { String::new() } else { format!(", and {} left alone", report.left.len()) };
    let changes = text::count(report.files.len(), "change");
    console::line(&format!("{done}: {changes}{left}. `interpreter {way_back}` takes that back."))
}

pub fn diff(mut shared: Shared, Diff { session: name, turn, since, listing }: Diff) -> Result<()> {
    let config = load_config(&mut shared, listing.settings)?;
    let id = session(&config, name.as_deref(), Wish::Undo(None))?;
    let (files, warnings) = revision::differences(&config.home, &id, turn.or(since).map(|first| (first, turn)))?;
    if listing.json {
        return console::json(&json!({"session": id, "files": files, "warnings": warnings}));
    }
    warnings.iter().for_each(|warning| console::warning(warning));
    files.is_empty().then(|| console::note("No file that undo covers was changed."));
    let is_seen = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let text = unified(&files, is_seen);
    if is_seen { console::styled(&text) } else { console::exact(&text) }
}

/// A unified diff of each, with a line before each that says what a diff cannot.
pub fn unified(differences: &[Difference], coloured: bool) -> String {
    let mut lines = Vec::new();
    for difference in differences {
        lines.push(("1", format!("# {}", difference.title())));
        if difference.diff.is_empty() {
            continue;
        }
        for (mark, side, absent) in [("---", "a", "created"), ("+++", "b", "deleted")] {
            let name =
                if difference.change == absent { "/dev/null".into() } else { format!("{side}/{}", difference.path) };
            lines.push(("2", format!("{mark} {name}")));
        }
        let style = |line: &str| {
            [('+', "32"), ('-', "31"), ('@', "36")].into_iter().find(|it| line.starts_with(it.0)).map_or("0", |it| it.1)
        };
        lines.extend(difference.diff.split_terminator('\n').map(|line| (style(line), line.to_owned())));
    }
    let draw = |(style, line): (&str, String)| match coloured {
        true => format!("\x1b[{style}m{}\x1b[0m\n", text::inert(&line)),
        false => line + "\n",
    };
    lines.into_iter().map(draw).collect()
}
