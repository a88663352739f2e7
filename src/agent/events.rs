//! What the loop reports as it goes. Front ends only draw these.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use crate::error::Error;
use crate::model::Usage;
use crate::model::choice::Choice;
use crate::sandbox::Exit;
use crate::sandbox::output::Output;
use crate::sandbox::policy::Policy;
use crate::tools::capabilities::Task;

pub enum Event<'a> {
    SessionStarted {
        id: &'a str,
        model: &'a Choice,
        policy: &'a Policy,
    },
    TurnStarted,
    /// The model is loading or at work. Any later event but `Writing` ends the wait.
    Waiting,
    /// More of a reply that may yet be retried, so it is not final.
    Writing(&'a str),
    Replied,
    Retrying {
        cause: &'a Error,
        attempt: u32,
        of: u32,
        wait: Duration,
    },
    Reasoning(&'a str),
    /// What the model says on its way to the answer.
    Remark(&'a str),
    CommandStarted(&'a Command),
    CommandOutput(&'a [u8]),
    CommandInput {
        command: &'a Command,
        chars: &'a str,
    },
    CommandRefused {
        command: &'a Command,
        reason: &'a str,
    },
    CommandEnded {
        command: &'a Command,
        output: &'a Output,
        exit: &'a Exit,
    },
    /// A background command is being ended. Its last output follows.
    CommandEnding(&'a Command),
    /// It goes on running, and the turn goes on without it.
    CommandDetached(&'a Command),
    /// What an edit changed. The event that names the edit follows.
    Difference {
        path: &'a Path,
        diff: &'a str,
    },
    /// What the user said in the middle of the turn has joined the conversation.
    Steered(&'a str),
    /// This summary now stands for the conversation so far.
    Compacted(&'a str),
    Measured(Measure),
    FileRead(&'a Path),
    FileChanged {
        path: &'a Path,
        created: bool,
        failed: bool,
    },
    /// If it failed, these are the changes that it would have made.
    Patched {
        changes: &'a [(PathBuf, Change)],
        failed: bool,
    },
    McpStarted(&'a McpCall),
    /// `text` is what the model is told. `result` is the server's own, masked, if it gave one of a size to pass on.
    McpEnded {
        call: &'a McpCall,
        text: &'a str,
        result: Option<&'a Value>,
        failed: bool,
    },
    Browsed(Browsing<'a>),
    /// The model's whole plan, each time that it changes.
    Planned(&'a [Task]),
    /// A subagent was started, told something, waited for or closed.
    Delegated(&'a Delegation),
    /// What a subagent is doing, in a line.
    Step(&'a str),
    /// A call that went back to the model as an error.
    CallFailed {
        tool: &'a str,
        reason: &'a str,
    },
    /// The turn has changed this many files and folders.
    Undoable(usize),
    /// News that is no cause for concern.
    Note(&'a str),
    Warning(&'a str),
    /// `usage` is the session's total.
    TurnCompleted {
        answer: &'a str,
        usage: Usage,
    },
    TurnFailed(&'a Error),
}

/// How large the conversation is, and what it has cost.
#[derive(Clone, Copy, Default)]
pub struct Measure {
    pub tokens: u64,
    pub window: Option<u64>,
    /// The session's total.
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Add,
    Update,
    Delete,
}

pub struct Command {
    /// Counts up through a run. It is also a background command's `session_id`.
    pub number: u32,
    pub script: String,
    pub argv: Vec<String>,
    pub cwd: PathBuf,
}

/// A request to an MCP server on the model's behalf.
#[derive(Clone, serde::Serialize, schemars::JsonSchema)]
pub struct McpCall {
    pub server: String,
    /// The server's own name for it, or one of our three for resources.
    pub tool: String,
    pub arguments: Value,
}

/// In the shape of upstream's `collab_tool_call`.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Delegation {
    /// `spawn_agent`, `send_input`, `wait`, `close_agent` or `resume_agent`.
    pub tool: &'static str,
    pub sender_thread_id: String,
    pub receiver_thread_ids: Vec<String>,
    pub prompt: Option<String>,
    pub agents_states: std::collections::BTreeMap<String, AgentState>,
}

#[derive(Clone, serde::Serialize, schemars::JsonSchema)]
pub struct AgentState {
    /// `running`, `interrupted`, `completed`, `errored` or `shutdown`.
    pub status: &'static str,
    /// Its answer, or what went wrong.
    pub message: Option<String>,
}

pub trait Listener {
    fn show(&mut self, event: Event<'_>);
}

#[derive(Debug, Clone, Copy)]
pub enum Browsing<'a> {
    Search(&'a str),
    Page(&'a str),
}

impl<'a> Browsing<'a> {
    pub fn line(self) -> String {
        match self {
            Self::Search(query) => format!("searched for {query}"),
            Self::Page(url) => format!("fetched {url}"),
        }
    }

    pub fn subject(self) -> &'a str {
        let (Self::Search(subject) | Self::Page(subject)) = self;
        subject
    }

    /// In upstream's shape. Its two protocols spell the opening of a page differently.
    pub fn action(self, open_page: &str) -> Value {
        match self {
            Self::Search(query) => serde_json::json!({"type": "search", "query": query}),
            Self::Page(url) => serde_json::json!({"type": open_page, "url": url}),
        }
    }
}
