//! Lays a request out for a model that writes code blocks: the folder, the files that it names, and recipes.

use std::path::Path;

use serde_json::json;

use super::book::Recipe;
use super::need::{self, Need, Sort, Subject};
use super::recipes::{Index, Request};
use super::terms::Shown;
use super::wording::{self, Name, Place, Words};
use crate::agent::Agent;
use crate::agent::turn::Halt;
use crate::error::Result;
use crate::model::{Call, Model};
use crate::prompts::Prompts;
use crate::text;
use crate::tools::READ_FILE;

const LISTING_BYTES: usize = 500;
const MOST_ENTRIES: usize = 5000;
/// What is read of a request for its sort and its names. The rest is usually piped input.
const REQUEST_BYTES: usize = 2000;
const SHOWN_FILES: usize = 2;
const SHOWN_LINES: usize = 3;
/// Indented JSON says little in three lines, so more are read and joined.
const JSON_LINES: usize = 40;
const SHOWN_BYTES: usize = 200;

/// What is known of the request in hand.
#[derive(Default)]
pub struct Job {
    /// The request as the model gets it.
    pub framed: String,
    pub recipes: Vec<Recipe>,
    /// The recipes' names that are neither in the request nor in the folder.
    pub foreign: Vec<String>,
    /// The folder's names that hold a space.
    pub spaced: Vec<String>,
    /// The request's numbers.
    pub numbers: Vec<String>,
    /// What a command may have to copy from the request, letter for letter.
    pub spellings: String,
    /// The model is small, so it is helped and checked.
    pub guided: bool,
    pub need: Need,
}

impl Job {
    /// What still holds when a hook asks for more.
    pub fn for_follow_up(self) -> Self {
        Self {
            guided: self.guided,
            need: if self.need == Need::Words { Need::Words } else { Need::Command },
            ..Self::default()
        }
    }

    /// Requests and replies, the best last.
    pub fn examples(&self, prompts: &Prompts) -> Vec<[String; 2]> {
        let exchange = |it: &Recipe| [frame(&it.request, &it.files, &it.shown, prompts), block(&it.command)];
        self.recipes.iter().rev().map(exchange).collect()
    }
}

pub fn block(command: &str) -> String {
    format!("```bash\n{command}\n```")
}

