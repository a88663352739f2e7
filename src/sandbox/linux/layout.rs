//! Turns a policy into the mounts for one launch, from the file system as it is at that moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::protocol::{SHARED_MEMORY_PATH, TEMP_PATH};
use crate::config::settings::Access;
use crate::error::Result;
use crate::os::Canonical;
use crate::paths;
use crate::sandbox::Worker;
use crate::sandbox::placeholders::Placeholders;
use crate::sandbox::policy::Policy;
use crate::sandbox::protected::Protection;

/// The sandbox has its own of each.
const REPLACED: [&str; 3] = ["/dev", "/proc", TEMP_PATH];

/// Applied in the order of these fields. Maps and sets put a folder before what is in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub root_writable: bool,
    /// Mounted on `/tmp`, unless the real one is in use.
    pub private_temp: Option<PathBuf>,
    pub model: Option<PathBuf>,
    /// Kept in `/dev` beside the harmless ones.
    pub devices: Vec<PathBuf>,
    pub access: BTreeMap<PathBuf, Access>,
    /// Mounted on themselves, so that they cannot be renamed or replaced.
    pub pinned: BTreeSet<PathBuf>,
    pub read_only: BTreeSet<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
    /// Mounted again, read-only, inside a hidden or denied folder.
    pub readable: BTreeSet<PathBuf>,
}

impl Layout {
    /// Also returns the protected paths that do not exist but could be created.
    pub fn new(policy: &Policy, temp: PathBuf, placeholders: &mut Placeholders) -> Result<(Self, Vec<PathBuf>)> {
        let root = policy.access_at("/".as_ref()).access;
        let kept = kept_in_temp(policy);
        let mut layout = Self {
            root_writable: root == Access::Write,
            private_temp: kept.is_some().then_some(temp),
            ..Self::default()
        };
        // Nothing can be mounted over the root itself, so each folder in it is covered instead.
        let tops = fs::read_dir("/")
            .into_iter()
            .flatten()
            .flatten()
            .take_while(|_| root == Access::Deny)
            .map(|top| top.path());
        let tops = tops.filter(|top| !top.is_symlink() && !REPLACED.iter().any(|own| top == Path::new(own)));
        layout.access.extend(
            tops.chain(kept.into_iter().flatten())
                .chain(needed_in(policy, SHARED_MEMORY_PATH.as_ref()))
                .map(|top| (top.clone(), policy.access_at(&top).access)),
        );

        let (mut passed, mut absent) = (BTreeSet::new(), Vec::new());
        for (path, entry) in policy.access.iter().filter(|(path, _)| path.parent().is_some()) {
            let mut trail = paths::follow(path);
            match (&trail.missing, entry.access) {
                // A folder that was granted is made, so that its parent need not be.
                (Some(_), Access::Write) if trail.real == *path && fs::create_dir_all(path).is_ok() => {
                    trail = paths::follow(path)
                }
                (Some(missing), _) if missing.parent().is_some_and(|parent| policy.is_writable(parent)) => {
                    absent.push(path.clone())
                }
                _ => {}
            }
            // A path that has since become a link is not the place that was granted.
            if trail.missing.is_some() || (trail.real != *path && entry.access != Access::Deny) {
                continue;
            }
            let names = if entry.access == Access::Deny { policy.mounts.names(&trail.real) } else { vec![trail.real] };
            layout.access.extend(names.into_iter().map(|name| (name, entry.access)));
            passed.extend(trail.passed);
        }
        absent.extend(layout.protect(policy, placeholders, &mut passed)?);
        let movable = |name: &PathBuf| name.parent().is_some_and(|parent| policy.is_writable(parent));
        let names = passed.iter().flat_map(|path| same_file_names(policy, path));
        layout.pinned = names.filter(movable).filter(|name| !layout.is_covered(name)).collect();
        layout.readable = policy.readable.iter().filter_map(|path| path.canonical().ok()).collect();
        layout.drop_unreachable();
        Ok((layout, absent))
    }

    pub fn for_worker(policy: &Policy, worker: &Worker) -> Self {
        let Worker { model, cache, devices, .. } = worker.clone();
        let mut layout = Self { private_temp: Some(cache), model: Some(model), devices, ..Self::default() };
        for entry in policy.protected.iter().filter(|entry| entry.protection == Protection::Hidden) {
            layout.hidden.extend(entry.path.canonical().iter().flat_map(|real| policy.mounts.names(real)));
        }
        layout.drop_unreachable();
        layout
    }

