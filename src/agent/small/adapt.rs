//! Rewrites a recipe with a request's own particulars, so that less is left for the model to change.

use super::book::Recipe;
use super::recipes::Request;
use super::terms::Shown;
use super::wording::{self, Name, Words};

const NUMBER_WORDS: [&str; 9] = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];

pub fn to_request(recipe: &Recipe, request: &Request<'_>, words: &Words) -> Recipe {
    let recipe = with_particulars(recipe.clone(), request, words);
    with_separator(with_names(&recipe, request.names, words), request.shown)
}

/// A request's numbers, its file endings, and what it says something is "named". None needs quoting.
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
