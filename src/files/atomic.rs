//! Replaces a user's file so that a crash or a full disk leaves the old one or the new one, whole.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::{Builder, TempPath};

use crate::error::{Context, Result, if_exists};
use crate::paths;

/// Writes through any link, keeping the mode. Returns whether the file had other hard links.
pub fn write(path: &Path, content: &[u8]) -> Result<bool> {
    replace(&paths::real_path(path), content).at("write", path)
}

fn replace(target: &Path, content: &[u8]) -> io::Result<bool> {
    let old = if_exists(fs::metadata(target))?;
    match old {
        Some(_) => check_writable(target)?,
        None => fs::create_dir_all(target.parent().unwrap_or(target))?,
    }
    draft_beside(target, content, old.as_ref())?.persist(target)?;
    Ok(old.is_some_and(|old| has_other_links(&old)))
}

/// A rename would get around the file's own read-only mode.
pub(super) fn check_writable(file: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return Ok(rustix::fs::access(file, rustix::fs::Access::WRITE_OK)?);
    #[cfg(windows)]
    File::options().write(true).open(file).map(drop)
}

#[cfg(unix)]
pub(super) fn has_other_links(file: &Metadata) -> bool {
    file.nlink() > 1
}

#[cfg(windows)]
pub(super) fn has_other_links(_: &Metadata) -> bool {
    false
}

pub(super) fn names() -> Builder<'static, 'static> {
    let mut names = Builder::new();
    names.prefix(".interpreter-");
    #[cfg(unix)]
    names.permissions(fs::Permissions::from_mode(0o666));
    names
}

/// A finished file in `target`'s folder, with the mode and owner of `model`.
pub(super) fn draft_beside(target: &Path, content: &[u8], model: Option<&Metadata>) -> io::Result<TempPath> {
    draft(target.parent().unwrap_or(target), &names(), |draft| fill(draft, content, model))
}

fn draft(folder: &Path, names: &Builder<'_, '_>, fill: impl Fn(&File) -> io::Result<()>) -> io::Result<TempPath> {
    // A file with no name yet leaves nothing behind if we are killed. Not every file system has them.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, Mode, OFlags};
        if let Ok(unnamed) =
            rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666))
        {
            let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&unnamed));
            let unnamed = File::from(unnamed);
            fill(&unnamed)?;
            let link = |name: &Path| Ok(rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            return Ok(names.make_in(folder, link)?.into_temp_path());
        }
    }
    let named = names.tempfile_in(folder)?;
    fill(named.as_file()).map(|()| named.into_temp_path())
}

fn fill(mut draft: &File, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    if let Some(old) = old {
        // Only our own user and group exist in the sandbox, so others cannot be given back.
        #[cfg(unix)]
        let _ = std::os::unix::fs::fchown(draft, Some(old.uid()), Some(old.gid()));
        draft.set_permissions(old.permissions())?;
    }
    draft.write_all(content)?;
    draft.sync_data()
}
