//! Copies upstream's sessions, which it calls rollouts, into the record. Their files are only read.

mod conversation;

#[cfg(fuzzing)]
pub use self::conversation::entries;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::session;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::home::Home;
use crate::ledger::{Record, catalog, data};
use crate::prompts::Prompts;
use crate::sandbox::policy::Policy;
use crate::{digest, text};

pub const SOURCE: &str = "import";
const MOST_BYTES: u64 = 512 << 20;
/// How many rollouts one history may be spread over.
const MOST_BASES: usize = 32;
const ID_LENGTH: usize = 36;

pub struct Found {
    pub thread: String,
    pub file: PathBuf,
    pub archived: bool,
}

/// The rollouts in the home, the oldest first. Where a thread has several, the latest stands for it.
pub fn find(home: &Home) -> Vec<Found> {
    let latest: BTreeMap<String, Found> = files(home).into_iter().map(|found| (found.thread.clone(), found)).collect();
    let mut found: Vec<Found> = latest.into_values().collect();
    found.sort_by(|a, b| a.file.file_name().cmp(&b.file.file_name()));
    found
}

fn files(home: &Home) -> Vec<Found> {
    let mut found = Vec::new();
    for (folder, archived) in [("sessions", false), ("archived_sessions", true)] {
        let walk =
            ignore::WalkBuilder::new(home.root().join(folder)).standard_filters(false).max_depth(Some(4)).build();
        found.extend(walk.flatten().filter_map(|entry| {
            let name = entry.file_name().to_str()?;
            let stem = name.strip_suffix(".zst").unwrap_or(name).strip_suffix(".jsonl")?.strip_prefix("rollout-")?;
            let thread = stem.get("YYYY-MM-DDThh-mm-ss-".len()..)?.get(..ID_LENGTH)?.to_owned();
            let has_plain_twin = name.ends_with(".zst") && entry.path().with_extension("").exists();
            (!has_plain_twin).then(|| Found { thread, file: entry.into_path(), archived })
        }));
    }
    found.sort_by(|a, b| a.file.file_name().cmp(&b.file.file_name()));
    found
}

/// The name that each thread was last given.
pub fn names(home: &Home) -> BTreeMap<String, String> {
    let bytes =
        text::read_start(&home.root().join("session_index.jsonl"), MOST_BYTES).ok().flatten().unwrap_or_default();
    let lines = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    lines.filter_map(|line| Some((line["id"].as_str()?.into(), line["thread_name"].as_str()?.into()))).collect()
}

/// Its folder and its first request, from the start of the file.
pub fn glance(file: &Path) -> Option<(String, String)> {
    let mut start = Vec::new();
    let _ = open(file).ok()?.take(512 * 1024).read_to_end(&mut start);
    let lines: Vec<Value> =
        start.split(|byte| *byte == b'\n').map_while(|line| serde_json::from_slice(line).ok()).collect();
    Some((meta(&lines)?["cwd"].as_str()?.into(), text::summary(&conversation::first_request(&lines)?, 80)))
}

fn meta(lines: &[Value]) -> Option<&Value> {
    lines.iter().find(|line| line["type"] == "session_meta").map(|line| &line["payload"])
}

fn open(file: &Path) -> Result<Box<dyn Read>> {
    let plain = std::io::BufReader::new(text::open_existing(file)?);
    if file.extension().is_none_or(|end| end != "zst") {
        return Ok(Box::new(plain));
    }
    let decoder = ruzstd::decoding::StreamingDecoder::new(plain);
    Ok(Box::new(decoder.map_err(|cause| Error::new(format!("it is not zstd: {cause}"))).at("read", file)?))
}

/// The lines in its first `length` bytes, after those of the rollout that it goes on from.
fn lines(home: &Home, file: &Path, length: u64, bases: usize, warnings: &mut Vec<String>) -> Result<Vec<Value>> {
    let mut bytes = Vec::new();
    open(file)?.take(length.min(MOST_BYTES + 1)).read_to_end(&mut bytes).at("read", file)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(Error::new(format!("{} holds more than {}", file.display(), text::size(MOST_BYTES))));
    }
    let mut own = Vec::new();
    for (number, line) in (1..).zip(text::Encoding::detect(&bytes).1.split_inclusive(|byte| *byte == b'\n')) {
        match serde_json::from_slice::<Value>(line) {
            Ok(value) => own.push(value),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) if !line.ends_with(b"\n") => {
                warnings.push(format!("the last line of {} was cut off, and is left out", file.display()));
            }
            Err(_) => return Err(Error::new(format!("{}:{number}: the line is damaged", file.display()))),
        }
    }
    let Some(base) = meta(&own).map(|meta| &meta["history_base"]).filter(|base| base.is_object()) else {
        return Ok(own);
    };
    let thread = base["thread_id"].as_str().filter(|id| id.len() == ID_LENGTH).unwrap_or("an unnamed thread");
    let is_base = |other: &Found| other.file != file && other.file.to_string_lossy().contains(thread);
    let earlier = files(home).into_iter().find(is_base).filter(|_| bases < MOST_BASES);
    let earlier =
        earlier.ok_or_else(|| Error::new(format!("{} goes on from {thread}, which is missing", file.display())))?;
    let mut all =
        lines(home, &earlier.file, base["end_byte_offset"].as_u64().unwrap_or(u64::MAX), bases + 1, warnings)?;
    all.retain(|line| line["type"] != "session_meta");
    all.extend(own);
    Ok(all)
}

/// Returns the new session's id, and what the user should know.
pub fn import(config: &Config, file: &Path, archived: bool) -> Result<(String, Vec<String>)> {
    let (home, mut warnings) = (&config.home, Vec::new());
    let advise = |error: Error| error.hint("Nothing was imported from it, and it is unchanged.");
    let lines = lines(home, file, u64::MAX, 0, &mut warnings).map_err(advise)?;
    let meta = meta(&lines).filter(|meta| meta["id"].is_string());
    let meta = meta.ok_or_else(|| advise(Error::new(format!("{} is not a rollout", file.display()))))?;
    let entries = conversation::entries(&lines, &Prompts::load(config)?)?;
    if entries.is_empty() {
        return Err(advise(Error::new(format!("{} holds no conversation", file.display()))));
    }
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let (thread, sha256) = (text(&meta["id"]).unwrap_or_default(), digest::of_reader(text::open_existing(file)?)?);
    let name = names(home).remove(&thread);
    let header = data::Session {
        cwd: text(&meta["cwd"]).map_or_else(|| config.cwd.clone(), PathBuf::from),
        provider: text(&meta["model_provider"]),
        model: lines
            .iter()
            .rfind(|line| line["type"] == "turn_context")
            .and_then(|line| text(&line["payload"]["model"])),
        imported_from: Some(data::Rollout { thread, file: file.display().to_string(), sha256: sha256.clone() }),
        ..session::header(config, &Policy::new(config, Default::default())?, SOURCE)?
    };
    let record = Record::create(home, &config.redactor)?;
    record.begin(header)?;
    catalog::add(home, &data::Import { session: record.id(), sha256: &sha256 })?;
    session::inherit(&record, entries)?;
    if name.is_some() || archived {
        record.append(&data::Label { name: name.as_deref(), archived: archived.then_some(true) })?;
    }
    record.checkpoint().map(|()| (record.id().into(), warnings))
}
