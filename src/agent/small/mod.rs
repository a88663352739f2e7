//! The harness for small models: a short prompt with examples, and a code block in place of a JSON call.

mod adapt;
mod book;
mod job;
mod layout;
mod need;
mod recipes;
mod score;
mod steps;
mod terms;
mod vet;
mod wording;

use serde_json::{Value, json};

pub use self::job::Job;
pub use self::recipes::Index;
use super::history::History;
use crate::model::{Call, Item, Model, Reply};
use crate::prompts::Prompts;
use crate::tools::{SHELL, code_block};

/// A small model reads slowly and loses its way in long output.
pub const RESULT_BYTES: usize = 1200;

/// Offers Python and JavaScript. A small model does better without the choice, and the engine's grammar has none.
pub fn languages<'a>(model: &Model, prompts: &'a Prompts) -> Option<&'a str> {
    matches!(model, Model::Server(server) if !server.is_small()).then(|| prompts.get("block-languages"))
}

pub fn examples(prompts: &Prompts) -> Vec<Item> {
    let parts: Vec<&str> = prompts.get("small-examples").split("\n---\n").collect();
    parts.as_chunks().0.iter().flat_map(|[request, reply]| [Item::user(*request), Item::assistant(*reply)]).collect()
}

/// The conversation with no calls or results in it, only words. `afresh` leaves out all since the last request.
pub fn plain(history: &History, afresh: bool, prompts: &Prompts) -> Vec<Item> {
    let request = history.items.iter().rposition(|item| matches!(item, Item::User { .. })).filter(|_| afresh);
    let items = request.map_or(&history.items[..], |last| &history.items[..=last]);
    let mut plain = Vec::new();
    for (position, item) in items.iter().enumerate() {
        let examples = history.examples.get(&position).into_iter().flatten();
        plain.extend(examples.flat_map(|[request, reply]| [Item::user(request), Item::assistant(reply)]));
        plain.push(match item {
            Item::User { .. } => item.clone(),
            Item::Assistant(reply) if reply.calls.is_empty() || code_block::script(&reply.text).is_some() => {
                Item::assistant(&reply.text)
            }
            Item::Assistant(reply) => {
                Item::assistant(reply.calls.iter().map(written_out).collect::<Vec<_>>().join("\n"))
            }
            Item::Result { text, failed, .. } => {
                let template = match items.get(position + 1) {
                    Some(Item::User { .. }) => "small-result",
                    _ if *failed => "small-retry",
                    _ => "small-next",
                };
                Item::user(prompts.fill(template, &[("result", text)]))
            }
        });
    }
    plain
}

/// A native call, made by another model earlier in the session.
fn written_out(call: &Call) -> String {
    match serde_json::from_str::<Value>(&call.arguments).unwrap_or_default()["command"].as_str() {
        Some(command) => job::block(command),
        None => format!("{} {}", call.name, call.arguments),
    }
}

/// Gives a reply that holds a code block the `shell` call that it stands for.
pub fn add_call(reply: &mut Reply) {
    let call = |script| Call {
        id: Call::new_id(),
        name: SHELL.into(),
        arguments: json!({"command": script}).to_string(),
        ..Call::default()
    };
    if reply.calls.is_empty() {
        reply.calls.extend(code_block::script(&reply.text).map(call));
    }
}
