//! Draws items as `session/update`, and questions as `session/request_permission`.

use std::rc::Rc;

use agent_client_protocol_schema::v1::{self as acp, SessionUpdate};
use serde_json::{Value, json};

use crate::agent::Ending;
use crate::gate::approval::{Answer, Question};
use crate::serve::activity::{Update, View};
use crate::serve::item::{self, Body, Item, Status};
use crate::serve::rpc::Peer;
use crate::text;
use crate::tools::capabilities::{Progress, Task};

/// Nothing that an editor answers is saved as a rule.
const CHOICES: [(&str, &str, acp::PermissionOptionKind, Answer); 3] = [
    ("allow-once", "Allow once", acp::PermissionOptionKind::AllowOnce, Answer::Once),
    ("allow-always", "Allow for this session", acp::PermissionOptionKind::AllowAlways, Answer::Session),
    ("reject", "Reject", acp::PermissionOptionKind::RejectOnce, Answer::No),
];

pub struct Drawer {
    pub peer: Rc<Peer>,
    pub session: String,
    pub takes_notices: bool,
}

pub struct TurnView {
    pub drawer: Drawer,
    /// The id of the `session/prompt` that the turn's end answers.
    pub request: Value,
}

impl Drawer {
    pub fn replay(&self, item: &Item) {
        match &item.body {
            Body::Request(text) => self.send(SessionUpdate::UserMessageChunk(chunk(item, text))),
            Body::Message { text, .. } => self.send(SessionUpdate::AgentMessageChunk(chunk(item, text))),
            _ => tool_call(item).into_iter().for_each(|call| self.send(SessionUpdate::ToolCall(call))),
        }
    }

    fn send(&self, update: SessionUpdate) {
        self.peer.notify("session/update", acp::SessionNotification::new(self.session.clone(), update));
    }

    /// Failing notices it goes among the thoughts, where it is not taken for part of the answer.
    fn warn(&self, text: &str) {
        self.send(match self.takes_notices {
            true => SessionUpdate::Notice(acp::Notice::new(acp::NoticeSeverity::Warning, text)),
            false => SessionUpdate::AgentThoughtChunk(acp::ContentChunk::new(format!("Note: {text}\n\n").into())),
        });
    }
}

impl View for TurnView {
    fn show(&self, update: Update<'_>) {
        let drawer = &self.drawer;
        let update = match update {
            Update::Started(item @ Item { body: Body::Reasoning(text), .. }) => {
                Some(SessionUpdate::AgentThoughtChunk(chunk(item, text)))
            }
            Update::Started(item) => tool_call(item).map(SessionUpdate::ToolCall),
            Update::Allowed(item) | Update::Ended(item) => {
                tool_call(item).map(|call| SessionUpdate::ToolCallUpdate(call.into()))
            }
            Update::Text(item, more) => Some(SessionUpdate::AgentMessageChunk(chunk(item, more))),
            // A call's content can only be replaced whole, so its output comes at its end.
            Update::Output(..) => None,
            Update::Retrying(text) | Update::Warning(text) => return drawer.warn(text),
            Update::Planned(tasks) => Some(SessionUpdate::Plan(acp::Plan::new(tasks.iter().map(plan_entry).collect()))),
            Update::Measured(measure, _) => {
                measure.window.map(|window| SessionUpdate::UsageUpdate(acp::UsageUpdate::new(measure.tokens, window)))
            }
        };
        update.into_iter().for_each(|update| drawer.send(update));
    }

    fn question(&self, item: &Item, question: &Question) -> (&'static str, Value) {
        let diff = question.preview.as_ref().map(|preview| fenced("diff", &text::inert(&preview.diff)));
        let call = tool_call(item).unwrap_or_else(|| acp::ToolCall::new(item.id.clone(), &question.tool));
        let call = call.content([fenced("", &item::wording(question))].into_iter().chain(diff).collect());
        let options = CHOICES.map(|(id, name, kind, _)| acp::PermissionOption::new(id, name, kind));
        let call = call.raw_input(question.arguments.clone()).into();
        let request = acp::RequestPermissionRequest::new(self.drawer.session.clone(), call, options.into());
        ("session/request_permission", json!(request))
    }

