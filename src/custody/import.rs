//! Unpacks an export beside the home's files, checks all of it, and only then moves it in.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::archive::{self, Reader};
use super::manifest::{self, KEYRING, Manifest};
use crate::config::Config;
use crate::config::secrets::Redactor;
use crate::error::{Context, Error, Result, if_exists};
use crate::history::{By, History};
use crate::home::contents::{self, Class};
use crate::home::{Home, durable};
use crate::identity::AgentKey;
use crate::ledger::listing::Listing;
use crate::ledger::verify::{self, Expected};
use crate::ledger::{Kind, catalog, data, reader};
use crate::{digest, os, text};

const STAGE: &str = ".import";
/// Once this is in the stage, the import has happened, and the next start finishes it.
const JOURNAL: &str = "journal.json";
const MANIFEST_BYTES: u64 = 256 << 20;
/// What tar may put after its last member.
const PADDING_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize)]
pub struct Plan {
    pub owner: String,
    pub created: String,
    pub sessions: usize,
    pub record_ok: bool,
    /// Without the keys it cannot be continued, and is kept in this folder to be read.
    pub record_kept_in: Option<PathBuf>,
    pub added: Vec<String>,
    pub replaced: Vec<String>,
    /// Where those go.
    pub replaced_kept_in: Option<PathBuf>,
    pub keyring: Vec<String>,
}

/// Renames, relative to the home. Each is done only if its target is free, so all can be run again.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Journal {
    v: u32,
    sha256: String,
    owner: String,
    moves: Vec<(PathBuf, PathBuf)>,
    /// Where its entry in the catalog was about to go.
    entry: Option<u64>,
}

/// Dropping it leaves the home as it was.
pub struct Staged<'a> {
    config: &'a Config,
    pub plan: Plan,
    journal: Journal,
    keys: Vec<(String, String)>,
    stage: Stage,
}

struct Stage {
    folder: PathBuf,
    made_home: bool,
    lock: Option<File>,
}

impl Stage {
    /// `None` if another process has it.
    fn take(home: &Home) -> Result<Option<Self>> {
        let (folder, made_home) = (home.root().join(STAGE), !home.root().exists());
        durable::create_dir(&folder)?;
        let lock = os::private_file()
            .write(true)
            .create(true)
            .truncate(false)
            .open(folder.join("lock"))
            .at("lock", &folder)?;
        Ok(os::try_lock(&lock).is_ok().then(|| Self { folder, made_home, lock: Some(lock) }))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !self.folder.join(JOURNAL).exists() {
            let _ = fs::remove_dir_all(self.folder.join(manifest::HOME));
            self.lock = None;
            let _ = fs::remove_dir_all(&self.folder);
            let _ = self.folder.parent().filter(|_| self.made_home).map(fs::remove_dir);
        }
    }
}

