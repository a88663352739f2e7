//! Applies a named permission profile to a policy.

use std::path::{Path, PathBuf};

use super::globs::Glob;
use super::policy::{Network, Policy};
use crate::config::Config;
use crate::config::settings::{Access, FilesystemEntry, NetworkMode, Permission, PermissionProfile};
use crate::error::{Error, Result};
use crate::home;
use crate::os::Canonical;
use crate::rules::hosts::HostRule;

/// What programs need in order to start. It is readable under every profile.
const MINIMAL: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/bin",
        "/sbin",
        "/usr",
        "/etc",
        "/System/Library",
        "/System/Cryptexes",
        "/Library",
        "/var/db",
        "/var/select",
        "/opt/homebrew",
    ]
} else {
    &["/bin", "/sbin", "/usr", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/run/current-system"]
};
const DEPTH_KEY: &str = "glob_scan_max_depth";

struct Step<'a> {
    config: &'a Config,
    name: &'a str,
    profile: &'a PermissionProfile,
}

impl Step<'_> {
    fn origin(&self, path: &[&str]) -> String {
        match self.config.managed.permissions.profiles.contains_key(self.name) {
            true => self.config.managed.origin(&format!("permissions.{}", self.name)),
            false => self.config.origin_of(&[&["permissions", self.name], path].concat()).to_string(),
        }
    }

    fn invalid(&self, path: &[&str], problem: &str) -> Error {
        let key = path.last().unwrap_or(&self.name);
        Error::new(format!("{}: permission profile `{}`: `{key}` {problem}", self.origin(path), self.name))
            .hint("Correct that entry.")
    }
}

/// `roots` are the workspace and the added folders. The profile's own are appended.
pub fn apply(policy: &mut Policy, config: &Config, name: &str, roots: &mut Vec<PathBuf>) -> Result<()> {
    let (base, steps) = ancestry(config, name)?;
    for step in &steps {
        let listed = step.profile.workspace_roots.iter().filter(|(_, on)| **on);
        roots.extend(listed.filter_map(|(path, _)| home::resolve(Path::new(path), &config.cwd).canonical().ok()));
    }
    let origin = format!("permission profile `{name}`");
    policy.grant("/".as_ref(), if base.is_some() { Access::Read } else { Access::Deny }, &origin);
    if base == Some(":workspace") {
        policy.grant_workspace(roots, &origin);
    }
    for step in &steps {
        for (key, entry) in &step.profile.filesystem {
            apply_entry(policy, step, key, entry, roots)?;
        }
        apply_network(policy, step)?;
    }
    if policy.access_at("/".as_ref()).access == Access::Deny {
        let unnamed: Vec<&Path> =
            MINIMAL.iter().map(Path::new).filter(|path| !policy.access.contains_key(*path)).collect();
        unnamed
            .into_iter()
            .filter(|path| path.exists())
            .for_each(|path| policy.grant(path, Access::Read, "`:minimal`"));
    }
    if policy.network == Network::Open && (!policy.hosts.rules.is_empty() || policy.hosts.read_only) {
        policy.network = Network::Proxied;
    }
    Ok(())
}

/// The built-in profile at the bottom, and those above it, the most distant first.
fn ancestry<'a>(config: &'a Config, name: &'a str) -> Result<(Option<&'a str>, Vec<Step<'a>>)> {
    let mut steps: Vec<Step<'a>> = Vec::new();
    let mut next = Some(name);
    while let Some(name) = next.filter(|name| !matches!(*name, ":read-only" | ":workspace")) {
        let managed = &config.managed.permissions.profiles;
        // The owner's profiles cannot supply the parent of an administrator's.
        let own =
            config.settings.permissions.get(name).filter(|_| !steps.iter().any(|step| managed.contains_key(step.name)));
        let profile = managed.get(name).or(own).filter(|_| !steps.iter().any(|step| step.name == name));
        let Some(profile) = profile else {
            return Err(steps.first().map_or_else(
                || {
                    Error::new(format!(
                        "{}: there is no permission profile `{name}`",
                        config.origin("default_permissions")
                    ))
                    .hint(format!("Define [permissions.{name}]."))
                },
                |child| {
                    child.invalid(&["extends"], "must name `:read-only`, `:workspace` or another profile, with no loop")
                },
            ));
        };
        steps.insert(0, Step { config, name, profile });
        next = profile.extends.as_deref();
    }
    Ok((next, steps))
}

