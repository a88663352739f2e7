//! Every version of the files that steer the agent. The catalog says who changed what, and `history/` has the contents.

pub mod credentials;
mod tracked;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::tracked::Top;
use crate::config::Config;
use crate::config::secrets::Redactor;
use crate::error::{Context, Error, Result, if_exists};
use crate::home::{Home, contents, durable};
use crate::identity::AgentKey;
use crate::ledger::data::{Author, Change};
use crate::ledger::listing::Listing;
use crate::ledger::{Kind, catalog, reader};
use crate::paths::real_path;
use crate::{digest, os, text};

const VERSION: u32 = 1;
/// Of a larger file, only the digest is kept.
const KEPT_BYTES: u64 = 4 << 20;
/// A larger file is left out, since reading it would hold up every start and every other run.
const TRACKED_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub struct By<'a> {
    author: Author,
    /// The owner's command, or else the session.
    detail: &'a str,
}

impl<'a> By<'a> {
    pub const OUTSIDE: Self = Self { author: Author::Outside, detail: "" };

    pub fn owner(command: &'a str) -> Self {
        Self { author: Author::Owner, detail: command }
    }

    pub fn session(author: Author, id: &'a str) -> Self {
        Self { author, detail: id }
    }
}

#[derive(Serialize)]
pub struct Version {
    /// Counted from 1.
    pub number: usize,
    pub time: String,
    #[serde(flatten)]
    pub change: Change,
}

/// The files under one top as they were last seen, each with its stamp and its digest. It only saves reading them.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Seen {
    v: u32,
    files: BTreeMap<String, (String, String)>,
}

#[derive(Clone)]
pub struct History {
    home: Home,
    redactor: Redactor,
}

impl History {
    pub fn new(home: &Home, redactor: &Redactor) -> Self {
        Self { home: home.clone(), redactor: redactor.clone() }
    }

    pub fn of(config: &Config) -> Self {
        Self::new(&config.home, &config.redactor)
    }

    /// Records whatever has changed in the home, and in what applies to `projects`.
    pub fn notice(&self, projects: &[PathBuf], by: By<'_>) -> Result<()> {
        Top::all(&self.home, projects).iter().try_for_each(|top| self.notice_in(top, by))
    }

    /// The same after a confined command, which cannot have changed the home.
    pub fn notice_in_projects(&self, projects: &[PathBuf], by: By<'_>) -> Result<()> {
        let all = Top::all(&self.home, projects);
        all.iter().try_for_each(|top| self.notice_in(top, if top.is_home() { By::OUTSIDE } else { by }))
    }

    /// Where `path` leads, unless a link would take it somewhere that is not its place.
    pub fn locate(&self, path: &Path) -> Result<PathBuf> {
        let real = real_path(path);
        match Top::holding(&self.home, path).allows(&self.home, &real) {
            true => Ok(real),
            false => Err(Error::new(format!("{} now leads to {}", path.display(), real.display()))
                .hint("Remove that link first.")),
        }
    }

    fn notice_in(&self, top: &Top, by: By<'_>) -> Result<()> {
        let stamps: BTreeMap<String, String> =
            top.files(&self.home).into_iter().filter_map(|path| Some((self.name(&path)?, stamp(&path)?))).collect();
        let is_current = |seen: &Seen| seen.files.iter().map(|(name, (stamp, _))| (name, stamp)).eq(&stamps);
        if is_current(&self.seen(top).unwrap_or_default()) {
            return Ok(());
        }
        let mut key = AgentKey::open(&self.home)?;
        // Its lock keeps two runs from recording the same change.
        let mut catalog = catalog::Writer::open(&self.home, &mut key)?;
        let earlier = self.seen(top);
        let by =
            if earlier.is_none() && by.author == Author::Outside { By { author: Author::Found, ..by } } else { by };
        let (mut earlier, mut seen) = (earlier.unwrap_or_default().files, Seen { v: VERSION, files: BTreeMap::new() });
        for (name, stamp) in stamps {
            let (known, before) = earlier.remove(&name).unzip();
            let kept = match &before {
                Some(sha256) if known.as_ref() == Some(&stamp) => Some((sha256.clone(), false)),
                _ => self.keep_file(&name)?,
            };
            let Some((sha256, masked)) = kept else { continue };
            if before.as_ref() != Some(&sha256) {
                catalog.add(&Change { masked, ..change(&name, Some(sha256.clone()), before, by) })?;
            }
            seen.files.insert(name, (stamp, sha256));
        }
        for (name, (_, before)) in earlier {
            catalog.add(&change(&name, None, Some(before), by))?;
        }
        catalog.commit()?;
        self.save(top, &seen)
    }

