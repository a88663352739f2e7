//! The tools with which a model starts subagents, speaks to them and closes them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::mpsc;

use super::calls::CallResult;
use super::child::{Birth, Child, Owner, RUNNING};
use super::events::{AgentState, Delegation, Event};
use super::session::Start;
use super::turn::Halt;
use super::{Agent, Rights};
use crate::error::Result;
use crate::extend::roles::{self, Role};
use crate::gate::Ticket;
use crate::gate::extensions::Instruction;
use crate::ledger::data::{self, Parent};
use crate::ledger::{self, Kind, reader};
use crate::model::choice::Choice;
use crate::tools::{self, Delegate};

const MOST_OPEN: usize = 6;
const USUAL_WAIT: Duration = Duration::from_secs(300);
const LONGEST_REPORT: Duration = Duration::from_secs(3600);
const UNSHOWN_STEPS: usize = 100;

pub struct Family {
    pub parent: Option<Parent>,
    pub owner: Option<Owner>,
    pub choice: Choice,
    roles: BTreeMap<String, Role>,
    children: BTreeMap<String, Child>,
    steps: (mpsc::Sender<String>, mpsc::Receiver<String>),
}

impl Family {
    pub fn new(parent: Option<Parent>, owner: Option<Owner>, choice: Choice) -> Self {
        Self {
            parent,
            owner,
            choice,
            roles: BTreeMap::new(),
            children: BTreeMap::new(),
            steps: mpsc::channel(UNSHOWN_STEPS),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.children.is_empty()
    }

    fn depth(&self) -> u32 {
        self.parent.as_ref().map_or(0, |parent| parent.depth)
    }
}

/// The inner error is for the model.
type Step<T> = Result<Result<T, CallResult>, Halt>;

impl Agent<'_> {
    pub(super) fn offer_subagents(&mut self) -> Result<()> {
        let settings = &self.config.settings;
        if settings.features.get("multi_agent") != Some(&true.into())
            || self.family.depth() >= settings.agents.max_depth.unwrap_or(1)
        {
            return Ok(());
        }
        let (roles, warnings) = roles::all(self.config, &self.prompts);
        let item = |(name, role): (&String, &Role)| {
            self.prompts.fill("role-item", &[("name", name), ("description", &role.description)])
        };
        self.tools.extend(tools::for_subagents(
            settings,
            &self.prompts,
            &roles.iter().map(item).collect::<Vec<_>>().join("\n"),
        ));
        self.family.roles = roles;
        warnings.iter().try_for_each(|warning| self.warn(warning))
    }

    pub(super) async fn delegate(&mut self, ticket: &Ticket, call: Delegate) -> Result<CallResult, Halt> {
        let (tool, subagent, prompt) = match &call {
            Delegate::SpawnAgent { message, agent_type, .. } => {
                ("spawn_agent", agent_type.clone().unwrap_or(roles::DEFAULT.into()), Some(message.clone()))
            }
            Delegate::SendInput { target, message, .. } => ("send_input", target.clone(), Some(message.clone())),
            Delegate::WaitAgent { targets, .. } => ("wait", targets.join(", "), None),
            Delegate::CloseAgent { target } => ("close_agent", target.clone(), None),
            Delegate::ResumeAgent { id } => ("resume_agent", id.clone(), None),
        };
        let outcome = match self.admit(ticket, Instruction { subagent, message: prompt.clone() }).await? {
            Ok(permit) => self.carry_out(&ticket.tool, permit.into_action().subagent, call).await?,
            Err(denied) => Err(denied),
        };
        let ids = match outcome {
            Ok(ids) => ids,
            Err(refused) => return Ok(refused),
        };
        // Harnesses whose models expect the report as the result.
        if ticket.arguments["wait"] == true {
            self.wait_for(&ids, LONGEST_REPORT).await?;
        }
        let mut agents_states = BTreeMap::new();
        for id in &ids {
            agents_states.insert(id.clone(), self.hear(id)?);
        }
        if let Some(child) =
            ids.first().filter(|_| tool == "close_agent").and_then(|id| self.family.children.remove(id))
        {
            child.close().await?;
            agents_states.values_mut().for_each(|state| state.status = "shutdown");
        }
        let mut output = self.new_output();
        output.push(serde_json::to_string(&agents_states)?.as_bytes());
        let delegation =
            Delegation { tool, sender_thread_id: self.id().into(), receiver_thread_ids: ids, prompt, agents_states };
        self.listener.show(Event::Delegated(&delegation));
        Ok(CallResult { text: self.excerpt(&output, self.result_bytes()), ..CallResult::default() })
    }

