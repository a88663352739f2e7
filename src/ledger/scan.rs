//! Reads a chain from its start, checking every link and seal.

use std::collections::HashMap;
use std::io::BufRead;

use ssh_key::PublicKey;

use super::entry::{Entry, Head, Kind, VERSION};
use crate::error::{Error, Result};
use crate::identity;

/// A crash can cut a write at any multiple of this, even right after a newline.
const SECTOR: u64 = 512;

/// The agent keys that the owner has certified.
pub struct Keys {
    owner: PublicKey,
    agents: HashMap<String, PublicKey>,
}

impl Keys {
    pub fn new(owner: PublicKey) -> Self {
        Self { owner, agents: HashMap::new() }
    }

    pub fn learn(&mut self, certificate: &str) -> Result<()> {
        let key = identity::certified_key(certificate, &self.owner)
            .map_err(|_| Error::new("it holds a key that the owner did not certify"))?;
        self.agents.insert(identity::fingerprint(&key), key);
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Scan {
    /// The last valid seal.
    pub head: Option<Head>,
    pub sealed_length: u64,
    pub seals: u64,
    /// What a crash left after that seal.
    pub torn: Vec<u8>,
    /// The first thing wrong that a crash cannot explain.
    pub damage: Option<Error>,
}

/// Calls `visit` for each entry once a valid seal covers it. An error from `visit` counts as damage.
pub fn scan(
    mut reader: impl BufRead,
    chain: &str,
    keys: &mut Keys,
    mut visit: impl FnMut(Entry, &Head) -> Result<()>,
) -> Result<Scan> {
    let mut scan = Scan::default();
    let mut head: Option<Head> = None;
    let mut unsealed: Vec<(Entry, Head)> = Vec::new();
    let damaged = |scan: Scan, seq: u64, cause: Error| {
        Ok(Scan { damage: Some(cause.within(format_args!("line {} (seq {seq})", seq + 1))), torn: Vec::new(), ..scan })
    };
    loop {
        let start = scan.torn.len();
        reader.read_until(b'\n', &mut scan.torn)?;
        let seq = Head::next(head.as_ref()).0;
        let Some(line) = scan.torn[start..].strip_suffix(b"\n") else {
            if scan.torn.is_empty() || could_be_torn(&scan.torn, scan.sealed_length) {
                return Ok(scan);
            }
            let first = Head::next(scan.head.as_ref()).0;
            return damaged(scan, first, Error::new("no seal covers it, so it was added or its seal was removed"));
        };
        let entry = match check_line(line, head.as_ref(), chain, keys) {
            Ok(entry) => entry,
            Err(cause) => return damaged(scan, seq, cause),
        };
        let (link, is_seal) = (Head::of(seq, line), entry.kind == Kind::Seal);
        head = Some(link.clone());
        unsealed.push((entry, link));
        if is_seal {
            for (entry, link) in unsealed.drain(..) {
                if let Err(cause) = visit(entry, &link) {
                    return damaged(scan, link.seq, cause);
                }
            }
            scan.sealed_length += scan.torn.len() as u64;
            scan.torn.clear();
            scan.head.clone_from(&head);
            scan.seals += 1;
        }
    }
}

/// Whether `tail`, found at `offset`, could be the start of a write that never finished.
pub fn could_be_torn(tail: &[u8], offset: u64) -> bool {
    let last_line = tail.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    if last_line.is_empty() {
        return (offset + tail.len() as u64).is_multiple_of(SECTOR);
    }
    // Some file systems show blocks that were never written as zeros.
    let written = &last_line[..last_line.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let starts_well = written.iter().zip(br#"{"v":"#).all(|(found, expected)| found == expected);
    match serde_json::from_slice::<Entry>(written) {
        // Only a seal is ever the last line of a write.
        Ok(entry) => entry.kind == Kind::Seal || (offset + tail.len() as u64).is_multiple_of(SECTOR),
        Err(cause) => starts_well && cause.is_eof(),
    }
}

fn check_line(line: &[u8], before: Option<&Head>, chain: &str, keys: &mut Keys) -> Result<Entry> {
    let entry: Entry = serde_json::from_slice(line).map_err(|_| Error::new("it is not a record entry"))?;
    let (seq, prev) = Head::next(before);
    if entry.v != VERSION {
        return Err(Error::new(format!("it has format version {}, which this release cannot read", entry.v)));
    }
    if entry.seq != seq {
        return Err(Error::new(format!("it is numbered {}, so lines were removed, added or moved", entry.seq)));
    }
    if entry.prev != prev {
        return Err(Error::new("it does not follow from the line before, so one of the two was changed"));
    }
    match entry.kind {
        // The owner's signature is inside the certificate, so it needs no seal first.
        Kind::Key => keys.learn(entry.text("certificate"))?,
        Kind::Seal => {
            let key = keys.agents.get(entry.text("key"));
            let key = key.ok_or_else(|| Error::new("it is sealed by a key that the owner did not certify"))?;
            if !entry.is_valid_seal(line, chain, key) {
                return Err(Error::new("its signature is wrong, so it or an earlier line was changed"));
            }
        }
        _ => {}
    }
    Ok(entry)
}
