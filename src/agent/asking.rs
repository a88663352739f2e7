//! Builds a request from the conversation, and gets the model's reply to it.

use super::turn::Halt;
use std::time::SystemTime;

use serde_json::json;

use super::events::{Event, Listener};
use super::history::role;
use super::{Agent, small};
use crate::cancel::Cancel;
use crate::config::hooks::Event as HookEvent;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::ledger::data;
use crate::model::{Expect, Model, NoReply, Progress, Prompt, Reply};

impl Agent<'_> {
    /// Replaces the conversation by a summary of it. The record keeps all of it.
    pub(super) async fn compact(&mut self) -> Result<String, Halt> {
        if self.history.items.is_empty() {
            return Err(Error::new("there is nothing to compact")
                .hint("Use `interpreter exec resume --last /compact`.")
                .into());
        }
        self.consult(HookEvent::PreCompact, &["manual"], json!({"trigger": "manual"})).await?;
        let summary = if self.code_blocks == Some(true) {
            // In the conversation such a model would take its examples for work that was done.
            self.summarise(usize::MAX).await??
        } else {
            self.tell(role::HARNESS, self.prompts.get("compact").into())?;
            match self.ask_once(Expect::Text, true).await? {
                Ok(reply) => reply.text,
                Err(NoReply::Overflow(_)) => self.summarise(usize::MAX).await??,
                Err(NoReply::Failed(error)) => return Err(error.into()),
            }
        };
        self.answer_open_calls()?;
        if summary.trim().is_empty() {
            return Err(Error::new("the model wrote no summary, so the conversation is unchanged")
                .hint("Try again.")
                .into());
        }
        self.note(&data::Compaction {
            text: &self.prompts.fill("compacted", &[("summary", &summary)]),
            mid_turn: false,
        })?;
        self.consult(HookEvent::PostCompact, &["manual"], json!({"trigger": "manual"})).await?;
        self.consult(HookEvent::SessionStart, &["compact"], json!({"source": "compact"})).await?;
        Ok(summary)
    }

    /// Gets one reply and adds it to the conversation, which is summarised first if it does not fit.
    pub(super) async fn ask(&mut self, expect: Expect<'_>, offer_tools: bool) -> Result<Reply, Halt> {
        self.describe_images().await?;
        self.keep_within_window().await?;
        let mut outcome = self.ask_once(expect, offer_tools).await?;
        // A refusal may have shown that the model cannot see.
        if outcome.is_err() && self.describe_images().await? {
            outcome = self.ask_once(expect, offer_tools).await?;
        }
        if let Err(NoReply::Overflow(error)) = &outcome
            && self.make_room(error.message()).await?
        {
            outcome = self.ask_once(expect, offer_tools).await?;
        }
        while let Err(NoReply::Failed(error)) = &outcome
            && self.drop_rejected_tool(error)?
        {
            outcome = self.ask_once(expect, offer_tools).await?;
        }
        Ok(outcome.map_err(NoReply::into_error)?)
    }

    async fn ask_once(&mut self, expect: Expect<'_>, offer_tools: bool) -> Result<Result<Reply, NoReply>, Halt> {
        self.review_memories()?;
        let (code_blocks, memories) = (self.code_blocks == Some(true), self.memories_in_words());
        let parts = [
            Some(self.prompts.get(if code_blocks { "small-system" } else { "system" })),
            small::languages(&self.model, &self.prompts).filter(|_| code_blocks),
            self.config.settings.developer_instructions.as_deref(),
            memories.as_deref(),
            self.history.first_environment.as_deref().filter(|_| !code_blocks),
        ];
        let system = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        let system = self.config.redactor.text(self.allowing_questions(system));
        let mut plain = if code_blocks { small::examples(&self.prompts) } else { Vec::new() };
        let examples = plain.len();
        let dressed = self.harness.is_some().then(|| self.offered().into_owned());
        let prompt = if code_blocks {
            plain.extend(small::plain(&self.history, expect.block().is_some_and(|block| block.afresh), &self.prompts));
            Prompt { system: &system, items: &plain, examples, tools: &[], expect }
        } else {
            Prompt {
                system: &system,
                items: &self.history.items,
                examples,
                tools: if offer_tools { dressed.as_ref().unwrap_or(&self.tools) } else { &[] },
                expect,
            }
        };

        let start = SystemTime::now();
        let asked = await_reply(&mut self.model, prompt, &mut self.gate, self.listener, &self.cancel).await;
        self.note_idle_since(start);
        self.pass_on_notices()?;
        let mut reply = match asked.ok_or(Halt::Interrupted)? {
            Ok(reply) => reply,
            Err(none) => return Ok(Err(none)),
        };
        reply.redact(&self.config.redactor);
        if expect.block().is_some() {
            small::add_call(&mut reply);
        }
        self.note(&reply)?;
        if !reply.reasoning.trim().is_empty() {
            self.listener.show(Event::Reasoning(&reply.reasoning));
        }
        if reply.cut_off && expect.block().is_none_or(|block| block.leanings.is_empty()) {
            self.warn("the reply was cut off at the model's length limit; see `model_max_output_tokens`")?;
        }
        Ok(Ok(reply))
    }
}

/// Shows the wait and any retries. `None` if it was cancelled.
pub(super) async fn await_reply(
    model: &mut Model,
    prompt: Prompt<'_>,
    gate: &mut Gate,
    listener: &mut dyn Listener,
    cancel: &Cancel,
) -> Option<Result<Reply, NoReply>> {
    listener.show(Event::Waiting);
    let mut report = |progress: Progress<'_>| match progress {
        Progress::Text(text) => listener.show(Event::Writing(text)),
        Progress::Retry { cause, attempt, of, wait } => {
            listener.show(Event::Retrying { cause, attempt, of, wait });
            listener.show(Event::Waiting);
        }
    };
    let outcome = cancel.or(model.reply(prompt, gate, &mut report)).await;
    listener.show(Event::Replied);
    outcome
}
