//! What a model is told about where it works: the folder, its limits and the `AGENTS.md` files.

use std::path::Path;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::extend::skills::Skill;
use crate::prompts::Prompts;
use crate::sandbox::policy::{Network, Policy};
use crate::text;

pub fn environment(policy: &Policy, system: &str, prompts: &Prompts) -> String {
    let writable = policy.writable().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let allowed = policy
        .hosts
        .rules
        .iter()
        .filter(|rule| rule.allow)
        .map(|rule| rule.pattern.as_str())
        .collect::<Vec<_>>()
        .join(", ");
    let network = match policy.network {
        Network::Open => "*",
        Network::Proxied if !allowed.is_empty() => &allowed,
        Network::Proxied | Network::Off => prompts.get("network-off"),
    };
    let permissions =
        prompts.fill(&format!("permissions-{}", policy.mode.name()), &[("writable", &writable), ("network", &network)]);
    let values: crate::prompts::Values<'_> =
        &[("cwd", &policy.workspace.display()), ("system", &system), ("permissions", &permissions)];
    prompts.fill("environment", values)
}

/// The home's instructions, then the project's from its root down. Also returns what the user should know.
pub fn instructions(config: &Config, policy: &Policy, prompts: &Prompts) -> (String, Vec<String>) {
    let mut warnings = Vec::new();
    let own = find(config.home.root(), &[], config.settings.limits.config_bytes, &|_| false, &mut warnings);
    // The budget goes to the nearest file first, since it is the most specific.
    let mut budget = config.settings.project_doc_max_bytes;
    let mut sections = Vec::new();
    for folder in config.project.folders.iter().rev().filter(|_| config.settings.project_doc_max_bytes > 0) {
        // A link there must not bring in what the model may not read.
        let hidden = |path: &Path| policy.refuse_read(path).is_some();
        let limit = (budget as u64).saturating_add(2).saturating_mul(2).saturating_add(8);
        let Some(whole) = find(folder, &config.settings.project_doc_fallback_filenames, limit, &hidden, &mut warnings)
        else {
            continue;
        };
        let kept = text::head(&whole, budget);
        if kept.len() < whole.len() {
            warnings.push(format!("the instructions in {} were cut to fit `project_doc_max_bytes`", folder.display()));
        }
        budget -= kept.len();
        sections.push((folder.display().to_string(), kept.to_owned()));
    }
    sections.extend(own.map(|text| (prompts.get("instructions-everywhere").into(), text)));
    let filled = sections.iter().rev().filter(|(_, text)| !text.is_empty());
    let filled = filled.map(|(folder, text)| prompts.fill("instructions", &[("folder", folder), ("text", text)]));
    (filled.collect::<Vec<_>>().join("\n\n"), warnings)
}

/// Those that a model may choose by itself. Also returns how many did not fit.
pub fn skills(config: &Config, all: &[Skill], prompts: &Prompts) -> (String, usize) {
    let item = |Skill { name, description, path, .. }: &Skill| {
        prompts.fill("skill-item", &[("name", name), ("description", description), ("path", &path.display())])
    };
    let (mut items, mut room): (Vec<String>, _) = (
        all.iter().filter(|skill| skill.enabled && skill.implicit).map(item).collect(),
        config.settings.limits.skill_list_bytes,
    );
    let wanted = items.len();
    items.retain(|item| room.checked_sub(item.len()).map(|rest| room = rest).is_some());
    let list = if items.is_empty() { String::new() } else { prompts.fill("skills", &[("items", &items.join("\n"))]) };
    (list, wanted - items.len())
}

fn find(
    folder: &Path,
    fallbacks: &[String],
    limit: u64,
    hidden: &dyn Fn(&Path) -> bool,
    warnings: &mut Vec<String>,
) -> Option<String> {
    let names = ["AGENTS.override.md", "AGENTS.md"].into_iter().chain(fallbacks.iter().map(String::as_str));
    let read = |path: &Path| -> Result<Option<String>> {
        if path.exists() && hidden(path) {
            return Err(Error::new(format!("{} leads to a protected file", path.display())));
        }
        let found = text::read_start(path, limit)?.map(|bytes| text::decode_lossy(&bytes));
        if found.as_ref().is_some_and(|text| text.contains('\0')) {
            return Err(Error::new(format!("{} is not text, or is UTF-16 with no byte-order mark", path.display())));
        }
        Ok(found.map(|text| text.replace("\r\n", "\n").trim().to_owned()))
    };
    names.filter(|name| !name.contains('/')).find_map(|name| {
        let found = read(&folder.join(name)).inspect_err(|error| warnings.push(format!("skipped: {error}")));
        let text = found.ok().flatten().filter(|text| !text.is_empty())?;
        // At the very end, it may only be where the limit cut a character.
        if text.trim_end_matches(char::REPLACEMENT_CHARACTER).contains(char::REPLACEMENT_CHARACTER) {
            warnings.push(format!("some letters in {} are lost, since it is not UTF-8", folder.join(name).display()));
        }
        Some(text)
    })
}
