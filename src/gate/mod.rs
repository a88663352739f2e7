//! The one way through. Hooks see a call; the policy and the rules judge its action; whatever is in
//! doubt is put to the owner; the record takes all of that; and only then is there a permit.
#![forbid(unsafe_code)]

mod action;
pub mod approval;
pub mod capabilities;
mod connections;
pub mod extensions;
pub mod hooks;
mod inquiry;
mod token;

use std::rc::Rc;

use serde_json::Value;

use self::action::Recorded;
pub use self::action::{Action, AnyAction};
use self::approval::{Approvals, Approver};
pub use self::capabilities::{ScreenStep, ServiceCall};
pub use self::connections::Connections;
use self::hooks::Hooks;
pub use self::inquiry::Inquiry;
use self::token::TokenSource;
use crate::config::Config;
use crate::config::managed::Managed;
use crate::config::masking::Masker;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::{Record, catalog, data};
use crate::net;
use crate::rules::{Decision, Finding, Rules};
use crate::sandbox::CONFINES_COMMANDS;
use crate::sandbox::policy::{Mode, Policy, Refusal};

/// Leave to carry out one action, once. Only the gate can make one.
#[must_use]
pub struct Permit<A>(A);

impl<A> Permit<A> {
    pub fn action(&self) -> &A {
        &self.0
    }

    pub fn into_action(self) -> A {
        self.0
    }
}

impl Permit<net::Request> {
    /// For sending the record itself, which by now holds this connection.
    pub fn with_body(self, body: String) -> Self {
        Self(net::Request { body: Some(body.into()), ..self.0 })
    }
}

/// Why an action was refused.
#[derive(Debug)]
pub struct Denial(pub String);

/// On whose behalf an action comes to the gate. A model's call gets one only by passing the hooks.
pub struct Ticket {
    pub tool: String,
    /// `None` for what the owner asked for directly.
    pub call_id: Option<String>,
    /// As the hooks left them.
    pub arguments: Value,
    /// What a hook has against it: `Prompt` or `Forbidden`, and why.
    objection: Option<(Decision, String)>,
}

impl Ticket {
    pub fn owners(tool: &str) -> Self {
        Self { tool: tool.into(), call_id: None, arguments: Value::Null, objection: None }
    }

    /// What a hook has against a call that leads to no action.
    pub fn objection(&self) -> Option<&str> {
        self.objection.as_ref().map(|(_, reason)| reason.as_str())
    }

    pub fn with_arguments(self, arguments: Value) -> Self {
        Self { arguments, ..self }
    }
}

/// Who decided, and why.
struct Verdict {
    allowed: bool,
    by: &'static str,
    reason: Option<String>,
    origin: Option<String>,
}

impl Verdict {
    fn deny(by: &'static str, reason: String, origin: Option<String>) -> Self {
        Self { allowed: false, by, reason: Some(reason), origin }
    }
}

pub struct Gate {
    pub policy: Policy,
    pub record: Record,
    pub connections: Rc<Connections>,
    /// Said by hooks, for the user.
    pub notices: Vec<String>,
    rules: Rules,
    managed: Managed,
    approvals: Approvals,
    hooks: Option<Hooks>,
    token_source: Option<TokenSource>,
    masker: Masker,
    offline: bool,
}

impl Gate {
    /// With no `approver`, every question is answered no.
    pub fn new(config: &Config, policy: Policy, record: Record, approver: Option<Box<dyn Approver>>) -> Result<Self> {
        Ok(Self {
            connections: Rc::new(Connections::new(&policy, record.clone())),
            notices: Vec::new(),
            rules: config.controls.rules.clone(),
            managed: config.managed.clone(),
            approvals: Approvals::new(config, &policy, approver)?,
            hooks: None,
            token_source: None,
            offline: config.settings.offline,
            masker: config.masker.clone(),
            policy,
            record,
        })
    }

    /// An error means that the record could not be written, so nothing may run.
    pub async fn admit<A: Action>(&mut self, ticket: &Ticket, action: A) -> Result<Result<Permit<A>, Denial>> {
        let call_id = ticket.call_id.as_deref();
        let decided = async {
            self.record.append(&Recorded { tool: &ticket.tool, call_id, action: &action })?;
            let Verdict { allowed, by, reason, origin } = self.judge(ticket, &action).await?;
            let verdict = if allowed { data::Verdict::Allow } else { data::Verdict::Deny };
            self.record.append(&data::Decision {
                call_id,
                verdict,
                by,
                reason: reason.as_deref(),
                origin: origin.as_deref(),
            })?;
            // With its head in the catalog, not even a killed session can be cut back unseen.
            self.record.checkpoint()?;
            tracing::debug!(tool = ticket.tool, allowed, "recorded");
            Ok::<_, Error>(reason.filter(|_| !allowed))
        };
        let denial = decided.await.map_err(|error| error.within(format_args!("{} did not start", ticket.tool)))?;
        Ok(denial.map_or(Ok(Permit(action)), |reason| Err(Denial(reason))))
    }

