//! What comes before the first prompt, as far as it is needed: consent, a session, a model, and trust in the folder.

use super::{Desk, Opening};
use crate::config::Config;
use crate::config::settings::TrustLevel;
use crate::config::tree::Layer;
use crate::error::{Error, Result};
use crate::front::{consent, trust};
use crate::model::store::Store;
use crate::tui::draw::blocks::Block;
use crate::tui::draw::rows::{self, Row};
use crate::tui::draw::style::{ACCENT, BAD, GOOD, PLAIN};
use crate::tui::screen::Menu;
use crate::{os, text};

/// A key alone does not count, since that would choose a paid service for the user.
fn has_model(config: &Config) -> Result<bool> {
    let settings = &config.settings;
    let is_named = settings.model.is_some() || settings.model_provider.is_some() || settings.openai_base_url.is_some();
    Ok(is_named || Store::new(config).preferred()?.is_some())
}

impl Desk {
    /// Returns the settings as they then are, or `None` if the user leaves.
    pub async fn first_run(&mut self, mut config: Config, opening: Option<Opening>) -> Result<Option<Config>> {
        let (is_trusted, mut has_model) = (config.project.level == Some(TrustLevel::Trusted), has_model(&config)?);
        if !(consent::is_given(&self.home) || (is_trusted && has_model) || self.ask_for_consent().await?) {
            return Ok(None);
        }
        if let Some(opening) = opening {
            if !self.open_earlier(&config, opening).await? {
                return Ok(None);
            }
            has_model |= self.wishes.resumed.as_ref().is_some_and(|session| !session.model.is_empty());
        }
        if !has_model {
            let Some(chosen) = self.offer_models(&config, None).await? else { return Ok(None) };
            self.save_model(&config, &chosen)?;
            self.wishes.model = Some(chosen);
            config = self.load()?;
        }
        let mode_is_given = self.wishes.unprotected
            || ["sandbox_mode", "default_permissions"].iter().any(|key| config.origin(key).layer != Layer::Default);
        let project = &config.project;
        let has_changed = project.trusted.is_some() && !project.changes.is_empty() && is_trusted;
        if has_changed || (project.level.is_none() && (!mode_is_given || !project.asks.is_empty())) {
            self.ask_for_trust(config).await?;
            config = self.load()?;
        }
        Ok(Some(config))
    }

    /// What was typed before a question was shown is no answer to it.
    async fn confirm(&self, menu: Menu) -> Option<usize> {
        self.ui.draw_now();
        os::discard_typed_input();
        self.ui.choose(menu).await
    }

    async fn ask_for_consent(&self) -> Result<bool> {
        self.ui.show(Block::Rows(rows::table(consent::TERMS.map(|(name, text)| (name.into(), text.into())), ACCENT)));
        if self.confirm(Menu::new(consent::QUESTION, [("Yes, I understand", ""), ("No, quit", "")])).await != Some(0) {
            return Ok(false);
        }
        consent::record(&self.home).map(|()| true)
    }

    /// Returns whether the folder was trusted.
    pub async fn ask_for_trust(&self, config: Config) -> Result<bool> {
        if config.project.is_trusted_as_is() {
            return Err(Error::new("this folder is trusted, and unchanged since then"));
        }
        let lines = trust::describe(&config.project)?.join("\n");
        let style = |line: &str| {
            [('+', GOOD), ('-', BAD)].into_iter().find(|(mark, _)| line.starts_with(*mark)).map_or(PLAIN, |it| it.1)
        };
        self.ui
            .show(Block::Rows(text::shorten_blanks(&lines).lines().map(|line| Row::text(line, style(line))).collect()));
        let choices = [("Yes, trust it", "and remember that"), ("No, not now", "it asks before it writes")];
        let trusts =
            self.confirm(Menu::new("Trust this folder?", choices).selecting(Some(1)).careful()).await == Some(0);
        if trusts {
            trust::accept(&config.home, config.project)?;
        }
        self.ui.note(if trusts { "Trusted." } else { "Not trusted. /trust asks again." });
        Ok(trusts)
    }
}
