//! Checks sessions against their seals, their blobs and the catalog.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::BufReader;

use serde::{Deserialize, Serialize};

use super::blobs::Blobs;
use super::catalog;
use super::entry::{Entry, Head, Kind};
use super::scan::{Keys, Scan, scan};
use crate::error::{Context, Error, Result, if_exists};
use crate::home::Home;
use crate::identity;

#[derive(Debug, Serialize)]
pub struct Report {
    pub ok: bool,
    /// The fingerprint of the key that everything was checked against.
    pub owner: Option<String>,
    /// The catalog, then each session.
    pub chains: Vec<ChainReport>,
}

#[derive(Debug, Serialize)]
pub struct ChainReport {
    pub id: String,
    pub ok: bool,
    /// How many entries from the start are sealed and sound.
    pub sound_entries: u64,
    pub problem: Option<String>,
    pub note: Option<String>,
}

impl ChainReport {
    fn new(id: &str, outcome: Result<Scan>) -> Self {
        let scan = outcome.unwrap_or_else(|error| Scan { damage: Some(error), ..Scan::default() });
        let torn = scan.torn.len();
        Self {
            id: id.to_owned(),
            ok: scan.damage.is_none(),
            sound_entries: Head::next(scan.head.as_ref()).0,
            problem: scan.damage.map(|error| error.message().to_owned()),
            note: (torn > 0).then(|| format!("ends with {torn} bytes of an unfinished write, which are not content")),
        }
    }
}

/// Verifies one session, or the whole record.
pub fn verify(home: &Home, only: Option<&str>) -> Result<Report> {
    let catalog_length = || fs::metadata(home.catalog()).map(|metadata| metadata.len()).ok();
    let mut attempts = 0;
    loop {
        let before = catalog_length();
        let report = verify_once(home, only)?;
        attempts += 1;
        // A session that started meanwhile refers to catalog lines that were not read.
        if report.ok || before == catalog_length() || attempts == 5 {
            return Ok(report);
        }
    }
}

fn verify_once(home: &Home, only: Option<&str>) -> Result<Report> {
    let mut ids = session_files(home)?;
    if ids.is_empty() && !home.catalog().exists() && !home.first_catalog_mark().exists() && only.is_none() {
        return Ok(Report { ok: true, owner: None, chains: Vec::new() });
    }
    let owner = identity::owner(home)?;
    let fingerprint = identity::fingerprint(&owner);
    let mut known = Known::new(home, Keys::new(owner));
    let mut chains = vec![ChainReport::new(catalog::ID, known.scan_catalog())];
    ids.extend(known.heads.keys().filter(|id| !known.erased.contains(*id)).cloned());
    if let Some(id) = only {
        if !ids.contains(id) {
            let what = if known.erased.contains(id) { "was erased" } else { "does not exist" };
            return Err(Error::new(format!("session {id} {what}")).hint("List them with `interpreter sessions`."));
        }
        ids = BTreeSet::from([id.to_owned()]);
    }
    for id in ids {
        let blobs = Blobs(home.blobs(&id));
        chains.push(ChainReport::new(&id, known.scan_session(&id, |entry| blobs.check_all(&entry.data))));
    }
    Ok(Report { ok: chains.iter().all(|chain| chain.ok), owner: Some(fingerprint), chains })
}

/// Hands over each entry of a session with its blobs in place, and fails on any damage.
pub fn read(home: &Home, id: &str, mut visit: impl FnMut(&Entry) -> Result<()>) -> Result<Scan> {
    let mut known = Known::new(home, Keys::new(identity::owner(home)?));
    known.keys.learn(&identity::agent_certificate(home)?)?;
    known.skim_catalog(id)?;
    let blobs = Blobs(home.blobs(id));
    let scan = known.scan_session(id, |entry| {
        blobs.restore(&mut entry.data)?;
        visit(entry)
    })?;
    match &scan.damage {
        None => Ok(scan),
        Some(damage) => Err(Error::new(format!("the record of session {id} is damaged: {}", damage.message()))
            .hint("Run `interpreter audit verify` for details, and start a new session.")),
    }
}

