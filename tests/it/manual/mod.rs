//! The manual and the public surface: references made from the program, frozen formats, and guides that are run.

mod commands;
mod guides;
mod outputs;
mod pages;
mod settings;
mod upstream;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use crate::support::*;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn page(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

/// The first group of each match.
fn all(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Compares `text` with a file of the repository. INTERPRETER_TEST_UPDATE writes the file instead.
#[track_caller]
pub fn assert_current(path: &str, text: &str) {
    if std::env::var_os("INTERPRETER_TEST_UPDATE").is_some() {
        fs::write(in_repository(path), text).unwrap();
    }
    let kept = page(path);
    let difference = similar::TextDiff::from_lines(kept.as_str(), text).unified_diff().context_radius(1).to_string();
    assert!(kept == text, "{path} is stale. If this is meant, run again with INTERPRETER_TEST_UPDATE=1:\n{difference}");
}
