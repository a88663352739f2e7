//! What the gate needs to know about MCP servers, subagents and schedules.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Action, Gate, Permit, check_reach};
use crate::config::managed::Managed;
use crate::error::{Error, Result};
use crate::ledger::Record;
use crate::net;
use crate::rules::hosts::{self, HostVerdict};
use crate::sandbox::policy::{Policy, Refusal};
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Serialize, JsonSchema)]
pub struct McpRequest {
    pub server: String,
    pub method: &'static str,
    pub params: Value,
    /// It does not say that it only reads.
    #[serde(skip)]
    pub changes: bool,
    #[serde(skip)]
    pub doubt: Option<&'static str>,
    /// Why it cannot run at all.
    #[serde(skip)]
    pub obstacle: Option<String>,
}

impl Action for McpRequest {
    fn subject(&self) -> String {
        format!("{}:\n{:#}", self.likeness(), self.params.get("arguments").unwrap_or(&self.params))
    }

    fn likeness(&self) -> String {
        format!("use {} of the MCP server {}", self.params["name"].as_str().unwrap_or(self.method), self.server)
    }

    fn refusal(&self, _: &Policy) -> Option<Refusal> {
        self.obstacle.clone().map(|reason| Refusal { reason, origin: None, grant: None })
    }

    fn edits(&self) -> bool {
        self.changes
    }

    fn standing_doubt(&self) -> Option<&'static str> {
        self.doubt
    }
}

/// For a subagent, which then passes a gate of its own for all that it does.
#[derive(Serialize, JsonSchema)]
pub struct Instruction {
    /// Its session, or for a new one its role.
    pub subagent: String,
    pub message: Option<String>,
}

impl Action for Instruction {
    fn subject(&self) -> String {
        format!("the subagent {}:\n{}", self.subagent, self.message.as_deref().unwrap_or_default())
    }
}

impl Action for Schedule {
    fn subject(&self) -> String {
        format!("at `{}`, in {}, under {}:\n{}", self.cron, self.folder.display(), self.permissions, self.prompt)
    }

    fn standing_doubt(&self) -> Option<&'static str> {
        Some("it will run again and again, with nobody watching")
    }
}

/// Admits the connections to one MCP server, which are made while the gate itself is busy.
pub struct Outlet {
    record: Record,
    offline: bool,
    managed: Managed,
    policy: Policy,
}

impl Gate {
    pub fn outlet(&self) -> Outlet {
        let (record, managed, policy) = (self.record.clone(), self.managed.clone(), self.policy.clone());
        Outlet { record, offline: self.offline, managed, policy }
    }
}

/// Naming a server is the owner's grant of its host, unless a rule denies that or a profile sets a ceiling.
pub fn check_host(policy: &Policy, offline: bool, url: &net::Url) -> Result<()> {
    let host = url.host_str().and_then(hosts::normalize).unwrap_or_default();
    let problem = match policy.hosts.judge(&host) {
        // It denies every host to commands, and leaves us loopback.
        _ if offline => return net::check_offline(offline, url),
        HostVerdict::Denied(origin) => Some(format!("{host} is denied by {origin}")),
        _ => policy
            .profile
            .as_ref()
            .filter(|_| !policy.reaches(&host))
            .map(|profile| format!("the permission profile `{profile}` does not allow {host}")),
    };
    problem.map_or(Ok(()), |problem| Err(Error::new(problem).hint("See `interpreter policy show`.")))
}

impl Outlet {
    pub fn admit(&self, request: net::Request) -> Result<Permit<net::Request>> {
        check_reach(&request, self.offline, &self.managed)?;
        check_host(&self.policy, self.offline, &request.url)?;
        self.record.append(&request.describe())?;
        self.record.commit().map(|()| Permit(request))
    }
}

/// What a model asks to have remembered.
#[derive(Serialize, JsonSchema)]
pub struct Proposal {
    pub memory: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Schedule {
    pub v: u32,
    /// That of its file.
    #[serde(default)]
    pub name: String,
    pub cron: String,
    pub folder: PathBuf,
    /// A permission profile, or one of the built-in three.
    pub permissions: String,
    pub prompt: String,
    /// Of settings, as for `-p`.
    pub profile: Option<String>,
    pub model: Option<String>,
}
