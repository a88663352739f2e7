//! Draws events for a person, on standard error. Standard output is kept for the answer.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};

use crate::agent::events::{Change, Event, Listener};
use crate::front::console;
use crate::sandbox::Exit;
use crate::sandbox::output::Output;
use crate::text::{self, Utf8Stream, inert};

/// How much of one command's output is shown as it comes, and then how much of its end.
const LIVE_BYTES: usize = 64 * 1024;
const END_BYTES: usize = 2 * 1024;
const PREVIEW_BYTES: usize = 60;

const PLAIN: &str = "";
const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

pub struct Human {
    color: bool,
    workspace: PathBuf,
    spinner: Option<ProgressBar>,
    /// The line of the reply that is being written.
    preview: String,
    stream: Utf8Stream,
    shown_bytes: usize,
    mid_line: bool,
}

impl Human {
    pub fn new(choice: Option<ColorChoice>) -> Self {
        let wanted = || {
            std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
        };
        let color = match choice.unwrap_or_default() {
            ColorChoice::Auto => io::stderr().is_terminal() && wanted(),
            choice => choice == ColorChoice::Always,
        };
        let stream = Utf8Stream::default();
        Self {
            color,
            workspace: PathBuf::new(),
            spinner: None,
            preview: String::new(),
            stream,
            shown_bytes: 0,
            mid_line: false,
        }
    }

    fn line(&mut self, style: &str, text: &str) {
        let start = if std::mem::take(&mut self.mid_line) { "\n" } else { "" };
        let text = inert(text.trim_end_matches('\n'));
        if self.color && !style.is_empty() {
            console::raw_note(&format!("{start}\x1b[{style}m{text}\x1b[0m\n"));
        } else {
            console::raw_note(&format!("{start}{text}\n"));
        }
    }

    /// Indented, so that output cannot pass for a line of ours.
    fn output(&mut self, text: &str) {
        let mut block = String::new();
        for line in inert(&text.replace("\r\n", "\n")).split_inclusive('\n') {
            block.extend([if self.mid_line { "" } else { "  " }, line]);
            self.mid_line = !line.ends_with('\n');
        }
        console::raw_note(&block);
    }

    fn end_command(&mut self, output: &Output, exit: &Exit) {
        let unseen = output.total().saturating_sub(LIVE_BYTES as u64);
        if unseen > 0 {
            let end = output.excerpt(2 * END_BYTES.min(unseen as usize)).tail;
            self.line(DIM, &format!("  [{} not shown]", text::size(unseen.saturating_sub(end.len() as u64))));
            self.output(&end);
        }
        match exit {
            Exit::Code(0) if self.mid_line => self.output("\n"),
            Exit::Code(0) => {}
            Exit::Code(code) => self.line(RED, &format!("exit {code}")),
            Exit::TimedOut => self.line(RED, "timed out"),
            Exit::Stopped | Exit::Exposed(_) => self.line(DIM, "stopped"),
        }
    }

    fn start_waiting(&mut self) {
        self.preview.clear();
        if io::stderr().is_terminal()
            && let Ok(style) = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")
        {
            let spinner = ProgressBar::new_spinner().with_style(style);
            spinner.enable_steady_tick(Duration::from_millis(120));
            self.spinner = Some(spinner);
        }
    }

    fn preview(&mut self, more: &str) {
        let Some(spinner) = &self.spinner else { return };
        self.preview.push_str(&more.replace(['\n', '\t'], " "));
        self.preview.drain(..self.preview.ceil_char_boundary(self.preview.len().saturating_sub(PREVIEW_BYTES)));
        spinner.set_message(inert(&self.preview).into_owned());
    }

    fn short(&self, path: &Path) -> String {
        path.strip_prefix(&self.workspace).unwrap_or(path).display().to_string().replace('\n', "\\n")
    }
}

