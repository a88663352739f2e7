//! A conversation as every wire and the engine see it.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::secrets::{MASK, Redactor};
use crate::config::settings::Quirk;
use crate::ledger::Kind;
use crate::ledger::data::Data;
pub use crate::media::image::Image;
use crate::tools::Spec;

/// Everything that one request is made from.
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub items: &'a [Item],
    /// How many of `items` are examples that open every conversation.
    pub examples: usize,
    pub tools: &'a [Spec],
    pub expect: Expect<'a>,
}

/// A rough size of a token, for where no server has counted.
pub const BYTES_PER_TOKEN: usize = 4;

impl Prompt<'_> {
    /// The size of its words, without images or any wire's framing.
    pub fn bytes(&self) -> usize {
        let tools = self.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
        self.system.len() + tools.sum::<usize>() + self.items.iter().map(Item::bytes).sum::<usize>()
    }
}

/// The form that a reply must take, apart from calls to `tools`.
#[derive(Clone, Copy)]
pub enum Expect<'a> {
    Text,
    CodeBlock(Block<'a>),
    Json(&'a Value),
}

#[derive(Clone, Copy, Default)]
pub struct Block<'a> {
    /// Words will do as well.
    pub optional: bool,
    /// The model is not shown its earlier tries.
    pub afresh: bool,
    /// Only the engine can heed these.
    pub leanings: &'a [Leaning],
}

/// Makes a token more likely where it would carry on a piece of some text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Leaning {
    pub toward: String,
    /// In logits.
    pub by: f32,
}

impl<'a> Expect<'a> {
    pub fn block(self) -> Option<Block<'a>> {
        if let Self::CodeBlock(block) = self { Some(block) } else { None }
    }

    pub fn schema(self) -> Option<&'a Value> {
        if let Self::Json(schema) = self { Some(schema) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    User { text: String, images: Vec<Image> },
    Assistant(Reply),
    Result { call_id: String, text: String, failed: bool },
}

impl Item {
    pub fn bytes(&self) -> usize {
        match self {
            Self::User { text, .. } | Self::Result { text, .. } => text.len(),
            Self::Assistant(reply) => {
                reply.text.len() + reply.calls.iter().map(|call| call.replayed_arguments().len()).sum::<usize>()
            }
        }
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(Reply { text: text.into(), ..Reply::default() })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    pub calls: Vec<Call>,
    /// Signed or encrypted reasoning, which goes back unchanged, and only to the model that wrote it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sealed_reasoning: Vec<Value>,
    /// `provider/model`.
    pub author: String,
    pub usage: Usage,
    /// It ran into a limit on its length.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
    /// What its server had been found to need, so that a resumed session need not find out again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quirks: Vec<Quirk>,
}

impl Reply {
    /// A server knows our key, and could put it in a reply.
    pub fn redact(&mut self, redactor: &Redactor) {
        for text in [&mut self.text, &mut self.reasoning] {
            *text = redactor.text(std::mem::take(text));
        }
        self.sealed_reasoning.retain(|block| !redactor.finds(&block.to_string()));
        for call in &mut self.calls {
            redactor.json(&mut call.extra);
            call.name = redactor.text(std::mem::take(&mut call.name));
            if redactor.finds(&call.id) {
                call.id = Call::new_id();
            }
            // A call with the key masked would do something that nobody asked for, so it is made invalid.
            if redactor.finds(&call.arguments) {
                call.arguments = MASK.into();
            }
        }
    }
}

impl Data for Reply {
    const KIND: Kind = Kind::Reply;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, valid or not.
    pub arguments: String,
    /// What the server wants back with this call.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub extra: Value,
}

impl Call {
    pub fn new_id() -> String {
        format!("call_{}", &uuid::Uuid::now_v7().simple().to_string()[16..])
    }

    /// Servers refuse a history that holds broken arguments, so those are replayed as none.
    pub fn replayed_arguments(&self) -> &str {
        let is_object = self.arguments.trim_start().starts_with('{');
        if is_object && serde_json::from_str::<serde_json::Value>(&self.arguments).is_ok() {
            &self.arguments
        } else {
            "{}"
        }
    }

    /// They refuse an odd name too.
    pub fn replayed_name(&self) -> Cow<'_, str> {
        let fits = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        match self.name.as_str() {
            "" => "unnamed".into(),
            name if name.len() <= 64 && name.chars().all(fits) => name.into(),
            name => name.chars().take(64).map(|c| if fits(c) { c } else { '_' }).collect(),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_input_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.cache_write_input_tokens = self.cache_write_input_tokens.saturating_add(more.cache_write_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.reasoning_output_tokens = self.reasoning_output_tokens.saturating_add(more.reasoning_output_tokens);
    }
}
