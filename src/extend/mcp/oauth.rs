//! Signs in to a server by OAuth 2.1 with PKCE, and keeps its token fresh. Each request passes the gate.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http;
use crate::config::Config;
use crate::config::extensions::McpServer;
use crate::error::{Context, Error, Result, if_exists};
use crate::home::durable;
use crate::ledger::{catalog, data};
use crate::net::callback::Callback;
use crate::net::{self, HeaderValue, Url, header};
use crate::sandbox::policy::Policy;
use crate::{digest, gate, text};

const PURPOSE: &str = "mcp login";
const VERSION: u32 = 1;
const ANSWER_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
/// A token is renewed this many seconds early.
const MARGIN: i64 = 60;

#[derive(Default, Serialize, Deserialize)]
struct Login {
    v: u32,
    /// The token goes to no other.
    url: String,
    resource: String,
    token_endpoint: String,
    client_id: String,
    client_secret: Option<String>,
    access_token: String,
    refresh_token: Option<String>,
    /// In seconds since 1970.
    expires: Option<i64>,
}

struct Asker<'a> {
    config: &'a Config,
    /// The run's own.
    policy: Policy,
    client: net::Client,
    server: Url,
}

fn file(config: &Config, name: &str) -> PathBuf {
    config.home.root().join(format!("credentials/mcp-{}.json", &digest::of(name.as_bytes())[..16]))
}

fn load(config: &Config, name: &str, server: &McpServer) -> Option<Login> {
    let login = serde_json::from_slice::<Login>(&std::fs::read(file(config, name)).ok()?).ok()?;
    (login.v == VERSION && Some(&login.url) == server.url.as_ref()).then_some(login)
}

pub fn is_signed_in(config: &Config, name: &str, server: &McpServer) -> bool {
    load(config, name, server).is_some()
}

/// Returns whether there was a login.
pub fn sign_out(config: &Config, name: &str) -> Result<bool> {
    let path = file(config, name);
    if path.exists() {
        catalog::add(&config.home, &data::SettingChange { key: &format!("mcp.{name}"), value: "signed out" })?;
    }
    Ok(if_exists(std::fs::remove_file(&path)).at("remove", &path)?.is_some())
}

/// By then it is masked everywhere.
pub async fn token(config: &Config, name: &str, server: &McpServer) -> Result<Option<String>> {
    let Some(mut login) = load(config, name, server) else { return Ok(None) };
    let is_stale = login.expires.is_some_and(|time| time - MARGIN < jiff::Timestamp::now().as_second());
    if let Some(refresh) = login.refresh_token.clone().filter(|_| is_stale) {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", &refresh)];
        let renewed = Asker::new(config, server)?.redeem(name, &mut login, &grant).await;
        renewed.map_err(|error| error.hint(format!("Run `interpreter mcp login {name}`.")))?;
    }
    config.redactor.learn(&login.access_token);
    Ok(Some(login.access_token))
}

