//! Turns a policy into the mounts for one launch, from the file system as it is at that moment.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::placeholders::Placeholders;
use super::policy::{Policy, Protection};
use super::protocol::TEMP_PATH;
use super::resolve;
use crate::error::{Error, Result};

/// Applied in the order of these fields. Sets put a folder before what is in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Mounted on `/tmp`, unless the real one is in use.
    pub private_temp: Option<PathBuf>,
    /// Parts of the real `/tmp` that show through the private one, read-only.
    pub kept_in_temp: BTreeSet<PathBuf>,
    pub model: Option<PathBuf>,
    pub writable: BTreeSet<PathBuf>,
    /// Mounted on themselves, so that they cannot be renamed or replaced.
    pub pinned: BTreeSet<PathBuf>,
    pub read_only: BTreeSet<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
    /// Mounted again, read-only, inside a hidden folder.
    pub readable: BTreeSet<PathBuf>,
}

impl Layout {
    pub fn new(policy: &Policy, temp: PathBuf) -> Self {
        let writable = policy.writable.iter().cloned().collect();
        match kept_in_temp(policy) {
            Some(kept_in_temp) => Self { private_temp: Some(temp), kept_in_temp, writable, ..Self::default() },
            None => Self { writable, ..Self::default() },
        }
    }

    pub fn for_worker(policy: &Policy, model: PathBuf, cache: PathBuf) -> Self {
        let mut layout = Self { private_temp: Some(cache), model: Some(model), ..Self::default() };
        for (path, _) in policy.protected.iter().filter(|(_, how)| *how == Protection::Hidden) {
            layout.hidden.extend(path.canonicalize().iter().flat_map(|real| policy.mounts.names(real)));
        }
        layout.drop_unreachable();
        layout
    }

    /// Adds the protected paths, and returns those that do not exist but could be created.
    pub fn protect(&mut self, policy: &Policy, placeholders: &mut Placeholders) -> Result<Vec<PathBuf>> {
        let writable_names = |real: &Path| -> Vec<PathBuf> {
            let overlaps =
                |name: &PathBuf| policy.writable.iter().any(|root| name.starts_with(root) || root.starts_with(name));
            policy.mounts.names(real).into_iter().filter(overlaps).collect()
        };
        let mut absent = Vec::new();
        let mut passed = BTreeSet::new();
        for (path, how) in &policy.protected {
            let trail = resolve::follow(path);
            let target = trail.missing.as_ref().unwrap_or(&trail.real);
            let exposed = writable_names(target);
            match (how, &trail.missing) {
                (Protection::Hidden, None) => self.hidden.extend(policy.mounts.names(target)),
                (Protection::Reserved, _) if !exposed.is_empty() => {
                    self.read_only.extend(placeholders.hold(target)?.iter().flat_map(|held| writable_names(held)));
                }
                (_, None) => self.read_only.extend(exposed),
                (Protection::ReadOnly, Some(_)) if !exposed.is_empty() => absent.push(path.clone()),
                (_, Some(_)) => {}
            }
            if trail.missing.is_none() || *how == Protection::Reserved {
                passed.extend(trail.passed);
            }
        }
        let movable = |name: &PathBuf| name.parent().is_some_and(|parent| policy.in_writable_folder(parent));
        let names = passed.iter().flat_map(|path| same_file_names(policy, path));
        self.pinned = names.filter(movable).filter(|name| !self.is_covered(name)).collect();
        self.readable = policy.readable.iter().filter_map(|path| path.canonicalize().ok()).collect();
        self.drop_unreachable();
        Ok(absent)
    }

    /// The places where a mount stands between a command and a protected path.
    pub fn mount_points(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.hidden, &self.read_only, &self.pinned].into_iter().flatten()
    }

    fn is_covered(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.read_only.contains(folder) || self.hidden.contains(folder))
    }

    /// Drops mounts whose place is already out of sight: in the real `/tmp`, or inside a hidden folder.
    fn drop_unreachable(&mut self) {
        let (private, kept) = (self.private_temp.is_some(), self.kept_in_temp.clone());
        let in_sight =
            |path: &Path| !(private && path.starts_with(TEMP_PATH)) || kept.iter().any(|top| path.starts_with(top));
        let hidden = self.hidden.clone();
        let in_hidden = |path: &Path| path.ancestors().skip(1).any(|folder| hidden.contains(folder));
        self.hidden.retain(|path| in_sight(path) && !in_hidden(path));
        self.read_only.retain(|path| in_sight(path) && !in_hidden(path) && !hidden.contains(path));
        self.readable.retain(|path| in_sight(path) && in_hidden(path));
    }
}

/// The names of `path` itself, without those of its parts.
fn same_file_names(policy: &Policy, path: &Path) -> Vec<PathBuf> {
    let identity = |name: &Path| fs::symlink_metadata(name).ok().map(|found| (found.dev(), found.ino()));
    let mut names = policy.mounts.names(path);
    if names.len() > 1 {
        names.retain(|name| identity(name) == identity(path));
    }
    names
}

/// What must show through a private `/tmp`, or `None` if the run works in the real one.
fn kept_in_temp(policy: &Policy) -> Option<BTreeSet<PathBuf>> {
    let temp = Path::new(TEMP_PATH);
    if policy.in_writable_folder(temp) || policy.workspace == temp {
        return None;
    }
    let user_home = crate::home::user_home().and_then(|path| path.canonicalize().ok());
    let needed = policy.writable.iter().chain([&policy.workspace]).chain(&user_home);
    Some(needed.filter_map(|path| Some(temp.join(path.strip_prefix(temp).ok()?.components().next()?))).collect())
}

pub fn is_private_temp(policy: &Policy, real: &Path) -> bool {
    real.starts_with(TEMP_PATH)
        && kept_in_temp(policy).is_some_and(|kept| !kept.iter().any(|top| real.starts_with(top)))
}

/// A mount protects a name. A second name for the same file, in a writable folder, would get around it.
pub fn refuse_hard_links(policy: &Policy) -> Result<()> {
    let devices: Vec<u64> = policy.writable.iter().filter_map(|root| Some(fs::metadata(root).ok()?.dev())).collect();
    // A running program cannot be written, and build tools hard-link the ones they make.
    let own_program = std::env::current_exe().ok();
    let mut paths = policy.protected.iter().map(|(path, _)| path).filter(|path| Some(*path) != own_program.as_ref());
    let everywhere = policy.in_writable_folder(Path::new("/"));
    let exposed = |metadata: &fs::Metadata| everywhere || devices.contains(&metadata.dev());
    match paths.find_map(|path| (!policy.writable.is_empty()).then(|| linked_file(path, 2, &exposed))?) {
        None => Ok(()),
        Some(file) => {
            Err(Error::new(format!("{} is protected but has a second hard link", file.display())).hint(format!(
                "Give it a copy of its own, as with: cp -p {0} {0}.new && mv {0}.new {0}",
                shlex::try_quote(&file.to_string_lossy()).unwrap_or_default()
            )))
        }
    }
}

fn linked_file(path: &Path, depth: u8, exposed: &dyn Fn(&fs::Metadata) -> bool) -> Option<PathBuf> {
    let metadata = fs::metadata(path).ok()?;
    if !metadata.is_dir() {
        return (metadata.nlink() > 1 && exposed(&metadata)).then(|| path.to_owned());
    }
    let mut entries = fs::read_dir(path).ok().filter(|_| depth > 0)?.flatten();
    entries.find_map(|entry| linked_file(&entry.path(), depth - 1, exposed))
}
