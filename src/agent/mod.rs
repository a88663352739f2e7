//! The loop: context, a reply, its calls, and again.

mod asking;
mod attended;
mod calls;
mod capabilities;
mod child;
mod commands;
mod computer;
mod context;
pub mod contract;
mod delegating;
mod devices;
pub mod events;
mod fitting;
mod history;
pub mod keeping;
mod mcp;
mod obstacles;
mod overflow;
pub mod previewing;
mod programs;
mod remembering;
pub mod revision;
pub mod rollout;
mod scheduling;
pub mod schema;
mod seeing;
pub mod session;
mod small;
pub mod thread;
pub mod transcript;
mod turn;
pub mod voice;
mod web;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub use self::attended::Steering;
use self::child::Owner;
use self::delegating::Family;
use self::events::{Event, Listener, Measure};
use self::history::History;
use self::keeping::Keeper;
use self::session::{Opened, Start};
pub use self::turn::{COMPACT, Ending, Request, out_of_time};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::config::harness::Harness;
use crate::config::hooks::Event as HookEvent;
use crate::error::Result;
use crate::extend::mcp::Servers;
use crate::extend::shortcuts::Learner;
use crate::gate::approval::Approver;
use crate::gate::{Gate, hooks};
use crate::ledger;
use crate::ledger::data::{self, Data};
use crate::model::Model;
use crate::model::choice::Choice;
use crate::platform::Platform;
use crate::prompts::Prompts;
use crate::sandbox::Sandbox;
use crate::sandbox::policy::{Choices, Policy};
use crate::tools::{self, Spec};

const MOST_YIELDS: u32 = 1000;

pub struct Agent<'a> {
    config: &'a Config,
    prompts: Prompts,
    tools: Vec<Spec>,
    harness: Option<Harness>,
    platform: Platform,
    page: Option<web::Page>,
    display: Option<computer::PrivateDisplay>,
    is_ephemeral: bool,
    /// Why this turn's job may not be done.
    doubt: Option<String>,
    model: Model,
    /// Whether the model writes code blocks. Known once it has started.
    code_blocks: Option<bool>,
    /// Read at the first request that needs them.
    recipes: Option<small::Index>,
    /// Why the session started, until the hooks have been told.
    hook_source: Option<&'static str>,
    gate: Gate,
    /// Before the sandbox, so that they end before its protections are lifted.
    background: BTreeMap<u32, commands::Watched>,
    sandbox: Sandbox,
    rights: Rights,
    /// Known once the first turn has begun.
    servers: Option<Servers<'a>>,
    family: Family,
    commands_started: u32,
    history: History,
    /// Those in the system prompt.
    memories: Vec<String>,
    /// What is said only once.
    warned: std::collections::HashSet<String>,
    keeper: Keeper,
    /// `None` where no shortcut is learnt.
    learner: Option<Learner>,
    /// In nanoseconds since 1970.
    opened: i64,
    /// After that, only a server's refusal leads to another try.
    summary_failed: bool,
    listener: &'a mut dyn Listener,
    cancel: Cancel,
    steering: Option<Steering>,
}

/// What a front end decides about a run.
pub struct Setup<'a> {
    /// The front end's name, for the record.
    pub source: &'static str,
    pub choice: &'a Choice,
    pub protection: Choices<'a>,
    pub start: &'a Start,
    pub approver: Option<Box<dyn Approver>>,
    /// Set where someone stays for many turns, and can speak during one.
    pub steering: Option<Steering>,
    /// The session will be erased, so nothing is kept beside it either.
    pub ephemeral: bool,
}

/// What the front end decided about the sandbox, which a subagent gets too.
#[derive(Clone)]
struct Rights {
    added: Vec<std::path::PathBuf>,
    unprotected: bool,
    only_look: bool,
}

impl Rights {
    fn choices(&self) -> Choices<'_> {
        Choices { added: &self.added, unprotected: self.unprotected, only_look: self.only_look, ..Choices::default() }
    }
}

impl<'a> Agent<'a> {
    pub fn open(
        config: &'a Config,
        prompts: Prompts,
        setup: Setup<'_>,
        listener: &'a mut dyn Listener,
        cancel: Cancel,
    ) -> Result<Self> {
        Self::open_under(None, config, prompts, setup, listener, cancel)
    }