impl<'a> Staged<'a> {
    /// With any `owners`, it must be from one of them.
    pub fn new(
        config: &'a Config,
        file: &Path,
        owners: &[String],
        passphrase: impl FnOnce() -> Result<SecretString>,
    ) -> Result<Self> {
        super::require_no_runs(&config.home)?;
        let mut tar = tar::Archive::new(archive::decrypting(File::open(file)?, passphrase)?);
        let mut reader = Reader(tar.entries()?.raw(true));
        let listed = reader.unlisted(manifest::NAME, MANIFEST_BYTES)?;
        let manifest = Manifest::read(&listed, &reader.unlisted(manifest::SIGNATURE, 1 << 16)?)?;
        if !owners.is_empty() && !owners.contains(&manifest.owner) {
            return Err(Error::new(format!("its owner is {}", manifest.owner)).hint("Check where it came from."));
        }
        let limit = config.settings.limits.import_bytes;
        if manifest.bytes() > limit {
            return Err(text::over_limit("what it holds", limit, "limits.import_bytes"));
        }
        let stage = Stage::take(&config.home)?.ok_or_else(|| Error::new("another import is under way"))?;
        let (staged, mut keys) = (stage.folder.join(manifest::HOME), Vec::new());
        for member in &manifest.files {
            let Some((name, _)) = member.in_home() else {
                let mut key = Vec::new();
                reader.listed(member, &mut key)?;
                keys.push((member.name[KEYRING.len()..].to_owned(), String::from_utf8_lossy(&key).into()));
                continue;
            };
            let path = staged.join(name);
            durable::create_dir(path.parent().unwrap_or(&staged))?;
            let out = os::private_file().write(true).create_new(true).open(&path).at("create", &path)?;
            reader.listed(member, &out)?;
            #[cfg(unix)]
            out.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(if member.executable {
                0o700
            } else {
                0o600
            }))?;
            out.sync_all().at("write", &path)?;
        }
        reader.finish()?;
        // The end of an encrypted file is checked only when it is read.
        io::copy(&mut tar.into_inner().take(PADDING_BYTES), &mut io::sink())
            .map_err(|_| archive::damaged("its end is wrong"))?;

        let expected = Expected { owners: vec![manifest.owner.clone()], anchors: Vec::new() };
        let report = verify::verify(&Home::evidence(staged), None, &expected)?;
        if (manifest.record_ok && !report.ok) || report.owner.as_ref() != Some(&manifest.owner) {
            return Err(archive::damaged("its record does not verify"));
        }
        let plan = Plan {
            owner: manifest.owner.clone(),
            created: manifest.created.clone(),
            sessions: report.chains.len().saturating_sub(1),
            record_ok: report.ok,
            keyring: keys.iter().map(|(provider, _)| provider.clone()).collect(),
            ..Plan::default()
        };
        let journal =
            Journal { v: 1, sha256: digest::of(&listed), owner: manifest.owner.clone(), ..Journal::default() };
        let mut staged = Self { config, plan, journal, keys, stage };
        staged.lay_out(&manifest).map(|()| staged)
    }

    /// Settings go file by file, and the record as a whole.
    fn lay_out(&mut self, manifest: &Manifest) -> Result<()> {
        let (home, plan) = (&self.config.home, &mut self.plan);
        let inside = |path: PathBuf| path.strip_prefix(home.root()).unwrap_or(&path).to_owned();
        let (attic, source) = (inside(home.attic()), inside(self.stage.folder.join(manifest::HOME)));
        let (mut displaced, mut placed, mut record) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
        for (member, (name, class)) in manifest.files.iter().filter_map(|member| Some((member, member.in_home()?))) {
            let target = home.root().join(name);
            let present = text::open(&target).ok().flatten().and_then(|file| digest::of_reader(file).ok());
            if class == Class::Record {
                record.extend(name.split('/').next());
            } else if present.as_ref() != Some(&member.sha256) {
                // A file may stand where a folder is needed.
                let in_the_way = target.ancestors().find(|path| path.symlink_metadata().is_ok());
                match in_the_way.filter(|path| *path == target || !path.is_dir()) {
                    Some(path) => drop(displaced.insert(inside(path.into()))),
                    None => plan.added.push(name.into()),
                }
                placed.push((source.join(name), PathBuf::from(name)));
            }
        }
        let record_place = match manifest.with_keys {
            true => PathBuf::new(),
            false => Path::new("imported").join(attic.file_name().unwrap_or_default()),
        };
        if manifest.with_keys {
            let is_bound = |path: &Path| path == home.snapshots() || path == home.index();
            let own = contents::list(home.root())?
                .into_iter()
                .filter(|(path, class)| *class == Some(Class::Record) || is_bound(path));
            displaced.extend(own.map(|(path, _)| inside(path)));
            if home.catalog().exists() {
                super::require_leave_to_destroy(self.config, "replacing the record")?;
            }
        }
        placed.extend(record.into_iter().map(|name| (source.join(name), record_place.join(name))));
        plan.record_kept_in = (!manifest.with_keys).then(|| home.root().join(record_place));
        plan.replaced = displaced.iter().map(|path| path.display().to_string()).collect();
        plan.replaced_kept_in = (!displaced.is_empty()).then(|| home.root().join(&attic));
        self.journal.moves = displaced.into_iter().map(|name| (name.clone(), attic.join(name))).chain(placed).collect();
        Ok(())
    }

    /// Returns the plan, and each key that is for the keyring with its provider.
    pub fn carry_out(self) -> Result<(Plan, Vec<(String, String)>)> {
        super::require_no_runs(&self.config.home)?;
        durable::write(&self.stage.folder.join(JOURNAL), &serde_json::to_vec(&self.journal)?)?;
        finish(&self.config.home, &self.stage, &self.journal)?;
        Ok((self.plan, self.keys))
    }
}

