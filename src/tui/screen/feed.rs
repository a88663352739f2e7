//! Puts the agent's events on the screen.

use std::path::Path;

use super::Screen;
use crate::agent::events::{Change, Command, Event};
use crate::sandbox::Exit;
use crate::sandbox::output::Output;
use crate::text;
use crate::tui::draw::blocks::{Block, OUTPUT_LINES, readable};
use crate::tui::draw::rows::Row;
use crate::tui::draw::style::DIM;

/// How much of one command's output the transcript keeps. The record has more.
const KEPT_BYTES: usize = 64 * 1024;
const LIVE_BYTES: usize = 2 * 1024;
/// The user's own command was run to be read, and so was a small model's.
const ANSWER_LINES: usize = 200;

pub struct Running {
    output: Output,
    most_lines: usize,
}

impl Running {
    fn new(most_lines: usize) -> Self {
        Self { output: Output::new(KEPT_BYTES as u64), most_lines }
    }

    pub fn latest(&self) -> String {
        readable(&self.output.latest(LIVE_BYTES))
    }
}

impl Screen {
    pub(super) fn hear(&mut self, event: Event<'_>) {
        match event {
            Event::Waiting => {
                (self.refused, self.reply_was_code) = (false, false);
                self.stream.text.clear();
                self.set_label("Thinking".into());
            }
            Event::Writing(more) => {
                self.stream.text.push_str(more);
                self.set_label("Writing".into());
            }
            Event::Retrying { cause, attempt, of, wait } => {
                let wait = wait.as_secs_f64();
                self.show(Block::Warning(format!("{}; retry {attempt} of {of} in {wait:.1} s", cause.message())));
            }
            Event::Reasoning(text) if self.stream.has_begun() => self.transcript.push(Block::Reasoning(text.into())),
            Event::Reasoning(text) => self.show(Block::Reasoning(text.into())),
            Event::Remark(text) => self.finish_reply(text),
            Event::TurnCompleted { answer, .. } => self.finish_turn(answer),
            Event::Compacted(summary) if self.stream.has_begun() => self.finish_reply(summary),
            Event::Compacted(summary) => {
                self.stream = Default::default();
                self.show(Block::Summary(summary.into()));
            }
            Event::Steered(text) => self.show_request(text.into()),
            Event::Measured(measure) => self.status.measure = measure,
            Event::CommandStarted(command) => self.start_command(command),
            Event::CommandInput { command, chars } => {
                let typed = Some(chars).filter(|chars| !chars.is_empty());
                self.attend_to(command, &typed.map_or("Waiting for".into(), |chars| format!("Typing {chars:?} into")));
            }
            Event::CommandEnding(command) => self.attend_to(command, "Ending"),
            Event::CommandOutput(bytes) => self.running.iter_mut().for_each(|running| running.output.push(bytes)),
            Event::CommandDetached(command) => {
                let is_new = matches!(self.transcript.last(), Some(Block::Command { .. }));
                self.end_command(None);
                let note = Row::text(format!("Still running as command {} (/ps, /stop)", command.number), DIM);
                is_new.then(|| self.show(Block::Sequel(vec![note])));
            }
            Event::CommandEnded { exit, .. } => self.end_command(match exit {
                Exit::Code(0) => None,
                Exit::Code(code) => Some(format!("exit {code}")),
                Exit::TimedOut => Some("timed out".into()),
                Exit::Stopped | Exit::Exposed(_) => Some("stopped".into()),
            }),
            Event::CommandRefused { command, .. } => {
                self.show(Block::Step(format!("Not run: {}", text::summary(&command.script, 200))))
            }
            Event::McpStarted(call) => {
                let arguments = text::summary(&call.arguments.to_string(), 200);
                self.show(Block::Step(format!("{}.{} {arguments}", call.server, call.tool)));
            }
            Event::McpEnded { text, failed: true, .. } => self.show(Block::Warning(text::summary(text, 400))),
            Event::McpEnded { .. } | Event::Delegated(_) => {}
            Event::Browsed(browsing) => self.show(Block::Step(browsing.line())),
            Event::Planned(tasks) => tasks.iter().for_each(|task| self.show(Block::Step(task.line()))),
            Event::Step(text) => self.show(Block::Step(text.into())),
            Event::FileRead(path) => self.show(Block::Step(format!("Read {}", self.short(path)))),
            Event::Difference { path, diff } => {
                self.show(Block::Edit { title: format!("Wrote {}", self.short(path)), diff: diff.into() })
            }
            Event::Patched { changes, failed: false } => {
                let deleted = changes.iter().filter(|(_, change)| *change == Change::Delete);
                deleted.for_each(|(path, _)| self.show(Block::Step(format!("Deleted {}", self.short(path)))));
            }
            Event::CallFailed { .. } if self.refused => self.refused = false,
            Event::CallFailed { tool, reason } => {
                self.show(Block::Warning(format!("{tool}: {}", text::head(reason, 2000))))
            }
            Event::Undoable(count) => {
                self.after_turn.push(Block::Step(format!("{} · /diff · /undo", text::count(count, "change"))));
            }
            Event::Note(text) => self.after_turn.push(Block::Note(text.into())),
            Event::Warning(text) if self.stream.has_begun() => self.after_turn.push(Block::Warning(text.into())),
            Event::Warning(text) => self.show(Block::Warning(text.into())),
            Event::SessionStarted { .. }
            | Event::TurnStarted
            | Event::Replied
            | Event::FileChanged { .. }
            | Event::Patched { .. }
            | Event::TurnFailed(_) => {}
        }
    }

