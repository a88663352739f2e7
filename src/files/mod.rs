//! The file tools. They run as a role of this binary inside the sandbox, one request to a process.

mod atomic;
mod document;
pub mod find;
pub mod library;
pub mod patch;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::atomic::write as write_atomically;
use self::document::{Document, Mismatch};
use self::patch::Patch;
use self::patch::format::Malformed;
use crate::config::masking;
use crate::error::Error;
use crate::media::image::Image;
use crate::media::page;
use crate::{digest, text};

const COMPARED_BYTES: usize = 1 << 20;

/// What the role is asked to do.
#[derive(Serialize, Deserialize)]
pub enum Job {
    File(Request),
    Patch(Patch),
    Library(library::Search, library::Stamps),
    /// Laid out here since a stranger's HTML can take any time or memory.
    Page {
        base64: String,
        content_type: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub path: PathBuf,
    #[serde(flatten)]
    pub operation: Operation,
    pub size_limit: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    Read {
        first_line: usize,
        lines: Option<usize>,
        byte_limit: usize,
    },
    /// `seen` is the digest of the file as the model last knew it.
    Write {
        content: String,
        seen: Option<String>,
    },
    Edit {
        old: String,
        new: String,
        replace_all: bool,
        /// Further pairs of old and new, made in order: all or none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        more: Vec<[String; 2]>,
    },
    Append {
        content: String,
    },
    /// Reads an image, scaled to fit.
    View {
        side: u32,
    },
    /// Makes a new file of an image.
    Save {
        image: Image,
    },
    Find {
        query: find::Query,
        byte_limit: usize,
    },
}

impl Operation {
    pub fn writes(&self) -> bool {
        !matches!(self, Self::Read { .. } | Self::View { .. } | Self::Find { .. })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Read {
        text: String,
        /// What lies before and after it, so that a secret across either edge can be found.
        around: [String; 2],
        first: usize,
        last: usize,
        total: usize,
        cut_line: bool,
        lossy: bool,
        sha256: String,
    },
    /// `before` is `None` for a new file.
    Written {
        before: Option<String>,
        broke_link: bool,
        sha256: String,
        /// Its text before and after, unless either is large. Secrets are masked in both before they are compared.
        texts: Option<[String; 2]>,
    },
    Viewed(Image),
    Found {
        lines: String,
        is_cut: bool,
    },
    Failed(Failure),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    Missing {
        near: Option<PathBuf>,
    },
    PastEnd {
        total: usize,
    },
    Binary,
    Exists,
    Unread,
    Changed,
    NotUtf8,
    OldEmpty,
    OldAbsent,
    OldRepeated {
        count: usize,
    },
    Malformed(Malformed),
    LinesAbsent {
        lines: String,
    },
    /// A move's destination exists.
    Occupied,
    /// A symbolic link was to be deleted or moved.
    Link,
    /// A patch failed, and these files could not be put back.
    NotUndone(String),
    Other(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error.to_string())
    }
}

/// The role's entry point: a `Job` on standard input, its outcome on standard output.
pub fn serve() -> u8 {
    let answer = || {
        let mut output = io::BufWriter::new(io::stdout().lock());
        match serde_json::from_slice(&io::read_to_string(io::stdin().lock())?.into_bytes())? {
            Job::File(request) => {
                serde_json::to_writer(&mut output, &perform(&request).unwrap_or_else(Outcome::Failed))?
            }
            Job::Patch(patch) => serde_json::to_writer(&mut output, &patch::perform(&patch))?,
            Job::Library(search, known) => library::list(&search, &known, &mut output)?,
            Job::Page { base64, content_type } => {
                let text = page::readable(&STANDARD.decode(base64).unwrap_or_default(), &content_type);
                serde_json::to_writer(&mut output, &text.map_err(|error| error.to_string()))?;
            }
        }
        output.flush()
    };
    answer().is_err().into()
}

fn perform(Request { path, operation, size_limit }: &Request) -> Result<Outcome, Failure> {
    let existing = match operation {
        Operation::Find { .. } => path.exists().then(Vec::new),
        Operation::View { .. } => text::read_limited(path, *size_limit, "limits.media_bytes")?,
        _ => text::read_limited(path, *size_limit, "limits.file_bytes")?,
    };
    let replacement = match (operation, existing.as_deref()) {
        (Operation::Write { content, .. } | Operation::Append { content }, None) => content.clone().into_bytes(),
        (Operation::Save { image }, None) => image.saved_as(path)?,
        (_, None) => return Err(Failure::Missing { near: near_match(path) }),
        (Operation::Save { .. }, Some(_)) => return Err(Failure::Exists),
        (Operation::Read { first_line, lines, byte_limit }, Some(bytes)) => {
            return read(&parse(bytes)?, *first_line, *lines, *byte_limit, digest::of(bytes));
        }
        (Operation::View { side }, Some(bytes)) => return Ok(Outcome::Viewed(Image::checked(bytes)?.fitted(*side)?)),
        (Operation::Find { query, byte_limit }, Some(_)) => {
            let (lines, is_cut) = find::find(path, query, *size_limit, *byte_limit)?;
            return Ok(Outcome::Found { lines, is_cut });
        }
        (Operation::Write { content, seen }, Some(bytes)) => overwritten(bytes, content, seen.as_deref())?,
        (Operation::Append { content }, Some(bytes)) => parse(bytes)?.followed_by(content)?,
        (Operation::Edit { old, new, replace_all, more }, Some(bytes)) => {
            let first = parse(bytes)?.edited(old, new, *replace_all)?;
            more.iter()
                .try_fold(first, |bytes, [old, new]| Ok::<_, Failure>(parse(&bytes)?.edited(old, new, false)?))?
        }
    };
    let broke_link = write_atomically(path, &replacement)?;
    Ok(Outcome::Written {
        before: existing.as_deref().map(digest::of),
        broke_link,
        sha256: digest::of(&replacement),
        texts: texts([existing.as_deref().unwrap_or_default(), &replacement]),
    })
}

fn parse(bytes: &[u8]) -> Result<Document<'_>, Failure> {
    Document::parse(bytes).ok_or(Failure::Binary)
}

