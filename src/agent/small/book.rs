//! The recipes as they are written: single jobs, and families that pair one verb with each of a list of parts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::wording::{self, Name};
use crate::error::{Error, Result};

/// Where a family's part goes.
const SLOT: char = '@';

#[derive(Deserialize)]
struct Book {
    #[serde(default)]
    recipe: Vec<Recipe>,
    #[serde(default)]
    part: BTreeMap<String, Vec<Recipe>>,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// Its family: the parts of which each makes one recipe.
    pub each: Option<String>,
    pub request: String,
    /// The same request as others might put it. Only what all of them say is sure to be part of the job.
    #[serde(default)]
    pub also: Vec<String>,
    /// Other words for the same job.
    #[serde(default)]
    pub words: String,
    /// The folder's listing.
    #[serde(default)]
    pub files: String,
    /// The first lines of the files whose layout matters.
    #[serde(default)]
    pub shown: BTreeMap<String, String>,
    pub command: String,
    /// From 0 to 1, and more if it is the very job.
    #[serde(skip)]
    pub fit: f32,
    /// The command, with a gap wherever the example's own data is left in it.
    #[serde(skip)]
    pub skeleton: String,
}

pub fn parse(source: &str) -> Result<Vec<Recipe>> {
    let unreadable = |cause: &str| {
        Error::new(format!("the template `small-recipes` cannot be read: {cause}"))
            .hint("Correct prompts/small-recipes.md in the home, or remove it.")
    };
    let book: Book = toml::from_str(source).map_err(|cause| unreadable(cause.message()))?;
    let mut recipes = Vec::new();
    for recipe in book.recipe {
        let Some(name) = &recipe.each else {
            recipes.push(recipe);
            continue;
        };
        let parts = book.part.get(name).ok_or_else(|| unreadable(&format!("there is no `[[part.{name}]]`")))?;
        recipes.extend(parts.iter().map(|part| recipe.with_part(part)));
    }
    Ok(recipes)
}

impl Recipe {
    pub fn names(&self) -> Vec<Name> {
        self.names_in(&self.request)
    }

    pub fn names_in(&self, text: &str) -> Vec<Name> {
        wording::names(text, self.files.split(", "))
    }

    /// What the command quotes is the example's own data.
    pub fn quoted_stems(&self) -> BTreeSet<String> {
        let command = self.command.replacen(" -c \"", "", 1);
        ['"', '\''].iter().flat_map(|quote| command.split(*quote).skip(1).step_by(2)).flat_map(wording::stems).collect()
    }

    fn with_part(&self, part: &Self) -> Self {
        let files = format!("{}, {}", self.files.replace(SLOT, &part.request), part.files);
        let other_parts = part.also.iter().chain(std::iter::repeat(&part.request));
        Self {
            each: self.each.clone(),
            request: self.request.replace(SLOT, &part.request),
            also: self.also.iter().zip(other_parts).map(|(verb, part)| verb.replace(SLOT, part)).collect(),
            words: format!("{} {}", self.words, part.words),
            files: files.trim_matches([',', ' ']).into(),
            shown: self.shown.clone(),
            command: self.command.replace(SLOT, &part.command),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_has_one_recipe_for_each_part() {
        let verb = r#"recipe = [{ each = "lines", request = "Show @ of a", command = "sed -n '@p' a" }]"#;
        let parts = r#"part.lines = [{ request = "line 1", command = "1" }, { request = "the end", command = "$" }]"#;
        let family = parse(&format!("{verb}\n{parts}")).unwrap();
        let family: Vec<_> = family.iter().map(|it| (it.request.as_str(), it.command.as_str())).collect();
        assert_eq!(family, [("Show line 1 of a", "sed -n '1p' a"), ("Show the end of a", "sed -n '$p' a")]);
        assert!(parse(verb).unwrap_err().message().contains("no `[[part.lines]]`"));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn every_recipe_can_be_judged_and_no_request_comes_twice() {
        use crate::rules::script::Script;

        let (mut seen, prompts) = (BTreeSet::new(), crate::prompts::Prompts::built_in().unwrap());
        let all = parse(prompts.get("small-recipes")).unwrap();
        let faulty = |it: &&Recipe| Script::parse(&it.command).opaque.is_some() || !seen.insert(it.request.clone());
        assert_eq!(all.iter().filter(faulty).map(|recipe| &recipe.command).collect::<Vec<_>>(), [""; 0]);
        assert!(!all.is_empty());
        // The model may aim a recipe at the file that it reads, which writing would empty first.
        let reads_late = |it: &&Recipe| it.command.contains("rows = csv.") && it.command.contains("'w')");
        assert_eq!(all.iter().filter(reads_late).filter(|it| !it.command.contains("*rows =")).count(), 0);
    }
}
