//! Reads a request by its words alone: what sort it is, and which files it names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::error::Result;

const ENDINGS: [&str; 8] = ["ing", "ies", "ed", "es", "ly", "s", "e", "y"];
/// Files that go without an ending.
const BARE_NAMES: [&str; 7] = [".env", "CHANGELOG", "Dockerfile", "LICENSE", "NOTICE", "README", "VERSION"];

#[derive(Deserialize)]
#[serde(from = "String")]
pub struct List(BTreeSet<String>);

impl From<String> for List {
    fn from(words: String) -> Self {
        Self(words.split_whitespace().map(Into::into).collect())
    }
}

impl List {
    pub fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

#[derive(Deserialize)]
pub struct Words {
    pub filler: List,
    pub negating: List,
    pub relative: List,
    pub reckoning: List,
    pub light: List,
    pub whole_file: List,
    pub of_git: List,
    pub maybe_of_git: List,
    pub formats: List,
    pub archives: List,
    pub endings: List,
    pub languages: BTreeMap<String, String>,
    pub laid_out: List,
    asking: List,
    telling: List,
    local: List,
    maybe_local: List,
    changing: List,
    ordering: List,
    general: Vec<String>,
    pointing: List,
    no_commands: Vec<String>,
    pub built_in: List,
    pub destructive: List,
}

/// A name in a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    pub text: String,
    pub place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    File,
    Folder,
    /// It has a file's form, but is not in the listing.
    Elsewhere,
}

impl Words {
    pub fn load() -> Result<&'static Self> {
        static PARSED: LazyLock<Result<Words>> = LazyLock::new(|| crate::text::built_in(include_str!("words.toml")));
        PARSED.as_ref().map_err(Clone::clone)
    }

    pub fn only_asks(&self, request: &str) -> bool {
        let is_one_sentence = !request.trim_end_matches(['?', '.', ' ', '\n']).contains(['?', '\n']);
        let opens_so = words(request).next().is_some_and(|first| self.asking.has(&first));
        opens_so && is_one_sentence && !self.wants_change(request)
    }

    /// Whether one of its sentences asks something, and is no polite order.
    pub fn is_question(&self, request: &str) -> bool {
        let asks = |sentence: &str| {
            let last = sentence.rsplit(". ").next().unwrap_or_default();
            sentence.ends_with('?') && words(last).nth(1).is_none_or(|second| second != "you")
        };
        self.only_asks(request) || request.split_inclusive('?').any(asks)
    }

    /// "Is postgres up?" is left out, since such a question is mostly about this machine.
    pub fn asks_for_a_fact(&self, request: &str) -> bool {
        let is_open = words(request).take(2).any(|word| self.asking.has(&word) && word != "is" && word != "are");
        let is_an_order_to_tell = words(request).next().is_some_and(|first| self.telling.has(&first));
        (is_an_order_to_tell || (is_open && request.trim_end().ends_with('?'))) && !self.wants_change(request)
    }

    /// Whether the answer depends on when or where it is asked.
    pub fn is_of_the_moment(&self, request: &str) -> bool {
        words(request).any(|word| self.maybe_local.has(&word) || word == "i")
    }

    pub fn wants_change(&self, request: &str) -> bool {
        let mut all = words(request);
        let first = all.next().unwrap_or_default();
        // In a question such a word is only an order after "and" or "then".
        let mut rest = all.skip_while(|word| self.asking.has(&first) && word != "and" && word != "then");
        self.changing.has(&first) || self.ordering.has(&first) || rest.any(|word| self.changing.has(&word))
    }

    pub fn is_about_this_machine(&self, request: &str) -> bool {
        request.contains('/') || words(request).any(|word| self.local.has(&word)) || self.wants_change(request)
    }

    pub fn may_be_about_this_machine(&self, request: &str) -> bool {
        request.contains(|c: char| c.is_ascii_digit()) || words(request).any(|word| self.maybe_local.has(&word))
    }

    /// Whether it asks how things work, as "How do I delete a branch?" does.
    pub fn is_general(&self, request: &str) -> bool {
        let all: Vec<String> = words(request).collect();
        let asks = all.first().is_some_and(|first| self.asking.has(first) || first == "explain");
        let (line, points) = (format!("^{}$", all.join(" ")), all.iter().any(|word| self.pointing.has(word)));
        asks && !points && !self.wants_change(request) && self.general.iter().any(|phrase| line.contains(phrase))
    }

    pub fn forbids_commands(&self, request: &str) -> bool {
        let request = request.to_lowercase().replace('’', "'");
        self.no_commands.iter().any(|phrase| request.contains(phrase))
    }

    /// The endings of `name` that are a known format.
    pub fn formats_of(&self, name: &str) -> Vec<String> {
        let name = name.to_lowercase().replace(".tgz", ".tar.gz");
        name.split('.').skip(1).filter(|ending| self.formats.has(ending)).map(Into::into).collect()
    }
}

fn words(request: &str) -> impl Iterator<Item = String> {
    request.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase())
}