    /// Returns the subagents that it concerns.
    async fn carry_out(&mut self, tool: &str, subagent: String, call: Delegate) -> Step<Vec<String>> {
        let (id, message) = match call {
            Delegate::SpawnAgent { message, fork_context, model, reasoning_effort, .. } => {
                self.sync()?;
                let start = if fork_context == Some(true) { Start::Fork(self.id().into()) } else { Start::New };
                (self.open_child(tool, subagent, start, [model, reasoning_effort]).await?, Some((message, false)))
            }
            Delegate::SendInput { message, interrupt, .. } => {
                (self.reopen(tool, subagent).await?, Some((message, interrupt == Some(true))))
            }
            Delegate::ResumeAgent { .. } => (self.reopen(tool, subagent).await?, None),
            Delegate::CloseAgent { .. } => {
                (self.stranger(tool, std::slice::from_ref(&subagent)).map_or(Ok(subagent), Err), None)
            }
            Delegate::WaitAgent { targets, timeout_ms } => {
                if let Some(refused) = self.stranger(tool, &targets) {
                    return Ok(Err(refused));
                }
                self.wait_for(&targets, timeout_ms.map_or(USUAL_WAIT, Duration::from_millis)).await?;
                return Ok(Ok(targets));
            }
        };
        if let (Ok(id), Some((message, interrupt))) = (&id, message) {
            // Its changes are part of this turn, and are undone with it.
            self.cover_servers().await?;
            self.cover(None).await?;
            self.gate.record.append(&data::Delegation { session: id, sent: true, text: &message })?;
            self.sync()?;
            self.listener.show(Event::Step(&format!("To a subagent: {}", crate::text::summary(&message, 200))));
            self.family.children.get_mut(id).into_iter().for_each(|child| child.send(message.clone(), interrupt));
        }
        Ok(id.map(|id| vec![id]))
    }

    /// The refusal, if one of them is not this session's subagent.
    fn stranger(&mut self, tool: &str, ids: &[String]) -> Option<CallResult> {
        let id = ids.iter().find(|id| !self.family.children.contains_key(*id) && self.birth_of(id).is_none())?;
        Some(self.failure(tool, "subagent-unknown", &[("id", id)]))
    }

    /// The role and the model of a session, if it is this one's subagent.
    fn birth_of(&self, id: &str) -> Option<(String, Option<String>)> {
        let mut header = None;
        let note = |entry: &ledger::Entry| {
            header = header.take().or((entry.kind == Kind::Session).then(|| entry.data.clone()));
            Ok(())
        };
        reader::read_whole(&self.config.home, Some(id).filter(|id| ledger::is_session_id(id))?, note).ok()?;
        let header = header?;
        let parent = Parent::deserialize(&header["parent"]).ok().filter(|parent| parent.session == self.id())?;
        Some((parent.role, header["model"].as_str().map(Into::into)))
    }

    async fn reopen(&mut self, tool: &str, id: String) -> Step<String> {
        if self.family.children.contains_key(&id) {
            return Ok(Ok(id));
        }
        match self.birth_of(&id) {
            Some((role, model)) => self.open_child(tool, role, Start::Resume(id), [model, None]).await,
            None => Ok(Err(self.failure(tool, "subagent-unknown", &[("id", &id)]))),
        }
    }

