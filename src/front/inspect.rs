//! Lists the conversations, and rebuilds a request from the record.

use crate::agent::{contract, session};
use crate::audit::sources::{Part, Sources};
use crate::digest;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::index::{self, Summary};
use crate::ledger::requests::Requests;
use crate::ledger::{Kind, export, reader, verify};

/// The sessions that hold a conversation, the latest first.
pub fn conversations(home: &Home) -> Result<Vec<Summary>> {
    Ok(index::sessions(home)?.into_iter().filter(is_conversation).collect())
}

pub fn is_conversation(session: &Summary) -> bool {
    !is_one_off(session) && ![contract::SOURCE, session::SHORTCUT, session::SUBAGENT].contains(&session.source.as_str())
}

fn is_one_off(session: &Summary) -> bool {
    [session::CONFINED, session::DOCTOR].contains(&session.source.as_str())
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
    pub requests: Requests,
    pub sources: Sources,
    pub sha256: String,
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
