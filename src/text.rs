//! Text from outside: decoding it, cutting it and showing it safely.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Context, Error, Result, if_exists};
use crate::os;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// UTF-8, or any other encoding that agrees with ASCII.
    Plain,
    Utf8Bom,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// Reads the byte-order mark and returns what follows it.
    pub fn detect(bytes: &[u8]) -> (Self, &[u8]) {
        match bytes {
            [0xEF, 0xBB, 0xBF, rest @ ..] => (Self::Utf8Bom, rest),
            [0xFF, 0xFE, rest @ ..] => (Self::Utf16Le, rest),
            [0xFE, 0xFF, rest @ ..] => (Self::Utf16Be, rest),
            _ => (Self::Plain, bytes),
        }
    }

    /// UTF-16 becomes UTF-8, or `None` if it is broken. Other bytes pass unchanged.
    pub fn to_utf8(self, body: &[u8]) -> Option<Cow<'_, [u8]>> {
        let Some(characters) = self.wide_characters(body) else { return Some(Cow::Borrowed(body)) };
        Some(Cow::Owned(characters.collect::<Option<String>>()?.into_bytes()))
    }

    /// `None` unless this is UTF-16. Each part that is broken is `None` too.
    fn wide_characters(self, body: &[u8]) -> Option<impl Iterator<Item = Option<char>>> {
        let unit = match self {
            Self::Plain | Self::Utf8Bom => return None,
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
        };
        let (pairs, odd) = body.as_chunks::<2>();
        Some(char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).chain(odd.iter().map(|_| None)))
    }

    /// The inverse of `detect` and `to_utf8`.
    pub fn encode(self, utf8: &[u8]) -> Vec<u8> {
        let wide = |unit: fn(u16) -> [u8; 2]| {
            let text = String::from_utf8_lossy(utf8);
            std::iter::once(0xFEFF).chain(text.encode_utf16()).flat_map(unit).collect()
        };
        match self {
            Self::Plain => utf8.to_vec(),
            Self::Utf8Bom => [b"\xEF\xBB\xBF", utf8].concat(),
            Self::Utf16Le => wide(u16::to_le_bytes),
            Self::Utf16Be => wide(u16::to_be_bytes),
        }
    }
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and makes every line end a plain newline.
pub fn decode(bytes: &[u8]) -> Result<String> {
    // With only carriage returns, a comment on the first line would swallow the whole file.
    decode_verbatim(bytes).map(|text| text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n"))
}

/// Like `decode`, without blank lines at either end. Mixed line ends are kept, since in a diff they are the point.
pub fn decode_piped(bytes: &[u8]) -> Result<String> {
    let text = decode_verbatim(bytes)?;
    let text = without_blank_edges(&text);
    let all_crlf = text.matches("\r\n").count() == text.matches('\n').count();
    Ok(if all_crlf { text.replace("\r\n", "\n") } else { text.into() })
}

/// From the first line that holds anything to the last, without that one's line end.
pub fn without_blank_edges(text: &str) -> &str {
    let (first, last) = (text.len() - text.trim_start().len(), text.trim_end().len());
    let start = text[..first].rfind('\n').map_or(0, |end| end + 1);
    let end = text[last..].find(['\r', '\n']).map_or(text.len(), |end| last + end);
    if first < last { &text[start..end] } else { "" }
}

fn decode_verbatim(bytes: &[u8]) -> Result<String> {
    let refuse = |what: String| Error::new(what).hint("Save it as UTF-8.");
    if matches!(bytes, [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..]) {
        return Err(refuse("it is UTF-32".into()));
    }
    let (encoding, body) = Encoding::detect(bytes);
    let utf8 = encoding.to_utf8(body).ok_or_else(|| refuse("it is not valid UTF-16".into()))?;
    let line_at = |offset: usize| memchr::memchr_iter(b'\n', &utf8[..offset]).count() + 1;
    if let Some(offset) = memchr::memchr(0, &utf8) {
        let line = line_at(offset);
        return Err(refuse(format!(
            "line {line} holds a NUL byte, so it is not text, or is UTF-16 with no byte-order mark"
        )));
    }
    match std::str::from_utf8(&utf8) {
        Ok(text) => Ok(text.to_owned()),
        Err(cause) => Err(refuse(format!("line {} is not valid UTF-8", line_at(cause.valid_up_to())))),
    }
}

/// Like `decode`, for prose where a few odd bytes do no harm.
pub fn decode_lossy(bytes: &[u8]) -> String {
    let (encoding, body) = Encoding::detect(bytes);
    match encoding.wide_characters(body) {
        Some(characters) => characters.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect(),
        None => String::from_utf8_lossy(body).into_owned(),
    }
}

/// Opens a regular file. A FIFO or device is refused without waiting on it.
pub fn open(path: &Path) -> Result<Option<File>> {
    let Some(file) = if_exists(os::open_without_waiting(path)).at("read", path)? else { return Ok(None) };
    let metadata = file.metadata().at("read", path)?;
    if !metadata.is_file() {
        let what = if metadata.is_dir() { "a folder" } else { "not a regular file" };
        return Err(Error::new(format!("cannot read {}: it is {what}", path.display())));
    }
    Ok(Some(file))
}

pub fn open_existing(path: &Path) -> Result<File> {
    open(path)?.ok_or_else(|| Error::new(format!("{} is missing", path.display())))
}

/// Reads at most `limit` bytes of a regular file.
pub fn read_start(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(file) = open(path)? else { return Ok(None) };
    let mut bytes = Vec::with_capacity(file.metadata().at("read", path)?.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes).at("read", path)?;
    Ok(Some(bytes))
}

/// Reads the text of a file that the user named, which may be a pipe.
pub fn read_named(path: &Path, limit: u64) -> Result<String> {
    let too_large = || Error::new(format!("{} is larger than {}", path.display(), size(limit)));
    read_within(path, limit)?.ok_or_else(|| too_large().hint("Name another file."))
}

/// The same, where the limit is the one on settings.
pub fn read_named_settings(path: &Path, limit: u64) -> Result<String> {
    read_within(path, limit)?.ok_or_else(|| over_limit(path.display(), limit, "limits.config_bytes"))
}

fn read_within(path: &Path, limit: u64) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes)).at("read", path)?;
    (bytes.len() as u64 <= limit).then(|| decode(&bytes).at("read", path)).transpose()
}

