//! Credentials: where they come from, and keeping them out of everything that is shown or stored.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::settings::Settings;
use crate::error::{Error, Result};
use crate::text;

pub const MASK: &str = "[redacted]";
/// Masking anything shorter would garble ordinary text.
const SHORTEST_TOKEN: usize = 8;

/// A stand-in such as `ollama` or `lm-studio` is not a secret, and masking it would garble ordinary text.
pub(super) fn could_be_real(key: &str) -> bool {
    key.len() >= 20 || (key.len() >= 10 && key.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()))
}

/// Variables that hold a model key whichever providers are configured.
pub const OPENAI_KEY_VARIABLES: [&str; 2] = ["CODEX_API_KEY", "OPENAI_API_KEY"];

/// The process environment over the home's `.env`. The file is never exported, so commands do not see it.
#[derive(Debug, Clone, Default)]
pub struct Variables {
    from_file: BTreeMap<String, SecretString>,
}

impl Variables {
    pub fn load(path: &Path, limit: u64) -> Result<Self> {
        let source = text::read_settings(path, limit)?.unwrap_or_default().replace("\r\n", "\n");
        let mut from_file = BTreeMap::new();
        for pair in dotenvy::from_read_iter(source.as_bytes()) {
            let (name, value) = pair.map_err(|cause| {
                // The library's own message quotes the line, secret and all.
                let start = match &cause {
                    dotenvy::Error::LineParse(part, _) => source.find(part.trim_end()),
                    _ => None,
                };
                let line = start.map_or(1, |start| source[..start].matches('\n').count() + 1);
                Error::new(format!("{}:{line}: this is not NAME=value", path.display()))
                    .hint("Correct that line. A value with spaces needs quotes.")
            })?;
            if !name.to_ascii_uppercase().starts_with("CODEX_") {
                from_file.insert(name, value.into());
            }
        }
        Ok(Self { from_file })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).chain(self.from_file.keys().cloned())
    }

    /// A variable's value without surrounding space, if that leaves anything.
    pub fn get(&self, name: &str) -> Option<String> {
        let filled = |value: &str| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        let exported = std::env::var(name).ok().and_then(|value| filled(&value));
        exported.or_else(|| filled(self.from_file.get(name)?.expose_secret()))
    }
}

/// The API key that upstream's `login` saved.
pub fn saved_openai_key(path: &Path, limit: u64) -> Result<Option<String>> {
    let Some(source) = text::read_settings(path, limit)? else { return Ok(None) };
    let saved: Value = serde_json::from_str(&source).map_err(|cause| {
        Error::new(format!("{}:{}: invalid JSON", path.display(), cause.line())).hint("Correct or remove the file.")
    })?;
    Ok(saved["OPENAI_API_KEY"].as_str().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()))
}

/// The variables that a provider, an MCP server or the search service reads a credential from.
pub fn key_variables(settings: &Settings) -> Vec<String> {
    let providers = settings.model_providers.values();
    let named = providers.flat_map(|provider| provider.env_key.iter().chain(provider.env_http_headers.values()));
    let servers = settings.mcp_servers.values();
    named
        .chain(servers.flat_map(|server| server.bearer_token_env_var.iter().chain(server.env_http_headers.values())))
        .map(String::as_str)
        .chain(settings.web.key_variable())
        .chain(OPENAI_KEY_VARIABLES)
        .chain(super::providers::key_variables())
        .map(Into::into)
        .collect()
}

/// Whether the value of this setting must not be shown or recorded.
pub fn is_secret_setting(path: &[String]) -> bool {
    let holders = ["experimental_bearer_token", "http_headers", "patterns", "query_params", "set"];
    path.iter().any(|name| holders.contains(&name.as_str()))
        || matches!(path, [table, _, field, ..] if table == "mcp_servers" && field == "env")
        || path.ends_with(&["auth".into(), "args".into()])
}

