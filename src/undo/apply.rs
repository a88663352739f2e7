//! Makes planned changes. Each step first checks what is there, so all of it can be run again after a kill.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::node::{Change, Content, Name, Node, is_folder, same_content, split};
use super::tree::Tree;
use crate::error::{Error, Result, if_exists};
use crate::os::FileKind;

/// Always the same, so that a second run clears away the first one's.
const DRAFT: &[u8] = b".interpreter-undo";

/// Writes the content that a change leads to.
pub type Source<'a> = &'a dyn Fn(&Change, &Node, &File) -> Result<()>;

struct Work<'a> {
    tree: Tree,
    source: Source<'a>,
    /// The paths that are renamed away.
    moving: HashSet<&'a Name>,
}

/// `changes` has a folder before what is in it. Returns those that could not be made, with why.
pub fn apply<'a>(root: &Path, changes: &'a [Change], source: Source<'a>) -> BTreeMap<Name, Error> {
    type Stage<'a> = fn(&mut Work<'a>, &Change) -> Result<()>;
    // Each with whether it starts from the deepest.
    let stages: [(Stage<'a>, bool); 7] = [
        (Work::unlock, false),
        (Work::remove_file, true),
        (Work::create_folder, false),
        (Work::rename, false),
        (Work::remove_folder, true),
        (Work::write, false),
        (Work::set_mode, true),
    ];
    let moving = changes.iter().filter_map(|change| change.moved_from.as_ref()).collect();
    let (mut work, mut failed) = (Work { tree: Tree::new(root), source, moving }, BTreeMap::new());
    for (stage, from_deepest) in stages {
        work.tree.forget();
        for place in 0..changes.len() {
            let change = &changes[if from_deepest { changes.len() - 1 - place } else { place }];
            if !failed.contains_key(&change.path)
                && let Err(error) = stage(&mut work, change)
            {
                failed.insert(change.path.clone(), error);
            }
        }
    }
    for folder in changes.iter().map(|change| split(&change.path).0).collect::<BTreeSet<_>>() {
        // One that is gone, or on a file system that cannot sync folders, is no failure.
        let synced = work.tree.folder(folder).and_then(|folder| folder.sync()).map_err(Error::from);
        failed.extend(synced.err().filter(Error::is_of_the_disk).map(|error| (folder.into(), error)));
    }
    failed
}

fn changed_meanwhile() -> Error {
    Error::new("it was changed meanwhile")
}

impl Work<'_> {
    fn kind_at(&mut self, change: &Change) -> Result<Option<FileKind>> {
        Ok(self.tree.stat(&change.path)?.map(|stat| stat.kind))
    }

    fn unlock(&mut self, change: &Change) -> Result<()> {
        match self.tree.stat(&change.path)? {
            Some(stat) if stat.kind == FileKind::Folder && stat.mode & 0o700 != 0o700 => {
                let (folder, name) = self.tree.parent(&change.path)?;
                Ok(folder.set_mode(name, stat.mode | 0o700)?)
            }
            _ => Ok(()),
        }
    }

    /// A file that gives way to another is replaced in one step, later.
    fn remove_file(&mut self, change: &Change) -> Result<()> {
        let gives_way = change.to.is_none() || is_folder(&change.to) || change.moved_from.is_some();
        let Some(kind) = self.kind_at(change)?.filter(|kind| *kind != FileKind::Folder && gives_way) else {
            return Ok(());
        };
        if self.moving.contains(&change.path) || self.tree.holds(&change.path, &change.to)? {
            return Ok(());
        }
        if !self.tree.holds(&change.path, &change.from)? {
            return Err(changed_meanwhile());
        }
        let (folder, name) = self.tree.parent(&change.path)?;
        Ok(folder.remove(name, kind)?)
    }

    fn create_folder(&mut self, change: &Change) -> Result<()> {
        match &change.to {
            Some(Node { stat, content: Content::Folder }) if self.kind_at(change)?.is_none() => {
                let (folder, name) = self.tree.parent(&change.path)?;
                Ok(folder.create_folder(name, stat)?)
            }
            _ => Ok(()),
        }
    }

    fn rename(&mut self, change: &Change) -> Result<()> {
        let Some(source) = &change.moved_from else { return Ok(()) };
        if self.tree.holds(&change.path, &change.to)? {
            return Ok(());
        }
        if self.kind_at(change)?.is_some() || !self.tree.holds(source, &change.to)? {
            return Err(Error::new("something else is in its place"));
        }
        let ((from, old_name), (into, name)) = (self.tree.parent(source)?, self.tree.parent(&change.path)?);
        Ok(from.rename(old_name, &into, name)?)
    }

    fn remove_folder(&mut self, change: &Change) -> Result<()> {
        if !is_folder(&change.from) || is_folder(&change.to) || self.kind_at(change)? != Some(FileKind::Folder) {
            return Ok(());
        }
        let (folder, name) = self.tree.parent(&change.path)?;
        Ok(folder.remove(name, FileKind::Folder)?)
    }

    fn write(&mut self, change: &Change) -> Result<()> {
        let Some(node) = change.to.as_ref().filter(|node| !node.is_uncovered()) else { return Ok(()) };
        if node.is_folder() {
            // A move may only now have freed its place.
            return self.create_folder(change);
        }
        let (folder, name) = self.tree.parent(&change.path)?;
        if_exists(folder.remove(DRAFT, FileKind::File))?;
        let is_new = self.kind_at(change)?.is_none();
        if !is_new && (same_content(&change.from, &change.to) || self.tree.holds(&change.path, &change.to)?) {
            return Ok(());
        }
        if !is_new && (self.moving.contains(&change.path) || !self.tree.holds(&change.path, &change.from)?) {
            return Err(changed_meanwhile());
        }
        let fill = |file: &File| {
            (self.source)(change, node, file).map_err(io::Error::other)?;
            // A file whose content changes must look new, or a build would keep what it made from the other.
            let modified = u64::try_from(node.stat.modified).ok().filter(|_| is_new);
            modified.map_or(Ok(()), |time| file.set_modified(UNIX_EPOCH + Duration::from_nanos(time)))
        };
        let drafted = match &node.content {
            Content::Link(target) => folder.create_link(DRAFT, target),
            _ => folder.create_file(DRAFT, &node.stat, fill),
        };
        let placed = drafted.and_then(|()| folder.rename(DRAFT, &folder, name));
        Ok(placed.inspect_err(|_| drop(folder.remove(DRAFT, FileKind::File)))?)
    }

    fn set_mode(&mut self, change: &Change) -> Result<()> {
        let Some((node, now)) = change.to.as_ref().zip(self.tree.stat(&change.path)?) else { return Ok(()) };
        let was_written =
            node.stat.kind == FileKind::File && !node.is_uncovered() && !same_content(&change.from, &change.to);
        if now.kind != node.stat.kind || now.kind == FileKind::Link || now.mode == node.stat.mode || was_written {
            return Ok(());
        }
        let (folder, name) = self.tree.parent(&change.path)?;
        Ok(folder.set_mode(name, node.stat.mode)?)
    }
}
