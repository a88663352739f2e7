//! The policy for someone else's program, such as an MCP server: it reads, and has only what the owner grants besides.

use std::path::{Path, PathBuf};

use super::policy::{Choices, Mode, Network, Policy};
use crate::config::Config;
use crate::config::settings::{Access, SandboxMode};
use crate::error::{Error, Result};
use crate::paths::real_path;
use crate::rules::hosts::{HostRule, HostVerdict};

#[derive(Default)]
pub struct Needs<'a> {
    /// Where they are granted.
    pub origin: &'a str,
    pub profile: Option<&'a str>,
    pub read: &'a [PathBuf],
    pub write: &'a [PathBuf],
    pub hosts: &'a [String],
}

impl Policy {
    /// `self` is the session's, whose profile is a ceiling. With `only_look`, nothing but reading is granted.
    pub fn for_extension(&self, config: &Config, needs: &Needs<'_>, only_look: bool) -> Result<Self> {
        let (base, origin) = (self.profile.as_deref().or(needs.profile), needs.origin);
        if let Some(own) = needs.profile.filter(|own| base != Some(*own)) {
            let message = format!("{origin} has the permission profile `{own}`, and this run has `{}`", self.label());
            return Err(Error::new(message).hint("Use one profile for both."));
        }
        let is_whole = base.is_some() && base == needs.profile && !only_look;
        let choices = Choices { only_look: !is_whole, ..Choices::default() };
        let mut policy = Self::build(config, choices, SandboxMode::ReadOnly, base)?;
        policy.hosts.rules.retain(|rule| is_whole || !rule.allow);
        let (write, hosts) = if only_look { Default::default() } else { (needs.write, needs.hosts) };
        let beyond = |what: &dyn std::fmt::Display| {
            Error::new(format!("{origin} grants {what}, which is beyond the permission profile `{}`", self.label()))
                .hint("Take away that grant, or widen the profile.")
        };
        let reads = needs.read.iter().map(|path| (path, Access::Read));
        for (path, access) in reads.chain(write.iter().map(|path| (path, Access::Write))) {
            let is_within =
                self.refuse_read(path).is_none() && (access == Access::Read || self.is_writable(&real_path(path)));
            match path.exists() {
                false => {
                    return Err(Error::new(format!("{origin} grants {}, which does not exist", path.display()))
                        .hint("Create it."));
                }
                true if self.profile.is_some() && !is_within => return Err(beyond(&path.display())),
                true => policy.grant(path, access, origin),
            }
        }
        for rule in hosts.iter().filter(|_| !config.settings.offline).map(|host| HostRule::new(host, true, origin)) {
            if !rule.is_well_formed() {
                return Err(Error::new(format!("{origin}: `{}` is not a host", rule.pattern))
                    .hint("Leave out the scheme and port."));
            }
            if self.profile.is_some() && !self.reaches(&rule.pattern) {
                return Err(beyond(&rule.pattern));
            }
            policy.hosts.rules.push(rule);
            policy.network = if policy.network == Network::Open { Network::Open } else { Network::Proxied };
        }
        if write.is_empty() && hosts.is_empty() && needs.read.is_empty() {
            return Ok(policy);
        }
        let mode = if policy.is_writable(Path::new("/")) {
            SandboxMode::DangerFullAccess
        } else {
            SandboxMode::WorkspaceWrite
        };
        let is_allowed = config.managed.allows_mode(mode)
            && (self.profile.is_some() || config.managed.allows_profile(mode.profile_name()));
        if !is_allowed && write.len() + hosts.len() > 0 {
            return Err(config.managed.refusal(format_args!("what {origin} grants"), "allowed_sandbox_modes"));
        }
        policy.mode = if policy.writable().next().is_some() { mode.into() } else { Mode::ReadOnly };
        // With a profile's name it never counts as full access, so secrets stay hidden.
        policy.profile.get_or_insert_with(|| origin.into());
        let folders = write.iter().map(|path| real_path(path)).filter(|path| path.is_dir() && path.parent().is_some());
        policy.protect(config, &[config.cwd.clone()].into_iter().chain(folders).collect::<Vec<_>>())?;
        Ok(policy)
    }

    pub fn reaches(&self, host: &str) -> bool {
        self.network == Network::Open
            || (self.network == Network::Proxied && matches!(self.hosts.judge(host), HostVerdict::Allowed(_)))
    }
}
