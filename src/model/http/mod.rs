//! Models on a server: one streaming client with bounded retries, over three wire formats.

mod chat;
mod draft;
mod endpoint;
mod failure;
mod messages;
mod responses;
mod sse;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use self::draft::Draft;
use self::endpoint::Endpoint;
pub use self::endpoint::openai_login;
use self::failure::{Failure, Retry};
use super::choice::Choice;
use super::{Progress, Prompt, Reply};
use crate::config::Config;
use crate::config::secrets::Redactor;
use crate::config::settings::{Settings, WireApi};
use crate::error::{Error, Result};
use crate::gate::{Gate, Permit};
use crate::net::{self, header};
use crate::text;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
/// A stream spends many bytes on framing for each byte of reply, but not this many.
const FRAMING_FACTOR: u64 = 64;

/// What a wire needs besides the prompt.
pub struct Options {
    model: String,
    author: String,
    settings: Settings,
}

/// One provider API. Each puts the conversation last in its body, so a request grows only at its end.
struct Wire {
    body: fn(&Options, Prompt<'_>) -> Value,
    /// Adds one stream event to the reply so far.
    read: fn(&mut Draft, &Value),
}

pub struct Server {
    endpoint: Endpoint,
    wire: Wire,
    options: Options,
    client: net::Client,
    redactor: Redactor,
}

impl Server {
    pub fn new(config: &Config, choice: &Choice) -> Result<Self> {
        let endpoint = Endpoint::new(config, &choice.provider)?;
        let wire = match endpoint.provider.wire_api {
            WireApi::Chat => Wire { body: chat::body, read: chat::read },
            WireApi::Responses => Wire { body: responses::body, read: responses::read },
            WireApi::Messages => Wire { body: messages::body, read: messages::read },
        };
        let options =
            Options { model: choice.model.clone(), author: choice.author(), settings: config.settings.clone() };
        Ok(Self { endpoint, wire, options, client: net::Client::default(), redactor: config.redactor.clone() })
    }

    /// Only a family known to be small counts. An unknown model gets native calls.
    pub fn is_small(&self) -> bool {
        self.options.model.to_ascii_lowercase().contains("smollm2")
    }

    pub fn describe(&self) -> Value {
        json!({"wire": self.endpoint.provider.wire_api, "server": net::origin(&self.endpoint.url)})
    }

    pub async fn reply(
        &mut self,
        prompt: Prompt<'_>,
        gate: &mut Gate,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply> {
        let body = serde_json::to_string(&(self.wire.body)(&self.options, prompt))?;
        let mut attempt = 0;
        loop {
            let permit = gate.admit_request(self.endpoint.request(body.clone()))?;
            let Failure { error, retry, wait } = match self.attempt(permit, progress).await {
                Ok(draft) => return Ok(draft.finish(&self.options.author, body.len())),
                Err(failure) => failure,
            };
            // Servers quote the key that they reject.
            let error = error.map_text(|text| self.redactor.text(text.to_owned()));
            let allowed = match retry {
                Retry::Never => 0,
                Retry::Request => self.endpoint.provider.request_max_retries,
                Retry::Stream => self.endpoint.provider.stream_max_retries,
            };
            if attempt >= allowed {
                return Err(error);
            }
            let wait = wait.unwrap_or_else(|| FIRST_BACKOFF.saturating_mul(1 << attempt.min(16)).min(LONGEST_BACKOFF));
            attempt += 1;
            tracing::debug!(attempt, "retrying");
            progress(Progress::Retry { cause: &error, attempt, of: allowed, wait });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &mut self,
        permit: Permit<net::Request>,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Draft, Failure> {
        let endpoint = &self.endpoint;
        let first_byte = Duration::from_millis(endpoint.provider.first_byte_timeout_ms);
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
        let (mut draft, mut parser, mut received) = (Draft::default(), sse::Parser::default(), 0u64);
        while !draft.closed {
            let chunk = match timeout(idle, response.chunk()).await {
                Ok(Ok(chunk)) => chunk,
                // Only the usage counts can still be missing.
                _ if draft.complete => None,
                Ok(Err(cause)) => return Err(Failure::broken(endpoint, &net::Failure::from(cause).cause)),
                Err(_) => return Err(Failure::silent(endpoint, idle, "stream_idle_timeout_ms")),
            };
            received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            let shown = draft.reply.text.len();
            for data in chunk.as_ref().map(|chunk| parser.push(chunk)).unwrap_or_else(|| parser.finish()) {
                self.read_event(&mut draft, &data)?;
            }
            if (draft.size() + parser.held()) as u64 > limit || received > limit.saturating_mul(FRAMING_FACTOR) {
                return Err(Failure::last(text::over_limit("the model's reply", limit, "limits.reply_bytes")));
            }
            progress(Progress::Text(draft.reply.text.get(shown..).unwrap_or_default()));
            draft.closed |= chunk.is_none();
        }
        match draft.complete {
            true if draft.is_empty() && draft.reply.cut_off => Err(Failure::last(
                Error::new("the server cut the reply off before it said anything")
                    .hint("Raise `model_max_output_tokens`, or reword the request."),
            )),
            true if draft.is_empty() => Err(Failure::last(Error::new("the model sent an empty reply").hint(
                "The conversation may not fit its context window: load it with a larger one, or start a new session.",
            ))),
            true => Ok(draft),
            false => Err(Failure::broken(endpoint, "it ended before the reply was complete")),
        }
    }

    fn read_event(&self, draft: &mut Draft, data: &str) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            (draft.complete, draft.closed) = (draft.complete || self.endpoint.provider.wire_api == WireApi::Chat, true);
        } else if !draft.closed {
            // Skipping an event could drop part of a command, so the whole attempt fails.
            let event: Value =
                serde_json::from_str(data).map_err(|_| Failure::broken(&self.endpoint, "an event is not JSON"))?;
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
