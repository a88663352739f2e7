//! A text file's content, changed without disturbing its encoding or its line ends.

use std::borrow::Cow;

use memchr::memmem;

use super::Failure;
use super::patch::format::{Hunk, Mark};
use super::patch::hunks;
use crate::text::Encoding;

pub struct Document<'a> {
    encoding: Encoding,
    /// UTF-8, or the untouched bytes of an older encoding.
    body: Cow<'a, [u8]>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Mismatch {
    NotUtf8,
    Empty,
    Found(usize),
}

impl<'a> Document<'a> {
    /// `None` for what is not text.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (encoding, body) = Encoding::detect(bytes);
        let body = encoding.to_utf8(body)?;
        (!body.contains(&0)).then_some(Self { encoding, body })
    }

    /// What a model sees, and whether any byte had to be replaced.
    pub fn text(&self) -> (String, bool) {
        let text = String::from_utf8_lossy(&self.body);
        (text.replace("\r\n", "\n"), matches!(text, Cow::Owned(_)))
    }

    pub fn replaced_by(&self, content: &str) -> Result<Vec<u8>, Mismatch> {
        self.check_fits(content)?;
        let content = content.strip_prefix('\u{feff}').filter(|_| self.encoding != Encoding::Plain).unwrap_or(content);
        Ok(self.encoding.encode(self.with_own_line_ends(content).as_bytes()))
    }

    pub fn followed_by(&self, content: &str) -> Result<Vec<u8>, Mismatch> {
        self.check_fits(content)?;
        Ok(self.encoding.encode(&[&self.body, self.with_own_line_ends(content).as_bytes()].concat()))
    }

    fn with_own_line_ends(&self, content: &str) -> String {
        let mostly_crlf =
            memmem::find_iter(&self.body, "\r\n").count() * 2 > memchr::memchr_iter(b'\n', &self.body).count();
        if mostly_crlf { with_line_ends(content, true) } else { content.to_owned() }
    }

    /// Matches whatever the line ends are. Bytes outside the matches stay as they were.
    pub fn edited(&self, old: &str, new: &str, replace_all: bool) -> Result<Vec<u8>, Mismatch> {
        if old.is_empty() {
            return Err(Mismatch::Empty);
        }
        self.check_fits(new)?;
        let old = with_line_ends(old, false);
        let (plain, dropped) = without_carriage_returns(&self.body);
        let starts: Vec<usize> = memmem::find_iter(&plain, &old).collect();
        let overlaps =
            || starts.first().is_some_and(|first| memmem::find(&plain[first + 1..], old.as_bytes()).is_some());
        if starts.is_empty() || (!replace_all && overlaps()) {
            return Err(Mismatch::Found(if starts.len() == 1 { 2 } else { starts.len() }));
        }

        let in_body = |offset: usize| offset + dropped.partition_point(|&line_end| line_end < offset);
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', &plain).collect();
        let forms = [false, true].map(|crlf| with_line_ends(new, crlf));
        let (mut edited, mut copied) = (Vec::with_capacity(self.body.len() + new.len()), 0);
        for start in starts {
            let nearest = line_ends.get(line_ends.partition_point(|&end| end < start)).or(line_ends.last());
            let crlf = nearest.is_some_and(|end| dropped.binary_search(end).is_ok());
            edited.extend_from_slice(&self.body[copied..in_body(start)]);
            edited.extend_from_slice(forms[usize::from(crlf)].as_bytes());
            copied = in_body(start + old.len());
        }
        edited.extend_from_slice(&self.body[copied..]);
        Ok(self.encoding.encode(&edited))
    }

    pub fn patched(&self, hunks: &[Hunk<'_>]) -> Result<Vec<u8>, Failure> {
        let added = hunks.iter().flat_map(|hunk| &hunk.lines).filter(|(mark, _)| *mark == Mark::Add);
        self.check_fits(&added.map(|(_, text)| *text).collect::<String>())?;
        Ok(self.encoding.encode(&hunks::apply(&self.body, hunks)?))
    }

    /// In a file of unknown encoding, only ASCII is sure to mean what it should.
    fn check_fits(&self, addition: &str) -> Result<(), Mismatch> {
        if addition.is_ascii() || str::from_utf8(&self.body).is_ok() { Ok(()) } else { Err(Mismatch::NotUtf8) }
    }
}

fn with_line_ends(text: &str, crlf: bool) -> String {
    let plain = text.replace("\r\n", "\n");
    if crlf { plain.replace('\n', "\r\n") } else { plain }
}

/// Also returns the new offset of each newline that lost its carriage return.
fn without_carriage_returns(body: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let (mut plain, mut dropped, mut copied) = (Vec::with_capacity(body.len()), Vec::new(), 0);
    for at in memmem::find_iter(body, "\r\n") {
        plain.extend_from_slice(&body[copied..at]);
        dropped.push(plain.len());
        copied = at + 1;
    }
    plain.extend_from_slice(&body[copied..]);
    (plain, dropped)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn edit(file: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Mismatch> {
        Document::parse(file).unwrap().edited(old, new, false)
    }

    #[test]
    fn line_ends_are_kept() {
        assert_eq!(edit(b"a\r\nb\r\n", "a\nb", "x\ny\nz").unwrap(), b"x\r\ny\r\nz\r\n");
        assert_eq!(edit(b"a\r\nb\nc\rd\r\n", "b", "1\n2").unwrap(), b"a\r\n1\n2\nc\rd\r\n");
        assert_eq!(edit(b"a\r\nb\r\n", "\nb\n", "\n").unwrap(), b"a\r\n");
    }

    #[test]
    fn encodings_are_kept() {
        assert_eq!(edit(b"\xEF\xBB\xBFa\n", "a", "$&").unwrap(), b"\xEF\xBB\xBF$&\n");
        assert_eq!(edit(b"caf\xE9\nb\n", "b", "c").unwrap(), b"caf\xE9\nc\n");
        assert_eq!(edit(b"caf\xE9\nb\n", "b", "é"), Err(Mismatch::NotUtf8));
        assert_eq!(edit(b"\xFF\xFEa\0\r\0\n\0", "a", "é").unwrap(), b"\xFF\xFE\xE9\0\r\0\n\0");
    }

    #[test]
    fn an_unclear_edit_changes_nothing() {
        assert_eq!(edit(b"a a", "", "b"), Err(Mismatch::Empty));
        assert_eq!(edit(b"a a", "b", "c"), Err(Mismatch::Found(0)));
        assert_eq!(edit(b"a a", "a", "c"), Err(Mismatch::Found(2)));
        assert_eq!(edit(b"aaa", "aa", "c"), Err(Mismatch::Found(2)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_edit_touches_only_its_match(before in "[ab\r\né]{0,12}", after in "[ab\r\né]{0,12}", wide: bool) {
            let encoding = if wide { Encoding::Utf16Be } else { Encoding::Plain };
            let file = |middle: &str| encoding.encode(format!("{before}{middle}{after}").as_bytes());
            prop_assert_eq!(edit(&file("OLD"), "OLD", "new").unwrap(), file("new"));
        }
    }
}
