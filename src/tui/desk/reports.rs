//! The slash commands that only look.

use std::collections::BTreeMap;

use super::sitting::Sitting;
use crate::config::settings::ApprovalPolicy;
use crate::config::tree::{Layer, Leaf, show_key};
use crate::error::{Error, Result};
use crate::front::inspect;
use crate::ledger::{index, verify};
use crate::model::local;
use crate::sandbox::policy::Network;
use crate::text;
use crate::tui::draw::blocks::{Block, OUTPUT_LINES, readable};
use crate::tui::draw::rows::{self, Row, span};
use crate::tui::draw::style::{ACCENT, BOLD, DIM, PLAIN};
use crate::tui::screen::short_count;

impl Sitting<'_> {
    pub(super) fn report(&self, title: &str, pairs: impl IntoIterator<Item = (impl Into<String>, String)>) {
        let table = rows::table(pairs.into_iter().map(|(name, text)| (name.into(), text)), DIM);
        self.ui.show(Block::Rows([vec![Row::new(span("• ", ACCENT), vec![span(title, BOLD)])], table].concat()));
    }

    fn context_use(&self) -> String {
        let measure = self.ui.with(|screen| screen.status.measure);
        let window =
            measure.window.map_or("; the window is not known".into(), |window| format!(" of {}", short_count(window)));
        format!("about {} tokens{window}", short_count(measure.tokens))
    }

    pub fn report_status(&self) -> Result<()> {
        let (config, choice) = (self.config, &self.setting.choice);
        let policy = &self.setting.policy;
        let (id, usage) = (self.recorded().ok(), self.ui.with(|screen| screen.status.measure.usage));
        let name = index::sessions(&config.home)?
            .into_iter()
            .find(|session| Some(&session.id) == id.as_ref())
            .and_then(|it| it.name);
        let place =
            if choice.file.is_some() { "this machine".into() } else { local::address(config, &choice.provider)? };
        let writable: Vec<String> = policy.writable().map(|path| path.display().to_string()).collect();
        let allowed: Vec<&str> =
            policy.hosts.rules.iter().filter(|rule| rule.allow).map(|rule| &*rule.pattern).collect();
        let network = match policy.network {
            Network::Off => "off".into(),
            Network::Open => "on".into(),
            Network::Proxied if allowed.is_empty() => "off; you are asked about each host".into(),
            Network::Proxied => allowed.join(", "),
        };
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_input_tokens, usage.output_tokens].map(short_count);
        let facts = [
            ("Session", Some(id.unwrap_or_else(|| "new".into()))),
            ("Name", name),
            ("Folder", Some(config.cwd.display().to_string())),
            ("Model", Some(format!("{} on {place}", choice.model))),
            ("Effort", config.settings.model_reasoning_effort.clone()),
            ("Mode", Some(self.setting.mode.clone())),
            ("Writable", Some(if writable.is_empty() { "nothing".into() } else { writable.join(", ") })),
            ("Network", Some(network)),
            ("Approvals", config.settings.approval_policy.map(ApprovalPolicy::name).map(String::from)),
            ("Context", Some(self.context_use())),
            ("Tokens", Some(format!("{input} in ({cached} cached), {output} out"))),
        ];
        self.report("Status", facts.into_iter().filter_map(|(name, text)| Some((name, text?))));
        Ok(())
    }

    pub fn report_context(&self) -> Result<()> {
        let request = inspect::rebuild(&self.config.home, &self.recorded()?, None, true)?;
        let mut sizes = BTreeMap::<String, usize>::new();
        request.parts().into_iter().for_each(|part| *sizes.entry(part.source).or_default() += part.bytes);
        let (total, mut sizes) = (sizes.values().sum::<usize>().max(1), sizes.into_iter().collect::<Vec<_>>());
        sizes.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let shares = sizes
            .into_iter()
            .map(|(source, bytes)| (source, format!("{:>3}%  {}", bytes * 100 / total, text::size(bytes as u64))));
        self.report(&format!("Context: {}", self.context_use()), shares);
        self.ui.show(Block::Sequel(vec![Row::text("As last sent. `interpreter context show` prints it.", DIM)]));
        request.damage.map_or(Ok(()), Err)
    }

    pub fn report_background(&self) {
        let commands: Vec<_> = self.agent.iter().flat_map(|agent| agent.background_commands()).collect();
        if commands.is_empty() {
            self.ui.note("No background command is running.");
        }
        for command in commands {
            let state = if command.ended { "has ended" } else { "is running" };
            self.ui.note(format!("Command {} {state}: {}", command.number, text::summary(&command.script, 200)));
            self.ui.show(Block::Output { text: readable(&command.latest), most_lines: OUTPUT_LINES, ending: None });
        }
    }

    pub fn report_hooks(&self) {
        let hooks = &self.config.controls.hooks;
        let described = hooks.iter().map(|hook| {
            (
                format!("{:?} {}", hook.event, hook.matcher).trim_end().to_owned(),
                format!("{} ({})", hook.command, hook.origin),
            )
        });
        self.report(if hooks.is_empty() { "No hooks are in force" } else { "Hooks" }, described);
        let project = &self.config.project;
        if !project.is_trusted_as_is() && project.asks.iter().any(|ask| ask.starts_with("run ")) {
            self.ui.note("This project has hooks that are not trusted yet. /trust shows them.");
        }
    }

    pub fn report_config(&self) -> Result<()> {
        let set = self.config.resolved()?.into_iter().filter(|(_, leaf)| leaf.origin.layer != Layer::Default);
        let row = |(key, leaf): (Vec<String>, Leaf)| {
            let mut row = Row::text(format!("{} = {}", show_key(&key), leaf.value), PLAIN);
            row.spans.push(span(format!("  # {}", leaf.origin), DIM));
            row
        };
        self.report(
            "Settings that are not defaults",
            self.config.managed.file.iter().map(|file| ("Managed by", file.display().to_string())),
        );
        self.ui.show(Block::Sequel(set.map(row).collect()));
        Ok(())
    }

    pub fn report_audit(&self) -> Result<()> {
        let id = self.recorded()?;
        let report = verify::verify(&self.config.home, Some(&id), &Default::default())?;
        if let Some(problem) = report.chains.iter().find_map(|chain| chain.problem.as_ref()) {
            return Err(
                Error::new(format!("the record does not verify: {problem}")).hint("Run `interpreter audit verify`.")
            );
        }
        let entries = report.chains.last().map_or(0, |chain| chain.sound_entries);
        let facts = [
            ("Entries", format!("{entries}, all chained and sealed")),
            ("Owner", report.owner.unwrap_or_default()),
            ("To read", format!("interpreter audit show {id}")),
        ];
        self.report("This session's record verifies", facts);
        Ok(())
    }
}
