//! The `shell` and `write_stdin` tools.

use std::collections::BTreeMap;
use std::time::Duration;

use super::calls::CallResult;
use super::events::{Command, Event};
use super::turn::Halt;
use super::{Agent, obstacles};
use crate::error::Result;
use crate::gate::Ticket;
use crate::ledger::data::{self, Status};
use crate::sandbox::output::Output;
use crate::sandbox::policy::Grant;
use crate::sandbox::{self, Background, Exit, Streams};
use crate::tools::{Shell, WriteStdin};

/// How long a background command has to say something: when it starts, after input, and when only polled.
const START_PATIENCE: Duration = Duration::from_millis(500);
const INPUT_PATIENCE: Duration = Duration::from_secs(2);
const POLL_PATIENCE: Duration = Duration::from_secs(10);
/// The most of a command's output that can stand as the answer.
const ANSWER_BYTES: usize = 64 * 1024;

/// How many times one call may be run again with one more grant.
const MOST_GRANTS: usize = 4;

/// How much of a background command's latest output is listed.
const LATEST_BYTES: usize = 1024;

/// A background command, for the user to look at.
pub struct Listed {
    pub number: u32,
    pub script: String,
    pub latest: String,
    pub ended: bool,
}

/// A command that has started.
struct Started {
    command: Command,
    limit: Duration,
}

/// A background command, with all that it has printed so far.
pub struct Watched {
    started: Started,
    process: Background,
    output: Output,
    /// The line that has been typed into it and not yet finished.
    typed: String,
}

