//! `policy show`, `policy explain` and `execpolicy check`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::args::{self, Shared};
use super::{console, load_config};
use crate::config::Config;
use crate::config::settings::ApprovalPolicy;
use crate::error::{Error, Result};
use crate::gate::approval;
use crate::paths;
use crate::rules::hosts::{self, HostVerdict};
use crate::rules::script::{Script, Word};
use crate::rules::{self, Decision, Fit, PrefixRule, Rules};
use crate::sandbox::policy::{Network, Policy, Refusal};
use crate::{home, sandbox, text};

pub fn run(mut shared: Shared, command: args::Policy) -> Result<u8> {
    let (args::Policy::Show(view) | args::Policy::Explain { view, .. }) = &command;
    shared.protection.extend(view.protection.clone());
    let config = load_config(&mut shared, view.listing.settings.clone())?;
    let (policy, approval) = (Policy::new(&config, shared.protection.choices())?, approval::policy(&config)?);
    let args::Policy::Explain { path, host, command: words, .. } = &command else {
        return show(&config, &policy, approval, view.listing.json).map(|()| 0);
    };
    let verdicts = match (path, host) {
        (Some(path), _) => explain_path(&policy, &home::resolve(path, &config.cwd)),
        (_, Some(host)) => vec![explain_host(&policy, host)],
        _ => explain_command(&config, &policy, approval, words)?,
    };
    if view.listing.json {
        return console::json(&json!({"verdict": verdicts[0].verdict, "details": verdicts})).map(|()| 0);
    }
    verdicts.iter().try_for_each(|Verdict { subject, verdict, reason, origin }| {
        let origin = origin
            .as_ref()
            .filter(|origin| !reason.contains(*origin))
            .map(|origin| format!(" [{origin}]"))
            .unwrap_or_default();
        console::line(&format!("{verdict:9} {subject}: {reason}{origin}"))
    })?;
    Ok(0)
}

fn show(config: &Config, policy: &Policy, approval: ApprovalPolicy, json: bool) -> Result<()> {
    let (controls, managed) = (&config.controls, config.managed.file.as_ref().map(|_| &config.managed));
    if json {
        return console::json(&json!({
            "sandbox": policy, "approval_policy": approval, "protected": policy.protected, "rules": controls.rules.prefixes,
            "hooks": controls.hooks, "project_trusted": config.project.is_trusted_as_is(), "managed": managed,
        }));
    }
    let row = |kind: &str, what: String, origin: &dyn std::fmt::Display| [kind.to_owned(), what, origin.to_string()];
    let word = |value: Value| value.as_str().unwrap_or_default().to_owned();
    let mut rows = vec![
        row(
            "mode",
            policy.label().into(),
            &config.origin(if policy.profile.is_some() { "default_permissions" } else { "sandbox_mode" }),
        ),
        row("approval", approval.name().into(), &config.origin("approval_policy")),
        row(
            "project",
            if config.project.is_trusted_as_is() { "trusted as it is" } else { "loosens nothing" }.into(),
            &config.project.folders[0].display(),
        ),
        row("network", word(json!(policy.network)), &""),
    ];
    rows.extend(
        policy
            .hosts
            .rules
            .iter()
            .map(|rule| row(if rule.allow { "allow host" } else { "deny host" }, rule.pattern.clone(), &rule.origin)),
    );
    rows.extend(
        policy
            .access
            .iter()
            .map(|(path, entry)| row(&word(json!(entry.access)), path.display().to_string(), &entry.origin)),
    );
    rows.extend(policy.denied_globs.iter().map(|glob| row("deny", glob.show(), &glob.origin)));
    let present = policy
        .protected
        .iter()
        .filter(|entry| entry.path.exists() || entry.protection == sandbox::protected::Protection::Reserved);
    rows.extend(
        present.map(|entry| row(&word(json!(entry.protection)), entry.path.display().to_string(), &entry.origin)),
    );
    rows.extend(policy.forbidden_classes.iter().map(|(class, origin)| row("forbid calls", class.clone(), origin)));
    rows.extend(
        controls
            .rules
            .prefixes
            .iter()
            .map(|rule| row(&format!("rule: {}", word(json!(rule.decision))), rule.show(), &rule.origin)),
    );
    rows.extend(
        controls
            .hooks
            .iter()
            .map(|hook| row("hook", format!("{:?} {}", hook.event, text::summary(&hook.command, 60)), &hook.origin)),
    );
    let required = serde_json::to_value(managed)?;
    let required = required.as_object().into_iter().flatten().filter(|(name, value)| {
        let has_rows_above = ["hooks", "permissions", "rules"].contains(&name.as_str());
        !has_rows_above && (value.is_boolean() || config.managed.sets(name))
    });
    rows.extend(
        required.map(|(name, value)| row("managed", format!("{name} = {value}"), &config.managed.origin(name))),
    );
    console::table(&rows)
}

#[derive(Serialize)]
struct Verdict {
    subject: String,
    /// `allow`, `prompt` or `forbidden`.
    verdict: String,
    reason: String,
    origin: Option<String>,
}

impl Verdict {
    fn new(subject: impl Into<String>, decision: Decision, reason: impl Into<String>, origin: Option<String>) -> Self {
        Self { subject: subject.into(), verdict: format!("{decision:?}").to_lowercase(), reason: reason.into(), origin }
    }
}

