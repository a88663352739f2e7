//! Why a policy refuses a path, and the least that would change that.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::policy::{Mode, Policy};
use super::protected::{Protected, Protection};
use crate::config::settings::Access;
use crate::os::Canonical;
use crate::paths::real_path;

/// The least that would let a blocked action through.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grant {
    Write(PathBuf),
    Host(String),
}

impl Display for Grant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(path) => write!(out, "writing to {}", path.display()),
            Self::Host(host) => write!(out, "connecting to {host}"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Refusal {
    pub reason: String,
    pub origin: Option<String>,
    /// `None` if no approval can lift it.
    pub grant: Option<Grant>,
}

impl Policy {
    pub(super) fn hidden_by(&self, real: &Path) -> Option<&Protected> {
        self.covering(real, |how| how == Protection::Hidden).filter(|_| !self.is_kept_readable(real))
    }

    fn is_kept_readable(&self, real: &Path) -> bool {
        self.readable.iter().any(|open| open.canonical().is_ok_and(|open| real.starts_with(open)))
    }

    /// Why `path` may not be read. The kernel has the last word; this gives the reason.
    pub fn refuse_read(&self, path: &Path) -> Option<Refusal> {
        let real = real_path(path);
        let refusal = |reason: String, origin: &str| Some(Refusal { reason, origin: Some(origin.into()), grant: None });
        if let Some(hidden) = self.hidden_by(&real) {
            return refusal(
                format!("{} is protected and cannot be read or changed", hidden.path.display()),
                &hidden.origin,
            );
        }
        let entry = self.access_at(&real);
        let denied = (entry.access == Access::Deny && !self.is_private_temp(&real) && !self.is_kept_readable(&real))
            .then_some(&entry.origin);
        let origin = self.denied_globs.iter().find(|glob| glob.covers(&real)).map(|glob| &glob.origin).or(denied)?;
        refusal(format!("{} cannot be read or changed under {origin}", real.display()), origin)
    }

    /// Why `path` may not be written, with the narrowest grant that would let it.
    pub fn refuse_write(&self, path: &Path) -> Option<Refusal> {
        let real = real_path(path);
        if let Some(protected) = self.covering(&real, |_| true) {
            let reason = format!("{} is protected and cannot be changed", protected.path.display());
            return Some(Refusal { reason, origin: Some(protected.origin.clone()), grant: None });
        }
        if self.is_writable(&real) || self.is_private_temp(&real) {
            return self.refuse_read(&real);
        }
        // Replacing a file safely takes its folder.
        let folder = real.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(&real);
        let add_dir = format!("--add-dir {}", shlex::try_quote(&folder.to_string_lossy()).unwrap_or_default());
        let origin = &self.access_at(&real).origin;
        let advice = match (self.takes_grants, self.mode, real.starts_with(&self.workspace)) {
            (false, ..) => format!(" under {origin}"),
            (_, Mode::ReadOnly, true) => "; the user can allow it with `-s workspace-write`".into(),
            (_, Mode::ReadOnly, false) => format!("; the user can allow it with `-s workspace-write {add_dir}`"),
            _ => format!("; the user can allow it with `{add_dir}`"),
        };
        let narrowest = real.ancestors().skip(1).take_while(|below| *below != folder).last().unwrap_or(folder);
        let grant = (self.takes_grants && narrowest != Path::new("/")).then(|| Grant::Write(narrowest.to_owned()));
        Some(Refusal {
            reason: format!("{} is not writable{advice}", real.display()),
            origin: Some(origin.clone()),
            grant,
        })
    }

    /// Why nobody's command could write `path`, whatever was granted.
    pub fn protection_of(&self, path: &Path) -> Option<String> {
        self.covering(&real_path(path), |_| true).map(|it| format!("{} is protected", it.path.display()))
    }

    /// PATH, without the folders in which a command could have put a program.
    pub fn program_path(&self) -> String {
        let is_safe = |folder: &PathBuf| {
            let is_open =
                |path: &Path| path.starts_with(&self.workspace) || (self.is_writable(path) && !self.is_full_access());
            // With the whole machine as the workspace, nothing would be left.
            folder.is_absolute()
                && (self.workspace.parent().is_none() || !(is_open(folder) || is_open(&real_path(folder))))
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        let joined = std::env::join_paths(std::env::split_paths(&path).filter(is_safe)).unwrap_or_default();
        // An empty PATH would mean the current folder.
        Some(joined.to_string_lossy().into_owned()).filter(|path| !path.is_empty()).unwrap_or("/usr/bin:/bin".into())
    }

    pub fn is_private_temp(&self, real: &Path) -> bool {
        super::system::is_private_temp(self, real)
    }

    fn covering(&self, real: &Path, wanted: impl Fn(Protection) -> bool) -> Option<&Protected> {
        let holds = |path: &Path| self.mounts.names(&real_path(path)).iter().any(|name| lies_in(real, name));
        self.protected.iter().find(|entry| wanted(entry.protection) && holds(&entry.path))
    }
}

/// Outside Linux, a name that does not exist yet can be created in any mix of cases.
fn lies_in(path: &Path, folder: &Path) -> bool {
    let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_uppercase());
    path.starts_with(folder) || (!cfg!(target_os = "linux") && folded(path).starts_with(folded(folder)))
}
