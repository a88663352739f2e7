//! The one way through: the policy judges an action, the record takes both, and only then is there a permit.
#![forbid(unsafe_code)]

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::Config;
use crate::config::secrets::Redactor;
use crate::error::Result;
use crate::home::Home;
use crate::identity::AgentKey;
use crate::ledger::{Kind, Record, catalog};
use crate::sandbox::policy::Policy;
use crate::{files, net, sandbox};

/// Leave to carry out one action, once. Only this module can make one.
#[must_use]
pub struct Permit<A>(A);

impl<A> Permit<A> {
    pub fn into_action(self) -> A {
        self.0
    }
}

/// Why an action was refused.
#[derive(Debug)]
pub struct Denial(pub String);

pub trait Action: Serialize {
    /// What the policy has against it. Whatever passes is still confined by the kernel.
    fn objection(&self, _policy: &Policy) -> Option<String> {
        None
    }
}

impl Action for sandbox::Input {}
impl Action for sandbox::Worker {}

impl Action for sandbox::Command {
    fn objection(&self, policy: &Policy) -> Option<String> {
        policy.refuse_read(&self.cwd)
    }
}

impl Action for files::Request {
    fn objection(&self, policy: &Policy) -> Option<String> {
        match self.operation {
            files::Operation::Read { .. } => policy.refuse_read(&self.path),
            files::Operation::Write { .. } | files::Operation::Edit { .. } => policy.refuse_write(&self.path),
        }
    }
}

pub struct Gate {
    pub policy: Policy,
    pub record: Record,
    redactor: Redactor,
}

impl Gate {
    pub fn new(config: &Config, policy: Policy, record: Record) -> Self {
        Self { policy, record, redactor: config.redactor.clone() }
    }

    /// An error means that the record could not be written, so nothing may run.
    pub fn admit<A: Action>(
        &mut self,
        tool: &str,
        call_id: Option<&str>,
        action: A,
    ) -> Result<Result<Permit<A>, Denial>> {
        let objection = action.objection(&self.policy);
        let mut data = json!({"tool": tool, "call_id": call_id});
        if let (Value::Object(data), Value::Object(details)) = (&mut data, serde_json::to_value(&action)?) {
            data.extend(details);
        }
        self.redactor.json(&mut data);
        let verdict = if objection.is_some() { "deny" } else { "allow" };
        let decision = json!({"call_id": call_id, "verdict": verdict, "by": "policy", "mode": self.policy.mode, "reason": objection});
        self.record
            .append(Kind::Action, data)
            .and_then(|()| self.record.append(Kind::Decision, decision))
            .and_then(|()| self.record.commit())
            .map_err(|error| error.within(format_args!("{tool} did not start")))?;
        tracing::debug!(tool, verdict, "recorded");
        Ok(objection.map_or(Ok(Permit(action)), |reason| Err(Denial(reason))))
    }

    /// Records a request to a model's server, byte for byte, and the connection that will carry it.
    pub fn admit_request(&mut self, request: net::Request) -> Result<Permit<net::Request>> {
        self.record.append_request(request.body.as_deref().unwrap_or_default())?;
        self.record.append(Kind::Connection, request.describe())?;
        self.record.commit().map(|()| Permit(request))
    }

    /// Records the text that the embedded engine is about to read.
    pub fn admit_prompt<A>(&mut self, text: &str, generation: A) -> Result<Permit<A>> {
        self.record.append_request(text)?;
        self.record.commit().map(|()| Permit(generation))
    }
}

/// A download belongs to no session, so the catalog records it.
pub fn admit_download(home: &Home, key: &AgentKey, request: net::Request) -> Result<Permit<net::Request>> {
    catalog::append(home, key, [(Kind::Connection, request.describe())]).map(|_| Permit(request))
}