fn apply_entry(
    policy: &mut Policy,
    step: &Step<'_>,
    key: &str,
    entry: &FilesystemEntry,
    roots: &[PathBuf],
) -> Result<()> {
    let subpaths: Vec<(&str, Access)> = match entry {
        FilesystemEntry::Depth(depth) if key == DEPTH_KEY => {
            policy.glob_depth = *depth;
            return Ok(());
        }
        FilesystemEntry::Depth(_) => {
            return Err(step.invalid(&["filesystem", key], "must be \"read\", \"write\" or \"deny\""));
        }
        FilesystemEntry::Whole(access) => vec![(".", *access)],
        FilesystemEntry::Subpaths(table) => table.iter().map(|(subpath, access)| (subpath.as_str(), *access)).collect(),
    };
    let bases: Vec<PathBuf> = match key {
        ":root" => vec!["/".into()],
        ":workspace_roots" | ":project_roots" => roots.to_vec(),
        // These are always there: the system's files, and a private temp folder.
        ":minimal" | ":tmpdir" | ":slash_tmp" => Vec::new(),
        _ if key.starts_with(['/', '~']) || Path::new(key).is_absolute() => {
            vec![home::resolve(Path::new(key), "/".as_ref())]
        }
        _ => {
            return Err(step.invalid(
                &["filesystem", key],
                "must be absolute, start with ~/, or be a name such as :workspace_roots",
            ));
        }
    };
    for (subpath, access) in subpaths {
        let place = ["filesystem", key, subpath];
        let place = if subpath == "." { &place[..2] } else { &place };
        if Path::new(subpath).is_absolute() || subpath.split('/').any(|part| part == "..") {
            return Err(step.invalid(place, "must lie inside its parent"));
        }
        if [key, subpath].into_iter().any(Glob::has_unsupported_syntax) {
            return Err(step.invalid(place, "can use only the wildcards *, ** and ?"));
        }
        for base in &bases {
            // A workspace's own name is never a pattern.
            let (literal, pattern) = if key.starts_with(':') {
                (base.clone(), PathBuf::from(subpath))
            } else {
                ("/".into(), base.join(subpath))
            };
            let pattern = if pattern.ends_with("**") { pattern.parent().unwrap_or(&pattern) } else { &pattern };
            match Glob::new(&literal, pattern, step.origin(place)) {
                Some(glob) if access == Access::Deny => policy.denied_globs.push(glob),
                Some(_) => return Err(step.invalid(place, "is a pattern, and a pattern can only deny")),
                // A link in the workspace must not lead a grant out of it.
                None if access != Access::Deny
                    && subpath != "."
                    && !crate::paths::real_path(&literal.join(pattern)).starts_with(crate::paths::real_path(base)) => {}
                None => policy.grant(&literal.join(pattern), access, &step.origin(place)),
            }
        }
    }
    Ok(())
}

fn apply_network(policy: &mut Policy, step: &Step<'_>) -> Result<()> {
    let network = &step.profile.network;
    policy.network = network.enabled.map_or(policy.network, |on| if on { Network::Open } else { Network::Off });
    policy.hosts.read_only = network.mode.map_or(policy.hosts.read_only, |mode| mode == NetworkMode::Limited);
    policy.hosts.allow_private = network.allow_local_binding.unwrap_or(policy.hosts.allow_private);
    for (pattern, permission) in &network.domains {
        let place = ["network", "domains", pattern];
        let rule = HostRule::new(pattern, *permission == Permission::Allow, step.origin(&place));
        if !rule.is_well_formed() {
            return Err(step.invalid(&place, "must be a host, *.host, **.host or *, with no scheme or port"));
        }
        policy.hosts.rules.retain(|inherited| inherited.pattern != rule.pattern);
        policy.hosts.rules.push(rule);
    }
    for (path, permission) in &network.unix_sockets {
        let path = home::resolve(Path::new(path), "/".as_ref());
        policy.unix_sockets.retain(|allowed| *allowed != path);
        policy.unix_sockets.extend((*permission == Permission::Allow).then_some(path));
    }
    Ok(())
}
