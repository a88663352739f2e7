//! What the catalog says, and holding a session to it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::anchor::Anchor;
use super::blobs::Blobs;
use super::entry::{Entry, Head, Kind};
use super::keyring::Keyring;
use super::scan::{Care, Keys, Line, Scan, scan};
use super::{catalog, data, index, is_session_id};
use crate::error::{Context, Error, Result};
use crate::home::Home;
use crate::{digest, identity, os, text};

/// The index is not trusted with the size of a buffer.
const LONGEST_MAPPED_LINE: u64 = 1 << 20;

/// A `head` entry.
struct Listed {
    /// Its own place in the catalog.
    entry: u64,
    seq: u64,
    sha256: digest::Raw,
}

#[derive(Default)]
pub struct Listing {
    pub keys: Keyring,
    pub erased: BTreeSet<String>,
    /// The entry that first recorded a signature by each key over each digest.
    pub signed: BTreeMap<(String, String), u64>,
    pub(super) has_watermark: bool,
    /// The catalog's length before it was read.
    length: Option<u64>,
    heads: BTreeMap<String, Vec<Listed>>,
    /// The catalog's own seals, in order, if all of it was read and is sound.
    seals: Option<Vec<(u64, digest::Raw)>>,
}

impl Listing {
    /// Verifies the catalog. After damage, the listing holds what came before it.
    pub fn read(home: &Home) -> (Self, Scan) {
        match Self::scan_catalog(home, Care::LastSeal) {
            (_, Scan { damage: Some(_), .. }) => Self::scan_catalog(home, Care::EverySeal),
            sound => sound,
        }
    }

    /// Fails unless all of it can be believed. A loss that it has on record is no bar to that.
    pub fn read_sound(home: &Home) -> Result<Self> {
        let (listing, scan) = Self::read(home);
        let damage = scan.damage.filter(|_| listing.seals.is_none()).or_else(|| listing.check_owner(home).err());
        damage
            .map_or(Ok(listing), |it| Err(it.within("the catalog is damaged").hint("Run `interpreter audit verify`.")))
    }

    fn scan_catalog(home: &Home, care: Care) -> (Self, Scan) {
        let (mut listing, mut keys, blobs) = (Self::default(), Keyring::default(), Blobs(home.blobs(catalog::ID)));
        listing.length = catalog_length(home);
        let (mut seals, mut erasures, mut loss) = (Vec::new(), Vec::new(), None);
        let mut found = scan(&home.catalog(), catalog::ID, Keys::Catalog(&mut keys), care, |line| {
            match line.kind {
                Kind::Seal => seals.push((line.seq, line.sha256)),
                Kind::Head => listing.add_head(line.seq, &line.parse()?)?,
                Kind::Erasure => erasures.push((
                    line.parse::<data::Erasure<'_>>()?.session.to_owned(),
                    line.sealer.to_owned(),
                    line.seq,
                )),
                Kind::Signature => drop(
                    listing.signed.entry((line.sealer.into(), line.entry()?.text("sha256").into())).or_insert(line.seq),
                ),
                Kind::Watermark if !listing.has_watermark => listing.has_watermark = true,
                Kind::Watermark => loss = Some(("the watermark was removed", line.entry()?.time)),
                Kind::Restart => loss = Some(("an earlier catalog was removed or cut", line.entry()?.time)),
                _ => {}
            }
            blobs.check_all(line.data)
        });
        // Only now, since a revocation reaches back.
        let honest = erasures.into_iter().filter(|(_, sealer, entry)| keys.was_good(sealer, *entry));
        listing.erased = honest.map(|(session, ..)| session).collect();
        (listing.keys, listing.seals) = (keys, found.damage.is_none().then_some(seals));
        let loss = loss.map(|(what, time)| Error::new(format!("{what}, as a run found at {time}")));
        found.damage = found.damage.or(loss).or_else(|| listing.check_owner(home).err());
        (listing, found)
    }

    /// Takes the keys and one session's heads without checking the catalog's seals, which would slow every resume as
    /// the home grows. Keys carry the owner's signature, and a head only makes the session's own check stricter.
    pub fn skim(home: &Home, id: &str) -> Result<Self> {
        let (path, mut listing) = (home.catalog(), Self::default());
        let (file, mut line) = (text::open_existing(&path)?, Vec::new());
        for (start, bytes) in index::places(home, id)? {
            line.resize(bytes.min(LONGEST_MAPPED_LINE) as usize, 0);
            os::read_at(&file, &mut line, start).at("read", &path)?;
            match serde_json::from_slice(&line) {
                Ok(entry @ Entry { kind: Kind::Key | Kind::Revocation, .. }) => listing.keys.learn(entry),
                Ok(Entry { kind: Kind::Head, seq, data, .. }) => {
                    listing.add_head(seq, &data::SessionHead::deserialize(&data)?)
                }
                _ => Ok(()),
            }
            .context("the catalog is damaged")?;
        }
        listing.check_owner(home).context("the catalog is damaged").map(|()| listing)
    }

