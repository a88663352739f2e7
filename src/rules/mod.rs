//! The owner's rules about commands, hosts and folders, and the verdict that they give.
#![forbid(unsafe_code)]

mod built_in;
pub mod hosts;
mod misreading;
pub mod operands;
pub mod parse;
pub mod script;
mod starlark;
pub mod wrappers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::built_in::BuiltIn;
use self::hosts::HostRule;
use self::script::{Command, Script, Word};
use crate::error::{Error, Result};

/// The mildest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Prompt,
    #[serde(alias = "deny")]
    Forbidden,
}

#[derive(Debug, Clone, Serialize)]
pub struct PrefixRule {
    /// The alternatives for each word.
    pub pattern: Vec<Vec<String>>,
    pub decision: Decision,
    pub justification: Option<String>,
    pub origin: String,
}

/// Lets runs in one workspace write one more place.
#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PathRule {
    pub path: PathBuf,
    pub workspace: PathBuf,
    #[serde(skip_deserializing)]
    pub origin: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Rules {
    pub prefixes: Vec<PrefixRule>,
    /// The only paths at which a program counts as its bare name.
    pub executables: BTreeMap<String, Vec<PathBuf>>,
    pub hosts: Vec<HostRule>,
    pub paths: Vec<PathRule>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Surely,
    /// It depends on a word that is known only when the script runs.
    Maybe,
}

impl PrefixRule {
    pub fn new(
        pattern: Vec<Vec<String>>,
        decision: Decision,
        justification: Option<String>,
        origin: String,
    ) -> Result<Self> {
        if pattern.is_empty() || pattern.iter().any(Vec::is_empty) {
            return Err(Error::new("a pattern and its lists of alternatives cannot be empty"));
        }
        Ok(Self { pattern, decision, justification, origin })
    }

    pub fn show(&self) -> String {
        self.pattern.iter().map(|alternatives| alternatives.join("|")).collect::<Vec<_>>().join(" ")
    }

    pub fn fit(&self, words: &[Word]) -> Option<Fit> {
        for (position, alternatives) in self.pattern.iter().enumerate() {
            match words.get(position)? {
                None => return Some(Fit::Maybe),
                Some(word) if alternatives.contains(word) => {}
                Some(_) => return None,
            }
        }
        Some(Fit::Surely)
    }
}

/// Why one part of a script is judged as it is.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub decision: Decision,
    pub command: String,
    pub reason: String,
    /// The file and line of the rule.
    pub origin: Option<String>,
    /// The words that an `allow` rule would need, where one would settle it.
    #[serde(skip)]
    pub settled_by: Option<Vec<String>>,
}

/// What is asked about when no rule matches.
#[derive(Clone, Copy)]
pub struct Caution {
    pub all_but_readers: bool,
    pub destructive: bool,
}

impl Rules {
    pub fn extend(&mut self, more: Self) {
        self.prefixes.extend(more.prefixes);
        self.executables.extend(more.executables);
        self.hosts.extend(more.hosts);
        self.paths.extend(more.paths);
    }

    /// Describes each rule that allows something.
    pub fn allowances(&self) -> Vec<String> {
        let commands = self.prefixes.iter().filter(|rule| rule.decision == Decision::Allow);
        let commands = commands.map(|rule| format!("allow `{}` unasked ({})", rule.show(), rule.origin));
        let hosts = self
            .hosts
            .iter()
            .filter(|rule| rule.allow)
            .map(|rule| format!("allow connections to {} ({})", rule.pattern, rule.origin));
        let paths = self.paths.iter().map(|rule| format!("allow writing {} ({})", rule.path.display(), rule.origin));
        commands.chain(hosts).chain(paths).collect()
    }

    pub fn keep_restrictions(&mut self) {
        self.prefixes.retain(|rule| rule.decision != Decision::Allow);
        self.hosts.retain(|rule| !rule.allow);
        (self.executables, self.paths) = Default::default();
    }

    /// Whether any command could be asked about or refused. If not, a script need not even be parsed.
    pub fn can_object(&self, caution: Caution) -> bool {
        caution.all_but_readers
            || caution.destructive
            || self.prefixes.iter().any(|rule| rule.decision != Decision::Allow)
    }