pub(super) fn masked_values<S: serde::Serializer>(table: &BTreeMap<String, String>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(table.keys().map(|name| (name, MASK)))
}

/// Whether a header or query parameter of this name carries a credential.
fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "key", "token", "secret", "sig", "cookie", "password"].iter().any(|part| name.contains(part))
}

/// The `user:password` part of a URL.
pub fn url_login(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    Some(authority.rsplit_once('@')?.0)
}

/// Replaces the agent's own credentials in any text. Output gets more than this: see `masking`.
/// Clones share one list, so a token that arrives later is known to all of them.
#[derive(Debug, Clone, Default)]
pub struct Redactor {
    secrets: Arc<RwLock<Vec<SecretString>>>,
}

impl Redactor {
    pub fn new(settings: &Settings, variables: &Variables, saved_key: Option<String>) -> Self {
        let mut values: Vec<String> = key_variables(settings).iter().filter_map(|name| variables.get(name)).collect();
        values.extend(saved_key);
        let urls = settings.model_providers.values().filter_map(|provider| provider.base_url.as_deref());
        let urls = urls.chain(settings.mcp_servers.values().filter_map(|server| server.url.as_deref()));
        let others = [&settings.openai_base_url, &settings.forward.to, &settings.web.url];
        for url in urls.chain(others.into_iter().flatten().map(String::as_str)) {
            values.extend(url_login(url).and_then(|login| login.rsplit(':').next()).map(str::to_owned));
            let query = url.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
            let pairs = query.filter_map(|pair| pair.split_once('='));
            values.extend(pairs.filter(|(name, _)| names_a_credential(name)).map(|(_, value)| value.to_owned()));
        }
        for provider in settings.model_providers.values() {
            values.extend(provider.experimental_bearer_token.clone());
        }
        let tables = settings.model_providers.values().flat_map(|it| [&it.http_headers, &it.query_params]);
        let tables = tables.chain(settings.mcp_servers.values().flat_map(|it| [&it.http_headers, &it.env]));
        let credentials =
            tables.chain([&settings.forward.http_headers]).flatten().filter(|(name, _)| names_a_credential(name));
        values.extend(credentials.filter_map(|(_, value)| value.split(' ').next_back().map(str::to_owned)));
        for server in settings.mcp_servers.values() {
            let words: Vec<&str> = server.args.iter().flat_map(|it| it.splitn(2, '=')).collect();
            let is_key = |pair: &&[&str]| {
                pair[0].starts_with('-') && names_a_credential(pair[0]) && !pair[1].contains(['/', ' '])
            };
            values.extend(words.windows(2).filter(is_key).map(|pair| pair[1].to_owned()));
        }
        values.retain(|value| could_be_real(value));
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self::of(values.into_iter().map(SecretString::from).collect())
    }

    pub(super) fn of(secrets: Vec<SecretString>) -> Self {
        Self { secrets: Arc::new(RwLock::new(secrets)) }
    }

    /// The longest first. The list only grows.
    pub(super) fn secrets(&self) -> RwLockReadGuard<'_, Vec<SecretString>> {
        self.secrets.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a credential that was obtained at run time.
    pub fn learn(&self, secret: &str) {
        let mut secrets = self.secrets.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= SHORTEST_TOKEN && !secrets.iter().any(|known| known.expose_secret() == secret) {
            let place = secrets.partition_point(|known| known.expose_secret().len() > secret.len());
            secrets.insert(place, secret.into());
        }
    }

    pub fn text(&self, mut text: String) -> String {
        for secret in self.secrets().iter().map(ExposeSecret::expose_secret) {
            if text.contains(secret) {
                text = text.replace(secret, MASK);
            }
        }
        text
    }

    pub fn finds(&self, text: &str) -> bool {
        self.secrets().iter().any(|secret| text.contains(secret.expose_secret()))
    }

    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            _ => {}
        }
    }
}
