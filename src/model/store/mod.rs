//! Model files in the home, each pinned by its digest, and the catalogue of those that can be fetched.

mod convert;
mod download;
mod extent;
mod gguf;
mod quantize;

#[cfg(fuzzing)]
pub use self::convert::to_gguf;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::download::{PullError, Step, hub, pull};
use crate::config::Config;
use crate::config::settings::CatalogEntry;
use crate::digest::Hashing;
use crate::error::{Context, Error, Result, if_exists};
use crate::home::{Home, durable};
use crate::ledger::{catalog, data};
use crate::text;

pub const DEFAULT: &str = "qwen3-4b";
/// Offered where the default cannot be downloaded.
pub const FALLBACK: &str = "smollm2-1.7b";
/// Which installed model a run uses when none is named. Any other comes before the last of these.
const PREFERENCE: [&str; 3] = [DEFAULT, "qwen3-1.7b", FALLBACK];
const LAST_RESORT: &str = "smollm2-135m";
const MANIFEST_VERSION: u32 = 1;

/// The built-in catalogue under the owner's own entries.
pub fn catalog(config: &Config) -> Result<BTreeMap<String, CatalogEntry>> {
    let mut entries: BTreeMap<String, CatalogEntry> = text::built_in(include_str!("catalog.toml"))?;
    entries.extend(config.settings.model_catalog.clone());
    Ok(entries)
}

/// `NAME.json`, beside `NAME.gguf`. A model is installed once this exists.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Installed {
    pub v: u32,
    pub name: String,
    pub sha256: String,
    pub bytes: u64,
    pub source: String,
    pub license: Option<String>,
    #[serde(skip)]
    pub path: PathBuf,
}

pub struct Store {
    home: Home,
}

impl Store {
    pub fn new(config: &Config) -> Self {
        Self { home: config.home.clone() }
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.home.models().join(format!("{name}.{extension}"))
    }

    pub fn find(&self, name: &str) -> Result<Option<Installed>> {
        if check_name(name).is_err() {
            return Ok(None);
        }
        let manifest = self.path(name, "json");
        let Some(bytes) = text::read_start(&manifest, 1 << 20)? else { return Ok(None) };
        match serde_json::from_slice::<Installed>(&bytes) {
            Ok(found) if found.v == MANIFEST_VERSION => {
                Ok(Some(Installed { name: name.into(), path: self.path(name, "gguf"), ..found }))
            }
            _ => Err(Error::new(format!("{} is damaged, or from a later release", manifest.display()))
                .hint(format!("Run `interpreter models remove {name}` and get the model again."))),
        }
    }

    pub fn list(&self) -> Result<Vec<Installed>> {
        let folder = self.home.models();
        let entries = if_exists(fs::read_dir(&folder)).at("list", &folder)?.into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.into())).collect();
        names.sort();
        names.iter().filter_map(|name| self.find(name).transpose()).collect()
    }

    pub fn preferred(&self) -> Result<Option<Installed>> {
        let rank = |model: &Installed| {
            (model.name == LAST_RESORT, PREFERENCE.iter().position(|name| *name == model.name).unwrap_or(usize::MAX))
        };
        Ok(self.list()?.into_iter().min_by_key(rank))
    }

    /// Refuses an installed model whose file is no longer the one that was pinned.
    pub fn check_pin(&self, name: &str, sha256: &str) -> Result<()> {
        match self.find(name)? {
            Some(pinned) if pinned.sha256 != sha256 => {
                Err(Error::new(format!("{} no longer matches its SHA-256", pinned.path.display()))
                    .hint(format!("Run `interpreter models remove {name}` and get the model again.")))
            }
            _ => Ok(()),
        }
    }

    /// Copies a file in and pins it.
    pub fn add(&self, name: &str, file: &Path, expected: Option<&str>) -> Result<Installed> {
        check_name(name)?;
        check_whole(file)?;
        if self.find(name)?.is_some() {
            return Err(Error::new(format!("a model named `{name}` is already installed"))
                .hint("Remove it, or choose another with --name."));
        }
        let mut source = File::open(file).at("read", file)?;
        let origin = std::path::absolute(file).at("resolve", file)?.display().to_string();
        let staging = Staging::open(self, name)?;
        let (draft, sha256) = staging.produce(name, expected, |out| Ok(io::copy(&mut source, out).map(drop)?))?;
        self.pin(name, &draft, sha256, origin, None)
    }

    fn pin(
        &self,
        name: &str,
        file: &Path,
        sha256: String,
        source: String,
        license: Option<String>,
    ) -> Result<Installed> {
        let (path, bytes) = (self.path(name, "gguf"), fs::metadata(file).at("read", file)?.len());
        let installed = Installed { v: MANIFEST_VERSION, name: name.into(), sha256, bytes, source, license, path };
        catalog::add(&self.home, &data::Model::Add { name, sha256: &installed.sha256, source: &installed.source })?;
        fs::rename(file, &installed.path).at("create", &installed.path)?;
        durable::write(&self.path(name, "json"), &serde_json::to_vec_pretty(&installed)?)?;
        Ok(installed)
    }

    /// Whether there is a model or an unfinished download of this name.
    pub fn holds(&self, name: &str) -> bool {
        check_name(name).is_ok()
            && ["json", "gguf", "partial"].iter().any(|extension| self.path(name, extension).exists())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        check_name(name)?;
        let files = [self.path(name, "json"), self.path(name, "gguf")];
        let staging = Staging::open(self, name)?;
        catalog::add(&self.home, &data::Model::Remove { name })?;
        if let Ok(Some(Installed { sha256, .. })) = self.find(name)
            && crate::digest::is_valid(&sha256)
        {
            let _ = fs::remove_dir_all(self.home.cache().join("engine").join(sha256));
        }
        files.iter().try_for_each(|path| if_exists(fs::remove_file(path)).map(drop).at("remove", path))?;
        staging.clear()
    }
}

