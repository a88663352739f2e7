//! Reads a folder of documents for the search index. Being confined, it sees only what the model may.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::media::page;
use crate::{os, text};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Search {
    pub query: String,
    pub folder: PathBuf,
    /// A larger file is left out.
    pub size_limit: u64,
}

/// By path, a mark that changes whenever the file does.
pub type Stamps = BTreeMap<String, String>;

/// One line of the answer, for each file that can be read.
#[derive(Serialize, Deserialize)]
pub struct Document {
    pub path: String,
    pub stamp: String,
    /// `None` if it is as the index knows it. Empty for what is not text.
    pub text: Option<String>,
}

pub fn list(search: &Search, known: &Stamps, output: &mut impl Write) -> io::Result<()> {
    let mut walk = ignore::WalkBuilder::new(&search.folder);
    let entries = walk.standard_filters(false).hidden(true).follow_links(true).build().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
        // Opening it shows that it may still be read.
        let found = os::open_without_waiting(entry.path()).and_then(|file| file.metadata());
        let (Some(path), Ok(found)) = (entry.path().to_str(), found) else { continue };
        let stamp = format!("{} {}", found.len(), found.modified().map_or(0, os::nanoseconds));
        let text = (known.get(path) != Some(&stamp)).then(|| read(entry.path(), search.size_limit).unwrap_or_default());
        serde_json::to_writer(&mut *output, &Document { path: path.into(), stamp, text })?;
        output.write_all(b"\n")?;
    }
    Ok(())
}

fn read(path: &Path, limit: u64) -> Option<String> {
    let is_html =
        path.extension().is_some_and(|end| ["html", "htm", "xhtml"].iter().any(|it| end.eq_ignore_ascii_case(it)));
    page::readable(&text::read_limited(path, limit, "").ok()??, if is_html { "text/html" } else { "" }).ok()
}
