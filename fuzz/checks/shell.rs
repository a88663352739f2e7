//! Shell analysis, fitting commands to a platform, and rule files.

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::platform::{Userland, fit_as};
use crate::rules::operands::{self, Operands};
use crate::rules::script::Script;
use crate::rules::{Caution, Rules, hosts, parse};

const WARY: Caution = Caution { all_but_readers: true, destructive: true };

pub fn analysis(input: &[u8]) {
    let source = String::from_utf8_lossy(input);
    let script = Script::parse(&source);
    assert!(script.commands.iter().all(|command| !command.words.is_empty()));
    let findings = Rules::default().judge(&script, WARY).unwrap();
    assert!(script.opaque.is_none() || !findings.is_empty());
    if let Some(found) = Operands::of(&source) {
        let same = found.words.iter().map(|(place, _)| (place.clone(), source[place.clone()].to_owned()));
        assert_eq!(operands::splice(&source, same), source);
    }
}

/// Scripts are made only of these, so they can name no real program, folder or host, and hold no endless loop.
#[rustfmt::skip]
const PIECES: [&str; 64] = [
    "Q", " Q", "Q ", "Q\n", " ", "\n", "\t", "\r", ";", "&", "&&", "|", "(", ")", "{ ", "}", "$", "$(", "${x", "$((", "))",
    "`", "'", "\"", "\\", "\\\n", "#", "<", "<<", "<<E", "<<'E'", "<<-E", "<<<", "<(", "E", "\nE\n", "x", "x=", "=", ":-",
    ":", "echo ", "eval ", "[", "]", "[[ ", " ]]", " =~ ", "!", "%", "-", "1", ",", "*", "if ", "; then ", "; fi",
    "case x in ", ";; esac", "for x in ", "; do ", "; done", "time ", "export ",
];

/// If we say that a script cannot start `Q`, then bash must not try to.
pub fn against_bash(input: &[u8]) {
    let source: String = input.iter().take(16).map(|byte| PIECES[usize::from(*byte) % PIECES.len()]).collect();
    let script = Script::parse(&source);
    let is_listed = script.commands.iter().any(|command| command.words[0].as_deref() == Some("Q"));
    if is_listed || script.opaque.is_some() || !source.contains('Q') {
        return;
    }
    let mut bash = Command::new("/bin/bash");
    // Restricted, so that it cannot write a file.
    bash.args(["--norc", "-rc", &source]).current_dir(super::scratch()).env_clear();
    bash.envs([("PATH", "/nonexistent"), ("FUNCNEST", "2")]).stdin(Stdio::null()).stdout(Stdio::null());
    let (mut child, mut said) = (bash.stderr(Stdio::piped()).spawn().unwrap(), Vec::new());
    child.stderr.take().unwrap().read_to_end(&mut said).unwrap();
    child.wait().unwrap();
    let tried = |line: &str| line.trim_end_matches(": Q: command not found").ends_with(|c: char| c.is_ascii_digit());
    let said = String::from_utf8_lossy(&said);
    assert!(!said.lines().any(|line| line.ends_with(": Q: command not found") && tried(line)), "missed in {source:?}");
}

pub fn adaptation(input: &[u8]) {
    let source = String::from_utf8_lossy(input);
    let programs = |source: &str| -> Vec<_> {
        Script::parse(source).commands.into_iter().map(|command| command.words[0].clone()).collect()
    };
    let userland = [Userland::Bsd, Userland::Busybox, Userland::Powershell][input.len() % 3];
    if let Some(fitted) = fit_as(userland, &source).script.filter(|_| userland != Userland::Powershell) {
        assert_eq!(programs(&fitted), programs(&source), "{fitted:?} starts other programs");
        assert_eq!(fit_as(userland, &fitted).script, None, "fitting again changed {fitted:?}");
    }
}

pub fn rules(input: &[u8]) {
    let (source, path) = (String::from_utf8_lossy(input), "a.rules".as_ref());
    match parse::file(path, &source) {
        Ok(rules) => assert!(rules.prefixes.iter().all(|rule| !rule.pattern.is_empty())),
        Err(error) => assert!(error.message().contains("a.rules:") && error.next_step().is_some()),
    }
    // This is the line that approving a command saves.
    let words: Vec<&str> = source.split(' ').take(4).collect();
    let saved = parse::file(path, &format!("prefix_rule(pattern={}, decision=\"allow\")", json!(words))).unwrap();
    assert_eq!(saved.prefixes[0].pattern.concat(), words);
    if let Some(host) = hosts::normalize(words[0]) {
        assert!(parse::file(path, &hosts::allow_rule(&host)).unwrap().hosts[0].matches(&host));
    }
}
