//! A conversation, built from record entries by the same code whether they are new or read back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::remembering::proposed;
use crate::error::Result;
use crate::ledger::Kind;
use crate::media::image::Image;
use crate::model::{BYTES_PER_TOKEN, Item, Reply, Usage};
use crate::tools::REMEMBER;

const MOST_SCREENS: usize = 10;
const KEPT_SCREENS: usize = 3;

/// The `role` of a `message` entry.
pub mod role {
    pub const USER: &str = "user";
    pub const ENVIRONMENT: &str = "environment";
    pub const INSTRUCTIONS: &str = "instructions";
    /// The user's words in the middle of a turn.
    pub const STEERING: &str = "steering";
    /// A command that the user ran, with its output.
    pub const COMMAND: &str = "command";
    /// One of the memories in the system prompt.
    pub const MEMORY: &str = "memory";
    /// The body of one that the request names.
    pub const SKILL: &str = "skill";
    /// Takes the place of the earliest image, for a model that cannot see.
    pub const DESCRIPTION: &str = "description";
    pub const HOOK: &str = "hook";
    /// A nudge from the loop itself.
    pub const HARNESS: &str = "harness";
}

#[derive(Default)]
pub struct History {
    pub items: Vec<Item>,
    /// The recipes that a small model saw before the item at each position. They never happened, so are no items.
    pub examples: HashMap<usize, Vec<[String; 2]>>,
    /// The user's latest request, as it stands in `items`.
    request: Option<Item>,
    /// Part of the system prompt. A later change is appended instead, so that requests only grow.
    pub first_environment: Option<String>,
    /// The latest text for each role that is sent only when it changes.
    pub context: HashMap<String, String>,
    /// Each memory that the model has known, and whether it is in the conversation as its own proposal.
    pub memories: BTreeMap<String, bool>,
    pub usage: Usage,
    /// The tokens that a server counted at the last reply, and how many items there were then.
    counted: (u64, usize),
    /// Each file's digest as the model last knew it.
    pub seen: HashMap<PathBuf, String>,
    /// Calls of the last reply that have no result yet.
    pub open_calls: Vec<String>,
    /// Those of them that were let through.
    pub started_calls: HashSet<String>,
    /// From results, until the last open call has one.
    returned: Vec<Image>,
}

impl History {
    /// Whether a fork needs entries of this kind.
    pub fn is_made_of(kind: Kind) -> bool {
        matches!(kind, Kind::Message | Kind::Reply | Kind::Result | Kind::Compaction)
    }

    /// What a compaction in the middle of a turn keeps word for word: the instructions and the request.
    pub fn kept(&self) -> [Option<Item>; 2] {
        [self.context.get(role::INSTRUCTIONS).map(Item::user), self.request.clone()]
    }

    /// The conversation's size: as last counted, and an estimate for what came since.
    pub fn tokens(&self) -> u64 {
        let (counted, items) = self.counted;
        counted.saturating_add((self.items[items..].iter().map(Item::bytes).sum::<usize>() / BYTES_PER_TOKEN) as u64)
    }

    /// The earliest one that the model would be sent.
    pub fn first_image(&self) -> Option<&Image> {
        self.items.iter().find_map(|item| match item {
            Item::User { images, .. } => images.first(),
            _ => None,
        })
    }

    fn replace_image(&mut self, description: &str) {
        let Some(image) = self.first_image().map(|image| image.base64.clone()) else { return };
        let holds = |item: &&mut Item| matches!(item, Item::User { images, .. } if images.first().is_some_and(|first| first.base64 == image));
        for item in self.items.iter_mut().find(holds).into_iter().chain(self.request.iter_mut().find(holds)) {
            if let Item::User { text, images } = item {
                images.remove(0);
                *text = format!("{text}\n\n{description}").trim_start().to_owned();
            }
        }
    }

    /// Many go at once, since each change to the past costs the server its cache.
    fn forget_old_screens(&mut self) {
        let mut screens: Vec<&mut Vec<Image>> = (self.items.iter_mut())
            .filter_map(|item| match item {
                Item::User { images, .. } if images.iter().any(|image| image.is_screen) => Some(images),
                _ => None,
            })
            .collect();
        if screens.len() > MOST_SCREENS {
            screens.truncate(screens.len() - KEPT_SCREENS);
            screens.into_iter().for_each(|images| images.retain(|image| !image.is_screen));
        }
    }

