//! Turns a request into the terms that it is matched on: what it wants done, and to what kind of thing. Which file,
//! column or value it means says nothing about the job, so each of those is only a placeholder.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use super::book::Recipe;
use super::layout;
use super::wording::{self, Name, Place, Words, stems};
use crate::error::Result;

const LONGEST_PHRASE: usize = 5;
/// Stands in a request for a word that is only its data.
const DATA: &str = "DATA";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    /// It changes nothing.
    Looks,
    Changes,
    /// A named file's format, or `git`.
    Format(String),
    /// The verb of one of its clauses.
    Does(String),
    /// A sense, or else a stem.
    Word(String),
    /// Two words side by side, in either order.
    Pair(String, String),
    /// A format and whether its file is there yet, since a conversion has a direction.
    Side(String, bool),
    Named(Place),
    /// Two or more of a placeholder.
    Several(&'static str),
    Placeholder(&'static str),
    /// What a field that it names holds.
    Holds(&'static str),
    /// How a shown file is laid out, or what form a name or an answer has.
    Layout(&'static str),
}

pub type Terms = BTreeSet<Term>;
/// The first lines of files, by name.
pub type Shown = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Lists {
    changing: BTreeMap<String, String>,
    looking: BTreeMap<String, String>,
    other: BTreeMap<String, String>,
    broader: BTreeMap<String, String>,
}

pub struct Reader {
    words: &'static Words,
    lists: Lists,
    /// The sense of each phrase that must stand as it is written.
    exact: HashMap<String, String>,
    /// That of each other phrase, by its stems.
    stemmed: HashMap<String, String>,
}

/// What is gathered from one text.
#[derive(Default)]
struct Reading {
    terms: Terms,
    /// The verbs that open a clause, and all verbs.
    leading: Vec<String>,
    verbs: Vec<String>,
    /// Stems that name a column or key of a shown file, with what it holds.
    fields: BTreeMap<String, &'static str>,
    /// Stems that stand in such a file, and other data.
    cells: BTreeSet<String>,
    values: BTreeSet<String>,
    /// What each placeholder has stood for.
    met: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Reader {
    pub fn load() -> Result<&'static Self> {
        static PARSED: LazyLock<Result<Reader>> = LazyLock::new(|| {
            let lists: Lists = crate::text::built_in(include_str!("senses.toml"))?;
            let all = lists.changing.iter().chain(&lists.looking).chain(&lists.other);
            let phrases = all.flat_map(|(sense, phrases)| phrases.split(',').map(move |phrase| (phrase, sense)));
            let (mut exact, mut stemmed) = (HashMap::new(), HashMap::new());
            for (phrase, sense) in phrases.map(|(phrase, sense)| (phrase.trim(), sense)) {
                match phrase.strip_prefix('=') {
                    Some(phrase) => exact.insert(phrase.into(), sense.clone()),
                    None => stemmed.insert(stems(phrase).join(" "), sense.clone()),
                };
            }
            Ok(Reader { words: Words::load()?, lists, exact, stemmed })
        });
        PARSED.as_ref().map_err(Clone::clone)
    }

    pub fn request(&self, request: &str, names: &[Name], shown: &Shown, in_repository: bool) -> Terms {
        let mut terms = self.read(request, names, shown, BTreeSet::new());
        let says = |list: &wording::List| terms.iter().any(|term| matches!(term, Term::Word(word) if list.has(word)));
        if says(&self.words.of_git) || (in_repository && says(&self.words.maybe_of_git)) {
            terms.insert(Term::Format("git".into()));
        }
        terms
    }

    /// The terms of each of its wordings, and those of its other words.
    pub fn recipe(&self, recipe: &Recipe) -> (Vec<Terms>, Terms) {
        let quoted = recipe.quoted_stems();
        let is_git = recipe.command.contains("git ") || recipe.command.contains(".gitignore");
        let read = |text: &String| {
            let mut said = self.read(text, &recipe.names_in(text), &recipe.shown, quoted.clone());
            said.extend(is_git.then(|| Term::Format("git".into())));
            said
        };
        let mut said: Vec<Terms> = std::iter::once(&recipe.request).chain(&recipe.also).map(read).collect();
        // A wording may be misread, but the command either looks or changes.
        let looks = said.iter().filter(|terms| terms.contains(&Term::Looks)).count() * 2 > said.len();
        for terms in &mut said {
            terms.retain(|term| !matches!(term, Term::Looks | Term::Changes));
            terms.insert(if looks { Term::Looks } else { Term::Changes });
        }
        let mut other = Reading::default();
        self.clause(&recipe.words, &mut other);
        other.terms.retain(|term| !matches!(term, Term::Pair(..)));
        other.terms.extend(other.verbs.into_iter().map(Term::Does));
        (said, other.terms)
    }

    fn read(&self, request: &str, names: &[Name], shown: &Shown, values: BTreeSet<String>) -> Terms {
        let mut reading = Reading { values, ..Reading::default() };
        for (name, lines) in shown {
            reading.look_at(&self.words.formats_of(name).pop().unwrap_or_default(), lines);
        }
        let rest = self.without_names(request, names, &mut reading);
        let rest = rest.split('"').step_by(2).collect::<Vec<_>>().join(DATA).replace("but not", "except");
        reading.terms.extend(rest.split_whitespace().any(is_special).then_some(Term::Layout("special")));
        let rest = with_comparisons(&without_data(&rest));
        let breaks = [" then ", " and ", " but ", ", ", ". ", "; ", ": ", "? "];
        for clause in breaks.iter().fold(rest, |rest, it| rest.replace(it, "\n")).lines() {
            self.clause(clause, &mut reading);
        }
        let Reading { mut terms, mut leading, verbs, met, .. } = reading;
        terms.extend(met.iter().filter(|(_, all)| all.len() > 1).map(|(name, _)| Term::Several(name)));
        if leading.is_empty() {
            leading.extend(verbs.first().cloned());
        }
        let [first, last] = [leading.first(), leading.last()].map(|verb| verb.cloned().unwrap_or_default());
        // After another verb it only says what to spare.
        leading.retain(|verb| verb != "keep" || first == "keep");
        let only_looks = !leading.is_empty() && leading.iter().all(|verb| self.lists.looking.contains_key(verb));
        let ends_in_order = !request.trim_end().ends_with('?') && self.lists.changing.contains_key(&last);
        let is_question = self.words.only_asks(request) || (self.words.is_question(request) && !ends_in_order);
        terms.insert(if only_looks || is_question { Term::Looks } else { Term::Changes });
        let reckoning = verbs.into_iter().filter(|verb| self.words.reckoning.has(verb));
        terms.extend(leading.into_iter().chain(reckoning).filter(|verb| !self.words.light.has(verb)).map(Term::Does));
        terms.retain(|term| !matches!(term, Term::Word(verb) if verb != "who" && self.words.light.has(verb)));
        // It says which way a change of separator goes.
        let has_semicolons = shown.values().any(|lines| layout::has_semicolons(lines));
        terms.extend((has_semicolons && request.contains("semicolon")).then_some(Term::Layout("semicolons")));
        terms.extend(request.split(' ').skip(1).any(is_someones).then_some(Term::Layout("someone's")));
        // "Which is the highest" wants a name, and "What is the highest" a value.
        terms.extend(["Which ", "Who "].iter().any(|it| request.starts_with(it)).then_some(Term::Layout("which")));

        // To move a table is the same job as to move any file.
        let is_inner = |term: &Term| matches!(term, Term::Word(word) if ["row", "column", "key"].contains(&&**word));
        if self.words.whole_file.has(&first) && !met.contains_key("field") && !terms.iter().any(is_inner) {
            terms.retain(|term| !matches!(term, Term::Format(it) | Term::Side(it, _) if !self.words.archives.has(it)));
        }
        terms
    }

    fn without_names(&self, request: &str, names: &[Name], reading: &mut Reading) -> String {
        let (mut rest, mut names) = (request.to_owned(), names.to_vec());
        names.sort_by_key(|name| std::cmp::Reverse(name.text.len()));
        for Name { text, place } in names {
            let formats = self.words.formats_of(&text);
            reading.terms.extend(formats.iter().cloned().map(Term::Format));
            // Such as `tar.gz`.
            if place == Place::Elsewhere && text.split('.').all(|part| self.words.archives.has(part)) {
                continue;
            }
            reading.terms.insert(Term::Named(place));
            reading.terms.extend(formats.into_iter().map(|format| Term::Side(format, place == Place::File)));
            reading.terms.extend(text.starts_with('-').then_some(Term::Layout("dash")));
            if place != Place::Elsewhere {
                reading
                    .met
                    .entry(if place == Place::File { "file" } else { "folder" })
                    .or_default()
                    .insert(text.clone());
            }
            wording::blank_out(&mut rest, &text);
        }
        rest
    }

    fn clause(&self, clause: &str, reading: &mut Reading) {
        let words: Vec<&str> = clause.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let (stems, mut at) = (stems(clause), 0);
        let (mut previous, mut is_negated) = (None::<String>, false);
        while let Some((word, stem)) = words.get(at).zip(stems.get(at)) {
            let phrase = |length: usize| {
                let exact = self.exact.get(&words.get(at..at + length)?.join(" ").to_lowercase());
                Some((length, exact.or_else(|| self.stemmed.get(&stems.get(at..at + length)?.join(" ")))?))
            };
            let (length, sense) = (1..=LONGEST_PHRASE).rev().find_map(phrase).unzip();
            at += length.unwrap_or(1);
            let (lower, opens) = (word.to_lowercase(), previous.is_none());
            let verb = sense.filter(|it| self.lists.changing.contains_key(*it) || self.lists.looking.contains_key(*it));
            let is_idle = sense.map_or_else(
                || self.words.filler.has(&lower),
                |sense| sense == "here" || (!opens && self.words.relative.has(sense)),
            );
            if is_idle {
                continue;
            }
            let is_field = length.unwrap_or(1) == 1 && reading.fields.contains_key(stem) && !(opens && verb.is_some());
            let is_dotted =
                !lower.starts_with("git") && [" .", "*."].iter().any(|dot| clause.contains(&format!("{dot}{word}")));
            let is_language = self.words.languages.contains_key(*word) && words.get(at) == Some(&"files");
            let text = if is_field {
                reading.terms.extend(reading.fields.get(stem).map(|holds| Term::Holds(holds)));
                reading.placeholder("field", stem)
            } else if self.words.archives.has(&lower) {
                reading.terms.insert(Term::Format(lower.clone()));
                // As in "Zip the folder".
                reading.leading.extend((at == 1 && words.len() > 1).then(|| "pack".into()));
                lower.clone()
            } else if self.words.formats.has(&lower) || self.words.endings.has(&lower) || is_dotted || is_language {
                reading.terms.extend(self.words.formats.has(&lower).then(|| Term::Word(lower.clone())));
                reading.placeholder("ending", stem)
            } else if sense.is_some_and(|sense| sense == "0") || word.bytes().all(|byte| byte.is_ascii_digit()) {
                reading.placeholder("number", stem)
            } else if sense.is_none() && reading.cells.contains(stem) {
                reading.terms.insert(Term::Layout("cell"));
                reading.placeholder("value", stem)
            } else if *word == DATA || (sense.is_none() && reading.values.contains(stem)) {
                reading.placeholder("value", stem)
            } else {
                if sense.is_some_and(|sense| sense == "nth") {
                    reading.placeholder("number", stem);
                }
                if sense.is_none() && at > 1 && word.starts_with(char::is_uppercase) {
                    reading.placeholder("value", stem);
                }
                reading.verbs.extend(verb.cloned());
                // "…, leaving out the logs" is no second job.
                reading.leading.extend(verb.filter(|_| opens && !lower.ends_with("ing")).cloned());
                let is_many =
                    lower == "files" || (lower == "file" && words.iter().any(|word| ["each", "every"].contains(word)));
                reading.terms.extend((lower == "without").then(|| Term::Word("except".into())));
                reading.terms.extend(is_many.then_some(Term::Layout("many")));
                let text = sense.unwrap_or(stem);
                let text = if is_negated { format!("not {text}") } else { text.clone() };
                reading.terms.insert(Term::Word(text.clone()));
                let broader = self.lists.broader.get(&text).into_iter().flat_map(|senses| senses.split(' '));
                reading.terms.extend(broader.map(|sense| Term::Word(sense.into())));
                text
            };
            let pair = |other: String| {
                if other < text { Term::Pair(other, text.clone()) } else { Term::Pair(text.clone(), other) }
            };
            // "Count the number of" says one thing twice.
            let is_echo = |other: &String| *other == text && verb.is_some();
            reading.terms.extend(previous.replace(text.clone()).filter(|other| !is_echo(other)).map(pair));
            is_negated = self.words.negating.has(&lower);
        }
    }
}

impl Reading {
    fn placeholder(&mut self, name: &'static str, stands_for: &str) -> String {
        self.terms.insert(Term::Placeholder(name));
        self.met.entry(name).or_default().insert(stands_for.into());
        format!("<{name}>")
    }

    fn look_at(&mut self, format: &str, lines: &str) {
        let fields = layout::fields(format, lines);
        if format == "json" {
            self.terms.extend(layout::of_json(lines).iter().copied().map(Term::Layout));
        } else if fields.is_empty() {
            return;
        }
        for (name, holds) in fields {
            self.fields.extend(stems(name).into_iter().map(|stem| (stem, holds)));
        }
        self.cells.extend(stems(lines));
    }
}

fn is_someones(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.ends_with("'s")
}

/// Whether a pattern would have to escape it.
fn is_special(word: &str) -> bool {
    let word = word.trim_end_matches(['.', ',', '?']).trim_start_matches(['*', '.']);
    word.contains(['.', '$', '*', '[', '/'])
}

/// A path, an identifier, a label or a commit's message is not English, whatever it spells.
fn without_data(request: &str) -> String {
    let (mut kept, mut previous) = (Vec::new(), "");
    for word in request.split_whitespace() {
        let bare = word.trim_end_matches(['.', ',', '?']);
        let is_message = ["message", "saying"].contains(&previous) && word.starts_with(char::is_uppercase);
        let is_label = ["called", "named"].contains(&previous) && !["", "in", "after", "with"].contains(&bare);
        let is_quoted = bare.len() > 2 && bare.starts_with('\'') && bare.ends_with('\'');
        let is_code =
            is_quoted || bare == ".git" || (bare.contains(['_', '/', '=', '@']) && bare.contains(char::is_alphabetic));
        let is_data = is_label || is_message || is_code;
        kept.truncate(kept.len() - usize::from(is_label));
        kept.push(if is_data { word.replacen(bare, DATA, 1) } else { word.to_owned() });
        previous = word;
    }
    kept.join(" ")
}

/// Some words mean something else before a number: "under 5" is not "under src".
fn with_comparisons(request: &str) -> String {
    let words: Vec<&str> = request.split(' ').collect();
    let plainer = |(at, word): (usize, &&'_ str)| {
        let before_number = words.get(at + 1).is_some_and(|next| next.starts_with(|c: char| c.is_ascii_digit()));
        let is_ordinal = word.starts_with(|c: char| c.is_ascii_digit())
            && ["st", "nd", "rd", "th"].contains(&word.trim_start_matches(|c: char| c.is_ascii_digit()));
        match *word {
            "under" | "below" if before_number => "less than".into(),
            "over" | "above" if before_number => "more than".into(),
            _ if is_ordinal => "fifth".into(),
            word => word.to_owned(),
        }
    };
    words.iter().enumerate().map(plainer).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn terms(request: &str, file: &str, lines: &str) -> Terms {
        let shown = Shown::from([(file.into(), lines.into())]);
        Reader::load().unwrap().request(request, &wording::names(request, [file]), &shown, false)
    }

    #[test]
    fn the_same_job_has_the_same_terms() {
        assert_eq!(
            terms("Get rid of the branch column in a.csv", "a.csv", "branch,b"),
            terms("Please remove the size field from my list.csv.", "my list.csv", "a,size")
        );
        assert_eq!(terms("Move a.csv", "a.csv", "x"), terms("Relocate b.txt", "b.txt", ""));
        assert_eq!(terms("Count the number of guests", "", ""), terms("Count the guests", "", ""));
    }

    #[test]
    fn a_verb_counts_as_the_job_only_where_it_opens_a_clause() {
        let does = |request| terms(request, "", "").into_iter().filter(|term| matches!(term, Term::Does(_)));
        assert!(does("Copy the deleted files, then zip them").eq(["copy", "pack"].map(|it| Term::Does(it.into()))));
        assert!(terms("List the deleted files", "", "").contains(&Term::Looks));
    }

    #[test]
    fn no_phrase_has_two_senses() {
        let Reader { lists, exact, stemmed, .. } = Reader::load().unwrap();
        for (sense, phrases) in lists.changing.iter().chain(&lists.looking).chain(&lists.other) {
            for phrase in phrases.split(',').map(str::trim) {
                let as_written = phrase.strip_prefix('=').map(|phrase| &exact[phrase]);
                assert_eq!(as_written.unwrap_or_else(|| &stemmed[&stems(phrase).join(" ")]), sense, "{phrase}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_request_either_looks_or_changes(request in "[aİé. ,/\"-]{0,16}", file in "[aé. /]{0,4}") {
            let terms = terms(&request, &file, &request);
            prop_assert!(terms.contains(&Term::Looks) != terms.contains(&Term::Changes));
        }
    }
}