/// `show` gives the owner the page to open.
pub async fn sign_in(config: &Config, name: &str, server: &McpServer, show: impl FnOnce(&Url)) -> Result<()> {
    let (mut asker, callback) = (Asker::new(config, server)?, Callback::listen().await?);
    let (resource, service) = asker.discover().await?;
    let scopes = resource["scopes_supported"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let scope = if server.scopes.is_empty() { scopes.collect::<Vec<_>>().join(" ") } else { server.scopes.join(" ") };
    let client = match &server.oauth_client_id {
        Some(id) => json!({"client_id": id}),
        None => {
            let us = json!({
                "client_name": "interpreter", "redirect_uris": [callback.url.as_str()], "response_types": ["code"],
                "grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": "none",
            });
            let place = asker.endpoint(&service, "registration_endpoint");
            let place = place.map_err(|error| error.hint("Register a client yourself, and set `oauth_client_id`."))?;
            asker.json(place, Some(("application/json", us.to_string()))).await?
        }
    };
    let word = |value: &Value| value.as_str().map(str::to_owned);
    let mut login = Login {
        v: VERSION,
        url: server.url.clone().unwrap_or_default(),
        resource: server.oauth_resource.clone().or(word(&resource["resource"])).unwrap_or(asker.server.to_string()),
        token_endpoint: asker.endpoint(&service, "token_endpoint")?.into(),
        client_id: word(&client["client_id"]).ok_or_else(|| Error::new("the service gave no client id"))?,
        client_secret: word(&client["client_secret"]),
        ..Login::default()
    };
    let (verifier, state, mut page) = (random()?, random()?, asker.endpoint(&service, "authorization_endpoint")?);
    let query = [
        ("response_type", "code"),
        ("client_id", &login.client_id),
        ("redirect_uri", callback.url.as_str()),
        ("state", &state),
        ("code_challenge", &URL_SAFE_NO_PAD.encode(digest::raw(verifier.as_bytes()))),
        ("code_challenge_method", "S256"),
        ("resource", &login.resource),
        ("scope", &scope),
    ];
    page.query_pairs_mut().extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()));
    show(&page);
    let back = callback.wait(&state).await?;
    let field = |name: &str| back.query_pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into_owned());
    if field("iss").is_some_and(|issuer| service["issuer"] != issuer) {
        return Err(Error::new("the answer came from another service than was asked"));
    }
    let refusal = || Error::new(format!("it was refused: {}", text::summary(&field("error").unwrap_or_default(), 200)));
    let code = field("code").ok_or_else(refusal)?;
    let grant = [
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("code_verifier", &verifier),
        ("redirect_uri", callback.url.as_str()),
    ];
    catalog::add(&config.home, &data::SettingChange { key: &format!("mcp.{name}"), value: "signed in" })?;
    asker.redeem(name, &mut login, &grant).await
}

fn random() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|cause| Error::new(format!("there is no randomness: {cause}")))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

/// With the path after the name, and then without it.
fn well_known(base: &Url, name: &str) -> Vec<Url> {
    let paths = [base.path().trim_end_matches('/'), ""];
    let mut urls: Vec<Url> =
        paths.iter().filter_map(|path| base.join(&format!("/.well-known/{name}{path}")).ok()).collect();
    urls.dedup();
    urls
}

impl<'a> Asker<'a> {
    fn new(config: &'a Config, server: &McpServer) -> Result<Self> {
        Ok(Self {
            config,
            policy: Policy::new(config, Default::default())?,
            client: http::client(server)?,
            server: http::address(server)?,
        })
    }

