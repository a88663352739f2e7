//! Offers the models that are at hand. Only servers on this machine are asked, and nothing paid is ever preselected.

use super::sitting::Sitting;
use super::{Desk, Flow};
use crate::config::{Config, secrets};
use crate::error::{Error, Result};
use crate::front::settings;
use crate::model::choice::{Choice, DEFAULT_OPENAI_MODEL, ENGINE, OPENAI};
use crate::model::local;
use crate::model::store::{self, PullError, Step, Store};
use crate::tui::screen::Menu;
use crate::{net, text};

/// A provider and a model.
pub type Chosen = (String, String);

enum Source {
    /// Ready, and on this machine.
    Local(Chosen),
    Download(String),
    /// Its model is still to be named.
    Provider(String),
    Current(Chosen),
}

struct Offer {
    label: String,
    detail: String,
    source: Source,
}

async fn at_hand(config: &Config) -> Result<Vec<Offer>> {
    let allows = |id: &str| {
        config.managed.allowed_providers.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == id))
    };
    let local = |provider: &str, name: &str, detail: String| Offer {
        label: name.into(),
        detail,
        source: Source::Local((provider.into(), name.into())),
    };
    let mut offers = Vec::new();
    for server in local::survey_this_machine(config).await? {
        let models = server.models.iter().filter(|model| !model.remote);
        offers
            .extend(models.map(|model| local(&server.provider, &model.name, format!("local, on {}", server.provider))));
    }
    let (store, has_engine) = (Store::new(config), cfg!(feature = "engine") && allows(ENGINE));
    if has_engine {
        offers.extend(store.list()?.iter().map(|installed| local(ENGINE, &installed.name, "local, installed".into())));
    }
    let catalog = store::catalog(config)?;
    for (name, entry) in [store::DEFAULT, store::FALLBACK].into_iter().filter_map(|name| catalog.get_key_value(name)) {
        if has_engine && !config.settings.offline && store.find(name)?.is_none() {
            let size = text::size(entry.download_bytes());
            offers.push(Offer {
                label: name.clone(),
                detail: format!("local, {size} to download"),
                source: Source::Download(name.clone()),
            });
        }
    }
    let saved_key =
        secrets::saved_openai_key(&config.home.root().join("auth.json"), config.settings.limits.config_bytes);
    for id in config.provider_ids().into_iter().filter(|id| allows(id) && !config.settings.offline) {
        let provider = config.provider(id)?.unwrap_or_default();
        let variable = provider.env_key.or(provider.requires_openai_auth.then(|| "OPENAI_API_KEY".into()));
        let key = match variable.filter(|name| config.variables.get(name).is_some()) {
            _ if provider.requires_openai_auth && matches!(saved_key, Ok(Some(_))) => "your saved login".into(),
            Some(variable) => variable,
            None => continue,
        };
        offers.push(Offer {
            label: id.into(),
            detail: format!("hosted, with {key}"),
            source: Source::Provider(id.into()),
        });
    }
    Ok(offers)
}

