//! The record's lines, and upstream's rollouts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use super::{fixture, scratch};
use crate::agent::rollout;
use crate::ledger::keyring::Keyring;
use crate::ledger::{Care, Keys, Kind, catalog, last_seal, scan};
use crate::prompts::Prompts;

const SESSION: &str = "01a2adb1-5c9d-74c5-a339-29202eb74869";

fn saved(input: &[u8]) -> PathBuf {
    let path = scratch().join("chain.jsonl");
    fs::write(&path, input).map(|()| path).unwrap()
}

/// The fuzzer cannot sign, so whatever counts as sealed must be the start of a real chain.
fn assert_genuine(input: &[u8], original: &Path, pass: impl Fn(&Path, Care) -> (bool, u64)) {
    let path = saved(input);
    let [(sound, length), quick] = [Care::EverySeal, Care::LastSeal].map(|care| pass(&path, care));
    assert!(fs::read(original).unwrap().starts_with(&input[..length as usize]), "a change went unnoticed");
    assert_eq!(sound, quick.0);
    let end = last_seal(&File::open(&path).unwrap()).unwrap();
    assert!(!sound || (quick.1, end.sealed_length) == (length, length), "the readers disagree on where it ends");
}

pub fn session(input: &[u8]) {
    static KEYS: LazyLock<Keyring> = LazyLock::new(|| {
        let (mut keys, path) = (Keyring::default(), fixture("audit-v1/home/ledger/catalog.jsonl"));
        assert!(scan(&path, catalog::ID, Keys::Catalog(&mut keys), Care::LastSeal, |_| Ok(())).damage.is_none());
        keys
    });
    assert_genuine(input, &fixture(&format!("audit-v1/home/ledger/sessions/{SESSION}.jsonl")), |path, care| {
        let found = scan(path, SESSION, Keys::Session(&KEYS), care, |_| Ok(()));
        (found.damage.is_none(), found.sealed_length)
    });
}

pub fn catalog(input: &[u8]) {
    assert_genuine(input, &fixture("home-v1/ledger/catalog.jsonl"), |path, care| {
        let found = scan(path, catalog::ID, Keys::Catalog(&mut Keyring::default()), care, |_| Ok(()));
        (found.damage.is_none(), found.sealed_length)
    });
}

/// Providers refuse a conversation unless each call has one result, before anything else is said.
pub fn rollouts(input: &[u8]) {
    static PROMPTS: LazyLock<Prompts> = LazyLock::new(|| Prompts::built_in().unwrap());
    let lines: Vec<Value> = input.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect();
    let mut open = Vec::new();
    for (kind, data) in rollout::entries(&lines, &PROMPTS).unwrap() {
        if kind == Kind::Result {
            open.remove(open.iter().position(|id| *id == data["call_id"]).expect("a result has no call"));
            assert!(data["text"].as_str().is_some_and(|text| !text.trim().is_empty()));
        } else {
            assert!(open.is_empty(), "a call has no result");
            open.extend(data["calls"].as_array().into_iter().flatten().map(|call| call["id"].clone()));
        }
        super::assert_recordable(kind, data);
    }
    assert!(open.is_empty(), "a call has no result");
}
