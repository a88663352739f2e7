//! Models that serve the main one: for images and for speech, at OpenAI's paths.

use std::time::Duration;

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use crate::config::Config;
use crate::config::capabilities::Served;
use crate::error::{Error, Result};
use crate::gate::{Gate, Permit};
use crate::media::image::Image;
use crate::net::{self, HeaderValue, header};
use crate::{digest, text};

const USUAL_VOICE: &str = "alloy";

pub struct Side<'a> {
    config: &'a Config,
    served: &'a Served,
    endpoint: Endpoint,
}

impl<'a> Side<'a> {
    pub async fn new(config: &'a Config, served: &'a Served, main_provider: &str, gate: &mut Gate) -> Result<Self> {
        check_provider(config, served, main_provider)?;
        let mut endpoint = Endpoint::new(config, &served.provider)?;
        if endpoint.provider.auth.is_some() {
            endpoint.set_key(&gate.fetch_token().await?, endpoint.setting("auth"))?;
        }
        Ok(Self { config, served, endpoint })
    }

    pub fn label(&self) -> String {
        format!("{} at {}", self.served.model, self.endpoint.label())
    }

    pub fn picture_request(&self, prompt: &str, size: Option<&str>) -> net::Request {
        let mut body = json!({"model": self.served.model, "prompt": prompt});
        // These always answer so, and refuse to be told to.
        if !self.served.model.starts_with("gpt-image") {
            body["response_format"] = "b64_json".into();
        }
        size.into_iter().for_each(|size| body["size"] = size.into());
        self.endpoint.post("image", "images/generations", body.to_string().into())
    }

    pub fn speech_request(&self, words: &str) -> net::Request {
        let voice = self.served.voice.as_deref().unwrap_or(USUAL_VOICE);
        let body = json!({"model": self.served.model, "input": words, "voice": voice, "response_format": "wav"});
        self.endpoint.post("voice", "audio/speech", body.to_string().into())
    }

    /// `ending` tells the server the format.
    pub fn transcript_request(&self, audio: &[u8], ending: &str) -> Result<net::Request> {
        // Nothing holds its own digest.
        let boundary: String = digest::of(audio).chars().filter(char::is_ascii_alphanumeric).take(48).collect();
        let part = |what: &str| format!("--{boundary}\r\nContent-Disposition: form-data; {what}\r\n\r\n");
        let file = format!("name=\"file\"; filename=\"audio.{ending}\"\r\nContent-Type: application/octet-stream");
        let start = format!("{}{}\r\n{}", part("name=\"model\""), self.served.model, part(&file));
        let body = [start.as_bytes(), audio, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
        let mut request = self.endpoint.post("voice", "audio/transcriptions", body);
        let kind = HeaderValue::try_from(format!("multipart/form-data; boundary={boundary}"));
        request.headers.insert(header::CONTENT_TYPE, kind.map_err(|cause| Error::new(cause.to_string()))?);
        Ok(request)
    }

    pub async fn send(&self, permit: Permit<net::Request>) -> Result<Vec<u8>> {
        let exchange = async {
            let response = self.endpoint.client()?.send(permit).await.map_err(|failure| {
                Error::new(failure.cause).hint(format!("Start it, or correct {}.", self.endpoint.setting("base_url")))
            })?;
            let status = response.status();
            // An image comes in base64, which is longer by a third.
            let limit = self.config.settings.limits.media_bytes.saturating_mul(4) / 3;
            let body = net::read_limited(response, limit, "limits.media_bytes").await?;
            if status.is_success() {
                return Ok(body);
            }
            let said = serde_json::from_slice::<Value>(&body).unwrap_or_default();
            let said = said["error"]["message"].as_str().map_or_else(|| text::decode_lossy(&body), Into::into);
            let said = text::summary(&self.config.redactor.text(said), 300);
            Err(Error::new(format!("it answered {status}: {said}"))
                .hint("Check the model's name and the provider's key."))
        };
        let limit = Duration::from_millis(self.endpoint.provider.first_byte_timeout_ms);
        let late = || {
            Error::new("it took too long").hint(format!("Raise {}.", self.endpoint.setting("first_byte_timeout_ms")))
        };
        tokio::time::timeout(limit, exchange)
            .await
            .unwrap_or_else(|_| Err(late()))
            .map_err(|error| error.within(self.label()))
    }
}

pub fn check_provider(config: &Config, served: &Served, main_provider: &str) -> Result<()> {
    let id = &served.provider;
    config.managed.check_listed(config.managed.allowed_providers.as_ref(), id, "allowed_providers")?;
    match config.provider(id)? {
        None => Err(Error::new(format!("there is no provider `{id}`")).hint(format!("Add `[model_providers.{id}]`."))),
        Some(provider) if provider.auth.is_some() && id != main_provider => {
            Err(Error::new(format!("`{id}` has a token command, which only the main model's provider may"))
                .hint("Give it an `env_key`."))
        }
        Some(_) => Ok(()),
    }
}

/// A link to the image is never followed, since the server could point it anywhere.
pub fn picture(answer: &[u8]) -> Result<Image> {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let missing = || Error::new("the image server's answer holds no image").hint("It must answer with `b64_json`.");
    Image::from_base64(answer["data"][0]["b64_json"].as_str().ok_or_else(missing)?)
}

pub fn transcript(answer: &[u8]) -> Result<String> {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let missing = || Error::new("the server's answer holds no `text`").hint("Check `voice.transcribe`.");
    answer["text"].as_str().map(Into::into).ok_or_else(missing)
}
