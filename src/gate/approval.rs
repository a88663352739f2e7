//! Puts a question to the owner, records the answer and who gave it, and grants no more than was asked.

use std::collections::HashSet;
use std::path::PathBuf;
use std::pin::Pin;

use serde_json::json;

use super::Inquiry;
use super::action::Preview;
use super::hooks::APPROVAL_REQUESTED;
use super::{Action, Gate, Ticket};
use crate::config::Config;
use crate::config::hooks::Event;
use crate::config::settings::{Access, ApprovalPolicy, TrustLevel};
use crate::error::Result;
use crate::history::{By, History};
use crate::home::Home;
use crate::ledger::data;
pub use crate::ledger::data::Answer;
use crate::rules::hosts::{self, HostRule, HostVerdict};
use crate::rules::{Caution, Decision, Finding, PrefixRule};
use crate::sandbox::policy::{Entry, Grant, Policy};
use crate::text;

const APPROVED: &str = "an approval in this run";

#[derive(Clone)]
pub struct Question {
    /// The tool that was called, with its arguments as the hooks left them.
    pub tool: String,
    pub arguments: serde_json::Value,
    /// What a yes adds to the sandbox, if anything.
    pub grant: Option<String>,
    /// All that will run or change.
    pub subject: String,
    /// The same as a diff, where it is an edit and one can be made.
    pub preview: Option<Preview>,
    /// Why it is asked, and what a yes grants.
    pub reasons: Vec<String>,
    /// The rules that "always" would save. With none, that answer is not offered.
    pub rules: Vec<String>,
}

/// A person. A model is never one.
pub trait Approver {
    /// For the record.
    fn who(&self) -> String;

    fn ask<'a>(&'a mut self, question: &'a Question) -> Pin<Box<dyn Future<Output = Answer> + 'a>>;

    /// The answers in order, as far as the user gave any.
    fn inquire<'a>(&'a mut self, _questions: &'a [Inquiry]) -> Pin<Box<dyn Future<Output = Vec<String>> + 'a>> {
        Box::pin(async { Vec::new() })
    }
}

pub struct Approvals {
    pub policy: ApprovalPolicy,
    approver: Option<Box<dyn Approver>>,
    pub(super) caution: Caution,
    home: Home,
    history: History,
    /// Actions approved for the session that no rule could describe.
    settled: HashSet<String>,
    /// Grants to take back when the call ends, each with the entry that it displaced.
    for_this_call: Vec<(Grant, Option<Entry>)>,
}

/// The approval policy of an unattended run: `never`, unless the owner or an administrator says otherwise,
/// or no command could run under it.
pub fn policy(config: &Config) -> Result<ApprovalPolicy> {
    policy_for(config, false)
}

/// With someone there, the usual policy is to ask.
pub fn policy_for(config: &Config, attended: bool) -> Result<ApprovalPolicy> {
    let (managed, allowed) = (&config.managed, config.managed.allowed_approval_policies.as_ref());
    let check = |policy: ApprovalPolicy| {
        managed.check_listed(allowed, policy.name(), "allowed_approval_policies").map(|()| policy)
    };
    if let Some(chosen) = config.settings.approval_policy {
        return check(chosen);
    }
    let when_asking = if config.project.level == Some(TrustLevel::Untrusted) {
        ApprovalPolicy::Untrusted
    } else {
        ApprovalPolicy::OnRequest
    };
    let usual = if crate::sandbox::CONFINES_COMMANDS && !attended { ApprovalPolicy::Never } else { when_asking };
    check(usual)
        .or_else(|_| check(when_asking))
        .or_else(|_| check(ApprovalPolicy::Untrusted))
        .or_else(|refusal| check(ApprovalPolicy::Never).map_err(|_| refusal))
}

pub fn caution(approval: ApprovalPolicy, policy: &Policy, attended: bool) -> Caution {
    // With nobody to ask, a forced `rm` is left to the sandbox, or no build could clean up after itself.
    let destructive = attended && approval != ApprovalPolicy::Never && policy.checks.destructive_commands;
    Caution { all_but_readers: approval == ApprovalPolicy::Untrusted, destructive }
}