impl Agent<'_> {
    pub(super) async fn shell(&mut self, ticket: &Ticket, shell: Shell) -> Result<CallResult, Halt> {
        let action = self.command_for(&shell);
        let mut grants = 0;
        loop {
            let (mut result, lacking) = self.attempt(ticket, &shell, action.clone()).await?;
            let Some(grant) = lacking.filter(|_| grants < MOST_GRANTS && !self.cancel.is_requested()) else {
                return Ok(result);
            };
            if !self.gate.ask_for(ticket, "run again ", &action, grant).await? {
                return Ok(result);
            }
            result.details.attempt_of.clone_from(&ticket.call_id);
            self.add_result(None, &mut result)?;
            grants += 1;
        }
    }

    /// Also returns the grant that it lacked, if it failed for want of one.
    async fn attempt(
        &mut self,
        ticket: &Ticket,
        shell: &Shell,
        action: sandbox::Command,
    ) -> Result<(CallResult, Option<Grant>), Halt> {
        self.commands_started += 1;
        let command = Command {
            number: self.commands_started,
            script: shell.command.clone(),
            argv: action.argv.clone(),
            cwd: action.cwd.clone(),
        };
        let asked = shell.timeout_ms.filter(|limit| *limit > 0).map(Duration::from_millis);
        let background = shell.background == Some(true);
        // Someone who is there can see a server and stop it, and would not want it ended for them.
        let most = if background && self.steering.is_some() { Duration::MAX } else { self.time_limit() };
        let limit = asked.map_or(most, |asked| asked.min(most));
        let (started, mut output) = (Started { command, limit }, self.new_output());
        let (command, mut masking) = (&started.command, self.config.masker.stream()?);

        let permit = match self.admit(ticket, action).await? {
            Ok(permit) => permit,
            Err(denied) => {
                self.listener.show(Event::CommandRefused { command, reason: &denied.text });
                return Ok((denied, None));
            }
        };
        if background {
            let interactive = self.sandbox.run_interactive(&self.gate.policy, permit).await?;
            self.listener.show(Event::CommandStarted(command));
            self.sandbox.prepare_next().await;
            let process = Background::new(interactive, limit, (self.new_output(), masking));
            return Ok((
                self.poll(Watched { started, process, output, typed: String::new() }, START_PATIENCE).await,
                None,
            ));
        }
        let mut streams = Streams::default();
        let pipe = streams.pipe_both()?;
        let mut running = self.sandbox.run(&self.gate.policy, permit, streams).await?;
        self.listener.show(Event::CommandStarted(command));
        self.sandbox.prepare_next().await;
        let listener = &mut *self.listener;
        let mut show = |bytes: Vec<u8>| {
            output.push(&bytes);
            listener.show(Event::CommandOutput(&bytes));
        };
        let exit = running.drain(pipe, limit, &self.cancel, |bytes| show(masking.push(bytes))).await;
        show(masking.finish());
        output.masked = masking.take_count();
        self.listener.show(Event::CommandEnded { command, output: &output, exit: &exit });
        Ok(self.word_output(output, Some(exit), &started))
    }

    pub(super) async fn write_stdin(&mut self, ticket: &Ticket, input: WriteStdin) -> Result<CallResult, Halt> {
        let (session_id, chars) = (input.session_id, input.chars.unwrap_or_default());
        let Some(typed_before) = self.background.get(&session_id).map(|watched| watched.typed.clone()) else {
            return Ok(self.failure(&ticket.tool, "result-unknown-session", &[("session", &session_id)]));
        };
        let action = sandbox::Input { session_id, chars: chars.clone(), typed_before };
        let typed = format!("{}{}", action.typed_before, action.text());
        let permit = match self.admit(ticket, action).await? {
            Ok(permit) => permit,
            Err(denied) => return Ok(denied),
        };
        let Some(mut watched) = self.background.remove(&session_id) else { return Ok(CallResult::default()) };
        self.listener.show(Event::CommandInput { command: &watched.started.command, chars: &chars });
        let written = watched.process.write(permit).await;
        // A command typed in pieces is judged whole.
        let is_whole = typed.ends_with(['\n', '\r']) && !typed[..typed.len() - 1].ends_with('\\');
        watched.typed = match written {
            Ok(()) if is_whole || typed.is_empty() => String::new(),
            // Nobody knows how much of the line is left, and with this key in it the next cannot pass as judged.
            Err(_) => format!("{}{}", watched.typed, sandbox::INTERRUPT),
            Ok(()) if chars.contains(sandbox::INTERRUPT) => format!("{typed}{}", sandbox::INTERRUPT),
            Ok(()) => typed,
        };
        if let Err(error) = written {
            self.background.insert(session_id, watched);
            return Ok(self.failure(&ticket.tool, "result-error", &[("message", &error.message())]));
        }
        Ok(self.poll(watched, if chars.is_empty() { POLL_PATIENCE } else { INPUT_PATIENCE }).await)
    }

    pub fn background_commands(&self) -> Vec<Listed> {
        let describe = |(number, watched): (&u32, &Watched)| {
            let latest = watched.output.latest(LATEST_BYTES) + &watched.process.peek(LATEST_BYTES);
            let script = watched.started.command.script.clone();
            Listed { number: *number, script, latest, ended: watched.process.has_ended() }
        };
        self.background.iter().map(describe).collect()
    }

    /// Ends those whose numbers are chosen, and records how.
    pub async fn stop_background_commands(&mut self, chosen: impl Fn(u32) -> bool) -> Result<()> {
        self.end_background_commands(chosen).await?;
        self.gate.record.checkpoint()
    }

    pub(super) async fn end_background_commands(&mut self, chosen: impl Fn(u32) -> bool) -> Result<()> {
        let all: BTreeMap<u32, Watched> = self.background.extract_if(.., |number, _| chosen(*number)).collect();
        for watched in all.values() {
            watched.process.kill().await;
        }
        for watched in all.into_values() {
            self.listener.show(Event::CommandEnding(&watched.started.command));
            let mut result = self.poll(watched, Duration::ZERO).await;
            self.add_result(None, &mut result)?;
        }
        Ok(())
    }

    /// Reports what is new, and keeps the command if it is still running.
    async fn poll(&mut self, mut watched: Watched, patience: Duration) -> CallResult {
        self.cancel.or(watched.process.settle(patience)).await;
        let (fresh, exit) = watched.process.take();
        self.listener.show(Event::CommandOutput(fresh.start()));
        watched.output.push(fresh.start());
        if let Some(exit) = &exit {
            self.listener.show(Event::CommandEnded {
                command: &watched.started.command,
                output: &watched.output,
                exit,
            });
        } else {
            self.listener.show(Event::CommandDetached(&watched.started.command));
        }
        let (number, still_running) = (watched.started.command.number, exit.is_none());
        let (mut result, _) = self.word_output(fresh, exit, &watched.started);
        result.details.session_id = Some(number);
        self.background.extend(still_running.then_some((number, watched)));
        result
    }

    pub(super) fn new_output(&self) -> Output {
        Output::new(self.config.settings.limits.recorded_output_bytes)
    }

    pub(super) fn excerpt(&self, output: &Output, limit: usize) -> String {
        let part = output.excerpt(limit);
        let text = match part.omitted {
            0 => part.head + &part.tail,
            bytes => {
                self.prompts.fill("result-omitted", &[("head", &part.head), ("bytes", &bytes), ("tail", &part.tail)])
            }
        };
        if part.lossy { self.prompts.fill("result-lossy", &[("output", &text)]) } else { text }
    }

    /// `exit` is `None` while it runs.
    fn word_output(&mut self, output: Output, exit: Option<Exit>, started: &Started) -> (CallResult, Option<Grant>) {
        let (number, limit) = (started.command.number, started.limit);
        let (template, status, code) = match exit {
            Some(Exit::Code(code)) => ("result-exit", Status::Exited, Some(code)),
            Some(Exit::TimedOut) => ("result-timeout", Status::TimedOut, None),
            Some(Exit::Stopped) => ("result-stopped", Status::Stopped, None),
            Some(Exit::Exposed(_)) => ("result-exposed", Status::ProtectionLost, None),
            None => ("result-running", Status::Running, None),
        };
        let failed = exit.is_some() && code != Some(0);
        let shown = self.excerpt(&output, self.result_bytes());
        let (shown_code, seconds) = (code.unwrap_or_default(), limit.as_secs_f64());
        let printed = shown.strip_suffix('\n').unwrap_or(&shown);
        let text = self.prompts.fill(
            template,
            &[("output", &printed), ("code", &shown_code), ("seconds", &seconds), ("session", &number)],
        );
        let mut text = if printed.is_empty() { text.trim_start().to_owned() } else { text };
        if output.masked > 0 {
            text = self.prompts.fill("result-masked", &[("text", &text)]);
        }

        let mut refusals = self.gate.connections.take_refused();
        if failed && refusals.is_empty() {
            refusals.extend(obstacles::find(&shown, &started.command.cwd, &self.gate.policy, &self.prompts));
        }
        for refusal in &refusals {
            let notice = self.prompts.fill("result-blocked", &[("reason", &refusal.reason)]);
            self.listener.show(Event::Warning(&notice));
            text.extend(["\n", &notice]);
        }
        let mut details = data::Outcome {
            status: Some(status),
            exit_code: code,
            output_bytes: Some(output.total()),
            masked: (output.masked > 0).then_some(output.masked),
            ..Default::default()
        };
        if let Some(Exit::Exposed(path)) = &exit {
            details.replaced = Some(path.to_string_lossy().into_owned());
            self.listener.show(Event::Warning(&sandbox::exposure_notice(path)));
        }
        if exit == Some(Exit::TimedOut) && limit >= self.time_limit() {
            self.listener
                .show(Event::Warning("a command ran out of time; to allow more, raise `limits.command_timeout_ms`"));
        }
        let for_user = if failed { text.clone() } else { self.excerpt(&output, ANSWER_BYTES) };
        let result = CallResult {
            for_user,
            text,
            failed,
            blocked: !refusals.is_empty(),
            refused: false,
            details,
            output: Some(output),
        };
        (result, refusals.into_iter().filter(|_| failed).find_map(|refusal| refusal.grant))
    }
}
