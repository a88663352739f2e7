//! Writes the whole agent to one file.

use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::Serialize;

use super::archive;
use super::manifest::{self, HOME, KEYRING, Manifest, Member};
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::history::{By, History, credentials};
use crate::home::contents::{self, Class};
use crate::identity::{self, attest};
use crate::ledger::{self, catalog, data, verify};
use crate::paths;
use crate::{digest, text};

/// All of the `identity` folder that holds no private key.
const PUBLIC: [&str; 4] = ["identity/owner.pub", "identity/agent.pub", "identity/agent-cert.pub", "identity/watermark"];
/// A larger file is not searched for credentials.
const SEARCHED_BYTES: u64 = 16 << 20;

#[derive(Serialize)]
pub struct Summary {
    pub file: PathBuf,
    pub encrypted: bool,
    pub owner: String,
    pub files: usize,
    pub bytes: u64,
    pub record_ok: bool,
    pub left_out: Vec<String>,
}

enum Content {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl Content {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::File(path) => Box::new(text::open_existing(path)?),
            Self::Bytes(bytes) => Box::new(&bytes[..]),
        })
    }
}

pub fn check_place(config: &Config, file: &Path) -> Result<()> {
    if file.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} exists already", file.display())).hint("Name a new file."));
    }
    if paths::real_path(file).starts_with(paths::real_path(config.home.root())) {
        return Err(Error::new("an export cannot lie in the home that it holds").hint("Name a file elsewhere."));
    }
    super::require_no_runs(&config.home)
}

/// With no `passphrase`, the private keys and every credential are left out.
pub fn write(config: &Config, file: &Path, passphrase: Option<SecretString>, with_models: bool) -> Result<Summary> {
    check_place(config, file)?;
    let (home, with_keys) = (&config.home, passphrase.is_some());
    let folder = file.parent().unwrap_or(file);
    let draft = tempfile::Builder::new().prefix(".export-").tempfile_in(folder).at("write in", folder)?;
    // Also when they are left out, so that they are known and masked.
    let keyring = super::keyring_entries(config).or_else(|error| (!with_keys).then(Vec::new).ok_or(error))?;
    History::of(config).notice(&[], By::OUTSIDE)?;
    catalog::add(home, &data::Transfer::Export { with_keys })?;

    let (mut parts, left_out) = gather(config, with_keys, with_models)?;
    let keys = keyring.into_iter().filter(|_| with_keys);
    parts.extend(keys.map(|(provider, key)| (format!("{KEYRING}{provider}"), Content::Bytes(key.into()), false)));
    let manifest = Manifest {
        v: manifest::VERSION,
        created: ledger::now(),
        version: env!("CARGO_PKG_VERSION").into(),
        owner: identity::fingerprint(&identity::owner(home)?),
        with_keys,
        record_ok: verify::verify(home, None, &Default::default())?.ok,
        files: parts
            .iter()
            .map(|(name, content, executable)| member(name, content, *executable))
            .collect::<Result<_>>()?,
    };
    let listed = serde_json::to_vec_pretty(&manifest)?;
    let (key, certificate) = (identity::AgentKey::open(home)?, identity::agent_certificate(home)?);
    let signature = attest::sign(&key, certificate, manifest::NAMESPACE, &attest::Content::read(&listed[..])?)?;

    let pack = |out: &mut dyn Write| {
        let mut tar = tar::Builder::new(out);
        for (name, bytes) in [(manifest::NAME, listed.clone()), (manifest::SIGNATURE, signature.clone().into())] {
            let content = Content::Bytes(bytes);
            archive::append(&mut tar, &member(name, &content, false)?, content.open()?)?;
        }
        for (member, (_, content, _)) in manifest.files.iter().zip(&parts) {
            archive::append(&mut tar, member, content.open()?)?;
        }
        Ok::<_, Error>(tar.finish()?)
    };
    let attempt = || {
        let mut out = BufWriter::with_capacity(1 << 18, draft.as_file());
        match passphrase {
            None => pack(&mut out)?,
            Some(passphrase) => {
                let mut encrypted = archive::encrypting(&mut out, passphrase)?;
                pack(&mut encrypted)?;
                encrypted.finish()?;
            }
        }
        Ok::<_, Error>(out.flush().and_then(|()| draft.as_file().sync_all())?)
    };
    attempt().at("write", file)?;
    draft.persist_noclobber(file).map_err(|failed| failed.error).at("write", file)?;
    crate::home::durable::sync_parent(file)?;
    let (files, bytes, Manifest { owner, record_ok, .. }) = (manifest.files.len(), manifest.bytes(), manifest);
    Ok(Summary { file: file.into(), encrypted: with_keys, owner, files, bytes, record_ok, left_out })
}

