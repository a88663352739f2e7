//! A model's streamed reply, on each wire.

use std::cell::OnceCell;

use crate::ledger::Kind;
use crate::model::choice::Choice;
use crate::model::{Model, Reply};
use crate::prompts::Prompts;

thread_local!(static MODEL: OnceCell<Model> = const { OnceCell::new() });

/// Nothing is ever sent to its address.
fn model(wire: &str) -> Model {
    let config =
        super::config(&format!("[model_providers.p]\nbase_url = 'http://127.0.0.1:9/v1'\nwire_api = '{wire}'"));
    let choice = Choice { provider: "p".into(), model: "m".into(), file: None };
    Model::new(&config, &choice, &Prompts::built_in().unwrap()).unwrap()
}

/// Ids that we made up differ from one reading to the next.
fn comparable(reply: &Reply) -> String {
    let mut reply = reply.clone();
    reply.calls.iter_mut().filter(|call| call.id.starts_with("call_")).for_each(|call| call.id.clear());
    format!("{reply:?}")
}

pub fn check(wire: &str, input: &[u8]) {
    MODEL.with(|cell| {
        let Model::Server(server) = cell.get_or_init(|| model(wire)) else { unreachable!() };
        let [whole, split] = [input.len() + 1, 1 + input.len() % 23].map(|size| server.read_chunks(input.chunks(size)));
        assert_eq!(whole.as_ref().map(comparable), split.as_ref().map(comparable), "chunks changed the reply");
        let Some(reply) = whole else { return };
        let ids: std::collections::HashSet<_> = reply.calls.iter().map(|call| call.id.as_str()).collect();
        assert!(ids.len() == reply.calls.len() && !ids.contains(""), "each call needs an id of its own");
        super::assert_recordable(Kind::Reply, serde_json::to_value(&reply).unwrap());
        serde_json::from_str::<serde::de::IgnoredAny>(&server.replay(reply)).unwrap();
    });
}