/// A file is replaced only as the model last saw it.
fn overwritten(bytes: &[u8], content: &str, seen: Option<&str>) -> Result<Vec<u8>, Failure> {
    match seen {
        None if !bytes.is_empty() => Err(Failure::Unread),
        Some(seen) if seen != digest::of(bytes) => Err(Failure::Changed),
        _ => Ok(parse(bytes)?.replaced_by(content)?),
    }
}

fn texts(versions: [&[u8]; 2]) -> Option<[String; 2]> {
    let comparable = |bytes: &&[u8]| bytes.len() <= COMPARED_BYTES && Document::parse(bytes).is_some();
    versions.iter().all(comparable).then(|| versions.map(text::decode_lossy))
}

impl From<Mismatch> for Failure {
    fn from(mismatch: Mismatch) -> Self {
        match mismatch {
            Mismatch::NotUtf8 => Self::NotUtf8,
            Mismatch::Empty => Self::OldEmpty,
            Mismatch::Found(0) => Self::OldAbsent,
            Mismatch::Found(count) => Self::OldRepeated { count },
        }
    }
}

fn read(
    document: &Document<'_>,
    first: usize,
    lines: Option<usize>,
    limit: usize,
    sha256: String,
) -> Result<Outcome, Failure> {
    let (whole, lossy) = document.text();
    let total = whole.split_inclusive('\n').count();
    if first > total.max(1) {
        return Err(Failure::PastEnd { total });
    }
    let (mut text, mut last, mut cut_line) = (String::new(), first.saturating_sub(1), false);
    for line in whole.split_inclusive('\n').skip(last).take(lines.unwrap_or(usize::MAX)) {
        if text.len() + line.len() > limit {
            cut_line = text.is_empty();
            text.push_str(if cut_line { text::head(line, limit) } else { "" });
            break;
        }
        text.push_str(line);
        last += 1;
    }
    let start: usize = whole.split_inclusive('\n').take(first.saturating_sub(1)).map(str::len).sum();
    let before = &whole[whole.ceil_char_boundary(start.saturating_sub(masking::LONGEST))..start];
    let around = [before, text::head(&whole[start + text.len()..], masking::LONGEST)].map(str::to_owned);
    Ok(Outcome::Read { text, around, first, last, total, cut_line, lossy, sha256 })
}

/// A sibling with nearly this name, such as one with a narrow space where the model typed a plain one.
fn near_match(path: &Path) -> Option<PathBuf> {
    // A name that only looks the same is nearer than one with another letter.
    let look = |name: &str| name.to_lowercase().chars().map(text::typewritten).collect::<String>();
    let (folder, wanted) = (path.parent()?, look(path.file_name()?.to_str()?));
    let names =
        std::fs::read_dir(folder).ok()?.flatten().take(10_000).filter_map(|entry| entry.file_name().into_string().ok());
    let scored = names.map(|name| (strsim::damerau_levenshtein(&wanted, &look(&name)), name));
    scored.min().filter(|(distance, _)| *distance <= (wanted.len() / 5).min(3)).map(|(_, name)| folder.join(name))
}
