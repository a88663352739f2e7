//! Opens the record for a run: a new session, an old one to go on with, or a copy of one.

use serde_json::Value;

use super::history::{History, role};
use super::revision;
use super::thread::Thread;
use crate::config::Config;
use crate::config::tree::{Layer, show_key};
use crate::error::Result;
use crate::gate::approval;
use crate::home::digests;
use crate::ledger::{Kind, Record, data, ephemeral, reader};
use crate::sandbox::policy::Policy;

/// The `source` of a session in the interactive terminal.
pub const TERMINAL: &str = "terminal";
/// And of one in which a shortcut was run.
pub const SHORTCUT: &str = "shortcut";
/// The source of a session that the `sandbox` command began.
pub const CONFINED: &str = "sandbox";
pub const DOCTOR: &str = "doctor";
pub const SUBAGENT: &str = "subagent";

#[derive(Clone)]
pub enum Start {
    New,
    Resume(String),
    Fork(String),
    /// A copy that has only this many of the user's requests, with what came of them.
    Rewind(String, usize),
}

pub struct Opened {
    pub record: Record,
    pub history: History,
    pub warning: Option<String>,
}

/// `header` is the data of this run's `session` entry.
pub fn open(config: &Config, start: &Start, mut header: data::Session, is_ephemeral: bool) -> Result<Opened> {
    let Config { home, redactor, .. } = config;
    let (mut thread, mut history) = (Thread::default(), History::default());
    let (record, torn) = match start {
        Start::New => (Record::create(home, redactor)?, 0),
        Start::Resume(id) => {
            revision::recover(home)?;
            Record::resume(home, id, redactor, |entry| thread.add(entry))?
        }
        Start::Fork(id) | Start::Rewind(id, _) => {
            let parent = reader::read_whole(home, id, |entry| thread.add(entry))?;
            header.forked_from = Some(data::Fork { session: id.clone(), head: parent.head });
            (Record::create(home, redactor)?, 0)
        }
    };
    is_ephemeral.then(|| ephemeral::mark(home, &record)).transpose()?;
    let (mut inherited, mut requests) = (Vec::new(), 0);
    for entry in thread.entries {
        requests += usize::from(entry.kind == Kind::Message && entry.text("role") == role::USER);
        if matches!(start, Start::Rewind(_, kept) if requests > *kept) {
            break;
        }
        history.apply(entry.kind, &entry.data)?;
        inherited.extend(
            (header.forked_from.is_some() && History::is_made_of(entry.kind)).then_some((entry.kind, entry.data)),
        );
    }
    let found_loss = record.begin(header)?;
    // A fork has its own copy, so that either session can be erased without the other.
    inherit(&record, inherited)?;
    let warning =
        (torn > 0).then(|| format!("the last run ended in the middle of a write; {torn} bytes of it were set aside"));
    let loss = found_loss.then(|| "entries are missing from the record; run `interpreter audit verify`".into());
    Ok(Opened { record, history, warning: loss.or(warning) })
}

pub(super) fn inherit(record: &Record, entries: Vec<(Kind, Value)>) -> Result<()> {
    entries.into_iter().try_for_each(|(kind, mut data)| {
        if let Some(fields) = data.as_object_mut() {
            fields.retain(|name, _| name != "blobs" && name != "output");
            fields.insert("inherited".into(), true.into());
        }
        record.append_value(kind, data)
    })
}

/// Names a session that is not open, or puts it away or takes it back.
pub fn label(config: &Config, id: &str, label: &data::Label<'_>) -> Result<()> {
    let (record, _) = Record::resume(&config.home, id, &config.redactor, |_| Ok(()))?;
    record.append(label)?;
    record.checkpoint()
}

/// What every run records about itself: the program, its limits and the settings that are not defaults.
pub fn header(config: &Config, policy: &Policy, source: &'static str) -> Result<data::Session> {
    let settings = config.resolved()?.into_iter().filter(|(_, leaf)| leaf.origin.layer != Layer::Default);
    // Trust entries for other folders say nothing about this run, and would name those folders.
    let settings = settings.filter(|(key, _)| key[0] != "projects");
    let settings = settings
        .map(|(key, leaf)| (show_key(&key), data::Setting { value: leaf.value, from: leaf.origin.to_string() }));
    Ok(data::Session {
        id: String::new(),
        source,
        binary: data::Binary { version: env!("CARGO_PKG_VERSION"), sha256: digests::of_own_program(&config.home).ok() },
        cwd: config.cwd.clone(),
        trust: data::ProjectTrust { level: config.project.level, as_it_is: config.project.is_trusted_as_is() },
        managed: config.managed.file.clone(),
        managed_sha256: config.managed.sha256.clone(),
        approval_policy: approval::policy(config)?,
        rules: serde_json::to_value(&config.controls.rules.prefixes)?,
        policy: serde_json::to_value(policy)?,
        config: settings.collect(),
        provider: None,
        model: None,
        model_details: None,
        forked_from: None,
        imported_from: None,
        parent: None,
        catalog: None,
    })
}
