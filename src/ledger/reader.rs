//! Hands over a chain's entries with their blobs in place, verifying as it goes.

use super::blobs::Blobs;
use super::entry::{Entry, Kind};
use super::keyring::Keyring;
use super::listing::Listing;
use super::scan::{Care, Keys, Line, Scan, scan};
use super::verify::ATTEMPTS;
use super::{catalog, index};
use crate::digest;
use crate::error::{Error, Result};
use crate::home::Home;

/// For going on with a session: all of it is sound, or this fails and nothing that was visited may be used.
pub fn read_whole(home: &Home, id: &str, mut visit: impl FnMut(&Entry) -> Result<()>) -> Result<Scan> {
    let advise = |error: Error| {
        index::forget_places(home);
        error.hint("Run `interpreter audit verify` for details, and start a new session.")
    };
    let (listing, blobs) = (Listing::skim(home, id).map_err(advise)?, Blobs(home.blobs(id)));
    let mut scan = listing.scan_session(home, id, Care::LastSeal, |line| hand_over(line, &blobs, false, &mut visit));
    let damaged = scan.damage.take().map(|damage| damage.within(format_args!("the record of session {id} is damaged")));
    damaged.map(advise).map_or(Ok(scan), Err)
}

/// For an auditor: a session's or the catalog's entries with all their output, as far as they are sound.
pub fn read_sound_part(home: &Home, listing: &Listing, id: &str, mut visit: impl FnMut(&Entry) -> Result<()>) -> Scan {
    let blobs = Blobs(home.blobs(id));
    let pass = |listing: &Listing, care: Care, visit: &mut dyn FnMut(&Line<'_>) -> Result<()>| match id {
        catalog::ID => scan(&home.catalog(), id, Keys::Catalog(&mut Keyring::default()), care, visit),
        _ => listing.scan_session(home, id, care, visit),
    };
    let (mut later, mut first) = (None, pass(listing, Care::LastSeal, &mut |_| Ok(())));
    // A session that is going on may refer to catalog lines that `listing` does not have.
    for _ in 0..ATTEMPTS {
        if first.damage.is_none() || !later.as_ref().unwrap_or(listing).is_behind(home) {
            break;
        }
        first = pass(later.insert(Listing::read(home).0), Care::LastSeal, &mut |_| Ok(()));
    }
    let listing = later.as_ref().unwrap_or(listing);
    let Some(end) = first.head.clone().filter(|_| first.damage.is_none()) else {
        // Checking every seal is slow, and is needed only to find where damage begins.
        return pass(listing, Care::EverySeal, &mut |line| hand_over(line, &blobs, true, &mut visit));
    };
    let mut reached = false;
    let second = pass(listing, Care::LastSeal, &mut |line| {
        reached |= line.seq == end.seq && digest::spells(&end.sha256, &line.sha256);
        if line.seq < end.seq { hand_over(line, &blobs, true, &mut visit) } else { Ok(()) }
    });
    if reached { first } else { second }
}

fn hand_over(
    line: &Line<'_>,
    blobs: &Blobs,
    with_output: bool,
    visit: &mut impl FnMut(&Entry) -> Result<()>,
) -> Result<()> {
    if line.kind == Kind::Seal {
        return Ok(());
    }
    let mut entry = line.entry()?;
    blobs.restore(&mut entry.data, with_output)?;
    visit(&entry)
}
