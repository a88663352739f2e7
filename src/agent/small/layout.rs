//! Tells from a data file's first lines how it is laid out.

/// Its columns or keys, each with the sort of value that it holds.
pub fn fields<'a>(format: &str, lines: &'a str) -> Vec<(&'a str, &'static str)> {
    match format {
        "csv" | "tsv" => {
            let mut rows = lines.lines().map(|row| row.split([',', ';', '\t']));
            let (header, first) = (rows.next().into_iter().flatten(), rows.next().into_iter().flatten());
            // From the end, since it is mostly an early cell that has a comma in it.
            header.rev().zip(first.rev().chain(std::iter::repeat("")).map(sort_of)).collect()
        }
        "json" | "jsonl" => {
            let parts = lines.split("\":");
            let field = |(before, value): (&'a str, &str)| Some((before.rsplit_once('"')?.1, sort_of(value)));
            parts.clone().zip(parts.skip(1)).filter_map(field).collect()
        }
        _ => Vec::new(),
    }
}

fn sort_of(value: &str) -> &'static str {
    let value = value.trim_start();
    let is_date = value.trim_start_matches('"').get(4..5) == Some("-");
    match value.chars().next() {
        Some('[') => "list",
        Some('{') => "object",
        _ if value.starts_with("true") || value.starts_with("false") => "flag",
        Some('0'..='9' | '-') if !is_date => "number",
        _ => "text",
    }
}

pub fn of_json(lines: &str) -> &'static [&'static str] {
    match () {
        () if lines.starts_with("[{") => &["array"],
        () if lines.starts_with('[') => &["array of values"],
        () if lines.contains("[{") => &["array", "array in an object"],
        () => &["object"],
    }
}

pub fn has_semicolons(lines: &str) -> bool {
    lines.lines().next().is_some_and(|header| header.contains(';') && !header.contains(','))
}

/// The key of an object's first list of objects, if it is at the top and needs no quoting.
pub fn array_key(json: &str) -> Option<&str> {
    let (before, _) = json.strip_prefix('{')?.split_once("[{")?;
    let (others, key) = before.trim_end().strip_suffix("\":")?.rsplit_once('"')?;
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    (is_plain && others.matches('{').count() == others.matches('}').count()).then_some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_known_by_what_it_holds() {
        let table = fields("csv", "name,born,age\n\"Roy, Ann\",2001-05-04,25");
        assert_eq!(table, [("age", "number"), ("born", "text"), ("name", "text")]);
        assert_eq!(fields("json", r#"{"on": true, "at":[{"n": -1"#), [("on", "flag"), ("at", "list"), ("n", "number")]);
    }
}