impl Desk {
    pub async fn offer_models(&self, config: &Config, current: Option<&Choice>) -> Result<Option<Chosen>> {
        let (ui, cancel) = (&self.ui, self.ui.cancel());
        let Some(mut offers) =
            ui.busy("Looking for models on this machine", cancel.or(at_hand(config))).await.transpose()?
        else {
            return Ok(None);
        };
        if let Some(Choice { provider, model, .. }) = current {
            offers.retain(
                |offer| !matches!(&offer.source, Source::Local(chosen) if (&chosen.0, &chosen.1) == (provider, model)),
            );
            let source = Source::Current((provider.clone(), model.clone()));
            offers.insert(0, Offer { label: model.clone(), detail: format!("in use, on {provider}"), source });
        }
        if offers.is_empty() {
            return Err(Error::new("no model is at hand").hint(
                "Start Ollama, LM Studio or llama-server, or set a key that `interpreter models providers` lists.",
            ));
        }
        loop {
            let free = offers.iter().position(|offer| !matches!(offer.source, Source::Provider(_)));
            let menu =
                Menu::new("Which model?", offers.iter().map(|offer| (&offer.label, &offer.detail))).selecting(free);
            let Some(place) = ui.choose(if offers.len() > 9 { menu.searchable() } else { menu }).await else {
                return Ok(None);
            };
            let chosen = match &offers[place].source {
                Source::Local(chosen) | Source::Current(chosen) => Some(chosen.clone()),
                Source::Download(name) => self.download(config, name).await.unwrap_or_else(|error| {
                    ui.fail(error);
                    None
                }),
                Source::Provider(id) => {
                    let usual = if id == OPENAI { DEFAULT_OPENAI_MODEL } else { "" };
                    ui.ask_for(&format!("Which of {id}'s models?"), usual).await.map(|model| (id.clone(), model))
                }
            };
            if chosen.is_some() {
                return Ok(chosen);
            }
        }
    }

    async fn download(&self, config: &Config, name: &str) -> Result<Option<Chosen>> {
        let (ui, cancel, catalog) = (&self.ui, self.ui.cancel(), store::catalog(config)?);
        let Some(entry) = catalog.get(name) else { return Ok(None) };
        let total = entry.download_bytes();
        ui.note(format!(
            "{name}: {} from {}/{}, licence {}",
            text::size(total),
            net::origin(&store::hub(config)?),
            entry.repository,
            entry.license
        ));
        if ui.choose(Menu::new("Download it?", [("Yes, download it", ""), ("No, go back", "")])).await != Some(0) {
            return Ok(None);
        }
        let mut report = |step| {
            ui.relabel(match step {
                Step::Downloaded(bytes) => format!("Downloading: {} of {}", text::size(bytes), text::size(total)),
                Step::Checking => "Checking".into(),
                Step::Converting => "Converting".into(),
            });
            // Checking and converting do not pause.
            (!matches!(step, Step::Downloaded(_))).then(|| ui.draw_now());
        };
        match ui.busy("Downloading", cancel.or(store::pull(config, name, entry, &mut report))).await {
            Some(Err(PullError::Unavailable(error) | PullError::Failed(error))) => Err(error),
            outcome => Ok(outcome.map(|_| (ENGINE.into(), name.into()))),
        }
    }

    pub fn save_model(&self, config: &Config, (provider, model): &Chosen) -> Result<()> {
        let file = settings::save(config, "/model", &[("model_provider", provider.into()), ("model", model.into())])?;
        self.ui.note(format!("{model} is now the default, in {}. /model chooses another.", file.display()));
        Ok(())
    }
}

impl Sitting<'_> {
    /// `given` is a model of the present provider, or a provider and a model, or `save`.
    pub async fn choose_model(&mut self, given: Option<&str>) -> Result<Flow> {
        let current = &self.setting.choice;
        let chosen = match given.map(|text| {
            text.split_once(' ').filter(|(id, _)| *id == ENGINE || self.config.provider_ids().contains(id)).ok_or(text)
        }) {
            Some(Err("save")) => {
                return self
                    .desk
                    .save_model(self.config, &(current.provider.clone(), current.model.clone()))
                    .map(|()| Flow::Stay);
            }
            Some(Err(model)) => Some((current.provider.clone(), model.into())),
            Some(Ok((provider, model))) => Some((provider.into(), model.trim().into())),
            None => self.desk.offer_models(self.config, Some(current)).await?,
        };
        let Some((provider, model)) =
            chosen.filter(|chosen| (&chosen.0, &chosen.1) != (&current.provider, &current.model))
        else {
            return Ok(Flow::Stay);
        };
        let said = format!("The conversation now goes to {model} on {provider}. `/model save` makes that the default.");
        self.desk.wishes.model = Some((provider, model));
        self.ui.with(|screen| screen.status.measure.window = None);
        Ok(self.desk.reload(said))
    }
}
