//! What a run may touch: the owner's mode and folders, with the built-in protected paths.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::resolve::{self, Mounts};
use crate::config::settings::SandboxMode;
use crate::config::{self, Config, project};
use crate::error::{Error, Result};
use crate::home;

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
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::DangerFullAccess => "danger-full-access",
            Self::Unprotected => "unprotected",
        }
    }

    pub fn hides_secrets(self) -> bool {
        matches!(self, Self::ReadOnly | Self::WorkspaceWrite)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    /// Neither readable nor writable.
    Hidden,
    /// Read-only, and cannot be created.
    Reserved,
    /// Read-only where it exists.
    ReadOnly,
}

#[derive(Debug, Clone, Serialize)]
pub struct Policy {
    pub mode: Mode,
    pub workspace: PathBuf,
    /// Real paths. Just `/` in full access.
    pub writable: Vec<PathBuf>,
    pub network: bool,
    /// As named: links are followed afresh for each action.
    #[serde(skip)]
    pub protected: Vec<(PathBuf, Protection)>,
    /// Inside a hidden folder, yet readable.
    #[serde(skip)]
    pub readable: Vec<PathBuf>,
    #[serde(skip)]
    pub(super) mounts: Mounts,
}

#[derive(Deserialize)]
struct ProtectedPaths {
    hidden: Vec<String>,
    readable: Vec<String>,
    reserved: Vec<String>,
    read_only: Vec<String>,
    read_only_links: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Secrets {
    paths: Vec<String>,
    pub variables: Vec<String>,
}

impl Secrets {
    pub fn built_in() -> Result<Self> {
        built_in(include_str!("../../policy/secrets.toml"))
    }
}

fn built_in<T: serde::de::DeserializeOwned>(source: &str) -> Result<T> {
    toml::from_str(source).map_err(|cause| Error::new(format!("the built-in policy is invalid: {cause}")))
}

impl Policy {
    pub fn new(config: &Config, added: &[PathBuf], unprotected: bool) -> Result<Self> {
        let mode = match config.sandbox_mode() {
            _ if unprotected => Mode::Unprotected,
            SandboxMode::ReadOnly => Mode::ReadOnly,
            SandboxMode::WorkspaceWrite => Mode::WorkspaceWrite,
            SandboxMode::DangerFullAccess => Mode::DangerFullAccess,
        };
        let roots = roots(config, added)?;
        let (writable, network) = match mode {
            Mode::ReadOnly => (Vec::new(), false),
            Mode::WorkspaceWrite => (roots.clone(), config.settings.sandbox_workspace_write.network_access),
            Mode::DangerFullAccess | Mode::Unprotected => (vec![PathBuf::from("/")], true),
        };
        let (workspace, mounts) = (config.cwd.clone(), Mounts::read());
        let mut policy =
            Self { mode, workspace, writable, network, protected: Vec::new(), readable: Vec::new(), mounts };
        if mode != Mode::Unprotected {
            policy.add_protected_paths(config, &roots)?;
        }
        if let Some((root, hidden)) = roots.iter().find_map(|root| Some((root, policy.hidden_by(root)?))) {
            let message = format!("{} lies in {}, which commands cannot see", root.display(), hidden.display());
            return Err(Error::new(message).hint("Work in another folder."));
        }
        Ok(policy)
    }

