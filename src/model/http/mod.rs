//! Models on a server: one streaming client with bounded retries, over three wire formats.

mod body;
mod chat;
mod draft;
mod endpoint;
mod failure;
pub mod local;
mod messages;
mod quirks;
mod replay;
mod responses;
pub mod side;
mod text_calls;

#[cfg(fuzzing)]
pub mod fuzzing;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::timeout;

use self::body::Encoder;
use self::draft::Draft;
use self::endpoint::Endpoint;
pub use self::endpoint::openai_login;
use self::failure::{Failure, LOADING_WAIT, Retry};
use super::choice::Choice;
use super::{BYTES_PER_TOKEN, Item, NoReply, Progress, Prompt, Reply, SMALL_MODEL};
use crate::config::Config;
use crate::config::secrets::Redactor;
use crate::config::settings::{Quirk, Settings, WireApi};
use crate::error::{Error, Result};
use crate::gate::{Gate, Permit};
use crate::net::{self, header};
use crate::prompts::Prompts;
use crate::text;

const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
/// A stream spends many bytes on framing for each byte of reply, but not this many.
const FRAMING_FACTOR: u64 = 64;
/// No server's window is smaller, so a count below this is not the mark of a cut.
const SMALLEST_WINDOW: u64 = 256;

/// What a wire needs besides the prompt.
pub struct Options {
    model: String,
    author: String,
    settings: Settings,
    wire: WireApi,
    prompt_cache: bool,
    quirks: BTreeSet<Quirk>,
    /// What the assistant is made to say between a result and the user's next words.
    bridge: String,
}

impl Options {
    fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    fn effort(&self) -> Option<&str> {
        self.settings.model_reasoning_effort.as_deref().filter(|_| !self.has(Quirk::NoReasoningEffort))
    }

    /// A small model that samples garbles its command, and Ollama samples at 1 unless told.
    fn temperature(&self, prompt: Prompt<'_>) -> Option<u8> {
        (prompt.expect.block().is_some() && !self.has(Quirk::NoTemperature)).then_some(0)
    }

    fn cache_control(&self) -> Option<Value> {
        (self.prompt_cache && !self.has(Quirk::NoPromptCache)).then(|| json!({"type": "ephemeral"}))
    }
}

