//! Lets the fuzzer read a stream and send its reply back, with no connection.

pub use super::text_calls::extract;
use super::{Draft, Server};
use crate::model::{Expect, Item, Prompt, Reply};
use crate::net::sse::Parser;

impl Server {
    pub fn read_chunks<'a>(&self, chunks: impl Iterator<Item = &'a [u8]>) -> Option<Reply> {
        let (mut draft, mut parser) = (Draft::default(), Parser::default());
        let mut events: Vec<String> = chunks.flat_map(|chunk| parser.push(chunk)).collect();
        events.extend(parser.finish());
        events.iter().try_for_each(|data| self.read_event(&mut draft, data)).ok()?;
        Some(draft.finish(&self.options.author, 0))
    }

    pub fn replay(&self, reply: Reply) -> String {
        let items = [Item::user("go"), Item::Assistant(reply)];
        self.body(Prompt { system: "", items: &items, examples: 0, tools: &[], expect: Expect::Text })
            .unwrap_or_default()
    }
}
