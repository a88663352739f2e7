//! The loop: context, a reply, its calls, and again.

mod calls;
mod commands;
mod context;
pub mod events;
mod history;
pub mod schema;
pub mod session;
mod small;
mod turn;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::events::{Event, Listener};
use self::history::History;
use self::session::{Opened, Start};
pub use self::turn::{Ending, Request};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::error::Result;
use crate::gate::Gate;
use crate::ledger::{self, Kind};
use crate::model::Model;
use crate::model::choice::Choice;
use crate::prompts::Prompts;
use crate::sandbox::policy::Policy;
use crate::sandbox::{self, Sandbox};
use crate::tools::{self, Spec};

pub struct Agent<'a> {
    config: &'a Config,
    prompts: Prompts,
    tools: Vec<Spec>,
    model: Model,
    /// Whether the model writes code blocks. Known once it has started.
    code_blocks: Option<bool>,
    gate: Gate,
    /// Before the sandbox, so that they end before its protections are lifted.
    background: BTreeMap<u32, commands::Watched>,
    sandbox: Sandbox,
    commands_started: u32,
    history: History,
    listener: &'a mut dyn Listener,
    cancel: Cancel,
}

impl<'a> Agent<'a> {
    pub fn open(
        config: &'a Config,
        choice: &Choice,
        policy: Policy,
        prompts: Prompts,
        start: &Start,
        listener: &'a mut dyn Listener,
        cancel: Cancel,
    ) -> Result<Self> {
        let model = Model::new(config, choice, &prompts)?;
        let mut header = session::header(config, &policy, "exec")?;
        header["provider"] = choice.provider.as_str().into();
        header["model"] = choice.model.as_str().into();
        header["model_details"] = model.describe();
        let Opened { record, history, warning } = session::open(&config.home, start, header)?;

        listener.show(Event::SessionStarted { id: record.id(), model: choice, policy: &policy });
        config.warnings.iter().chain(&warning).for_each(|warning| listener.show(Event::Warning(warning)));
        let environment = sandbox::environment(config, &policy, record.id())?;
        Ok(Self {
            config,
            tools: tools::offered(&config.settings, &prompts),
            prompts,
            model,
            code_blocks: None,
            sandbox: Sandbox::new(policy.clone(), config.home.clone(), environment),
            gate: Gate::new(config, policy, record),
            background: BTreeMap::new(),
            commands_started: 0,
            history,
            listener,
            cancel,
        })
    }

    /// Ends the run. With `erase`, only the fact that the session existed is kept.
    pub fn close(self, erase: bool) -> Result<()> {
        let (home, id) = (&self.config.home, self.gate.record.id().to_owned());
        drop(self);
        if erase && home.session(&id).exists() {
            return ledger::erase(home, &id);
        }
        // The next reader of the index brings it up to date anyway.
        let _ = ledger::index::update(home, &id).inspect_err(|error| tracing::debug!(%error, "index not updated"));
        Ok(())
    }

    /// Adds to the conversation and to the record together.
    fn note(&mut self, kind: Kind, data: Value) -> Result<()> {
        self.history.apply(kind, &data)?;
        self.gate.record.append(kind, data)
    }

    /// A template that the owner has switched off sends nothing.
    fn tell(&mut self, role: &str, text: String) -> Result<()> {
        let text = self.config.redactor.text(text);
        if text.is_empty() { Ok(()) } else { self.note(Kind::Message, json!({"role": role, "text": text})) }
    }

    /// For what both the user and an auditor should know.
    fn warn(&mut self, text: &str) -> Result<()> {
        self.listener.show(Event::Warning(text));
        self.gate.record.append(Kind::Notice, json!({"text": text}))
    }
}