    pub(super) fn set_label(&mut self, label: String) {
        if let Some(activity) = self.activity.as_mut().filter(|_| !self.cancel.is_requested()) {
            activity.label = label;
        }
    }

    fn short(&self, path: &Path) -> String {
        path.strip_prefix(&self.workspace).unwrap_or(path).display().to_string().replace('\n', "\\n")
    }

    fn start_command(&mut self, command: &Command) {
        let is_own = self.activity.as_ref().is_some_and(|activity| activity.label == Self::OWN_COMMAND);
        self.drop_reply();
        self.refused = false;
        self.show(Block::Command { script: command.script.clone(), is_own });
        self.running = Some(Running::new(if is_own || self.reply_was_code { ANSWER_LINES } else { OUTPUT_LINES }));
        self.set_label(if is_own { Self::OWN_COMMAND } else { "Running" }.into());
    }

    /// The label under which the user's own command runs.
    pub const OWN_COMMAND: &str = "Running your command";

    fn attend_to(&mut self, command: &Command, what: &str) {
        self.show(Block::Note(format!("{what} command {}, `{}`", command.number, text::summary(&command.script, 60))));
        self.running = Some(Running::new(OUTPUT_LINES));
        self.set_label("Running".into());
    }

    fn end_command(&mut self, ending: Option<String>) {
        let Some(Running { output, most_lines }) = self.running.take() else { return };
        let part = output.excerpt(KEPT_BYTES);
        let gap = if part.omitted > 0 { format!("\n[{} left out]\n", text::size(part.omitted)) } else { String::new() };
        self.show(Block::Output { text: readable(&[part.head, gap, part.tail].concat()), most_lines, ending });
    }

    fn finish_reply(&mut self, text: &str) {
        let stream = std::mem::take(&mut self.stream);
        self.finished.extend((!stream.has_begun()).then(Row::default));
        self.finished.extend(stream.finish(text, self.width));
        self.transcript.push(Block::Answer(text.into()));
    }

    /// A small model's answer is its command's output, which is neither Markdown nor worth showing twice.
    fn finish_turn(&mut self, answer: &str) {
        let mut this_turn = self.transcript.iter().rev().take_while(|block| !matches!(block, Block::Request(_)));
        let after_output = this_turn.find_map(|block| match block {
            Block::Output { text, most_lines: ANSWER_LINES, ending } if !text.is_empty() => {
                let rest = readable(answer).strip_prefix(text.trim_end())?.trim().to_owned();
                Some(if ending.is_some() { String::new() } else { rest })
            }
            _ => None,
        });
        let Some(rest) = after_output else { return self.finish_reply(answer) };
        self.finished.extend((!rest.is_empty() && !self.stream.has_begun()).then(Row::default));
        self.finished.extend(std::mem::take(&mut self.stream).finish(&rest, self.width));
        self.transcript.push(Block::Answer(answer.into()));
    }

    /// A small model's reply is nothing but the command that is about to be shown.
    pub(super) fn drop_reply(&mut self) {
        self.reply_was_code |= std::mem::take(&mut self.stream).text.trim_start().starts_with("```");
    }

    /// What the user has read of a reply that was cut short stays on the screen.
    pub(super) fn keep_partial_reply(&mut self) {
        self.end_command(None);
        match self.redactor.text(std::mem::take(&mut self.stream.text)) {
            partial if partial.trim().is_empty() => self.stream = Default::default(),
            partial => self.finish_reply(&partial),
        }
    }
}
