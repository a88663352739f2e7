//! What a run may touch: the owner's mode or profile, within managed policy, less the protected paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::globs::{self, Glob};
use super::profile;
use super::protected::{self, Protected, Protection, Secrets};
pub use super::refusal::{Grant, Refusal};
use crate::config::git::Repository;
use crate::config::settings::{Access, Checks, SandboxMode};
use crate::config::{self, Config};
use crate::error::{Error, Result};
use crate::home;
use crate::paths::Mounts;
use crate::paths::real_path;
use crate::rules::hosts::{HostRule, Hosts};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
    Unprotected,
}

impl Mode {
    pub fn name(self) -> &'static str {
        ["read-only", "workspace-write", "danger-full-access", "unprotected"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    Off,
    /// Only through our proxy, to the hosts that are allowed.
    Proxied,
    Open,
}

#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    pub access: Access,
    pub origin: String,
}

/// What the command line adds to the settings.
#[derive(Default, Clone, Copy)]
pub struct Choices<'a> {
    pub added: &'a [PathBuf],
    pub unprotected: bool,
    /// Takes away all writing and all network, whatever else is set.
    pub only_look: bool,
    /// Someone can be asked about a host, so connections go to the proxy to be noticed.
    pub attended: bool,
    /// What commands write goes to an overlay.
    pub preview: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Policy {
    pub mode: Mode,
    pub profile: Option<String>,
    pub workspace: PathBuf,
    /// By real path. The most specific entry wins, and there is always one for `/`.
    pub access: BTreeMap<PathBuf, Entry>,
    pub denied_globs: Vec<Glob>,
    pub network: Network,
    pub hosts: Hosts,
    pub unix_sockets: Vec<PathBuf>,
    pub forbidden_classes: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub preview: bool,
    #[serde(skip)]
    pub protected: Vec<Protected>,
    /// Readable even inside something hidden or denied.
    #[serde(skip)]
    pub readable: Vec<PathBuf>,
    #[serde(skip)]
    pub checks: Checks,
    /// Whether approvals may add to it. A profile is a ceiling, so they may not add to one.
    #[serde(skip)]
    pub takes_grants: bool,
    #[serde(skip)]
    pub(super) glob_depth: u8,
    #[serde(skip)]
    pub(super) mounts: Mounts,
}

impl Policy {
    pub fn new(config: &Config, choices: Choices<'_>) -> Result<Self> {
        let policy = Self::build(config, choices, config.sandbox_mode(), config.permission_profile())?;
        policy.check_preview().map(|()| policy)
    }

    /// Hooks are the owner's own code, so they get full access, unless a profile or an administrator sets a ceiling.
    pub fn for_hooks(&self, config: &Config, choices: Choices<'_>) -> Self {
        let unbounded = Self::build(
            config,
            Choices { only_look: false, attended: false, preview: false, ..choices },
            SandboxMode::DangerFullAccess,
            None,
        );
        let mut policy = unbounded.ok().filter(|_| self.profile.is_none()).unwrap_or_else(|| self.clone());
        policy.readable.extend(
            config
                .controls
                .hooks
                .iter()
                .flat_map(|hook| hook.scripts.clone())
                .chain([config.home.root().join("hooks")]),
        );
        policy.forbidden_classes.clear();
        policy.preview = false;
        policy
    }

