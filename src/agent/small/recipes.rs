//! Finds the recipes nearest to a request. A small model copies far better than it composes.

use super::book::{self, Recipe};
use super::score::{Profile, Scorer, Uses};
use super::terms::{Reader, Shown};
use super::wording::{Name, Words};
use super::{adapt, vet};
use crate::error::Result;

/// Keeps the whole prompt short.
const MOST_BYTES: usize = 450;
/// A second recipe is among the next so many, and scores this share of the first.
const RUNNERS_UP: usize = 24;
const LEAST_SHARE: f32 = 0.8;
/// The fit of a recipe that is the very job.
const EXACT: f32 = 2.5;
/// Of two that fit alike, the shorter is easier to copy.
const COST_OF_A_BYTE: f32 = 0.002;
/// A family has many members, so one of them often fits by chance.
const COST_OF_A_FAMILY: f32 = 1.5;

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

/// A book, read once for all of a session's requests.
pub struct Index {
    entries: Vec<Entry>,
    uses: Uses,
}

struct Entry {
    recipe: Recipe,
    profile: Profile,
}

impl Index {
    pub fn new(source: &str) -> Result<Self> {
        let reader = Reader::load()?;
        let entry = |recipe: Recipe| {
            let (wordings, other) = reader.recipe(&recipe);
            Entry { recipe, profile: Profile::new(wordings, other) }
        };
        let entries: Vec<Entry> = book::parse(source)?.into_iter().map(entry).collect();
        Ok(Self { uses: Uses::count(entries.iter().map(|entry| &entry.profile)), entries })
    }

    pub fn nearest(&self, request: &Request<'_>) -> Result<Nearest> {
        let asked = Reader::load()?.request(request.text, request.names, request.shown, request.in_repository);
        let (words, scorer, alone) = (Words::load()?, Scorer::new(asked, &self.uses), Profile::default());
        let mut ranked: Vec<_> = self.entries.iter().map(|entry| (entry.score(&scorer, &alone), entry)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (related, only_asks) = (ranked.into_iter().take_while(|it| it.0 > 0.0), words.only_asks(request.text));
        let mut suited = related.filter(|(_, entry)| vet::suits(&entry.recipe.command, only_asks, words));
        let Some((best, first)) = suited.next() else { return Ok(Nearest::default()) };

        let is_exact = scorer.is_the_very_job(&first.profile);
        let adds = |entry: &Entry| entry.score(&scorer, &first.profile);
        let second = (suited.take(RUNNERS_UP).take_while(|(score, _)| !is_exact && *score >= best * LEAST_SHARE))
            .filter(|(_, entry)| first.bytes() + entry.bytes() <= MOST_BYTES)
            .max_by(|a, b| adds(a.1).total_cmp(&adds(b.1)));
        let fitted = |(score, entry): (f32, &Entry)| Recipe {
            fit: if is_exact { EXACT } else { scorer.sureness(score) * (score / best).powi(2) },
            ..adapt::to_request(&entry.in_nearest_wording(&scorer, words), request, words)
        };
        let recipes = [Some((best, first)), second].into_iter().flatten().map(fitted).collect();
        Ok(Nearest { recipes, is_off_topic: scorer.is_off_topic(&first.profile) })
    }
}

impl Entry {
    fn score(&self, scorer: &Scorer<'_>, beside: &Profile) -> f32 {
        let Recipe { each, command, .. } = &self.recipe;
        let cost = f32::from(each.is_some()) * COST_OF_A_FAMILY + command.len() as f32 * COST_OF_A_BYTE;
        scorer.score(&self.profile, beside) - cost
    }

    /// What it adds to the prompt.
    fn bytes(&self) -> usize {
        let Recipe { request, files, shown, command, .. } = &self.recipe;
        [request, files, command].into_iter().chain(shown.values()).map(String::len).sum()
    }

    /// Its names then come in the request's order, and the model sees at once that it is the same job.
    fn in_nearest_wording(&self, scorer: &Scorer<'_>, words: &Words) -> Recipe {
        let all = std::iter::once(&self.recipe.request).chain(&self.recipe.also).zip(&self.profile.wordings);
        let whole = all.filter(|(text, _)| adapt::has_all_particulars(&self.recipe, text, words));
        let nearest = whole.min_by(|a, b| scorer.distance(a.1).total_cmp(&scorer.distance(b.1)));
        Recipe { request: nearest.map_or(&self.recipe.request, |(text, _)| text).clone(), ..self.recipe.clone() }
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;
    use crate::agent::small::wording;

    fn commands(book: &str, text: &str, file: &str, lines: &str) -> Vec<String> {
        let (names, shown) = (wording::names(text, [file]), Shown::from([(file.into(), lines.into())]));
        let request = Request { text, names: &names, shown: &shown, in_repository: false };
        Index::new(book).unwrap().nearest(&request).unwrap().recipes.into_iter().map(|recipe| recipe.command).collect()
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
    fn names_keep_their_parts_in_whatever_order_they_come() {
        let book = r#"[[recipe]]
            request = "Add a.md to b.md"
            also = ["Make b.md end with a.md"]
            files = "a.md, b.md"
            command = "cat a.md >> b.md""#;
        for text in ["Add x.md to y.md", "To y.md, add the text of x.md", "Make y.md end with x.md"] {
            let names = wording::names(text, ["x.md", "y.md"]);
            let request = Request { text, names: &names, shown: &Shown::new(), in_repository: false };
            let found = Index::new(book).unwrap().nearest(&request).unwrap();
            assert_eq!(found.recipes[0].command, "cat x.md >> y.md", "{text}");
        }
    }

    #[test]
    fn the_job_and_the_files_layout_choose_a_recipe_and_its_subject_does_not() {
        let prompts = crate::prompts::Prompts::built_in().unwrap();
        for (request, file, lines, expected) in [
            ("Get rid of the branch column in a.csv", "a.csv", "branch,b\n1,2", "del r["),
            ("Copy a.csv to b.csv", "a.csv", "a,b\n1,2", r#"cp "a.csv" "b.csv""#),
            ("What is the average size in a.csv?", "a.csv", "size;b\n1;2", "delimiter=';'"),
            ("Which team has the most players in a.csv?", "a.csv", "name,team\nAl,red", "statistics.mode"),
            ("Drop the .old ending from the files", "a.old", "", "${f%.old}"),
            ("Give all the png files the prefix new-", "a.png", "", r#"*.png; do mv "$f" "new-$f""#),
            ("Keep just the lines of a.txt that end with zip", "a.txt", "", "sed -i -n '/ok$/p'"),
        ] {
            let found = commands(prompts.get("small-recipes"), request, file, lines);
            assert!(found[0].contains(expected), "{request}: {found:?}");
        }
    }
}
