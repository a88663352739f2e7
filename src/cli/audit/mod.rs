//! `audit`: checking the record, reading it and handing it over.

mod reading;
mod times;

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use super::args::{Listing, Shared};
use super::{FAILURE, console, forward, load_config, schemas};
use crate::config::settings::Forwarded;
use crate::error::{Error, Result};
use crate::front;
use crate::home::Home;
use crate::ledger::anchor::Anchor;
use crate::ledger::verify::{self, Expected, Report};
use crate::ledger::{self, catalog, export, index};
use crate::{identity, text};

#[derive(Subcommand)]
pub enum Command {
    /// Check every hash, seal and blob
    Verify {
        /// Only this session [default: the whole record]
        session: Option<String>,
        /// Require this owner: a .pub file, its line, or a fingerprint
        #[arg(long, value_name = "KEY")]
        owner: Vec<String>,
        /// Require the checkpoints in this file
        #[arg(long, value_name = "FILE")]
        anchor: Vec<PathBuf>,
        #[command(flatten)]
        source: Source,
    },
    /// Print what happened in a session, step by step
    Show(reading::Show),
    /// Find steps in any session
    Search(reading::Search),
    /// Print a signed checkpoint, to keep somewhere else
    Anchor(Listing),
    /// Write sessions to a folder that verifies on any machine
    Export {
        /// Which sessions [default: the latest]
        sessions: Vec<String>,
        /// Every session
        #[arg(long, conflicts_with = "sessions")]
        all: bool,
        /// A new folder [default: record-DATE-TIME]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Print a format's schema
    Schema {
        /// Which format
        #[arg(default_value = "record")]
        format: Format,
        #[command(flatten)]
        listing: Listing,
    },
    /// Send what is new in the record to syslog or an OTLP collector
    Forward {
        /// tcp://HOST:PORT, tls://HOST:PORT, unix:///dev/log, or an OTLP URL [default: `forward.to`]
        #[arg(long, value_name = "URL")]
        to: Option<String>,
        /// How much [default: `forward.send`, or checkpoints]
        #[arg(long, value_name = "WHAT")]
        send: Option<Forwarded>,
        /// Keep going, through any outage
        #[arg(long)]
        follow: bool,
        #[command(flatten)]
        listing: Listing,
    },
}

#[derive(Clone, ValueEnum)]
pub enum Format {
    /// A line of the record
    Record,
    /// A line of `exec --json`
    Events,
    /// config.toml
    Config,
    /// The tables of index.sqlite, in SQL
    Index,
}

#[derive(Args)]
pub struct Source {
    /// Read an export, or a copy of a home, instead of this home
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    #[command(flatten)]
    pub listing: Listing,
}

impl Source {
    /// An export's folder is a natural thing to type in place of a session.
    pub fn accept_folder(&mut self, session: &mut Option<String>) {
        let is_export = |name: &mut String| export::is_export(&Home::evidence(name.as_str().into()));
        self.from = self.from.take().or_else(|| session.take_if(is_export).map(PathBuf::from));
    }

