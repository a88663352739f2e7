//! Rewrites a command that was written for GNU's programs, or says what to write instead. `commands.toml` says how.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Platform, Userland};
use crate::error::Result;
use crate::rules::script::{self, Placed};
use crate::text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    windows_built_ins: Vec<String>,
    flags: Vec<Flags>,
    forms: Vec<Form>,
    hints: Vec<Hint>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Flags {
    on: Vec<Userland>,
    program: String,
    valued: String,
    short: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Form {
    from: String,
    to: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hint {
    on: Vec<Userland>,
    when: String,
    say: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Fitted {
    /// `None` if it runs as it was written.
    pub script: Option<String>,
    pub hints: Vec<String>,
}

impl Platform {
    pub fn fit(&self, source: &str) -> Result<Fitted> {
        if self.userland == Userland::Gnu {
            return Ok(Fitted::default());
        }
        let table: Table = text::built_in(include_str!("commands.toml"))?;
        Ok(table.fit(source, |program| match self.userland_of(program) {
            found if !self.has_powershell() => found.or(Some(self.userland)),
            Some(_) if !(cfg!(windows) && table.windows_built_ins.iter().any(|it| it == program)) => None,
            _ => Some(Userland::Powershell),
        }))
    }
}

impl Table {
    fn fit(&self, source: &str, userland_of: impl Fn(&str) -> Option<Userland>) -> Fitted {
        let (mut edits, mut hints) = (Vec::new(), Vec::new());
        for words in script::placed_words(source) {
            let Some((program, userland)) = words[0].value.as_deref().and_then(|it| Some((it, userland_of(it)?)))
            else {
                continue;
            };
            let is_whole = source[words[0].place.start..words[words.len() - 1].place.end] == *source.trim();
            if is_whole
                && userland == Userland::Powershell
                && let Some(script) = self.forms.iter().find_map(|form| form.filled(&words, source))
            {
                return Fitted { script: Some(script), hints };
            }
            let flags = self.flags.iter().filter(|it| it.program == program && it.on.contains(&userland));
            edits.extend(flags.flat_map(|flags| flags.shortened(&words[1..], source)));
            let fitting = self.hints.iter().filter(|hint| hint.on.contains(&userland) && hint.fits(&words, source));
            hints.extend(fitting.map(|hint| hint.say.clone()).filter(|it| !hints.contains(it)).collect::<Vec<_>>());
        }
        edits.sort_by_key(|(place, _)| std::cmp::Reverse(place.start));
        let mut script = source.to_owned();
        edits.into_iter().for_each(|(place, short)| script.replace_range(place, &short));
        Fitted { script: (script != source).then_some(script), hints }
    }
}

impl Flags {
    /// Only before the first operand, since after it some programs take a flag for a file.
    fn shortened(&self, words: &[Placed], source: &str) -> Vec<(std::ops::Range<usize>, String)> {
        let (mut edits, mut words) = (Vec::new(), words.iter());
        while let Some(Placed { place, .. }) = words.next() {
            let written = &source[place.clone()];
            let (name, value) = written.split_once('=').map_or((written, None), |(name, value)| (name, Some(value)));
            let short = match self.short.get(name) {
                Some(short) => short,
                None if written.starts_with('-') && !written.starts_with("--") && written.len() > 1 => written,
                None => break,
            };
            let takes_value = short.find(|c| self.valued.contains(c)) == Some(short.len() - 1);
            match value {
                _ if short == written => {}
                None => edits.push((place.clone(), short.into())),
                // On its own, the value must still be one word.
                Some(value)
                    if takes_value
                        && shlex::split(value).is_some_and(|it| it.len() == 1)
                        && !value.contains(['$', '*', '?', '[', '{', '~', '`']) =>
                {
                    edits.push((place.start..place.end - value.len(), format!("{short} ")));
                    continue;
                }
                Some(_) => break,
            }
            takes_value.then(|| words.next());
        }
        edits
    }
}

impl Form {
    fn filled(&self, words: &[Placed], source: &str) -> Option<String> {
        let pattern: Vec<&str> = self.from.split(' ').collect();
        let mut values = Vec::new();
        for (wanted, word) in pattern.iter().zip(words) {
            let value = word.value.as_deref().filter(|_| !source[word.place.clone()].contains(['\\', '~']))?;
            match *wanted {
                "NUMBER" if value.bytes().all(|byte| byte.is_ascii_digit()) => {
                    values.push(value.parse::<u32>().ok()?.to_string())
                }
                "NAME" if !value.starts_with('-') && !value.is_empty() => values.push(quoted(value)),
                _ if *wanted == value && !["NUMBER", "NAME"].contains(wanted) => {}
                _ => return None,
            }
        }
        let mut parts = self.to.split('%');
        let start = parts.next().filter(|_| pattern.len() == words.len())?.to_owned();
        parts.try_fold(start, |script, part| {
            let (number, rest) = part.split_at_checked(1)?;
            Some(script + values.get(number.parse::<usize>().ok()?.checked_sub(1)?)? + rest)
        })
    }
}

/// PowerShell ends a string at a curly quote too.
pub fn quoted(text: &str) -> String {
    let is_quote = |c: char| matches!(c, '\'' | '\u{2018}'..='\u{201b}');
    format!("'{}'", text.chars().flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(is_quote(c)))).collect::<String>())
}

impl Hint {
    fn fits(&self, words: &[Placed], source: &str) -> bool {
        let (program, flag) = self.when.split_once(' ').unwrap_or((&self.when, ""));
        let has_flag = |word: &Placed| {
            let word = &source[word.place.clone()];
            // In `find -print`, the letters are not flags of their own.
            let is_cluster =
                flag.len() == 2 && word.starts_with('-') && word[1..].bytes().all(|it| it.is_ascii_alphabetic());
            word.split('=').next() == Some(flag) || (is_cluster && word.contains(&flag[1..]))
        };
        words[0].value.as_deref() == Some(program) && (flag.is_empty() || words[1..].iter().any(has_flag))
    }
}

/// As if every program came from `userland`.
#[cfg(any(test, fuzzing))]
pub fn fit_as(userland: Userland, source: &str) -> Fitted {
    static TABLE: std::sync::LazyLock<Result<Table>> =
        std::sync::LazyLock::new(|| text::built_in(include_str!("commands.toml")));
    TABLE.as_ref().map(|table| table.fit(source, |_| Some(userland))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::{fit_as as fit, *};

    #[test]
    fn only_what_surely_means_the_same_is_changed() {
        let cases = [
            (Userland::Busybox, "ls | head --lines=2; wc --lines 'a b'", Some("ls | head -n 2; wc -l 'a b'")),
            (Userland::Busybox, "echo $(grep -i --count é a)", Some("echo $(grep -i -c é a)")),
            (Userland::Busybox, "grep -e --count a", None),
            (Userland::Busybox, "grep --regexp --count a", Some("grep -e --count a")),
            (Userland::Busybox, "grep --regexp=$a b; rm -- --force; rm a --force; echo rm --force", None),
            (Userland::Busybox, "rm() { :; }; rm --force a", None),
            (Userland::Gnu, "rm --force a", None),
            (Userland::Bsd, "mkdir --parents a", Some("mkdir -p a")),
            (
                Userland::Powershell,
                "head -n 2 \"it's %1\"",
                Some("Get-Content -LiteralPath 'it''s %1' -TotalCount 2 -ErrorAction Stop"),
            ),
            (Userland::Powershell, "head -n 2 *.txt", None),
            (Userland::Powershell, "head -n 2 a > b", None),
            (Userland::Powershell, "tail -n +2 a", None),
        ];
        for (userland, source, expected) in cases {
            assert_eq!(fit(userland, source).script.as_deref(), expected, "{source}");
        }
    }

    #[test]
    fn a_hint_goes_only_with_its_flag() {
        assert!(
            fit(Userland::Busybox, "grep -oP 'a' b | grep -P c").hints == fit(Userland::Busybox, "grep -P a").hints
        );
        assert_eq!(fit(Userland::Busybox, "grep -P a").hints.len(), 1);
        assert_eq!(fit(Userland::Busybox, "grep -o P b"), Fitted::default());
    }
}
