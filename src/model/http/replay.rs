//! Fits a stored conversation to the server that is about to read it, whoever wrote it.
//! An item depends only on those before it, so a request still grows only at its end.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::Options;
use crate::config::settings::{Quirk, WireApi};
use crate::digest;
use crate::model::{Item, Prompt, Reply};

const SHORT_ID: usize = 9;
/// The least that any wire allows.
const LONGEST_ID: usize = 40;

/// `ids` holds those of the items that came before `prompt`'s.
pub fn items(options: &Options, prompt: Prompt<'_>, ids: &mut Ids) -> Vec<Item> {
    let opening = Some(prompt.system).filter(|system| options.has(Quirk::NoSystemRole) && !system.is_empty());
    let mut items: Vec<Item> = opening.map(Item::user).into_iter().collect();
    for item in prompt.items {
        match item {
            Item::User { text, images } if text.trim().is_empty() && images.is_empty() => {}
            Item::User { .. } => {
                // Strict chat templates let only the assistant speak after a result.
                let after_result = matches!(items.last(), Some(Item::Result { .. }));
                if after_result && options.wire == WireApi::Chat && !options.bridge.is_empty() {
                    items.push(Item::assistant(&options.bridge));
                }
                items.push(item.clone());
            }
            Item::Assistant(reply) if reply.calls.is_empty() && reply.text.trim().is_empty() => {}
            Item::Assistant(reply) => {
                let mut reply = fit(options, reply.clone(), ids);
                if let Some(Item::Assistant(earlier)) = items.pop_if(|last| matches!(last, Item::Assistant(_))) {
                    reply.text = format!("{}\n\n{}", earlier.text, reply.text);
                }
                items.push(Item::Assistant(reply));
            }
            Item::Result { call_id, text, failed } => {
                let call_id = ids.sent_as.get(call_id).unwrap_or(call_id).clone();
                items.push(Item::Result { call_id, text: text.clone(), failed: *failed });
            }
        }
    }
    items
}

#[derive(Default)]
pub struct Ids {
    sent_as: HashMap<String, String>,
    used: HashSet<String>,
}

fn fit(options: &Options, mut reply: Reply, ids: &mut Ids) -> Reply {
    let own = reply.author == options.author;
    if !own || options.has(Quirk::NoReasoningReplay) {
        reply.sealed_reasoning.clear();
        reply.calls.iter_mut().for_each(|call| call.extra = Value::Null);
    }
    for call in &mut reply.calls {
        let plain = |others: &[u8]| call.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte));
        let fits = match options.has(Quirk::ShortCallIds) {
            true => call.id.len() == SHORT_ID && plain(b""),
            // A server's own ids may mean something to it.
            false => (own && options.wire != WireApi::Messages) || (call.id.len() <= LONGEST_ID && plain(b"_-")),
        };
        // Some servers number each reply's calls afresh, and others refuse an id that comes twice.
        let mut sent = call.id.clone();
        if !fits || ids.used.contains(&sent) {
            sent = digest::of(format!("{} {sent}", ids.used.len()).as_bytes()).chars().take(SHORT_ID).collect();
        }
        ids.used.insert(sent.clone());
        ids.sent_as.insert(std::mem::replace(&mut call.id, sent.clone()), sent);
    }
    reply
}