    fn protect(
        &mut self,
        policy: &Policy,
        placeholders: &mut Placeholders,
        passed: &mut BTreeSet<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        let writable_names = |real: &Path| -> Vec<PathBuf> {
            let overlaps =
                |name: &PathBuf| policy.is_writable(name) || policy.writable().any(|root| root.starts_with(name));
            policy.mounts.names(real).into_iter().filter(overlaps).collect()
        };
        let matched: Vec<PathBuf> =
            policy.denied_globs.iter().flat_map(|glob| glob.matches(policy.glob_depth)).collect();
        let listed = policy.protected.iter().map(|entry| (&entry.path, entry.protection));
        let mut absent = Vec::new();
        for (path, how) in listed.chain(matched.iter().map(|path| (path, Protection::Hidden))) {
            let trail = paths::follow(path);
            let target = trail.missing.as_ref().unwrap_or(&trail.real);
            match (how, &trail.missing) {
                (Protection::Hidden, None) => self.hidden.extend(policy.mounts.names(target)),
                (Protection::Hidden, Some(_)) => continue,
                (Protection::Reserved, _) if !writable_names(target).is_empty() => {
                    self.read_only.extend(placeholders.hold(target)?.iter().flat_map(|held| writable_names(held)));
                }
                (_, None) => self.read_only.extend(writable_names(target)),
                (_, Some(_)) => absent.extend(policy.is_writable(target).then(|| path.clone())),
            }
            if trail.missing.is_none() || how == Protection::Reserved {
                passed.extend(trail.passed);
            }
        }
        Ok(absent)
    }

    /// The places where a mount stands between a command and something that it may not touch.
    pub fn mount_points(&self) -> impl Iterator<Item = &PathBuf> {
        let closed = self.access.iter().filter(|(_, access)| **access == Access::Deny).map(|(path, _)| path);
        [&self.hidden, &self.read_only, &self.pinned].into_iter().flatten().chain(closed)
    }

    fn is_covered(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.read_only.contains(folder) || self.hidden.contains(folder))
    }

    /// Drops mounts whose place is already out of sight: in the real `/tmp`, or in a denied or hidden folder.
    fn drop_unreachable(&mut self) {
        let (access, hidden, private) = (self.access.clone(), self.hidden.clone(), self.private_temp.is_some());
        let entry_above = |path: &Path| path.ancestors().find_map(|folder| access.get(folder).copied());
        let in_sight = |path: &Path| match entry_above(path) {
            Some(Access::Deny) => {
                access.iter().any(|(below, access)| *access != Access::Deny && below.starts_with(path))
            }
            Some(_) => true,
            None => !(path.starts_with("/dev") || (private && path.starts_with(TEMP_PATH))),
        };
        let in_hidden = |path: &Path| path.ancestors().skip(1).any(|folder| hidden.contains(folder));
        let is_kept_top = |path: &Path| {
            path.parent().is_some_and(|parent| {
                parent == Path::new(SHARED_MEMORY_PATH) || (private && parent == Path::new(TEMP_PATH))
            })
        };
        self.access.retain(|path, access| {
            *access != Access::Deny
                || is_kept_top(path)
                || path.parent().is_some_and(|parent| entry_above(parent) != Some(Access::Deny) && in_sight(parent))
        });
        let is_replaced = |path: &Path| {
            let in_shared_memory = path.parent().is_some_and(|parent| parent.starts_with(SHARED_MEMORY_PATH));
            (path.starts_with("/dev") && !in_shared_memory)
                || path.starts_with("/proc")
                || (private && path == Path::new(TEMP_PATH))
        };
        self.access.retain(|path, _| !is_replaced(path));
        self.hidden.retain(|path| in_sight(path) && !in_hidden(path));
        self.read_only.retain(|path| in_sight(path) && !in_hidden(path) && !hidden.contains(path));
        self.pinned.retain(|path| in_sight(path) && !access.contains_key(path));
        self.readable.retain(|path| in_hidden(path) || !in_sight(path));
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
    (!policy.is_writable(temp) && policy.workspace != temp).then(|| needed_in(policy, temp))
}

/// The entries of `folder` that hold something which the run needs.
fn needed_in(policy: &Policy, folder: &Path) -> BTreeSet<PathBuf> {
    let user_home = crate::home::user_home().and_then(|path| path.canonical().ok());
    let granted = policy.access.iter().filter(|(_, entry)| entry.access != Access::Deny).map(|(path, _)| path);
    let needed = granted.chain([&policy.workspace]).chain(&user_home).chain(&policy.unix_sockets);
    needed
        .filter_map(|path| Some(folder.join(path.strip_prefix(folder).ok()?.components().next()?)))
        .filter(|top| top.exists())
        .collect()
}

pub fn is_private_temp(policy: &Policy, real: &Path) -> bool {
    real.starts_with(TEMP_PATH)
        && kept_in_temp(policy).is_some_and(|kept| !kept.iter().any(|top| real.starts_with(top)))
}