impl Approvals {
    pub(super) fn new(config: &Config, policy: &Policy, approver: Option<Box<dyn Approver>>) -> Result<Self> {
        let approval = self::policy(config)?;
        Ok(Self {
            policy: approval,
            caution: caution(approval, policy, approver.is_some()),
            approver,
            home: config.home.clone(),
            history: History::of(config),
            settled: HashSet::new(),
            for_this_call: Vec::new(),
        })
    }

    fn may_ask(&self, about_grant: bool) -> bool {
        match self.policy {
            ApprovalPolicy::Never => false,
            ApprovalPolicy::Granular { sandbox_approval, rules, .. } => {
                if about_grant {
                    sandbox_approval
                } else {
                    rules
                }
            }
            ApprovalPolicy::Untrusted | ApprovalPolicy::OnRequest => true,
        }
    }
}

impl Gate {
    /// Asks whether an action may run despite `doubts`. It stays confined either way.
    pub(super) async fn settle(
        &mut self,
        ticket: &Ticket,
        action: &impl Action,
        doubts: &[Finding],
    ) -> Result<Result<(), String>> {
        let subject = action.subject();
        if self.approvals.settled.contains(&action.likeness()) {
            return Ok(Ok(()));
        }
        let prefixes: Option<Vec<&Vec<String>>> = doubts.iter().map(|doubt| doubt.settled_by.as_ref()).collect();
        let rules = prefixes
            .iter()
            .flatten()
            .map(|words| format!("prefix_rule(pattern={}, decision=\"allow\")", json!(words)))
            .collect();
        let reason = |doubt: &Finding| match doubt.command == subject || doubt.command == "the script" {
            true => doubt.reason.clone(),
            false => format!("`{}`: {}", text::summary(&doubt.command, 200), doubt.reason),
        };
        let reasons = doubts.iter().map(reason).collect();
        let question = self.question(ticket, action, subject, reasons, rules);
        let (answer, by) = self
            .put(
                ticket,
                &question,
                self.approvals.may_ask(false),
                self.approvals.home.root().join("rules/default.rules"),
            )
            .await?;
        match (answer, prefixes) {
            (Answer::No, _) => {
                let advice = question
                    .rules
                    .first()
                    .map(|rule| format!("; the user can allow it with the rule {rule}"))
                    .unwrap_or_default();
                return Ok(Err(format!(
                    "it needs approval ({}), and the answer from {by} was no{advice}",
                    question.reasons.join("; ")
                )));
            }
            (Answer::Always, Some(prefixes)) => {
                let rule = |words: &Vec<String>| {
                    PrefixRule::new(
                        words.iter().map(|word| vec![word.clone()]).collect(),
                        Decision::Allow,
                        None,
                        APPROVED.into(),
                    )
                };
                self.rules.prefixes.extend(prefixes.into_iter().map(rule).collect::<Result<Vec<_>>>()?);
            }
            (Answer::Once, _) => {}
            _ => drop(self.approvals.settled.insert(action.likeness())),
        }
        Ok(Ok(()))
    }

    fn question(
        &self,
        ticket: &Ticket,
        action: &impl Action,
        subject: String,
        reasons: Vec<String>,
        rules: Vec<String>,
    ) -> Question {
        let preview = self.approvals.approver.as_ref().and_then(|_| action.preview(&self.policy));
        let Ticket { tool, arguments, .. } = ticket;
        Question { tool: tool.clone(), arguments: arguments.clone(), grant: None, subject, preview, reasons, rules }
    }

