//! Which files steer the agent: the home's, the system's, and those of the project at hand.

use std::path::{Path, PathBuf};

use super::credentials;
use crate::config::project;
use crate::home::contents::{self, Class};
use crate::home::{self, Home};
use crate::os;
use crate::paths::real_path;

const FOLDERS: [&str; 2] = [project::FOLDER, ".agents"];
const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "AGENTS.override.md"];
/// A skill may bring a whole library with it.
const MOST_FILES: usize = 5000;

/// A file or a folder that is looked at as a whole. No link is on the way to one outside the home.
pub enum Top {
    Home(PathBuf),
    Elsewhere(PathBuf),
}

impl Top {
    pub fn all(home: &Home, projects: &[PathBuf]) -> Vec<Self> {
        let mut paths = project::settings_folders(projects, home);
        let names = || INSTRUCTIONS.into_iter().chain([FOLDERS[1]]);
        paths.extend(projects.iter().flat_map(|folder| names().map(|name| folder.join(name))));
        paths.extend(home::user_home().map(|user| real_path(&user).join(FOLDERS[1])));
        paths.extend(system_folders());
        paths.sort();
        paths.dedup();
        let elsewhere = paths.into_iter().filter(|path| !path.starts_with(home.root())).map(Self::Elsewhere);
        [Self::Home(home.root().into())].into_iter().chain(elsewhere).collect()
    }

    pub fn holding(home: &Home, file: &Path) -> Self {
        let is_top = |folder: &&Path| {
            FOLDERS.iter().any(|name| folder.ends_with(name)) || system_folders().any(|it| it == *folder)
        };
        match file.starts_with(home.root()) {
            true => Self::Home(home.root().into()),
            false => Self::Elsewhere(file.ancestors().find(is_top).unwrap_or(file).into()),
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::Home(path) | Self::Elsewhere(path)) = self;
        path
    }

    pub fn is_home(&self) -> bool {
        matches!(self, Self::Home(_))
    }

    /// A link in a project may be anyone's work, so it must not lead to a key or a start-up file.
    pub fn allows(&self, home: &Home, real: &Path) -> bool {
        let Self::Elsewhere(top) = self else { return true };
        let is_instructions = INSTRUCTIONS.iter().any(|name| top.ends_with(name));
        top.parent().is_none_or(|base| real.starts_with(base))
            && !real.starts_with(real_path(home.root()))
            && (!is_instructions || real.extension().is_some_and(|it| it == "md"))
    }

    pub fn files(&self, home: &Home) -> Vec<PathBuf> {
        let starts = match self {
            Self::Home(root) => {
                let all = contents::list(root).unwrap_or_default().into_iter();
                all.filter(|(_, class)| *class == Some(Class::Steering)).map(|(path, _)| path).collect()
            }
            Self::Elsewhere(path) => vec![path.clone()],
        };
        let under = |start: PathBuf| match std::fs::metadata(&start) {
            Ok(found) if found.is_dir() => contents::files(&start).take(MOST_FILES).flatten().collect(),
            found => Vec::from_iter(found.is_ok_and(|found| found.is_file()).then_some(start)),
        };
        let is_allowed =
            |path: &PathBuf| !credentials::is_file_of(path) && (self.is_home() || self.allows(home, &real_path(path)));
        starts.into_iter().flat_map(under).filter(is_allowed).collect()
    }
}

fn system_folders() -> impl Iterator<Item = PathBuf> {
    os::SYSTEM_FOLDERS.into_iter().map(|folder| real_path(folder.as_ref()))
}
