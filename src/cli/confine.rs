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
use crate::cancel::Cancel;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::gate::{Gate, Ticket};
use crate::ledger::Kind;
use crate::sandbox::policy::Policy;
use crate::sandbox::{self, Exit, Sandbox, Streams};

/// Marks these sessions, which hold no conversation.
pub const SOURCE: &str = "sandbox";

pub async fn run(mut shared: Shared, request: args::Sandbox) -> Result<u8> {
    shared.protection.extend(request.protection);
    let config = load_config(&mut shared, request.settings)?;
    let policy = Policy::new(&config, shared.protection.choices())?;
    let (cancel, mut relays) = (cancel_on_signals()?, Vec::new());
    let mut direct = Direct::open(&config, policy)?;
    let command = sandbox::Command::new(request.command, config.cwd.clone());
    let exit = direct.run(command, own_streams(&mut relays)?, Duration::MAX, &cancel).await?;
    let relayed = relays.into_iter().filter_map(|relay| relay.join().ok()).collect::<io::Result<Vec<_>>>();
    direct.notices.iter().for_each(|notice| console::warning(notice));
    direct.gate.record.checkpoint()?;
    relayed.context("cannot pass on the command's output")?;
    Ok(if let Exit::Code(code) = exit { code as u8 } else { FAILURE })
}

/// A session in which the owner, not a model, names the commands.
pub struct Direct {
    pub gate: Gate,
    pub sandbox: Sandbox,
    notices: Vec<String>,
}

impl Direct {
    pub fn open(config: &Config, policy: Policy) -> Result<Self> {
        let record = session::open(&config.home, &Start::New, session::header(config, &policy, SOURCE)?)?.record;
        let gate = Gate::new(config, policy, record, None)?;
        let sandbox = Sandbox::new(config, &gate.policy, gate.record.id(), gate.connections.clone())?;
        Ok(Self { gate, sandbox, notices: Vec::new() })
    }

    pub async fn run(
        &mut self,
        command: sandbox::Command,
        streams: Streams,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<Exit> {
        let verdict = self.gate.admit(&Ticket::owners(SOURCE), command).await?;
        let permit = verdict.map_err(|denial| Error::new(denial.0).hint("See `interpreter policy show`."))?;
        let exit = self.sandbox.run(&self.gate.policy, permit, streams).await?.finish(limit, cancel).await;
        let (code, exposure) = match &exit {
            Exit::Code(code) => (Some(code), None),
            Exit::Exposed(path) => (None, Some(sandbox::exposure_notice(path))),
            Exit::TimedOut | Exit::Stopped => (None, None),
        };
        let refused = self.gate.connections.take_refused().into_iter().map(|refusal| refusal.reason);
        for notice in self.sandbox.notices().into_iter().chain(exposure).chain(refused) {
            self.gate.record.append(Kind::Notice, json!({"text": notice}))?;
            self.notices.push(notice);
        }
        self.gate.record.append(
            Kind::Result,
            json!({"status": if code.is_some() { "exited" } else { "stopped" }, "exit_code": code}),
        )?;
        Ok(exit)
    }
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
