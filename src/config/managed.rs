//! An administrator's requirements, which no flag, variable, profile or project can override.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check;
use super::settings::{Forward, Limits, PermissionProfile, SandboxMode};
use super::supply::Releases;
use super::tree::{Layer, Tree, key};
use crate::digest;
use crate::error::{Context, Error, Result};
use crate::os;
use crate::rules::hosts::{self, HostRule};
use crate::rules::{Decision, PrefixRule, Rules};
use crate::text;

/// An unknown key is an error, since it may be a restriction that would go unenforced.
#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Managed {
    /// `None` where there is no managed policy.
    #[serde(skip_deserializing)]
    pub file: Option<PathBuf>,
    /// Of the very bytes that were read.
    #[serde(skip)]
    pub sha256: Option<String>,
    pub allowed_approval_policies: Option<Vec<String>>,
    pub allowed_sandbox_modes: Option<Vec<SandboxMode>>,
    pub allowed_permission_profiles: Option<BTreeMap<String, bool>>,
    pub default_permissions: Option<String>,
    pub allowed_providers: Option<Vec<String>>,
    pub allowed_hosts: Option<Vec<String>>,
    pub allowed_front_ends: Option<Vec<String>>,
    pub allowed_web_search_modes: Option<Vec<String>>,
    pub allow_unprotected: bool,
    pub allow_weak_sandbox: bool,
    pub allow_managed_hooks_only: bool,
    pub require_record: bool,
    pub require_pin: bool,
    pub forward: Option<Forward>,
    pub releases: Option<Releases>,
    pub forbidden_syscalls: Vec<String>,
    pub features: BTreeMap<String, bool>,
    pub permissions: Permissions,
    pub hooks: Option<Value>,
    /// The only servers that may be used, each with the `identity` that it must have.
    pub mcp_servers: Option<BTreeMap<String, Value>>,
    /// The only plugins that may be used.
    pub plugins: Option<BTreeMap<String, Value>>,
    experimental_network: NetworkLists,
    rules: RuleTable,
    // These restrict features that this version does not have, so they hold already.
    allowed_approvals_reviewers: Option<Value>,
    allowed_login_methods: Option<Value>,
    #[serde(skip)]
    tree: Tree,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
pub struct Permissions {
    #[serde(default)]
    pub filesystem: DeniedReads,
    #[serde(flatten)]
    pub profiles: BTreeMap<String, PermissionProfile>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeniedReads {
    pub deny_read: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct NetworkLists {
    enabled: Option<bool>,
    allowed_domains: Option<Vec<String>>,
    denied_domains: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct RuleTable {
    prefix_rules: Vec<Rule>,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    pattern: Vec<Token>,
    decision: Decision,
    justification: Option<String>,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Token {
    #[serde(rename = "token")]
    One(String),
    AnyOf(Vec<String>),
}

impl Managed {
    /// The first file that exists is used. No variable moves them.
    pub fn load() -> Result<Self> {
        for path in &os::SYSTEM_FOLDERS.map(|folder| Path::new(folder).join("requirements.toml")) {
            if let Some(bytes) = text::read_limited(path, Limits::default().config_bytes, "limits.config_bytes")? {
                let source = text::decode(&bytes).at("read", path)?;
                let parsed =
                    Tree::parse(&source, Layer::Managed, Some(path)).and_then(|tree| Ok((check::typed(&tree)?, tree)));
                let (managed, tree) = parsed.map_err(|error| error.hint("Ask your administrator to correct it."))?;
                return Ok(Self { file: Some(path.into()), sha256: Some(digest::of(&bytes)), tree, ..managed });
            }
        }
        Ok(Self::default())
    }

    pub fn sets(&self, name: &str) -> bool {
        self.tree.under(&key(name)).next().is_some()
    }

    pub fn origin(&self, name: &str) -> String {
        self.tree.origin(&key(name)).to_string()
    }

    pub fn refusal(&self, what: impl std::fmt::Display, name: &str) -> Error {
        let place = match (self.tree.under(&key(name)).next(), &self.file) {
            (None, Some(file)) => file.display().to_string(),
            _ => self.origin(name),
        };
        Error::new(format!("managed policy does not allow {what} (`{name}` in {place})"))
            .hint("See what it allows with `interpreter policy show`, or ask your administrator.")
    }

    /// Refuses `value` if there is a list and it is not on it.
    pub fn check_listed(&self, list: Option<&Vec<String>>, value: &str, name: &str) -> Result<()> {
        match list {
            Some(list) if !list.iter().any(|allowed| allowed == value) => {
                Err(self.refusal(format_args!("`{value}`"), name))
            }
            _ => Ok(()),
        }
    }

    pub fn allows_mode(&self, mode: SandboxMode) -> bool {
        self.allowed_sandbox_modes.as_ref().is_none_or(|modes| modes.contains(&mode))
    }

    pub fn allows_profile(&self, name: &str) -> bool {
        self.allowed_permission_profiles.as_ref().is_none_or(|profiles| profiles.get(name) == Some(&true))
    }

    /// The hosts that commands can be allowed to reach.
    pub fn host_ceilings(&self) -> Vec<Vec<HostRule>> {
        let network = &self.experimental_network;
        let nothing = (network.enabled == Some(false)).then(Vec::new);
        let lists = [&self.allowed_hosts, &network.allowed_domains, &nothing].into_iter().flatten();
        lists
            .map(|patterns| patterns.iter().map(|pattern| HostRule::new(pattern, true, "managed policy")).collect())
            .collect()
    }

    /// For the agent's own connections.
    pub fn check_host(&self, host: &str) -> Result<()> {
        let listed = |patterns: &Vec<String>| {
            hosts::normalize(host)
                .is_some_and(|host| patterns.iter().any(|pattern| HostRule::new(pattern, true, "").matches(&host)))
        };
        if self.allowed_hosts.as_ref().is_none_or(listed) {
            Ok(())
        } else {
            Err(self.refusal(format_args!("a connection to {host}"), "allowed_hosts"))
        }
    }

    pub fn rules(&self) -> Result<Rules> {
        let prefixes = self.rules.prefix_rules.iter().cloned().map(|Rule { pattern, decision, justification }| {
            let words = pattern.into_iter().map(|token| match token {
                Token::One(word) => vec![word],
                Token::AnyOf(words) => words,
            });
            let origin = self.origin("rules.prefix_rules");
            PrefixRule::new(words.collect(), decision, justification, origin.clone())
                .map_err(|error| error.within(origin))
        });
        let denied = self.experimental_network.denied_domains.iter();
        let hosts = denied
            .map(|pattern| HostRule::new(pattern, false, self.origin("experimental_network.denied_domains")))
            .collect();
        Ok(Rules { prefixes: prefixes.collect::<Result<_>>()?, hosts, ..Rules::default() })
    }
}
