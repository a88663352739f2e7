//! Carries messages to a server over streamable HTTP. Each is a request that the gate records.

use std::cell::RefCell;
use std::rc::Rc;

use futures::StreamExt;
use serde_json::Value;
use tokio::task::JoinSet;

use super::link::{Inbox, Wire};
use super::oauth;
use crate::config::Config;
use crate::config::extensions::McpServer;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::gate::extensions::Outlet;
use crate::net::{self, HeaderMap, HeaderName, StatusCode, Url};

const PURPOSE: &str = "mcp";
const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const MOST_AT_ONCE: usize = 16;

struct Carrier {
    name: String,
    url: Url,
    headers: RefCell<HeaderMap>,
    client: RefCell<net::Client>,
    outlet: Outlet,
}

pub fn address(server: &McpServer) -> Result<Url> {
    let url = server.url.as_deref().and_then(|url| Url::parse(url).ok());
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| Error::new("it has no valid `url`").hint("Give one that starts with https://."))
}

pub fn client(server: &McpServer) -> Result<net::Client> {
    server.ca_file.as_deref().map_or_else(|| Ok(net::Client::default()), net::Client::trusting)
}

pub fn unreachable(url: &Url, failure: &net::Failure) -> Error {
    let error = Error::new(format!("cannot reach {}: {}", net::origin(url), failure.cause));
    if failure.untrusted_certificate {
        error.hint("For a private CA, set its `ca_file` or SSL_CERT_FILE.")
    } else {
        error
    }
}

pub async fn start(config: &Config, gate: &Gate, name: &str, server: &McpServer) -> Result<Wire> {
    let url = address(server)?;
    let token = match &server.bearer_token_env_var {
        Some(variable) => Some(config.variables.get(variable).ok_or_else(|| {
            Error::new(format!("{variable} is not set")).hint("Export it, or put it in .env in the home.")
        })?),
        None => oauth::token(config, name, server).await?,
    };
    let usual = [("accept", "application/json, text/event-stream"), ("content-type", "application/json")];
    let named = server.env_http_headers.iter().filter_map(|(name, it)| Some((name.clone(), config.variables.get(it)?)));
    let all = usual.into_iter().map(|(name, value)| (name.into(), value.into()));
    let all = all.chain(token.map(|token| ("authorization".into(), format!("Bearer {token}"))));
    let mut headers = HeaderMap::new();
    for (name, value) in all.chain(server.http_headers.clone()).chain(named) {
        let invalid = || Error::new(format!("the header `{name}` is not valid")).hint("Correct it.");
        headers.insert(name.parse::<HeaderName>().map_err(|_| invalid())?, value.parse().map_err(|_| invalid())?);
    }
    let (headers, client) = (headers.into(), client(server)?.into());
    let carrier = Rc::new(Carrier { name: name.into(), url, headers, client, outlet: gate.outlet() });
    Ok(Wire::new(config.settings.limits.reply_bytes, async move |mut outgoing, inbox| {
        let mut requests = JoinSet::new();
        while let Some(Some(message)) = inbox.stop.or(outgoing.next()).await {
            let (carrier, inbox, message) = (carrier.clone(), inbox.clone(), serde_json::json!(message));
            while requests.try_join_next().is_some() {}
            if message["id"].is_null() || message["method"].is_null() {
                // In order, and one at a time.
                inbox.stop.or(carrier.post(&message, &inbox)).await;
            } else if requests.len() >= MOST_AT_ONCE {
                inbox.give_up("it leaves every request unanswered".into());
            } else {
                requests.spawn_local(async move {
                    let outcome = carrier.post(&message, &inbox).await;
                    outcome.err().into_iter().for_each(|error| inbox.refuse(&message["id"], &error.to_string()));
                });
            }
        }
        requests.shutdown().await;
    }))
}

impl Carrier {
    async fn post(&self, message: &Value, inbox: &Inbox) -> Result<()> {
        let (url, headers) = (self.url.clone(), self.headers.borrow().clone());
        let permit = self.outlet.admit(net::Request {
            purpose: PURPOSE,
            url,
            headers,
            body: Some(message.to_string().into()),
        })?;
        let mut client = self.client.borrow().clone();
        let mut response = client.send(permit).await.map_err(|failure| unreachable(&self.url, &failure))?;
        self.client.replace(client);
        if let Some(problem) = self.problem_with(&response) {
            // The next call begins afresh, with a new session and a renewed token.
            inbox.give_up(problem.to_string());
            return Err(problem);
        }
        response.headers().get(SESSION).map(|id| self.headers.borrow_mut().insert(SESSION, id.clone()));
        let (mut parser, mut is_open) =
            (net::sse::Parser::default(), !message["id"].is_null() && !message["method"].is_null());
        if !is_open {
            return Ok(());
        }
        while is_open {
            let chunk = response.chunk().await.map_err(|cause| unreachable(&self.url, &cause.into()))?;
            is_open = chunk.is_some();
            for event in chunk.map(|bytes| parser.push(&bytes)).unwrap_or_else(|| parser.finish()) {
                if message["method"] == "initialize" {
                    let answer: Value = serde_json::from_str(&event).unwrap_or_default();
                    let version = answer["result"]["protocolVersion"].as_str().and_then(|it| it.parse().ok());
                    version.map(|version| self.headers.borrow_mut().insert(VERSION, version));
                }
                if inbox.deliver(event.as_bytes()) {
                    return Ok(());
                }
            }
            if parser.held() > inbox.limit {
                return Err(Error::new(inbox.too_large()));
            }
        }
        Err(Error::new("it closed the stream with no answer"))
    }

    fn problem_with(&self, response: &net::Response) -> Option<Error> {
        let error = Error::new(format!("{} answered {}", net::origin(&self.url), response.status()));
        match response.status() {
            status if status.is_success() => None,
            StatusCode::UNAUTHORIZED => {
                Some(error.hint(format!("Check its token, or run `interpreter mcp login {}`.", self.name)))
            }
            status if status.is_redirection() => Some(error.hint("No redirect is followed, so give the final `url`.")),
            _ => Some(error),
        }
    }
}
