//! Finds the recipes nearest to a request. A small model copies far better than it composes.

use std::collections::{BTreeMap, HashMap};

use super::book::{self, Recipe};
use super::terms::{Reader, Shown, Term, Terms};
use super::wording::{Name, Place, Words};
use super::{adapt, vet};
use crate::error::Result;

/// Keeps the whole prompt short.
const MOST_BYTES: usize = 400;
/// A second recipe must score this share of the first if it covers more of the request, and this if it does not.
const LEAST_SHARE: [f32; 2] = [0.6, 0.9];
/// From this score on, a recipe is very likely the same job.
const SURE: f32 = 16.0;
/// The fit of a recipe that is the very job, with nothing left for the model to fill in.
const EXACT: f32 = 2.5;
/// What a term counts for when it is only among a recipe's other words, and when the first recipe has it too.
const ASIDE: f32 = 0.7;
const COVERED: f32 = 0.4;
/// A term that weighs less is not worth a second recipe.
const TELLING: f32 = 2.7;
/// A word that no more recipes know is foreign to them.
const FEW: f32 = 2.0;
/// Of two that fit alike, the shorter is easier to copy.
const COST_OF_A_BYTE: f32 = 0.002;

pub struct Request<'a> {
    pub text: &'a str,
    pub names: &'a [Name],
    pub shown: &'a Shown,
    pub in_repository: bool,
}

#[derive(Default)]
pub struct Nearest {
    /// The best, and then the one that best adds to it.
    pub recipes: Vec<Recipe>,
    /// The request has a word that neither the best recipe nor jobs in general use.
    pub is_off_topic: bool,
}

struct Entry {
    recipe: Recipe,
    /// The share of its wordings that have each term. It is 0 for those that are only among its other words.
    terms: Shares,
}

type Shares = BTreeMap<Term, f32>;

struct Scorer<'a> {
    asked: Terms,
    /// How many recipes know each term, and how many there are.
    uses: HashMap<&'a Term, f32>,
    total: f32,
}

pub fn nearest(source: &str, request: &Request<'_>) -> Result<Nearest> {
    let (words, reader) = (Words::load()?, Reader::load()?);
    let entry = |recipe: Recipe| {
        let (wordings, other) = reader.recipe(&recipe);
        let share = (wordings.len() as f32).recip();
        let mut terms: Shares = other.into_iter().map(|term| (term, 0.0)).collect();
        wordings.into_iter().flatten().for_each(|term| *terms.entry(term).or_default() += share);
        Entry { recipe, terms }
    };
    let entries: Vec<Entry> = book::parse(source)?.into_iter().map(entry).collect();
    let asked = reader.request(request.text, request.names, request.shown, request.in_repository);
    // An owner's short book must not make every word common.
    let mut scorer = Scorer { asked, uses: HashMap::new(), total: entries.len().max(500) as f32 };
    entries.iter().flat_map(|entry| entry.terms.keys()).for_each(|term| *scorer.uses.entry(term).or_default() += 1.0);

    let (only_asks, none) = (words.only_asks(request.text), Shares::new());
    let best = |first: Option<&Entry>| {
        let others = entries.iter().filter(|entry| first.is_none_or(|first| !std::ptr::eq(first, *entry)));
        let mut ranked: Vec<_> = others.map(|it| (scorer.score(it, first.map_or(&none, |it| &it.terms)), it)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut related = ranked.into_iter().take_while(|(score, _)| *score > 0.0).map(|(_, entry)| entry);
        related.find(|entry| vet::suits(&entry.recipe.command, only_asks, words))
    };
    let Some(first) = best(None) else { return Ok(Nearest::default()) };
    let share = |entry: &Entry| (scorer.score(entry, &none) / scorer.score(first, &none)).min(1.0);
    let second = best(Some(first)).filter(|second| {
        let adds = |term: &Term| second.terms.contains_key(term) && !first.terms.contains_key(term);
        let covers_more = scorer.asked.iter().any(|term| adds(term) && scorer.weight(term) >= TELLING);
        let bytes = [first, second].map(|it| it.recipe.request.len() + it.recipe.files.len() + it.recipe.command.len());
        share(second) >= LEAST_SHARE[usize::from(!covers_more)] && bytes[0] + bytes[1] <= MOST_BYTES
    });
    // A short request cannot score much.
    let sure = scorer.asked.iter().map(|term| scorer.weight(term)).sum::<f32>().min(SURE);
    let fitted = |entry: &Entry| {
        let mut recipe = adapt::to_request(&entry.recipe, request, words);
        let is_exact =
            std::ptr::eq(entry, first) && scorer.has_the_same_terms(entry) && adapt::is_complete(&recipe, request);
        recipe.fit = if is_exact { EXACT } else { (scorer.score(entry, &none) / sure).min(1.0) * share(entry).powi(2) };
        recipe
    };
    let is_foreign = |term: &Term| {
        let is_rare = scorer.uses.get(term).is_none_or(|uses| *uses <= FEW);
        matches!(term, Term::Word(_)) && is_rare && !first.terms.contains_key(term)
    };
    let recipes = [Some(first), second].into_iter().flatten().map(fitted).collect();
    Ok(Nearest { recipes, is_off_topic: scorer.asked.iter().any(is_foreign) })
}

impl Scorer<'_> {
    fn score(&self, entry: &Entry, covered: &Shares) -> f32 {
        let asked = self.asked.iter().map(|term| {
            let is_covered = covered.contains_key(term) && !is_kind(term);
            self.weight(term)
                * match (entry.terms.get(term), term) {
                    (Some(share), _) => (ASIDE + (1.0 - ASIDE) * share) * if is_covered { COVERED } else { 1.0 },
                    (None, Term::Format(_)) => -0.8,
                    (None, _) if is_kind(term) || (matches!(term, Term::Does(_)) && !is_covered) => -0.5,
                    (None, _) => 0.0,
                }
        });
        let unasked = entry.terms.iter().filter(|(term, _)| !self.asked.contains(term)).map(|(term, share)| {
            let cost = match term {
                Term::Pair(..) => return 0.0,
                Term::Placeholder(_) => 0.8,
                _ if is_kind(term) => 1.0,
                _ => 0.65,
            };
            self.weight(term) * cost * share.powi(2)
        });
        asked.sum::<f32>() - unasked.sum::<f32>() - entry.recipe.command.len() as f32 * COST_OF_A_BYTE
    }

    fn has_the_same_terms(&self, entry: &Entry) -> bool {
        let counts = |term: &&Term| !matches!(term, Term::Pair(..));
        let mut always_said =
            entry.terms.iter().filter(|(_, share)| **share > 0.9).map(|(term, _)| term).filter(counts);
        self.asked.iter().filter(counts).all(|term| entry.terms.get(term).is_some_and(|share| *share > 0.0))
            && always_said.all(|term| self.asked.contains(term))
    }

    fn weight(&self, term: &Term) -> f32 {
        let rarity = (self.total / self.uses.get(term).unwrap_or(&1.0)).ln();
        match term {
            Term::Format(_) => 4.0,
            Term::Looks | Term::Changes | Term::Placeholder("ending") => 3.0,
            Term::Named(Place::File | Place::Folder) | Term::Placeholder(_) => 2.0,
            Term::Pair(..) => rarity * 0.45,
            Term::Side(..) | Term::Layout(_) => rarity * 0.5,
            Term::Does(_) | Term::Word(_) | Term::Named(_) | Term::Several(_) => rarity,
        }
    }
}