    /// Records the change, then writes the file, or with no `content` removes it.
    pub fn write(&self, path: &Path, content: Option<&[u8]>, by: By<'_>) -> Result<()> {
        let name = self.name(path).ok_or_else(|| Error::new(format!("the name {} is not UTF-8", path.display())))?;
        let (top, real) = (Top::holding(&self.home, path), self.locate(path)?);
        self.notice_in(&top, By::OUTSIDE)?;
        let mut key = AgentKey::open(&self.home)?;
        let mut catalog = catalog::Writer::open(&self.home, &mut key)?;
        let mut seen = Seen { v: VERSION, ..self.seen(&top).unwrap_or_default() };
        let (sha256, masked) = content.map(|bytes| self.keep(&name, bytes)).transpose()?.unzip();
        let before = seen.files.remove(&name).map(|(_, sha256)| sha256);
        if before != sha256 {
            catalog.add(&Change { masked: masked == Some(true), ..change(&name, sha256.clone(), before, by) })?;
        }
        catalog.commit()?;
        match content {
            None => if_exists(fs::remove_file(path)).map(drop).at("remove", path)?,
            Some(bytes) if real.exists() || !top.is_home() => crate::files::write_atomically(&real, bytes).map(drop)?,
            Some(bytes) => durable::write(&real, bytes)?,
        }
        seen.files.extend(sha256.map(|sha256| (name, (stamp(path).unwrap_or_default(), sha256))));
        self.save(&top, &seen)
    }

