//! `sandbox -- COMMAND`: one command, through the same gate and sandbox as the agent's.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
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
    let exit = sandbox.run(permit, own_streams(&mut relays)?).await?.finish(Duration::MAX, &cancel).await;
    relays.into_iter().for_each(|relay| drop(relay.join()));
    let (code, exposure) = match exit {
        Exit::Code(code) => (Some(code), None),
        Exit::Exposed(path) => (None, Some(sandbox::exposure_notice(&path))),
        Exit::TimedOut | Exit::Stopped => (None, None),
    };
    for notice in sandbox.notices().into_iter().chain(exposure) {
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

enum Stream {
    Null,
    Direct(File),
    /// A file handed over as a stream could be opened again for writing, so it is copied through a pipe.
    Relayed(File, (u64, u64)),
}

fn classify(stream: BorrowedFd<'_>) -> Result<Stream> {
    let file = File::from(stream.try_clone_to_owned()?);
    Ok(match file.metadata()? {
        found if found.file_type().is_char_device() && found.rdev() == rustix::fs::makedev(1, 3) => Stream::Null,
        found if found.file_type().is_fifo() || file.is_terminal() => Stream::Direct(file),
        found => Stream::Relayed(file, (found.dev(), found.ino())),
    })
}

fn own_streams(relays: &mut Vec<JoinHandle<io::Result<u64>>>) -> Result<Streams> {
    let input = match classify(io::stdin().as_fd())? {
        Stream::Null => None,
        Stream::Direct(file) => Some(file.into()),
        Stream::Relayed(mut file, _) => {
            let (reader, mut writer) = io::pipe()?;
            thread::Builder::new().spawn(move || io::copy(&mut file, &mut writer))?;
            Some(reader.into())
        }
    };
    let mut outgoing = |stream: Stream| -> Result<Option<OwnedFd>> {
        Ok(match stream {
            Stream::Null => None,
            Stream::Direct(file) => Some(file.into()),
            Stream::Relayed(mut file, _) => {
                let (mut reader, writer) = io::pipe()?;
                relays.push(thread::Builder::new().spawn(move || io::copy(&mut reader, &mut file))?);
                Some(writer.into())
            }
        })
    };
    let (output, errors) = (classify(io::stdout().as_fd())?, classify(io::stderr().as_fd())?);
    // Two pipes into one file would lose the order.
    let one_file = matches!((&output, &errors), (Stream::Relayed(_, a), Stream::Relayed(_, b)) if a == b);
    let output = outgoing(output)?;
    let errors = if one_file { output.as_ref().map(OwnedFd::try_clone).transpose()? } else { outgoing(errors)? };
    Ok(Streams { input, output, errors })
}
