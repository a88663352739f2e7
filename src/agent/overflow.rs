//! Makes room when a conversation does not fit the model's window.

use serde_json::json;

use super::Agent;
use super::asking::await_reply;
use super::events::Event;
use super::turn::Halt;
use crate::config::hooks::Event as HookEvent;
use crate::error::{Error, Result};
use crate::ledger::data;
use crate::model::{BYTES_PER_TOKEN, Expect, Item, NoReply, Prompt};
use crate::prompts::Prompts;

/// Each try sends a third of the one before.
const TRIES: usize = 4;
const LEAST_BYTES: usize = 600;

impl Agent<'_> {
    /// Ollama cuts a long conversation without a word, so where the window is known it is never reached.
    pub(super) async fn keep_within_window(&mut self) -> Result<(), Halt> {
        let limit = self.config.settings.model_auto_compact_token_limit.filter(|limit| *limit > 0);
        let limit = limit.into_iter().chain(self.model.window().map(|window| window / 10 * 9)).min();
        if let Some(limit) = limit.filter(|limit| self.history.tokens() >= *limit && !self.summary_failed)
            && (self.spare_bytes() / BYTES_PER_TOKEN) as u64 > limit / 4
        {
            return self.make_room(&format!("the conversation has reached {limit} tokens")).await.map(drop);
        }
        let (Some(window), Some(room)) = (self.model.window(), self.window_bytes()) else { return Ok(()) };
        let (system, tools) = match self.code_blocks {
            Some(true) => (self.prompts.get("small-examples"), &[][..]),
            _ => (self.prompts.get("system"), &self.tools[..]),
        };
        let prompt = Prompt { system, items: &self.history.items, examples: 0, tools, expect: Expect::Text };
        // A summary is no help if what must stay is what fills the window.
        if prompt.bytes() > room / 4 * 3 && self.spare_bytes() > room / 4 && !self.summary_failed {
            self.make_room(&format!("the model's window of {window} tokens is nearly full")).await?;
        }
        Ok(())
    }

    /// Replaces all but the instructions and the request by a summary. If that fails, nothing changes.
    pub(super) async fn make_room(&mut self, cause: &str) -> Result<bool, Halt> {
        if self.spare_bytes() == 0 {
            return Ok(false);
        }
        self.warn(&format!("{cause}; summarising the conversation"))?;
        self.consult(HookEvent::PreCompact, &["auto"], json!({"trigger": "auto"})).await?;
        let summary = match self.summarise(self.spare_bytes()).await? {
            Ok(summary) => summary,
            Err(error) => {
                self.summary_failed = true;
                self.warn(&format!("the conversation is unchanged: {}", error.message()))?;
                return Ok(false);
            }
        };
        let text = self.prompts.fill("overflow-compacted", &[("summary", &summary)]);
        self.note(&data::Compaction { text: &text, mid_turn: true })?;
        self.listener.show(Event::Compacted(&summary));
        self.consult(HookEvent::PostCompact, &["auto"], json!({"trigger": "auto"})).await?;
        self.consult(HookEvent::SessionStart, &["compact"], json!({"source": "compact"})).await?;
        Ok(true)
    }

    /// Asks for a summary shorter than `limit` bytes, from a transcript that is cut until it fits.
    pub(super) async fn summarise(&mut self, limit: usize) -> Result<Result<String>, Halt> {
        self.review_memories()?;
        let whole: usize = self.history.items.iter().map(Item::bytes).sum();
        let mut budget = whole.min(self.window_bytes().unwrap_or(usize::MAX)) / 2;
        let mut tries = 0;
        let mut reply = loop {
            let transcript = transcript(&self.history.items, budget.max(LEAST_BYTES), &self.prompts);
            let items = [Item::user(self.prompts.fill("overflow-summary", &[("transcript", &transcript)]))];
            let prompt = Prompt { system: "", items: &items, examples: 0, tools: &[], expect: Expect::Text };
            let asked = await_reply(&mut self.model, prompt, &mut self.gate, self.listener, &self.cancel).await;
            self.pass_on_notices()?;
            tries += 1;
            match asked.ok_or(Halt::Interrupted)? {
                Ok(reply) => break reply,
                Err(NoReply::Overflow(_)) if tries < TRIES && budget > LEAST_BYTES => budget /= 3,
                Err(none) => return Ok(Err(none.into_error())),
            }
        };
        reply.redact(&self.config.redactor);
        if reply.cut_off || !reply.calls.is_empty() || reply.text.trim().is_empty() || reply.text.len() >= limit {
            // As a reply it would join the conversation.
            self.gate.record.append(&data::Notice { text: &format!("an unused summary: {}", json!(reply)) })?;
            return Ok(Err(Error::new("the model wrote no summary that saves room").hint("Start a new session.")));
        }
        self.note(&reply)?;
        Ok(Ok(reply.text))
    }

    fn window_bytes(&self) -> Option<usize> {
        self.model.window().map(|tokens| usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN))
    }

    /// How much a summary would replace.
    fn spare_bytes(&self) -> usize {
        let kept = self.history.kept().iter().flatten().map(Item::bytes).sum();
        self.history.items.iter().map(Item::bytes).sum::<usize>().saturating_sub(kept)
    }
}

/// Long items lose their middle first, and then so does the whole.
fn transcript(items: &[Item], budget: usize, prompts: &Prompts) -> String {
    let shorten = |text: &str, limit: usize| {
        if text.len() <= limit {
            return text.to_owned();
        }
        let (head, tail) = (text.floor_char_boundary(limit / 3), text.ceil_char_boundary(text.len() - limit / 3 * 2));
        prompts.fill("overflow-gap", &[("head", &&text[..head]), ("tail", &&text[tail..])])
    };
    let share = (2 * budget / items.len().max(1)).clamp(LEAST_BYTES / 2, budget.max(LEAST_BYTES) / 2);
    let lines = items.iter().map(|item| {
        let (template, text) = match item {
            Item::User { text, .. } => ("overflow-user", text.clone()),
            Item::Result { text, .. } => ("overflow-result", text.clone()),
            Item::Assistant(reply) => {
                let calls = reply.calls.iter().map(|call| format!("\n{} {}", call.name, call.arguments));
                ("overflow-assistant", reply.text.clone() + &calls.collect::<String>())
            }
        };
        prompts.fill(template, &[("text", &shorten(text.trim(), share))])
    });
    shorten(&lines.collect::<Vec<_>>().join("\n\n"), budget)
}
