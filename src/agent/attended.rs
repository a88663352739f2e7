//! What someone who stays for many turns can do besides asking: speak during a turn, run a command, name the session.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use serde_json::json;

use super::events::Event;
use super::history::role;
use super::turn::Halt;
use super::{Agent, Ending};
use crate::config::hooks::Event as HookEvent;
use crate::error::Result;
use crate::gate::Ticket;
use crate::ledger::data;
use crate::tools::{SHELL, Shell};

/// Messages for the model's next step. What the turn does not take stays for the front end to send.
pub type Steering = Rc<RefCell<VecDeque<String>>>;

impl Agent<'_> {
    pub fn id(&self) -> &str {
        self.gate.record.id()
    }

    pub(super) async fn take_steering(&mut self) -> Result<(), Halt> {
        let Some(steering) = self.steering.clone() else { return Ok(()) };
        let first = || steering.borrow().front().cloned();
        while let Some(text) = first() {
            let text = self.config.redactor.text(text);
            let blocked = self.consult(HookEvent::UserPromptSubmit, &[], json!({"prompt": text})).await?;
            steering.borrow_mut().pop_front();
            self.listener.show(Event::Steered(&text));
            match blocked {
                Some(reason) => self.warn(&format!("a hook blocked that message: {reason}"))?,
                None => self.tell(role::STEERING, text)?,
            }
        }
        Ok(())
    }

    /// Runs a command that the owner typed, confined as the model's are, and tells the model of it.
    /// With the line that named a `shortcut`, they have not seen the command, so it is screened like a model's too.
    pub async fn run_for_owner(&mut self, script: &str, shortcut: Option<&str>) -> Ending {
        let outcome = self.owners_command(script, shortcut).await;
        self.gate.end_call();
        match (outcome, self.end_keeping().await.and_then(|()| self.gate.record.checkpoint())) {
            (Err(Halt::Failed(error)), _) | (_, Err(error)) => Ending::Failed(error),
            (Err(Halt::Interrupted), _) => Ending::Interrupted,
            (Ok(result), _) => Ending::Answer(result),
        }
    }

    async fn owners_command(&mut self, script: &str, shortcut: Option<&str>) -> Result<String, Halt> {
        self.keeper.notice_outside_edits()?;
        self.answer_open_calls()?;
        self.keeper.begin_turn();
        self.gate.record.append(&data::Command { text: shortcut.unwrap_or(&format!("!{script}")) })?;
        let (ticket, script) = match shortcut {
            Some(_) => self.gate.screen_shortcut(script).await?,
            None => (Ticket::owners(SHELL), script.into()),
        };
        let shell =
            Shell { command: script.clone(), workdir: None, timeout_ms: None, background: None, adapted_from: None };
        let ticket = ticket.with_arguments(json!({"command": script}));
        let mut result = self.shell(&ticket, shell).await?;
        let text = result.text.clone();
        self.add_result(None, &mut result)?;
        self.tell(role::COMMAND, self.prompts.fill("user-command", &[("command", &script), ("result", &text)]))?;
        self.pass_on_notices()?;
        Ok(text)
    }

    pub fn rename(&mut self, name: &str) -> Result<()> {
        self.gate.record.append(&data::Label { name: Some(name), ..Default::default() })?;
        self.gate.record.checkpoint()
    }

    /// Puts all that has happened on disk, for a reader of the record.
    pub fn sync(&self) -> Result<()> {
        self.gate.record.checkpoint()
    }
}
