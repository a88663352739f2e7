//! Replaces a user's file so that a crash or a full disk leaves the old one or the new one, whole.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};

use crate::error::{Context, Result, if_exists};
use crate::sandbox;

/// Writes through any link, keeping the mode. Returns whether the file had other hard links.
pub fn write(path: &Path, content: &[u8]) -> Result<bool> {
    replace(&sandbox::real_path(path), content).at("write", path)
}

fn replace(target: &Path, content: &[u8]) -> io::Result<bool> {
    let folder = target.parent().unwrap_or(target);
    let old = if_exists(fs::metadata(target))?;
    match old {
        // A rename would get around the file's own read-only mode.
        Some(_) => rustix::fs::access(target, Access::WRITE_OK)?,
        None => fs::create_dir_all(folder)?,
    }
    let mut names = tempfile::Builder::new();
    names.prefix(".interpreter-").permissions(fs::Permissions::from_mode(0o666));
    // A file with no name yet leaves nothing behind if we are killed. Not every file system has them.
    let draft = match rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666)) {
        Ok(unnamed) => {
            let unnamed = File::from(unnamed);
            fill(&unnamed, content, old.as_ref())?;
            let source = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
            let link = |name: &Path| Ok(rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            names.make_in(folder, link)?.into_temp_path()
        }
        Err(_) => {
            let named = names.tempfile_in(folder)?;
            fill(named.as_file(), content, old.as_ref())?;
            named.into_temp_path()
        }
    };
    draft.persist(target)?;
    Ok(old.is_some_and(|old| old.nlink() > 1))
}

fn fill(mut draft: &File, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    if let Some(old) = old {
        // Only our own user and group exist in the sandbox, so others cannot be given back.
        let _ = std::os::unix::fs::fchown(draft, Some(old.uid()), Some(old.gid()));
        draft.set_permissions(old.permissions())?;
    }
    draft.write_all(content)?;
    draft.sync_data()
}
