//! The folders that commands can change, as snapshots and overlays need them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::policy::{Mode, Network, Policy};
use super::protected::Protection;
use super::run_folder::RunFolder;
use crate::config::settings::Access;
use crate::error::{Error, Result};
use crate::paths::real_path;

/// In a preview, what is written in `root` goes to `upper`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    pub root: PathBuf,
    pub upper: PathBuf,
    pub work: PathBuf,
}

impl Policy {
    /// A folder before what is in it. Of a whole machine, only the workspace.
    pub fn changeable_roots(&self) -> Vec<PathBuf> {
        let mut roots: Vec<PathBuf> = self.writable().filter(|root| root.parent().is_some()).cloned().collect();
        roots.extend(self.is_writable(&self.workspace).then(|| self.workspace.clone()));
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        roots
    }

    /// What else commands can change, in words.
    pub fn reach_beyond_roots(&self) -> Vec<&'static str> {
        let has_network = self.network == Network::Open || self.hosts.rules.iter().any(|rule| rule.allow);
        let all = [
            (self.is_writable("/".as_ref()) || !super::CONFINES_COMMANDS, "what lies outside the workspace"),
            (has_network, "what is done over the network"),
        ];
        all.into_iter().filter_map(|(applies, words)| applies.then_some(words)).collect()
    }

    /// By every name, what commands can never change.
    pub fn closed_paths(&self) -> Vec<PathBuf> {
        let protected = self.protected.iter().filter(|it| it.protection != Protection::ReadOnly || it.path.exists());
        let denied = self.access.iter().filter(|(_, entry)| entry.access == Access::Deny).map(|(path, _)| path.clone());
        let matched = self.denied_globs.iter().flat_map(|glob| glob.matches(self.glob_depth));
        let all = protected.map(|entry| entry.path.clone()).chain(denied).chain(matched);
        all.flat_map(|path| self.mounts.names(&real_path(&path))).collect()
    }

    pub(super) fn overlays(&self, folder: &RunFolder) -> Vec<Overlay> {
        let place = |name: &str, number: usize| folder.path().join(format!("{name}-{number}"));
        let roots = self.preview.then(|| self.changeable_roots()).into_iter().flatten().enumerate();
        roots
            .map(|(number, root)| Overlay { root, upper: place("upper", number), work: place("work", number) })
            .collect()
    }

    pub(super) fn check_preview(&self) -> Result<()> {
        let (problem, hint) = match self.changeable_roots().into_iter().find(|root| !root.is_dir()) {
            _ if !self.preview => return Ok(()),
            _ if !cfg!(target_os = "linux") => {
                ("needs Linux".into(), "Run the job, and take it back with `interpreter undo`.")
            }
            _ if self.mode != Mode::WorkspaceWrite => {
                (format!("needs workspace-write mode, not {}", self.mode.name()), "Use -s workspace-write.")
            }
            Some(root) => (format!("cannot cover {}, which is not a folder", root.display()), "Take away that grant."),
            None => return Ok(()),
        };
        Err(Error::new(format!("a preview {problem}")).hint(hint))
    }
}
