//! Writing to a person or a pipe. Outside text stays text, and a closed pipe is not a crash.

use std::io::{self, BufRead, ErrorKind, IsTerminal, Write};
use std::path::Path;

use secrecy::SecretString;
use serde::Serialize;

use crate::error::{Context, Error, Result};
use crate::text::inert;

/// Writes to standard error as is.
pub fn raw_note(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn note(text: &str) {
    raw_note(&format!("{}\n", inert(text)));
}

pub fn warning(text: &str) {
    note(&format!("warning: {text}"));
}

pub fn error(error: &Error) {
    note(&format!("error: {}", error.message()));
    error.next_step().into_iter().for_each(|step| note(&format!("  {step}")));
}

/// Usage errors quote the argument at fault, so they are outside text too.
pub fn usage(usage: &clap::Error) {
    let text = usage.render().to_string();
    if usage.use_stderr() { raw_note(&inert(&text)) } else { drop(usage.print()) }
}

/// Writes a result: exactly for a program, and with control characters shown for a terminal.
pub fn exact(text: &str) -> Result<()> {
    styled(&if io::stdout().is_terminal() { inert(text) } else { text.into() })
}

/// For text with escape codes of our own, whose other parts have been made inert.
pub fn styled(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn line(text: &str) -> Result<()> {
    exact(&format!("{}\n", inert(text)))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    exact(&(escaped_json(&serde_json::to_string_pretty(value)?) + "\n"))
}

/// The same JSON, with the characters that could steer a terminal written as escapes.
pub fn escaped_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match crate::text::steers_a_terminal(c) {
            true => escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => escaped.push(c),
        }
    }
    escaped
}

/// Prints rows in columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Result<()> {
    // A longer cell sticks out, so that it does not push every other row off the screen.
    const WIDEST: usize = 80;
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).filter(|width| *width <= WIDEST).max().unwrap_or(0)
    });
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{:width$}", cell.replace(['\n', '\t'], " ")));
        line(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

/// Succeeds only on a yes.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    raw_note(&format!("{} [y/N] ", inert(question)));
    let mut answer = String::new();
    let _ = io::Read::take(io::stdin().lock(), 1024).read_line(&mut answer);
    if !answer.ends_with('\n') || !io::stdin().is_terminal() {
        raw_note("\n");
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::new("not confirmed, so nothing was done").hint("Answer y, or pass --yes.")),
    }
}

/// The passphrase of a key: the first line of `file`, or else what is typed, unseen.
pub fn passphrase(key: &Path, file: Option<&Path>) -> Result<SecretString> {
    match file {
        Some(file) => Ok(crate::text::read_named(file, 1 << 16)?.lines().next().unwrap_or_default().into()),
        None if io::stderr().is_terminal() => {
            let prompt = format!("Passphrase for {}: ", inert(&key.to_string_lossy()));
            Ok(rpassword::prompt_password(prompt).context("cannot ask for the passphrase")?.into())
        }
        None => Err(Error::new(format!("{} has a passphrase", key.display()))
            .hint("Add the key to ssh-agent, or pass --passphrase-file.")),
    }
}
