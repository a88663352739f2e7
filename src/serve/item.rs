//! One thing that happens in a turn, in the form that every protocol draws it from.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::events::{Change, McpCall};
use crate::agent::transcript::{self, Part};
use crate::error::Result;
use crate::files::patch::format;
use crate::gate::approval::Question;
use crate::home::{self, Home};
use crate::paths::real_path;
use crate::text;

#[derive(Clone)]
pub struct Item {
    pub id: String,
    pub status: Status,
    pub body: Body,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// It waits for an approval.
    Asked,
    Running,
    Done,
    Failed,
    Declined,
}

#[derive(Clone)]
pub enum Body {
    Request(String),
    Message { text: String, is_answer: bool },
    Reasoning(String),
    Command { script: String, cwd: PathBuf, output: String, exit_code: Option<i32> },
    Edits(Vec<Edit>),
    Mcp { call: McpCall, text: String, result: Option<Value> },
    Read(PathBuf),
    Browsed { title: String, query: String, action: Value },
    Compaction,
    Other { title: String, text: String },
}

#[derive(Clone)]
pub struct Edit {
    pub path: PathBuf,
    pub change: Change,
    pub diff: String,
}

impl Status {
    pub fn ended(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }
}

impl Item {
    pub fn new(status: Status, body: Body) -> Self {
        Self { id: uuid::Uuid::now_v7().to_string(), status, body }
    }
}

impl Body {
    pub fn command(script: &str, cwd: &Path) -> Self {
        Self::Command { script: script.into(), cwd: cwd.into(), output: String::new(), exit_code: None }
    }

    /// What a question is about.
    pub fn asked(question: &Question, cwd: &Path) -> Self {
        let argument = |name: &str| question.arguments[name].as_str();
        let resolve = |name: &str| home::resolve(Path::new(name), cwd);
        let diff = || question.preview.as_ref().map_or(&question.subject, |preview| &preview.diff).clone();
        let known = match question.tool.as_str() {
            crate::tools::SHELL => argument("command")
                .filter(|script| question.subject.ends_with(&format!(":\n{script}")))
                .map(|script| Self::command(script, &resolve(argument("workdir").unwrap_or_default()))),
            "write_file" | "edit_file" => argument("path").map(|name| {
                let path = real_path(&resolve(name));
                let change = if path.exists() { Change::Update } else { Change::Add };
                Self::Edits(vec![Edit { path, change, diff: diff() }])
            }),
            "apply_patch" => argument("input").and_then(|patch| format::parse(patch).ok()).map(|sections| {
                // The patch is one text, so it goes with the first file.
                let mut whole = Some(diff());
                let named = sections.iter().flat_map(|section| section.names().map(move |name| (name, &section.edit)));
                let edits = named.map(|(name, edit)| {
                    let change = match edit {
                        format::Edit::Add(_) => Change::Add,
                        format::Edit::Update { .. } => Change::Update,
                        format::Edit::Delete => Change::Delete,
                    };
                    Edit { path: real_path(&resolve(name)), change, diff: whole.take().unwrap_or_default() }
                });
                Self::Edits(edits.collect())
            }),
            _ => None,
        };
        known.unwrap_or_else(|| Self::Other { title: text::summary(&question.subject, 200), text: String::new() })
    }

    /// Whether both are the same call, seen before and after its approval.
    pub fn is_same_call(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Command { script, cwd, .. }, Self::Command { script: other, cwd: there, .. }) => {
                (script, cwd) == (other, there)
            }
            (Self::Edits(ours), Self::Edits(theirs)) => {
                ours.iter().any(|edit| theirs.iter().any(|other| other.path == edit.path))
            }
            _ => false,
        }
    }
}

/// All of a question, with nothing in it that could hide the rest from a person.
pub fn wording(question: &Question) -> String {
    let reasons = question.reasons.iter().map(|reason| format!("\nWhy: {}", reason.replace('\n', "\\n")));
    text::inert(&format!("{}\n{}", text::shorten_blanks(&question.subject), reasons.collect::<String>())).into_owned()
}

/// A recorded conversation, by turn. An item's id is its place in it.
pub fn recorded(home: &Home, id: &str, cwd: &Path) -> Result<Vec<Vec<Item>>> {
    let mut turns: Vec<Vec<Item>> = Vec::new();
    for (place, part) in transcript::read(home, id)?.into_iter().enumerate() {
        let (begins_turn, failed) = (matches!(part, Part::Request(_)), matches!(part, Part::Call { failed: true, .. }));
        let body = match part {
            Part::Request(text) | Part::Steering(text) => Body::Request(text),
            Part::Reply(text) => Body::Message { text, is_answer: false },
            Part::Call { command, is_shell: true, result, .. } => {
                Body::Command { script: command, cwd: cwd.into(), output: result, exit_code: None }
            }
            Part::Call { command, result, .. } => Body::Other { title: command, text: result },
            Part::Edit { path, diff } => Body::Edits(vec![Edit { path: path.into(), change: Change::Update, diff }]),
            Part::Summary(_) => Body::Compaction,
        };
        let item = Item { id: format!("item-{place}"), status: Status::ended(failed), body };
        match turns.last_mut().filter(|_| !begins_turn) {
            Some(turn) => turn.push(item),
            None => turns.push(vec![item]),
        }
    }
    for last in turns.iter_mut().filter_map(|turn| turn.iter_mut().rfind(|it| !matches!(it.body, Body::Compaction))) {
        if let Body::Message { is_answer, .. } = &mut last.body {
            *is_answer = true;
        }
    }
    Ok(turns)
}
