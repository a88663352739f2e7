//! A run's own folder in the home. It is locked while the run lives, so an unlocked one is litter.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use super::placeholders;
use crate::error::{Context, Result};
use crate::home::{Home, durable};

/// Names the process that holds the folder.
const OWNER: &str = "owner";
/// How long a run has to end in order before it is killed.
const GRACE: Duration = Duration::from_secs(5);

pub struct RunFolder {
    path: PathBuf,
    _lock: File,
}

impl RunFolder {
    pub fn create(home: &Home) -> Result<Self> {
        let runs = home.runs();
        durable::create_dir(&runs)?;
        let path = runs.canonicalize().at("open", &runs)?.join(uuid::Uuid::now_v7().to_string());
        let attempt = || {
            // Keeps a sweep from taking the new folder before it is locked.
            let parent = File::open(&runs)?;
            parent.lock_shared()?;
            fs::create_dir_all(path.join("tmp"))?;
            fs::write(path.join(OWNER), format!("{} {}", std::process::id(), pid_namespace()))?;
            let lock = File::open(&path)?;
            lock.lock().map(|()| lock)
        };
        let lock = attempt().map_err(|cause| durable::failure(cause, "create", &path))?;
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn temp(&self) -> PathBuf {
        self.path.join("tmp")
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn pid_namespace() -> String {
    fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string()
}

/// Ends every run in this home. Returns how many ended, and how many could not be reached.
pub fn stop_all(home: &Home) -> (usize, usize) {
    let is_live = |folder: &Path| File::open(folder).is_ok_and(|opened| opened.try_lock_shared().is_err());
    let folders: Vec<PathBuf> = fs::read_dir(home.runs())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|folder| is_live(folder))
        .collect();
    let owners = folders.iter().filter_map(|folder| {
        let owner = fs::read_to_string(folder.join(OWNER)).ok()?;
        let id = owner.split_once(' ').filter(|(_, namespace)| *namespace == pid_namespace())?.0.parse().ok()?;
        // Still locked after the handle was taken, so the id has not passed to another process.
        Some((id, process::pidfd_open(Pid::from_raw(id)?, PidfdFlags::empty()).ok().filter(|_| is_live(folder))?))
    });
    let owners: std::collections::BTreeMap<i32, _> = owners.collect();
    for signal in [Signal::TERM, Signal::KILL] {
        for handle in owners.values() {
            // A suspended run must wake to see the signal.
            let _ = process::pidfd_send_signal(handle, signal)
                .and_then(|()| process::pidfd_send_signal(handle, Signal::CONT));
        }
        let deadline = Instant::now() + GRACE;
        for handle in owners.values() {
            let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).unwrap_or_default();
            let _ = poll(&mut [PollFd::new(handle, PollFlags::IN)], Some(&left));
        }
    }
    sweep(home);
    (owners.len(), folders.iter().filter(|folder| is_live(folder)).count())
}

/// Cleans up after runs that were killed.
pub fn sweep(home: &Home) {
    let Ok(parent) = File::open(home.runs()) else { return };
    if parent.try_lock().is_err() {
        return;
    }
    for entry in fs::read_dir(home.runs()).into_iter().flatten().flatten() {
        if File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            placeholders::sweep(&entry.path());
            remove(&entry.path());
        }
    }
}

fn remove(path: &Path) {
    if fs::remove_dir_all(path).is_err() {
        make_removable(path, 64);
        let _ = fs::remove_dir_all(path);
    }
}

/// Tools such as Go leave folders that even their owner cannot write.
fn make_removable(folder: &Path, depth: u8) {
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_removable(&entry.path(), depth - 1);
        }
    }
}