/// A recipe that differs in one of these is for another kind of job.
fn is_kind(term: &Term) -> bool {
    matches!(term, Term::Looks | Term::Changes | Term::Format(_) | Term::Named(Place::File | Place::Folder))
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;
    use crate::agent::small::wording;

    fn commands(book: &str, text: &str, file: &str, lines: &str) -> Vec<String> {
        let (names, shown) = (wording::names(text, [file]), Shown::from([(file.into(), lines.into())]));
        let request = Request { text, names: &names, shown: &shown, in_repository: false };
        nearest(book, &request).unwrap().recipes.into_iter().map(|recipe| recipe.command).collect()
    }

    #[test]
    fn a_recipe_takes_the_requests_names_as_text() {
        let book = r#"recipe = [
            { request = "Copy a.txt to b.txt", files = "a.txt", command = 'cp "a.txt" "b.txt"' },
            { request = "Copy a.txt far", files = "a.txt", command = 'no-such-program "a.txt"' },
            { request = "Show the date", command = "date" },
        ]"#;
        assert_eq!(commands(book, "Copy b.txt to $x.txt, far", "b.txt", ""), [r#"cp "b.txt" "\$x.txt""#]);
    }

    #[test]
    fn the_job_and_the_files_layout_choose_a_recipe_and_its_subject_does_not() {
        let prompts = crate::prompts::Prompts::built_in().unwrap();
        for (request, file, lines, expected) in [
            ("Get rid of the branch column in a.csv", "a.csv", "branch,b\n1,2", "del r["),
            ("Copy a.csv to b.csv", "a.csv", "a,b\n1,2", r#"cp "a.csv" "b.csv""#),
            ("What is the average size in a.csv?", "a.csv", "size;b\n1;2", "delimiter=';'"),
            ("Keep just the lines of a.txt that end with zip", "a.txt", "", "sed -i -n '/ok$/p'"),
        ] {
            let found = commands(prompts.get("small-recipes"), request, file, lines);
            assert!(found[0].contains(expected), "{request}: {found:?}");
        }
    }
}