/// Reads a whole file, refusing one that is over the limit that `setting` names.
pub fn read_limited(path: &Path, limit: u64, setting: &str) -> Result<Option<Vec<u8>>> {
    match read_start(path, limit.saturating_add(1))? {
        Some(bytes) if bytes.len() as u64 > limit => Err(over_limit(path.display(), limit, setting)),
        other => Ok(other),
    }
}

/// Reads a settings file that a person may have typed.
pub fn read_settings(path: &Path, limit: u64) -> Result<Option<String>> {
    read_limited(path, limit, "limits.config_bytes")?.map(|bytes| decode(&bytes).at("read", path)).transpose()
}

/// Parses one of the TOML files that are compiled into the binary.
pub fn built_in<T: serde::de::DeserializeOwned>(source: &str) -> Result<T> {
    toml::from_str(source).map_err(|cause| Error::new(format!("a built-in file is invalid: {cause}")))
}

pub fn over_limit(what: impl std::fmt::Display, limit: u64, setting: &str) -> Error {
    Error::new(format!("{what} is larger than {}", size(limit))).hint(format!("Make it smaller, or raise `{setting}`."))
}

pub fn steers_a_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Shows control characters and invisible marks as escapes, so that they cannot steer a terminal.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_a_terminal) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        let _ = match c {
            '\r' => shown.write_str("\\r"),
            c if steers_a_terminal(c) && c.is_ascii() => write!(shown, "\\x{:02x}", u32::from(c)),
            c if steers_a_terminal(c) => write!(shown, "{}", c.escape_unicode()),
            c => shown.write_char(c),
        };
    }
    Cow::Owned(shown)
}

/// Counts each long run of blanks in place of showing it, since it could push part of a command out of sight.
pub fn shorten_blanks(text: &str) -> String {
    const MOST_BLANKS: usize = 24;
    let characters: Vec<char> = text.chars().collect();
    let runs = characters.chunk_by(|a, b| a.is_whitespace() == b.is_whitespace());
    runs.map(|run| match run[0].is_whitespace() && run.len() > MOST_BLANKS {
        true => format!(" [{} blanks]{}", run.len(), if run.contains(&'\n') { "\n" } else { " " }),
        false => run.iter().collect(),
    })
    .collect()
}

/// The key that someone would press for a typographic dash, quote or space.
pub fn typewritten(c: char) -> char {
    match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        c if c.is_whitespace() && !c.is_ascii() => ' ',
        c => c,
    }
}

