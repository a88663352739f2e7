//! Checks a whole home or export, and says what is sound.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::anchor::Anchor;
use super::blobs::Blobs;
use super::entry::Head;
use super::listing::Listing;
use super::scan::{Care, Scan};
use super::{catalog, export, session_files};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::identity;

/// How often what seems damaged is read again while running agents write.
pub(super) const ATTEMPTS: u32 = 8;

/// What the verifier brings from elsewhere.
#[derive(Default)]
pub struct Expected {
    /// Fingerprints.
    pub owners: Vec<String>,
    pub anchors: Vec<Anchor>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub ok: bool,
    /// The fingerprint of the present owner's key.
    pub owner: Option<String>,
    pub export: bool,
    pub erased_sessions: usize,
    /// The catalog, then each session.
    pub chains: Vec<ChainReport>,
}

#[derive(Debug, Serialize)]
pub struct ChainReport {
    pub id: String,
    pub ok: bool,
    /// How many entries from the start are sealed and sound.
    pub sound_entries: u64,
    pub problem: Option<String>,
    pub note: Option<String>,
    /// A sound session's last seal, if the catalog does not have it yet.
    #[serde(skip)]
    pub unlisted_head: Option<Head>,
}

impl ChainReport {
    pub fn new(id: &str, scan: Scan) -> Self {
        let note = match (scan.torn, scan.seals) {
            (0, 0) if scan.damage.is_none() => Some("is empty, as a run leaves it that is killed at its start".into()),
            (0, _) => None,
            (torn, _) => Some(format!("ends with {torn} bytes of an unfinished write, which are not content")),
        };
        Self {
            id: id.to_owned(),
            ok: scan.damage.is_none(),
            sound_entries: Head::next(scan.head.as_ref()).0,
            problem: scan.damage.map(|error| error.message().to_owned()),
            note,
            unlisted_head: None,
        }
    }
}

/// Verifies the catalog, and one session or all.
pub fn verify(home: &Home, only: Option<&str>, expected: &Expected) -> Result<Report> {
    let (files, export) = (session_files(home)?, export::is_export(home));
    // A first run that was cut off leaves empty files.
    let is_blank = |path: std::path::PathBuf| match path.symlink_metadata() {
        Ok(found) => found.is_file() && found.len() == 0,
        Err(cause) => cause.kind() == std::io::ErrorKind::NotFound,
    };
    let has_nothing = is_blank(home.catalog()) && files.iter().all(|id| is_blank(home.session(id)));
    if has_nothing && !home.watermark().exists() && !export && only.is_none() {
        return match (expected.owners.as_slice(), expected.anchors.as_slice()) {
            ([], []) => Ok(Report { ok: true, ..Report::default() }),
            _ => Err(Error::new(format!("there is no record in {}, though one was expected", home.root().display()))
                .hint("Check INTERPRETER_HOME or --from. If it is right, the record was removed.")),
        };
    }
    let mut sessions: BTreeMap<String, ChainReport> = BTreeMap::new();
    let mut attempt = 0;
    loop {
        attempt += 1;
        let (listing, scan, due) = check_catalog(home, export, expected);
        let mut ids: BTreeSet<&String> = files.iter().chain(&due).filter(|id| !listing.erased.contains(*id)).collect();
        if let Some(only) = only {
            ids.retain(|id| *id == only);
            if ids.is_empty() {
                let what = if listing.erased.contains(only) { "was erased" } else { "does not exist" };
                return Err(Error::new(format!("session {only} {what}")).hint("List them with `interpreter sessions`."));
            }
        }
        // A session that went on meanwhile may refer to catalog lines that were not read. Only those are read again.
        sessions.retain(|id, report| report.ok && ids.contains(id));
        ids.retain(|id| !sessions.contains_key(*id));
        sessions.extend(ids.into_iter().map(|id| (id.clone(), check_session(home, &listing, id))));
        let ok = scan.damage.is_none() && sessions.values().all(|report| report.ok);
        if ok || !listing.is_behind(home) || attempt == ATTEMPTS {
            return Ok(Report {
                ok,
                owner: listing.keys.owners.last().map(identity::fingerprint),
                export,
                erased_sessions: listing.erased.len(),
                chains: [ChainReport::new(catalog::ID, scan)].into_iter().chain(sessions.into_values()).collect(),
            });
        }
    }
}

/// Also returns the sessions that must be there.
pub fn check_catalog(home: &Home, export: bool, expected: &Expected) -> (Listing, Scan, Vec<String>) {
    // Before the catalog, so that it cannot be ahead of what is read.
    let watermark = if export { Ok(None) } else { Anchor::watermark(home) };
    let (listing, mut scan) = Listing::read(home);
    let due = if export { export::check(home, &listing.keys) } else { Ok(listing.sessions().cloned().collect()) };
    let check = || {
        if let Some(stranger) = expected.owners.iter().find(|owner| !listing.keys.had_owner(owner)) {
            return Err(Error::new(format!("{stranger} never owned it, so it is another's or was rewritten")));
        }
        let named = |what: &'static str| move |error: Error| error.map_text(|text| format!("the {what} {text}"));
        expected.anchors.iter().try_for_each(|anchor| listing.check_anchor(anchor)).map_err(named("anchor")).map_err(
            |error| match export {
                true => error.map_text(|text| format!("{text} (or the export is older than the anchor)")),
                false => error,
            },
        )?;
        match watermark? {
            Some(watermark) => listing.check_anchor(&watermark).map_err(named("watermark")),
            None if listing.has_watermark && !export => Err(Error::new("identity/watermark is missing")),
            None => Ok(()),
        }
    };
    scan.damage = scan.damage.or_else(|| check().err()).or(due.as_ref().err().cloned());
    (listing, scan, due.unwrap_or_default())
}

fn check_session(home: &Home, listing: &Listing, id: &str) -> ChainReport {
    let blobs = Blobs(home.blobs(id));
    let pass = |care| listing.scan_session(home, id, care, |line| blobs.check_all(line.data));
    let scan = Some(pass(Care::LastSeal)).filter(|scan| scan.damage.is_none()).unwrap_or_else(|| pass(Care::EverySeal));
    let unlisted_head =
        scan.head.clone().filter(|head| scan.damage.is_none() && listing.last_listed(id) < Some(head.seq));
    ChainReport { unlisted_head, ..ChainReport::new(id, scan) }
}
