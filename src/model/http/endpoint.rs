//! Where a provider is, and the credential that belongs to it and to no other.

use crate::config::settings::{Provider, ServerKind, WireApi};
use crate::config::tree::Layer;
use crate::config::{Config, secrets};
use crate::error::{Error, Result};
use crate::model::choice::OPENAI;
use crate::net::{self, HeaderMap, HeaderName, HeaderValue, Url, header};

const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Endpoint {
    pub id: String,
    pub provider: Provider,
    base: Url,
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
        let provider = config.provider(id)?.unwrap_or_default();
        let base = base_url(config, id, &provider)?;
        net::check_offline(config.settings.offline, &base)?;
        let key = if provider.auth.is_some() { None } else { key(config, id, &provider, &base)? };
        let path = match provider.wire_api {
            WireApi::Chat => "chat/completions",
            WireApi::Responses => "responses",
            WireApi::Messages if base.path().trim_end_matches('/').ends_with("/v1") => "messages",
            WireApi::Messages => "v1/messages",
        };
        let mut url = base.clone();
        url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));

        let mut endpoint = Self {
            id: id.to_owned(),
            provider: provider.clone(),
            base,
            url,
            headers: HeaderMap::new(),
            key_source: None,
        };
        endpoint.set_header(header::CONTENT_TYPE.as_str(), "application/json", "")?;
        endpoint.set_header(header::ACCEPT.as_str(), "text/event-stream", "")?;
        if provider.wire_api == WireApi::Messages {
            endpoint.set_header("anthropic-version", ANTHROPIC_VERSION, "")?;
        }
        key.map(|key| endpoint.set_key(&key.value, key.source)).transpose()?;
        for (name, value) in &provider.http_headers {
            endpoint.set_header(name, value, &format!("a value in `model_providers.{id}.http_headers`"))?;
        }
        for (name, variable) in &provider.env_http_headers {
            config.variables.get(variable).map(|value| endpoint.set_header(name, &value, variable)).transpose()?;
        }
        Ok(endpoint)
    }

    fn set_header(&mut self, name: &str, value: &str, source: &str) -> Result<()> {
        let invalid = || {
            Error::new(format!("{source} cannot be sent as the header `{name}`"))
                .hint("Remove any line break or control character from it.")
        };
        let mut value = HeaderValue::from_str(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        self.headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        Ok(())
    }

    pub fn set_key(&mut self, key: &str, source: String) -> Result<()> {
        let usual = if self.provider.wire_api == WireApi::Messages { "x-api-key" } else { "authorization" };
        let name = self.provider.key_header.as_deref().unwrap_or(usual).to_ascii_lowercase();
        let scheme = if name == "authorization" { "Bearer " } else { "" };
        self.set_header(&name, &format!("{scheme}{key}"), &source)?;
        self.key_source = Some(source);
        Ok(())
    }

    pub fn client(&self) -> Result<net::Client> {
        let Some(file) = &self.provider.ca_file else { return Ok(net::Client::default()) };
        net::Client::trusting(file).map_err(|error| error.within(self.setting("ca_file")))
    }

    /// A question to the server's own API, whose paths start beside `/v1`.
    pub fn lookup(&self, path: &str, body: Option<String>) -> net::Request {
        let (mut url, mut headers) = (self.base.clone(), self.headers.clone());
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/').trim_end_matches("/v1")));
        headers.remove(header::ACCEPT);
        net::Request { purpose: "model lookup", url, headers, body: body.map(Into::into) }
    }

    /// A request to another of the provider's paths.
    pub fn post(&self, purpose: &'static str, path: &str, body: Vec<u8>) -> net::Request {
        let (mut url, mut headers) = (self.base.clone(), self.headers.clone());
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        headers.remove(header::ACCEPT);
        net::Request { purpose, url, headers, body: Some(body) }
    }

    /// The start of a next step.
    pub fn larger_window(&self) -> String {
        let how = match self.provider.server {
            Some(ServerKind::Ollama) => " (start Ollama with OLLAMA_CONTEXT_LENGTH=32768)",
            Some(ServerKind::Lmstudio) => " (load it with `lms load --context-length 32768`)",
            Some(ServerKind::LlamaCpp) => " (start llama-server with -c 32768)",
            Some(ServerKind::Vllm) => " (start vLLM with a larger --max-model-len)",
            None if net::is_loopback(&self.url) => " (OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama-server)",
            None => "",
        };
        format!("Give the model a larger context window{how}")
    }

    pub fn request(&self, body: String) -> net::Request {
        net::Request { purpose: "model", url: self.url.clone(), headers: self.headers.clone(), body: Some(body.into()) }
    }

    /// As in "openai (https://api.openai.com)".
    pub fn label(&self) -> String {
        format!("{} ({})", self.id, net::origin(&self.url))
    }

    pub fn setting(&self, name: &str) -> String {
        format!("`model_providers.{}.{name}`", self.id)
    }
}

pub fn base_url(config: &Config, id: &str, provider: &Provider) -> Result<Url> {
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
        _ if built_in => {
            let filled = provider.base_url.as_deref().map(|url| fill(config, id, provider, url));
            (own_setting.as_str(), filled.transpose()?)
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
    if !provider.query_params.is_empty() {
        url.query_pairs_mut().extend_pairs(&provider.query_params);
    }
    Ok(url)
}

/// Puts a variable's value for the `{NAME}` in a built-in URL. It is one label, so the key cannot be led elsewhere.
fn fill(config: &Config, id: &str, provider: &Provider, url: &str) -> Result<String> {
    let Some((start, (name, end))) = url.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)))
    else {
        return Ok(url.into());
    };
    let variable = |name| config.variables.get(name);
    let value = match name {
        "AWS_REGION" => {
            provider.aws.region.clone().or_else(|| variable(name)).or_else(|| variable("AWS_DEFAULT_REGION"))
        }
        _ => variable(name),
    };
    let problem = match value {
        Some(value) if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => {
            return Ok(format!("{start}{value}{end}"));
        }
        Some(_) => "may hold only letters, digits and hyphens",
        None => "is not set",
    };
    Err(Error::new(format!("`{id}` is at {url}, and {name} {problem}"))
        .hint(format!("Set {name}, or `model_providers.{id}.base_url`.")))
}

fn key(config: &Config, id: &str, provider: &Provider, url: &Url) -> Result<Option<Key>> {
    let missing = |variable: &str| {
        let hint = format!(
            "Set {variable} in the environment or in {}, or run `interpreter login --provider {id}`.",
            config.home.root().join(".env").display()
        );
        Error::new(format!("there is no API key for `{id}`")).hint(hint)
    };
    if let Some(variable) = &provider.env_key {
        return from_variable(config, variable)
            .or_else(|| from_keyring(config, id))
            .map(Some)
            .ok_or_else(|| missing(variable));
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
    Ok(saved.map(|value| Key { value, source: path.display().to_string() }).or_else(|| from_keyring(config, OPENAI)))
}

fn from_keyring(config: &Config, id: &str) -> Option<Key> {
    crate::model::keyring::find(config, id).map(|value| Key { value, source: "the keyring".into() })
}

fn from_variable(config: &Config, name: &str) -> Option<Key> {
    config.variables.get(name).map(|value| Key { value, source: name.to_owned() })
}
