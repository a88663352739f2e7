//! Where a provider is, and the credential that belongs to it and to no other.

use crate::config::settings::{Provider, WireApi};
use crate::config::tree::Layer;
use crate::config::{Config, secrets};
use crate::error::{Error, Result};
use crate::model::choice::OPENAI;
use crate::net::{self, HeaderMap, HeaderName, HeaderValue, Url, header};

const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Endpoint {
    pub id: String,
    pub provider: Provider,
    pub url: Url,
    headers: HeaderMap,
    /// Where the key came from, for a message about a wrong one.
    pub key_source: Option<String>,
}

pub struct Key {
    value: String,
    source: String,
}

impl Endpoint {
    pub fn new(config: &Config, id: &str) -> Result<Self> {
        let provider = config.settings.model_providers.get(id).cloned().unwrap_or_default();
        let url = url(config, id, &provider)?;
        let key = key(config, id, &provider, &url)?;

        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str, source: &str| {
            let invalid = || {
                Error::new(format!("{source} cannot be sent as the header `{name}`"))
                    .hint("Remove any line break or control character from it.")
            };
            let mut value = HeaderValue::from_str(value).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
            Ok::<_, Error>(())
        };
        set(header::CONTENT_TYPE.as_str(), "application/json", "")?;
        set(header::ACCEPT.as_str(), "text/event-stream", "")?;
        if provider.wire_api == WireApi::Messages {
            set("anthropic-version", ANTHROPIC_VERSION, "")?;
        }
        match &key {
            Some(key) if provider.wire_api == WireApi::Messages => set("x-api-key", &key.value, &key.source)?,
            Some(key) => set(header::AUTHORIZATION.as_str(), &format!("Bearer {}", key.value), &key.source)?,
            None => {}
        }
        for (name, value) in &provider.http_headers {
            set(name, value, &format!("a value in `model_providers.{id}.http_headers`"))?;
        }
        for (name, variable) in &provider.env_http_headers {
            config.variables.get(variable).map(|value| set(name, &value, variable)).transpose()?;
        }
        Ok(Self { id: id.to_owned(), provider, url, headers, key_source: key.map(|key| key.source) })
    }

    pub fn request(&self, body: String) -> net::Request {
        net::Request { purpose: "model", url: self.url.clone(), headers: self.headers.clone(), body: Some(body) }
    }

    /// As in "openai (https://api.openai.com)".
    pub fn label(&self) -> String {
        format!("{} ({})", self.id, net::origin(&self.url))
    }

    pub fn setting(&self, name: &str) -> String {
        format!("`model_providers.{}.{name}`", self.id)
    }
}

fn url(config: &Config, id: &str, provider: &Provider) -> Result<Url> {
    let own_setting = format!("model_providers.{id}.base_url");
    let built_in = config.origin(&own_setting).layer == Layer::Default;
    let local_override = || {
        let port = || Some(format!("http://localhost:{}/v1", config.variables.get("CODEX_OSS_PORT")?));
        config.variables.get("CODEX_OSS_BASE_URL").or_else(port)
    };
    let (setting, base) = match (id, &config.settings.openai_base_url) {
        (OPENAI, Some(base)) => ("openai_base_url", Some(base.clone())),
        ("ollama" | "lmstudio", _) if built_in => {
            (own_setting.as_str(), local_override().or(provider.base_url.clone()))
        }
        _ => (own_setting.as_str(), provider.base_url.clone()),
    };
    let parsed = base.as_deref().and_then(|base| Url::parse(base.trim()).ok());
    let Some(mut url) = parsed.filter(|url| matches!(url.scheme(), "http" | "https")) else {
        let (origin, problem) = match base {
            Some(_) => (config.origin(setting), "is not an http or https URL"),
            None => (config.origin(&format!("model_providers.{id}")), "is missing"),
        };
        return Err(
            Error::new(format!("{origin}: `{setting}` {problem}")).hint("Write it as in \"http://localhost:8080/v1\".")
        );
    };
    let base_path = url.path().trim_end_matches('/');
    let path = match provider.wire_api {
        WireApi::Chat => "chat/completions",
        WireApi::Responses => "responses",
        WireApi::Messages if base_path.ends_with("/v1") => "messages",
        WireApi::Messages => "v1/messages",
    };
    url.set_path(&format!("{base_path}/{path}"));
    if !provider.query_params.is_empty() {
        url.query_pairs_mut().extend_pairs(&provider.query_params);
    }
    Ok(url)
}

fn key(config: &Config, id: &str, provider: &Provider, url: &Url) -> Result<Option<Key>> {
    let missing = |variable: &str| {
        let hint = format!("Set {variable} in the environment or in {}.", config.home.root().join(".env").display());
        Error::new(format!("there is no API key for `{id}`")).hint(hint)
    };
    if let Some(variable) = &provider.env_key {
        return from_variable(config, variable).map(Some).ok_or_else(|| missing(variable));
    }
    if let Some(token) = &provider.experimental_bearer_token {
        let source = config.origin(&format!("model_providers.{id}.experimental_bearer_token")).to_string();
        return Ok(Some(Key { value: token.trim().to_owned(), source }));
    }
    if !provider.requires_openai_auth {
        return Ok(None);
    }
    match openai_login(config)?.or_else(|| from_variable(config, "OPENAI_API_KEY")) {
        // Without a key the prompt would leave the machine only to be refused.
        None if url.host_str() == Some("api.openai.com") => Err(missing("OPENAI_API_KEY")),
        key => Ok(key),
    }
}

/// A key that the owner gave to this program, as against one that is merely in the environment.
pub fn openai_login(config: &Config) -> Result<Option<Key>> {
    if let Some(key) = from_variable(config, "CODEX_API_KEY") {
        return Ok(Some(key));
    }
    let path = config.home.root().join("auth.json");
    let saved = secrets::saved_openai_key(&path, config.settings.limits.config_bytes)?;
    Ok(saved.map(|value| Key { value, source: path.display().to_string() }))
}

fn from_variable(config: &Config, name: &str) -> Option<Key> {
    config.variables.get(name).map(|value| Key { value, source: name.to_owned() })
}