    pub fn items_to_rewrite(&mut self) -> impl Iterator<Item = &mut Item> {
        self.items.iter_mut().chain(&mut self.request)
    }

    /// What a call of the last reply asked to have remembered, if it is such a call.
    fn proposal(&self, call_id: &str) -> Option<String> {
        let calls = self
            .items
            .iter()
            .rev()
            .find_map(|it| if let Item::Assistant(reply) = it { Some(&reply.calls) } else { None });
        calls?.iter().find(|call| call.id == call_id && call.name == REMEMBER).map(|call| proposed(&call.arguments))
    }

    pub fn apply(&mut self, kind: Kind, data: &Value) -> Result<()> {
        let text = |field: &str| data[field].as_str().unwrap_or_default().to_owned();
        match kind {
            Kind::Message if data["role"] == role::MEMORY => drop(self.memories.entry(text("text")).or_default()),
            Kind::Message if data["role"] == role::DESCRIPTION => self.replace_image(&text("text")),
            Kind::Message => {
                let role = text("role");
                if role == role::ENVIRONMENT || role == role::INSTRUCTIONS {
                    self.context.insert(role.clone(), text("text"));
                }
                if role == role::ENVIRONMENT && self.first_environment.is_none() {
                    self.first_environment = Some(text("text"));
                } else {
                    let images = Option::deserialize(&data["images"])?.unwrap_or_default();
                    let examples: Option<Vec<_>> = Option::deserialize(&data["examples"])?;
                    self.examples.extend(examples.map(|examples| (self.items.len(), examples)));
                    self.items.push(Item::User {
                        text: text(if data["framed"].is_string() { "framed" } else { "text" }),
                        images,
                    });
                    if role == role::USER {
                        self.request = self.items.last().cloned();
                    } else if let (role::STEERING, Some(Item::User { text: request, .. })) = (&*role, &mut self.request)
                    {
                        request.extend(["\n\n", &text("text")]);
                    }
                }
            }
            Kind::Reply => {
                let reply = Reply::deserialize(data)?;
                self.usage += reply.usage;
                self.open_calls = reply.calls.iter().map(|call| call.id.clone()).collect();
                self.started_calls.clear();
                if reply.usage.input_tokens > 0 {
                    let tokens = reply.usage.input_tokens.saturating_add(reply.usage.output_tokens);
                    self.counted = (tokens, self.items.len() + 1);
                }
                self.items.push(Item::Assistant(reply));
            }
            Kind::Decision if data["verdict"] == "allow" => drop(self.started_calls.insert(text("call_id"))),
            Kind::Result => {
                let call_id = text("call_id");
                // A background command's end, or a command that the owner ran, answers no call.
                let Some(position) = self.open_calls.iter().position(|open| *open == call_id) else { return Ok(()) };
                self.open_calls.remove(position);
                let proposal = self.proposal(&call_id).filter(|_| data["failed"] != true);
                self.memories.extend(proposal.map(|text| (text, true)));
                self.seen.extend(data["sha256"].as_str().map(|sha256| (text("path").into(), sha256.to_owned())));
                self.items.push(Item::Result { call_id, text: text("text"), failed: data["failed"] == true });
                self.returned.extend(Option::<Vec<Image>>::deserialize(&data["images"])?.unwrap_or_default());
                // Not every wire takes an image in a result, and none takes a message between two results.
                if self.open_calls.is_empty() && !self.returned.is_empty() {
                    self.items.push(Item::User { text: String::new(), images: std::mem::take(&mut self.returned) });
                    self.forget_old_screens();
                }
            }
            Kind::Compaction => {
                let mid_turn = data["mid_turn"] == true;
                let [instructions, request] = if mid_turn { self.kept() } else { [None, None] };
                self.context.retain(|role, _| mid_turn || role == role::ENVIRONMENT);
                *self = Self {
                    items: [instructions, Some(Item::user(text("text"))), request.clone()]
                        .into_iter()
                        .flatten()
                        .collect(),
                    request,
                    first_environment: self.context.get(role::ENVIRONMENT).cloned(),
                    context: std::mem::take(&mut self.context),
                    usage: self.usage,
                    memories: self.memories.keys().map(|text| (text.clone(), false)).collect(),
                    ..Self::default()
                };
            }
            _ => {}
        }
        Ok(())
    }
}