    fn add_protected_paths(&mut self, config: &Config, roots: &[PathBuf]) -> Result<()> {
        let projects: Vec<PathBuf> = config.project_folders.iter().chain(&roots[1..]).cloned().collect();
        // A repository that a command creates is protected from the next command on.
        let git = roots.iter().flat_map(|root| project::git_folders(root).into_iter().chain([root.join(".git")]));
        let git: Vec<PathBuf> = git.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        let bases = [
            ("~", home::user_home().into_iter().collect()),
            ("$HOME_DIR", vec![config.home.root().to_owned()]),
            ("$PROJECT", projects.clone()),
            ("$GIT", git),
        ];
        let expand = |patterns: &[String]| -> Vec<PathBuf> {
            let each = patterns.iter().flat_map(|pattern| {
                let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
                match bases.iter().find(|(name, _)| *name == first) {
                    Some((_, folders)) => folders.iter().map(|base| base.join(rest).components().collect()).collect(),
                    None => vec![PathBuf::from(pattern)],
                }
            });
            each.collect()
        };

        let lists: ProtectedPaths = built_in(include_str!("../../policy/protected-paths.toml"))?;
        let mut hidden = expand(&lists.hidden);
        if self.mode.hides_secrets() {
            let granted = |path: &PathBuf| path.canonicalize().is_ok_and(|real| roots[1..].contains(&real));
            hidden.extend(expand(&Secrets::built_in()?.paths).into_iter().filter(|path| !granted(path)));
        }
        let mut read_only = expand(&lists.read_only);
        read_only.extend(std::env::current_exe());
        // In a linked worktree this file says where the hooks and config are.
        read_only.extend(projects.iter().map(|folder| folder.join(".git")).filter(|path| path.is_file()));
        let reserved = expand(&lists.reserved);
        let linked = linked_files(reserved.iter().chain(&expand(&lists.read_only_links)));
        read_only.extend(linked);

        let groups =
            [(hidden, Protection::Hidden), (reserved, Protection::Reserved), (read_only, Protection::ReadOnly)];
        self.protected =
            groups.into_iter().flat_map(|(paths, how)| paths.into_iter().map(move |path| (path, how))).collect();
        self.readable = expand(&lists.readable);
        Ok(())
    }

    /// Whether a real path lies in a writable folder, protected or not.
    pub fn in_writable_folder(&self, real: &Path) -> bool {
        self.writable.iter().any(|root| real.starts_with(root))
    }

    /// The hidden path that holds `path`, by any of its names.
    pub fn hidden_by(&self, path: &Path) -> Option<&Path> {
        let real = resolve::follow(path).real;
        let open =
            self.readable.iter().any(|folder| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)));
        self.covering(&real, |how| how == Protection::Hidden && !open)
    }

    /// Why a file tool may not read `path`. The kernel has the last word; this gives the reason.
    pub fn refuse_read(&self, path: &Path) -> Option<String> {
        self.hidden_by(path).map(|hidden| format!("{} is protected and cannot be read or changed", hidden.display()))
    }

    /// Why a file tool may not write `path`, with the narrowest grant that would let it.
    pub fn refuse_write(&self, path: &Path) -> Option<String> {
        let real = resolve::follow(path).real;
        if let Some(protected) = self.covering(&real, |_| true) {
            return Some(format!("{} is protected and cannot be changed", protected.display()));
        }
        if self.in_writable_folder(&real) || super::layout::is_private_temp(self, &real) {
            return None;
        }
        let folder = real.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(&real).display();
        Some(match (self.mode, real.starts_with(&self.workspace)) {
            (Mode::ReadOnly, true) => {
                "this run is read-only; the user can allow writing with `-s workspace-write`".into()
            }
            (Mode::ReadOnly, false) => {
                format!("this run is read-only; the user can allow it with `-s workspace-write --add-dir {folder}`")
            }
            _ => {
                format!("{} is outside the workspace; the user can allow it with `--add-dir {folder}`", real.display())
            }
        })
    }

    fn covering(&self, real: &Path, wanted: impl Fn(Protection) -> bool) -> Option<&Path> {
        let mut candidates = self.protected.iter().filter(|(_, how)| wanted(*how));
        let holds =
            |path: &Path| self.mounts.names(&resolve::follow(path).real).iter().any(|name| real.starts_with(name));
        candidates.find(|(path, _)| holds(path)).map(|(path, _)| path.as_path())
    }
}

/// The workspace, then each added folder.
fn roots(config: &Config, added: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut roots = vec![config.cwd.clone()];
    for path in added {
        let folder = config::existing_folder(&home::resolve(path, &config.cwd));
        roots.push(folder.map_err(|error| error.hint("Give --add-dir a folder that exists."))?);
    }
    let configured = config.settings.sandbox_workspace_write.writable_roots.iter();
    roots.extend(configured.filter_map(|path| config::existing_folder(path).ok()));
    Ok(roots)
}

/// Links directly inside `folders`. People keep their config in a dotfiles repository and link to it.
fn linked_files<'a>(folders: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let entries = folders.flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten());
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|entry| entry.path()).collect()
}
