//! Rewrites a recipe with a request's own particulars, so that less is left for the model to change.

use std::collections::BTreeSet;

use super::book::Recipe;
use super::recipes::Request;
use super::terms::Shown;
use super::wording::{self, Name, Words};

const NUMBER_WORDS: [&str; 9] = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];

pub fn to_request(recipe: &Recipe, request: &Request<'_>, words: &Words) -> Recipe {
    let recipe = with_particulars(recipe.clone(), request, words);
    let recipe = with_names(&recipe, request.names, words);
    with_array_key(with_separator(recipe, request.shown), request.shown)
}

/// Whether none of the recipe's own data is left in its command.
pub fn is_complete(recipe: &Recipe, request: &Request<'_>) -> bool {
    let words = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let quoted = recipe.command.split(['"', '\'']).skip(1).collect::<Vec<_>>().join(" ");
    let digits = recipe.command.replace(|c: char| !c.is_ascii_digit(), " ");
    let data = &words(&quoted) | &words(&digits);
    let own = recipe.shown.values().map(|lines| words(lines)).fold(words(&recipe.request), |a, b| &a | &b);
    let theirs = request.shown.values().map(|lines| words(lines)).fold(words(request.text), |a, b| &a | &b);
    (&data & &own).is_subset(&theirs)
}

/// A request's numbers, file endings and versions, and what it says something is "named". None needs quoting.
fn particulars(request: &str, names: &[Name], words: &Words) -> [Vec<String>; 3] {
    let [mut numbers, mut endings, mut labels] = <[Vec<String>; 3]>::default();
    let rest = names.iter().filter(|name| name.text.contains('.'));
    let rest = rest.fold(request.to_owned(), |rest, name| rest.replace(&name.text, "?"));
    let all: Vec<&str> = rest.split_whitespace().map(|word| word.trim_end_matches(['.', ',', '?'])).collect();
    for (at, word) in all.iter().enumerate() {
        let is_plain = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_');
        let bare = word.trim_start_matches('*').strip_prefix('.');
        let is_ending = words.endings.has(word) || words.formats.has(word);
        let next = all.get(at + 1).copied();
        if is_plain(word) && word.bytes().all(|byte| byte.is_ascii_digit()) {
            numbers.push((*word).into());
        } else if let Some(place) = NUMBER_WORDS.iter().position(|it| it == word) {
            numbers.push((place + 2).to_string());
        } else if let Some(ending) = bare.or(Some(*word).filter(|_| is_ending && next == Some("files"))) {
            endings.extend(is_plain(ending).then(|| format!(".{ending}")));
        } else if word.strip_prefix('v').is_some_and(|it| it.split('.').all(|part| part.parse::<u32>().is_ok())) {
            labels.push((*word).into());
        } else if matches!(*word, "named" | "called") && at + 2 == all.len() {
            labels.extend(next.filter(|label| is_plain(label)).map(String::from));
        }
    }
    [numbers, endings, labels]
}

/// Only where both have as many of a sort, so that they can be paired in order.
fn with_particulars(mut recipe: Recipe, request: &Request<'_>, words: &Words) -> Recipe {
    let [own, theirs] = [(recipe.request.as_str(), &recipe.names()[..]), (request.text, request.names)]
        .map(|(text, names)| particulars(text, names, words));
    let is_digit = |c: char| c.is_ascii_digit();
    let mut swaps: Vec<(String, String)> = Vec::new();
    for (own, theirs) in own.into_iter().zip(theirs).filter(|(own, theirs)| own.len() == theirs.len()) {
        // A number that the command lacks, or has twice, plays another part there.
        let is_clear = |old: &String| match recipe.command.matches(old.as_str()).count() {
            0 => false,
            1 => recipe.request.contains(old),
            _ => !old.starts_with(is_digit),
        };
        if own.iter().all(is_clear) {
            swaps.extend(own.into_iter().zip(theirs));
        }
    }
    let find = |text: &str, old: &str| {
        if !old.starts_with(is_digit) {
            return wording::position(text, old);
        }
        let mut places = text.match_indices(old).map(|(at, _)| at);
        places.find(|at| !text[..*at].ends_with(is_digit) && !text[at + old.len()..].starts_with(is_digit))
    };
    for text in [&mut recipe.request, &mut recipe.command] {
        *text = swapped(text, &swaps, find, |_, new| new.into());
    }
    recipe
}

/// Each of its names gives way to the request's next one of the same format, or else to any that is left.
fn with_names(recipe: &Recipe, theirs: &[Name], words: &Words) -> Recipe {
    let (mut left, mut own, mut swaps) = (theirs.to_vec(), recipe.names(), Vec::new());
    // A name that needs more than double quotes is left for the model to place.
    left.retain(|name| !name.text.contains(['"', '\'', '`', '\\']));
    let mut seen = BTreeSet::new();
    left.retain(|name| seen.insert(name.text.clone()));
    for is_loose in [false, true] {
        own.retain(|own| {
            let formats = words.formats_of(&own.text);
            let suits = |it: &Name| formats == words.formats_of(&it.text) || (is_loose && formats.is_empty());
            let at = left.iter().position(|it| it.place == own.place && suits(it));
            swaps.extend(at.map(|at| (own.text.clone(), left.remove(at).text)));
            at.is_none()
        });
    }
    let (plain, mut new) =
        (|text: &str| swapped(text, &swaps, wording::position, |_, name| name.into()), recipe.clone());
    (new.request, new.files) = (plain(&recipe.request), plain(&recipe.files));
    new.shown = recipe.shown.iter().map(|(name, lines)| (plain(name), lines.clone())).collect();
    new.command =
        swapped(&recipe.command, &swaps, wording::position, |before, name| match before.chars().next_back() {
            Some('\'') if before.matches('"').count() % 2 == 0 => name.into(),
            _ => name.replace('$', "\\$"),
        });
    new
}

