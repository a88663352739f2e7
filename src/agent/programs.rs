//! Runs the back ends that the owner set up: a local program, confined, or a second model on a server.

use std::rc::Rc;

use super::Agent;
use super::calls::CallResult;
use super::capabilities::Setback;
use super::turn::Halt;
use crate::config::capabilities::Served;
use crate::error::Error;
use crate::gate::{Action, Connections, Permit, ServiceCall, Ticket};
use crate::model::side::Side;
use crate::sandbox::filters::Bounds;
use crate::sandbox::{Command, Needs, Sandbox};
use crate::{net, platform};

impl<'a> Agent<'a> {
    /// For work that the settings ask for. It changes no file, so it needs no snapshot.
    pub(super) async fn admit_setting<A: Action>(&mut self, setting: &str, action: A) -> Result<Permit<A>, Setback> {
        let verdict = self.gate.admit(&Ticket::owners(setting), action).await.map_err(Halt::from)?;
        Ok(verdict.map_err(|denial| Error::new(format!("`{setting}` is not allowed: {}", denial.0)))?)
    }

    /// `argv` with its program found outside the places that the agent can write, where one could be planted.
    pub(super) fn located(&self, setting: &str, argv: &[String]) -> Result<Command, Error> {
        let Some((name, arguments)) = argv.split_first() else {
            return Err(Error::new(format!("`{setting}` names no program")));
        };
        let program = platform::locate(name, self.gate.policy.program_path()).ok_or_else(|| {
            Error::new(format!("`{setting}` needs `{name}`, which is not installed"))
                .hint("Install it, then try again.")
        })?;
        let argv = [program.to_string_lossy().into_owned()].into_iter().chain(arguments.iter().cloned());
        Ok(Command::new(argv.collect(), self.config.cwd.clone()))
    }

    /// What a program makes of `input`. It has a sandbox of its own, without network and with nothing to write.
    pub(super) async fn run_filter(
        &mut self,
        setting: &str,
        argv: &[String],
        input: &[u8],
    ) -> Result<Vec<u8>, Setback> {
        let needs = Needs { origin: &format!("`{setting}`"), profile: None, read: &[], write: &[], hosts: &[] };
        let policy = self.gate.policy.for_extension(self.config, &needs, true)?;
        let command = self.located(setting, argv)?;
        let permit = self.admit_setting(setting, command).await?;
        let judge = Rc::new(Connections::new(&policy, self.gate.record.clone()));
        let mut sandbox = Sandbox::new(self.config, &policy, self.gate.record.id(), judge)?;
        let bytes = self.config.settings.limits.media_bytes;
        let output =
            sandbox.filter(&policy, permit, input, Bounds { time: self.time_limit(), bytes, stop: &self.cancel });
        let output = output.await.and_then(|output| output.ok_or_else(|| Halt::Interrupted.into_error()));
        self.note_ending(output.as_ref().map(Vec::len))?;
        if self.cancel.is_requested() { Err(Halt::Interrupted.into()) } else { Ok(output?) }
    }

    /// The record's result for work that answers no call of the model's.
    pub(super) fn note_ending(&mut self, outcome: Result<usize, &Error>) -> Result<(), Halt> {
        let text = outcome.map_or_else(Error::to_string, |bytes| format!("{bytes} bytes"));
        Ok(self.add_result(None, &mut CallResult { text, failed: outcome.is_err(), ..CallResult::default() })?)
    }

    pub(super) async fn second_model(&mut self, served: &'a Served) -> Result<Side<'a>, Setback> {
        Ok(Side::new(self.config, served, &self.family.choice.provider, &mut self.gate).await?)
    }

    /// A call that the settings ask for, from the gate to its result in the record.
    pub(super) async fn call_for_setting(
        &mut self,
        setting: &str,
        side: &Side<'_>,
        call: ServiceCall,
        request: net::Request,
    ) -> Result<Vec<u8>, Setback> {
        let permit = self.admit_setting(setting, call).await?;
        let answer = self.call_second_model(side, permit, request).await?;
        self.note_ending(Ok(answer.len()))?;
        Ok(answer)
    }

    pub(super) async fn call_second_model(
        &mut self,
        side: &Side<'_>,
        permit: Permit<ServiceCall>,
        request: net::Request,
    ) -> Result<Vec<u8>, Setback> {
        let permit = self.gate.admit_call(permit, request)?;
        Ok(self.cancel.or(side.send(permit)).await.ok_or(Halt::Interrupted)??)
    }
}