impl Listener for Human {
    fn show(&mut self, event: Event<'_>) {
        if let Some(spinner) = self.spinner.take_if(|_| !matches!(event, Event::Writing(_))) {
            spinner.finish_and_clear();
        }
        match event {
            Event::SessionStarted { id, model, policy } => {
                self.workspace.clone_from(&policy.workspace);
                let name = if model.file.is_some() {
                    model.model.rsplit('/').next().unwrap_or_default().into()
                } else {
                    model.author()
                };
                self.line(DIM, &format!("{name} · {} · {} · session {id}", policy.label(), policy.workspace.display()));
            }
            Event::Waiting => self.start_waiting(),
            Event::Writing(more) => self.preview(more),
            Event::Retrying { cause, attempt, of, wait } => {
                self.line(
                    YELLOW,
                    &format!("retry {attempt} of {of} in {:.1} s: {}", wait.as_secs_f64(), cause.message()),
                );
            }
            Event::Reasoning(text) => self.line(DIM, &text::summary(text, 400)),
            Event::Remark(text) => self.line(PLAIN, text.trim()),
            Event::CommandStarted(command) => {
                (self.stream, self.shown_bytes) = (Utf8Stream::default(), 0);
                self.line(BOLD, &format!("$ {}", command.script.trim().replace('\n', "\n> ")));
            }
            Event::CommandRefused { command, .. } => {
                self.line(DIM, &format!("not run: {}", command.script.trim().replace('\n', "\n> ")))
            }
            Event::CommandOutput(bytes) => {
                let fitting = &bytes[..bytes.len().min(LIVE_BYTES - self.shown_bytes)];
                self.shown_bytes += fitting.len();
                let text = self.stream.push(fitting);
                self.output(&text);
            }
            Event::CommandInput { command, chars } => {
                self.shown_bytes = 0;
                let what = if chars.is_empty() { "waiting for".into() } else { format!("typing {chars:?} into") };
                self.line(BOLD, &format!("{what} `{}`", text::summary(&command.script, 60)));
            }
            Event::CommandEnded { output, exit, .. } => self.end_command(output, exit),
            Event::McpStarted(call) => {
                let arguments = crate::text::summary(&call.arguments.to_string(), 200);
                self.line(DIM, &format!("{}.{} {arguments}", call.server, call.tool));
            }
            Event::McpEnded { text, .. } => self.line(DIM, &format!("  {}", crate::text::summary(text, 200))),
            Event::Delegated(_) => {}
            Event::Browsed(browsing) => self.line(DIM, &browsing.line()),
            Event::Planned(tasks) => tasks.iter().for_each(|task| self.line(DIM, &task.line())),
            Event::Step(text) => self.line(DIM, text),
            Event::FileRead(path) => self.line(DIM, &format!("read {}", self.short(path))),
            Event::FileChanged { path, created, failed: false } => {
                self.line(GREEN, &format!("{} {}", if created { "created" } else { "updated" }, self.short(path)));
            }
            Event::Patched { changes, failed } => {
                for (path, change) in changes.iter().filter(|_| !failed) {
                    let verb = match change {
                        Change::Add => "created",
                        Change::Update => "updated",
                        Change::Delete => "deleted",
                    };
                    self.line(GREEN, &format!("{verb} {}", self.short(path)));
                }
            }
            Event::CallFailed { tool, reason } => self.line(RED, &format!("{tool}: {reason}")),
            Event::Note(text) => self.line(GREEN, text),
            Event::Undoable(count) if io::stderr().is_terminal() => {
                self.line(
                    DIM,
                    &format!("{} · see `interpreter diff` and `interpreter undo`", text::count(count, "change")),
                );
            }
            Event::Warning(text) => self.line(YELLOW, &format!("warning: {text}")),
            // Someone who sends the answer to a file still wants to see it.
            Event::TurnCompleted { answer, .. } if io::stderr().is_terminal() => {
                self.line(PLAIN, &if io::stdout().is_terminal() { String::new() } else { format!("\n{answer}") });
            }
            Event::TurnStarted
            | Event::Undoable(_)
            | Event::CommandEnding(_)
            | Event::CommandDetached(_)
            | Event::Difference { .. }
            | Event::Steered(_)
            | Event::Compacted(_)
            | Event::Measured(_)
            | Event::Replied
            | Event::FileChanged { .. }
            | Event::TurnCompleted { .. }
            | Event::TurnFailed(_) => {}
        }
    }
}
