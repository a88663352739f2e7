//! One session's chain, held by the process that runs it.

use std::fs::{self, File, TryLockError};

use serde_json::{Value, json};

use super::blobs::Blobs;
use super::chain::{Chain, open_file};
use super::entry::{Entry, Head, Kind};
use super::requests::Requests;
use super::{catalog, index, verify};
use crate::error::{Context, Error, Result, if_exists};
use crate::home::Home;
use crate::identity::AgentKey;

pub struct Record {
    id: String,
    home: Home,
    key: AgentKey,
    chain: Chain,
    requests: Requests,
    /// The head that this process last put in the catalog.
    listed: Option<Head>,
}

pub fn is_session_id(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok_and(|id| id.hyphenated().to_string() == text)
}

impl Record {
    pub fn create(home: &Home) -> Result<Self> {
        let key = AgentKey::open(home)?;
        let id = uuid::Uuid::now_v7().to_string();
        let file = lock(home, &id, true)?;
        let chain = Chain::resume(&id, home.session(&id), file, Blobs(home.blobs(&id)), None, 0);
        Ok(Self { id, home: home.clone(), key, chain, requests: Requests::default(), listed: None })
    }

    /// Verifies a session, hands each entry to `visit`, and holds it open to go on.
    /// Also returns how many bytes of an unfinished write were set aside.
    pub fn resume(home: &Home, id: &str, mut visit: impl FnMut(&Entry) -> Result<()>) -> Result<(Self, usize)> {
        let key = AgentKey::open(home)?;
        let file = lock(home, id, false)?;
        let mut requests = Requests::default();
        let scan = verify::read(home, id, |entry| match entry.kind {
            Kind::Request => requests.replay(entry),
            _ => visit(entry),
        })?;
        let mut chain = Chain::resume(id, home.session(id), file, Blobs(home.blobs(id)), scan.head, scan.sealed_length);
        if !scan.torn.is_empty() {
            chain.set_aside(&scan.torn, &key)?;
        }
        Ok((Self { id: id.to_owned(), home: home.clone(), key, chain, requests, listed: None }, scan.torn.len()))
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Adds the `session` entry that opens each run. It names the catalog's head, so a cut catalog shows.
    pub fn begin(&mut self, mut data: Value) -> Result<()> {
        data["id"] = self.id.as_str().into();
        data["catalog"] = serde_json::to_value(catalog::append(&self.home, &self.key, [])?)?;
        self.append(Kind::Session, data)
    }

    /// Queues an entry. It is not on disk until `commit`.
    pub fn append(&mut self, kind: Kind, data: Value) -> Result<()> {
        self.chain.append(kind, data)
    }

    pub fn append_result(&mut self, data: Value, output: &[u8]) -> Result<()> {
        self.chain.append_with_bytes(Kind::Result, data, "output", output)
    }

    pub fn append_request(&mut self, body: &str) -> Result<()> {
        let data = self.requests.add(body);
        self.append(Kind::Request, data)
    }

    /// Returns once every queued entry is sealed and synced, and the catalog knows of this run.
    pub fn commit(&mut self) -> Result<()> {
        self.chain.commit(&self.key)?;
        if self.listed.is_none() { self.checkpoint() } else { Ok(()) }
    }

    /// Commits, then puts the head in the catalog, so that cutting the session short of it shows.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.chain.commit(&self.key)?;
        let Some(head) = self.chain.head().filter(|head| Some(*head) != self.listed.as_ref()) else { return Ok(()) };
        let data = json!({"session": self.id, "seq": head.seq, "sha256": head.sha256});
        catalog::append(&self.home, &self.key, [(Kind::Head, data)])?;
        self.listed = Some(head.clone());
        Ok(())
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.chain.discard_if_empty();
    }
}

/// Deletes a session's text whole. The catalog keeps only its id, its heads and that it was erased.
pub fn erase(home: &Home, id: &str) -> Result<()> {
    let _held = lock(home, id, false)?;
    catalog::append(home, &AgentKey::open(home)?, [(Kind::Erasure, json!({"session": id}))])?;
    let (path, blobs) = (home.session(id), home.blobs(id));
    if_exists(fs::remove_dir_all(&blobs)).at("remove", &blobs)?;
    fs::remove_file(&path).at("remove", &path)?;
    index::forget(home, id)
}

fn lock(home: &Home, id: &str, create: bool) -> Result<File> {
    let path = home.session(id);
    let file = open_file(&path, create)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::new(format!("session {id} is in use by another process"))
            .hint(format!("Wait for it to end, or branch off with `interpreter exec fork {id}`."))),
        Err(TryLockError::Error(cause)) => Err(cause).at("lock", &path),
    }
}
