//! `sandbox -- COMMAND`: one command, through the same gate and sandbox as the agent's.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::process::Stdio;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;

use super::args::{self, Shared};
use super::{FAILURE, cancel_on_signals, console, load_config};
use crate::agent::session::{self, Start};
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::ledger::Kind;
use crate::sandbox::policy::Policy;
use crate::sandbox::{self, Exit, Sandbox, Streams};

/// Marks these sessions, which hold no conversation.
pub const SOURCE: &str = "sandbox";

pub async fn run(mut shared: Shared, mut request: args::Sandbox) -> Result<u8> {
    shared.protection.extend(request.protection);
    request.settings.config.extend(request.permissions.map(|name| format!("default_permissions={}", json!(name))));
    let (added, unprotected) = (shared.protection.add_dir.clone(), shared.protection.unprotected);
    let config = load_config(shared, request.settings)?;
    config.refuse_unenforced_policy()?;
    let policy = Policy::new(&config, &added, unprotected)?;
    let cancel = cancel_on_signals()?;

    let record = session::open(&config.home, &Start::New, session::header(&config, &policy, SOURCE)?)?.record;
    let mut sandbox =
        Sandbox::new(policy.clone(), config.home.clone(), sandbox::environment(&config, &policy, record.id())?);
    let mut gate = Gate::new(&config, policy, record);
    let command = sandbox::Command { argv: request.command, cwd: config.cwd.clone() };
    let permit = gate.admit(SOURCE, None, command)?.map_err(|denial| Error::new(denial.0))?;

    let mut relays = Vec::new();
    let (output, errors) = outputs(&mut relays)?;
    let mut running = sandbox.run(permit, Streams { input: input()?, output, errors }).await?;
    let code = match running.finish(Duration::MAX, &cancel).await {
        Exit::Code(code) => Some(code),
        Exit::TimedOut | Exit::Stopped => None,
    };
    relays.into_iter().for_each(|relay| drop(relay.join()));
    for notice in sandbox.notices() {
        console::warning(&notice);
        gate.record.append(Kind::Notice, json!({"text": notice}))?;
    }
    gate.record.append(
        Kind::Result,
        json!({"status": if code.is_some() { "exited" } else { "stopped" }, "exit_code": code}),
    )?;
    gate.record.checkpoint()?;
    Ok(code.map_or(FAILURE, |code| code as u8))
}

/// A file handed over as a stream could be opened again for writing, so only pipes and terminals are.
fn must_relay(stream: BorrowedFd<'_>) -> Result<Option<File>> {
    let file = File::from(stream.try_clone_to_owned()?);
    let found = file.metadata()?;
    let is_null = found.file_type().is_char_device() && found.rdev() == rustix::fs::makedev(1, 3);
    Ok((!(found.file_type().is_fifo() || file.is_terminal() || is_null)).then_some(file))
}

fn input() -> Result<Stdio> {
    let Some(mut file) = must_relay(io::stdin().as_fd())? else { return Ok(Stdio::inherit()) };
    let (reader, mut writer) = io::pipe()?;
    thread::Builder::new().spawn(move || io::copy(&mut file, &mut writer))?;
    Ok(reader.into())
}

fn outputs(relays: &mut Vec<JoinHandle<io::Result<u64>>>) -> Result<(Stdio, Stdio)> {
    let files = [must_relay(io::stdout().as_fd())?, must_relay(io::stderr().as_fd())?];
    let identity = |file: &Option<File>| file.as_ref()?.metadata().ok().map(|found| (found.dev(), found.ino()));
    let one_file = identity(&files[0]) == identity(&files[1]);
    let mut relay = |file: Option<File>| -> Result<Option<io::PipeWriter>> {
        let Some(mut file) = file else { return Ok(None) };
        let (mut reader, writer) = io::pipe()?;
        relays.push(thread::Builder::new().spawn(move || io::copy(&mut reader, &mut file))?);
        Ok(Some(writer))
    };
    let [output, errors] = files;
    let output = relay(output)?;
    // Two pipes into one file would lose the order.
    let errors = if one_file { output.as_ref().map(io::PipeWriter::try_clone).transpose()? } else { relay(errors)? };
    Ok((output.map_or_else(Stdio::inherit, Stdio::from), errors.map_or_else(Stdio::inherit, Stdio::from)))
}