/// The locked folder that holds one model's unfinished files.
struct Staging {
    path: PathBuf,
    _lock: File,
}

impl Staging {
    fn open(store: &Store, name: &str) -> Result<Self> {
        let path = store.path(name, "partial");
        durable::create_dir(&path)?;
        let lock = File::create(path.join(".lock")).at("open", &path)?;
        crate::os::try_lock(&lock)
            .map_err(|_| Error::new(format!("another process is working on `{name}`")).hint("Wait for it to end."))?;
        Ok(Self { path, _lock: lock })
    }

    /// Writes a file and returns it with its digest. Nothing is kept unless it is whole and as `expected`.
    fn produce(
        &self,
        name: &str,
        expected: Option<&str>,
        write: impl FnOnce(&mut dyn io::Write) -> Result<()>,
    ) -> Result<(PathBuf, String)> {
        let draft = self.path.join(".draft");
        let attempt = || {
            let mut out = io::BufWriter::with_capacity(1 << 20, Hashing::new(File::create(&draft)?));
            write(&mut out)?;
            let (sha256, file) = out.into_inner().map_err(io::IntoInnerError::into_error)?.finish();
            file.sync_data()?;
            expected.map_or(Ok(()), |expected| check_digest("it", &sha256, expected)).map(|()| sha256)
        };
        let sha256 =
            attempt().context(format_args!("cannot install {name}")).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        Ok((draft, sha256))
    }

    fn clear(self) -> Result<()> {
        fs::remove_dir_all(&self.path).at("remove", &self.path)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // Stays if it holds a download to resume.
        if fs::read_dir(&self.path).is_ok_and(|entries| entries.count() == 1) {
            let _ = fs::remove_file(self.path.join(".lock")).and_then(|()| fs::remove_dir(&self.path));
        }
    }
}

fn check_digest(what: &str, found: &str, expected: &str) -> Result<()> {
    if found.eq_ignore_ascii_case(expected) {
        return Ok(());
    }
    Err(Error::new(format!("{what} has SHA-256 {found}, not the pinned {expected}"))
        .hint("Nothing of it was kept. Try again, and do not trust this source if it happens twice."))
}

fn check_name(name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if plain && name.len() <= 128 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(Error::new(format!("`{}` cannot be a name", text::summary(name, 140)))
        .hint("Start with a letter or digit, then use only those, dots, dashes and underscores."))
}

/// For a file that is about to be pinned, when no digest may vouch for it yet.
pub fn check_whole(file: &Path) -> Result<()> {
    check_format(file)?;
    let is_cut_short = |opened: File| extent::is_cut_short(&opened, opened.metadata()?.len());
    if File::open(file).and_then(is_cut_short).at("read", file)? {
        return Err(Error::new(format!("{} is cut short: it ends before its header says", file.display()))
            .hint("Download or copy it again."));
    }
    Ok(())
}

/// Looks only at the first bytes. The rest is parsed by the worker, confined.
pub fn check_format(file: &Path) -> Result<()> {
    match text::read_start(file, 4)? {
        Some(magic) if magic == gguf::MAGIC => Ok(()),
        Some(_) => Err(Error::new(format!("{} is not a GGUF model file", file.display()))
            .hint("Download the model's .gguf file, or get one with `interpreter models pull`.")),
        None => Err(Error::new(format!("the model file {} does not exist", file.display()))
            .hint("Check the path, or get a model with `interpreter models pull`.")),
    }
}