fn explain_path(policy: &Policy, path: &Path) -> Vec<Verdict> {
    let real = paths::real_path(path);
    let verdict = |verb: &str, refusal: Option<Refusal>| {
        let subject = format!("{verb} {}", real.display());
        match refusal {
            Some(Refusal { reason, origin, .. }) => Verdict::new(subject, Decision::Forbidden, reason, origin),
            None if policy.is_private_temp(&real) => {
                Verdict::new(subject, Decision::Allow, "it is in the run's own /tmp, not the real one", None)
            }
            None => Verdict::new(
                subject,
                Decision::Allow,
                "nothing protects it",
                Some(policy.access_at(&real).origin.clone()),
            ),
        }
    };
    vec![verdict("write", policy.refuse_write(path)), verdict("read", policy.refuse_read(path))]
}

fn explain_host(policy: &Policy, host: &str) -> Verdict {
    let (decision, reason, origin) =
        match (policy.network, hosts::normalize(host).map(|host| policy.hosts.judge(&host))) {
            (_, None) => (Decision::Forbidden, "it is not a host name; leave out any scheme or port", None),
            (Network::Open, _) => {
                (Decision::Allow, "the network is open", Some(policy.access_at("/".as_ref()).origin.clone()))
            }
            (Network::Off, _) => {
                (Decision::Forbidden, "the network is off", Some(policy.access_at("/".as_ref()).origin.clone()))
            }
            (_, Some(HostVerdict::Allowed(origin))) => (
                Decision::Allow,
                "through the proxy, unless it leads to a private address that is not granted",
                Some(origin),
            ),
            (_, Some(HostVerdict::Denied(origin))) => (Decision::Forbidden, "it is denied", Some(origin)),
            (_, Some(HostVerdict::Unlisted)) => (Decision::Forbidden, "no rule allows it", None),
        };
    Verdict::new(host, decision, reason, origin)
}

/// One word is a script; several are a program and its arguments.
fn explain_command(
    config: &Config,
    policy: &Policy,
    approval: ApprovalPolicy,
    words: &[String],
) -> Result<Vec<Verdict>> {
    let script = if let [source] = words { Script::parse(source) } else { Script::of_argv(words) };
    let findings = config.controls.rules.judge(&script, approval::caution(approval, policy, true))?;
    let mut verdicts: Vec<Verdict> = findings
        .into_iter()
        .map(|found| Verdict::new(found.command, found.decision, found.reason, found.origin))
        .collect();
    if approval == ApprovalPolicy::Never {
        verdicts
            .iter_mut()
            .filter(|found| found.verdict == "prompt")
            .for_each(|found| found.reason.push_str("; under `never` the answer is no"));
    }
    if verdicts.is_empty() {
        verdicts.push(Verdict::new(
            words.join(" "),
            Decision::Allow,
            format!("no rule objects, so it runs under {}", policy.label()),
            None,
        ));
    }
    Ok(verdicts)
}

/// Upstream's check of given rule files, in its format. It also looks inside scripts and wrappers, as a run does.
pub fn check(
    args::Execpolicy::Check { rules: files, pretty, resolve_host_executables, command }: args::Execpolicy,
) -> Result<u8> {
    let mut rules = Rules::default();
    for path in &files {
        let source = text::read_settings(path, crate::config::settings::Limits::default().config_bytes)?;
        let source =
            source.ok_or_else(|| Error::new(format!("{} does not exist", path.display())).hint("Check the path."))?;
        rules.extend(rules::parse::file(path, &source)?);
    }
    let script = Script::of_argv(&command);
    let matching = |words: &[Word]| {
        rules
            .prefixes
            .iter()
            .filter(|rule| rule.fit(words) == Some(Fit::Surely))
            .map(|rule| (rule, words.to_vec()))
            .collect::<Vec<_>>()
    };
    let mut matched: Vec<(&PrefixRule, Vec<Word>, Option<PathBuf>)> = Vec::new();
    for words in script.commands.iter().map(|command| &command.words) {
        let (exact, program) = (matching(words), words[0].as_deref().unwrap_or_default());
        let bare = rules.bare_name(program).filter(|_| exact.is_empty() && resolve_host_executables);
        let resolved = bare.map(|name| matching(&[&[Some(name.into())], &words[1..]].concat())).unwrap_or_default();
        matched.extend(exact.into_iter().map(|(rule, words)| (rule, words, None)));
        matched.extend(resolved.into_iter().map(|(rule, words)| (rule, words, Some(program.into()))));
    }
    let described = matched.iter().map(|(rule, words, program)| {
        let mut found = json!({"matchedPrefix": words[..rule.pattern.len()], "decision": rule.decision, "resolvedProgram": program, "justification": rule.justification});
        found.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        json!({"prefixRuleMatch": found})
    });
    let mut report = json!({"matchedRules": described.collect::<Value>()});
    // What cannot be judged asks.
    let doubts = rules.judge(&script, rules::Caution { all_but_readers: false, destructive: false })?;
    let doubt = doubts.iter().map(|finding| finding.decision).find(|decision| *decision == Decision::Prompt);
    if let Some(decision) = matched.iter().map(|(rule, ..)| rule.decision).chain(doubt).max() {
        report["decision"] = json!(decision);
    }
    if pretty { console::json(&report) } else { console::exact(&format!("{report}\n")) }.map(|()| 0)
}
