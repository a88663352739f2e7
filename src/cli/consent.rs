//! `consent`, which asks for the safety confirmation.

use serde_json::json;

use super::console;
use crate::error::Result;
use crate::front::consent::text;
use crate::front::consent::{QUESTION, is_given, record};
use crate::home::Home;
use crate::os;

pub fn run(yes: bool, as_json: bool) -> Result<u8> {
    let home = Home::locate()?;
    if !as_json {
        console::line(&text())?;
    }
    // With --json alone, nothing is asked and nothing changes.
    if !is_given(&home) && (yes || !as_json) {
        // What was typed before the question was shown is no answer to it.
        os::discard_typed_input();
        console::confirm(QUESTION, yes)?;
        record(&home)?;
    }
    match as_json {
        true => console::json(&json!({"given": is_given(&home), "text": text()})),
        false => console::line("You have confirmed this."),
    }
    .map(|()| 0)
}