pub fn stems(text: &str) -> Vec<String> {
    let stem = |word: &str| {
        let word = word.to_lowercase();
        let short = ENDINGS.iter().find_map(|ending| word.strip_suffix(ending).filter(|stem| stem.len() >= 3));
        short.unwrap_or(&word).to_owned()
    };
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(stem).collect()
}

/// Those that stand alone, less 0 and 1, which a command often has no need to spell.
pub fn numbers(request: &str) -> Vec<String> {
    words(request).filter(|word| word.parse::<u64>().is_ok_and(|number| number > 1)).collect()
}

/// The request's words and names, kept apart by a byte that no command has.
pub fn spellings(request: &str, names: &[Name]) -> String {
    let words = request.split_whitespace().map(|word| word.trim_end_matches(['.', ',', '?', ':', ';']));
    words.chain(names.iter().map(|name| name.text.as_str())).collect::<Vec<_>>().join("\0")
}

/// Where `name` stands in `text` as a whole, and not as a part of a longer name.
pub fn position(text: &str, name: &str) -> Option<usize> {
    let joins = |c: char| c.is_alphanumeric() || "_-".contains(c);
    text.match_indices(name).map(|(at, _)| at).filter(|_| !name.is_empty()).find(|at| {
        let (before, after) = (&text[..*at], &text[at + name.len()..]);
        !before.ends_with(|c| joins(c) || c == '.') && !after.strip_prefix('.').unwrap_or(after).starts_with(joins)
    })
}

/// Writes spaces over every mention of `name`.
pub fn blank_out(text: &mut String, name: &str) {
    let mut done = 0;
    while let Some(at) = position(&text[done..], name).map(|at| done + at) {
        done = at + name.len();
        text.replace_range(at..done, &" ".repeat(name.len()));
    }
}

/// The names in `request`, in its order. In `listing` a folder ends with a slash.
pub fn names<'a>(request: &str, listing: impl IntoIterator<Item = &'a str>) -> Vec<Name> {
    // Whatever the folder holds, "a" is the article.
    let mut listed: Vec<&str> = listing.into_iter().filter(|name| name.trim_end_matches('/') != "a").collect();
    listed.sort_by_key(|name| std::cmp::Reverse(name.len()));
    let (mut rest, mut found) = (request.to_owned(), Vec::new());
    for entry in listed {
        let (text, place) = entry.strip_suffix('/').map_or((entry, Place::File), |folder| (folder, Place::Folder));
        found.extend(position(&rest, text).map(|at| (at, Name { text: text.into(), place })));
        blank_out(&mut rest, text);
    }
    for word in rest.split_whitespace() {
        let text = word.trim_start_matches(['"', '\'', '(']).trim_end_matches(|c: char| !c.is_alphanumeric());
        let is_ending = |ending: &str| ending.len() <= 5 && ending.starts_with(char::is_alphabetic);
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || "._-/$".contains(c));
        let has_ending = text.rsplit_once('.').is_some_and(|(start, ending)| !start.is_empty() && is_ending(ending));
        if is_plain && (has_ending || BARE_NAMES.contains(&text)) {
            found.extend(rest.find(text).map(|at| (at, Name { text: text.into(), place: Place::Elsewhere })));
        }
    }
    found.sort_by_key(|(at, _)| *at);
    found.dedup();
    found.into_iter().map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_whole_names_are_found() {
        let found = names("Copy my a.txt and a.txt.bak to docs, as \"new.md\".", ["a.txt", "my a.txt", "docs/", "doc"]);
        assert_eq!(names("Sort a b.txt, and then print b.txt", ["a", "b.txt"]).len(), 1);
        let found: Vec<_> = found.iter().map(|name| (name.text.as_str(), name.place)).collect();
        let elsewhere = |text| (text, Place::Elsewhere);
        assert_eq!(
            found,
            [("my a.txt", Place::File), elsewhere("a.txt.bak"), ("docs", Place::Folder), elsewhere("new.md")]
        );
    }

    #[test]
    fn a_question_with_an_order_in_it_is_no_mere_question() {
        let words = Words::load().unwrap();
        assert!(words.only_asks("What did the last commit change?"));
        for order in ["Which is oldest? Delete it.", "Can you delete a?", "What is in a, and then remove it"] {
            assert!(!words.only_asks(order), "{order}");
        }
    }

    #[test]
    fn a_question_about_how_things_work_is_told_from_one_about_this_folder() {
        let words = Words::load().unwrap();
        assert!(words.is_general("How do I delete a branch?") && words.is_general("What does status 404 mean?"));
        for job in
            ["Explain these files", "What is the mean of 3 and 4?", "Enable the option x", "Explain, then fix it"]
        {
            assert!(!words.is_general(job), "{job}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_name_stands_in_the_request(request in "[aé. /\"-]{0,16}", listed in "[aé. /]{0,4}") {
            let found = names(&request, [listed.as_str()]);
            prop_assert!(found.iter().all(|name| !name.text.is_empty() && request.contains(&name.text)));
        }
    }
}
