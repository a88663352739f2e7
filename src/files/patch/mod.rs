//! `apply_patch`: every change is worked out in memory, and then all are made or none.

mod commit;
pub mod format;
pub(super) mod hunks;

#[cfg(fuzzing)]
pub use self::hunks::apply;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::commit::Slot;
use self::format::{Edit, Section};
use super::{Document, Failure, atomic};
use crate::error::Context;
use crate::paths;
use crate::text;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// In upstream's format.
    pub patch: String,
    /// Each name in it. Nothing else can be touched.
    pub files: BTreeMap<String, Target>,
    pub size_limit: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub path: PathBuf,
    /// The digest of the file as the model last knew it.
    pub seen: Option<String>,
}

/// What became of one real file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Patched {
    pub path: PathBuf,
    pub existed: bool,
    pub exists: bool,
    pub broke_link: bool,
    /// Its text before and after, unless either is large or not text.
    pub texts: Option<[String; 2]>,
}

/// A failure comes with the name of its file.
pub type Outcome = Result<Vec<Patched>, (String, Failure)>;

pub(super) fn perform(patch: &Patch) -> Outcome {
    let sections = format::parse(&patch.patch).map_err(|fault| (String::new(), Failure::Malformed(fault)))?;
    let mut plan = Plan { patch, slots: Vec::new(), by_path: HashMap::new() };
    sections.iter().try_for_each(|section| plan.add(section))?;
    let mut slots = plan.slots;
    // Equal bytes may still be another file, moved here with its own mode.
    let mode_differs = |slot: &Slot| {
        let modes = slot.model.as_ref().zip(fs::metadata(&slot.path).ok());
        modes.is_some_and(|(new, old)| new.permissions() != old.permissions())
    };
    slots.retain(|slot| slot.before != slot.after || mode_differs(slot));
    let describe = |slot: &Slot| Patched {
        path: slot.path.clone(),
        existed: slot.before.is_some(),
        exists: slot.after.is_some(),
        broke_link: slot.after.is_some() && fs::metadata(&slot.path).is_ok_and(|old| atomic::has_other_links(&old)),
        texts: super::texts([&slot.before, &slot.after].map(|bytes| bytes.as_deref().unwrap_or_default())),
    };
    let patched = slots.iter().map(describe).collect();
    commit::all(&slots).map(|()| patched).map_err(|(path, failure)| (path.display().to_string(), failure))
}

/// A file that has left its name, with its mode and owner.
type Lifted = (Vec<u8>, Option<fs::Metadata>);

/// The files as the sections so far leave them.
struct Plan<'a> {
    patch: &'a Patch,
    slots: Vec<Slot>,
    by_path: HashMap<PathBuf, usize>,
}

impl<'a> Plan<'a> {
    fn add(&mut self, Section { name, edit }: &Section<'_>) -> Result<(), (String, Failure)> {
        let moved = self.edit(name, edit).map_err(|failure| ((*name).to_owned(), failure))?;
        match (edit, moved) {
            (Edit::Update { move_to: Some(destination), .. }, Some(file)) => {
                self.place(destination, file).map_err(|failure| ((*destination).to_owned(), failure))
            }
            _ => Ok(()),
        }
    }

    fn place(&mut self, name: &str, (content, model): Lifted) -> Result<(), Failure> {
        let slot = self.slot(&self.target(name)?.path)?;
        if slot.after.is_some() {
            return Err(Failure::Occupied);
        }
        (slot.after, slot.model) = (Some(content), model);
        Ok(())
    }

    /// Returns the file, if it has left this name.
    fn edit(&mut self, name: &str, edit: &Edit<'_>) -> Result<Option<Lifted>, Failure> {
        let Target { path, seen } = self.target(name)?;
        let leaves = matches!(edit, Edit::Delete | Edit::Update { move_to: Some(_), .. });
        // The gate has judged where a link leads, and removing that is not what was asked.
        if leaves && path.is_symlink() {
            return Err(Failure::Link);
        }
        let slot = self.slot(path)?;
        let edited = match (edit, &slot.after) {
            // One that this patch has just deleted keeps its encoding and line ends, as it does its mode.
            (Edit::Add(content), None) => match slot.before.as_deref().and_then(Document::parse) {
                Some(old) => old.replaced_by(content).unwrap_or_else(|_| content.clone().into_bytes()),
                None => content.clone().into_bytes(),
            },
            (Edit::Add(content), Some(bytes)) => super::overwritten(bytes, content, seen.as_deref())?,
            (_, None) => return Err(Failure::Missing { near: super::near_match(path).filter(|near| near != path) }),
            (Edit::Update { hunks, .. }, Some(bytes)) if !hunks.is_empty() => {
                Document::parse(bytes).ok_or(Failure::Binary)?.patched(hunks)?
            }
            (_, Some(bytes)) => bytes.clone(),
        };
        slot.after = Some(edited);
        Ok(slot.after.take_if(|_| leaves).map(|content| (content, slot.model.clone())))
    }

    fn target(&self, name: &str) -> Result<&'a Target, Failure> {
        self.patch.files.get(name).ok_or(Failure::Missing { near: None })
    }

    fn slot(&mut self, path: &Path) -> Result<&mut Slot, Failure> {
        let path = paths::real_path(path);
        let position = *self.by_path.entry(path.clone()).or_insert(self.slots.len());
        if position == self.slots.len() {
            let before = text::read_limited(&path, self.patch.size_limit, "limits.file_bytes")?;
            let model = before.as_ref().map(|_| fs::metadata(&path)).transpose().at("read", &path)?;
            self.slots.push(Slot { path, after: before.clone(), before, model });
        }
        Ok(&mut self.slots[position])
    }
}
