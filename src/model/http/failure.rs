//! Why an attempt failed, what the user can do, and whether trying again could help.

use std::time::Duration;

use serde_json::Value;

use super::endpoint::Endpoint;
use crate::error::Error;
use crate::net::{self, Response, header};
use crate::text;

/// A server that asks for more than this is not worth waiting for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const ERROR_BODY_BYTES: usize = 64 * 1024;
const ERROR_BODY_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// Counted against `request_max_retries`.
    Request,
    /// Counted against `stream_max_retries`.
    Stream,
}

pub struct Failure {
    pub error: Error,
    pub retry: Retry,
    pub wait: Option<Duration>,
}

impl Failure {
    pub fn last(error: Error) -> Self {
        Self::new(error, Retry::Never)
    }

    fn new(error: Error, retry: Retry) -> Self {
        Self { error, retry, wait: None }
    }

    pub fn unreachable(endpoint: &Endpoint, failure: &net::Failure) -> Self {
        let error = Error::new(format!("cannot reach {}: {}", endpoint.label(), failure.cause));
        if failure.untrusted_certificate {
            return Self::last(error.hint("If it uses a private CA, point SSL_CERT_FILE at that CA's certificate."));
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
        let retry_after =
            response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let wait = retry_after.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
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
            Some(wait) if wait > LONGEST_WAIT => {
                let wait = humantime::format_duration(Duration::from_secs(wait.as_secs()));
                failure = Self::last(failure.error.hint(format!("It asks you to try again in {wait}.")));
            }
            wait => failure.wait = wait,
        }
        failure
    }

    /// An error that arrives as an event, after status 200.
    pub fn in_stream(endpoint: &Endpoint, event: &Value) -> Option<Self> {
        let details = [&event["error"]["error"], &event["error"], &event["response"]["error"]]
            .into_iter()
            .find(|error| !error.is_null());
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
        failure.retry = if failure.retry == Retry::Never { Retry::Never } else { Retry::Stream };
        Some(failure)
    }

    fn classify(endpoint: &Endpoint, status: u16, what: &str, body: &Value) -> Self {
        let places = [&body["error"]["message"], &body["message"], &body["error"], &body["detail"], body];
        let reason = places.into_iter().find_map(Value::as_str).map_or_else(|| body.to_string(), str::to_owned);
        let reason = Some(text::summary(&reason, 2000)).filter(|reason| !reason.is_empty());
        let error =
            Error::new(format!("{} {what}{}", endpoint.label(), reason.map(|r| format!(": {r}")).unwrap_or_default()));
        let words = body.to_string().to_ascii_lowercase().replace('_', " ");
        let says = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
        let (hint, retry) = match (status, &endpoint.key_source) {
            (401 | 403, Some(source)) => (format!("Check the API key from {source}."), Retry::Never),
            (401 | 403, None) => {
                (format!("No API key was sent; name its variable in {}.", endpoint.setting("env_key")), Retry::Never)
            }
            _ if says(&["context length", "context size", "context window", "prompt is too long"]) => {
                ("Give the model a larger context window, or start a new session.".into(), Retry::Never)
            }
            _ if status == 402 || says(&["insufficient quota", "credit balance"]) => {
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
        Self::new(error.hint(hint), retry)
    }
}
