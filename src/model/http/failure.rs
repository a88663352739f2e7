//! Why an attempt failed, what the user can do, and whether trying again could help.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::endpoint::Endpoint;
use super::quirks::Words;
use crate::config::settings::Quirk;
use crate::error::Error;
use crate::net::{self, HeaderMap, Response, header};
use crate::text;

/// A server that asks for more than this is not worth waiting for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
pub const LOADING_WAIT: Duration = Duration::from_secs(2);
const SPENT: &[&str] = &["insufficient quota", "insufficient balance", "credit balance", "spending limit"];
const NO_IMAGES: &[&str] = &[
    "image input is not supported",
    "at most 0 image",
    "not a multimodal",
    "not support image",
    "support image input",
    "image_url is only supported",
];
const NO_TOOLS: &[&str] = &["not support tool", "support tool use", "enable-auto-tool-choice", "requires --jinja"];
const ERROR_BODY_BYTES: usize = 64 * 1024;
const ERROR_BODY_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// Not with an image in it.
    Blind,
    /// Counted against `request_max_retries`.
    Request,
    /// Counted against `stream_max_retries`.
    Stream,
    /// The model is loading, which may take as long as a first byte may.
    Loading,
    /// Only with a fresh token.
    Unauthorized,
    /// Only with a shorter conversation.
    Overflow,
}

pub struct Failure {
    pub error: Error,
    pub retry: Retry,
    pub wait: Option<Duration>,
    /// What the server may be asking for.
    pub quirks: Vec<Quirk>,
}

impl Failure {
    pub fn last(error: Error) -> Self {
        Self::new(error, Retry::Never)
    }

    fn new(error: Error, retry: Retry) -> Self {
        Self { error, retry, wait: None, quirks: Vec::new() }
    }

    pub fn unreachable(endpoint: &Endpoint, failure: &net::Failure) -> Self {
        let error = Error::new(format!("cannot reach {}: {}", endpoint.label(), failure.cause));
        if failure.untrusted_certificate {
            let setting = endpoint.setting("ca_file");
            return Self::last(match failure.cause.contains("UnknownIssuer") {
                true => Error::new(format!("the certificate of {} has an unknown issuer", endpoint.label()))
                    .hint(format!("If that is your private CA, name its certificate in {setting} or SSL_CERT_FILE.")),
                false => error.hint(format!("Check the server's certificate, this machine's clock and {setting}.")),
            });
        }
        let first_step = if net::is_loopback(&endpoint.url) { "Start the server" } else { "Check your network" };
        Self::new(error.hint(format!("{first_step}, or correct {}.", endpoint.setting("base_url"))), Retry::Request)
    }

    pub fn silent(endpoint: &Endpoint, limit: Duration, setting: &str) -> Self {
        let message = format!("{} sent nothing for {}", endpoint.label(), humantime::format_duration(limit));
        Self::new(
            Error::new(message).hint(format!("Check the server, or raise {}.", endpoint.setting(setting))),
            Retry::Stream,
        )
    }

    pub fn broken(endpoint: &Endpoint, cause: &str) -> Self {
        let error = Error::new(format!("the stream from {} broke: {cause}", endpoint.label()));
        Self::new(
            error.hint(format!("Check the server and {}, then try again.", endpoint.setting("wire_api"))),
            Retry::Stream,
        )
    }

    pub fn not_a_model(endpoint: &Endpoint) -> Self {
        let error = Error::new(format!("{} sent a web page, not a model's reply", endpoint.label()));
        Self::last(error.hint(format!("Check {}.", endpoint.setting("base_url"))))
    }

