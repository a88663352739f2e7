//! `sandbox -- COMMAND`: one command, through the same gate and sandbox as the agent's.

use std::time::Duration;

use super::args::{self, Shared};
use super::{FAILURE, cancel_on_signals, console, load_config, streams};
use crate::agent::session::CONFINED;
use crate::agent::session::{self, Opened, Start};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::front;
use crate::gate::approval::Approver;
use crate::gate::{Gate, Permit, Ticket};
use crate::ledger::data::{self, Status};
use crate::sandbox::policy::{Mode, Policy};
use crate::sandbox::{self, Exit, Sandbox, Streams};

pub async fn run(mut shared: Shared, request: args::Sandbox) -> Result<u8> {
    shared.protection.extend(request.protection);
    let config = load_config(&mut shared, request.settings)?;
    crate::supply::pin::enforce(&config, None)?;
    let policy = Policy::new(&config, shared.protection.choices())?;
    if !sandbox::CONFINES_COMMANDS && policy.mode != Mode::Unprotected {
        return Err(Error::new("Windows has no sandbox for commands")
            .hint("Run the Linux build in WSL2, or pass --unprotected to run it only recorded."));
    }
    let (cancel, mut relays) = (cancel_on_signals()?, streams::Relays::default());
    let command = sandbox::Command::new(request.command, config.cwd.clone());
    let work = async {
        let mut direct = Direct::open(&config, policy)?;
        let exit = direct.run(command, streams::own(&mut relays)?, Duration::MAX, &cancel).await?;
        direct.gate.record.checkpoint().map(|()| (exit, std::mem::take(&mut direct.notices)))
    };
    let (exit, notices) = front::forward::during(&config, work).await?;
    conclude(&exit, &notices, relays)
}

/// Waits for the last of the output, and gives the command's own exit status.
pub fn conclude(exit: &Exit, notices: &[String], relays: streams::Relays) -> Result<u8> {
    let relayed = relays.finish();
    notices.iter().for_each(|notice| console::warning(notice));
    relayed.context("cannot pass on the command's output")?;
    Ok(if let Exit::Code(code) = exit { (*code).try_into().unwrap_or(FAILURE) } else { FAILURE })
}

/// A session in which the owner, not a model, names the commands.
pub struct Direct {
    pub gate: Gate,
    pub sandbox: Sandbox,
    pub notices: Vec<String>,
}

impl Direct {
    pub fn open(config: &Config, policy: Policy) -> Result<Self> {
        Self::open_as(config, policy, CONFINED, None)
    }

    pub fn open_as(
        config: &Config,
        policy: Policy,
        source: &'static str,
        approver: Option<Box<dyn Approver>>,
    ) -> Result<Self> {
        let Opened { record, warning, .. } =
            session::open(config, &Start::New, session::header(config, &policy, source)?, false)?;
        let gate = Gate::new(config, policy, record, approver)?;
        let sandbox = Sandbox::new(config, &gate.policy, gate.record.id(), gate.connections.clone())?;
        Ok(Self { gate, sandbox, notices: warning.into_iter().collect() })
    }

    pub async fn run(
        &mut self,
        command: sandbox::Command,
        streams: Streams,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<Exit> {
        let permit = self.admit(&Ticket::owners(CONFINED), command).await?;
        self.run_permitted(permit, streams, limit, cancel).await
    }

    pub async fn admit(&mut self, ticket: &Ticket, command: sandbox::Command) -> Result<Permit<sandbox::Command>> {
        let verdict = self.gate.admit(ticket, command).await?;
        verdict.map_err(|denial| Error::new(denial.0).hint("See `interpreter policy show`."))
    }

    pub async fn run_permitted(
        &mut self,
        permit: Permit<sandbox::Command>,
        streams: Streams,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<Exit> {
        let exit = self.sandbox.run(&self.gate.policy, permit, streams).await?.finish(limit, cancel).await;
        let (code, exposure) = match &exit {
            Exit::Code(code) => (Some(*code), None),
            Exit::Exposed(path) => (None, Some(sandbox::exposure_notice(path))),
            Exit::TimedOut | Exit::Stopped => (None, None),
        };
        let refused = self.gate.connections.take_refused().into_iter().map(|refusal| refusal.reason);
        for notice in self.sandbox.notices().into_iter().chain(exposure).chain(refused) {
            self.gate.record.append(&data::Notice { text: &notice })?;
            self.notices.push(notice);
        }
        let status = Some(if code.is_some() { Status::Exited } else { Status::Stopped });
        self.gate.record.append(&data::Outcome {
            failed: code != Some(0),
            status,
            exit_code: code,
            ..Default::default()
        })?;
        Ok(exit)
    }
}