    pub fn home(&self) -> Result<Home> {
        match self.from.clone().map(Home::evidence) {
            None => {
                let home = Home::locate()?;
                if identity::folder::has_staged(&home) {
                    catalog::current_key(&home)?;
                }
                Ok(home)
            }
            Some(folder) if folder.catalog().exists() || export::is_export(&folder) => Ok(folder),
            Some(folder) => Err(Error::new(format!("{} holds no record", folder.root().display()))
                .hint("Give --from the folder that has `ledger` in it.")),
        }
    }
}

pub async fn run(mut shared: Shared, command: Command) -> Result<u8> {
    match command {
        Command::Verify { mut session, owner, anchor, mut source } => {
            source.accept_folder(&mut session);
            let expected = Expected {
                owners: owner.iter().map(|key| identity::named_fingerprint(key)).collect::<Result<_>>()?,
                anchors: anchor.iter().map(|file| Anchor::read_all(file)).collect::<Result<Vec<_>>>()?.concat(),
            };
            check(&source.home()?, session.as_deref(), &expected, source.listing.json)
        }
        Command::Show(request) => reading::show(request),
        Command::Search(request) => reading::search(request),
        Command::Anchor(_) => {
            let home = Home::locate()?;
            // An anchor over a damaged catalog would vouch for it.
            catalog::current_key(&home).and_then(|_| ledger::listing::Listing::read_sound(&home))?;
            console::line(&serde_json::to_string(&catalog::anchor(&home)?)?).map(|()| 0)
        }
        Command::Export { sessions, all, output, listing } => hand_over(&sessions, all, output, listing.json),
        Command::Schema { format, listing } => match format {
            Format::Record => console::json(&schemas::record()),
            Format::Events => console::json(&schemas::events()),
            Format::Config => console::json(&schemas::config()),
            Format::Index if listing.json => console::json(&json!({"sql": index::SCHEMA})),
            Format::Index => console::exact(index::SCHEMA),
        }
        .map(|()| 0),
        Command::Forward { to, send, follow, listing } => {
            let mut config = load_config(&mut shared, listing.settings)?;
            if config.managed.forward.is_some() && (to.is_some() || send.is_some()) {
                return Err(config.managed.refusal("--to or --send", "forward"));
            }
            let forward = &mut config.settings.forward;
            if to.is_some() && to != forward.to {
                // They were meant for another collector.
                forward.http_headers.clear();
            }
            (forward.to, forward.send) = (to.or(forward.to.take()), send.unwrap_or(forward.send));
            forward::run(&config, follow, listing.json).await
        }
    }
}

fn check(home: &Home, session: Option<&str>, expected: &Expected, json: bool) -> Result<u8> {
    // A whole id need not have a file: a missing one is exactly what must be reported.
    let find = |text: &str| if ledger::is_session_id(text) { Ok(text.to_owned()) } else { index::find(home, text) };
    let report = verify::verify(home, session.map(find).transpose()?.as_deref(), expected)?;
    let status = if report.ok { 0 } else { FAILURE };
    if json { console::json(&report) } else { tell(&report, expected) }.map(|()| status)
}

fn tell(report: &Report, expected: &Expected) -> Result<()> {
    if report.chains.is_empty() {
        return console::line("There is no record yet.");
    }
    let line = |text: String| console::line(&text.replace('\n', "\\n"));
    for chain in &report.chains {
        if let Some(problem) = &chain.problem {
            line(format!("FAILED {}: {problem}. Its first {} entries are sound.", chain.id, chain.sound_entries))?;
        }
        chain.note.iter().try_for_each(|note| line(format!("note: {} {note}", chain.id)))?;
    }
    let sound = report.chains.iter().skip(1).filter(|chain| chain.ok).count();
    if !report.ok {
        console::line(&format!("{sound} of {} sound.", text::count(report.chains.len() - 1, "session")))?;
        console::error(&Error::new("the record does not verify").hint(
            "Keep it as it is, and compare it with a backup. To go on with a sound record, use a new INTERPRETER_HOME.",
        ));
        return Ok(());
    }
    let (owner, entries) = (report.owner.clone().unwrap_or_default(), report.chains.iter().map(|it| it.sound_entries));
    let (what, sessions) = (if report.export { "an export of the" } else { "the" }, text::count(sound, "session"));
    console::line(&format!(
        "OK: {what} catalog and {sessions}, {} entries, under owner key {owner}",
        entries.sum::<u64>()
    ))?;
    if let Some(latest) = expected.anchors.iter().max_by_key(|anchor| anchor.seq) {
        line(format!(
            "It agrees with {}, the latest from {}.",
            text::count(expected.anchors.len(), "anchor"),
            latest.time
        ))?;
    }
    if report.erased_sessions > 0 {
        console::line(&format!("note: the catalog shows {} erased", text::count(report.erased_sessions, "session")))?;
    }
    for earlier in expected.owners.iter().filter(|given| **given != owner) {
        console::line(&format!("note: {earlier} was an earlier owner, and signed it over"))?;
    }
    if report.export && expected.owners.is_empty() {
        console::line("note: anyone can make keys. Pass --owner with the key that you expect.")?;
    }
    Ok(())
}

fn hand_over(names: &[String], all: bool, output: Option<PathBuf>, json: bool) -> Result<u8> {
    let home = Home::locate()?;
    let mut sessions: BTreeSet<String> = match names {
        [] if all => ledger::session_files(&home)?,
        [] => [front::inspect::named_or_latest(&home, None)?].into(),
        names => names.iter().map(|name| index::find(&home, name)).collect::<Result<_>>()?,
    };
    // An export has no watermark, so a home that fails only that check must not pass as one.
    catalog::current_key(&home)?;
    let (listing, scan, listed) = verify::check_catalog(&home, false, &Expected::default());
    if let Some(damage) = scan.damage {
        return Err(damage
            .within("nothing was exported, since the catalog does not verify")
            .hint("Run `interpreter audit verify`."));
    }
    // A session whose file is gone must fail the export, not be left out.
    sessions.extend(listed.into_iter().filter(|_| all));
    let sessions: Vec<String> = sessions.difference(&listing.erased).cloned().collect();
    let folder = output.unwrap_or_else(|| {
        format!("record-{}", text::head(&ledger::now(), 19).replace('T', "-").replace(':', "")).into()
    });
    let owner = export::write(&home, &sessions, &folder)?.owner.unwrap_or_default();
    if json {
        return console::json(&json!({"folder": folder.to_string_lossy(), "sessions": sessions, "owner": owner}))
            .map(|()| 0);
    }
    let name = folder.to_string_lossy();
    console::line(&format!("Wrote {} to {name}. Check it anywhere with:", text::count(sessions.len(), "session")))?;
    console::line(&format!(
        "  interpreter audit verify --from {} --owner {owner}",
        shlex::try_quote(&name).unwrap_or_default()
    ))
    .map(|()| 0)
}
