//! Rewrites a recipe with a request's own particulars, so that less is left for the model to change.

use std::collections::BTreeSet;

use super::book::Recipe;
use super::layout::{array_key, has_semicolons};
use super::recipes::Request;
use super::terms::Shown;
use super::wording::{self, Name, Words, stems};

/// No token carries on into it.
const GAP: &str = "\0";
const NUMBER_WORDS: [&str; 9] = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];

pub fn to_request(recipe: &Recipe, request: &Request<'_>, words: &Words) -> Recipe {
    let recipe = with_particulars(recipe.clone(), request, words);
    let recipe = with_names(&recipe, request, words);
    let recipe = with_array_key(with_separator(recipe, request.shown), request.shown);
    let recipe = with_literal(recipe, request);
    Recipe { skeleton: skeleton(&recipe, request), ..recipe }
}

/// The stems that its command shares with its wording and files, and that the request does not have.
fn own_data(recipe: &Recipe, request: &Request<'_>) -> BTreeSet<String> {
    let said = |text: &str, shown: &Shown| -> BTreeSet<String> {
        shown.values().map(String::as_str).chain([text]).flat_map(stems).collect()
    };
    let digits = stems(&recipe.command.replace(|c: char| !c.is_ascii_digit(), " "));
    let data = &recipe.quoted_stems() | &digits.into_iter().collect();
    &(&data & &said(&recipe.request, &recipe.shown)) - &said(request.text, request.shown)
}

/// A model keeps the example's punctuation, and writes `new_` for `new-`. Only where each has just one such word.
fn with_literal(mut recipe: Recipe, request: &Request<'_>) -> Recipe {
    let bare = |word: &str| word.trim_end_matches(['.', ',', '?']).trim_matches(['"', '\'']).to_owned();
    let is_plain = |word: &String| word.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let is_affix = |word: &String| word.len() > 1 && (word.starts_with(['_', '-']) || word.ends_with(['_', '-']));
    let data = own_data(&recipe, request);
    let is_own = |word: &String| is_affix(word) || stems(word).iter().any(|stem| data.contains(stem));
    let own: Vec<String> = recipe.request.split(' ').map(bare).filter(is_own).collect();
    let is_name = |word: &String| request.names.iter().any(|name| name.text.contains(word));
    let theirs: Vec<String> = request.text.split(' ').map(bare).filter(|it| is_affix(it) && !is_name(it)).collect();
    if let ([old], [new]) = (&own[..], &theirs[..])
        && [old, new].into_iter().all(is_plain)
    {
        (recipe.request, recipe.command) = (recipe.request.replace(old, new), recipe.command.replace(old, new));
    }
    recipe
}

fn skeleton(recipe: &Recipe, request: &Request<'_>) -> String {
    let (own, mut skeleton) = (own_data(recipe, request), String::new());
    for piece in recipe.command.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
        if stems(word).iter().any(|stem| own.contains(stem)) {
            // A space belongs to the token after it.
            skeleton.truncate(skeleton.trim_end_matches(' ').len());
            skeleton.extend([GAP, &piece[word.len()..]]);
        } else {
            skeleton.push_str(piece);
        }
    }
    skeleton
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
        let word = &word.trim_end_matches('%');
        if is_plain(word) && word.bytes().all(|byte| byte.is_ascii_digit()) {
            numbers.push((*word).into());
        } else if let Some(place) = NUMBER_WORDS.iter().position(|it| it == word) {
            numbers.push((place + 2).to_string());
        } else if let Some(ending) =
            bare.or(Some(*word).filter(|_| is_ending && matches!(next, Some("file" | "files" | "and" | "or"))))
        {
            endings.extend(is_plain(ending).then(|| format!(".{ending}")));
        } else if let Some(ending) = words.languages.get(*word).filter(|_| matches!(next, Some("file" | "files"))) {
            endings.push(format!(".{ending}"));
        } else if word.strip_prefix('v').is_some_and(|it| it.split('.').all(|part| part.parse::<u32>().is_ok())) {
            labels.push((*word).into());
        } else if matches!(*word, "named" | "called") && at + 2 == all.len() {
            labels.extend(next.filter(|label| is_plain(label)).map(String::from));
        }
    }
    endings.dedup();
    [numbers, endings, labels]
}