    fn check_owner(&self, home: &Home) -> Result<()> {
        let owner = identity::owner(home)?;
        match self.keys.owners.last() {
            Some(last) if last.key_data() == owner.key_data() => Ok(()),
            Some(_) => Err(Error::new("the owner in identity/owner.pub did not certify its keys")),
            None => Err(Error::new("it is empty")),
        }
    }

    fn add_head(
        &mut self,
        entry: u64,
        data::SessionHead { session, seq, sha256 }: &data::SessionHead<'_>,
    ) -> Result<()> {
        let sha256 = digest::parse(sha256).ok_or_else(|| Error::new("it is not a session's head"))?;
        let listed = Listed { entry, seq: *seq, sha256 };
        match self.heads.get_mut(*session) {
            Some(heads) => heads.insert(heads.partition_point(|earlier| earlier.seq <= *seq), listed),
            None => drop(self.heads.insert((*session).to_owned(), vec![listed])),
        }
        Ok(())
    }

    /// Whether the catalog has been written since.
    pub fn is_behind(&self, home: &Home) -> bool {
        self.length != catalog_length(home)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &String> {
        self.heads.keys()
    }

    /// The last seal of a session that the catalog has.
    pub fn last_listed(&self, id: &str) -> Option<u64> {
        Some(self.heads.get(id)?.last()?.seq)
    }

    /// With a damaged catalog nobody can tell, and that damage is reported already.
    fn lacks_seal(&self, seq: u64, sha256: &str) -> bool {
        self.seals.as_ref().is_some_and(|seals| {
            !seals.binary_search_by_key(&seq, |seal| seal.0).is_ok_and(|at| digest::spells(sha256, &seals[at].1))
        })
    }

    pub fn check_anchor(&self, anchor: &Anchor) -> Result<()> {
        let problem = match self.keys.agent(&anchor.key) {
            None => format!("is by a key that this record never had, under the owner {}", anchor.owner),
            Some(agent) if !identity::verify(&agent.key, anchor.signed_text().as_bytes(), &anchor.sig) => {
                "has a wrong signature".into()
            }
            Some(_) if self.lacks_seal(anchor.seq, &anchor.sha256) => {
                format!("names entry {}, which is gone, so the record was cut, put back or rewritten", anchor.seq)
            }
            Some(_) => return Ok(()),
        };
        Err(Error::new(format!("of {} {problem}", anchor.time)))
    }

    pub(super) fn scan_session(
        &self,
        home: &Home,
        id: &str,
        care: Care,
        mut visit: impl FnMut(&Line<'_>) -> Result<()>,
    ) -> Scan {
        if !is_session_id(id) {
            return Scan { damage: Some(Error::new("its name is not a session's id")), ..Scan::default() };
        }
        let listed = self.heads.get(id).map_or(&[][..], Vec::as_slice);
        // For each revoked key, how far the catalog had listed this session while that key was good.
        let revoked = self.keys.agents.iter().filter_map(|agent| Some((agent.fingerprint.as_str(), agent.void_from?)));
        let reach = |from: u64| listed.iter().filter(|head| head.entry < from).map(|head| head.seq).max();
        let revoked: Vec<_> = revoked.map(|(key, from)| (key, from, reach(from))).collect();
        let mut ahead = listed.iter().peekable();
        let mut found = scan(&home.session(id), id, Keys::Session(&self.keys), care, |line| {
            if let Some((_, from, _)) =
                revoked.iter().find(|(key, _, reach)| *key == line.sealer && reach.is_none_or(|last| line.seq > last))
            {
                return Err(Error::new(format!("its key is revoked from the catalog's entry {from} on")));
            }
            while let Some(head) = ahead.next_if(|head| head.seq == line.seq) {
                if head.sha256 != line.sha256 || line.kind != Kind::Seal {
                    return Err(Error::new("the catalog lists a different line here"));
                }
            }
            if line.kind == Kind::Session {
                #[derive(Deserialize)]
                struct Opening {
                    catalog: Head,
                }
                let Head { seq, sha256 } = line.parse::<Opening>()?.catalog;
                if self.lacks_seal(seq, &sha256) {
                    return Err(Error::new("it saw a catalog line that is gone, so the catalog was cut or replaced"));
                }
            }
            visit(line)
        });
        let entries = Head::next(found.head.as_ref()).0;
        let problem = match listed.last().map(|head| head.seq.saturating_add(1)) {
            Some(expected) if expected > entries => {
                Some(format!("it was cut short: it has {entries} entries and the catalog lists {expected}"))
            }
            // A crash can come between a session's first write and its line in the catalog, but no later.
            None if found.seals > 1 && self.seals.is_some() => Some("the catalog does not list it".into()),
            _ => None,
        };
        found.damage = found.damage.or(problem.map(Error::new));
        found
    }
}

fn catalog_length(home: &Home) -> Option<u64> {
    std::fs::metadata(home.catalog()).ok().map(|found| found.len())
}
