//! `/mcp`, `/skills` and `/plugins`.

use super::Flow;
use super::sitting::Sitting;
use crate::config::plugins::State;
use crate::error::Result;
use crate::extend::skills;
use crate::front::extensions;
use crate::text;
use crate::tui::draw::blocks::Block;
use crate::tui::screen::Menu;

impl Sitting<'_> {
    pub fn report_servers(&self) {
        let all = self.config.settings.mcp_servers.iter();
        match all.len() {
            0 => self.ui.note("There are no MCP servers. `interpreter mcp add` adds one."),
            _ => self.report(
                "MCP servers",
                all.map(|(name, it)| (name.clone(), extensions::describe_server(self.config, name, it))),
            ),
        }
    }

    pub async fn switch_skill(&mut self) -> Result<Flow> {
        let (all, warnings) = skills::all(self.config, &self.setting.policy);
        warnings.into_iter().for_each(|warning| self.ui.show(Block::Warning(warning)));
        let about =
            |it: &skills::Skill| format!("{}: {}", extensions::describe_skill(it), text::summary(&it.description, 100));
        let items = all.iter().map(|skill| (format!("${}", skill.name), about(skill))).collect();
        match self.pick("skill", "One is a folder with a SKILL.md, in .agents/skills.", items).await {
            Some(place) => {
                Ok(self.desk.reload(extensions::switch_skill(self.config, &all[place].name, !all[place].enabled)?))
            }
            None => Ok(Flow::Stay),
        }
    }

    pub async fn switch_plugin(&mut self) -> Result<Flow> {
        let all = &self.config.plugins;
        let items = all
            .iter()
            .map(|it| (it.name.clone(), format!("{}: {}", extensions::describe_plugin(it), it.pin.source)))
            .collect();
        match self.pick("plugin", "`interpreter plugin add` adds one.", items).await {
            Some(place) => Ok(self.desk.reload(extensions::switch_plugin(
                self.config,
                &all[place].name,
                all[place].state == State::Off,
            )?)),
            None => Ok(Flow::Stay),
        }
    }

    async fn pick(&self, noun: &str, advice: &str, items: Vec<(String, String)>) -> Option<usize> {
        if items.is_empty() {
            self.ui.note(format!("There are no {noun}s. {advice}"));
            return None;
        }
        self.ui.choose(Menu::new(&format!("Switch which {noun} on or off?"), items).searchable().careful()).await
    }
}