/// One provider API.
struct Wire {
    /// The body but for the conversation.
    fields: fn(&Options, Prompt<'_>) -> Value,
    conversation_field: &'static str,
    conversation: fn(&Options, Prompt<'_>) -> Vec<Value>,
    /// Adds one stream event to the reply so far.
    read: fn(&mut Draft, &Value),
}

impl Wire {
    fn of(api: WireApi) -> Self {
        let wire =
            |fields, conversation_field, conversation, read| Self { fields, conversation_field, conversation, read };
        match api {
            WireApi::Chat => wire(chat::fields, "messages", chat::conversation, chat::read),
            WireApi::Responses => wire(responses::fields, "input", responses::conversation, responses::read),
            WireApi::Messages => wire(messages::fields, "messages", messages::conversation, messages::read),
        }
    }
}

pub struct Server {
    endpoint: Endpoint,
    wire: Wire,
    encoder: Encoder,
    options: Options,
    client: net::Client,
    redactor: Redactor,
    /// The quirks that its refusals showed.
    learnt: Vec<Quirk>,
    /// In tokens, as the server has loaded the model.
    loaded_window: Option<u64>,
    /// `None` until the server says, or refuses an image.
    pub vision: Option<bool>,
    parameters: Option<u64>,
    token_fetched: Option<Instant>,
    warned_of_cut: bool,
}

impl Server {
    pub fn new(config: &Config, choice: &Choice, prompts: &Prompts) -> Result<Self> {
        let endpoint = Endpoint::new(config, &choice.provider)?;
        let wire = Wire::of(endpoint.provider.wire_api);
        let provider = &endpoint.provider;
        let options = Options {
            model: choice.model.clone(),
            author: choice.author(),
            settings: config.settings.clone(),
            wire: provider.wire_api,
            prompt_cache: provider.prompt_cache,
            quirks: provider.quirks.iter().copied().chain(quirks::of_model(&choice.model)).collect(),
            bridge: prompts.get("after-result").into(),
        };
        Ok(Self {
            client: endpoint.client()?,
            endpoint,
            wire,
            encoder: Encoder::default(),
            options,
            redactor: config.redactor.clone(),
            learnt: Vec::new(),
            loaded_window: None,
            vision: None,
            parameters: None,
            token_fetched: None,
            warned_of_cut: false,
        })
    }

    /// Says whether the model is known to be small, or to have no tool calling. An unknown one gets native calls.
    pub async fn start(&mut self, gate: &mut Gate) -> Result<bool> {
        self.refresh_token(gate).await?;
        let mut admit = |request| gate.admit_lookup(request);
        let mut asker = local::Asker { endpoint: &self.endpoint, client: &mut self.client, admit: &mut admit };
        let found = asker.load(&self.options.model, self.options.settings.offline).await?;
        (self.loaded_window, self.parameters, self.vision) = (found.window, found.parameters, found.vision);
        Ok(found.tools == Some(false) || self.is_small())
    }

    pub fn is_small(&self) -> bool {
        self.parameters.is_some_and(|parameters| parameters < SMALL_MODEL)
            || self.options.model.to_ascii_lowercase().contains("smollm2")
    }

    pub fn recall(&mut self, items: &[Item]) {
        let last = items.iter().rev().find_map(|item| match item {
            Item::Assistant(reply) if reply.author == self.options.author => Some(reply),
            _ => None,
        });
        self.learnt = last.map(|reply| reply.quirks.clone()).unwrap_or_default();
        self.options.quirks.extend(&self.learnt);
    }

    /// A longer side is scaled down by the provider anyway, or refused.
    pub fn image_side(&self) -> u32 {
        if self.options.wire == WireApi::Messages { 1568 } else { super::USUAL_IMAGE_SIDE }
    }

    pub fn window(&self) -> Option<u64> {
        self.loaded_window.into_iter().chain(self.options.settings.model_context_window.map(u64::from)).min()
    }

    pub fn describe(&self) -> Value {
        json!({"wire": self.endpoint.provider.wire_api, "server": net::origin(&self.endpoint.url)})
    }

    pub async fn reply(
        &mut self,
        prompt: Prompt<'_>,
        gate: &mut Gate,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, NoReply> {
        let mut body = self.body(prompt)?;
        let (mut retries, mut loading_polls, mut token_renewed) = (0, 0, false);
        loop {
            self.refresh_token(gate).await?;
            let permit = gate.admit_request(self.endpoint.request(body.clone()))?;
            let Failure { error, retry, wait, quirks } = match self.attempt(permit, progress).await {
                Ok(draft) => return Ok(self.finish(draft, prompt, body.len(), gate)),
                Err(failure) => failure,
            };
            // Servers quote the key that they reject.
            let error = error.map_text(|text| self.redactor.text(text.to_owned()));
            if let Some(quirk) = self.adapt(&quirks, prompt, &mut body)? {
                let (reason, setting) = (text::summary(error.message(), 300), self.endpoint.setting("quirks"));
                gate.notices.push(format!("sent again as with {} in {setting}, since {reason}", json!(quirk)));
                continue;
            }
            let provider = &self.endpoint.provider;
            let (attempt, allowed) = match retry {
                Retry::Unauthorized if provider.auth.is_some() && !token_renewed => {
                    (self.token_fetched, token_renewed) = (None, true);
                    continue;
                }
                Retry::Never | Retry::Unauthorized => return Err(error.into()),
                Retry::Blind => {
                    self.vision = Some(false);
                    return Err(error.into());
                }
                Retry::Overflow => return Err(NoReply::Overflow(error)),
                Retry::Request => (&mut retries, provider.request_max_retries),
                Retry::Stream => (&mut retries, provider.stream_max_retries),
                Retry::Loading => {
                    let polls = u128::from(provider.first_byte_timeout_ms) / LOADING_WAIT.as_millis();
                    (&mut loading_polls, polls.try_into().unwrap_or(u32::MAX))
                }
            };
            if *attempt >= allowed {
                return Err(error.into());
            }
            let first = Duration::from_millis(provider.retry_delay_ms);
            let wait = wait.unwrap_or(first.saturating_mul(1 << (*attempt).min(16)).min(LONGEST_BACKOFF.max(first)));
            *attempt += 1;
            tracing::debug!(attempt, "retrying");
            progress(Progress::Retry { cause: &error, attempt: *attempt, of: allowed, wait });
            tokio::time::sleep(wait).await;
        }
    }

    fn body(&mut self, prompt: Prompt<'_>) -> Result<String> {
        self.encoder.body(&self.wire, &self.options, prompt)
    }

    /// Takes on the first of `quirks` that changes the request. The set only grows, so this cannot go round.
    fn adapt(&mut self, quirks: &[Quirk], prompt: Prompt<'_>, body: &mut String) -> Result<Option<Quirk>> {
        for quirk in quirks {
            if self.options.quirks.insert(*quirk) {
                let changed = self.body(prompt)?;
                if changed != *body {
                    *body = changed;
                    self.learnt.push(*quirk);
                    return Ok(Some(*quirk));
                }
                self.options.quirks.remove(quirk);
            }
        }
        Ok(None)
    }

    async fn refresh_token(&mut self, gate: &mut Gate) -> Result<()> {
        let Some(auth) = &self.endpoint.provider.auth else { return Ok(()) };
        let life = Duration::from_millis(auth.refresh_interval_ms);
        if self.token_fetched.is_none_or(|fetched| !life.is_zero() && fetched.elapsed() >= life) {
            self.endpoint.set_key(&gate.fetch_token().await?, self.endpoint.setting("auth"))?;
            self.token_fetched = Some(Instant::now());
        }
        Ok(())
    }

    fn finish(&mut self, draft: Draft, prompt: Prompt<'_>, request_bytes: usize, gate: &mut Gate) -> Reply {
        let (read, sent) = (draft.reply.usage.input_tokens, (prompt.bytes() / BYTES_PER_TOKEN) as u64);
        // The estimate is rough, so only a wide gap counts, unless the window is known to be too small.
        let outgrown = self.loaded_window.is_some_and(|window| sent > window + window / 4 && read <= window);
        let cut = outgrown || (read >= SMALLEST_WINDOW && read < sent / 2);
        if cut && !std::mem::replace(&mut self.warned_of_cut, true) {
            let (server, fix) = (self.endpoint.label(), self.endpoint.larger_window());
            gate.notices.push(format!(
                "{server} read {read} tokens of about {sent}, so it seems to have cut the conversation. {fix}."
            ));
        }
        let mut reply = draft.finish(&self.options.author, request_bytes);
        text_calls::extract(&mut reply, prompt.tools, prompt.items);
        Reply { quirks: self.learnt.clone(), ..reply }
    }

    async fn attempt(
        &mut self,
        permit: Permit<net::Request>,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Draft, Failure> {
        let endpoint = &self.endpoint;
        let first_byte = Duration::from_millis(endpoint.provider.first_byte_timeout_ms);
        let started = Instant::now();
        let sent = timeout(first_byte, self.client.send(permit)).await;
        let mut response = sent
            .map_err(|_| Failure::silent(endpoint, first_byte, "first_byte_timeout_ms"))?
            .map_err(|cause| Failure::unreachable(endpoint, &cause))?;
        if !response.status().is_success() {
            return Err(Failure::refused(endpoint, response).await);
        }
        let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if content_type.is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(Failure::not_a_model(endpoint));
        }

        let limit = self.options.settings.limits.reply_bytes;
        let idle = Duration::from_millis(endpoint.provider.stream_idle_timeout_ms);
        let (mut draft, mut parser, mut received) = (Draft::default(), net::sse::Parser::default(), 0u64);
        let mut awaits_first_event = true;
        while !draft.closed {
            // Some servers send their headers at once, and only then read the prompt.
            let (patience, setting) = match awaits_first_event {
                true => (first_byte.saturating_sub(started.elapsed()), (first_byte, "first_byte_timeout_ms")),
                false => (idle, (idle, "stream_idle_timeout_ms")),
            };
            let chunk = match timeout(patience, response.chunk()).await {
                Ok(Ok(chunk)) => chunk,
                // Only the usage counts can still be missing.
                _ if draft.complete => None,
                Ok(Err(cause)) => return Err(Failure::broken(endpoint, &net::Failure::from(cause).cause)),
                Err(_) => return Err(Failure::silent(endpoint, setting.0, setting.1)),
            };
            received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            for data in chunk.as_ref().map(|chunk| parser.push(chunk)).unwrap_or_else(|| parser.finish()) {
                awaits_first_event = false;
                let shown = draft.reply.text.len();
                self.read_event(&mut draft, &data)?;
                if let Some(more) = draft.reply.text.get(shown..).filter(|more| !more.is_empty()) {
                    progress(Progress::Text(more));
                }
            }
            if (draft.size() + parser.held()) as u64 > limit || received > limit.saturating_mul(FRAMING_FACTOR) {
                return Err(Failure::last(text::over_limit("the model's reply", limit, "limits.reply_bytes")));
            }
            draft.closed |= chunk.is_none();
        }
        match draft.complete {
            true if draft.is_empty() && draft.reply.cut_off => Err(Failure::last(
                Error::new("the server cut the reply off before it said anything")
                    .hint("Raise `model_max_output_tokens`, or reword the request."),
            )),
            true if draft.is_empty() && draft.has_reasoned() => Err(Failure::last(
                Error::new("the model only reasoned, and gave no answer").hint("Resume the session to ask it again."),
            )),
            true if draft.is_empty() => {
                Err(Failure::last(Error::new("the model sent an empty reply").hint(format!(
                    "The conversation may not fit. {}, or start a new session.",
                    endpoint.larger_window()
                ))))
            }
            true => Ok(draft),
            false => Err(Failure::broken(endpoint, "it ended before the reply was complete")),
        }
    }

    fn read_event(&self, draft: &mut Draft, data: &str) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            (draft.complete, draft.closed) = (draft.complete || self.endpoint.provider.wire_api == WireApi::Chat, true);
        } else if !draft.closed {
            // Skipping an event could drop part of a command, so the whole attempt fails.
            let event: Value = serde_json::from_str(data)
                .map_err(|cause| Failure::broken(&self.endpoint, &format!("an event is not JSON: {cause}")))?;
            if let Some(failure) = Failure::in_stream(&self.endpoint, &event) {
                return Err(failure);
            }
            (self.wire.read)(draft, &event);
        }
        Ok(())
    }
}

/// A JSON object without its unset or empty fields, which some servers refuse.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let is_set = |value: &Value| match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => true,
    };
    fields.into_iter().filter(|(_, value)| is_set(value)).collect()
}
