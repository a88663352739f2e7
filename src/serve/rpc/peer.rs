//! What can be sent to a client: replies, notifications and questions.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Fault;
use super::lines::Outbox;
use crate::cancel::Cancel;
use crate::front::console;

pub struct Peer {
    pub(super) outbox: Outbox,
    /// Requested once the client has fallen too far behind. Nothing more is queued for it.
    pub(super) overrun: Cancel,
    most_backlog: u64,
    /// Whether messages carry the `jsonrpc` field.
    is_versioned: bool,
    questions: Cell<u64>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
}

/// A request of ours. Once this is dropped, a reply to it is ignored.
pub struct Pending<'a> {
    pub id: u64,
    peer: &'a Peer,
    reply: oneshot::Receiver<Value>,
}

impl Peer {
    pub(super) fn new(outbox: Outbox, most_backlog: u64, is_versioned: bool) -> Self {
        let (overrun, questions, awaited) = Default::default();
        Self { outbox, overrun, most_backlog, is_versioned, questions, awaited }
    }

    pub fn reply(&self, id: &Value, outcome: Result<Value, Fault>) {
        self.send(match outcome {
            Ok(result) => json!({"id": id, "result": result}),
            Err(error) => json!({"id": id, "error": error}),
        });
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn request(&self, method: &str, params: Value) -> Pending<'_> {
        // From 1, since some clients take an id of 0 for none.
        let (id, (sender, reply)) = (self.questions.get() + 1, oneshot::channel());
        self.questions.set(id);
        self.awaited.borrow_mut().insert(id, sender);
        self.send(json!({"id": id, "method": method, "params": params}));
        Pending { id, peer: self, reply }
    }

    pub(super) fn deliver(&self, id: &Value, result: Value) {
        if let Some(waiting) = id.as_u64().and_then(|id| self.awaited.borrow_mut().remove(&id)) {
            let _ = waiting.send(result);
        }
    }

    fn send(&self, mut message: Value) {
        if self.outbox.backlog() > self.most_backlog {
            self.overrun.request();
        }
        if self.overrun.is_requested() {
            return;
        }
        if self.is_versioned {
            message["jsonrpc"] = "2.0".into();
        }
        self.outbox.push(console::escaped_json(&message.to_string()) + "\n");
    }
}

impl Pending<'_> {
    /// Null if the client answered with an error.
    pub async fn result(&mut self) -> Value {
        (&mut self.reply).await.unwrap_or_default()
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.peer.awaited.borrow_mut().remove(&self.id);
    }
}
