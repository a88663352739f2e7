//! Turns a page or a document into readable text.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::error::{Error, Result};
use crate::text;

/// Wide enough that a paragraph stays on one line.
const WIDTH: usize = 2000;
/// How far in a page may declare its charset.
const DECLARATION_BYTES: usize = 2048;
const TEXTUAL: [&str; 6] = ["text/", "json", "xml", "javascript", "yaml", "toml"];

/// `content_type` is the header's value, and may be empty.
pub fn readable(bytes: &[u8], content_type: &str) -> Result<String> {
    let content_type = content_type.to_ascii_lowercase();
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]).to_ascii_lowercase();
    let is_unnamed = kind.is_empty() || kind == "application/octet-stream";
    let is_html =
        kind.contains("html") || (is_unnamed && (start.contains("<html") || start.contains("<!doctype html")));
    // A declaration that could be read as ASCII cannot be UTF-16's.
    let declared = || charset(&start).filter(|_| is_html).map(Encoding::output_encoding);
    let guessed = || if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (decoded, ..) = charset(&content_type).or_else(declared).unwrap_or_else(guessed).decode(bytes);
    if !(is_unnamed || TEXTUAL.iter().any(|part| kind.contains(part)))
        || decoded.contains('\0')
        || start.starts_with("%pdf-")
    {
        return Err(Error::new(format!(
            "it is not text ({})",
            text::summary(if is_unnamed { "binary" } else { kind }, 80)
        ))
        .hint("Use a command on it instead."));
    }
    if !is_html {
        return Ok(decoded.replace("\r\n", "\n"));
    }
    let layout = html2text::config::plain().raw_mode(true).no_link_wrapping().allow_width_overflow();
    let text = layout.string_from_read(decoded.as_bytes(), WIDTH);
    text.map_err(|cause| Error::new(format!("its HTML cannot be laid out: {cause}")))
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let value = text.split_once("charset")?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label(value.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_charset_comes_from_a_mark_then_the_header_then_the_page() {
        let cases: [(&[u8], &str, &str); 5] = [
            (b"\xFF\xFE\xE9\0", "text/plain; charset=koi8-r", "é"),
            (b"<meta charset=utf-8>\xC4\xC1", "text/html; Charset=\"KOI8-R\"", "да"),
            (b"<html><meta charset='shift_jis'><p>\x93\xfa\x96\x7b", "", "日本"),
            (b"caf\xE9\r\n", "", "café"),
            (b"<script>hidden()</script><style>p{}</style><p>a &amp; b", "text/html", "a & b"),
        ];
        for (bytes, content_type, expected) in cases {
            assert_eq!(readable(bytes, content_type).unwrap().trim(), expected);
        }
        assert!(readable(b"%PDF-1.7", "").is_err() && readable(b"abc", "image/png").is_err());
    }
}