    async fn judge(&mut self, ticket: &Ticket, action: &impl Action) -> Result<Verdict> {
        let refusal = action.refusal(&self.policy);
        if let Some(Refusal { reason, origin, grant: None }) = refusal {
            return Ok(Verdict::deny("policy", reason, origin));
        }
        let caution = self.approvals.caution;
        let script = self.rules.can_object(caution).then(|| action.script()).flatten();
        let findings = script.map(|script| self.rules.judge(&script, caution)).transpose()?.unwrap_or_default();
        if let Some(finding) = findings.iter().find(|finding| finding.decision == Decision::Forbidden) {
            return Ok(Verdict::deny(
                "rule",
                format!("`{}` is forbidden: {}", finding.command, finding.reason),
                finding.origin.clone(),
            ));
        }
        let origin = findings.first().and_then(|finding| finding.origin.clone());
        let mut doubts: Vec<Finding> =
            findings.into_iter().filter(|finding| finding.decision == Decision::Prompt).collect();
        let doubt = |reason: &str| Finding {
            decision: Decision::Prompt,
            command: action.subject(),
            reason: reason.into(),
            origin: None,
            settled_by: None,
        };
        match &ticket.objection {
            Some((Decision::Forbidden, reason)) => return Ok(Verdict::deny("hook", reason.clone(), None)),
            Some((_, reason)) => doubts.push(doubt(reason)),
            None if caution.all_but_readers && action.edits() && refusal.is_none() => {
                doubts.push(doubt("it can make changes"))
            }
            None => {}
        }
        doubts.extend(action.standing_doubt().map(doubt));
        if action.runs_code() && !CONFINES_COMMANDS && self.policy.mode != Mode::Unprotected {
            doubts.push(doubt("Windows has no sandbox, so it would have all your rights (WSL2 has one)"));
        }
        // The owner need not be asked about a command that they have just typed.
        doubts.retain(|_| ticket.call_id.is_some());
        let asked = !doubts.is_empty() || refusal.is_some();
        if !doubts.is_empty()
            && let Err(reason) = self.settle(ticket, action, &doubts).await?
        {
            return Ok(Verdict::deny("approval", reason, origin));
        }
        // An action may lack several grants, so it is judged again after each.
        let (mut refusal, mut granted) = (refusal, Vec::new());
        while let Some(Refusal { reason, origin, grant }) = refusal {
            match grant.filter(|grant| !granted.contains(grant)) {
                Some(grant) if self.ask_for(ticket, "", action, grant.clone()).await? => granted.push(grant),
                _ => return Ok(Verdict::deny("policy", reason, origin)),
            }
            refusal = action.refusal(&self.policy);
        }
        Ok(Verdict { allowed: true, by: if asked { "approval" } else { "policy" }, reason: None, origin })
    }

    /// Records a request to a model's server, byte for byte, and the connection that will carry it.
    pub fn admit_request(&mut self, request: net::Request) -> Result<Permit<net::Request>> {
        check_reach(&request, self.offline, &self.managed)?;
        self.record.append_request(&String::from_utf8_lossy(request.body.as_deref().unwrap_or_default()))?;
        self.record.append(&request.describe())?;
        self.record.commit().map(|()| Permit(request))
    }

    /// Records a connection alone: what it carries is no part of the conversation, or is on record as an action.
    pub fn admit_lookup(&mut self, request: net::Request) -> Result<Permit<net::Request>> {
        check_reach(&request, self.offline, &self.managed)?;
        self.record.append(&request.describe())?;
        self.record.commit().map(|()| Permit(request))
    }

    /// Records the text that the embedded engine is about to read.
    pub fn admit_prompt<A>(&mut self, text: &str, generation: A) -> Result<Permit<A>> {
        self.record.append_request(text)?;
        self.record.commit().map(|()| Permit(generation))
    }
}

fn check_reach(request: &net::Request, offline: bool, managed: &Managed) -> Result<()> {
    net::check_offline(offline, &request.url)?;
    request.hosts().iter().try_for_each(|host| managed.check_host(host))
}

/// A download, a search for local servers or the forwarding of the record belongs to no session, so the catalog records it.
pub fn admit_transfer(config: &Config, request: net::Request) -> Result<Permit<net::Request>> {
    check_reach(&request, config.settings.offline, &config.managed)?;
    let mut connection = request.describe();
    let path = connection.path.map(|path| config.redactor.text(path.into()));
    connection.path = path.as_deref();
    catalog::add(&config.home, &connection).map(|()| Permit(request))
}

/// What the owner does with their own keystroke needs no judging. It belongs to no turn, so the catalog records it.
pub fn admit_errand(home: &Home, errand: data::Errand) -> Result<Permit<data::Errand>> {
    catalog::add(home, &errand).map(|()| Permit(errand))
}
