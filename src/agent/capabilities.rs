//! Hands a call of an optional tool to its back end. The small ones, plans and questions, are here.

use std::time::SystemTime;

use super::Agent;
use super::calls::CallResult;
use super::events::Event;
use super::turn::Halt;
use crate::config::harness::Harness;
use crate::error::{Error, Result};
use crate::files::Operation;
use crate::gate::{Inquiry, Ticket};
use crate::tools::capabilities::Capability;

const ASK: &str = "request_user_input";
const MOST_QUESTIONS: usize = 5;

/// Why a call ended before it had what it came for.
pub enum Setback {
    Halt(Halt),
    /// The gate's refusal, in words for the model.
    Denied(Box<CallResult>),
    /// The model is told, and the turn goes on.
    Failed(Error),
}

impl From<Halt> for Setback {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<CallResult> for Setback {
    fn from(denied: CallResult) -> Self {
        Self::Denied(Box::new(denied))
    }
}

impl Setback {
    /// For work that the user asked for, where there is no model to tell.
    pub fn into_error(self) -> Error {
        match self {
            Self::Halt(halt) => halt.into_error(),
            Self::Denied(result) => Error::new(result.text),
            Self::Failed(error) => error,
        }
    }
}

impl Agent<'_> {
    pub(super) async fn use_capability(&mut self, ticket: &Ticket, capability: Capability) -> Result<CallResult, Halt> {
        let outcome = match capability {
            Capability::Search(lookup) => self.web_search(ticket, &lookup.query).await,
            Capability::Fetch(fetch) => self.web_fetch(ticket, fetch).await,
            Capability::Generate(image) => self.generate_image(ticket, image).await,
            Capability::Computer(step) => self.use_computer(ticket, step).await,
            Capability::Ask(questions) => self.ask_user(questions).await,
            Capability::View(view) => {
                return self.file(ticket, &view.path, Operation::View { side: self.image_side() }).await;
            }
            Capability::Find(path, query) => {
                let find = Operation::Find { query, byte_limit: self.result_bytes() };
                return self.file(ticket, path.as_deref().unwrap_or("."), find).await;
            }
            Capability::Plan(tasks) => {
                self.listener.show(Event::Planned(&tasks));
                Ok(CallResult { text: self.prompts.get("plan-shown").into(), ..CallResult::default() })
            }
        };
        match outcome {
            Ok(result) => Ok(result),
            Err(Setback::Halt(halt)) => Err(halt),
            Err(Setback::Denied(result)) => Ok(*result),
            Err(Setback::Failed(error)) => Ok(self.failure(&ticket.tool, "result-error", &[("message", &error)])),
        }
    }

    pub(super) fn allowing_questions(&self, system: String) -> String {
        let asks = |harness: &Harness| harness.tools.iter().any(|tool| tool.action == ASK);
        let is_on = self.config.settings.tools.switch(ASK).unwrap_or(self.harness.as_ref().is_some_and(asks));
        if !is_on || self.family.owner.is_none() {
            return system;
        }
        system.replacen(self.prompts.get("questions-never"), self.prompts.get("questions-rarely"), 1)
    }

    async fn ask_user(&mut self, questions: Vec<Inquiry>) -> Result<CallResult, Setback> {
        if !(1..=MOST_QUESTIONS).contains(&questions.len()) {
            return Err(Error::new(format!("ask 1 to {MOST_QUESTIONS} questions at a time")).into());
        }
        let start = SystemTime::now();
        let answers = self.cancel.or(self.gate.inquire(&questions)).await.ok_or(Halt::Interrupted)?;
        self.note_idle_since(start);
        let line = |(asked, answer): (&Inquiry, &String)| {
            self.prompts.fill("answers-line", &[("question", &asked.question), ("answer", answer)])
        };
        let mut lines: Vec<String> = questions.iter().zip(&answers).map(line).collect();
        lines.extend((answers.len() < questions.len()).then(|| self.prompts.get("answers-none").into()));
        Ok(CallResult { text: lines.join("\n\n"), ..CallResult::default() })
    }
}
