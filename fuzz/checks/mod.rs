//! What must hold for any input to each parser. This is compiled as part of the library, to reach its private modules.

mod calls;
mod media;
mod packages;
mod patches;
mod records;
mod shell;
mod streams;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::Config;
use crate::home::Home;
use crate::ledger::{Blobs, Entry, Kind};

pub type Check = fn(&[u8]);

pub const CHECKS: [(&str, Check); 19] = [
    ("chat", |input| streams::check("chat", input)),
    ("responses", |input| streams::check("responses", input)),
    ("messages", |input| streams::check("messages", input)),
    ("text-calls", calls::in_text),
    ("arguments", calls::arguments),
    ("code-blocks", calls::code_blocks),
    ("patches", patches::check),
    ("shell", shell::analysis),
    ("bash", shell::against_bash),
    ("platform", shell::adaptation),
    ("rules", shell::rules),
    ("record", records::session),
    ("catalog", records::catalog),
    ("rollouts", records::rollouts),
    ("manifests", packages::manifests),
    ("archives", packages::archives),
    ("gguf", packages::gguf),
    ("wav", media::wav),
    ("ocr", media::ocr),
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// libFuzzer exits without running destructors, so this is left for `fuzz/run` to remove.
fn scratch() -> &'static Path {
    static FOLDER: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| tempfile::tempdir().unwrap().keep());
    &FOLDER
}

fn config(settings: &str) -> Config {
    std::fs::write(scratch().join("config.toml"), settings).unwrap();
    Config::load(Home::at(scratch().into()), &Default::default()).unwrap()
}

/// Whatever we accept goes on record, and a session whose record cannot be read cannot be resumed.
fn assert_recordable(kind: Kind, mut data: Value) {
    Blobs(scratch().into()).move_long_strings(&mut data).unwrap();
    let line = serde_json::to_vec(&Entry::after(None, kind, data)).unwrap();
    assert_eq!(serde_json::from_slice::<Entry>(&line).unwrap().kind, kind);
}
