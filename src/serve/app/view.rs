//! Draws a turn as `app-server`'s notifications, and its questions as requests for approval.

use std::rc::Rc;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::shapes;
use crate::agent::Ending;
use crate::gate::Inquiry;
use crate::gate::approval::{Answer, Question};
use crate::model::Usage;
use crate::serve::activity::{Update, View};
use crate::serve::item::{Body, Item};
use crate::serve::rpc::Peer;
use crate::tools::capabilities::{Progress, Task};

pub struct TurnView {
    pub peer: Rc<Peer>,
    pub thread: String,
    pub turn: String,
}

fn now_ms() -> i64 {
    crate::os::nanoseconds(SystemTime::now()) / 1_000_000
}

impl TurnView {
    fn about_turn(&self, mut params: Value) -> Value {
        params["threadId"] = self.thread.as_str().into();
        params["turnId"] = self.turn.as_str().into();
        params
    }

    fn notify(&self, method: &str, params: Value) {
        self.peer.notify(method, self.about_turn(params));
    }

    fn notify_of_item(&self, method: &str, time: &str, item: &Item) {
        if let Some(item) = shapes::item(item) {
            self.notify(method, json!({"item": item, time: now_ms()}));
        }
    }
}

impl View for TurnView {
    fn show(&self, update: Update<'_>) {
        match update {
            Update::Started(item) => self.notify_of_item("item/started", "startedAtMs", item),
            Update::Ended(item) => self.notify_of_item("item/completed", "completedAtMs", item),
            Update::Allowed(_) => {}
            Update::Text(item, more) => {
                self.notify("item/agentMessage/delta", json!({"itemId": item.id, "delta": more}))
            }
            Update::Output(item, more) => {
                self.notify("item/commandExecution/outputDelta", json!({"itemId": item.id, "delta": more}));
            }
            Update::Retrying(text) => self.notify("error", json!({"error": {"message": text}, "willRetry": true})),
            Update::Warning(text) => self.peer.notify("warning", json!({"threadId": self.thread, "message": text})),
            Update::Planned(tasks) => {
                let step = |task: &Task| match task.status {
                    Progress::Begun => json!({"step": task.step, "status": "inProgress"}),
                    status => json!({"step": task.step, "status": status}),
                };
                let plan: Vec<Value> = tasks.iter().map(step).collect();
                self.peer.notify("turn/plan/updated", self.about_turn(json!({"explanation": null, "plan": plan})));
            }
            Update::Measured(measure, before) => {
                let (total, last) =
                    (shapes::usage(measure.usage, Usage::default()), shapes::usage(measure.usage, before));
                let usage = json!({"total": total, "last": last, "modelContextWindow": measure.window});
                self.notify("thread/tokenUsage/updated", json!({"tokenUsage": usage}));
            }
        }
    }

    fn inquiry(&self, questions: &[Inquiry]) -> Option<(&'static str, Value)> {
        let shaped = |(index, it): (usize, &Inquiry)| {
            json!({
                "id": it.key(index), "header": it.header.as_deref().unwrap_or_default(), "question": it.question,
                "isOther": true, "isSecret": false, "options": (!it.options.is_empty()).then_some(&it.options),
            })
        };
        let questions: Vec<Value> = questions.iter().enumerate().map(shaped).collect();
        let params = json!({"itemId": crate::model::Call::new_id(), "questions": questions, "isBlocking": true});
        Some(("item/tool/requestUserInput", self.about_turn(params)))
    }

    fn question(&self, item: &Item, question: &Question) -> (&'static str, Value) {
        let reason = question.reasons.join("; ");
        let mut params = self.about_turn(json!({"itemId": item.id, "startedAtMs": now_ms(), "reason": reason}));
        question.grant.iter().for_each(|grant| params["grant"] = grant.as_str().into());
        match &item.body {
            // The changes came with the item's start.
            Body::Edits(_) => return ("item/fileChange/requestApproval", params),
            Body::Command { script, cwd, .. } => {
                params["command"] = script.as_str().into();
                params["cwd"] = cwd.to_string_lossy().into();
            }
            _ => params["command"] = question.subject.as_str().into(),
        }
        ("item/commandExecution/requestApproval", params)
    }

    fn answer(&self, result: Value) -> Option<Answer> {
        match result["decision"].as_str() {
            Some("accept") => Some(Answer::Once),
            Some("acceptForSession") => Some(Answer::Session),
            Some("cancel") => None,
            _ => Some(Answer::No),
        }
    }

    fn resolved(&self, request: u64, _: bool) {
        self.peer.notify("serverRequest/resolved", json!({"threadId": self.thread, "requestId": request}));
    }

    fn end(&self, ending: Ending) {
        let (status, error) = match ending {
            Ending::Answer(_) => ("completed", None),
            Ending::Interrupted => ("interrupted", None),
            Ending::Failed(error) => ("failed", Some(json!({"message": error.to_string()}))),
        };
        error.iter().for_each(|error| self.notify("error", json!({"error": error, "willRetry": false})));
        let turn = shapes::turn(&self.turn, status, error);
        self.peer.notify("turn/completed", json!({"threadId": self.thread, "turn": turn}));
    }
}