    fn open_under(
        parent: Option<data::Parent>,
        config: &'a Config,
        prompts: Prompts,
        setup: Setup<'_>,
        listener: &'a mut dyn Listener,
        cancel: Cancel,
    ) -> Result<Self> {
        let Setup { source, choice, protection, start, approver, steering, ephemeral } = setup;
        config.require_sound_plugins()?;
        let mut policy = Policy::new(config, protection)?;
        // An approval would give a subagent what its parent lacks.
        policy.takes_grants &= parent.is_none();
        let path = std::env::var_os("PATH").unwrap_or_default();
        let platform = Platform::new(config.settings.shell.as_deref(), || policy.program_path(), &path)?;
        let mut model = Model::new(config, choice, &prompts)?;
        let header = data::Session {
            provider: Some(choice.provider.clone()),
            model: Some(choice.model.clone()),
            model_details: Some(model.describe()),
            parent: parent.clone(),
            ..session::header(config, &policy, source)?
        };
        let Opened { record, history, warning } = session::open(config, start, header, ephemeral)?;
        model.recall(&history.items);

        listener.show(Event::SessionStarted { id: record.id(), model: choice, policy: &policy });
        config.warnings.iter().chain(&warning).for_each(|warning| listener.show(Event::Warning(warning)));
        let hook_policy = (!config.controls.hooks.is_empty()).then(|| policy.for_hooks(config, protection));
        let owner = approver.map(Owner::new);
        let mut gate = Gate::new(config, policy, record, owner.clone().map(|owner| Box::new(owner) as _))?;
        gate.add_token_command(config, &choice.provider, protection)?;
        if let Some(policy) = hook_policy {
            gate.add_hooks(config, policy, &choice.model, cancel.clone())?;
        }
        parent.iter().for_each(|parent| gate.tell_hooks_of_role(&parent.role));
        let (Choices { added, unprotected, only_look, preview, .. }, keeps) =
            (protection, !ephemeral && parent.is_none());
        let mut agent = Self {
            config,
            tools: tools::offered(&config.settings, &prompts),
            harness: Harness::chosen(config)?,
            platform,
            page: None,
            display: None,
            is_ephemeral: ephemeral,
            doubt: None,
            prompts,
            model,
            code_blocks: None,
            recipes: None,
            hook_source: Some(if matches!(start, Start::New) { "startup" } else { "resume" }),
            sandbox: Sandbox::new(config, &gate.policy, gate.record.id(), gate.connections.clone())?,
            memories: Vec::new(),
            warned: Default::default(),
            keeper: Keeper::new(config, &gate.record, keeps),
            learner: (config.settings.shortcuts.learn && keeps && !preview && cfg!(unix)).then(Learner::default),
            opened: crate::os::nanoseconds(std::time::SystemTime::now()),
            gate,
            background: BTreeMap::new(),
            rights: Rights { added: added.into(), unprotected, only_look },
            servers: None,
            family: Family::new(parent, owner, choice.clone()),
            commands_started: 0,
            history,
            summary_failed: false,
            listener,
            cancel,
            steering,
        };
        // A subagent's record would outlast an erased session, and its changes would miss the overlay.
        (!ephemeral && !preview).then(|| agent.offer_subagents()).transpose().map(|_| agent)
    }

    /// Ends the run. With `erase`, only the fact that the session existed is kept.
    pub async fn close(mut self, erase: bool) -> Result<()> {
        let stopped = self.end_background_commands(|_| true).await;
        self.servers.take().unwrap_or_default().close().await;
        let ended = match self.family.parent {
            None => self.hook(HookEvent::SessionEnd, &["other"], json!({"reason": "other"})).await.map(drop),
            Some(_) => Ok(()),
        };
        self.gate.wait_for_background_hooks().await;
        let (home, record) = (&self.config.home, self.gate.record.clone());
        drop(self);
        // The proxy's tasks let go of the record only when they next run, and the session may be opened again at once.
        for _ in (0..MOST_YIELDS).take_while(|_| record.is_shared()) {
            tokio::task::yield_now().await;
        }
        if erase {
            return record.erase();
        }
        // The next reader of the index brings it up to date anyway.
        let update_index = || {
            drop(
                ledger::index::update(home, record.id())
                    .inspect_err(|error| tracing::debug!(%error, "index not updated")),
            )
        };
        stopped.and(ended).and_then(|()| record.checkpoint()).map(|()| update_index())
    }

    /// Runs the hooks for an event that is not about a tool, and passes on what they say.
    async fn hook(&mut self, event: HookEvent, subjects: &[&str], details: Value) -> Result<hooks::Outcome> {
        let outcome = self.gate.fire(event, subjects, details).await?;
        self.pass_on_notices().map(|()| outcome)
    }

    async fn end_keeping(&mut self) -> Result<()> {
        let (changed, notices) = self.keeper.end_turn().await?;
        notices.iter().try_for_each(|notice| self.warn(notice))?;
        (changed > 0).then(|| self.listener.show(Event::Undoable(changed)));
        Ok(())
    }

    /// A file that changes while nothing of ours runs is someone else's work.
    fn note_idle_since(&mut self, start: std::time::SystemTime) {
        if self.background.is_empty() && !self.family.is_busy() {
            self.keeper.note_idle_since(start);
        }
    }

    fn pass_on_notices(&mut self) -> Result<()> {
        let notices = [std::mem::take(&mut self.gate.notices), self.sandbox.notices()].concat();
        notices.iter().try_for_each(|notice| self.warn(notice))
    }

    /// Adds to the conversation and to the record together.
    fn note<D: Data>(&mut self, data: &D) -> Result<()> {
        let data = serde_json::to_value(data)?;
        self.history.apply(D::KIND, &data)?;
        self.gate.record.append_value(D::KIND, data)?;
        if matches!(D::KIND, ledger::Kind::Reply | ledger::Kind::Compaction) {
            self.listener.show(Event::Measured(self.measure()));
        }
        Ok(())
    }

    pub fn measure(&self) -> Measure {
        Measure { tokens: self.history.tokens(), window: self.model.window(), usage: self.history.usage }
    }

    /// A template that the owner has switched off sends nothing.
    fn tell(&mut self, role: &str, text: String) -> Result<()> {
        let text = self.config.redactor.text(text);
        if text.is_empty() { Ok(()) } else { self.note(&data::Message { role, text: &text, ..Default::default() }) }
    }

    fn warn_once(&mut self, text: &str) -> Result<()> {
        if self.warned.insert(text.into()) { self.warn(text) } else { Ok(()) }
    }

    /// For what both the user and an auditor should know.
    fn warn(&mut self, text: &str) -> Result<()> {
        self.listener.show(Event::Warning(text));
        self.gate.record.append(&data::Notice { text })
    }
}