    /// The bare name that an absolute program may stand for.
    pub fn bare_name<'a>(&self, program: &'a str) -> Option<&'a str> {
        let name = wrappers::program_name(program);
        let listed = self.executables.get(name).is_none_or(|paths| paths.iter().any(|path| path == Path::new(program)));
        (program.starts_with('/') && listed).then_some(name)
    }

    /// Every finding about a script, the strictest first. With none, it may run.
    pub fn judge(&self, script: &Script, caution: Caution) -> Result<Vec<Finding>> {
        let built_in = BuiltIn::load()?;
        let mut findings: Vec<Finding> =
            script.commands.iter().filter_map(|command| self.judge_one(command, caution, built_in)).collect();
        let mut ask = |reason: &str| {
            let (command, reason) = ("the script".into(), reason.into());
            findings.push(Finding { decision: Decision::Prompt, command, reason, origin: None, settled_by: None });
        };
        // With nothing to evade, a script that cannot be judged is as good as any other.
        if let Some(why) = script.opaque.filter(|_| self.can_object(Caution { destructive: false, ..caution })) {
            ask(why);
        }
        if script.has_effects && caution.all_but_readers {
            ask("it writes a file or sets a variable");
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.decision));
        Ok(findings)
    }

    fn judge_one(&self, command: &Command, caution: Caution, built_in: &BuiltIn) -> Option<Finding> {
        let program = command.words.first()?.as_deref()?;
        let renamed = |name: &str| [&[Some(name.to_owned())], &command.words[1..]].concat();
        let verdicts = self.prefixes.iter().filter_map(|rule| {
            // A restriction follows a program to any path. An allowance does not.
            let name = if rule.decision == Decision::Allow {
                self.bare_name(program)
            } else {
                Some(wrappers::program_name(program))
            };
            match (rule.fit(&command.words).or_else(|| rule.fit(&renamed(name?)))?, rule.decision) {
                (Fit::Surely, decision) => Some((decision, rule, "matches")),
                (Fit::Maybe, Decision::Allow) => None,
                (Fit::Maybe, _) => Some((Decision::Prompt, rule, "may match, once its words are known,")),
            }
        });
        let finding = |decision, reason, origin, settled_by| {
            Some(Finding { decision, command: command.show(), reason, origin, settled_by })
        };
        if let Some((decision, rule, how)) = verdicts.max_by_key(|(decision, ..)| *decision) {
            let why = rule.justification.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            return finding(
                decision,
                format!("it {how} the rule at {}{why}", rule.origin),
                Some(rule.origin.clone()),
                None,
            );
        }
        let reason = match caution {
            Caution { destructive: true, .. } if built_in.is_destructive(command) => "it deletes without asking",
            Caution { all_but_readers: true, .. } if !command.transparent && !built_in.is_read_only(command) => {
                "it is not known to only read"
            }
            _ => return None,
        };
        finding(Decision::Prompt, reason.into(), None, command.words.iter().cloned().collect())
    }
}

/// Whether a script is known to change nothing.
pub fn only_looks(source: &str) -> Result<bool> {
    let (script, built_in) = (Script::parse(source), BuiltIn::load()?);
    let looks = script.commands.iter().all(|command| command.transparent || built_in.is_read_only(command));
    Ok(looks && script.opaque.is_none() && !script.has_effects)
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNTRUSTED: Caution = Caution { all_but_readers: true, destructive: true };
    const RELAXED: Caution = Caution { all_but_readers: false, destructive: false };

    fn verdict(rules: &str, script: &str, caution: Caution) -> Decision {
        let findings = parse::file(Path::new("f"), rules).unwrap().judge(&Script::parse(script), caution).unwrap();
        findings.first().map_or(Decision::Allow, |finding| finding.decision)
    }

    #[test]
    fn an_allowed_command_brings_no_other_with_it() {
        let rules = "prefix_rule(['make']); prefix_rule(['npm', ['ci', 'test']])";
        for script in
            ["make && npm test | wc -l", "/usr/bin/make -j $N 2>&1", "timeout 5 make > /dev/null", "bash -c make"]
        {
            assert_eq!(verdict(rules, script, UNTRUSTED), Decision::Allow, "{script}");
        }
        let smuggled = [
            "make; touch x",
            "make && touch x",
            "make || touch x",
            "make > x",
            "make\ntouch x",
            "make $(touch x)",
            "makex",
            "./make",
            "npm publish",
            "npm $x",
            "./bash -c make",
            "env LD_PRELOAD=x make",
            "make 'open",
            "make() { :; }",
        ];
        smuggled.iter().for_each(|script| assert_eq!(verdict(rules, script, UNTRUSTED), Decision::Prompt, "{script}"));
    }

    #[test]
    fn a_reader_with_a_risky_flag_is_not_a_reader() {
        for script in ["ls -la | sort -r | head", "find . -name '*.py'", "git diff --stat", "rg -n x", "cat *.txt"] {
            assert_eq!(verdict("", script, UNTRUSTED), Decision::Allow, "{script}");
        }
        let risky = [
            "find . -exec ls \\;",
            "find . -delete",
            "git -c core.pager=x log",
            "git diff --output=x",
            "git diff --outp x",
            "git branch -D x",
            "rg --pre x y",
            "export PAGER=x; git log",
            "PAGER=x git log",
            "sort -ro x",
            "find $x",
            "ping x",
            "dig x",
            "lsx",
        ];
        risky.iter().for_each(|script| assert_eq!(verdict("", script, UNTRUSTED), Decision::Prompt, "{script}"));
    }

    #[test]
    fn the_strictest_rule_wins_and_doubt_asks() {
        let rules =
            "prefix_rule(['git']); prefix_rule(['git', 'push'], 'forbidden'); host_executable('git', ['/usr/bin/git'])";
        let cases = [
            ("git status", Decision::Allow),
            ("git push", Decision::Forbidden),
            ("../bin/git push", Decision::Forbidden),
            ("git $verb", Decision::Prompt),
            ("echo push | xargs git", Decision::Prompt),
            ("$x", Decision::Prompt),
            ("git log $x", Decision::Allow),
        ];
        cases.iter().for_each(|(script, decision)| assert_eq!(verdict(rules, script, RELAXED), *decision, "{script}"));
        assert_eq!(verdict(rules, "/tmp/git commit", UNTRUSTED), Decision::Prompt);
        assert_eq!(verdict("# a\rprefix_rule(['ls'], 'forbidden')\r", "ls", RELAXED), Decision::Forbidden);
        assert_eq!(verdict("", "$x", RELAXED), Decision::Allow);
    }

    #[test]
    fn a_forced_rm_asks_unless_a_rule_allows_it() {
        let careful = Caution { destructive: true, ..RELAXED };
        assert_eq!(
            ["rm -rf a", "sudo rm --force a", "rm a"].map(|script| verdict("", script, careful)),
            [Decision::Prompt, Decision::Prompt, Decision::Allow]
        );
        assert_eq!(verdict("prefix_rule(['rm'])", "rm -rf a", careful), Decision::Allow);
    }
}
