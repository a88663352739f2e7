//! One subagent at work: an agent of its own, on a task of its own, with its own gate and record.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;

use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::events::{AgentState, Event, Listener};
use super::session::{SUBAGENT, Start};
use super::{Agent, Ending, Request, Rights, Setup};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::gate::Inquiry;
use crate::gate::approval::{Answer, Approver, Question};
use crate::ledger::data::Parent;
use crate::model::choice::Choice;
use crate::prompts::Prompts;
use crate::text;

pub const RUNNING: AgentState = AgentState { status: "running", message: None };

/// The one person who answers for an agent and all its subagents, a question at a time.
#[derive(Clone)]
pub struct Owner {
    approver: Rc<Mutex<Box<dyn Approver>>>,
    who: String,
    /// For a subagent, its role and what stops it.
    child: Option<(String, Cancel)>,
}

impl Owner {
    pub fn new(approver: Box<dyn Approver>) -> Self {
        Self { who: approver.who(), approver: Rc::new(Mutex::new(approver)), child: None }
    }
}

impl Approver for Owner {
    fn who(&self) -> String {
        self.who.clone()
    }

    fn ask<'a>(&'a mut self, question: &'a Question) -> Pin<Box<dyn Future<Output = Answer> + 'a>> {
        Box::pin(async move {
            let Some((role, cancel)) = &self.child else { return self.approver.lock().await.ask(question).await };
            // No event will say what came of it, so a front end must not take it for a call of the parent's.
            let mut question = Question { tool: SUBAGENT.into(), ..question.clone() };
            question.reasons.push(format!("a subagent ({role}) asks"));
            cancel.or(async { self.approver.lock().await.ask(&question).await }).await.unwrap_or(Answer::No)
        })
    }

    /// A subagent's questions are for its parent, which reads its report.
    fn inquire<'a>(&'a mut self, questions: &'a [Inquiry]) -> Pin<Box<dyn Future<Output = Vec<String>> + 'a>> {
        Box::pin(async move {
            if self.child.is_some() { Vec::new() } else { self.approver.lock().await.inquire(questions).await }
        })
    }
}

/// All that a subagent starts from.
pub struct Birth {
    pub config: Config,
    pub choice: Choice,
    pub rights: Rights,
    pub start: Start,
    pub parent: Parent,
    pub owner: Option<Owner>,
    /// Takes a line for each thing that it does.
    pub steps: mpsc::Sender<String>,
}

pub struct Child {
    messages: mpsc::UnboundedSender<String>,
    pub state: watch::Sender<AgentState>,
    /// Its answer is in its parent's record.
    pub was_heard: bool,
    cancel: Cancel,
    closing: Rc<Cell<bool>>,
    task: JoinSet<Result<()>>,
}

struct Reporter(String, mpsc::Sender<String>);

impl Listener for Reporter {
    fn show(&mut self, event: Event<'_>) {
        let step = match event {
            Event::CommandStarted(command) => format!("$ {}", command.script),
            Event::FileChanged { path, failed: false, .. } => format!("wrote {}", path.display()),
            Event::McpStarted(call) => format!("{}.{}", call.server, call.tool),
            Event::CallFailed { reason: text, .. } | Event::Step(text) => text.into(),
            _ => return,
        };
        let _ = self.1.try_send(format!("{}: {}", self.0, text::summary(&step, 200)));
    }
}

impl Child {
    /// Returns its session's id too. It waits for a message.
    pub async fn open(birth: Birth) -> Result<(String, Self)> {
        let ((messages, inbox), (opened, id)) = (mpsc::unbounded_channel(), oneshot::channel());
        let state = watch::Sender::new(AgentState { status: "interrupted", message: None });
        let mut child = Self {
            messages,
            state,
            was_heard: true,
            cancel: Cancel::default(),
            closing: Rc::default(),
            task: JoinSet::new(),
        };
        child.task.spawn_local(live(
            birth,
            opened,
            inbox,
            (child.state.clone(), child.cancel.clone(), child.closing.clone()),
        ));
        match id.await {
            Ok(id) => Ok((id, child)),
            Err(_) => child.close().await.and(Err(Error::new("it did not start"))),
        }
    }

    pub fn send(&mut self, message: String, interrupt: bool) {
        interrupt.then(|| self.cancel.request());
        self.was_heard = false;
        self.state.send_replace(RUNNING);
        let _ = self.messages.send(message);
    }

    pub fn is_running(&self) -> bool {
        self.state.borrow().status == RUNNING.status
    }

    /// Returns once all that it started has ended, and its record is sealed.
    pub async fn close(self) -> Result<()> {
        let Self { messages, cancel, closing, mut task, .. } = self;
        closing.set(true);
        cancel.request();
        drop(messages);
        task.join_next().await.and_then(Result::ok).unwrap_or_else(|| Err(Error::new("a subagent was cut off")))
    }
}

/// Boxed, since a subagent's turn may start another.
fn live(
    birth: Birth,
    opened: oneshot::Sender<String>,
    mut inbox: mpsc::UnboundedReceiver<String>,
    (state, cancel, closing): (watch::Sender<AgentState>, Cancel, Rc<Cell<bool>>),
) -> Pin<Box<dyn Future<Output = Result<()>>>> {
    Box::pin(async move {
        let Birth { config, choice, rights, start, parent, owner, steps } = birth;
        let owner = owner.map(|owner| Owner { child: Some((parent.role.clone(), cancel.clone())), ..owner });
        let approver = owner.map(|owner| Box::new(owner) as Box<dyn Approver>);
        let setup = Setup {
            source: SUBAGENT,
            choice: &choice,
            protection: rights.choices(),
            start: &start,
            approver,
            steering: None,
            ephemeral: false,
        };
        let mut reporter = Reporter(parent.role.clone(), steps);
        let mut agent =
            Agent::open_under(Some(parent), &config, Prompts::load(&config)?, setup, &mut reporter, cancel.clone())?;
        agent.sync()?;
        let _ = opened.send(agent.id().into());
        while let Some(text) = inbox.recv().await.filter(|_| !closing.get()) {
            cancel.reset();
            let ended = match agent
                .turn(&Request { text, images: Vec::new(), schema: None, verify: false, time: None })
                .await
            {
                Ending::Answer(answer) => AgentState { status: "completed", message: Some(answer) },
                Ending::Failed(error) => AgentState { status: "errored", message: Some(error.message().into()) },
                Ending::Interrupted => AgentState { status: "interrupted", message: None },
            };
            inbox.is_empty().then(|| state.send_replace(ended));
        }
        agent.close(false).await
    })
}
