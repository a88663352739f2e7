//! Skills: folders of instructions, of which a model is told only the description until it needs one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::config::extensions::SkillSwitch;
use crate::config::{Config, project};
use crate::error::{Error, Result};
use crate::paths::real_path;
use crate::sandbox::policy::Policy;
use crate::{home, os, text};

const FILE: &str = "SKILL.md";
const DEEPEST: usize = 6;
/// For each place.
const MOST_ENTRIES: usize = 10_000;

#[derive(Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    pub enabled: bool,
    /// Whether a model is told of it unasked.
    pub implicit: bool,
    #[serde(skip)]
    pub body: String,
}

/// The nearest first. Also returns a warning for each that cannot be used.
pub fn all(config: &Config, policy: &Policy) -> (Vec<Skill>, Vec<String>) {
    let projects =
        config.project.folders.iter().rev().flat_map(|it| [".agents", project::FOLDER].map(|name| it.join(name)));
    let others = home::user_home().map(|user| user.join(".agents")).into_iter().chain([config.home.root().into()]);
    let places = projects.chain(others).chain(os::SYSTEM_FOLDERS.map(PathBuf::from)).map(|base| base.join("skills"));
    let places = places.chain(config.plugins.iter().flat_map(|plugin| plugin.contents.skills.clone()));
    let (mut skills, mut warnings, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for place in places.filter(|place| place.is_dir()) {
        let mut walk = ignore::WalkBuilder::new(place);
        walk.standard_filters(false).follow_links(true).max_depth(Some(DEEPEST + 1)).sort_by_file_name(Ord::cmp);
        walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules");
        for entry in walk.build().take(MOST_ENTRIES).flatten().filter(|entry| entry.file_name() == FILE) {
            match seen.insert(real_path(entry.path())).then(|| read(config, policy, entry.path())) {
                Some(Err(error)) => warnings.push(format!("the skill {} is skipped: {error}", entry.path().display())),
                found => skills.extend(found.and_then(Result::ok)),
            }
        }
    }
    (skills, warnings)
}

fn read(config: &Config, policy: &Policy, path: &Path) -> Result<Skill> {
    let (limit, folder) = (config.settings.limits.config_bytes, path.parent().unwrap_or(path));
    // A link must not bring in what the model may not read.
    let source = |path: &Path| match policy.refuse_read(path) {
        Some(refusal) => Err(Error::new(refusal.reason)),
        None => text::read_settings(path, limit).map(Option::unwrap_or_default),
    };
    let whole = source(path)?;
    let (front, body) =
        split(&whole).ok_or_else(|| Error::new("it does not start with front matter between two lines of ---"))?;
    let field = |name: &str| {
        front[name].as_str().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty())
    };
    let name = field("name").unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into());
    if name.chars().count() > 64 {
        return Err(Error::new("its name is over 64 characters"));
    }
    let description = field("description").ok_or_else(|| Error::new("it has no description"))?;
    let options = serde_saphyr::from_str::<Value>(&source(&folder.join("agents/openai.yaml")).unwrap_or_default());
    let fits = |switch: &&SkillSwitch| {
        let named = switch.path.as_ref().map(|it| real_path(&home::resolve(it, config.home.root())));
        switch.name.as_ref() == Some(&name) || named.is_some_and(|it| it == real_path(path) || it == real_path(folder))
    };
    Ok(Skill {
        enabled: config.settings.skills.config.iter().rfind(fits).is_none_or(|switch| switch.enabled),
        implicit: options.unwrap_or_default()["policy"]["allow_implicit_invocation"] != false,
        description: text::summary(&description, 1024),
        body: body.trim().into(),
        path: path.into(),
        name,
    })
}

/// Its front matter and the rest. People write colons unquoted, so what is not YAML is read line by line.
fn split(source: &str) -> Option<(Value, &str)> {
    let (first, rest) = source.trim_start().split_once('\n').filter(|(first, _)| first.trim_end() == "---")?;
    let length: usize =
        rest.split_inclusive('\n').take_while(|line| line.trim_end() != first.trim_end()).map(str::len).sum();
    let (front, body) = (&rest[..length], rest[length..].strip_prefix("---")?);
    let by_line = || {
        front
            .lines()
            .filter_map(|line| line.split_once(':'))
            .map(|(key, it)| (key, it.trim().trim_matches('"')))
            .collect()
    };
    Some((serde_saphyr::from_str(front).ok().filter(Value::is_object).unwrap_or_else(by_line), body))
}

/// Those that a request names as `$name`. Of several with one name, the nearest.
pub fn named_in<'a>(skills: &'a [Skill], request: &str) -> Vec<&'a Skill> {
    let is_named = |skill: &&Skill| {
        let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || "-_".contains(c));
        skill.enabled
            && request.split('$').skip(1).any(|it| it.strip_prefix(&skill.name).is_some_and(|rest| !goes_on(rest)))
    };
    let mut seen = HashSet::new();
    skills.iter().filter(is_named).filter(|skill| seen.insert(&skill.name)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_body_survives_any_front_matter(front in r#"([a-c :\[{&*!|>#'"é]{0,12}\n){0,5}"#) {
            let source = format!("---\n{front}---\nbody");
            prop_assert_eq!(super::split(&source).unwrap().1, "\nbody");
        }
    }
}
