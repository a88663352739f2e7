//! Finds local servers, and asks each in its own API what it has and how it is loaded.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::draft::text;
use super::endpoint::{self, Endpoint};
use crate::config::Config;
use crate::config::settings::ServerKind;
use crate::config::tree::Layer;
use crate::error::{Error, Result};
use crate::gate::{self, Permit};
use crate::net;

/// The providers that `--oss` looks for, in order.
const SOUGHT: [&str; 4] = ["ollama", "lmstudio", "llama-cpp", "llama-cpp-9931"];
const PATIENCE: Duration = Duration::from_secs(5);
const ANSWER_BYTES: usize = 8 << 20;

/// What a server says of a model. `None` is for what it does not say.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Listed {
    pub name: String,
    pub loaded: bool,
    /// In tokens, as loaded, which is often far less than the model could take.
    pub window: Option<u64>,
    pub parameters: Option<u64>,
    pub tools: Option<bool>,
    #[serde(skip)]
    pub vision: Option<bool>,
    /// The server passes its requests on to another machine.
    pub remote: bool,
}

impl Listed {
    fn is(&self, name: &str) -> bool {
        self.name == name || self.name.strip_suffix(":latest") == Some(name)
    }
}

#[derive(Serialize)]
pub struct Found {
    pub provider: String,
    pub url: String,
    pub models: Vec<Listed>,
    /// Why there is no list.
    pub problem: Option<String>,
}

pub(super) struct Asker<'a> {
    pub endpoint: &'a Endpoint,
    pub client: &'a mut net::Client,
    pub admit: &'a mut dyn FnMut(net::Request) -> Result<Permit<net::Request>>,
}

impl Asker<'_> {
    /// The outer error is the gate's. The inner one says why the server gave no answer.
    async fn ask(&mut self, path: &str, body: Option<Value>, patience: Duration) -> Result<Result<Value, String>> {
        let permit = (self.admit)(self.endpoint.lookup(path, body.map(|body| body.to_string())))?;
        let answer = async {
            let mut response = self.client.send(permit).await.map_err(|failure| failure.cause)?;
            if !response.status().is_success() {
                return Err(format!("it answered {}", response.status()));
            }
            let mut bytes = Vec::new();
            while bytes.len() <= ANSWER_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                bytes.extend_from_slice(&chunk);
            }
            serde_json::from_slice(&bytes).map_err(|_| "its answer is not JSON".into())
        };
        Ok(tokio::time::timeout(patience, answer).await.unwrap_or_else(|_| Err("it is silent".into())))
    }

    async fn get(&mut self, path: &str) -> Result<Value> {
        Ok(self.ask(path, None, PATIENCE).await?.unwrap_or_default())
    }

    async fn list(&mut self) -> Result<Result<Vec<Listed>, String>> {
        let kind = self.endpoint.provider.server;
        let (path, field) = match kind {
            Some(ServerKind::Ollama) => ("api/tags", "models"),
            Some(ServerKind::Lmstudio) => ("api/v0/models", "data"),
            _ => ("v1/models", "data"),
        };
        let answer = match self.ask(path, None, PATIENCE).await? {
            Ok(answer) if answer[field].is_array() => answer,
            Ok(_) => return Ok(Err("its answer is not a list of models".into())),
            Err(problem) => return Ok(Err(problem)),
        };
        let running = if kind == Some(ServerKind::Ollama) { self.get("api/ps").await? } else { Value::Null };
        let models = rows(&answer[field]).filter_map(|row| describe(kind, row, &running));
        Ok(Ok(models.filter(|model| !model.name.is_empty()).collect()))
    }

    /// What is known of a model once it is ready. A server that will not say is still used.
    pub async fn load(&mut self, name: &str, offline: bool) -> Result<Listed> {
        let refusal = |problem: &str| {
            Error::new(format!("`offline` is set, and {problem} `{name}` on another machine"))
                .hint("Choose a local model from `interpreter models list --oss`.")
        };
        // Ollama may also stand behind a provider that does not say so.
        if offline && [":cloud", "-cloud"].iter().any(|end| name.to_ascii_lowercase().ends_with(end)) {
            return Err(refusal("Ollama runs"));
        }
        let Some(kind) = self.endpoint.provider.server else { return Ok(Listed::default()) };
        let models = self.list().await?.unwrap_or_default();
        // With one model, llama-server answers to any name.
        let only = models.first().filter(|_| kind == ServerKind::LlamaCpp && models.len() == 1);
        let mut model = models.iter().find(|model| model.is(name)).or(only).cloned().unwrap_or_default();
        if offline && model.remote {
            return Err(refusal("Ollama runs"));
        }
        if offline && kind == ServerKind::Ollama && model.name.is_empty() {
            return Err(refusal("Ollama gave no list with this model in it, so it might run"));
        }
        match kind {
            ServerKind::Ollama if !model.name.is_empty() && !model.remote => {
                let which = json!({"model": model.name});
                let shown = self.ask("api/show", Some(which.clone()), PATIENCE).await?.unwrap_or_default();
                model.tools = shown["capabilities"].as_array().map(|all| all.contains(&"tools".into()));
                model.vision = shown["capabilities"].as_array().map(|all| all.contains(&"vision".into()));
                if !model.loaded {
                    // Ollama settles the window only as it loads, and a request with no prompt does just that.
                    let patience = Duration::from_millis(self.endpoint.provider.first_byte_timeout_ms);
                    let _ = self.ask("api/generate", Some(which), patience).await?;
                    model.window = running_as(&self.get("api/ps").await?, &model.name).and_then(window_of);
                }
            }
            ServerKind::LlamaCpp if only.is_some() => {
                let properties = self.get("props").await?;
                model.window = positive(&properties["default_generation_settings"]["n_ctx"]).or(model.window);
                model.tools = properties["chat_template_caps"]["supports_tool_calls"].as_bool();
                model.vision = properties["modalities"]["vision"].as_bool();
            }
            _ => {}
        }
        Ok(model)
    }
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn positive(value: &Value) -> Option<u64> {
    value.as_u64().filter(|number| (1..1 << 48).contains(number))
}