    /// Asks for the one thing that a blocked action lacks, and adds it to the policy on a yes.
    /// `prefix` goes before its subject.
    pub async fn ask_for(&mut self, ticket: &Ticket, prefix: &str, action: &impl Action, grant: Grant) -> Result<bool> {
        let rule = match &grant {
            Grant::Write(path) => format!(
                "write_rule(path={}, workspace={})",
                json!(path.to_string_lossy()),
                json!(self.policy.workspace)
            ),
            Grant::Host(host) if matches!(self.connections.hosts.borrow().judge(host), HostVerdict::Denied(_)) => {
                return Ok(false);
            }
            Grant::Host(host) => hosts::allow_rule(host),
        };
        if !self.approvals.may_ask(true) {
            return Ok(false);
        }
        let reasons =
            vec![format!("the sandbox blocks it; a yes allows {grant} and runs it, still confined otherwise")];
        let subject = format!("{prefix}{}", action.subject());
        let question =
            Question { grant: Some(grant.to_string()), ..self.question(ticket, action, subject, reasons, vec![rule]) };
        let (answer, _) = self.put(ticket, &question, true, self.approvals.home.grants()).await?;
        let displaced = match (&grant, answer) {
            (_, Answer::No) => return Ok(false),
            (Grant::Write(path), _) => {
                self.policy.access.insert(path.clone(), Entry { access: Access::Write, origin: APPROVED.into() })
            }
            (Grant::Host(host), _) => {
                self.connections.hosts.borrow_mut().rules.push(HostRule::new(host, true, APPROVED));
                None
            }
        };
        self.approvals.for_this_call.extend((answer == Answer::Once).then_some((grant, displaced)));
        Ok(true)
    }

    /// Takes back what was granted for one call only.
    pub async fn inquire(&mut self, questions: &[Inquiry]) -> Vec<String> {
        match &mut self.approvals.approver {
            Some(approver) => approver.inquire(questions).await,
            None => Vec::new(),
        }
    }

    pub fn end_call(&mut self) {
        for grant in self.approvals.for_this_call.drain(..).rev() {
            match grant {
                (Grant::Write(path), Some(displaced)) => drop(self.policy.access.insert(path, displaced)),
                (Grant::Write(path), None) => drop(self.policy.access.remove(&path)),
                (Grant::Host(host), _) => self
                    .connections
                    .hosts
                    .borrow_mut()
                    .rules
                    .retain(|rule| rule.pattern != host || rule.origin != APPROVED),
            }
        }
    }

    /// The owner's hooks answer first, then the owner. Returns the answer and who gave it.
    async fn put(
        &mut self,
        ticket: &Ticket,
        question: &Question,
        may_ask: bool,
        rule_file: PathBuf,
    ) -> Result<(Answer, String)> {
        let from_hooks = if may_ask {
            self.fire_for_tool(Event::PermissionRequest, ticket, None).await?
        } else {
            Default::default()
        };
        if may_ask && self.approvals.approver.is_some() && from_hooks.blocked.is_none() && from_hooks.approved.is_none()
        {
            self.notify(APPROVAL_REQUESTED, json!({})).await?;
        }
        let (answer, by) = match (from_hooks.blocked, from_hooks.approved, &mut self.approvals.approver) {
            _ if !may_ask => (Answer::No, format!("the approval policy `{}`", self.approvals.policy.name())),
            (Some(reason), ..) => (Answer::No, format!("a hook ({reason})")),
            (None, Some(hook), _) => (Answer::Once, format!("the hook {hook}")),
            (None, None, Some(approver)) => {
                // If the run dies while it waits, the record shows what it was waiting on.
                self.record.commit()?;
                (approver.ask(question).await, approver.who())
            }
            (None, None, None) => (Answer::No, "nobody (there is no one to ask)".into()),
        };
        let (call_id, saved) = (ticket.call_id.as_deref(), (answer == Answer::Always).then_some(&question.rules[..]));
        self.record.append(&data::Approval { call_id, reasons: &question.reasons, answer, by: &by, rules: saved })?;
        if let Some(rules) = saved {
            self.record.commit()?;
            let existing = text::read_settings(&rule_file, u64::MAX)?.unwrap_or_default();
            let gap = if existing.is_empty() || existing.ends_with('\n') { "" } else { "\n" };
            let (source, author) = (format!("{existing}{gap}{}\n", rules.join("\n")), data::Author::Approval);
            self.approvals.history.write(&rule_file, Some(source.as_bytes()), By::session(author, self.record.id()))?;
        }
        Ok((answer, by))
    }
}
