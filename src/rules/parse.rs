//! Reads a `.rules` file.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hosts::HostRule;
use super::starlark::{self, Call};
use super::{Decision, PathRule, PrefixRule, Rules};
use crate::error::{Error, Result};

#[derive(Deserialize)]
#[serde(untagged, expecting = "a string or a list of strings")]
enum Words {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Prefix {
    pattern: Vec<Words>,
    decision: Option<Decision>,
    r#match: Option<Vec<Words>>,
    not_match: Option<Vec<Words>>,
    justification: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Executable {
    name: String,
    paths: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    Http,
    Https,
    Socks5Tcp,
    Socks5Udp,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Network {
    host: String,
    protocol: Protocol,
    decision: Decision,
    #[serde(rename = "justification")]
    _justification: Option<String>,
}

pub fn file(path: &Path, source: &str) -> Result<Rules> {
    let at = |line: usize| format!("{}:{line}", path.display());
    let located = |line: usize, error: Error| {
        error.within(at(line)).hint("Correct that rule. Nothing runs while a rule file has an error.")
    };
    // Otherwise a comment would run past a lone carriage return and swallow the rules after it.
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let mut rules = Rules::default();
    for call in starlark::calls(&source).map_err(|(line, error)| located(line, error))? {
        let line = call.line;
        add(&mut rules, call, at(line)).map_err(|error| located(line, error))?;
    }
    Ok(rules)
}

fn add(rules: &mut Rules, call: Call, origin: String) -> Result<()> {
    match call.function.as_str() {
        "prefix_rule" => {
            rules.prefixes.push(prefix_rule(
                arguments(call, &["pattern", "decision", "match", "not_match", "justification"])?,
                origin,
            )?);
        }
        "host_executable" => {
            let Executable { name, paths } = arguments(call, &["name", "paths"])?;
            if let Some(path) = paths.iter().find(|path| !path.is_absolute() || !path.ends_with(&name)) {
                return Err(Error::new(format!("{} is not an absolute path that ends in `{name}`", path.display())));
            }
            rules.executables.insert(name, paths);
        }
        "network_rule" => {
            let Network { host, protocol, decision, .. } =
                arguments(call, &["host", "protocol", "decision", "justification"])?;
            let rule = HostRule::new(&host, decision == Decision::Allow, origin);
            if !rule.is_well_formed() {
                return Err(Error::new(format!("`{host}` is not a host name")));
            }
            // There is no SOCKS proxy to allow anything on. A connection cannot wait for an answer, so `prompt` denies.
            let applies = !rule.allow || matches!(protocol, Protocol::Http | Protocol::Https);
            rules.hosts.extend(applies.then_some(rule));
        }
        "write_rule" => rules.paths.push(PathRule { origin, ..arguments(call, &["path", "workspace"])? }),
        other => return Err(Error::new(format!("there is no function `{other}`"))),
    }
    Ok(())
}

fn arguments<T: DeserializeOwned>(Call { function, positional, mut named, .. }: Call, order: &[&str]) -> Result<T> {
    if positional.len() > order.len()
        || order.iter().zip(positional).any(|(name, value)| named.insert((*name).into(), value).is_some())
    {
        return Err(Error::new(format!("`{function}` is given too many arguments")));
    }
    serde_path_to_error::deserialize(Value::Object(named)).map_err(|cause| Error::new(format!("{function}: {cause}")))
}

fn prefix_rule(
    Prefix { pattern, decision, r#match, not_match, justification }: Prefix,
    origin: String,
) -> Result<PrefixRule> {
    let pattern = pattern.into_iter().map(|part| match part {
        Words::One(word) => vec![word],
        Words::Several(words) => words,
    });
    let rule = PrefixRule::new(pattern.collect(), decision.unwrap_or(Decision::Allow), justification, origin)?;
    for (examples, expected, problem) in [(r#match, true, "does not match"), (not_match, false, "matches")] {
        for example in examples.into_iter().flatten() {
            let words = match example {
                Words::One(line) => {
                    shlex::split(&line).ok_or_else(|| Error::new(format!("the example `{line}` has an open quote")))?
                }
                Words::Several(words) => words,
            };
            let mut known: Vec<_> = words.iter().cloned().map(Some).collect();
            if let Some(Some(program)) = known.first_mut().filter(|_| expected && !rule.pattern[0].contains(&words[0]))
            {
                *program = super::wrappers::program_name(program).into();
            }
            if rule.fit(&known).is_some() != expected {
                return Err(Error::new(format!("the rule {problem} its example `{}`", words.join(" "))));
            }
        }
    }
    Ok(rule)
}