impl Agent<'_> {
    pub(in crate::agent) async fn lay_out(&mut self, request: &str) -> Result<Job, Halt> {
        let (words, start) = (Words::load()?, text::head(request, REQUEST_BYTES));
        let entries = entries(&self.config.cwd);
        let names = wording::names(start, entries.iter().map(String::as_str));
        let guided = !matches!(&self.model, Model::Server(server) if !server.is_small());
        let shown = if words.forbids_commands(start) { Shown::new() } else { self.first_lines(&names, words).await? };
        let in_repository = self.config.cwd.ancestors().any(|folder| folder.join(".git").exists());
        let asked = Request { text: start, names: &names, shown: &shown, in_repository };
        let nearest = if guided { self.recipe_index()?.nearest(&asked)? } else { Default::default() };
        let Sort { need, subject, is_for_the_web } = need::sort(start, &names, &nearest, guided, words);
        if !matches!(need, Need::Words | Need::Change)
            && let Some(found) = self.look_up(start, is_for_the_web).await?
        {
            let framed = self.prompts.fill("web-for-words", &[("found", &found), ("request", &request)]);
            return Ok(Job { framed, guided, need: Need::Words, ..Job::default() });
        }
        if subject == Subject::Trivia && need == Need::Unknown {
            let framed = self.prompts.fill("small-question", &[("prompt", &request)]);
            return Ok(Job { framed, guided, need: Need::Words, ..Job::default() });
        }
        let need = if subject == Subject::HowThingsWork { Need::Words } else { need };
        if need == Need::Words || (need == Need::Unknown && guided) {
            return Ok(Job { framed: request.into(), guided, need, ..Job::default() });
        }
        let framed = frame(request, &listing(&entries, &names), &shown, &self.prompts);
        let recipes = nearest.recipes;
        let foreign = recipes.iter().flat_map(Recipe::names).map(|name| name.text);
        let is_foreign = |name: &String| name.contains('.') && !request.contains(name) && !entries.contains(name);
        let numbers = wording::numbers(start);
        let spaced = entries.iter().filter(|name| name.contains(' ')).map(|name| name.trim_end_matches('/').into());
        Ok(Job {
            framed,
            foreign: foreign.filter(is_foreign).collect(),
            spaced: spaced.collect(),
            numbers,
            spellings: wording::spellings(start, &names),
            recipes,
            guided,
            need,
        })
    }

    fn recipe_index(&mut self) -> Result<&Index> {
        let index = self.recipes.take().map_or_else(|| Index::new(self.prompts.get("small-recipes")), Ok)?;
        Ok(self.recipes.insert(index))
    }

    /// Each is a `read_file` call like the model's own: judged, shown to hooks, masked and recorded.
    async fn first_lines(&mut self, names: &[Name], words: &Words) -> Result<Shown, Halt> {
        let mut shown = Shown::new();
        let may_look =
            self.tools.iter().any(|tool| tool.name == READ_FILE) && !self.prompts.get("small-file").is_empty();
        let has_layout = |name: &&Name| {
            name.place == Place::File && name.text.rsplit_once('.').is_some_and(|(_, end)| words.laid_out.has(end))
        };
        for name in names.iter().filter(has_layout).take(if may_look { SHOWN_FILES } else { 0 }) {
            let is_json = name.text.ends_with(".json");
            let limit = if is_json { JSON_LINES } else { SHOWN_LINES };
            let arguments = json!({"path": name.text, "limit": limit}).to_string();
            let result = self
                .run_call(&Call { id: Call::new_id(), name: READ_FILE.into(), arguments, ..Call::default() })
                .await?;
            if !result.failed {
                let lines = result.text.lines().take(limit);
                let start = if is_json { on_one_line(lines) } else { lines.collect::<Vec<_>>().join("\n") };
                shown.insert(name.text.clone(), text::head(&start, SHOWN_BYTES).to_owned());
            }
        }
        Ok(shown)
    }
}

fn on_one_line<'a>(json: impl Iterator<Item = &'a str>) -> String {
    json.map(str::trim).flat_map(|line| [line, if line.ends_with(',') { " " } else { "" }]).collect()
}

fn frame(request: &str, files: &str, shown: &Shown, prompts: &Prompts) -> String {
    let shown: String = shown
        .iter()
        .map(|(name, lines)| prompts.fill("small-file", &[("name", &name), ("lines", &lines)]) + "\n\n")
        .collect();
    prompts.fill("small-task", &[("files", &files), ("shown", &shown), ("prompt", &request)])
}

/// Sorted. A folder ends with a slash.
fn entries(folder: &Path) -> Vec<String> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
    let names = all.filter_map(|entry| {
        let name = entry.file_name().into_string().ok().filter(|name| !name.contains(char::is_control))?;
        Some(if entry.file_type().is_ok_and(|kind| kind.is_dir()) { name + "/" } else { name })
    });
    let mut names: Vec<String> = names.collect();
    names.sort();
    names
}

/// The names that such a model would otherwise guess. Those in the request survive the cut.
fn listing(entries: &[String], named: &[Name]) -> String {
    let is_named = |entry: &str| named.iter().any(|name| name.text == entry.trim_end_matches('/'));
    let mut shown: Vec<&str> =
        entries.iter().map(String::as_str).filter(|it| !it.starts_with('.') || is_named(it)).collect();
    shown.sort_by_key(|entry| !is_named(entry));
    let mut used = 0;
    let fitting = shown.iter().take_while(|entry| {
        used += entry.len() + 2;
        used <= LISTING_BYTES
    });
    let left_out = shown.split_off(fitting.count());
    shown.sort_unstable();
    shown.extend(left_out.first().map(|_| "..."));
    shown.join(", ")
}
