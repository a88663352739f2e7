//! Draws events as JSON lines, in upstream's `exec --json` format.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::agent::events::{self, Command, Delegation, Event, Listener, McpCall};
use crate::cancel::Cancel;
use crate::error::{Context, Error, Result};
use crate::front::console;
use crate::model::Usage;
use crate::sandbox::Exit;
use crate::tools::capabilities::Progress;

const OUTPUT_BYTES: usize = 1 << 20;
/// What `timeout` and a shell would report.
const TIMED_OUT_CODE: i32 = 124;

/// One line of `exec --json`.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type")]
pub enum Line<'a> {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: &'a str },
    #[serde(rename = "turn.started")]
    TurnStarted,
    #[serde(rename = "item.started")]
    ItemStarted { item: Item<'a> },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Item<'a> },
    /// `usage` is the session's total.
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Usage },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: Problem<'a> },
    /// A failure, or a retry.
    #[serde(rename = "error")]
    Error { message: &'a str },
}

#[derive(Serialize, JsonSchema)]
pub struct Problem<'a> {
    message: &'a str,
}

#[derive(Serialize, JsonSchema)]
pub struct Item<'a> {
    id: String,
    #[serde(flatten)]
    content: Content<'a>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    AgentMessage {
        text: &'a str,
    },
    Reasoning {
        text: &'a str,
    },
    CommandExecution {
        command: String,
        aggregated_output: &'a str,
        exit_code: Option<i32>,
        status: Status,
    },
    FileChange {
        changes: Vec<Change>,
        status: Status,
    },
    McpToolCall {
        #[serde(flatten)]
        call: &'a McpCall,
        result: Option<McpResult<'a>>,
        error: Option<Problem<'a>>,
        status: Status,
    },
    CollabToolCall {
        #[serde(flatten)]
        delegation: &'a Delegation,
        status: Status,
    },
    /// A warning. The turn goes on.
    Error {
        message: &'a str,
    },
    WebSearch {
        query: &'a str,
        action: serde_json::Value,
    },
    /// The whole plan, each time that it changes.
    TodoList {
        items: Vec<Todo<'a>>,
    },
}

#[derive(Serialize, JsonSchema)]
struct Todo<'a> {
    text: &'a str,
    completed: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    InProgress,
    Completed,
    Failed,
    Declined,
}

#[derive(Serialize, JsonSchema)]
struct McpResult<'a> {
    content: Value,
    structured_content: Option<&'a Value>,
}

#[derive(Serialize, JsonSchema)]
struct Change {
    path: String,
    /// `add`, `update` or `delete`.
    kind: &'static str,
}

pub struct JsonLines {
    items: u64,
    /// The item of each command that has started and not ended.
    running: HashMap<u32, String>,
    /// And of the latest call to an MCP server.
    calling: String,
    cancel: Cancel,
    failure: Option<io::Error>,
}

impl JsonLines {
    pub fn new(cancel: Cancel) -> Self {
        Self { items: 0, running: HashMap::new(), calling: String::new(), cancel, failure: None }
    }

    pub fn error(&mut self, error: &Error) {
        self.emit(Line::Error { message: &error.to_string() });
    }

    pub fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err).context("cannot write to standard output")
    }

    fn emit(&mut self, line: Line<'_>) {
        // With nobody reading, the run must not go on unseen.
        if let Err(cause) = writeln!(io::stdout(), "{}", console::escaped_json(&json!(line).to_string())) {
            self.failure = Some(cause);
            self.cancel.request();
        }
    }

    fn new_id(&mut self) -> String {
        self.items += 1;
        format!("item_{}", self.items - 1)
    }

    fn completed(&mut self, content: Content<'_>) {
        let id = self.new_id();
        self.emit(Line::ItemCompleted { item: Item { id, content } });
    }

    fn file_change(&mut self, changes: &[(PathBuf, events::Change)], failed: bool) {
        let kind = |change| match change {
            events::Change::Add => "add",
            events::Change::Update => "update",
            events::Change::Delete => "delete",
        };
        let changes =
            changes.iter().map(|(path, change)| Change { path: path.to_string_lossy().into(), kind: kind(*change) });
        let status = if failed { Status::Failed } else { Status::Completed };
        self.completed(Content::FileChange { changes: changes.collect(), status });
    }

    fn start_command(&mut self, command: &Command) -> String {
        let id = self.new_id();
        self.emit(Line::ItemStarted { item: execution(id.clone(), command, "", None, Status::InProgress) });
        id
    }
}