    pub(super) fn build(
        config: &Config,
        choices: Choices<'_>,
        mode: SandboxMode,
        profile: Option<&str>,
    ) -> Result<Self> {
        let managed = &config.managed;
        let own_checks = config.settings.checks;
        let managed_checks =
            Checks { full_sandbox: own_checks.full_sandbox || !managed.allow_weak_sandbox, ..Checks::default() };
        let mut policy = Self {
            mode: Mode::Unprotected,
            profile: profile.map(str::to_owned),
            workspace: config.cwd.clone(),
            access: BTreeMap::new(),
            denied_globs: Vec::new(),
            network: Network::Off,
            hosts: Hosts::default(),
            unix_sockets: Vec::new(),
            forbidden_classes: BTreeMap::new(),
            preview: choices.preview,
            protected: Vec::new(),
            readable: Vec::new(),
            checks: if managed.file.is_some() { managed_checks } else { own_checks },
            takes_grants: profile.is_none()
                && !choices.only_look
                && managed.allows_mode(SandboxMode::WorkspaceWrite)
                && !choices.preview
                && managed.allows_profile(":workspace"),
            glob_depth: globs::DEFAULT_DEPTH,
            mounts: Mounts::read(),
        };
        if config.settings.offline && ((choices.unprotected && !choices.only_look) || !super::CONFINES_COMMANDS) {
            return Err(Error::new("`offline` is set, and with no sandbox nothing keeps a command off the network")
                .hint("Drop --unprotected (on Windows, use WSL2), or pass -c offline=false."));
        }
        if choices.unprotected && !choices.only_look {
            if managed.file.is_some() && !managed.allow_unprotected {
                return Err(managed.refusal("--unprotected", "allow_unprotected"));
            }
            policy.grant("/".as_ref(), Access::Write, "--unprotected");
            return Ok(Self { network: Network::Open, profile: None, ..policy });
        }

        if !super::CONFINES_COMMANDS && managed.file.is_some() && !managed.allow_weak_sandbox {
            return Err(managed.refusal("running with no sandbox, as on Windows outside WSL2", "allow_weak_sandbox"));
        }
        if let Some(name) =
            profile.filter(|name| managed.permissions.profiles.contains_key(*name) && !choices.added.is_empty())
        {
            return Err(managed.refusal("--add-dir", &format!("permissions.{name}")));
        }
        let mut roots = roots(config, choices.added, profile.is_none())?;
        match profile {
            Some(name) => profile::apply(&mut policy, config, name, &mut roots)?,
            None => policy.apply_mode(config, mode, &roots),
        }
        policy.apply_rules(config, choices);
        if choices.only_look {
            policy
                .access
                .values_mut()
                .filter(|entry| entry.access == Access::Write)
                .for_each(|entry| entry.access = Access::Read);
            policy.network = Network::Off;
        }
        if config.settings.offline {
            (policy.network, policy.hosts.rules) = (Network::Off, vec![HostRule::new("*", false, "`offline`")]);
        }
        let actual = match policy.writable().next() {
            None => SandboxMode::ReadOnly,
            Some(first) if first == Path::new("/") => SandboxMode::DangerFullAccess,
            Some(_) => SandboxMode::WorkspaceWrite,
        };
        if !managed.allows_mode(actual) && !choices.only_look {
            return Err(
                managed.refusal(format_args!("the mode `{}`", Mode::from(actual).name()), "allowed_sandbox_modes")
            );
        }
        let name = profile.unwrap_or(mode.profile_name());
        if !managed.allows_profile(name) {
            return Err(managed.refusal(format_args!("the permission profile `{name}`"), "allowed_permission_profiles"));
        }
        policy.mode = if profile.is_some() || choices.only_look { actual } else { mode }.into();
        policy.forbidden_classes.clone_from(&config.controls.forbidden_classes);
        policy.protect(config, &roots)?;
        Ok(policy)
    }

    fn apply_mode(&mut self, config: &Config, mode: SandboxMode, roots: &[PathBuf]) {
        let origin = format!("{} mode ({})", Mode::from(mode).name(), config.origin("sandbox_mode"));
        self.grant(
            "/".as_ref(),
            if mode == SandboxMode::DangerFullAccess { Access::Write } else { Access::Read },
            &origin,
        );
        match mode {
            SandboxMode::ReadOnly => roots[1..].iter().for_each(|root| self.grant(root, Access::Read, &origin)),
            SandboxMode::WorkspaceWrite => self.grant_workspace(roots, &origin),
            SandboxMode::DangerFullAccess => {}
        }
        let granted = mode == SandboxMode::WorkspaceWrite && config.settings.sandbox_workspace_write.network_access;
        self.network = if granted || mode == SandboxMode::DangerFullAccess { Network::Open } else { Network::Off };
    }

    /// Also its git folder, which a subfolder or a linked worktree needs in order to commit.
    pub(super) fn grant_workspace(&mut self, roots: &[PathBuf], origin: &str) {
        roots.iter().for_each(|root| self.grant(root, Access::Write, origin));
        let repository = Repository::holding(&self.workspace).filter(Repository::is_genuine);
        if let Some(Repository { shared, .. }) = repository.filter(|repository| !self.is_writable(&repository.shared)) {
            self.grant(&shared, Access::Write, "the workspace's git folder");
        }
    }

    fn apply_rules(&mut self, config: &Config, choices: Choices<'_>) {
        // Someone who asks for read-only gets it, whatever was allowed for good on another day.
        let strict = config.settings.sandbox_mode == Some(SandboxMode::ReadOnly);
        let (rules, takes_grants) = (&config.controls.rules, self.takes_grants && !strict);
        for rule in rules.paths.iter().filter(|rule| takes_grants && rule.workspace == config.cwd) {
            // The rule names a real path. If that has become a link, it is no longer what was approved.
            if real_path(&rule.path) == rule.path {
                self.grant(&rule.path, Access::Write, &rule.origin);
            }
        }
        if self.network == Network::Off {
            self.hosts.rules.clear();
        }
        self.hosts.rules.extend(rules.hosts.iter().filter(|rule| takes_grants || !rule.allow).cloned());
        self.hosts.ceilings = config.managed.host_ceilings();
        let any = |allow: bool| self.hosts.rules.iter().any(|rule| rule.allow == allow);
        match self.network {
            Network::Open if any(false) || !self.hosts.ceilings.is_empty() => {
                self.hosts.rules.push(HostRule::new("*", true, "the network is on"));
                (self.network, self.hosts.allow_private) = (Network::Proxied, true);
            }
            Network::Off if any(true) || (choices.attended && self.takes_grants) => self.network = Network::Proxied,
            _ => {}
        }
    }

