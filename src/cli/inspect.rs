//! Commands that only look: at the settings, the sessions and their requests.

use serde_json::{Value, json};

use super::console;
use crate::agent::{contract, session};
use crate::audit::sources::{Part, Sources};
use crate::config::Config;
use crate::config::tree::show_key;
use crate::digest;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::index::{self, Summary};
use crate::ledger::requests::Requests;
use crate::ledger::{Kind, export, reader, verify};

pub fn settings(config: &Config, json: bool) -> Result<u8> {
    let resolved = config.resolved()?;
    if json {
        let entries =
            resolved.iter().map(|(key, leaf)| (show_key(key), json!({"value": leaf.value, "origin": leaf.origin})));
        console::json(&entries.collect::<Value>())?;
    } else {
        resolved.iter().try_for_each(|(key, leaf)| {
            console::line(&format!("{} = {}  # {}", show_key(key), leaf.value, leaf.origin))
        })?;
    }
    Ok(0)
}

/// The sessions that hold a conversation, the latest first.
pub fn conversations(home: &Home) -> Result<Vec<Summary>> {
    Ok(index::sessions(home)?.into_iter().filter(is_conversation).collect())
}

pub fn is_conversation(session: &Summary) -> bool {
    !is_one_off(session) && ![contract::SOURCE, session::SHORTCUT, session::SUBAGENT].contains(&session.source.as_str())
}

fn is_one_off(session: &Summary) -> bool {
    [super::confine::SOURCE, super::doctor::SOURCE].contains(&session.source.as_str())
}

/// The session that `prefix` begins, or else the latest conversation, or else the latest of any kind.
pub fn named_or_latest(home: &Home, prefix: Option<&str>) -> Result<String> {
    if let Some(prefix) = prefix {
        return index::find(home, prefix);
    }
    let latest = index::sessions(home)?.into_iter().min_by_key(is_one_off);
    latest.map(|session| session.id).ok_or_else(|| Error::new("there are no sessions yet"))
}

/// A request as it was sent, made again from the record.
pub struct Rebuilt {
    requests: Requests,
    sources: Sources,
    sha256: String,
    /// Why only a part of the session could be read.
    pub damage: Option<Error>,
}

impl Rebuilt {
    pub fn parts(&self) -> Vec<Part> {
        self.sources.account_for(self.requests.body())
    }
}

pub fn rebuild(home: &Home, id: &str, number: Option<u64>, by_source: bool) -> Result<Rebuilt> {
    let (listing, catalog, _) = verify::check_catalog(home, export::is_export(home), &Default::default());
    let (mut sources, mut since_request) = (Sources::default(), Vec::new());
    let (mut requests, mut recorded, mut total) = (Requests::default(), String::new(), 0);
    let scan = reader::read_sound_part(home, &listing, id, |entry| {
        total += u64::from(entry.kind == Kind::Request);
        if entry.kind == Kind::Request && number.is_none_or(|number| total <= number) {
            entry.text("sha256").clone_into(&mut recorded);
            requests.replay(entry)?;
            since_request.drain(..).for_each(|earlier| sources.note(&earlier));
        } else if by_source && number.is_none_or(|number| total < number) {
            since_request.push(entry.clone());
        }
        Ok(())
    });
    let damage = scan.damage.or(catalog.damage);
    let damage =
        damage.map(|cause| cause.within("only the sound part was read").hint("Run `interpreter audit verify`."));
    if total == 0 || number.is_some_and(|number| number > total) {
        let few =
            Error::new(format!("session {id} has {total} requests")).hint("Choose another with --request or SESSION.");
        return Err(damage.unwrap_or(few));
    }
    if digest::of(requests.body().as_bytes()) != recorded {
        return Err(
            Error::new("the rebuilt request does not have its recorded digest").hint("Run `interpreter audit verify`.")
        );
    }
    Ok(Rebuilt { requests, sources, sha256: recorded, damage })
}

pub fn request(home: &Home, session: Option<&str>, number: Option<u64>, by_source: bool, json: bool) -> Result<u8> {
    let id = named_or_latest(home, session)?;
    let Rebuilt { requests, sources, sha256: recorded, damage } = rebuild(home, &id, number, by_source)?;
    if by_source {
        let (parts, bytes) = (sources.account_for(requests.body()), requests.body().len());
        match json {
            true => {
                console::json(&json!({"session": id, "request": requests.count(), "bytes": bytes, "sources": parts}))?
            }
            false => show_parts(parts, bytes)?,
        }
    } else if json {
        console::json(
            &json!({"session": id, "request": requests.count(), "sha256": recorded, "body": requests.body()}),
        )?;
    } else {
        console::exact(requests.body())?;
    }
    damage.map_or(Ok(0), Err)
}

fn show_parts(parts: Vec<Part>, total: usize) -> Result<()> {
    let row = |Part { source, seq, bytes, start }| {
        let share = format!("{:>4.0}%", 100.0 * bytes as f64 / total.max(1) as f64);
        [source, seq.map(|seq| format!("#{seq}")).unwrap_or_default(), format!("{bytes:>8}"), share, start]
    };
    let sum = Part { source: "total".into(), seq: None, bytes: total, start: String::new() };
    let heading = ["SOURCE", "ENTRY", "   BYTES", "SHARE", "STARTS WITH"].map(String::from);
    console::table(&[heading].into_iter().chain(parts.into_iter().chain([sum]).map(row)).collect::<Vec<_>>())
}
