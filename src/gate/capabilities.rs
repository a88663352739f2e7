//! The actions behind the web, image, voice and screen tools.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Action, Connections, Gate, Permit};
use crate::error::Result;
use crate::files::library;
use crate::net::{self, Url, header};
use crate::rules::hosts::{self, HostRule, HostVerdict, Hosts};
use crate::rules::script::Script;
use crate::sandbox::Command;
use crate::sandbox::policy::{Grant, Network, Policy, Refusal};
use crate::screen::{Motion, Step};

const WEB_HOSTS: &str = "`web.hosts`";

/// One request for a page. A redirect is another.
#[derive(Serialize, JsonSchema)]
pub struct Fetch {
    url: String,
    #[serde(skip)]
    reach: Reach,
}

struct Reach {
    url: Url,
    /// It learns of the owner's grants.
    connections: Rc<Connections>,
    named: Hosts,
    offline: bool,
}

impl Reach {
    fn host(&self) -> Option<String> {
        hosts::normalize(self.url.host_str()?)
    }
}

impl Action for Fetch {
    fn subject(&self) -> String {
        format!("fetch {}", self.url)
    }

    fn refusal(&self, policy: &Policy) -> Option<Refusal> {
        let Reach { url, connections, named, offline } = &self.reach;
        let refuse = |reason: String, origin: Option<String>| Some(Refusal { reason, origin, grant: None });
        let Some(host) = self.reach.host() else { return refuse("that is not a host name".into(), None) };
        match (connections.hosts.borrow().judge(&host), named.judge(&host)) {
            (HostVerdict::Denied(origin), _) => refuse(format!("{host} is denied by {origin}"), Some(origin)),
            _ if *offline && !net::is_loopback(url) => {
                refuse(format!("`offline` is set, and {host} is not this machine"), None)
            }
            (_, HostVerdict::Allowed(_)) => None,
            (HostVerdict::Allowed(_), _) if policy.network == Network::Proxied && !offline => None,
            _ if policy.network == Network::Open && !offline => None,
            _ => Some(Refusal {
                reason: format!("{host} is not an allowed host; the user can add it to {WEB_HOSTS}"),
                origin: None,
                grant: (policy.takes_grants && policy.network == Network::Proxied && !offline)
                    .then_some(Grant::Host(host)),
            }),
        }
    }
}

/// Something for a service that the owner has named.
#[derive(Serialize, JsonSchema)]
pub struct ServiceCall {
    /// `search`, `generate`, `transcribe` or `speak`.
    pub task: &'static str,
    pub server: String,
    /// The words that are sent. For audio, its digest.
    pub input: String,
}

impl Action for ServiceCall {
    fn subject(&self) -> String {
        format!("ask {} to {}:\n{}", self.server, self.task, self.input)
    }
}

impl Action for library::Search {
    fn subject(&self) -> String {
        format!("search {} for:\n{}", self.folder.display(), self.query)
    }

    fn refusal(&self, policy: &Policy) -> Option<Refusal> {
        policy.refuse_read(&self.folder)
    }
}

/// One step of the `computer` tool.
#[derive(Serialize, JsonSchema)]
pub struct ScreenStep {
    pub step: Step,
    /// It is on the user's own screen.
    pub desktop: bool,
    #[serde(skip)]
    pub command: Command,
}

impl Action for ScreenStep {
    fn subject(&self) -> String {
        format!("on {}: {}", if self.desktop { "your desktop" } else { "the private display" }, self.step.describe())
    }

    /// The window may be a terminal. Most typing is not a script, though, so failing to parse is no objection.
    fn script(&self) -> Option<Script> {
        let mut script = Script::parse(self.step.text.as_deref().filter(|_| self.step.action == Motion::Type)?);
        script.opaque = None;
        Some(script)
    }

    fn runs_code(&self) -> bool {
        !matches!(self.step.action, Motion::Screenshot | Motion::Move)
    }
}

impl Permit<ScreenStep> {
    /// The program that takes the step.
    pub fn command(self) -> Permit<Command> {
        Permit(self.0.command)
    }
}

impl Gate {
    /// `named` is `web.hosts`.
    pub fn fetch_of(&self, url: Url, named: &[String]) -> Fetch {
        let rules = named.iter().map(|host| HostRule::new(host, true, WEB_HOSTS)).collect();
        let (connections, named) = (self.connections.clone(), Hosts { rules, ..Hosts::default() });
        Fetch { url: url.to_string(), reach: Reach { url, connections, named, offline: self.offline } }
    }

    /// Records the connection, and says which addresses it may lead to.
    pub fn admit_fetch(&mut self, permit: Permit<Fetch>) -> Result<(Permit<net::Request>, Hosts)> {
        let (reach, mut hosts) = (permit.0.reach, self.connections.hosts.borrow().clone());
        let is_named = reach.host().is_some_and(|host| reach.named.names(&host));
        hosts.allow_private |= is_named || self.policy.network == Network::Open;
        hosts.rules.extend(reach.named.rules);
        let mut request = net::Request::get("web", reach.url);
        request.headers.insert(header::ACCEPT, header::HeaderValue::from_static("text/html, text/*, */*;q=0.5"));
        Ok((self.admit_lookup(request)?, hosts))
    }

    /// Records the connection that carries an admitted call.
    pub fn admit_call(&mut self, _: Permit<ServiceCall>, request: net::Request) -> Result<Permit<net::Request>> {
        self.admit_lookup(request)
    }
}
