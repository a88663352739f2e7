//! The safety confirmation of a first use: its words, and whether it was given.

use serde_json::{Value, json};

use crate::error::Result;
use crate::home::{Home, durable};
use crate::ledger::{self, catalog, data};
use crate::os;
use crate::sandbox::CONFINES_COMMANDS;

const VERSION: u64 = 1;
const PROTECTION: &str = if CONFINES_COMMANDS {
    "A sandbox keeps it to the folders you allow, off the network and away from your keys. For more, it must ask you."
} else {
    "Windows has no sandbox, so you are asked before each command, which then has all your rights."
};

pub const TERMS: [(&str, &str); 4] = [
    ("It acts", "A model of your choice runs commands and edits files on this computer. It can make mistakes."),
    ("Limits", PROTECTION),
    ("Record", "Each action is signed into a record on this machine before it starts."),
    (
        "Privacy",
        "Your messages, and what the model reads, go to that model's provider and nowhere else. \
         With a local model, nothing leaves.",
    ),
];

pub const QUESTION: &str = "Go on?";

pub fn is_given(home: &Home) -> bool {
    let saved = std::fs::read(home.consent()).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    saved.is_some_and(|saved| saved["v"].as_u64() >= Some(VERSION))
}

pub fn record(home: &Home) -> Result<()> {
    catalog::add(home, &data::Consent { text: &text(), by: &os::user() })?;
    durable::write(&home.consent(), json!({"v": VERSION, "time": ledger::now()}).to_string().as_bytes())
}

pub fn text() -> String {
    TERMS.map(|(name, text)| format!("{name}: {text}")).join("\n")
}
