//! Notices where the grammar reads a script otherwise than bash does. It reports no error then, and may hide a command.

use tree_sitter::Node;

use super::script::{is_quoted, text};

/// Unless quoted, each of these ends a word.
const BREAKS: [char; 10] = [' ', '\t', '\n', ';', '&', '|', '<', '>', '(', ')'];

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Commands,
    /// `[` is an ordinary command to bash, but an expression to the grammar.
    Brackets,
    /// Nothing ends a word here, and single quotes may not quote.
    Expression,
}

pub fn is_misread(root: Node<'_>, source: &str) -> bool {
    let mut ahead = vec![(root, Place::Commands)];
    while let Some((node, outer)) = ahead.pop() {
        let raw = text(node, source);
        let place = match node.kind() {
            "heredoc_body" if is_quoted(node, source) => continue,
            "test_command" if !raw.starts_with("[[") => Place::Brackets,
            "compound_statement" if raw.starts_with("((") => Place::Expression,
            "command_substitution" | "process_substitution" | "do_group" | "compound_statement" => Place::Commands,
            "test_command"
            | "expansion"
            | "arithmetic_expansion"
            | "subscript"
            | "c_style_for_statement"
            | "string" => Place::Expression,
            _ => outer,
        };
        let children: Vec<Node<'_>> = node.children(&mut node.walk()).collect();
        if skips_text(node, &children, place, source) || !is_as_bash_reads_it(node, &children, place, source) {
            return true;
        }
        ahead.extend(children.into_iter().map(|child| (child, place)));
    }
    false
}

/// Whether something between its children matters to bash. The grammar takes much for white space.
fn skips_text(node: Node<'_>, children: &[Node<'_>], place: Place, source: &str) -> bool {
    let kind = node.kind();
    if children.is_empty() && !matches!(kind, "program" | "heredoc_body") {
        return false;
    }
    let whole = if kind == "program" { 0..source.len() } else { node.byte_range() };
    let (mut done, mut only_assigned) = (whole.start, kind == "command");
    children.iter().map(Some).chain([None]).any(|next| {
        let gap = source.get(done..next.map_or(whole.end, Node::start_byte)).unwrap_or_default();
        let blanks = match kind {
            _ if place == Place::Expression || only_assigned => " \t\n",
            "simple_expansion" | "concatenation" | "variable_assignment" | "command_name" => "",
            "command" | "declaration_command" | "unset_command" | "negated_command" => " \t",
            "redirected_statement" | "file_redirect" | "herestring_redirect" => " \t",
            _ if place == Place::Brackets => " \t",
            _ => " \t\n",
        };
        done = next.map_or(whole.end, Node::end_byte);
        only_assigned &= next.is_some_and(|next| next.kind() == "variable_assignment");
        match kind {
            "heredoc_body" => hides_a_command(gap),
            // In `python3 - <<E` the dash is lost, which is harmless if it is the last word.
            "redirected_statement" if gap == " - " => children.iter().any(|child| holds_words(*child)),
            "for_statement" => gap.replace("\\ ", "").contains(|c| !blanks.contains(c)),
            _ => gap.contains(|c| !blanks.contains(c)),
        }
    })
}

fn is_as_bash_reads_it(node: Node<'_>, children: &[Node<'_>], place: Place, source: &str) -> bool {
    let raw = text(node, source);
    match node.kind() {
        "word" | "regex" | "extglob_pattern" => {
            let bare = without_escapes(raw);
            let starts_a_process = bare.contains("<(") || bare.contains(">(");
            let goes_too_far = if place == Place::Expression { starts_a_process } else { bare.contains(BREAKS) };
            !goes_too_far && !hides_a_command(raw) && !bare.contains(['\'', '"'])
        }
        "string_content" | "heredoc_content" => !hides_a_command(raw),
        "raw_string" | "ansi_c_string" if place == Place::Expression && (raw.contains('`') || raw.contains("$(")) => {
            false
        }
        "ansi_c_string" => without_escapes(raw).split('\'').skip(2).eq([""]),
        // In `"$ $(a)"` the grammar sees `$$`.
        "simple_expansion" => !raw.ends_with('$') || raw.trim_start() == "$$",
        "array" => source.get(node.end_byte()..).is_some_and(|rest| rest.is_empty() || rest.starts_with(BREAKS)),
        "comment" => {
            let before = source.get(..node.start_byte()).unwrap_or_default();
            let starts_a_word = before.is_empty() || before.ends_with([' ', '\t', '\n', ';', '&', '|', '(']);
            place == Place::Commands && starts_a_word && !before.ends_with("\\ ")
        }
        // Bash finds the closing backquote and takes out a layer of escapes before it parses what is inside.
        "command_substitution" if raw.ends_with('`') => {
            raw.matches('`').count() == 2 && !["\\$", "\\\\", "\\\""].iter().any(|escape| raw.contains(escape))
        }
        "heredoc_redirect" => {
            let hides_words = children.iter().any(|child| holds_words(*child));
            !hides_words && ends_where_bash_ends_it(children, source).unwrap_or(false)
        }
        "redirected_statement" => ends_in_a_command(node) || !children.iter().any(|child| holds_words(*child)),
        _ => node.is_named() || place != Place::Brackets || !raw.contains(BREAKS),
    }
}

/// Words after a redirection belong to the command, and the grammar leaves them in the redirection.
fn holds_words(redirect: Node<'_>) -> bool {
    match redirect.kind() {
        "file_redirect" => redirect.children_by_field_name("destination", &mut redirect.walk()).count() > 1,
        kind => kind == "heredoc_redirect" && redirect.child_by_field_name("argument").is_some(),
    }
}

fn ends_in_a_command(statement: Node<'_>) -> bool {
    let passes_on = |node: &Node<'_>| matches!(node.kind(), "list" | "pipeline" | "negated_command");
    let mut inward =
        std::iter::successors(statement.named_child(0), |node| node.named_children(&mut node.walk()).last());
    inward.find(|node| !passes_on(node)).is_some_and(|node| node.kind() == "command")
}

/// Bash ends a here-document only at a line that is exactly its delimiter.
fn ends_where_bash_ends_it(parts: &[Node<'_>], source: &str) -> Option<bool> {
    let part = |kind: &str| parts.iter().find(|part| part.kind() == kind);
    let (start, body, end) = (part("heredoc_start")?, part("heredoc_body")?, part("heredoc_end")?);
    let (written, after) = (text(*start, source), source.get(start.end_byte()..)?);
    let [delimiter] = <[String; 1]>::try_from(shlex::split(written)?).ok()?;
    let is_plain = !written.contains(BREAKS) && !written.contains(['$', '`']) && after.starts_with([' ', '\t', '\n']);
    let first = start.end_byte() + after.find('\n')? + 1;
    let starts_there = source.get(first..body.start_byte())?.trim().is_empty();
    let indent: &[char] = if part("<<-").is_some() { &['\t'] } else { &[] };
    let mut next = first;
    source[first..].split('\n').find(|line| {
        next += line.len() + 1;
        line.trim_start_matches(indent) == delimiter
    })?;
    Some(is_plain && starts_there && next - 1 == end.end_byte())
}

fn without_escapes(raw: &str) -> String {
    let mut rest = raw.chars();
    std::iter::from_fn(|| rest.next().map(|c| if c == '\\' { rest.next().map_or(c, |_| '_') } else { c })).collect()
}

fn hides_a_command(raw: &str) -> bool {
    let bare = without_escapes(raw);
    bare.contains('`') || bare.contains("$(")
}
