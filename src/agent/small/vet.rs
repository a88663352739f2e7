//! Catches a small model's usual slips before its command runs. The gate still judges whatever passes.

use super::wording::{self, Words};
use crate::rules::script::{Command, Script, UNPARSED};
use crate::rules::wrappers::program_name;

#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    Syntax,
    NoProgram(String),
    /// A name from an example.
    Copied(String),
    /// The shell empties the file before the program reads it.
    EmptiesInput(String),
    /// A name with a space in it has no quotes.
    Splits(String),
    /// The request was only a question.
    Changes,
    /// A number in the request is not in the command.
    Ignores(String),
}

impl Flaw {
    /// The template that explains it, and what that names.
    pub fn explanation(&self) -> (&'static str, &str) {
        match self {
            Self::Syntax => ("small-syntax", ""),
            Self::NoProgram(name) => ("small-no-program", name),
            Self::Copied(name) => ("small-copied", name),
            Self::EmptiesInput(name) => ("small-empties-input", name),
            Self::Splits(name) => ("small-splits", name),
            Self::Changes => ("small-changes", ""),
            Self::Ignores(number) => ("small-ignores", number),
        }
    }
}

/// What a command is held against.
#[derive(Default, Clone, Copy)]
pub struct Against<'a> {
    pub only_asks: bool,
    /// The examples' names that have nothing to do with the request.
    pub foreign: &'a [String],
    /// The folder's names that hold a space.
    pub spaced: &'a [String],
}

pub fn flaw(source: &str, Against { only_asks, foreign, spaced }: Against<'_>, words: &Words) -> Option<Flaw> {
    let script = Script::parse(source);
    if script.opaque == Some(UNPARSED) {
        return Some(Flaw::Syntax);
    }
    // Such a script may define the program, or install it first.
    let may_provide = ["()", "function ", "PATH", "install"].iter().any(|sign| source.contains(sign));
    let mut programs = script.commands.iter().filter_map(|command| command.words.first()?.as_deref());
    let missing = programs.find(|name| !may_provide && !words.built_in.has(name) && !is_installed(name));
    let changes = only_asks && script.commands.iter().any(|command| is_destructive(command, words));
    let copied = || foreign.iter().find(|name| wording::position(source, name).is_some());
    (missing.map(|name| Flaw::NoProgram(name.into())))
        .or_else(|| changes.then_some(Flaw::Changes))
        .or_else(|| copied().cloned().map(Flaw::Copied))
        .or_else(|| emptied_input(source).map(Flaw::EmptiesInput))
        .or_else(|| spaced.iter().find(|name| splits(&script, name)).cloned().map(Flaw::Splits))
}

/// `rm my notes.txt` would delete two other files.
fn splits(script: &Script, name: &str) -> bool {
    let parts: Vec<Option<String>> = name.split(' ').map(|part| Some(part.into())).collect();
    script.commands.iter().any(|command| command.words.windows(parts.len()).any(|words| words == parts))
}

/// A sign that a recipe for another job was copied. Some right commands show it too, so it only costs a first draft.
pub fn ignored_number(source: &str, numbers: &[String]) -> Option<Flaw> {
    numbers.iter().find(|number| !source.contains(*number)).cloned().map(Flaw::Ignores)
}

pub fn suits(recipe: &str, only_asks: bool, words: &Words) -> bool {
    flaw(recipe, Against { only_asks, ..Against::default() }, words).is_none()
}

fn is_installed(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    name.contains('/') || std::env::split_paths(&path).any(|folder| folder.join(name).is_file())
}

fn is_destructive(command: &Command, words: &Words) -> bool {
    let [Some(program), arguments @ ..] = command.words.as_slice() else { return false };
    let has = |flag: &str| arguments.iter().flatten().any(|word| word.starts_with(flag));
    match program_name(program) {
        "sed" => has("-i"),
        "find" => has("-delete"),
        name => words.destructive.has(name),
    }
}

/// The file in `program FILE > FILE`.
fn emptied_input(source: &str) -> Option<String> {
    source.replace("; ", " ; ").lines().filter_map(shlex::split).find_map(|line| {
        line.split(|word| ["&&", "||", ";"].contains(&word.as_str())).find_map(|pipeline| {
            let (reader, redirect) = pipeline.split_at(pipeline.iter().position(|word| word == ">")?);
            let (program, arguments) = reader.split_first()?;
            let prints_only = ["echo", "printf", "sha256sum", "ls"].contains(&program.as_str());
            redirect.get(1).filter(|target| !prints_only && arguments.contains(target)).cloned()
        })
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn slips_are_told_from_sound_commands() {
        let cases = [
            ("echo 'a", false, Some(Flaw::Syntax)),
            ("find . -exec no-such-program {} +", false, Some(Flaw::NoProgram("no-such-program".into()))),
            ("cat \"old draft.md\"", false, Some(Flaw::Copied("old draft.md".into()))),
            ("true && sort 'a b' | uniq > \"a b\"", false, Some(Flaw::EmptiesInput("a b".into()))),
            ("ls | xargs rm", true, Some(Flaw::Changes)),
            ("ls | xargs rm 'my cv'", false, None),
            ("rm my cv", false, Some(Flaw::Splits("my cv".into()))),
            ("sort a > b && cp b a; sed s/a/b/ b > a", true, None),
            ("f() { cd ..; }; f; ./mine; echo a > a", false, None),
        ];
        for (script, only_asks, expected) in cases {
            let against = Against { only_asks, foreign: &["old draft.md".into()], spaced: &["my cv".into()] };
            assert_eq!(flaw(script, against, Words::load().unwrap()), expected, "{script}");
        }
    }
}
