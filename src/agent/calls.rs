//! Takes one call through the gate, and turns whatever happens into a result for the model.

mod file;
mod patch;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::events::Event;
use super::turn::Halt;
use super::{Agent, small};
use crate::config::harness::Harness;
use crate::config::hooks::Event as HookEvent;
use crate::error::Result;
use crate::files::Operation;
use crate::gate::{Action, Permit, Ticket};
use crate::ledger::{Kind, data};
use crate::model::Call;
use crate::paths;
use crate::prompts::Values;
use crate::sandbox::output::Output;
use crate::tools::{self, Invalid, Spec, Tool, WriteMode};
use crate::{home, sandbox};

const DEFAULT_RESULT_TOKENS: usize = 8000;
const BYTES_PER_TOKEN: usize = 4;

#[derive(Default)]
pub struct CallResult {
    /// What the model is told.
    pub text: String,
    pub failed: bool,
    /// The policy or the sandbox stood in the way, so trying again is pointless.
    pub blocked: bool,
    /// Nothing ran.
    pub refused: bool,
    /// What stands as the answer if the model words none.
    pub for_user: String,
    /// More fields for the record's `result` entry.
    pub details: data::Outcome,
    pub output: Option<Output>,
}

impl Agent<'_> {
    pub(super) async fn run_call(&mut self, call: &Call) -> Result<CallResult, Halt> {
        if self.cancel.is_requested() {
            return Err(Halt::Interrupted);
        }
        let mut stopped = None;
        // It may have been found in an earlier run.
        self.load_tool(&call.name);
        let mut result = match tools::arguments(&self.offered(), &call.name, &call.arguments) {
            Err(invalid) => self.invalid(&call.replayed_name(), invalid),
            Ok(arguments) => {
                let (tool, mut arguments) = match self.harness() {
                    Some(harness) => harness.translate(&call.name, arguments),
                    None => (call.name.clone(), arguments),
                };
                let hints = if tool == tools::SHELL { self.fit_to_platform(&mut arguments)? } else { Vec::new() };
                let (ticket, mut context) = self.gate.screen(&tool, &call.id, arguments).await?;
                self.history.started_calls.insert(call.id.clone());
                let outcome = self.dispatch(&ticket).await;
                self.gate.end_call();
                let mut result = outcome?;
                self.explain_fit(&ticket, &hints, &mut result);
                if !result.refused && !self.cancel.is_requested() {
                    let text = self.config.redactor.text(result.text.clone());
                    let after = self.gate.fire_for_tool(HookEvent::PostToolUse, &ticket, Some(&text)).await?;
                    (result.text, stopped) = (after.blocked.unwrap_or(result.text), after.stops);
                    context.extend(after.context);
                }
                if !context.is_empty() {
                    result.text =
                        self.prompts.fill("result-hook", &[("result", &result.text), ("context", &context.join("\n"))]);
                }
                result
            }
        };
        self.add_result(Some(&call.id), &mut result)?;
        self.pass_on_notices()?;
        match stopped {
            _ if self.cancel.is_requested() => Err(Halt::Interrupted),
            Some(reason) => Err(Halt::by_hook(&reason)),
            None => Ok(result),
        }
    }

    /// A model that writes code blocks meets no tools, and so no harness.
    fn harness(&self) -> Option<&Harness> {
        self.harness.as_ref().filter(|_| self.code_blocks != Some(true))
    }

    /// The tools as the model meets them.
    pub(super) fn offered(&self) -> Cow<'_, [Spec]> {
        let dress = |harness: &Harness| harness.dress(&self.tools, &self.config.settings.tools).into();
        self.harness().map_or(Cow::Borrowed(&self.tools[..]), dress)
    }

    async fn dispatch(&mut self, ticket: &Ticket) -> Result<CallResult, Halt> {
        match tools::parse(&ticket.tool, ticket.arguments.clone()) {
            Ok(Tool::Shell(shell)) => {
                let (cwd, is_plain) = (&self.config.cwd, shell.workdir.is_none() && shell.background != Some(true));
                // A shortcut is replayed as it stands, by the system's own shell.
                let is_plain = is_plain && shell.adapted_from.is_none() && self.config.settings.shell.is_none();
                let attempt = self.learner.as_mut().and_then(|learner| learner.attempt(&shell.command, cwd));
                let result = self.shell(ticket, shell).await?;
                if let Some((learner, attempt)) =
                    self.learner.as_mut().zip(attempt).filter(|_| is_plain && !result.failed)
                {
                    learner.succeeded(attempt, cwd);
                }
                Ok(result)
            }
            Ok(Tool::WriteStdin(input)) => self.write_stdin(ticket, input).await,
            Ok(Tool::ReadFile(read)) => {
                let (first_line, lines) = (read.offset.unwrap_or(1).max(1), read.limit.filter(|lines| *lines > 0));
                self.file(ticket, &read.path, Operation::Read { first_line, lines, byte_limit: self.result_bytes() })
                    .await
            }
            Ok(Tool::WriteFile(write)) if write.path.ends_with('/') => {
                Ok(self.invalid(&ticket.tool, Invalid::Arguments("`path` names a folder".into())))
            }
            Ok(Tool::WriteFile(write)) if write.mode == Some(WriteMode::Append) => {
                self.file(ticket, &write.path, Operation::Append { content: write.content }).await
            }
            Ok(Tool::WriteFile(write)) => {
                let seen = self.history.seen.get(&paths::real_path(&self.resolve(&write.path))).cloned();
                self.file(ticket, &write.path, Operation::Write { content: write.content, seen }).await
            }
            Ok(Tool::EditFile(edit)) => {
                let replace_all = edit.replace_all.unwrap_or(false);
                let more = edit.more.into_iter().map(|it| [it.old, it.new]).collect();
                let operation = Operation::Edit { old: edit.first.old, new: edit.first.new, replace_all, more };
                self.file(ticket, &edit.path, operation).await
            }
            Ok(Tool::ApplyPatch(patch)) => self.patch(ticket, &patch.input).await,
            Ok(Tool::Remember(memory)) => self.remember(ticket, &memory.text).await,
            Ok(Tool::Schedule(plan)) => self.propose_schedule(ticket, plan).await,
            Ok(Tool::Search(search)) => Ok(self.search_tools(ticket, search)),
            Ok(Tool::Resource(method, resource)) => self.use_resource(ticket, method, resource).await,
            Ok(Tool::Server) => self.use_server(ticket).await,
            Ok(Tool::Delegate(call)) => self.delegate(ticket, call).await,
            Ok(Tool::Capability(capability)) => self.use_capability(ticket, capability).await,
            Err(invalid) => Ok(self.invalid(&ticket.tool, invalid)),
        }
    }

    pub(super) fn invalid(&mut self, tool: &str, invalid: Invalid) -> CallResult {
        let result = match invalid {
            Invalid::UnknownTool => {
                let tools = self.offered().iter().map(|tool| tool.name.clone()).collect::<Vec<_>>().join(", ");
                self.failure(tool, "result-unknown-tool", &[("name", &tool), ("tools", &tools)])
            }
            Invalid::CutOff => self.failure(tool, "result-cut-off", &[]),
            Invalid::Arguments(problem) => self.failure(tool, "result-bad-arguments", &[("problem", &problem)]),
        };
        CallResult { refused: true, ..result }
    }

    pub(super) fn add_result(&mut self, call_id: Option<&str>, result: &mut CallResult) -> Result<()> {
        result.text = self.config.redactor.text(std::mem::take(&mut result.text));
        let text = result.text.clone();
        // Providers refuse an empty result.
        let text = if text.trim().is_empty() { format!("{text:?}") } else { text };
        let (call_id, failed) = (call_id.map(str::to_owned), result.failed);
        let data =
            serde_json::to_value(data::Outcome { call_id, failed, text, ..std::mem::take(&mut result.details) })?;
        self.history.apply(Kind::Result, &data)?;
        match result.output.take() {
            Some(output) => self.gate.record.append_result(data, output.start()),
            None => self.gate.record.append_value(Kind::Result, data),
        }
    }

    /// A request with a call that has no result is invalid. None of them is ever run again.
    pub(super) fn answer_open_calls(&mut self) -> Result<()> {
        for id in self.history.open_calls.clone() {
            let template = if self.history.started_calls.contains(&id) { "result-unknown" } else { "result-not-run" };
            self.add_result(
                Some(&id),
                &mut CallResult { text: self.prompts.get(template).into(), failed: true, ..CallResult::default() },
            )?;
        }
        Ok(())
    }

    /// A permit, or the result to give the model in its place.
    pub(super) async fn admit<A: Action>(
        &mut self,
        ticket: &Ticket,
        action: A,
    ) -> Result<Result<Permit<A>, CallResult>, Halt> {
        let (start, can_change) = (SystemTime::now(), action.edits() || action.runs_code());
        let verdict = self.gate.admit(ticket, action).await?;
        self.note_idle_since(start);
        if verdict.is_ok() && can_change && self.gate.policy.preview {
            self.warn_of_real_effects()?;
        } else if verdict.is_ok() && can_change {
            self.cover(None).await?;
        }
        if self.cancel.is_requested() {
            return Err(Halt::Interrupted);
        }
        Ok(verdict.map_err(|denial| {
            let result = self.failure(&ticket.tool, "result-denied", &[("reason", &denial.0)]);
            CallResult { blocked: true, refused: true, ..result }
        }))
    }

    /// Takes the snapshots for what can be written under `policy`, or else under the session's own.
    pub(super) async fn cover(&mut self, policy: Option<&sandbox::policy::Policy>) -> Result<()> {
        let covered = self.keeper.cover(policy.unwrap_or(&self.gate.policy), &self.cancel).await;
        let notices = covered.or_else(|error| self.cancel.is_requested().then(Vec::new).ok_or(error))?;
        notices.iter().try_for_each(|notice| self.warn(notice))
    }

    pub(super) fn failure(&mut self, tool: &str, template: &str, values: Values<'_>) -> CallResult {
        let text = self.prompts.fill(template, values);
        self.listener.show(Event::CallFailed { tool, reason: &text });
        CallResult { for_user: text.clone(), text, failed: true, ..CallResult::default() }
    }

    pub(super) fn resolve(&self, path: &str) -> PathBuf {
        home::resolve(Path::new(path), &self.config.cwd)
    }

    pub(super) fn result_bytes(&self) -> usize {
        match self.config.settings.tool_output_token_limit {
            None if self.code_blocks == Some(true) => small::RESULT_BYTES,
            tokens => tokens.unwrap_or(DEFAULT_RESULT_TOKENS).saturating_mul(BYTES_PER_TOKEN),
        }
    }

    pub(super) fn time_limit(&self) -> Duration {
        Duration::from_millis(self.config.settings.limits.command_timeout_ms)
    }
}