fn finish(home: &Home, stage: &Stage, journal: &Journal) -> Result<()> {
    let unfinished =
        |error: Error| error.within("the import is unfinished").hint("Put that right, and the next start finishes it.");
    let attempt = || {
        for [from, to] in journal.moves.iter().map(|(from, to)| [from, to].map(|name| home.root().join(name))) {
            if to.symlink_metadata().is_err() && from.symlink_metadata().is_ok() {
                durable::create_dir(to.parent().unwrap_or(&to))?;
                relocate(&from, &to).at("move", &from)?;
                durable::sync_parent(&to)?;
            }
        }
        record_once(home, stage, journal)?;
        // The settings that say what a key is have only just come.
        let redactor =
            Config::load(home.clone(), &Default::default()).map_or(Redactor::default(), |config| config.redactor);
        History::new(home, &redactor).notice(&[], By::owner("import"))?;
        fs::remove_file(stage.folder.join(JOURNAL)).at("remove", &stage.folder)
    };
    attempt().map_err(unfinished)
}

fn record_once(home: &Home, stage: &Stage, journal: &Journal) -> Result<()> {
    let mut is_recorded = false;
    if let Some(seq) = journal.entry {
        reader::read_sound_part(home, &Listing::read(home).0, catalog::ID, |entry| {
            is_recorded |= entry.seq == seq && entry.kind == Kind::Transfer;
            Ok(())
        });
    }
    let mut key = AgentKey::open(home)?;
    let mut catalog = catalog::Writer::open(home, &mut key)?;
    if !is_recorded {
        let noted = Journal { entry: Some(catalog.next().0), ..journal.clone() };
        durable::write(&stage.folder.join(JOURNAL), &serde_json::to_vec(&noted)?)?;
        catalog.add(&data::Transfer::Import { sha256: noted.sha256, owner: noted.owner })?;
    }
    catalog.commit().map(drop)
}

/// A folder of the home may be a link to another disk.
fn relocate(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices && from.is_file() => {
            let draft = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
            fs::copy(from, draft.path()).and_then(|_| draft.as_file().sync_all())?;
            draft.persist(to).map_err(|failed| failed.error).and_then(|_| fs::remove_file(from))
        }
        other => other,
    }
}

/// Finishes an import that a kill cut off after it was decided, or else clears it away. Returns whether it finished one.
pub fn recover(home: &Home) -> Result<bool> {
    let folder = home.root().join(STAGE);
    let Some(stage) = folder.exists().then(|| Stage::take(home)).transpose()?.flatten() else {
        return match folder.join(JOURNAL).exists() {
            true => Err(Error::new("an import is under way").hint("Try again in a moment.")),
            false => Ok(false),
        };
    };
    let Some(bytes) = if_exists(fs::read(folder.join(JOURNAL))).at("read", &folder)? else { return Ok(false) };
    finish(home, &stage, &serde_json::from_slice(&bytes).at("read", &folder)?).map(|()| true)
}