    async fn open_child(
        &mut self,
        tool: &str,
        name: String,
        start: Start,
        [model, effort]: [Option<String>; 2],
    ) -> Step<String> {
        let (family, agents) = (&self.family, &self.config.settings.agents);
        let count = family.children.len();
        let Some(role) = family.roles.get(&name) else {
            return Ok(Err(self.failure(tool, "subagent-no-role", &[("name", &name)])));
        };
        if count >= agents.max_concurrent_threads_per_session.or(agents.max_threads).unwrap_or(MOST_OPEN) {
            return Ok(Err(self.failure(tool, "subagent-too-many", &[("count", &count)])));
        }
        let (mut config, mut choice) = (self.config.clone(), family.choice.clone());
        let settings = &mut config.settings;
        let told = [
            settings.developer_instructions.as_deref(),
            Some(self.prompts.get("role-instructions")),
            role.developer_instructions.as_deref(),
        ];
        settings.developer_instructions = Some(told.into_iter().flatten().collect::<Vec<_>>().join("\n\n"));
        settings.model_reasoning_effort =
            effort.or(role.model_reasoning_effort.clone()).or(settings.model_reasoning_effort.take());
        // Only ever on the same server, so that nothing goes anywhere new.
        choice.model = model.or(role.model.clone()).filter(|_| choice.file.is_none()).unwrap_or(choice.model);
        let rights = Rights { only_look: self.rights.only_look || role.only_looks(), ..self.rights.clone() };
        let parent = Parent { session: self.id().into(), role: name, depth: family.depth() + 1 };
        let (owner, steps) = (family.owner.clone(), family.steps.0.clone());
        let opened = match crate::supply::pin::enforce(&config, Some(&choice)) {
            Ok(()) => Child::open(Birth { config, choice, rights, start, parent, owner, steps }).await,
            Err(error) => Err(error),
        };
        Ok(match opened {
            Ok((id, child)) => {
                self.family.children.insert(id.clone(), child);
                Ok(id)
            }
            Err(error) => Err(self.failure(tool, "result-error", &[("message", &error.message())])),
        })
    }

    /// Until one of them is no longer running.
    async fn wait_for(&mut self, targets: &[String], limit: Duration) -> Result<(), Halt> {
        let Family { children, steps, .. } = &mut self.family;
        let running: Option<Vec<&Child>> =
            targets.iter().map(|id| children.get(id).filter(|it| it.is_running())).collect();
        let ends = running.into_iter().flatten().map(|child| {
            Box::pin(async { drop(child.state.subscribe().wait_for(|state| state.status != RUNNING.status).await) })
        });
        let Some(ends) = Some(ends.collect::<Vec<_>>()).filter(|ends| !ends.is_empty()) else { return Ok(()) };
        let mut first = std::pin::pin!(self.cancel.or(tokio::time::timeout(limit, futures::future::select_all(ends))));
        loop {
            tokio::select! {
                biased;
                Some(step) = steps.1.recv() => self.listener.show(Event::Step(&step)),
                outcome = &mut first => return outcome.map(drop).ok_or(Halt::Interrupted),
            }
        }
    }

    /// An answer goes on record the first time that the model is given it.
    fn hear(&mut self, id: &str) -> Result<AgentState> {
        let Some(child) = self.family.children.get_mut(id) else {
            return Ok(AgentState { status: "shutdown", message: None });
        };
        let state = child.state.borrow().clone();
        if let (Some(text), "completed", false) = (&state.message, state.status, child.was_heard) {
            child.was_heard = true;
            self.gate.record.append(&data::Delegation { session: id, sent: false, text })?;
        }
        Ok(state)
    }

    pub(super) async fn close_subagents(&mut self) -> Result<()> {
        let children = std::mem::take(&mut self.family.children);
        let unfinished = children.values().filter(|child| child.is_running()).count();
        let closed = futures::future::join_all(children.into_values().map(Child::close)).await;
        while let Ok(step) = self.family.steps.1.try_recv() {
            self.listener.show(Event::Step(&step));
        }
        if unfinished > 0 {
            self.warn(&format!(
                "the turn ended, which stopped {} still at work",
                crate::text::count(unfinished, "subagent")
            ))?;
        }
        closed.into_iter().collect()
    }
}