    /// Oldest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        let mut versions = Vec::new();
        if !self.home.catalog().exists() {
            return Ok(versions);
        }
        reader::read_sound_part(&self.home, &Listing::read_sound(&self.home)?, catalog::ID, |entry| {
            if entry.kind == Kind::Change {
                let (number, time) = (versions.len() + 1, entry.time.clone());
                versions.push(Version { number, time, change: Change::deserialize(&entry.data)? });
            }
            Ok(())
        });
        Ok(versions)
    }

    /// Fails if it was too large to keep, was erased with its session, or has been changed.
    pub fn content(&self, sha256: &str) -> Result<Vec<u8>> {
        let found =
            digest::is_valid(sha256).then(|| text::read_start(&self.home.history().join(sha256), 2 * KEPT_BYTES));
        match found.transpose()?.flatten() {
            Some(bytes) if digest::of(&bytes) == sha256 => Ok(bytes),
            Some(_) => Err(Error::new(format!("history/{sha256} has been changed"))),
            None => Err(Error::new("its content was too large to keep, or was deleted with its session")),
        }
    }

    /// The memories and shortcuts that are still as a session made them.
    pub fn made_by(&self, session: &str) -> Result<Vec<PathBuf>> {
        let (mut latest, mut created) = (BTreeMap::new(), HashSet::new());
        for Version { change, .. } in self.versions()? {
            let is_item =
                [self.home.memory(), self.home.shortcuts()].iter().any(|it| self.path(&change.file).starts_with(it));
            created
                .extend((is_item && change.before.is_none() && is_from(&change, session)).then(|| change.file.clone()));
            latest.insert(change.file.clone(), change);
        }
        let is_its = |change: &&Change| {
            let bytes = || fs::read(self.path(&change.file)).ok();
            created.contains(&change.file)
                && is_from(change, session)
                && bytes().map(|it| digest::of(&it)) == change.sha256
        };
        Ok(latest.values().filter(is_its).map(|change| self.path(&change.file)).filter(|path| path.exists()).collect())
    }

    /// Removes those, and the contents of every version that this session was the first to write.
    pub fn forget(&self, session: &str) -> Result<()> {
        self.made_by(session)?.iter().try_for_each(|path| self.write(path, None, By::owner("delete")))?;
        let mut known = HashSet::new();
        let firsts = self.versions()?.into_iter().filter(|it| known.insert(it.change.sha256.clone()));
        let digests = firsts.filter(|it| is_from(&it.change, session)).filter_map(|it| it.change.sha256);
        let mut copies = digests.filter(|it| digest::is_valid(it)).map(|it| self.home.history().join(it));
        copies.try_for_each(|copy| if_exists(fs::remove_file(&copy)).map(drop).at("remove", &copy))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.root().join(name)
    }

    pub fn name(&self, path: &Path) -> Option<String> {
        contents::name_in(self.home.root(), path).or_else(|| path.to_str().map(Into::into))
    }

    /// `None` if it cannot be read.
    fn keep_file(&self, name: &str) -> Result<Option<(String, bool)>> {
        let path = self.path(name);
        match text::read_start(&path, KEPT_BYTES + 1).ok().flatten() {
            Some(bytes) if bytes.len() as u64 <= KEPT_BYTES => self.keep(name, &bytes).map(Some),
            _ => Ok(text::open_existing(&path).ok().and_then(|file| Some((digest::of_reader(file).ok()?, false)))),
        }
    }

    /// Returns the copy's digest, and whether anything in it is masked.
    fn keep(&self, name: &str, bytes: &[u8]) -> Result<(String, bool)> {
        let masked = credentials::mask(name, bytes, &self.redactor);
        let copy = masked.as_ref().map_or(bytes, String::as_bytes);
        let sha256 = digest::of(copy);
        if self.content(&sha256).is_err() {
            durable::write(&self.home.history().join(&sha256), copy)?;
        }
        Ok((sha256, masked.is_some()))
    }

    fn seen_file(&self, top: &Top) -> PathBuf {
        let name = digest::of(self.name(top.path()).unwrap_or_default().as_bytes());
        self.home.history().join(format!("seen-{}.json", &name[..32]))
    }

    fn seen(&self, top: &Top) -> Option<Seen> {
        serde_json::from_slice(&fs::read(self.seen_file(top)).ok()?).ok().filter(|seen: &Seen| seen.v == VERSION)
    }

    fn save(&self, top: &Top, seen: &Seen) -> Result<()> {
        durable::write(&self.seen_file(top), &serde_json::to_vec(seen)?)
    }
}

fn change(file: &str, sha256: Option<String>, before: Option<String>, By { author, detail }: By<'_>) -> Change {
    let detail = |wanted: bool| Some(detail.to_owned()).filter(|detail| wanted && !detail.is_empty());
    let is_owners = author == Author::Owner;
    Change {
        file: file.into(),
        sha256,
        before,
        by: author,
        command: detail(is_owners),
        session: detail(!is_owners),
        masked: false,
    }
}

/// A rule that was approved for good is the owner's.
fn is_from(change: &Change, session: &str) -> bool {
    change.session.as_deref() == Some(session) && change.by != Author::Approval
}

fn stamp(path: &Path) -> Option<String> {
    let file = os::open_without_waiting(path).ok()?;
    let (os::Stamp { id, changed }, bytes) = (os::stamp(&file).ok()?, file.metadata().ok()?.len());
    (bytes <= TRACKED_BYTES).then(|| format!("{} {bytes} {}.{}", id.1, changed.0, changed.1))
}
