//! Sessions that are erased when their run ends. A mark outlives a run that is killed, so the next start can do it.

use std::fs;

use super::session::{is_session_id, lock, remove_text};
use super::{Record, catalog, data};
use crate::error::{Context, Result, if_exists};
use crate::home::{Home, durable};

/// Call it before the session has any text.
pub fn mark(home: &Home, record: &Record) -> Result<()> {
    durable::write(&home.ephemeral().join(record.id()), &[])
}

/// The catalog keeps only its id, its heads and that it was erased. The caller holds the session.
pub(super) fn erase(home: &Home, id: &str) -> Result<()> {
    catalog::add(home, &data::Erasure { session: id })?;
    remove_text(home, id)?;
    unmark(home, id)
}

fn unmark(home: &Home, id: &str) -> Result<()> {
    let path = home.ephemeral().join(id);
    if_exists(fs::remove_file(&path)).map(drop).at("remove", &path)
}

pub fn marked(home: &Home) -> Vec<String> {
    let entries = fs::read_dir(home.ephemeral()).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|id| is_session_id(id)).collect()
}

/// Erases a marked session unless its run is alive. Returns whether it did.
pub fn erase_if_abandoned(home: &Home, id: &str) -> Result<bool> {
    let held = lock(home, id, false);
    // Only now, since its own run may just have erased it.
    if !home.session(id).exists() {
        return unmark(home, id).map(|()| false);
    }
    // Windows cannot remove a file that is open.
    let Ok(_held) = held.map(|file| Some(file).filter(|_| cfg!(unix))) else { return Ok(false) };
    erase(home, id).map(|()| true)
}