/// The ids of the session files, oldest first.
pub fn session_files(home: &Home) -> Result<BTreeSet<String>> {
    let folder = home.sessions();
    let mut ids = BTreeSet::new();
    for entry in if_exists(fs::read_dir(&folder)).at("list", &folder)?.into_iter().flatten() {
        let name = entry.at("list", &folder)?.file_name();
        ids.extend(name.to_str().and_then(|name| name.strip_suffix(".jsonl")).map(str::to_owned));
    }
    Ok(ids)
}

/// What the catalog says.
struct Known<'a> {
    home: &'a Home,
    keys: Keys,
    heads: BTreeMap<String, Vec<Head>>,
    erased: BTreeSet<String>,
    /// Each catalog seal's digest by `seq`, if the whole catalog was read and is sound.
    catalog_seals: Option<HashMap<u64, String>>,
}

impl<'a> Known<'a> {
    fn new(home: &'a Home, keys: Keys) -> Self {
        Self { home, keys, heads: BTreeMap::new(), erased: BTreeSet::new(), catalog_seals: None }
    }

    fn scan_catalog(&mut self) -> Result<Scan> {
        let path = self.home.catalog();
        let file = File::open(&path).at("read", &path)?;
        let blobs = Blobs(self.home.blobs(catalog::ID));
        let (mut seals, mut restarted) = (HashMap::new(), None);
        let found = scan(BufReader::new(file), catalog::ID, &mut self.keys, |entry, link| {
            let session = entry.text("session").to_owned();
            match entry.kind {
                Kind::Head => self.heads.entry(session).or_default().push(Head::deserialize(&entry.data)?),
                Kind::Erasure => drop(self.erased.insert(session)),
                Kind::Restart => restarted = Some(entry.time.clone()),
                Kind::Seal => drop(seals.insert(link.seq, link.sha256.clone())),
                _ => {}
            }
            blobs.check_all(&entry.data)
        })?;
        self.catalog_seals = found.damage.is_none().then_some(seals);
        let restart =
            restarted.map(|time| Error::new(format!("an earlier catalog was removed, and this one began at {time}")));
        Ok(Scan { damage: found.damage.or(restart), ..found })
    }

    /// Takes one session's heads without checking the catalog's seals, which would slow every resume
    /// as the home grows. A head can only make the session's own check stricter.
    fn skim_catalog(&mut self, id: &str) -> Result<()> {
        let path = self.home.catalog();
        let bytes = fs::read(&path).at("read", &path)?;
        for at in memchr::memmem::find_iter(&bytes, id) {
            let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
            let end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length);
            if let Ok(Entry { kind: Kind::Head, data, .. }) = serde_json::from_slice(&bytes[start..end]) {
                self.heads.entry(id.to_owned()).or_default().extend(Head::deserialize(&data));
            }
        }
        Ok(())
    }

    fn scan_session(&mut self, id: &str, mut visit: impl FnMut(&mut Entry) -> Result<()>) -> Result<Scan> {
        let path = self.home.session(id);
        let file = if_exists(File::open(&path)).at("read", &path)?;
        let file = file.ok_or_else(|| Error::new(format!("{} is missing", path.display())))?;
        let listed = self.heads.get(id).map_or(&[][..], Vec::as_slice);
        let mut found = scan(BufReader::new(file), id, &mut self.keys, |mut entry, link| {
            if entry.kind == Kind::Seal && listed.iter().any(|head| head.seq == link.seq && head != link) {
                return Err(Error::new("the catalog lists a different line here"));
            }
            if let (Kind::Session, Some(seals)) = (entry.kind, &self.catalog_seals) {
                let seen = Head::deserialize(&entry.data["catalog"])?;
                if seals.get(&seen.seq) != Some(&seen.sha256) {
                    return Err(Error::new("it saw a catalog line that is gone, so the catalog was cut or replaced"));
                }
            }
            visit(&mut entry)
        })?;
        let entries = Head::next(found.head.as_ref()).0;
        let problem = match listed.iter().map(|head| head.seq.saturating_add(1)).max() {
            Some(expected) if expected > entries => {
                Some(format!("it was cut short: it has {entries} entries and the catalog lists {expected}"))
            }
            // A crash can come between a session's first write and its line in the catalog, but no later.
            None if found.seals > 1 && self.catalog_seals.is_some() => Some("the catalog does not list it".into()),
            _ => None,
        };
        found.damage = found.damage.or(problem.map(Error::new));
        Ok(found)
    }
}