fn execution<'a>(id: String, command: &Command, output: &'a str, exit_code: Option<i32>, status: Status) -> Item<'a> {
    let command = shlex::try_join(command.argv.iter().map(String::as_str)).unwrap_or_else(|_| command.argv.join(" "));
    Item { id, content: Content::CommandExecution { command, aggregated_output: output, exit_code, status } }
}

impl Listener for JsonLines {
    fn show(&mut self, event: Event<'_>) {
        match event {
            Event::SessionStarted { id, .. } => self.emit(Line::ThreadStarted { thread_id: id }),
            Event::TurnStarted => self.emit(Line::TurnStarted),
            Event::Retrying { cause, attempt, of, .. } => {
                self.emit(Line::Error { message: &format!("Reconnecting... {attempt}/{of} ({})", cause.message()) });
            }
            Event::Reasoning(text) => self.completed(Content::Reasoning { text }),
            Event::Remark(text) => self.completed(Content::AgentMessage { text }),
            Event::CommandStarted(command) => {
                let id = self.start_command(command);
                self.running.insert(command.number, id);
            }
            Event::CommandRefused { command, reason } => {
                let id = self.start_command(command);
                self.emit(Line::ItemCompleted { item: execution(id, command, reason, None, Status::Declined) });
            }
            Event::CommandEnded { command, output, exit } => {
                let (code, status) = match exit {
                    Exit::Code(0) => (Some(0), Status::Completed),
                    Exit::Code(code) => (Some(*code), Status::Failed),
                    Exit::TimedOut => (Some(TIMED_OUT_CODE), Status::Failed),
                    Exit::Stopped | Exit::Exposed(_) => (None, Status::Failed),
                };
                let part = output.excerpt(OUTPUT_BYTES);
                let gap = if part.omitted > 0 {
                    format!("\n[... {} bytes omitted ...]\n", part.omitted)
                } else {
                    String::new()
                };
                let id = self.running.remove(&command.number).unwrap_or_else(|| self.new_id());
                let output = [part.head, gap, part.tail].concat();
                self.emit(Line::ItemCompleted { item: execution(id, command, &output, code, status) });
            }
            Event::FileChanged { path, created, failed } => {
                let change = if created { events::Change::Add } else { events::Change::Update };
                self.file_change(&[(path.into(), change)], failed);
            }
            Event::Patched { changes, failed } => self.file_change(changes, failed),
            Event::McpStarted(call) => {
                let content = Content::McpToolCall { call, result: None, error: None, status: Status::InProgress };
                self.calling = self.new_id();
                self.emit(Line::ItemStarted { item: Item { id: self.calling.clone(), content } });
            }
            Event::McpEnded { call, text, result, failed } => {
                let content = result.and_then(|it| it.get("content").cloned());
                let content = content.unwrap_or_else(|| json!([{"type": "text", "text": text}]));
                let structured_content = result.and_then(|it| it.get("structuredContent"));
                let result = (result.is_some() || !failed).then_some(McpResult { content, structured_content });
                let error = result.is_none().then_some(Problem { message: text });
                let status = if failed { Status::Failed } else { Status::Completed };
                let content = Content::McpToolCall { call, result, error, status };
                self.emit(Line::ItemCompleted { item: Item { id: self.calling.clone(), content } });
            }
            Event::Delegated(delegation) => {
                self.completed(Content::CollabToolCall { delegation, status: Status::Completed })
            }
            Event::Browsed(browsing) => {
                self.completed(Content::WebSearch { query: browsing.subject(), action: browsing.action("open_page") })
            }
            Event::Planned(tasks) => {
                let items =
                    tasks.iter().map(|task| Todo { text: &task.step, completed: task.status == Progress::Completed });
                self.completed(Content::TodoList { items: items.collect() });
            }
            Event::Note(text) => crate::front::console::note(text),
            Event::Warning(message) => self.completed(Content::Error { message }),
            Event::TurnCompleted { answer, usage } => {
                self.completed(Content::AgentMessage { text: answer });
                self.emit(Line::TurnCompleted { usage });
            }
            Event::TurnFailed(error) => {
                self.error(error);
                self.emit(Line::TurnFailed { error: Problem { message: &error.to_string() } });
            }
            Event::Waiting
            | Event::Step(_)
            | Event::Undoable(_)
            | Event::Replied
            | Event::Writing(_)
            | Event::CommandOutput(_)
            | Event::CommandInput { .. }
            | Event::CommandEnding(_)
            | Event::CommandDetached(_)
            | Event::Difference { .. }
            | Event::Steered(_)
            | Event::Compacted(_)
            | Event::Measured(_)
            | Event::FileRead(_)
            | Event::CallFailed { .. } => {}
        }
    }
}