/// Much of Europe saves a CSV file with semicolons, and a small model does not notice.
fn with_separator(mut recipe: Recipe, theirs: &Shown) -> Recipe {
    let has_semicolons = |lines: &String| lines.lines().next().is_some_and(|it| it.contains(';') && !it.contains(','));
    for (name, lines) in &mut recipe.shown {
        let opening = format!("'{name}', encoding='utf-8-sig')");
        if theirs.get(name).is_some_and(has_semicolons) && !has_semicolons(lines) && recipe.command.contains(&opening) {
            *lines = lines.replace(',', ";");
            let reading = recipe.command.replace(&opening, &format!("{opening}, delimiter=';'"));
            recipe.command = reading.replace("rows[0], lineterminator", "rows[0], delimiter=';', lineterminator");
        }
    }
    recipe
}

/// A JSON file often keeps its list under a key, where the recipe's has it at the top.
fn with_array_key(mut recipe: Recipe, theirs: &Shown) -> Recipe {
    for (name, lines) in recipe.shown.iter_mut().filter(|(_, lines)| lines.starts_with("[{")) {
        let Some(key) = theirs.get(name).and_then(|lines| array_key(lines)) else { continue };
        let Some((start, rest)) = recipe.command.split_once('\'').filter(|(it, _)| it.starts_with("jq ")) else {
            continue;
        };
        let Some((program, end)) = rest.split_once('\'') else { continue };
        let program = match program.strip_prefix(".[") {
            _ if end.contains("&& mv ") => format!(".{key} |= ({program})"),
            Some(indexed) => format!(".{key}[{indexed}"),
            None => format!(".{key} | {program}"),
        };
        recipe.command = format!("{start}'{program}'{end}");
        *lines = format!("{{\"{key}\": {lines}");
    }
    recipe
}

/// The key of an object's first list of objects, if it is at the top and needs no quoting.
fn array_key(json: &str) -> Option<&str> {
    let (before, _) = json.strip_prefix('{')?.split_once("[{")?;
    let (others, key) = before.trim_end().strip_suffix("\":")?.rsplit_once('"')?;
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    (is_plain && others.matches('{').count() == others.matches('}').count()).then_some(key)
}

/// In one pass, so that a new name is never swapped again. `write` also gets the text before the name.
fn swapped(
    mut text: &str,
    swaps: &[(String, String)],
    find: impl Fn(&str, &str) -> Option<usize>,
    write: impl Fn(&str, &str) -> String,
) -> String {
    let mut done = String::new();
    let first_in = |text: &str| {
        let found = swaps.iter().filter_map(|(old, new)| Some((find(text, old)?, old.len(), new)));
        found.min_by_key(|(at, length, _)| (*at, std::cmp::Reverse(*length)))
    };
    while let Some((at, length, new)) = first_in(text) {
        done.push_str(&text[..at]);
        done.push_str(&write(&done, new));
        text = &text[at + length..];
    }
    done + text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::small::book;

    #[test]
    fn a_recipe_is_complete_once_none_of_its_data_is_left() {
        let book = r#"recipe = [{ request = "Tag the branch spike as v0.8", command = 'git tag "v0.8" "spike"' }]"#;
        for (text, expected) in [("Put the tag v1.2 on spike.", true), ("Tag the branch beta as v1.2", false)] {
            let request = Request { text, names: &[], shown: &Shown::new(), in_repository: true };
            let recipe = to_request(&book::parse(book).unwrap()[0], &request, Words::load().unwrap());
            assert_eq!((recipe.command.contains("v1.2"), is_complete(&recipe, &request)), (true, expected), "{text}");
        }
    }

    #[test]
    fn a_recipe_for_a_list_follows_it_under_its_key() {
        for (lines, command, expected) in [
            (r#"{"n": 1, "pets": [{"a": 1}"#, "jq -r '.[].a' f", "jq -r '.pets[].a' f"),
            (r#"{"pets":[{"a": 1}"#, "jq 'length' f", "jq '.pets | length' f"),
            (r#"{"pets":[{"a": 1}"#, "jq 'unique' f > t && mv t f", "jq '.pets |= (unique)' f > t && mv t f"),
            (r#"{"zoo": {"pets": [{"#, "jq 'length' f", "jq 'length' f"),
            (r#"{"a';rm x'": [{"#, "jq 'length' f", "jq 'length' f"),
        ] {
            let book = format!("recipe = [{{ request = '', shown.f = '[{{', command = {command:?} }}]");
            let theirs = Shown::from([("f".into(), lines.into())]);
            assert_eq!(with_array_key(book::parse(&book).unwrap().remove(0), &theirs).command, expected);
        }
    }

    #[test]
    fn numbers_endings_and_labels_are_swapped_where_that_is_clear() {
        let book = r#"[[recipe]]
            request = "Put the .odt files over 30 KB in a folder named aside"
            command = "mkdir aside; find . -name '*.odt' -size +30k -exec mv {} aside/ +""#;
        let recipe = book::parse(book).unwrap().remove(0);
        for (text, expected) in [
            (
                "Move pdf files over five KB to a folder called big.",
                "big; find . -name '*.pdf' -size +5k -exec mv {} big/",
            ),
            ("Move .a and .b files of 1 to 2 KB to a folder called $(x)", "aside; find . -name '*.odt' -size +30k"),
        ] {
            let request = Request { text, names: &[], shown: &Shown::new(), in_repository: false };
            let command = to_request(&recipe, &request, Words::load().unwrap()).command;
            assert!(command.contains(expected), "{command}");
        }
    }
}
