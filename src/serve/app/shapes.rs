//! Threads, turns and items in upstream's shapes.

use std::path::Path;

use serde_json::{Value, json};

use crate::agent::events::Change;
use crate::agent::session::TERMINAL;
use crate::error::Result;
use crate::home::Home;
use crate::ledger::index::Summary;
use crate::model::Usage;
use crate::sandbox::policy::{Mode, Network};
use crate::serve::VERSION;
use crate::serve::conversation::Conversation;
use crate::serve::item::{self, Body, Item, Status};

/// With its number, from 1, this is the id of a turn that is read from the record.
pub const RECORDED_TURN: &str = "turn-";

pub fn thread(session: &Summary, open: Option<&Conversation>, turns: Vec<Value>) -> Value {
    let seconds = |time: &str| humantime::parse_rfc3339(time).map_or(0, crate::os::nanoseconds) / 1_000_000_000;
    let source = match session.source.as_str() {
        TERMINAL => json!("cli"),
        "exec" => json!("exec"),
        "app-server" => json!("appServer"),
        other => json!({"custom": other}),
    };
    let status = match open.map(Conversation::is_busy) {
        None => json!({"type": "notLoaded"}),
        Some(false) => json!({"type": "idle"}),
        Some(true) => json!({"type": "active", "activeFlags": []}),
    };
    json!({
        "id": session.id, "sessionId": session.id, "name": session.name, "preview": session.title,
        "cwd": session.cwd, "model": session.model, "modelProvider": session.provider,
        "createdAt": seconds(&session.started), "updatedAt": seconds(&session.updated),
        "ephemeral": open.is_some_and(|open| open.setting.wishes.ephemeral),
        "source": source, "status": status, "cliVersion": VERSION, "projectId": null, "turns": turns,
    })
}

/// The reply to `thread/start`, `thread/resume` and `thread/fork`.
pub fn opened(open: &Conversation, thread: Value) -> Value {
    let (setting, policy) = (&open.setting, &open.setting.policy);
    let network = policy.network == Network::Open;
    let sandbox = match policy.mode {
        Mode::ReadOnly => json!({"type": "readOnly", "networkAccess": network}),
        Mode::WorkspaceWrite => {
            let roots: Vec<_> = policy.writable().map(|root| root.to_string_lossy()).collect();
            json!({"type": "workspaceWrite", "networkAccess": network, "writableRoots": roots})
        }
        Mode::DangerFullAccess | Mode::Unprotected => json!({"type": "dangerFullAccess"}),
    };
    json!({
        "thread": thread, "cwd": setting.config.cwd.to_string_lossy(), "sandbox": sandbox,
        "model": setting.choice.model, "modelProvider": setting.choice.provider,
        "reasoningEffort": setting.config.settings.model_reasoning_effort,
        "approvalPolicy": setting.approval(), "approvalsReviewer": "user",
    })
}

pub fn recorded_turns(home: &Home, session: &Summary) -> Result<Vec<Value>> {
    let turns = item::recorded(home, &session.id, Path::new(&session.cwd))?.into_iter().zip(1..);
    let describe = |(items, number): (Vec<Item>, u64)| {
        let is_answered = items.iter().any(|item| matches!(item.body, Body::Message { is_answer: true, .. }));
        let status = if is_answered { "completed" } else { "interrupted" };
        let items: Vec<Value> = items.iter().filter_map(self::item).collect();
        json!({"id": format!("{RECORDED_TURN}{number}"), "status": status, "items": items, "error": null})
    };
    Ok(turns.map(describe).collect())
}

/// Its items come one by one.
pub fn turn(id: &str, status: &str, error: Option<Value>) -> Value {
    json!({"id": id, "status": status, "items": [], "error": error})
}

/// `None` for what upstream has no item for.
pub fn item(Item { id, status, body }: &Item) -> Option<Value> {
    let (has_ended, status) = match status {
        Status::Asked | Status::Running => (false, "inProgress"),
        Status::Done => (true, "completed"),
        Status::Failed => (true, "failed"),
        Status::Declined => (true, "declined"),
    };
    Some(match body {
        Body::Request(text) => json!({"type": "userMessage", "id": id, "content": [{"type": "text", "text": text}]}),
        Body::Message { text, is_answer } => {
            let phase = has_ended.then_some(if *is_answer { "final_answer" } else { "commentary" });
            json!({"type": "agentMessage", "id": id, "text": text, "phase": phase})
        }
        Body::Reasoning(text) => json!({"type": "reasoning", "id": id, "summary": [text], "content": []}),
        Body::Command { script, cwd, output, exit_code } => json!({
            "type": "commandExecution", "id": id, "status": status, "command": script, "cwd": cwd.to_string_lossy(),
            "commandActions": [{"type": "unknown", "command": script}],
            "aggregatedOutput": has_ended.then_some(output), "exitCode": exit_code,
        }),
        Body::Edits(edits) => {
            let changes = edits.iter().map(|edit| {
                let kind = match edit.change {
                    Change::Add => "add",
                    Change::Update => "update",
                    Change::Delete => "delete",
                };
                json!({"path": edit.path.to_string_lossy(), "kind": {"type": kind}, "diff": edit.diff})
            });
            json!({"type": "fileChange", "id": id, "status": status, "changes": changes.collect::<Value>()})
        }
        Body::Mcp { call, text, result } => {
            let content = result.as_ref().and_then(|result| result.get("content")).filter(|it| it.is_array());
            let content = content.cloned().unwrap_or_else(|| json!([{"type": "text", "text": text}]));
            let structured = result.as_ref().and_then(|result| result.get("structuredContent"));
            let has_result = result.is_some() || status == "completed";
            json!({
                "type": "mcpToolCall", "id": id, "status": status,
                "server": call.server, "tool": call.tool, "arguments": call.arguments,
                "result": has_result.then(|| json!({"content": content, "structuredContent": structured})),
                "error": (has_ended && !has_result).then(|| json!({"message": text})),
            })
        }
        Body::Compaction => json!({"type": "contextCompaction", "id": id}),
        Body::Browsed { query, action, .. } => json!({"type": "webSearch", "id": id, "query": query, "action": action}),
        Body::Read(_) | Body::Other { .. } => return None,
    })
}

/// What has been used since `before`.
pub fn usage(now: Usage, before: Usage) -> Value {
    let since = |count: fn(Usage) -> u64| count(now).saturating_sub(count(before));
    let (input, output) = (since(|it| it.input_tokens), since(|it| it.output_tokens));
    json!({
        "inputTokens": input, "cachedInputTokens": since(|it| it.cached_input_tokens),
        "outputTokens": output, "reasoningOutputTokens": since(|it| it.reasoning_output_tokens),
        "totalTokens": input.saturating_add(output),
    })
}