    /// What the server says of itself, and what its sign-in service does.
    async fn discover(&mut self) -> Result<(Value, Value)> {
        let probe = json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}).to_string();
        let refusal = self.send(self.server.clone(), Some(("application/json", probe))).await?;
        let challenge =
            refusal.headers().get(header::WWW_AUTHENTICATE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let named =
            challenge.split_once("resource_metadata=\"").and_then(|(_, rest)| Url::parse(rest.split('"').next()?).ok());
        let places = named.into_iter().chain(well_known(&self.server, "oauth-protected-resource"));
        let resource = self.first(places.collect()).await.unwrap_or_default();
        // Otherwise one server could have us fetch a token that is good for another.
        let is_itself = |url: &str| Url::parse(url).is_ok_and(|url| url.origin() == self.server.origin());
        if resource["resource"].as_str().is_some_and(|url| !is_itself(url)) {
            return Err(Error::new("it asks for a token that is meant for another server"));
        }
        let issuer = resource["authorization_servers"][0].as_str().and_then(|url| Url::parse(url).ok());
        let issuer = issuer.or(self.server.join("/").ok()).unwrap_or(self.server.clone());
        let appended =
            Url::parse(&format!("{}/.well-known/openid-configuration", issuer.as_str().trim_end_matches('/')));
        let [oauth, openid] =
            ["oauth-authorization-server", "openid-configuration"].map(|name| well_known(&issuer, name));
        let service = self.first([oauth, openid, appended.into_iter().collect()].concat()).await;
        let service =
            service.map_err(|error| error.within("it offers no sign-in").hint("Set `bearer_token_env_var`."))?;
        match service["code_challenge_methods_supported"].as_array().is_some_and(|all| all.contains(&"S256".into())) {
            true => Ok((resource, service)),
            false => Err(Error::new("its sign-in service does not offer PKCE").hint("Set `bearer_token_env_var`.")),
        }
    }

    async fn first(&mut self, places: Vec<Url>) -> Result<Value> {
        let mut outcome = Err(Error::new("there is nowhere to ask"));
        for place in places {
            outcome = self.json(place, None).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn endpoint(&self, service: &Value, name: &str) -> Result<Url> {
        let url = service[name].as_str().and_then(|url| Url::parse(url).ok());
        self.checked(url.ok_or_else(|| Error::new(format!("its sign-in service has no `{name}`")))?)
    }

    /// A server elsewhere must not send us, or the owner's browser, to this machine or anywhere in clear.
    fn checked(&self, url: Url) -> Result<Url> {
        let is_web = ["http", "https"].contains(&url.scheme());
        match net::is_loopback(&url) {
            true if is_web && net::is_loopback(&self.server) => Ok(url),
            false if url.scheme() == "https" => Ok(url),
            _ => Err(Error::new(format!("signing in at {} would not be safe", text::summary(url.as_str(), 200)))),
        }
    }

    async fn send(&mut self, url: Url, body: Option<(&'static str, String)>) -> Result<net::Response> {
        gate::extensions::check_host(&self.policy, self.config.settings.offline, &url)?;
        let mut request = net::Request::get(PURPOSE, self.checked(url.clone())?);
        request.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        request.headers.extend(body.as_ref().map(|(kind, _)| (header::CONTENT_TYPE, HeaderValue::from_static(kind))));
        request.body = body.map(|(_, body)| body.into());
        let sent = tokio::time::timeout(PATIENCE, self.client.send(gate::admit_transfer(self.config, request)?)).await;
        let sent = sent.map_err(|_| Error::new(format!("{} did not answer", net::origin(&url))))?;
        sent.map_err(|failure| http::unreachable(&url, &failure))
    }

    async fn json(&mut self, url: Url, body: Option<(&'static str, String)>) -> Result<Value> {
        let (mut response, mut bytes) = (self.send(url.clone(), body).await?, Vec::new());
        let reading = async {
            while let (Ok(Some(chunk)), true) = (response.chunk().await, bytes.len() < ANSWER_BYTES) {
                bytes.extend_from_slice(&chunk);
            }
        };
        let _ = tokio::time::timeout(PATIENCE, reading).await;
        match serde_json::from_slice(&bytes).unwrap_or_default() {
            answer @ Value::Object(_) if response.status().is_success() => Ok(answer),
            other => {
                let why = text::summary(other["error"].as_str().unwrap_or_default(), 100);
                Err(Error::new(format!("{} answered {} {why}", net::origin(&url), response.status()).trim_end()))
            }
        }
    }

    /// Trades `grant` for a token, and saves that.
    async fn redeem(&mut self, name: &str, login: &mut Login, grant: &[(&str, &str)]) -> Result<()> {
        let place = Url::parse(&login.token_endpoint).map_err(|_| Error::new("the saved login is damaged"))?;
        let mut form = place.clone();
        let ours = [
            ("client_id", Some(&login.client_id)),
            ("client_secret", login.client_secret.as_ref()),
            ("resource", Some(&login.resource)),
        ];
        form.query_pairs_mut()
            .clear()
            .extend_pairs(grant)
            .extend_pairs(ours.iter().filter_map(|(name, value)| Some((name, (*value)?))));
        let answer =
            self.json(place, form.query().map(|form| ("application/x-www-form-urlencoded", form.into()))).await?;
        let word = |key: &str| answer[key].as_str().map(str::to_owned);
        login.access_token = word("access_token").ok_or_else(|| Error::new("the service gave no token"))?;
        login.refresh_token = word("refresh_token").or(login.refresh_token.take());
        login.expires = answer["expires_in"]
            .as_i64()
            .map(|seconds| jiff::Timestamp::now().as_second().saturating_add(seconds.max(0)));
        durable::write(&file(self.config, name), &serde_json::to_vec_pretty(login)?)
    }
}
