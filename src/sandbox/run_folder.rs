//! A run's own folder in the home. It is locked while the run lives, so an unlocked one is litter.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::placeholders;
use crate::error::{Context, Result};
use crate::home::{Home, durable};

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
