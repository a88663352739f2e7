//! The weaker sandbox, for systems without user namespaces: Landlock and seccomp, and no mounts.
//!
//! Landlock can only add rights, so a folder that holds something protected is granted child by child.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::protocol::{Restrictions, SHARED_MEMORY_PATH};
use crate::config::settings::Access;
use crate::paths::real_path;
use crate::sandbox::policy::Policy;
use crate::sandbox::protected::Protection;

pub const NOTICE: &str = "user namespaces are unavailable, so commands run in the weaker `landlock-only` sandbox. \
    `interpreter doctor` says what it leaves open and how to get the full one.";
pub const CONSENT_HINT: &str = "Run `interpreter doctor` for the cure, or accept the weaker `landlock-only` sandbox with \
    `-c checks.full_sandbox=false`.";
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Leaving these out would forbid every new file at the top of a project, and every commit.
const LEFT_OPEN: [&str; 3] = [".git", ".agents", ".openinterpreter"];

pub fn needs_consent(policy: &Policy) -> bool {
    policy.checks.full_sandbox && policy.writable().next().is_some()
}

pub fn restrictions(policy: &Policy, temp: &Path) -> Restrictions {
    let with = |wanted: Access| {
        policy.access.iter().filter(move |(_, entry)| entry.access == wanted).map(|(path, _)| path.clone())
    };
    let protected = |wanted: fn(Protection) -> bool| {
        policy
            .protected
            .iter()
            .filter(move |entry| wanted(entry.protection))
            .flat_map(|entry| policy.mounts.names(&real_path(&entry.path)))
    };
    let matched = policy.denied_globs.iter().flat_map(|glob| glob.matches(policy.glob_depth));
    let hidden = protected(|how| how == Protection::Hidden).filter(|path| path.exists());
    let unreadable: BTreeSet<PathBuf> =
        hidden.chain(matched).chain(with(Access::Deny)).chain(["/dev".into()]).collect();

    let in_a_project = |path: &PathBuf| {
        let below_a_root = policy
            .writable()
            .chain([&policy.workspace])
            .filter(|root| root.parent().is_some())
            .find_map(|root| path.strip_prefix(root).ok());
        below_a_root.is_some_and(|below| below.iter().any(|part| LEFT_OPEN.iter().any(|name| part == *name)))
    };
    let mut unwritable = unreadable.clone();
    unwritable.extend(protected(|how| how != Protection::Hidden).filter(|path| path.exists() && !in_a_project(path)));
    unwritable.extend(with(Access::Read).chain(["/proc", "/sys"].map(PathBuf::from)));

    let always = || DEVICES.iter().chain([&SHARED_MEMORY_PATH]).map(PathBuf::from).chain([temp.to_owned()]);
    let readable = with(Access::Read).chain(with(Access::Write)).flat_map(|path| carve(path, &unreadable));
    let readable = readable.chain(always()).chain(policy.readable.iter().cloned()).chain(["/proc".into()]);
    let writable = with(Access::Write).flat_map(|path| carve(path, &unwritable)).chain(always());
    Restrictions { readable: Some(readable.collect()), ..Restrictions::new(policy, writable.collect()) }
}

/// The fewest paths that cover `path` without covering anything in `excluded`.
fn carve(path: PathBuf, excluded: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    if excluded.contains(&path) || path.is_symlink() {
        Vec::new()
    } else if excluded.iter().any(|closed| closed.starts_with(&path)) {
        fs::read_dir(path).into_iter().flatten().flatten().flat_map(|child| carve(child.path(), excluded)).collect()
    } else {
        vec![path]
    }
}