    pub(super) fn protect(&mut self, config: &Config, roots: &[PathBuf]) -> Result<()> {
        let can_write = self.takes_grants || self.writable().next().is_some();
        (self.protected, self.readable) = protected::built_in(config, roots, can_write)?;
        let named: Vec<PathBuf> = self
            .access
            .iter()
            .filter(|(_, entry)| entry.access != Access::Deny)
            .map(|(path, _)| path.clone())
            .collect();
        for store in Secrets::stores()?.into_iter().filter(|_| {
            self.checks.hide_secret_stores && (self.mode != Mode::DangerFullAccess || self.profile.is_some())
        }) {
            // Naming the store itself, or something in it, is the owner's grant.
            let real = real_path(&store.path);
            let inside = named.iter().filter(|path| path.starts_with(&real) && **path != self.workspace);
            self.readable.extend(inside.clone().filter(|path| **path != real).cloned());
            self.protected.extend((!inside.clone().any(|path| *path == real)).then_some(store));
        }
        let managed = config.managed.permissions.filesystem.deny_read.iter();
        let managed =
            managed.map(|pattern| (PathBuf::from(pattern), config.managed.origin("permissions.filesystem.deny_read")));
        let denied = managed.chain(config.project.still_denied.iter().cloned()).flat_map(|(pattern, origin)| {
            // The user can set HOME, so `~` also means the home in the system's own records.
            let on_record =
                pattern.strip_prefix("~").ok().and_then(|rest| Some(crate::os::home_on_record()?.join(rest)));
            on_record.into_iter().chain([home::resolve(&pattern, &config.cwd)]).map(move |path| (path, origin.clone()))
        });
        for (path, origin) in denied {
            if Glob::has_unsupported_syntax(&path.to_string_lossy()) {
                return Err(Error::new(format!("{origin}: {} can use only the wildcards *, ** and ?", path.display()))
                    .hint("Correct that entry."));
            }
            match Glob::new("/".as_ref(), &path, origin.clone()) {
                Some(glob) => self.denied_globs.push(glob),
                None => {
                    self.readable.retain(|open| !open.starts_with(real_path(&path)));
                    self.protected.push(Protected { path, protection: Protection::Hidden, origin: origin.clone() });
                }
            }
        }
        match roots.iter().find_map(|root| Some((root, self.hidden_by(root)?))) {
            Some((root, hidden)) => Err(Error::new(format!(
                "{} lies in {}, which commands cannot see",
                root.display(),
                hidden.path.display()
            ))
            .hint("Work in another folder.")),
            None => Ok(()),
        }
    }

    pub fn grant(&mut self, path: &Path, access: Access, origin: &str) {
        self.access.insert(real_path(path), Entry { access, origin: origin.into() });
    }

    pub fn access_at(&self, real: &Path) -> &Entry {
        static NOTHING: Entry = Entry { access: Access::Deny, origin: String::new() };
        // On Windows `/` stands for every drive.
        real.ancestors().chain([Path::new("/")]).find_map(|folder| self.access.get(folder)).unwrap_or(&NOTHING)
    }

    /// Whether a real path lies in a writable place, protected or not.
    pub fn is_writable(&self, real: &Path) -> bool {
        self.access_at(real).access == Access::Write
    }

    pub fn writable(&self) -> impl Iterator<Item = &PathBuf> + Clone {
        self.access.iter().filter(|(_, entry)| entry.access == Access::Write).map(|(path, _)| path)
    }

    /// Whether commands see the owner's secrets, and may reach outside sockets.
    pub fn is_full_access(&self) -> bool {
        matches!(self.mode, Mode::DangerFullAccess | Mode::Unprotected) && self.profile.is_none()
    }

    pub fn label(&self) -> &str {
        self.profile.as_deref().unwrap_or(self.mode.name())
    }
}

impl From<SandboxMode> for Mode {
    fn from(mode: SandboxMode) -> Self {
        [Self::ReadOnly, Self::WorkspaceWrite, Self::DangerFullAccess][mode as usize]
    }
}

/// The workspace, then each added folder.
fn roots(config: &Config, added: &[PathBuf], with_configured: bool) -> Result<Vec<PathBuf>> {
    let mut roots = vec![config.cwd.clone()];
    for path in added {
        let folder = config::existing_folder(&home::resolve(path, &config.cwd));
        roots.push(folder.map_err(|error| error.hint("Give --add-dir a folder that exists."))?);
    }
    let configured = config.settings.sandbox_workspace_write.writable_roots.iter().filter(|_| with_configured);
    roots.extend(configured.filter_map(|path| config::existing_folder(path).ok()));
    Ok(roots)
}
