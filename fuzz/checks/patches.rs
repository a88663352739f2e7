//! Patches, and finding their hunks in a file.

use crate::files::patch::apply;
use crate::files::patch::format::{self, Edit, Mark};

/// A file, a NUL, then a patch to it or another version of it.
pub fn check(input: &[u8]) {
    let (file, second) = input.split_at(memchr::memchr(0, input).unwrap_or(0));
    let second = String::from_utf8_lossy(second.get(1..).unwrap_or_default());
    let lines = |bytes: &[u8]| bytes.split_inclusive(|byte| *byte == b'\n').count();
    for section in format::parse(&second).unwrap_or_default() {
        assert!(section.names().all(|name| !name.is_empty() && !name.contains(['\0', '\n'])));
        let Edit::Update { hunks, .. } = section.edit else { continue };
        let Ok(patched) = apply(file, &hunks) else { continue };
        let marked = |mark| hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.0 == mark).count();
        assert_eq!(lines(&patched) + marked(Mark::Remove), lines(file) + marked(Mark::Add));
    }

    let [old, new] = [String::from_utf8_lossy(file), second].map(|text| text.replace('\r', "") + "\n");
    if old != new {
        let diff = similar::TextDiff::from_lines(&old, &new);
        let hunk: String =
            diff.iter_all_changes().map(|change| format!("{}{}", change.tag(), change.value())).collect();
        let patch = format!("*** Begin Patch\n*** Update File: f\n@@\n{hunk}*** End Patch");
        let Edit::Update { hunks, .. } = &format::parse(&patch).unwrap()[0].edit else { panic!("{patch}") };
        assert_eq!(apply(old.as_bytes(), hunks).ok(), Some(new.into_bytes()));
    }
}
