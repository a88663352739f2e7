//! The digest of a large file, remembered until the file changes.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Home, durable};
use crate::digest;
use crate::error::{Context, Result};

pub fn of_file(home: &Home, path: &Path) -> Result<String> {
    let file = File::open(path).at("read", path)?;
    let found = file.metadata().at("read", path)?;
    // Unlike the modification time, the change time cannot be set back.
    let stamp = format!("{} {}.{} ", found.len(), found.ctime(), found.ctime_nsec());
    let note = home.cache().join(format!("digests/{}-{}", found.dev(), found.ino()));
    let remembered = fs::read_to_string(&note).ok().and_then(|text| Some(text.strip_prefix(&stamp)?.to_owned()));
    if let Some(sha256) = remembered.filter(|sha256| digest::is_valid(sha256)) {
        return Ok(sha256);
    }
    let sha256 = digest::of_reader(file).at("read", path)?;
    // Only time is lost if this fails.
    let _ = durable::write(&note, (stamp + &sha256).as_bytes());
    Ok(sha256)
}
