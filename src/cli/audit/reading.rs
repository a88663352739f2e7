//! `audit show` and `audit search`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{Source, times};
use crate::audit::report::Report;
use crate::audit::search::{self, Query};
use crate::audit::timeline::{Step, Tone};
use crate::cli::{FAILURE, console};
use crate::error::{Error, Result};
use crate::front;
use crate::ledger::verify::{self, ChainReport, Expected};
use crate::ledger::{Kind, catalog, export, index, reader};
use crate::{files, identity, text};

const MOST_LINES: usize = 20;
const LINE_BYTES: usize = 400;

#[derive(Args)]
pub struct Show {
    /// A session, or `catalog` for keys, trust and downloads [default: the latest]
    session: Option<String>,
    /// Leave nothing out
    #[arg(long)]
    full: bool,
    /// Make a report that any browser opens, offline
    #[arg(long, conflicts_with = "json")]
    html: bool,
    /// Write the report here [default: standard output]
    #[arg(short, long, value_name = "FILE", requires = "html")]
    output: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
}

#[derive(Args)]
pub struct Search {
    /// Each must appear, in any case. Quote a phrase
    words: Vec<String>,
    /// A UTC date or time, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = times::since)]
    since: Option<String>,
    /// The same, for the end
    #[arg(long, value_name = "TIME", value_parser = times::until)]
    until: Option<String>,
    /// Such as action, result, decision, approval, hook, connection or message
    #[arg(long, value_delimiter = ',', value_parser = kind)]
    kind: Vec<Kind>,
    /// Part of a file's path, or of one that a command names or runs in
    #[arg(long)]
    path: Option<String>,
    /// A host, and any name under it
    #[arg(long)]
    host: Option<String>,
    /// Only this session
    #[arg(long)]
    session: Option<String>,
    /// The most matches to print, the latest first
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u32,
    /// Index the record afresh first
    #[arg(long)]
    rebuild: bool,
    #[command(flatten)]
    source: Source,
}

fn kind(name: &str) -> Result<Kind, &'static str> {
    let kind = serde_json::from_value(name.to_lowercase().into()).ok().filter(|kind| *kind != Kind::Unknown);
    kind.ok_or("expected a kind of entry, such as action, result, decision, approval, hook, connection or message")
}

pub fn show(mut request: Show) -> Result<u8> {
    request.source.accept_folder(&mut request.session);
    let (home, json) = (request.source.home()?, request.source.listing.json);
    let id = match request.session.as_deref() {
        Some(catalog::ID) if home.catalog().exists() => catalog::ID.to_owned(),
        // One whose file is gone must be reported as that.
        Some(id) if crate::ledger::is_session_id(id) => id.to_owned(),
        name => front::inspect::named_or_latest(&home, name)?,
    };
    let (listing, catalog_scan, _) = verify::check_catalog(&home, export::is_export(&home), &Expected::default());
    let (mut report, mut steps, mut printed, mut day) = (Report::new(request.full), Vec::new(), Ok(()), String::new());
    let scan = reader::read_sound_part(&home, &listing, &id, |entry| {
        match Step::of(entry) {
            step if request.html => report.add(&step),
            step if json => steps.push(step),
            // Every step has these three, and `context show` prints them better.
            Step { kind: Kind::Request | Kind::Connection | Kind::Reply, tone: Tone::Routine, .. } if !request.full => {
            }
            step if printed.is_ok() => printed = print(&step, request.full, &mut day),
            _ => {}
        }
        Ok(())
    });
    printed?;
    let ChainReport { problem, note, .. } = ChainReport::new(&id, scan);
    let problem = problem.or(catalog_scan.damage.map(|damage| format!("catalog: {}", damage.message())));
    let owner = listing.keys.owners.last().map(identity::fingerprint).unwrap_or_default();
    let page = || report.page(&id, &owner, problem.as_deref());
    match &request.output {
        Some(file) => drop(files::write_atomically(&std::path::absolute(file)?, page().as_bytes())?),
        None if request.html => console::exact(&page())?,
        None if json => {
            console::json(
                &json!({"session": id, "ok": problem.is_none(), "problem": problem, "owner": owner, "steps": steps}),
            )?;
        }
        None if problem.is_none() => console::line(&format!("Verified: {id}, under owner key {owner}"))?,
        None => {}
    }
    note.iter().for_each(|note| console::note(&format!("note: {id} {note}")));
    if home.is_evidence {
        console::note("note: anyone can make keys. Check whose these are with `audit verify --owner`.");
    }
    let Some(problem) = problem else { return Ok(0) };
    console::error(
        &Error::new(format!("only the sound part is shown: {problem}")).hint("Run `interpreter audit verify`."),
    );
    Ok(FAILURE)
}

fn print(step: &Step, full: bool, day: &mut String) -> Result<()> {
    let (date, time) = step.time.split_once('T').unwrap_or_default();
    let mut shown = Vec::new();
    if day != date {
        shown.push(format!("{date} UTC"));
        date.clone_into(day);
    }
    shown.push(format!("{} #{:<4} {}", text::head(time, 8), step.seq, step.title));
    let lines = match (full || !step.may_be_cut(), step.folded) {
        (true, _) => step.lines(usize::MAX, usize::MAX),
        (false, true) => Vec::new(),
        (false, false) => step.lines(MOST_LINES, LINE_BYTES),
    };
    shown.extend(lines.iter().map(|line| format!("{:15}| {line}", "").trim_end().to_owned()));
    console::line(&shown.join("\n"))
}

pub fn search(request: Search) -> Result<u8> {
    let Search { words, since, until, kind: kinds, path, host, session, limit, rebuild, source } = request;
    let home = source.home()?;
    let session =
        session.map(|name| if name == catalog::ID { Ok(name) } else { index::find(&home, &name) }).transpose()?;
    let found = search::search(&home, &Query { words, session, since, until, kinds, path, host, limit, rebuild })?;
    if source.listing.json {
        console::json(&found)?;
    } else {
        for found in &found.matches {
            let time = text::head(&found.time, 19).replace('T', " ");
            console::line(&format!("{time}  {} #{}  {}", found.session, found.seq, found.title))?;
            if !found.excerpt.is_empty() {
                console::line(&format!("    {}", found.excerpt))?;
            }
        }
        match (found.matches.len(), found.more) {
            (_, true) => console::note("There are more. Narrow the search, or raise --limit."),
            (0, _) => console::note("Nothing matches."),
            _ => {}
        }
    }
    found
        .problems
        .iter()
        .for_each(|problem| console::warning(&format!("only the sound part was searched of {problem}")));
    Ok(if found.problems.is_empty() { 0 } else { FAILURE })
}