fn running_as<'a>(running: &'a Value, name: &str) -> Option<&'a Value> {
    rows(&running["models"]).find(|row| row["name"] == name)
}

fn window_of(running: &Value) -> Option<u64> {
    positive(&running["context_length"])
}

/// `None` for a model that cannot hold a conversation.
fn describe(kind: Option<ServerKind>, row: &Value, running: &Value) -> Option<Listed> {
    match kind {
        Some(ServerKind::Ollama) => {
            let (name, details) = (text(&row["name"]), &row["details"]);
            let running = running_as(running, name);
            (!text(&details["family"]).contains("bert")).then(|| Listed {
                name: name.into(),
                loaded: running.is_some(),
                window: running.and_then(window_of),
                parameters: parameters(text(&details["parameter_size"])),
                tools: None,
                vision: None,
                remote: !text(&row["remote_host"]).is_empty(),
            })
        }
        Some(ServerKind::Lmstudio) => (row["type"] != "embeddings").then(|| Listed {
            name: text(&row["id"]).into(),
            loaded: row["state"] == "loaded",
            window: positive(&row["loaded_context_length"]),
            ..Listed::default()
        }),
        _ => Some(Listed {
            name: text(&row["id"]).into(),
            loaded: row["status"]["value"].as_str().is_none_or(|status| status == "loaded"),
            window: positive(&row["meta"]["n_ctx"]).or(positive(&row["max_model_len"])),
            parameters: positive(&row["meta"]["n_params"]),
            ..Listed::default()
        }),
    }
}

/// As in "134.52M" or "8.0B".
fn parameters(size: &str) -> Option<u64> {
    let scaled = |(unit, scale): (char, f64)| Some(size.strip_suffix(unit)?.parse::<f64>().ok()? * scale);
    [('M', 1e6), ('B', 1e9), ('T', 1e12)]
        .into_iter()
        .find_map(scaled)
        .map(|count| count as u64)
        .filter(|count| *count > 0)
}

/// Where a provider is, less any login or query.
pub fn address(config: &Config, id: &str) -> Result<String> {
    let url = endpoint::base_url(config, id, &config.provider(id)?.unwrap_or_default())?;
    Ok(config.redactor.text(format!("{}{}", net::origin(&url), url.path().trim_end_matches('/'))))
}

pub fn is_on_this_machine(config: &Config, id: &str) -> bool {
    let url = config.provider(id).ok().flatten().and_then(|provider| endpoint::base_url(config, id, &provider).ok());
    id == crate::model::choice::ENGINE || url.is_some_and(|url| net::is_loopback(&url))
}

async fn look_at(config: &Config, id: &str) -> Result<Found> {
    let listed = async {
        let endpoint = Endpoint::new(config, id)?;
        let mut admit = |request| gate::admit_transfer(config, request);
        Asker { endpoint: &endpoint, client: &mut endpoint.client()?, admit: &mut admit }.list().await
    };
    let listed = listed.await.unwrap_or_else(|error| Err(error.message().into()));
    let problem = listed.as_ref().err().cloned();
    Ok(Found { provider: id.into(), url: address(config, id)?, models: listed.unwrap_or_default(), problem })
}

