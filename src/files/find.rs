//! Finds files by name or by content, for the harnesses whose models expect tools for that.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::Document;
use crate::error::{Error, Result};
use crate::text;

const LINE_BYTES: usize = 500;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Query {
    /// Of the files' names.
    pub glob: Option<String>,
    /// Of their content.
    pub regex: Option<String>,
    /// As ripgrep names them.
    pub file_type: Option<String>,
    pub output_mode: Mode,
    pub ignore_case: bool,
    pub multiline: bool,
    pub include_ignored: bool,
    pub before: usize,
    pub after: usize,
    pub context: usize,
    /// In lines of the answer.
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    FilesWithMatches,
    Content,
    #[serde(alias = "count_matches")]
    Count,
}

/// The answer's lines, and whether there are more.
pub fn find(root: &Path, query: &Query, size_limit: u64, byte_limit: usize) -> Result<(String, bool)> {
    let regex = query.regex.as_deref().map(|source| {
        let mut builder = RegexBuilder::new(source);
        builder.multi_line(true).dot_matches_new_line(query.multiline).case_insensitive(query.ignore_case);
        builder.build().map_err(invalid)
    });
    let regex = regex.transpose()?;
    let lines = files(root, query)?.flat_map(|path| match &regex {
        None => vec![path.display().to_string()],
        Some(regex) => {
            let bytes = text::read_limited(&path, size_limit, "").ok().flatten().unwrap_or_default();
            Document::parse(&bytes).map(|document| matches(&path, &document.text().0, regex, query)).unwrap_or_default()
        }
    });
    let (mut answer, most) = (String::new(), query.limit.filter(|most| *most > 0));
    for (number, line) in lines.skip(query.offset).enumerate() {
        if most == Some(number) || answer.len() + line.len() > byte_limit {
            return Ok((answer, true));
        }
        answer.extend([&line, "\n"]);
    }
    Ok((answer, false))
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(text::summary(&cause.to_string(), 300))
}

fn files(root: &Path, query: &Query) -> Result<impl Iterator<Item = PathBuf>> {
    let (mut names, mut types) = (OverrideBuilder::new(root), TypesBuilder::new());
    if let Some(glob) = &query.glob {
        let inside = glob.strip_prefix(&*root.to_string_lossy()).filter(|rest| rest.starts_with('/'));
        names.add(inside.unwrap_or(glob.trim_start_matches("./"))).map_err(invalid)?;
    }
    if let Some(name) = &query.file_type {
        types.add_defaults().select(name);
    }
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(!query.include_ignored).hidden(false).filter_entry(|entry| entry.file_name() != ".git");
    walk.types(types.build().map_err(invalid)?).sort_by_file_name(Ord::cmp);
    // Given to the walk itself, a glob would bring back what is ignored.
    let names = names.build().map_err(invalid)?;
    let plain = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    Ok(plain.map(ignore::DirEntry::into_path).filter(move |path| !names.matched(path, false).is_ignore()))
}

fn matches(path: &Path, content: &str, regex: &Regex, query: &Query) -> Vec<String> {
    let (lines, path): (Vec<&str>, _) = (content.lines().collect(), path.display());
    let mut hit: Vec<bool> = lines.iter().map(|line| !query.multiline && regex.is_match(line)).collect();
    let ends: Vec<usize> = memchr::memchr_iter(b'\n', content.as_bytes()).collect();
    for found in query.multiline.then(|| regex.find_iter(content)).into_iter().flatten() {
        let line_of = |offset: usize| ends.partition_point(|end| *end < offset);
        let (first, last) = (line_of(found.start()), line_of(found.end().saturating_sub(1)));
        hit.iter_mut().take(last + 1).skip(first).for_each(|line| *line = true);
    }
    match (hit.iter().filter(|hit| **hit).count(), query.output_mode) {
        (0, _) => Vec::new(),
        (_, Mode::FilesWithMatches) => vec![path.to_string()],
        (count, Mode::Count) => vec![format!("{path}:{count}")],
        (_, Mode::Content) => {
            let (before, after) = (query.before.max(query.context), query.after.max(query.context));
            let is_near = |at: usize| {
                hit.iter()
                    .take(at.saturating_add(before).saturating_add(1))
                    .skip(at.saturating_sub(after))
                    .any(|it| *it)
            };
            let shown = lines.iter().enumerate().filter(|(at, _)| is_near(*at)).map(|(at, line)| {
                let mark = if hit[at] { ':' } else { '-' };
                // Cut between words, so that half a secret does not slip past the masking.
                let start = text::head(line, LINE_BYTES);
                let start =
                    if start.len() < line.len() { start.trim_end_matches(|c: char| !c.is_whitespace()) } else { start };
                format!("{path}{mark}{}{mark}{start}", at + 1)
            });
            shown.collect()
        }
    }
}
