//! One session's chain, held by the process that runs it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::rc::Rc;

use serde_json::Value;

use super::blobs::Blobs;
use super::catalog::{self, Writer};
use super::chain::{Chain, open_file};
use super::data::{self, Data};
use super::entry::{Entry, Head, Kind};
use super::requests::Requests;
use super::{ephemeral, index, reader};
use crate::config::secrets::Redactor;
use crate::error::{Context, Error, Result, if_exists};
use crate::home::Home;
use crate::identity::AgentKey;
use crate::os;

/// Clones share one chain, so that the proxy can record a connection while the loop waits on the model.
#[derive(Clone)]
pub struct Record {
    id: Rc<str>,
    open: Rc<RefCell<Open>>,
}

struct Open {
    home: Home,
    key: AgentKey,
    redactor: Redactor,
    chain: Chain,
    requests: Requests,
    /// The head that this process last put in the catalog.
    listed: Option<Head>,
}

pub fn is_session_id(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok_and(|id| id.hyphenated().to_string() == text)
}

/// The ids of the session files, oldest first.
pub fn session_files(home: &Home) -> Result<BTreeSet<String>> {
    let folder = home.sessions();
    let mut ids = BTreeSet::new();
    for entry in if_exists(fs::read_dir(&folder)).at("list", &folder)?.into_iter().flatten() {
        let name = entry.at("list", &folder)?.file_name();
        ids.extend(name.to_string_lossy().strip_suffix(".jsonl").map(str::to_owned));
    }
    Ok(ids)
}

impl Record {
    fn new(home: &Home, id: &str, key: AgentKey, redactor: &Redactor, chain: Chain, requests: Requests) -> Self {
        let open = Open { home: home.clone(), key, redactor: redactor.clone(), chain, requests, listed: None };
        Self { id: id.into(), open: Rc::new(RefCell::new(open)) }
    }

    /// Whatever is appended passes through `redactor`.
    pub fn create(home: &Home, redactor: &Redactor) -> Result<Self> {
        let key = AgentKey::open(home)?;
        let id = uuid::Uuid::now_v7().to_string();
        let chain = Chain::resume(&id, home.session(&id), lock(home, &id, true)?, Blobs(home.blobs(&id)), None, 0);
        Ok(Self::new(home, &id, key, redactor, chain, Requests::default()))
    }

    /// Verifies a session, hands each entry to `visit`, and holds it open to go on.
    /// Also returns how many bytes of an unfinished write were set aside.
    pub fn resume(
        home: &Home,
        id: &str,
        redactor: &Redactor,
        mut visit: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<(Self, usize)> {
        let (key, file) = (catalog::current_key(home)?, lock(home, id, false)?);
        let mut requests = Requests::default();
        let scan = reader::read_whole(home, id, |entry| match entry.kind {
            Kind::Request => requests.replay(entry),
            _ => visit(entry),
        })?;
        let chain = Chain::resume(id, home.session(id), file, Blobs(home.blobs(id)), scan.head, scan.sealed_length);
        let record = Self::new(home, id, key, redactor, chain, requests);
        // A run that was killed after its first write has no head yet, and a second seal needs one.
        record.checkpoint()?;
        let torn = record.with(|open| open.chain.set_aside_torn_end(&open.key))?;
        Ok((record, torn))
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The `seq` that the next entry will have.
    pub fn next_seq(&self) -> u64 {
        Head::next(self.open.borrow().chain.head()).0
    }

    /// Whether something else still holds the session open.
    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.open) > 1
    }

    fn with<T>(&self, work: impl FnOnce(&mut Open) -> T) -> T {
        work(&mut self.open.borrow_mut())
    }

    /// Adds the `session` entry that opens each run. It names the catalog's head, so a cut catalog shows.
    /// Returns whether the catalog was found cut.
    pub fn begin(&self, header: data::Session) -> Result<bool> {
        let (head, found_loss) = self.with(|open| {
            open.listed = None;
            let mut writer = Writer::open(&open.home, &mut open.key)?;
            writer.commit().map(|head| (head, writer.found_loss))
        })?;
        self.append(&data::Session { id: self.id().into(), catalog: Some(head), ..header }).map(|()| found_loss)
    }

    /// Queues an entry. It is not on disk until `commit`.
    pub fn append<D: Data>(&self, data: &D) -> Result<()> {
        self.append_value(D::KIND, serde_json::to_value(data)?)
    }

    pub fn append_value(&self, kind: Kind, mut data: Value) -> Result<()> {
        self.with(|open| {
            open.redactor.json(&mut data);
            open.chain.append(kind, data)
        })
    }

    /// `output` has been masked already.
    pub fn append_result(&self, mut data: Value, output: &[u8]) -> Result<()> {
        self.with(|open| {
            open.redactor.json(&mut data);
            open.chain.append_with_bytes(Kind::Result, data, "output", output)
        })
    }

    /// A request is kept exactly. All that it was made from has been masked.
    pub fn append_request(&self, body: &str) -> Result<()> {
        self.with(|open| open.chain.add(&open.requests.add(body)))
    }

    /// Returns once every queued entry is sealed and synced, and the catalog knows of this run.
    pub fn commit(&self) -> Result<()> {
        if self.open.borrow().listed.is_none() {
            return self.checkpoint();
        }
        let open = &mut *self.open.borrow_mut();
        open.chain.commit(&open.key)
    }

    /// Commits, then puts the head in the catalog, so that cutting the session short of it shows.
    pub fn checkpoint(&self) -> Result<()> {
        let open = &mut *self.open.borrow_mut();
        open.chain.commit(&open.key)?;
        let Some(head) = open.chain.head().filter(|head| Some(*head) != open.listed.as_ref()) else { return Ok(()) };
        let listed = data::SessionHead { session: self.id(), seq: head.seq, sha256: &head.sha256 };
        Writer::open(&open.home, &mut open.key)?.add(&listed)?.commit()?;
        open.listed = Some(head.clone());
        Ok(())
    }

    /// Deletes the session's text whole.
    pub fn erase(self) -> Result<()> {
        ephemeral::erase(&self.open.borrow().home, &self.id)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.chain.discard_if_empty();
    }
}

/// The session's own file goes last, so that whatever a crash leaves can be found and erased again.
pub fn remove_text(home: &Home, id: &str) -> Result<()> {
    let (path, blobs) = (home.session(id), home.blobs(id));
    if_exists(fs::remove_dir_all(&blobs)).at("remove", &blobs)?;
    index::forget(home, id)?;
    fs::remove_file(&path).at("remove", &path)?;
    // A reader may have put it back meanwhile.
    index::forget(home, id)
}

pub fn lock(home: &Home, id: &str, create: bool) -> Result<File> {
    let path = home.session(id);
    let file = open_file(&path, create)?;
    match os::try_lock(&file) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::new(format!("session {id} is in use by another process"))
            .hint(format!("Wait for it to end, or branch off with `interpreter exec fork {id}`."))),
        Err(TryLockError::Error(cause)) => Err(cause).at("lock", &path),
    }
}