/// The server that the owner has named, or else each that managed policy allows.
fn sought(config: &Config, named: bool) -> Vec<&str> {
    let by_variable = ["CODEX_OSS_BASE_URL", "CODEX_OSS_PORT"].iter().any(|name| config.variables.get(name).is_some());
    let mut ids = match named || by_variable || config.settings.oss_provider.is_some() {
        true => config.settings.model_provider.as_deref().into_iter().collect(),
        false => SOUGHT.to_vec(),
    };
    let allowed = config.managed.allowed_providers.as_ref();
    ids.retain(|id| allowed.is_none_or(|allowed| allowed.iter().any(|name| name == id)));
    ids.retain(|id| config.provider_ids().contains(id));
    ids
}

/// What `--oss` can see. `named` says that the command line chose the server.
pub async fn survey(config: &Config, named: bool) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for id in sought(config, named) {
        found.push(look_at(config, id).await?);
    }
    Ok(found)
}

/// For a list of choices. A server that the owner has put elsewhere is not asked until it is chosen.
pub async fn survey_this_machine(config: &Config) -> Result<Vec<Found>> {
    let (mut found, allowed) = (Vec::new(), config.managed.allowed_providers.as_ref());
    let is_known = |id: &&str| SOUGHT.contains(id) || config.settings.model_providers.contains_key(*id);
    for id in config.provider_ids().into_iter().filter(is_known) {
        let provider = config.provider(id)?.unwrap_or_default();
        let is_here = endpoint::base_url(config, id, &provider).is_ok_and(|url| net::is_loopback(&url));
        if is_here && provider.server.is_some() && allowed.is_none_or(|allowed| allowed.iter().any(|name| name == id)) {
            found.push(look_at(config, id).await?);
        }
    }
    Ok(found)
}

/// For a bare `--oss`: chooses the server that has the model, or else one with a model loaded, or else with any.
pub async fn choose_server(config: &mut Config) -> Result<()> {
    let imposed = config.origin("model_provider").layer == Layer::Managed;
    if imposed || config.settings.model_provider.as_deref().is_some_and(|id| sought(config, false) == [id]) {
        return Ok(());
    }
    let found = survey(config, false).await?;
    if found.is_empty() {
        return Ok(());
    }
    let having = |wanted: &dyn Fn(&Listed) -> bool| found.iter().find(|server| server.models.iter().any(wanted));
    let model = config.settings.model.clone();
    let server = match model.as_deref().map(|name| (name, having(&|model| model.is(name)))) {
        Some((_, Some(server))) => server,
        Some((name, None)) if config.origin("model").layer >= Layer::CommandLine => {
            return Err(lacking(&found, &format!("no local server has the model `{name}`")));
        }
        // A model in a config file that no local server has was meant for another provider.
        _ => {
            config.settings.model = None;
            let server = having(&|model| model.loaded).or_else(|| having(&|model| !model.remote));
            server.ok_or_else(|| lacking(&found, "no local server has a model"))?
        }
    };
    config.use_provider(&server.provider)
}

/// For a local server with no model named: chooses the only one that is loaded, or else the only one there is.
pub async fn choose_model(config: &mut Config) -> Result<()> {
    let (settings, allowed) = (&config.settings, config.managed.allowed_providers.as_ref());
    let is_local = |id: &&String| settings.model_providers.get(*id).is_some_and(|provider| provider.server.is_some());
    let open = |id: &&String| settings.model.is_none() && allowed.is_none_or(|allowed| allowed.contains(id));
    let Some(id) = settings.model_provider.as_ref().filter(is_local).filter(open) else { return Ok(()) };
    let found = look_at(config, id).await?;
    let mut models: Vec<&Listed> = found.models.iter().filter(|model| !model.remote).collect();
    if models.iter().any(|model| model.loaded) {
        models.retain(|model| model.loaded);
    }
    let [only] = models.as_slice() else {
        return Err(lacking(std::slice::from_ref(&found), &format!("no model is chosen for `{id}`")));
    };
    config.settings.model = Some(only.name.clone());
    Ok(())
}

/// Says what each server does have.
pub fn lacking(found: &[Found], problem: &str) -> Error {
    let lines = found.iter().map(|Found { provider, url, models, problem }| {
        let names = models.iter().map(|model| model.name.as_str()).collect::<Vec<_>>().join(", ");
        let state = problem.clone().unwrap_or(if names.is_empty() { "no models".into() } else { names });
        format!("\n  {provider} ({url}): {}", crate::text::summary(&state, 600))
    });
    let hint = match found.iter().any(|server| !server.models.is_empty()) {
        true => "Name one of those with -m MODEL.",
        false => "Start the server with a model, or correct its `base_url` under `model_providers`.",
    };
    Error::new(format!("{problem}{}", lines.collect::<String>())).hint(hint)
}
