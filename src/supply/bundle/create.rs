//! Packs the running program with its proofs, a model, and all that a pin covers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;
use std::time::SystemTime;

use super::archive;
use super::index::{self, Index, Kind, Member};
use super::open::Summary;
use super::signature::{NAMESPACE, Signer};
use crate::config::managed::Managed;
use crate::config::tree::{Layer, Tree, show_key};
use crate::config::{Config, secrets};
use crate::error::{Context, Error, Result};
use crate::home::durable;
use crate::identity::OwnerKey;
use crate::ledger::catalog;
use crate::model::store;
use crate::supply::install::{self, Install, Release};
use crate::supply::pin::parts::{self, Part, Pinned};
use crate::supply::pin::{self, Pin};
use crate::supply::record::BundleChange;
use crate::supply::trust::Trust;
use crate::supply::verify::{Report, Role};
use crate::supply::{disk, platform, proofs};
use crate::{digest, text};

pub struct Choices<'a> {
    pub out: &'a Path,
    /// Managed policy for the site, in place of this machine's.
    pub policy: Option<&'a Path>,
    pub key: OwnerKey,
}

/// By name, with whether each is executable.
type Files = BTreeMap<String, (Vec<u8>, bool)>;

pub fn create(config: &Config, Choices { out, policy, key }: Choices<'_>) -> Result<Summary> {
    let out = std::path::absolute(out).at("resolve", out)?;
    if out.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} already exists", out.display())).hint("Remove it, or choose another name."));
    }
    let folder = out.parent().filter(|folder| folder.is_dir()).ok_or_else(|| {
        Error::new(format!("{} is not in a folder that exists", out.display())).hint("Create the folder first.")
    })?;
    let choice = pin::chosen_model(config)?;
    pin::enforce(config, choice.as_ref())?;
    let model_file = choice.as_ref().and_then(|choice| choice.file.as_deref());
    model_file.map(store::check_whole).transpose()?;
    let mut pin = Pin::measure(config, choice.as_ref())?;
    let mut files = settings(config, &mut pin, policy)?;

    let install = Install::own()?;
    let release = install.current()?;
    let (version, report) = (release.own_version()?, add_proofs(config, &install, &release, &mut files)?);
    pin.binary = release.sha256;
    files.insert(platform::program_name(), (release.binary, true));
    let mut model = None;
    if let (Some(file), Some(pin::Model { name, sha256: Some(sha256), .. })) = (model_file, &mut pin.model) {
        *name = model_name(file);
        let bytes = fs::metadata(file).at("read", file)?.len();
        let member = Member { name: format!("model/{name}.gguf"), bytes, sha256: sha256.clone(), executable: false };
        model = Some((member, File::open(file).at("read", file)?));
    }
    files.insert(pin::FILE.into(), (pin.to_bytes()?, false));

    let mut members: Vec<Member> = files.iter().map(|(name, (bytes, runs))| member(name, bytes, *runs)).collect();
    members.extend(model.as_ref().map(|(member, _)| member.clone()));
    let created = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let index = Index { v: index::VERSION, version, target: platform::target(), created, files: members };
    let listing = serde_json::to_vec_pretty(&index)?;
    // What the other side would refuse is refused here, where it can still be put right.
    Index::parse(&listing)?;
    let summary = Summary::new(&index, &listing, &Signer::of(&key), pin, report);
    catalog::add(&config.home, &summary.entry(BundleChange::Create))?;

    let signature = key.sign_for(NAMESPACE, &listing)?.into_bytes();
    let draft = disk::draft(folder, disk::PLAIN, |file| {
        let mut tar = tar::Builder::new(BufWriter::with_capacity(1 << 20, file));
        for (name, bytes) in [(archive::INDEX, &listing), (archive::SIGNATURE, &signature)] {
            archive::append(&mut tar, &member(name, bytes, false), bytes.as_slice())?;
        }
        for (member, (bytes, _)) in index.files.iter().zip(files.values()) {
            archive::append(&mut tar, member, bytes.as_slice())?;
        }
        model.map_or(Ok(()), |(member, file)| archive::append(&mut tar, &member, file))?;
        io::Write::flush(&mut tar.into_inner()?)
    })?;
    draft.persist(&out).map_err(|failed| failed.error).at("write", &out)?;
    durable::sync_parent(&out).map(|()| summary)
}

fn member(name: &str, content: &[u8], executable: bool) -> Member {
    Member { name: name.into(), bytes: content.len() as u64, sha256: digest::of(content), executable }
}