    pub async fn refused(endpoint: &Endpoint, mut response: Response) -> Self {
        let status = response.status();
        let wait = asked_wait(response.headers());
        let mut body = Vec::new();
        let _ = tokio::time::timeout(ERROR_BODY_TIME, async {
            while body.len() < ERROR_BODY_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        })
        .await;
        let body = serde_json::from_slice(&body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
        let mut failure = Self::classify(endpoint, status.as_u16(), &format!("answered {status}"), &body);
        match wait {
            Some(wait) if wait > LONGEST_WAIT && matches!(failure.retry, Retry::Request | Retry::Loading) => {
                let wait = humantime::format_duration(Duration::from_secs(wait.as_secs()));
                failure = Self::last(failure.error.hint(format!("It asks you to try again in {wait}.")));
            }
            wait => failure.wait = wait.or(failure.wait),
        }
        failure
    }

    /// An error that arrives as an event, after status 200.
    pub fn in_stream(endpoint: &Endpoint, event: &Value) -> Option<Self> {
        let details = [&event["error"]["error"], &event["error"], &event["response"]["error"]]
            .into_iter()
            .find(|error| !error.is_null() && **error != false && **error != "");
        let is_error = event["choices"][0]["finish_reason"] == "error"
            || event["type"] == "error"
            || event["type"] == "response.failed";
        let details = details.or(is_error.then_some(event))?;
        let words = format!("{} {}", details["type"], details["code"]);
        let says = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
        let status = match details["code"].as_u64().and_then(|code| u16::try_from(code).ok()) {
            Some(code @ 400..600) => code,
            _ if says(&["authentication", "api_key"]) => 401,
            _ if says(&["rate_limit"]) => 429,
            _ if says(&["overloaded", "server_error", "api_error", "timeout"]) => 500,
            _ => 400,
        };
        let mut failure = Self::classify(endpoint, status, "reported an error", details);
        failure.retry = if failure.retry == Retry::Request { Retry::Stream } else { failure.retry };
        Some(failure)
    }

    fn classify(endpoint: &Endpoint, status: u16, what: &str, body: &Value) -> Self {
        // Gemini puts its error in a list.
        let body = body.get(0).unwrap_or(body);
        let places = [&body["error"]["message"], &body["message"], &body["error"], &body["detail"], body];
        let reason = places.into_iter().find_map(Value::as_str).map_or_else(|| body.to_string(), str::to_owned);
        let reason = Some(text::summary(&reason, 2000)).filter(|reason| !reason.is_empty());
        let error =
            Error::new(format!("{} {what}{}", endpoint.label(), reason.map(|r| format!(": {r}")).unwrap_or_default()));
        let words = Words::new(&without_echo(body).to_string());
        let (hint, retry) = match (status, &endpoint.key_source) {
            (401, Some(source)) => (format!("Check the API key from {source}."), Retry::Unauthorized),
            (400, Some(source)) if words.say(&["api key"]) => {
                (format!("Check the API key from {source}."), Retry::Never)
            }
            (403, Some(source)) => (format!("Check the API key from {source}."), Retry::Never),
            (401 | 403, None) => {
                (format!("No API key was sent; name its variable in {}.", endpoint.setting("env_key")), Retry::Never)
            }
            _ if status == 413 || (status != 429 && words.mean_overflow()) => (
                format!(
                    "{}, run `interpreter exec resume --last /compact`, or start a new session.",
                    endpoint.larger_window()
                ),
                Retry::Overflow,
            ),
            _ if words.say(NO_IMAGES) => ("Set `images.describe` or `images.ocr`.".into(), Retry::Blind),
            _ if words.say(NO_TOOLS) => {
                ("Pass -c tool_style=code-blocks, which needs no tool calling.".into(), Retry::Never)
            }
            (503, _) if words.say(&["loading model"]) => ("Try again once it has loaded.".into(), Retry::Loading),
            _ if status == 402 || words.say(SPENT) => {
                ("Check your plan and billing with the provider.".into(), Retry::Never)
            }
            (300..=399, _) => {
                (format!("Redirects are not followed; correct {}.", endpoint.setting("base_url")), Retry::Never)
            }
            (404 | 405, _) => {
                (format!("Check the model's name, {} and `wire_api`.", endpoint.setting("base_url")), Retry::Never)
            }
            (408 | 429 | 500.., _) => ("Try again later.".into(), Retry::Request),
            _ => ("Check the model's name and settings.".into(), Retry::Never),
        };
        let adaptable = matches!(status, 400 | 422 | 500) && !matches!(retry, Retry::Overflow | Retry::Blind);
        Self {
            quirks: if adaptable { words.quirks() } else { Vec::new() },
            wait: (retry == Retry::Loading).then_some(LOADING_WAIT),
            ..Self::new(error.hint(hint), retry)
        }
    }
}

/// A validator quotes the request back, and the conversation's words are not the server's.
fn without_echo(body: &Value) -> Value {
    match body {
        Value::Array(items) => items.iter().map(without_echo).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "input")
            .map(|(name, it)| (name.clone(), without_echo(it)))
            .collect(),
        other => other.clone(),
    }
}

/// `Retry-After` in seconds or as a date, or its finer cousin.
fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let value = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str, unit: f64| Duration::try_from_secs_f64(value(name)?.parse::<f64>().ok()? * unit).ok();
    let date =
        || Some(http_date(value(header::RETRY_AFTER.as_str())?)?.duration_since(SystemTime::now()).unwrap_or_default());
    number("retry-after-ms", 0.001).or_else(|| number(header::RETRY_AFTER.as_str(), 1.0)).or_else(date)
}

/// As in "Sun, 06 Nov 1994 08:49:37 GMT".
fn http_date(text: &str) -> Option<SystemTime> {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let [_, day, month, year, time, "GMT"] = *text.split(' ').collect::<Vec<_>>() else { return None };
    let month = MONTHS.iter().position(|name| *name == month)? + 1;
    humantime::parse_rfc3339(&format!("{year}-{month:02}-{day}T{time}Z")).ok()
}
