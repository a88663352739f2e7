//! Patterns of paths to hide. A mount needs a real path, so they are looked for afresh at each launch.

use std::path::{Path, PathBuf};

use serde::Serialize;
use wildmatch::WildMatch;

pub const DEFAULT_DEPTH: u8 = 32;

#[derive(Debug, Clone, Serialize)]
pub struct Glob {
    base: PathBuf,
    /// `**` is any number of folders; `*` and `?` stay within a name.
    parts: Vec<String>,
    pub origin: String,
}

impl Glob {
    /// `None` if `pattern` has no wildcard.
    pub fn new(base: &Path, pattern: &Path, origin: String) -> Option<Self> {
        let parts: Vec<String> = pattern.iter().map(|part| part.to_string_lossy().into_owned()).collect();
        let first = parts.iter().position(|part| part.contains(['*', '?']))?;
        let base = crate::paths::real_path(&parts[..first].iter().fold(base.to_owned(), |base, part| base.join(part)));
        Some(Self { base, parts: parts[first..].to_vec(), origin })
    }

    /// Taken literally, these would silently match nothing.
    pub fn has_unsupported_syntax(pattern: &str) -> bool {
        pattern.contains(['[', '{']) && !crate::home::resolve(pattern.as_ref(), "/".as_ref()).exists()
    }

    pub fn show(&self) -> String {
        self.base.join(self.parts.join("/")).display().to_string()
    }

    /// Whether `real` matches, or lies in something that does.
    pub fn covers(&self, real: &Path) -> bool {
        let names = real.strip_prefix(&self.base).into_iter().flatten().map(|name| name.to_string_lossy());
        let mut states = self.skipping(vec![0]);
        names.into_iter().any(|name| {
            states = self.advance(&states, &name);
            states.contains(&self.parts.len())
        })
    }

    /// The same as `covers`, as a regular expression.
    #[cfg(any(target_os = "macos", all(test, unix)))]
    pub fn as_regex(&self) -> String {
        let escaped = |c: char| if r"\.+*?()|[]{}^$".contains(c) { format!(r"\{c}") } else { c.into() };
        let wild = |c: char| match c {
            '*' => "[^/]*".into(),
            '?' => "[^/]".into(),
            c => escaped(c),
        };
        let base: String = self.base.to_string_lossy().trim_end_matches('/').chars().map(escaped).collect();
        let parts = self.parts.iter().map(|part| match part.as_str() {
            "**" => "(/[^/]+)*".into(),
            part => format!("/{}", part.chars().map(wild).collect::<String>()),
        });
        format!("^{base}{}(/|$)", parts.collect::<String>())
    }

    pub fn matches(&self, depth: u8) -> Vec<PathBuf> {
        let (mut found, mut ahead) = (Vec::new(), vec![(self.base.clone(), self.skipping(vec![0]), depth)]);
        while let Some((folder, states, depth)) = ahead.pop() {
            for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
                let next = self.advance(&states, &entry.file_name().to_string_lossy());
                if next.contains(&self.parts.len()) {
                    found.push(entry.path());
                } else if !next.is_empty() && depth > 1 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    ahead.push((entry.path(), next, depth - 1));
                }
            }
        }
        found
    }

    /// The parts that could come next after `name`, given those that could come before it.
    fn advance(&self, states: &[usize], name: &str) -> Vec<usize> {
        let step = |state: &usize| match self.parts.get(*state)?.as_str() {
            "**" => Some(*state),
            part => WildMatch::new(part).matches(name).then_some(state + 1),
        };
        self.skipping(states.iter().filter_map(step).collect())
    }

    /// `**` may also match nothing.
    fn skipping(&self, mut states: Vec<usize>) -> Vec<usize> {
        for (position, part) in self.parts.iter().enumerate() {
            states.extend((part == "**" && states.contains(&position)).then_some(position + 1));
        }
        states.sort_unstable();
        states.dedup();
        states
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_star_spans_folders_and_a_single_one_does_not() {
        let covers = |pattern: &str, path: &str| {
            Glob::new("/none".as_ref(), pattern.as_ref(), String::new()).unwrap().covers(path.as_ref())
        };
        assert!(
            covers("**/*.env", "/none/.env") && covers("**/*.env", "/none/a/b/c.env") && covers("a/*", "/none/a/b/c")
        );
        assert!(
            !covers("*.env", "/none/a/.env") && !covers("**/*.env", "/other/.env") && !covers("**/*.env", "/none/env")
        );
    }
}
