//! Makes the mounts of a `Layout` in the launcher's own mount namespace.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};

use super::os;
use crate::error::{Context, Result};
use crate::sandbox::layout::Layout;
use crate::sandbox::protocol::{MODEL_PATH, SHARED_MEMORY_PATH, TEMP_PATH};

/// birdcage builds its root here, and creates the folder if it can.
const BIRDCAGE_ROOT: &str = "/tmp/birdcage-root";
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// Bound over a hidden file.
const EMPTY_FILE: &str = "/dev/.hidden";

pub fn apply(layout: &Layout) -> Result<()> {
    let root = Path::new("/");
    mount::mount_change(root, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("cannot change mounts")?;
    if layout.private_temp.is_none() {
        make_place(BIRDCAGE_ROOT.as_ref(), true).at("create", BIRDCAGE_ROOT.as_ref())?;
    }

    // Copy every source first, while it is still in sight and still writable.
    let copy_all =
        |paths: &mut dyn Iterator<Item = &PathBuf>| paths.map(|path| Tree::copy(path)).collect::<Result<Vec<_>>>();
    let temp = layout.private_temp.as_deref().map(Tree::copy).transpose()?;
    let model = layout.model.as_deref().map(Tree::copy).transpose()?;
    let kept = copy_all(&mut layout.kept_in_temp.iter())?;
    let writable = copy_all(&mut layout.writable.iter().filter(|path| *path != root))?;
    let readable = copy_all(&mut layout.readable.iter())?;
    let devices: Vec<Tree> = DEVICES.iter().filter_map(|name| Tree::copy(&Path::new("/dev").join(name)).ok()).collect();

    if layout.writable.contains(root) {
        // Root may change the kernel's settings there by ownership alone.
        let _ = os::set_read_only(CWD, "/sys".as_ref(), true, true);
    } else {
        os::set_read_only(CWD, root, true, true).context("cannot make the file system read-only")?;
        // birdcage must write its id maps. The last stage closes /proc with Landlock.
        os::set_read_only(CWD, "/proc".as_ref(), false, false).context("cannot keep /proc writable")?;
    }
    minimal_dev(devices).context("cannot set up /dev")?;
    if let Some(temp) = temp {
        temp.attach(TEMP_PATH.as_ref())?;
        make_place(BIRDCAGE_ROOT.as_ref(), true).at("create", BIRDCAGE_ROOT.as_ref())?;
    }
    // As a mount point it cannot be swapped for a link that would misdirect the next launch.
    Tree::copy(BIRDCAGE_ROOT.as_ref())?.read_only()?.put_back()?;
    if let Some(model) = model {
        model.read_only()?.attach_new(MODEL_PATH.as_ref())?;
    }
    for tree in kept {
        let path = tree.path.clone();
        tree.read_only()?.attach_new(&path)?;
    }
    writable.into_iter().try_for_each(Tree::put_back)?;
    layout.pinned.iter().try_for_each(|path| Tree::copy(path)?.put_back())?;
    layout.read_only.iter().try_for_each(|path| Tree::copy(path)?.read_only()?.put_back())?;
    hide(layout, readable)
}

fn hide(layout: &Layout, readable: Vec<Tree>) -> Result<()> {
    let (folders, files): (Vec<_>, Vec<_>) = layout.hidden.iter().partition(|path| path.is_dir());
    files.into_iter().try_for_each(|path| Tree::copy(EMPTY_FILE.as_ref())?.read_only()?.attach(path))?;
    folders.iter().try_for_each(|path| tmpfs(path, c"mode=755,size=64k").at("hide", path))?;
    for tree in readable {
        let path = tree.path.clone();
        fs::create_dir_all(&path).at("show", &path)?;
        tree.read_only()?.put_back()?;
    }
    let sealed = folders.into_iter().map(PathBuf::as_path).chain([Path::new("/dev")]);
    sealed.into_iter().try_for_each(|path| os::set_read_only(CWD, path, true, false).at("protect", path))
}

/// Read-only mounts do not stop writes to a device, so the disks must not be there at all.
fn minimal_dev(devices: Vec<Tree>) -> Result<()> {
    let dev = Path::new("/dev");
    tmpfs(dev, c"mode=755,size=64k")?;
    for device in devices {
        let path = device.path.clone();
        // Read-only keeps root from changing the real device's mode.
        device.read_only()?.attach_new(&path)?;
    }
    DEVICE_LINKS.iter().try_for_each(|(name, target)| symlink(target, dev.join(name)))?;
    rustix::fs::open(EMPTY_FILE, OFlags::CREATE | OFlags::CLOEXEC, Mode::empty())?;
    fs::create_dir(SHARED_MEMORY_PATH)?;
    tmpfs(SHARED_MEMORY_PATH.as_ref(), c"mode=1777")?;
    fs::create_dir("/dev/pts")?;
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    Ok(mount::mount("devpts", "/dev/pts", "devpts", flags, c"newinstance,ptmxmode=0666,mode=620")?)
}

fn tmpfs(path: &Path, options: &std::ffi::CStr) -> rustix::io::Result<()> {
    mount::mount("tmpfs", path, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options)
}

/// Creates something to mount on, unless the right kind of thing is there. A link never is.
fn make_place(path: &Path, folder: bool) -> io::Result<()> {
    let made = if folder { fs::create_dir(path) } else { File::create_new(path).map(drop) };
    match (made, fs::symlink_metadata(path)) {
        (_, Ok(found)) if !found.is_symlink() && found.is_dir() == folder => Ok(()),
        (made, _) => made.and(Err(ErrorKind::AlreadyExists.into())),
    }
}

/// Opens a real path without following any link, so that a running command cannot redirect a mount.
fn open_exact(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// A detached copy of the mounts at and below a path.
struct Tree {
    handle: OwnedFd,
    path: PathBuf,
}

impl Tree {
    fn copy(path: &Path) -> Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_EMPTY_PATH;
        let handle = open_exact(path).and_then(|source| mount::open_tree(source, "", flags)).at("mount", path)?;
        Ok(Self { handle, path: path.to_owned() })
    }

    fn read_only(self) -> Result<Self> {
        os::set_read_only(&self.handle, "".as_ref(), true, true).at("protect", &self.path)?;
        Ok(self)
    }

    fn attach(&self, path: &Path) -> Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        open_exact(path).and_then(|place| mount::move_mount(&self.handle, "", place, "", flags)).at("mount on", path)
    }

    fn attach_new(&self, path: &Path) -> Result<()> {
        let is_folder = FileType::from_raw_mode(rustix::fs::fstat(&self.handle)?.st_mode).is_dir();
        make_place(path, is_folder).at("create", path)?;
        self.attach(path)
    }

    fn put_back(self) -> Result<()> {
        self.attach(&self.path)
    }
}
