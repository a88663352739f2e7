//! Every way to reach a path: through links, through its parents, and through other mounts.

use std::fs;
use std::path::{Component, Path, PathBuf};

#[cfg(any(windows, test))]
use crate::os::Canonical;

/// Where an absolute path leads, or would once it was created.
pub fn real_path(path: &Path) -> PathBuf {
    follow(path).real
}

/// The kernel's own limit.
#[cfg(unix)]
const MAX_LINKS: usize = 40;

#[derive(Debug, Default)]
pub struct Trail {
    /// Where the path leads, or would once it was created.
    pub real: PathBuf,
    /// Each folder and link passed on the way. Replacing any of them would change where the path leads.
    pub passed: Vec<PathBuf>,
    /// The first part that does not exist.
    pub missing: Option<PathBuf>,
}

/// Windows knows each name's one true spelling, so it is asked about the part that exists.
#[cfg(windows)]
pub fn follow(path: &Path) -> Trail {
    // With no drive, it stands for all of them.
    if path == Path::new("/") {
        return Trail { real: path.into(), ..Trail::default() };
    }
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        let Component::Normal(name) = part else {
            real.push(part);
            continue;
        };
        // A stream's name, a final dot and a final space all lead to the same file as the bare name.
        real.push(name.to_string_lossy().split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']));
        // A link that leads nowhere yet would still be written through.
        let dangling = || Some(real.parent()?.join(fs::read_link(&real).ok()?));
        real = real.canonical().ok().or_else(dangling).unwrap_or(real);
    }
    Trail { real, ..Trail::default() }
}

/// Resolves an absolute path one part at a time.
#[cfg(unix)]
pub fn follow(path: &Path) -> Trail {
    let parts = |path: &Path| -> Vec<PathBuf> { path.components().rev().map(|part| part.as_os_str().into()).collect() };
    let mut trail = Trail::default();
    let mut ahead = parts(path);
    let mut links = 0;
    while let Some(part) = ahead.pop() {
        match part.components().next() {
            Some(Component::ParentDir) => drop(trail.real.pop()),
            Some(Component::RootDir) => trail.real = "/".into(),
            Some(Component::Normal(name)) => {
                trail.real.push(name);
                if trail.missing.is_some() {
                    continue;
                }
                match fs::read_link(&trail.real) {
                    Ok(target) if links < MAX_LINKS => {
                        links += 1;
                        trail.passed.push(trail.real.clone());
                        trail.real.pop();
                        ahead.extend(parts(&target));
                    }
                    // It exists and is not a link.
                    Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => trail.passed.push(trail.real.clone()),
                    _ => trail.missing = Some(trail.real.clone()),
                }
            }
            _ => {}
        }
    }
    trail
}

#[derive(Debug, Clone)]
struct Mount {
    device: String,
    /// The folder of that file system which is mounted.
    source: PathBuf,
    point: PathBuf,
}

/// The mount table. It is empty outside Linux.
#[derive(Debug, Clone, Default)]
pub struct Mounts(Vec<Mount>);

impl Mounts {
    pub fn read() -> Self {
        Self::parse(
            &cfg!(target_os = "linux").then(|| fs::read("/proc/self/mountinfo").ok()).flatten().unwrap_or_default(),
        )
    }

    fn parse(table: &[u8]) -> Self {
        let mounts = table.split(|&byte| byte == b'\n').filter_map(|line| {
            let mut fields = line.split(|&byte| byte == b' ').skip(2);
            let device = String::from_utf8_lossy(fields.next()?).into_owned();
            Some(Mount { device, source: unescape(fields.next()?), point: unescape(fields.next()?) })
        });
        Self(mounts.collect())
    }

    /// `real`, then each other place where it or a part of it is mounted.
    pub fn names(&self, real: &Path) -> Vec<PathBuf> {
        let mut names = vec![real.to_owned()];
        let Some((own, inner)) = self.holding(real) else { return names };
        let on_disk = own.source.join(inner);
        for other in self.0.iter().filter(|other| other.device == own.device) {
            let name = match on_disk.strip_prefix(&other.source) {
                Ok(below) => other.point.join(below).components().collect(),
                Err(_) if other.source.starts_with(&on_disk) => other.point.clone(),
                Err(_) => continue,
            };
            let visible = self.holding(&name).is_some_and(|(mount, _)| std::ptr::eq(mount, other));
            if visible && !name.starts_with(real) && !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    fn holding<'a>(&self, real: &'a Path) -> Option<(&Mount, &'a Path)> {
        let candidates = self.0.iter().filter_map(|mount| Some((mount, real.strip_prefix(&mount.point).ok()?)));
        candidates.max_by_key(|(mount, _)| mount.point.as_os_str().len())
    }
}

/// The table writes a space, tab, newline or backslash as three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            #[cfg(unix)]
            [] => return <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into(),
            #[cfg(windows)]
            [] => return String::from_utf8_lossy(&bytes).into_owned().into(),
        };
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_found_under_its_other_mounts() {
        let mounts = Mounts::parse(
            b"1 0 8:1 / / rw\n2 1 8:1 /home/u /mnt/my\\040home rw\n3 1 8:1 /home/u/.ssh/keys /k rw\n\
              4 1 9:9 /home/u /other-disk rw\n5 1 8:1 /home /covered rw\n6 5 0:7 / /covered rw\n",
        );
        assert_eq!(
            mounts.names(Path::new("/home/u/.ssh")),
            ["/home/u/.ssh", "/mnt/my home/.ssh", "/k"].map(PathBuf::from)
        );
    }

    #[test]
    fn a_dangling_link_leads_to_where_its_target_would_be() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonical().unwrap();
        std::os::unix::fs::symlink("a/b", top.join("link")).unwrap();
        let trail = follow(&top.join("link/c"));
        assert_eq!((trail.real, trail.missing), (top.join("a/b/c"), Some(top.join("a"))));
        assert_eq!(trail.passed.last(), Some(&top.join("link")));
    }

    #[test]
    fn a_loop_of_links_ends() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("loop", folder.path().join("loop")).unwrap();
        assert!(follow(&folder.path().join("loop")).missing.is_some());
    }
}