/// Whether another wording of a recipe has all that can be swapped in its first.
pub fn has_all_particulars(recipe: &Recipe, wording: &str, words: &Words) -> bool {
    let data = recipe.quoted_stems();
    let all = |text: &str| -> BTreeSet<String> {
        let names = recipe.names_in(text);
        let said = stems(text).into_iter().filter(|stem| data.contains(stem));
        particulars(text, &names, words)
            .concat()
            .into_iter()
            .chain(names.into_iter().map(|it| it.text))
            .chain(said)
            .collect()
    };
    all(&recipe.request).is_subset(&all(wording))
}

/// Only where both have as many of a sort, so that they can be paired in order.
fn with_particulars(mut recipe: Recipe, request: &Request<'_>, words: &Words) -> Recipe {
    let [own, theirs] = [(recipe.request.as_str(), &recipe.names()[..]), (request.text, request.names)]
        .map(|(text, names)| particulars(text, names, words));
    let is_digit = |c: char| c.is_ascii_digit();
    let mut swaps: Vec<(String, String)> = Vec::new();
    for (mut own, mut theirs) in own.into_iter().zip(theirs).filter(|(own, theirs)| own.len() == theirs.len()) {
        // An ending that both have plays the same part in both.
        let shared: Vec<String> = own.iter().filter(|it| it.starts_with('.') && theirs.contains(it)).cloned().collect();
        [&mut own, &mut theirs].into_iter().for_each(|all| all.retain(|it| !shared.contains(it)));
        // A number that the command lacks, or has twice, plays another part there.
        let is_clear = |old: &String| match recipe.command.matches(old.as_str()).count() {
            // As the old value in "from 10 to 25".
            0 => old != own.last().unwrap_or(old),
            1 => recipe.request.contains(old.trim_start_matches('.')),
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
    recipe.command = swapped(&recipe.command, &swaps, find, |_, new| new.into());
    let bare = |(old, new): &(String, String)| Some((old.strip_prefix('.')?.into(), new.strip_prefix('.')?.into()));
    let in_words: Vec<_> = swaps.iter().filter_map(bare).chain(swaps.iter().cloned()).collect();
    recipe.request = swapped(&recipe.request, &in_words, find, |_, new| new.into());
    recipe
}

/// Each of its names gives way to the request's next one of the same format, or else to any that is left.
fn with_names(recipe: &Recipe, request: &Request<'_>, words: &Words) -> Recipe {
    let (mut left, mut own, mut swaps) = (request.names.to_vec(), recipe.names(), Vec::new());
    left.sort_by_key(|name| is_a_target(request.text, name));
    own.sort_by_key(|name| is_a_target(&recipe.request, name));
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

/// Whether the last preposition before it points at it.
fn is_a_target(text: &str, name: &Name) -> bool {
    let before = text[..wording::position(text, &name.text).unwrap_or(0)].to_lowercase();
    let is_preposition =
        |word: &&str| ["to", "into", "onto", "as", "from", "of", "in", "inside", "with"].contains(word);
    before.rsplit(' ').find(is_preposition).is_some_and(|word| word.ends_with("to") || word == "as")
}

/// Much of Europe saves a CSV file with semicolons, and a small model does not notice.
fn with_separator(mut recipe: Recipe, theirs: &Shown) -> Recipe {
    for (name, lines) in &mut recipe.shown {
        let opening = format!("'{name}', encoding='utf-8-sig')");
        if theirs.get(name).is_some_and(|it| has_semicolons(it))
            && !has_semicolons(lines)
            && recipe.command.contains(&opening)
        {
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
    fn the_skeleton_has_a_gap_for_the_data_that_is_left() {
        let book = r#"recipe = [{ request = "Tag the branch spike as v0.8", command = 'git tag "v0.8" "spike"' }]"#;
        for (text, expected) in [("Put the tag v1.2 on spike.", "spike"), ("Tag the branch beta as v1.2", GAP)] {
            let request = Request { text, names: &[], shown: &Shown::new(), in_repository: true };
            let recipe = to_request(&book::parse(book).unwrap()[0], &request, Words::load().unwrap());
            assert_eq!(recipe.skeleton, format!(r#"git tag "v1.2" "{expected}""#));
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