fn member(name: &str, content: &Content, executable: bool) -> Result<Member> {
    let mut hashing = digest::Hashing::new(std::io::sink());
    let bytes =
        std::io::copy(&mut std::io::BufReader::with_capacity(1 << 18, content.open()?), &mut hashing).context(name)?;
    Ok(Member { name: name.into(), bytes, sha256: hashing.finish().0, executable })
}

/// A member's name and content, and whether it is a program.
type Part = (String, Content, bool);

/// Also returns what is left out, in words.
fn gather(config: &Config, with_keys: bool, with_models: bool) -> Result<(Vec<Part>, Vec<String>)> {
    let (root, mut parts) = (config.home.root(), Vec::new());
    let mut left_out =
        Vec::from_iter((!with_keys).then(|| "the private keys and every credential that it recognises".to_owned()));
    for (top, class) in contents::list(root)? {
        let name = top.file_name().unwrap_or_default().to_string_lossy();
        let skipped = match class {
            Some(Class::Credentials) if !with_keys => None,
            Some(Class::Models) if !with_models => Some("the models (--models adds them)".into()),
            Some(Class::Local) => (name == "snapshots").then(|| "the snapshots for undo".into()),
            Some(Class::Upstreams) => Some("upstream's own sessions and state".into()),
            None => Some(format!("{name}, which is not the agent's")),
            Some(class) => {
                for path in contents::files(&top) {
                    let path = path.map_err(|cause| Error::new(format!("cannot list {}: {cause}", top.display())))?;
                    parts.extend(part(config, path, class, with_keys)?);
                }
                None
            }
        };
        left_out.extend(skipped.filter(|words| !left_out.contains(words)));
    }
    Ok((parts, left_out))
}

fn part(config: &Config, path: PathBuf, class: Class, with_keys: bool) -> Result<Option<Part>> {
    let name = contents::name_in(config.home.root(), &path)
        .ok_or_else(|| Error::new(format!("the name {} is not UTF-8", path.display())).hint("Rename it."))?;
    let is_key = name.starts_with("identity/") && !PUBLIC.contains(&name.as_str());
    if !with_keys && (is_key || credentials::is_file_of(&path)) {
        return Ok(None);
    }
    let found = std::fs::metadata(&path).at("read", &path)?;
    #[cfg(unix)]
    let executable = std::os::unix::fs::PermissionsExt::mode(&found.permissions()) & 0o100 != 0;
    #[cfg(windows)]
    let executable = false;
    let is_searched = !with_keys && class <= Class::State && found.len() <= SEARCHED_BYTES;
    let bytes = is_searched.then(|| std::fs::read(&path).at("read", &path)).transpose()?;
    let masked = bytes.and_then(|bytes| credentials::mask(&name, &bytes, &config.redactor)).map(|masked| {
        let without = credentials::reinstate(&masked, "").filter(|_| name.ends_with(".toml"));
        without.map_or(masked, |(text, _)| text)
    });
    Ok(Some((format!("{HOME}{name}"), masked.map_or(Content::File(path), |it| Content::Bytes(it.into())), executable)))
}
