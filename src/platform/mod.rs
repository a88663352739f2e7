//! Which system, shell and programs a model's commands meet.
#![forbid(unsafe_code)]

mod adapt;

#[cfg(fuzzing)]
pub use self::adapt::fit_as;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

pub use self::adapt::quoted;
use crate::error::{Error, Result};
use crate::os::{self, Canonical};
use crate::text;

/// A system can have GNU's of one and BusyBox's of another.
const TELLING_PROGRAMS: [&str; 4] = ["ls", "sed", "grep", "find"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Userland {
    Gnu,
    Bsd,
    Busybox,
    Powershell,
}

pub struct Platform {
    /// A program and its flags that run a script.
    pub shell: Vec<String>,
    userland: Userland,
    /// The commands' own PATH.
    folders: Vec<PathBuf>,
}

pub fn is_powershell(program: &str) -> bool {
    let name = program.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
    ["pwsh", "powershell"].contains(&name.trim_end_matches(".exe"))
}

/// Settles which file a program's name means, so that nothing put on the PATH later can take its place.
pub fn locate(program: &str, path: impl AsRef<OsStr>) -> Option<PathBuf> {
    let endings: &[&str] = if cfg!(windows) { &[".exe", ".cmd", ""] } else { &[""] };
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut places = folders.flat_map(|folder| endings.iter().map(move |end| folder.join(format!("{program}{end}"))));
    places.find(|place| place.is_file())
}

impl Platform {
    /// `shell` is the owner's choice, which is looked for in `safe_path`.
    pub fn new(shell: Option<&str>, safe_path: impl FnOnce() -> String, path: &OsStr) -> Result<Self> {
        let shell = match shell {
            None => os::shell(),
            Some(name) => {
                let missing = || Error::new(format!("`shell`: {name} is not installed")).hint("Give its whole path.");
                let program = locate(name, safe_path()).ok_or_else(missing)?.to_string_lossy().into_owned();
                let flags = if is_powershell(name) { "-NoProfile -NonInteractive -Command" } else { "-c" };
                [program].into_iter().chain(flags.split(' ').map(Into::into)).collect()
            }
        };
        let mut platform =
            Self { shell, userland: Userland::Powershell, folders: std::env::split_paths(path).collect() };
        if !is_powershell(&platform.shell[0]) {
            let mut found = TELLING_PROGRAMS.into_iter().filter_map(|name| platform.userland_of(name));
            platform.userland = found.find(|it| *it != Userland::Gnu).unwrap_or(Userland::Gnu);
        }
        Ok(platform)
    }

    /// Told from its file, since running it would be an action. `None` if it is not installed.
    fn userland_of(&self, program: &str) -> Option<Userland> {
        let file = locate(program, std::env::join_paths(&self.folders).ok()?)?.canonical().ok()?;
        let size = |path: &Path| path.metadata().ok().map(|found| found.len());
        let is_gnu = cfg!(target_os = "linux") || !(file.starts_with("/bin") || file.starts_with("/usr/bin"));
        // Its programs are links to it, of either kind.
        Some(match size(&file.with_file_name("busybox")) == size(&file) {
            true => Userland::Busybox,
            false if is_gnu => Userland::Gnu,
            false => Userland::Bsd,
        })
    }

    pub fn has_powershell(&self) -> bool {
        self.userland == Userland::Powershell
    }

    /// As in "Debian GNU/Linux 12 (bookworm), x86_64; bash, GNU programs".
    pub fn describe(&self) -> String {
        let release = text::read_settings("/etc/os-release".as_ref(), 1 << 16).ok().flatten().unwrap_or_default();
        let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
        let system = name.map_or(std::env::consts::OS, |name| name.trim_matches('"'));
        let programs = [", GNU programs", ", BSD programs", ", BusyBox programs", ""][self.userland as usize];
        format!("{}, {}; {}{programs}", text::summary(system, 60), std::env::consts::ARCH, self.shell_name())
    }

    pub fn shell_name(&self) -> &str {
        if self.has_powershell() { "PowerShell" } else { self.shell[0].rsplit('/').next().unwrap_or_default() }
    }
}
