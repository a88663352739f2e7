//! Installs an opened bundle. All that could refuse it is asked first, so that a refusal changes nothing.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::index::{self, Kind, Member};
use super::open::Opened;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::home::durable;
use crate::ledger::catalog;
use crate::model::store::Store;
use crate::os::Canonical;
use crate::supply::install::{self, Install, Slot};
use crate::supply::pin::{Model, parts};
use crate::supply::record::BundleChange;
use crate::supply::trust::Trust;
use crate::supply::{disk, managers, platform};
use crate::text;

pub struct Plan {
    pub bundle: Opened,
    pub install: Install,
    /// The home's files that differ from the bundle's, or that it lacks. They move to `attic`.
    pub displaced: Vec<PathBuf>,
    pub attic: PathBuf,
    /// The administrator's files that this machine does not have yet.
    pub new_system_files: Vec<PathBuf>,
}

impl Plan {
    pub fn new(config: &Config, bundle: Opened, file: &Path, folder: &Path) -> Result<Self> {
        let folder = folder.canonical().or_else(|_| std::path::absolute(folder)).at("resolve", folder)?;
        let install = Install::at(folder.join(platform::program_name()));
        check_destination(config, &install, &bundle)?;
        if let Some(Model { name, sha256: Some(sha256), .. }) = &bundle.summary.pin.model
            && Store::new(config).find(name)?.is_some_and(|installed| installed.sha256 != *sha256)
        {
            return Err(Error::new(format!("another model named `{name}` is installed"))
                .hint(format!("Run `interpreter models remove {name}` first.")));
        }

        // What the pin would call drift, and whatever else lies where one of the bundle's files goes.
        let mut in_the_way: BTreeSet<String> = parts::measure(config)?.into_keys().collect();
        let mut new_system_files = Vec::new();
        for (Member { name, .. }, bytes) in &bundle.settings {
            let path = parts::path(config, name);
            match text::read_start(&path, bytes.len() as u64 + 1)? {
                Some(found) if found == *bytes => drop(in_the_way.remove(name)),
                Some(_) => drop(in_the_way.insert(name.clone())),
                None if index::kind(name) == Some(Kind::System) => new_system_files.push((name, path)),
                None => {}
            }
        }
        if let Some(name) = in_the_way.iter().find(|name| index::kind(name) == Some(Kind::System)) {
            let path = parts::path(config, name);
            return Err(Error::new(format!("{} is not the bundle's, and no bundle replaces it", path.display()))
                .hint("Make the bundle with this site's file as --policy, or have an administrator move it."));
        }
        new_system_files.iter().try_for_each(|(name, path)| check_rights(config, file, name, path))?;
        let new_system_files = new_system_files.into_iter().map(|(_, path)| path).collect();
        let in_home = in_the_way.iter().filter(|name| index::kind(name) == Some(Kind::Home));
        let displaced = in_home.map(|name| parts::path(config, name)).collect();
        let attic = config.home.attic();
        Ok(Self { bundle, install, displaced, attic, new_system_files })
    }

    /// If this is cut short, running it again finishes it.
    pub fn carry_out(self, config: &Config) -> Result<()> {
        let Opened { summary, release, keys, settings, model, .. } = &self.bundle;
        install::require_no_runs(config)?;
        catalog::add(&config.home, &summary.entry(BundleChange::Install))?;
        let placed = settings.iter().map(|(member, bytes)| (member, parts::path(config, &member.name), bytes));
        let (home, system): (Vec<_>, Vec<_>) = placed.partition(|file| index::kind(&file.0.name) == Some(Kind::Home));
        // First, since this is what is most likely to be denied.
        for (member, path, bytes) in system.iter().filter(|(_, path, _)| self.new_system_files.contains(path)) {
            disk::write(path, bytes, if member.executable { disk::EXECUTABLE } else { disk::PLAIN })?;
        }
        let locked = self.install.lock()?;
        if let (Some((file, _)), Some(Model { name, sha256, .. })) = (model, &summary.pin.model)
            && Store::new(config).find(name)?.is_none()
        {
            Store::new(config).add(name, file, sha256.as_deref())?;
        }
        for path in &self.displaced {
            let kept = self.attic.join(path.strip_prefix(config.home.root()).unwrap_or(path));
            durable::create_dir(kept.parent().unwrap_or(&self.attic))?;
            fs::rename(path, &kept).at("move", path)?;
        }
        for (member, path, bytes) in home {
            durable::write(&path, bytes)?;
            disk::set_mode(&path, if member.executable { 0o700 } else { 0o600 }).at("write", &path)?;
        }
        summary.pin.save(config)?;
        let has_keys = !locked.install.trusted()?.keys.is_empty();
        keys.as_deref().filter(|_| !has_keys).map(|keys| locked.trust(keys)).transpose()?;
        locked.put(Slot::Staged, release)?;
        locked.swap(Slot::Staged, release)
    }
}

/// Most who install are not administrators, and should hear so before they are asked anything.
fn check_rights(config: &Config, bundle: &Path, name: &str, path: &Path) -> Result<()> {
    let existing = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path);
    disk::draft(existing, disk::PLAIN, |_| Ok(())).map(drop).map_err(|error| {
        let member = name.split('/').next().unwrap_or(name);
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let (folder, bundle) = (quoted(&parts::path(config, &format!("{member}/"))), quoted(bundle));
        let command =
            format!("install -d -m 755 {folder} && tar -xf {bundle} -C {folder} --strip-components=1 {member}");
        let error = error.within(format_args!("the bundle has {}", path.display()));
        error.hint(format!("Have an administrator run `{command}`, then install it again."))
    })
}

fn check_destination(config: &Config, install: &Install, bundle: &Opened) -> Result<()> {
    let elsewhere = |error: Error| error.hint("Choose another folder with --dir.");
    managers::refuse_if_owned(&install.program).map_err(elsewhere)?;
    if install.program.symlink_metadata().is_err() {
        return Ok(());
    }
    install.require_ours().map_err(elsewhere)?;
    let (current, trusted) = (install.current()?, install.trusted()?);
    // A bundle is no way around the keys that an install trusts, or has retired.
    if !trusted.keys.is_empty() {
        Trust::new(config, trusted)?.open(&bundle.release.proofs, current.sha256 == bundle.release.sha256).map_err(
            |error| {
                let error = error.within(format_args!("it cannot replace {}", install.program.display()));
                error.hint("To trust it all the same, choose another --dir, or uninstall that one first.")
            },
        )?;
    }
    let offered = &bundle.index.version;
    match current.version().filter(|installed| installed.cmp_precedence(offered).is_gt()) {
        Some(installed) => Err(Error::new(format!("its version, {offered}, is older than the installed {installed}"))
            .hint(format!("To go back on purpose, delete {} first.", install.program.display()))),
        None => Ok(()),
    }
}