    fn answer(&self, result: Value) -> Option<Answer> {
        match serde_json::from_value(result).map(|response: acp::RequestPermissionResponse| response.outcome) {
            Ok(acp::RequestPermissionOutcome::Cancelled) => None,
            Ok(acp::RequestPermissionOutcome::Selected(selected)) => {
                let chosen = CHOICES.into_iter().find(|(id, ..)| **id == *selected.option_id.0);
                Some(chosen.map_or(Answer::No, |(.., answer)| answer))
            }
            _ => Some(Answer::No),
        }
    }

    fn end(&self, ending: Ending) {
        let reason = match ending {
            Ending::Answer(_) => Ok(acp::StopReason::EndTurn),
            Ending::Interrupted => Ok(acp::StopReason::Cancelled),
            Ending::Failed(error) => Err(error.into()),
        };
        self.drawer.peer.reply(&self.request, reason.map(|reason| json!(acp::PromptResponse::new(reason))));
    }
}

fn chunk(item: &Item, text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into()).message_id(acp::MessageId::new(item.id.clone()))
}

/// Editors draw Markdown, which the text must not be able to break out into.
fn fenced(language: &str, text: &str) -> acp::ToolCallContent {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n')).into()
}

/// `None` for what is said rather than done.
fn tool_call(item: &Item) -> Option<acp::ToolCall> {
    let call = |kind, title: &str| acp::ToolCall::new(item.id.clone(), text::inert(title)).kind(kind);
    let shown = |text: &str| (!text.is_empty()).then(|| fenced("", text)).into_iter().collect();
    let call = match &item.body {
        Body::Request(_) | Body::Message { .. } | Body::Reasoning(_) => return None,
        Body::Command { script, output, exit_code, .. } => call(acp::ToolKind::Execute, &text::shorten_blanks(script))
            .raw_input(json!({"command": script}))
            .raw_output(exit_code.map(|code| json!({"exit_code": code})))
            .content(shown(output)),
        Body::Edits(edits) => {
            let names: Vec<_> = edits.iter().map(|edit| edit.path.to_string_lossy()).collect();
            let diffs = edits.iter().filter(|edit| !edit.diff.is_empty()).map(|edit| fenced("diff", &edit.diff));
            call(acp::ToolKind::Edit, &format!("Edit {}", names.join(", ")))
                .locations(edits.iter().map(|edit| acp::ToolCallLocation::new(&edit.path)).collect())
                .content(diffs.collect())
        }
        Body::Read(path) => call(acp::ToolKind::Read, &format!("Read {}", path.display()))
            .locations(vec![acp::ToolCallLocation::new(path)]),
        Body::Mcp { call: mcp, text, .. } => call(acp::ToolKind::Other, &format!("{}.{}", mcp.server, mcp.tool))
            .raw_input(mcp.arguments.clone())
            .content(shown(text)),
        Body::Compaction => call(acp::ToolKind::Think, "Summarise the conversation"),
        Body::Browsed { title, .. } => call(acp::ToolKind::Fetch, title),
        Body::Other { title, text } => call(acp::ToolKind::Other, title).content(shown(text)),
    };
    Some(call.status(match item.status {
        Status::Asked => acp::ToolCallStatus::Pending,
        Status::Running => acp::ToolCallStatus::InProgress,
        Status::Done => acp::ToolCallStatus::Completed,
        Status::Failed | Status::Declined => acp::ToolCallStatus::Failed,
    }))
}

fn plan_entry(task: &Task) -> acp::PlanEntry {
    let status = match task.status {
        Progress::Pending => acp::PlanEntryStatus::Pending,
        Progress::Begun => acp::PlanEntryStatus::InProgress,
        Progress::Completed => acp::PlanEntryStatus::Completed,
    };
    acp::PlanEntry::new(&task.step, acp::PlanEntryPriority::Medium, status)
}