/// A name that the model store accepts.
fn model_name(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let plain = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
    Some(text::head(plain.trim_start_matches(['-', '.', '_']), 90))
        .filter(|name| !name.is_empty())
        .unwrap_or("model")
        .into()
}

/// Reads the pinned files, and pins exactly the bytes that were read.
fn settings(config: &Config, pin: &mut Pin, policy: Option<&Path>) -> Result<Files> {
    let mut places: BTreeMap<_, _> =
        pin.files.iter().map(|(name, pinned)| (name.clone(), (parts::path(config, name), pinned.part))).collect();
    places.extend(policy.map(|path| (parts::MANAGED_POLICY.into(), (path.to_owned(), Part::Policy))));
    let mut files = Files::new();
    for (name, (path, part)) in places {
        if !matches!(index::kind(&name), Some(Kind::Home | Kind::System)) {
            return Err(Error::new(format!("{} would have no place at the other site", path.display()))
                .hint("Move it into the home under a plain name, and name it in config.toml by a relative path."));
        }
        let bytes = text::read_limited(&path, config.settings.limits.config_bytes, "limits.config_bytes")?;
        let bytes =
            bytes.ok_or_else(|| Error::new(format!("{} does not exist", path.display())).hint("Check the path."))?;
        check_fit_to_send(config, &name, part, &path, &bytes)?;
        pin.files.insert(name.clone(), Pinned { part, sha256: digest::of(&bytes) });
        files.insert(name, (bytes, disk::mode(&path).is_some_and(|mode| mode & 0o100 != 0)));
    }
    Ok(files)
}

/// A bundle is signed but not encrypted, and a managed policy that does not parse would stop the site.
fn check_fit_to_send(config: &Config, name: &str, part: Part, path: &Path, bytes: &[u8]) -> Result<()> {
    let source = text::decode_lossy(bytes);
    let leak = |what: String| {
        Error::new(format!("{what} may be a credential, and anyone can read a bundle"))
            .hint("Move it to the environment or the home's .env, which no bundle holds.")
    };
    if source.contains(&*config.home.root().to_string_lossy()) {
        return Err(Error::new(format!(
            "{} names this home by a path that the other site may not have",
            path.display()
        ))
        .hint("In a hook write $HOME/.openinterpreter instead, and in config.toml a relative path."));
    }
    if name == parts::MANAGED_POLICY {
        managed_policy(bytes, path)?;
    } else if part == Part::Config {
        for (key, leaf) in Tree::parse(&source, Layer::User, Some(path))?.leaves {
            let is_credential = secrets::is_secret_setting(&key) && key[0] != "masking";
            if is_credential || leaf.value.as_str().and_then(secrets::url_login).is_some() {
                return Err(leak(format!("`{}` at {}", show_key(&key), leaf.origin)));
            }
        }
    }
    if config.redactor.finds(&source) { Err(leak(format!("something in {}", path.display()))) } else { Ok(()) }
}

fn managed_policy(bytes: &[u8], path: &Path) -> Result<Managed> {
    let policy = serde_json::from_value(Tree::parse(&text::decode_lossy(bytes), Layer::Managed, Some(path))?.to_json());
    policy.at("use the policy", path).map_err(|error| error.hint("Correct it, starting from a ready profile."))
}

/// A build from source has no proofs. Those that there are must hold.
fn add_proofs(config: &Config, install: &Install, release: &Release, files: &mut Files) -> Result<Option<Report>> {
    let site = files.get(parts::MANAGED_POLICY).map(|(bytes, _)| managed_policy(bytes, parts::MANAGED_POLICY.as_ref()));
    let site_keys = site.transpose()?.and_then(|policy| policy.releases).map(|rules| rules.keys).unwrap_or_default();
    if release.proofs.get(proofs::MANIFEST).is_none() && site_keys.is_empty() {
        return Ok(None);
    }
    let installed = install.trusted()?;
    let mut carried = release.proofs.clone();
    carried.0.extend(installed.rotations.0.clone());
    let mut trust = Trust::new(config, installed)?;
    if !site_keys.is_empty() {
        trust = trust.with_keys(&site_keys, "the site's policy".into())?;
    }
    let report = Report::new(&trust, &carried, &release.sha256, Role::Installed).passed();
    let report = report.context("cannot bundle this program")?;
    carried.0.insert(
        install::TRUSTED.into(),
        trust.keys.iter().flat_map(|key| [key.text.as_bytes(), b"\n"].concat()).collect(),
    );
    files.extend(carried.0.into_iter().map(|(name, bytes)| (format!("proofs/{name}"), (bytes, false))));
    Ok(Some(report))
}
