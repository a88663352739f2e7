//! The `shell` and `write_stdin` tools.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::Agent;
use super::calls::CallResult;
use super::events::{Command, Event};
use super::turn::Halt;
use crate::error::Result;
use crate::model::Call;
use crate::sandbox::output::Output;
use crate::sandbox::policy::Mode;
use crate::sandbox::{self, Background, Exit, Streams};
use crate::tools::{Shell, WriteStdin};

/// How long a background command has to say something: when it starts, after input, and when only polled.
const START_PATIENCE: Duration = Duration::from_millis(500);
const INPUT_PATIENCE: Duration = Duration::from_secs(2);
const POLL_PATIENCE: Duration = Duration::from_secs(10);
/// The most of a command's output that can stand as the answer.
const ANSWER_BYTES: usize = 64 * 1024;

const WRITE_SYMPTOMS: [&str; 1] = ["Read-only file system"];
const NETWORK_SYMPTOMS: [&str; 5] = [
    "Network is unreachable",
    "Could not resolve host",
    "failure in name resolution",
    "Temporary failure resolving",
    "EAI_AGAIN",
];

/// A background command, with all that it has printed so far.
pub struct Watched {
    command: Command,
    process: Background,
    limit: Duration,
    output: Output,
}

impl Agent<'_> {
    pub(super) async fn shell(&mut self, call: &Call, shell: Shell) -> Result<CallResult, Halt> {
        self.commands_started += 1;
        // Not a login shell, which would reorder the user's PATH.
        let program = ["/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"]
            .into_iter()
            .find(|path| Path::new(path).exists());
        let argv = vec![program.unwrap_or("/bin/sh").into(), "-c".into(), shell.command.clone()];
        let command = Command { number: self.commands_started, script: shell.command, argv: argv.clone() };
        let cwd = self.resolve(shell.workdir.as_deref().unwrap_or_default());
        let asked = shell.timeout_ms.filter(|limit| *limit > 0).map(Duration::from_millis);
        let limit = asked.map_or(self.time_limit(), |asked| asked.min(self.time_limit()));
        let mut output = self.new_output();

        let verdict = self.admit(call, sandbox::Command { argv, cwd })?;
        self.listener.show(Event::CommandStarted(&command));
        let permit = match verdict {
            Ok(permit) => permit,
            Err(denied) => {
                self.listener.show(Event::CommandEnded { command: &command, output: &output, exit: None });
                return Ok(denied);
            }
        };
        let mut streams = Streams::default();
        let pipe = streams.pipe_both()?;
        let input = (shell.background == Some(true)).then(|| streams.pipe_input()).transpose()?;
        let mut running = self.sandbox.run(permit, streams).await?;
        self.sandbox.prepare_next().await;
        if let Some(input) = input {
            let process = Background::new(running, input, pipe, limit, self.new_output());
            return Ok(self.poll(Watched { command, process, limit, output }, START_PATIENCE).await);
        }
        let listener = &mut *self.listener;
        let exit = running
            .drain(pipe, limit, &self.cancel, |bytes| {
                output.push(bytes);
                listener.show(Event::CommandOutput(bytes));
            })
            .await;
        output.redact(&self.config.redactor);
        self.listener.show(Event::CommandEnded { command: &command, output: &output, exit: Some(&exit) });
        Ok(self.word_output(output, Some(exit), command.number, limit))
    }

    pub(super) async fn write_stdin(&mut self, call: &Call, input: WriteStdin) -> Result<CallResult, Halt> {
        let (session_id, chars) = (input.session_id, input.chars.unwrap_or_default());
        if !self.background.contains_key(&session_id) {
            return Ok(self.failure(call, "result-unknown-session", &[("session", &session_id)]));
        }
        let permit = match self.admit(call, sandbox::Input { session_id, chars: chars.clone() })? {
            Ok(permit) => permit,
            Err(denied) => return Ok(denied),
        };
        let Some(mut watched) = self.background.remove(&session_id) else { return Ok(CallResult::default()) };
        self.listener.show(Event::CommandInput { command: &watched.command, chars: &chars });
        if let Err(error) = watched.process.write(permit).await {
            self.background.insert(session_id, watched);
            return Ok(self.failure(call, "result-error", &[("message", &error.message())]));
        }
        Ok(self.poll(watched, if chars.is_empty() { POLL_PATIENCE } else { INPUT_PATIENCE }).await)
    }

    pub(super) async fn end_background_commands(&mut self) -> Result<()> {
        let all = std::mem::take(&mut self.background);
        for watched in all.values() {
            watched.process.kill().await;
        }
        for watched in all.into_values() {
            let mut result = self.poll(watched, Duration::ZERO).await;
            self.add_result(None, &mut result)?;
        }
        Ok(())
    }

    /// Reports what is new, and keeps the command if it is still running.
    async fn poll(&mut self, mut watched: Watched, patience: Duration) -> CallResult {
        self.cancel.or(watched.process.settle(patience)).await;
        let (mut fresh, exit) = watched.process.take();
        fresh.redact(&self.config.redactor);
        self.listener.show(Event::CommandOutput(fresh.start()));
        watched.output.push(fresh.start());
        let (number, limit) = (watched.command.number, watched.limit);
        match &exit {
            Some(_) => self.listener.show(Event::CommandEnded {
                command: &watched.command,
                output: &watched.output,
                exit: exit.as_ref(),
            }),
            None => drop(self.background.insert(number, watched)),
        }
        let mut result = self.word_output(fresh, exit, number, limit);
        result.details["session_id"] = number.into();
        result
    }

    fn new_output(&self) -> Output {
        Output::new(self.config.settings.limits.recorded_output_bytes)
    }

    fn excerpt(&self, output: &Output, limit: usize) -> String {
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
    fn word_output(&mut self, output: Output, exit: Option<Exit>, number: u32, limit: Duration) -> CallResult {
        let (template, status, code) = match exit {
            Some(Exit::Code(code)) => ("result-exit", "exited", Some(code)),
            Some(Exit::TimedOut) => ("result-timeout", "timed_out", None),
            Some(Exit::Stopped) => ("result-stopped", "stopped", None),
            Some(Exit::Exposed(_)) => ("result-exposed", "protection_lost", None),
            None => ("result-running", "running", None),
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

        let obstacle = self.obstacle(&shown).filter(|_| failed).map(|template| self.prompts.get(template).to_owned());
        if let Some(obstacle) = &obstacle {
            self.listener.show(Event::Warning(obstacle));
            text.extend(["\n", obstacle]);
        }
        let mut details = json!({"status": status, "exit_code": code, "output_bytes": output.total()});
        if let Some(Exit::Exposed(path)) = &exit {
            details["replaced"] = path.to_string_lossy().into();
            self.listener.show(Event::Warning(&sandbox::exposure_notice(path)));
        }
        CallResult {
            for_user: if failed { text.clone() } else { self.excerpt(&output, ANSWER_BYTES) },
            text,
            failed,
            blocked: obstacle.is_some(),
            details,
            output: Some(output),
        }
    }

    /// The kernel refuses without saying why, so the cause is guessed from what the command printed.
    fn obstacle(&self, output: &str) -> Option<&'static str> {
        let shows = |symptoms: &[&str]| symptoms.iter().any(|symptom| output.contains(symptom));
        match &self.gate.policy {
            policy if policy.mode == Mode::Unprotected => None,
            _ if shows(&WRITE_SYMPTOMS) => Some("result-blocked-write"),
            policy if !policy.network && shows(&NETWORK_SYMPTOMS) => Some("result-blocked-network"),
            _ => None,
        }
    }
}
