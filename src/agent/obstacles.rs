//! Works out what the sandbox blocked. The kernel refuses without saying why, so this goes by what a
//! command printed. A wrong guess costs nothing: a grant is shown to the owner before it is given.

use std::path::Path;

use crate::home;
use crate::paths::real_path;
use crate::prompts::Prompts;
use crate::sandbox::CONFINES_COMMANDS;
use crate::sandbox::policy::{Grant, Mode, Network, Policy, Refusal};

const WRITE_SYMPTOMS: [&str; 2] = [
    if cfg!(target_os = "macos") { "peration not permitted" } else { "ead-only file system" },
    "Device or resource busy",
];
const NETWORK_SYMPTOMS: [&str; 5] = [
    "Network is unreachable",
    "Could not resolve host",
    "failure in name resolution",
    "Temporary failure resolving",
    "EAI_AGAIN",
];

pub fn find(output: &str, cwd: &Path, policy: &Policy, prompts: &Prompts) -> Option<Refusal> {
    let unspecific = |reason: String| Some(Refusal { reason, origin: None, grant: None });
    if policy.mode == Mode::Unprotected || !CONFINES_COMMANDS {
        return None;
    }
    let mut lines = output.lines().filter(|line| WRITE_SYMPTOMS.iter().any(|symptom| line.contains(symptom))).take(20);
    if let Some(refusal) = lines.find_map(|line| blocked_write(line, cwd, policy)) {
        return Some(refusal);
    }
    if output.contains(WRITE_SYMPTOMS[0]) {
        return unspecific(prompts.get("blocked-write").into());
    }
    if !policy.forbidden_classes.is_empty() && output.contains("Operation not permitted") {
        let classes: Vec<String> =
            policy.forbidden_classes.iter().map(|(class, origin)| format!("{class} ({origin})")).collect();
        return unspecific(prompts.fill("blocked-class", &[("classes", &classes.join(", "))]));
    }
    let offline = policy.network != Network::Open && NETWORK_SYMPTOMS.iter().any(|symptom| output.contains(symptom));
    unspecific(prompts.get(if policy.network == Network::Off { "blocked-network" } else { "blocked-direct" }).into())
        .filter(|_| offline)
}

/// Programs put the path in quotes, or last before the colon.
fn blocked_write(line: &str, cwd: &Path, policy: &Policy) -> Option<Refusal> {
    let quoted: Vec<&str> = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2).collect();
    let before_colon = line.rsplit(": ").nth(1).filter(|_| quoted.is_empty());
    let last_word = before_colon.and_then(|part| part.rsplit(' ').next()).filter(|word| word.contains('/'));
    let absolute = before_colon.filter(|part| part.starts_with('/'));
    quoted.into_iter().rev().chain(absolute).chain(last_word).chain(before_colon).find_map(|name| {
        let path = real_path(&home::resolve(Path::new(name), cwd));
        let refusal = policy.refuse_write(&path)?;
        // A file that is only appended to does not need its folder.
        let grant = refusal.grant.map(|folder| {
            if path.is_file() && name == before_colon.unwrap_or_default() { Grant::Write(path) } else { folder }
        });
        Some(Refusal { grant, ..refusal })
    })
}