/// The first `limit` bytes or fewer, never splitting a character.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// One line of at most `limit` bytes, with an ellipsis if something was cut.
pub fn summary(text: &str, limit: usize) -> String {
    let line = head(text, limit.saturating_mul(4)).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= limit { line } else { format!("{}…", head(&line, limit)) }
}

/// The last line of a failed program's errors, which usually gives the cause.
pub fn last_words(errors: &[u8]) -> String {
    summary(String::from_utf8_lossy(errors).trim_end().lines().next_back().unwrap_or("it said nothing"), 300)
}

/// "1 session", "2 sessions".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match (number.try_into().unwrap_or(u64::MAX), noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (number, Some(stem)) => format!("{number} {stem}ries"),
        (number, None) => format!("{number} {noun}s"),
    }
}

/// A unified diff without file names. If a short one is slow to find, a longer one is given.
pub fn difference(before: &str, now: &str) -> String {
    let lines = similar::TextDiff::configure().timeout(std::time::Duration::from_millis(500)).diff_lines(before, now);
    lines.unified_diff().missing_newline_hint(false).to_string()
}

pub fn size(bytes: u64) -> String {
    let mut amount = bytes as f64;
    let mut unit = "bytes";
    for next in ["KiB", "MiB", "GiB", "TiB"] {
        if amount >= 1024.0 {
            (amount, unit) = (amount / 1024.0, next);
        }
    }
    format!("{} {unit}", format!("{amount:.1}").trim_end_matches(".0"))
}

/// The known word that `word` was most likely meant to be.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = head(word, 200).to_lowercase();
    let likeness =
        |other: &str| strsim::jaro_winkler(&word, other) + strsim::normalized_damerau_levenshtein(&word, other);
    let scored = known.into_iter().map(|other| (likeness(other), other));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 > 1.0).map(|best| best.1)
}

/// Decodes a byte stream whose chunks may end inside a character.
#[derive(Default)]
pub struct Utf8Stream {
    unfinished: Vec<u8>,
}

impl Utf8Stream {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.unfinished.extend_from_slice(bytes);
        let last = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_continue = std::str::from_utf8(last).is_err_and(|cause| cause.error_len().is_none());
        let whole = self.unfinished.len() - if may_continue { last.len() } else { 0 };
        let text = String::from_utf8_lossy(&self.unfinished[..whole]).into_owned();
        self.unfinished.drain(..whole);
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escapes_are_shown_and_not_obeyed() {
        assert_eq!(inert("a\x1b[2J\rb\u{202e}\u{9b}\n\té"), "a\\x1b[2J\\rb\\u{202e}\\u{9b}\n\té");
    }

    #[test]
    fn a_bad_byte_is_reported_with_its_line() {
        assert_eq!(decode(b"a\ncaf\xE9").unwrap_err().message(), "line 2 is not valid UTF-8");
    }

    #[test]
    fn line_ends_become_newlines() {
        assert_eq!([b"# a\rb\r", b"# a\nb\n"].map(|saved| decode(saved).unwrap()), ["# a\nb\n"; 2]);
        assert_eq!(decode(b"a\r\nb\rc\n").unwrap(), "a\nb\rc\n");
    }

    #[test]
    fn sizes_read_naturally() {
        assert_eq!([size(0), size(1536), size(16 << 20)], ["0 bytes", "1.5 KiB", "16 MiB"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_encoding_round_trips(text in "[a-z]\\PC*") {
            for encoding in [Encoding::Plain, Encoding::Utf8Bom, Encoding::Utf16Le, Encoding::Utf16Be] {
                prop_assert_eq!(&decode(&encoding.encode(text.as_bytes())).unwrap(), &text);
            }
        }

        #[test]
        fn blank_lines_around_a_text_are_dropped(
            before in "([ \t]?\r?\n){0,3}", text in "( ?é(\n[ a]?){0,3}é ?)?", after in "(\r?\n[ \t]?){0,3}",
        ) {
            prop_assert_eq!(decode_piped(format!("{before}{text}{after}").as_bytes()).unwrap(), text);
        }

        #[test]
        fn chunking_does_not_change_a_stream(text in "\\PC*", step in 1usize..5) {
            let mut stream = Utf8Stream::default();
            prop_assert_eq!(text.as_bytes().chunks(step).map(|chunk| stream.push(chunk)).collect::<String>(), text);
        }
    }
}
