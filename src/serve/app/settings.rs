//! The methods that show settings, and those that choose the model for a client's later threads.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::App;
use crate::config::harness::{self, Harness};
use crate::config::tree::{Layer, Origin, Tree, show_key};
use crate::error::Result;
use crate::model::choice;
use crate::serve::lists::{self, EFFORTS};
use crate::serve::rpc::{Fault, Outcome, answer, parse};
use crate::serve::wishes::{EFFORT, MODEL, PROVIDER, Wishes};

/// No method takes them all.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    cwd: Option<PathBuf>,
    #[serde(alias = "modelProvider")]
    provider_id: Option<String>,
    model: Option<String>,
    reasoning_effort: Option<String>,
    harness: Option<String>,
}

impl App {
    pub(super) async fn settings(&mut self, method: &str, params: Value) -> Outcome {
        let Params { cwd, provider_id, model, reasoning_effort, harness } = parse(params)?;
        let needs = |name: &str| Fault::bad_parameters(format!("`{name}` is missing"));
        let mut wishes = self.defaults.clone();
        wishes.set(PROVIDER, provider_id.as_ref());
        match method {
            "config/read" => answer(self.config(&Wishes { cwd, ..wishes })?),
            "model/list" | "interpreter/model/list" => answer(self.models(&wishes).await?),
            "interpreter/provider/list" => answer(self.providers()?),
            "interpreter/harness/list" => answer(self.harnesses()?),
            "interpreter/provider/set" if provider_id.is_none() => Err(needs("providerId")),
            "interpreter/provider/set" => self.adopt(wishes),
            "interpreter/model/set" => {
                wishes.set(MODEL, Some(model.ok_or_else(|| needs("model"))?));
                wishes.settings.remove(EFFORT);
                wishes.set(EFFORT, reasoning_effort);
                self.adopt(wishes)
            }
            "interpreter/harness/set" => {
                let name = harness.unwrap_or_else(|| harness::NATIVE.into());
                wishes.set("harness", Some(name));
                Harness::chosen(&self.conversations.server.load(&wishes)?)?;
                self.adopt(wishes)
            }
            _ => Err(Fault::no_such_method(method)),
        }
    }

    /// Nothing is saved: a client does not change what the owner's other runs do.
    fn adopt(&mut self, wishes: Wishes) -> Outcome {
        choice::check_provider(&self.conversations.server.load(&wishes)?)?;
        self.defaults = wishes;
        answer(json!({}))
    }

    fn config(&self, wishes: &Wishes) -> Result<Value> {
        let config = self.conversations.server.load(wishes)?;
        let tree = Tree { leaves: config.resolved()?.into_iter().collect() };
        let origins = tree.leaves.iter().filter_map(|(key, leaf)| {
            Some((show_key(key), json!({"name": layer(&leaf.origin)?, "version": leaf.origin.to_string()})))
        });
        let mut settings = tree.to_json();
        config.redactor.json(&mut settings);
        Ok(json!({"config": settings, "origins": origins.collect::<Map<_, _>>()}))
    }

    async fn models(&self, wishes: &Wishes) -> Result<Value> {
        let server = &self.conversations.server;
        let mut config = server.load(wishes)?;
        server.choose_server(&mut config, wishes).await?;
        // The owner's model is not one of some other provider's.
        let is_theirs = wishes.has(MODEL)
            || !wishes.has(PROVIDER)
            || server.load(&Wishes::default())?.settings.model_provider == config.settings.model_provider;
        config.settings.model.take_if(|_| !is_theirs);
        let current = choice::choose(&config).ok();
        let efforts = EFFORTS.map(|effort| json!({"reasoningEffort": effort, "description": ""}));
        let models = lists::models(&config, current.as_ref()).await?.into_iter().map(|name| {
            json!({
                "id": name, "model": name, "displayName": name, "description": "", "hidden": false,
                "isDefault": current.as_ref().is_some_and(|current| current.model == name),
                "defaultReasoningEffort": config.settings.model_reasoning_effort.as_deref().unwrap_or("medium"),
                "supportedReasoningEfforts": efforts,
            })
        });
        Ok(json!({"data": models.collect::<Value>(), "nextCursor": null}))
    }

    fn harnesses(&self) -> Result<Value> {
        let described = |(name, description): (String, String)| match name.as_str() {
            harness::NATIVE => {
                json!({"id": null, "label": "Native", "description": description, "isRecommended": true})
            }
            _ => json!({"id": name, "label": name, "description": description, "isRecommended": false}),
        };
        let all = harness::described(&self.conversations.server.load(&self.defaults)?);
        Ok(json!({"data": all.into_iter().map(described).collect::<Vec<_>>()}))
    }

    fn providers(&self) -> Result<Value> {
        let config = self.conversations.server.load(&self.defaults)?;
        let (allowed, mut described) = (config.managed.allowed_providers.as_ref(), Vec::new());
        for id in config.provider_ids().into_iter().filter(|id| allowed.is_none_or(|all| all.iter().any(|it| it == id)))
        {
            let provider = config.provider(id)?.unwrap_or_default();
            let variable = provider.env_key.or(provider.requires_openai_auth.then(|| "OPENAI_API_KEY".into()));
            let is_current = config.settings.model_provider.as_deref() == Some(id);
            described.push(json!({
                "id": id, "name": provider.name.as_deref().unwrap_or(id), "wireApi": provider.wire_api,
                "envKey": variable, "isCurrent": is_current,
                "configured": is_current || variable.as_deref().is_none_or(|name| config.variables.get(name).is_some()),
            }));
        }
        Ok(json!({"data": described}))
    }
}

/// `None` for a default.
fn layer(Origin { layer, file, .. }: &Origin) -> Option<Value> {
    let path = file.as_ref().map(|file| file.to_string_lossy());
    Some(match layer {
        Layer::Default => return None,
        Layer::CommandLine => json!({"type": "sessionFlags"}),
        Layer::System | Layer::Managed => json!({"type": "system", "file": path?}),
        Layer::User | Layer::Profile => json!({"type": "user", "file": path?}),
        Layer::Project => json!({"type": "project", "dotCodexFolder": file.as_ref()?.parent()?.to_string_lossy()}),
    })
}
