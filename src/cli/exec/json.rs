//! Draws events as JSON lines, in upstream's `exec --json` format.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::agent::events::{Command, Event, Listener};
use crate::cancel::Cancel;
use crate::cli::console;
use crate::error::{Context, Error, Result};
use crate::sandbox::Exit;

const OUTPUT_BYTES: usize = 1 << 20;
/// What `timeout` and a shell would report.
const TIMED_OUT_CODE: i32 = 124;

pub struct JsonLines {
    items: u64,
    /// The item of each command that has started and not ended.
    running: HashMap<u32, String>,
    cancel: Cancel,
    failure: Option<io::Error>,
}

impl JsonLines {
    pub fn new(cancel: Cancel) -> Self {
        Self { items: 0, running: HashMap::new(), cancel, failure: None }
    }

    pub fn error(&mut self, error: &Error) {
        self.emit(&json!({"type": "error", "message": error.to_string()}));
    }

    pub fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err).context("cannot write to standard output")
    }

    fn emit(&mut self, event: &Value) {
        // With nobody reading, the run must not go on unseen.
        if let Err(cause) = writeln!(io::stdout(), "{}", console::escaped_json(&event.to_string())) {
            self.failure = Some(cause);
            self.cancel.request();
        }
    }

    fn new_id(&mut self) -> String {
        self.items += 1;
        format!("item_{}", self.items - 1)
    }

    fn item(&mut self, phase: &str, id: String, fields: Value) {
        let mut item = json!({"id": id});
        if let (Value::Object(item), Value::Object(fields)) = (&mut item, fields) {
            item.extend(fields);
        }
        self.emit(&json!({"type": phase, "item": item}));
    }

    fn completed(&mut self, fields: Value) {
        let id = self.new_id();
        self.item("item.completed", id, fields);
    }
}

fn execution(command: &Command, output: &str, exit_code: Option<i32>, status: &str) -> Value {
    let line = shlex::try_join(command.argv.iter().map(String::as_str)).unwrap_or_else(|_| command.argv.join(" "));
    json!({"type": "command_execution", "command": line, "aggregated_output": output, "exit_code": exit_code, "status": status})
}

impl Listener for JsonLines {
    fn show(&mut self, event: Event<'_>) {
        match event {
            Event::SessionStarted { id, .. } => self.emit(&json!({"type": "thread.started", "thread_id": id})),
            Event::TurnStarted => self.emit(&json!({"type": "turn.started"})),
            Event::Retrying { cause, attempt, of, .. } => {
                self.emit(&json!({"type": "error", "message": format!("Reconnecting... {attempt}/{of} ({})", cause.message())}));
            }
            Event::Reasoning(text) => self.completed(json!({"type": "reasoning", "text": text})),
            Event::Remark(text) => self.completed(json!({"type": "agent_message", "text": text})),
            Event::CommandStarted(command) => {
                let id = self.new_id();
                self.running.insert(command.number, id.clone());
                self.item("item.started", id, execution(command, "", None, "in_progress"));
            }
            Event::CommandRefused { command, reason } => {
                let id = self.new_id();
                self.item("item.started", id.clone(), execution(command, "", None, "in_progress"));
                self.item("item.completed", id, execution(command, reason, None, "declined"));
            }
            Event::CommandEnded { command, output, exit } => {
                let (code, status) = match exit {
                    Exit::Code(0) => (Some(0), "completed"),
                    Exit::Code(code) => (Some(*code), "failed"),
                    Exit::TimedOut => (Some(TIMED_OUT_CODE), "failed"),
                    Exit::Stopped | Exit::Exposed(_) => (None, "failed"),
                };
                let part = output.excerpt(OUTPUT_BYTES);
                let gap = if part.omitted > 0 {
                    format!("\n[... {} bytes omitted ...]\n", part.omitted)
                } else {
                    String::new()
                };
                let id = self.running.remove(&command.number).unwrap_or_else(|| self.new_id());
                self.item(
                    "item.completed",
                    id,
                    execution(command, &[part.head, gap, part.tail].concat(), code, status),
                );
            }
            Event::FileChanged { path, created, failed } => {
                let change = json!({"path": path.to_string_lossy(), "kind": if created { "add" } else { "update" }});
                self.completed(json!({"type": "file_change", "changes": [change], "status": if failed { "failed" } else { "completed" }}));
            }
            Event::Warning(message) => self.completed(json!({"type": "error", "message": message})),
            Event::TurnCompleted { answer, usage } => {
                self.completed(json!({"type": "agent_message", "text": answer}));
                self.emit(&json!({"type": "turn.completed", "usage": usage}));
            }
            Event::TurnFailed(error) => {
                self.error(error);
                self.emit(&json!({"type": "turn.failed", "error": {"message": error.to_string()}}));
            }
            Event::Waiting
            | Event::Replied
            | Event::Writing(_)
            | Event::CommandOutput(_)
            | Event::CommandInput { .. }
            | Event::FileRead(_)
            | Event::CallFailed { .. } => {}
        }
    }
}
