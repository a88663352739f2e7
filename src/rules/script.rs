//! Finds every command that a shell script can start, from a real parse of it.

use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

use super::misreading::is_misread;
use super::operands::splice;
use super::wrappers::{self, Inner};

/// How deep scripts may lie inside scripts.
const MAX_NESTING: usize = 16;
pub const UNPARSED: &str = "it cannot be parsed";
const MISREAD: &str = "a part of it cannot be parsed for certain";
/// The grammar takes these for a command's name where it does not expect them, as after `time`.
const RESERVED: [&str; 17] = [
    "!", "{", "}", "[[", "if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do", "done", "case",
    "function",
];

/// `None` is a word that is known only when the script runs. It may stand for any number of words.
pub type Word = Option<String>;

#[derive(Debug, Default)]
pub struct Script {
    /// Wrappers and what they wrap are both listed.
    pub commands: Vec<Command>,
    /// Why some part cannot be judged.
    pub opaque: Option<&'static str>,
    /// It redirects into a file or sets a variable, so its commands may do more than they seem to.
    pub has_effects: bool,
}

#[derive(Debug, Clone)]
pub struct Command {
    pub words: Vec<Word>,
    /// It does nothing but start commands that are listed too.
    pub transparent: bool,
}

impl Command {
    pub fn show(&self) -> String {
        let show = |word: &Word| {
            word.as_deref().map_or("…".into(), |word| shlex::try_quote(word).unwrap_or_default().into_owned())
        };
        self.words.iter().map(show).collect::<Vec<_>>().join(" ")
    }
}

impl Script {
    pub fn parse(source: &str) -> Self {
        let mut script = Self::default();
        script.add_source(source, 0);
        script
    }

    pub fn of_argv(argv: &[String]) -> Self {
        let mut script = Self::default();
        script.add_command(argv.iter().cloned().map(Some).collect(), Input::Inherited, 0);
        script
    }

    /// Adds what the same script was before it was adapted, so that a rule about either form holds.
    pub fn and(mut self, source: &str) -> Self {
        self.add_source(source, 0);
        self
    }

    fn give_up(&mut self, why: &'static str) {
        self.opaque.get_or_insert(why);
    }

    fn add_source(&mut self, source: &str, depth: usize) {
        let Some((joined, tree, is_faithful)) = prepared(source).filter(|_| depth <= MAX_NESTING) else {
            return self.give_up("it is nested too deeply");
        };
        if tree.root_node().has_error() {
            self.give_up(UNPARSED);
        } else if !is_faithful || is_misread(tree.root_node(), &joined) {
            self.give_up(MISREAD);
        }
        let mut ahead = vec![(tree.root_node(), Context::default())];
        while let Some((node, context)) = ahead.pop() {
            self.visit(node, context, &joined, depth);
            let children: Vec<Node<'_>> = node.named_children(&mut node.walk()).collect();
            for (position, child) in children.iter().enumerate().rev() {
                let redirects = node.kind() == "redirected_statement" && position == 0;
                // The grammar hangs a trailing redirection on a whole list or pipeline; it belongs to the last command.
                let passes_on =
                    matches!(node.kind(), "list" | "pipeline" | "negated_command") && position + 1 == children.len();
                let piped =
                    context.piped || (node.kind() == "pipeline" && position > 0) || node.kind() == "heredoc_redirect";
                let piped =
                    piped || node.kind() == "process_substitution" || (context.redirected.is_some() && !passes_on);
                ahead.push((
                    *child,
                    Context {
                        piped,
                        redirected: if redirects { Some(node) } else { context.redirected.filter(|_| passes_on) },
                    },
                ));
            }
        }
    }

    fn visit(&mut self, node: Node<'_>, context: Context<'_>, source: &str, depth: usize) {
        match node.kind() {
            "command" => self.visit_command(node, context, source, depth),
            "declaration_command" | "unset_command" => {
                self.has_effects = true;
                let words = node
                    .children(&mut node.walk())
                    .map(|word| literal(word, source).or(Some(text(word, source).into())))
                    .collect();
                self.commands.push(Command { words, transparent: false });
            }
            "variable_assignment" | "function_definition" => self.has_effects = true,
            "file_redirect" => {
                let target = node.child_by_field_name("destination").and_then(|target| literal(target, source));
                let harmless = target.is_some_and(|name| {
                    name == "/dev/null" || (text(node, source).contains(">&") && name.parse::<u8>().is_ok())
                });
                self.has_effects |= text(node, source).contains('>') && !harmless;
            }
            _ => {}
        }
    }

    fn visit_command(&mut self, node: Node<'_>, context: Context<'_>, source: &str, depth: usize) {
        let (mut words, mut input) = (Vec::new(), if context.piped { Input::Unknown } else { Input::Inherited });
        let outer = context
            .redirected
            .into_iter()
            .flat_map(|outer| outer.named_children(&mut outer.walk()).skip(1).collect::<Vec<_>>());
        let mut parts: Vec<Node<'_>> = node.named_children(&mut node.walk()).chain(outer).collect();
        parts.reverse();
        let mut last_end = None;
        while let Some(part) = parts.pop() {
            let children = || part.named_children(&mut part.walk()).collect::<Vec<_>>();
            match part.kind() {
                "variable_assignment" | "comment" => {}
                // In `git >log push`, the grammar takes `push` for a second target.
                "file_redirect" => {
                    if text(part, source).trim_start_matches('0').starts_with('<') {
                        input = Input::Unknown;
                    }
                    let targets: Vec<Node<'_>> = part.children_by_field_name("destination", &mut part.walk()).collect();
                    parts.extend(targets.into_iter().skip(1).rev());
                }
                "herestring_redirect" => {
                    input =
                        children().last().and_then(|word| literal(*word, source)).map_or(Input::Unknown, Input::Text)
                }
                "heredoc_redirect" => {
                    let body = children().into_iter().find(|child| child.kind() == "heredoc_body");
                    let fixed =
                        body.filter(|body| is_quoted(*body, source) || !text(*body, source).contains(['$', '`', '\\']));
                    input = fixed.map_or(Input::Unknown, |body| Input::Text(text(body, source).into()));
                    let more: Vec<Node<'_>> = part.children_by_field_name("argument", &mut part.walk()).collect();
                    parts.extend(more.into_iter().rev());
                }
                // Two nodes with no space between them are one word to bash.
                _ if last_end.replace(part.end_byte()) == Some(part.start_byte()) => {
                    let start: Option<Word> = words.pop();
                    words.push(start.flatten().zip(literal(part, source)).map(|(start, end)| start + &end));
                }
                _ => words.push(literal(part, source)),
            }
        }
        self.add_command(words, input, depth);
    }

    fn add_command(&mut self, words: Vec<Word>, input: Input, depth: usize) {
        match words.first() {
            None => return,
            Some(_) if depth > MAX_NESTING => return self.give_up("it is nested too deeply"),
            Some(None) => self.give_up("a command's name is only known when it runs"),
            Some(Some(name)) if RESERVED.contains(&name.as_str()) => self.give_up(MISREAD),
            Some(Some(_)) => {}
        }
        if words == [Some("exec".into())] && !matches!(input, Input::Inherited) {
            self.give_up("it changes what later commands read");
        }
        let (inner, transparent) = wrappers::unwrap(&words);
        let reads_typed_commands = matches!((inner.as_slice(), &input), ([Inner::StandardInput], Input::Inherited));
        self.commands.push(Command { words, transparent: transparent && !reads_typed_commands });
        for inner in inner {
            match (inner, &input) {
                (Inner::Command(words), _) => self.add_command(words, input.clone(), depth + 1),
                (Inner::Script(source), _) => self.add_source(&source, depth + 1),
                (Inner::StandardInput, Input::Text(source)) => self.add_source(source, depth + 1),
                // What is typed into it later is judged then.
                (Inner::StandardInput, Input::Inherited) => {}
                (Inner::StandardInput | Inner::Unknown, _) => {
                    self.give_up("it runs code that is only known when it runs")
                }
            }
        }
    }
}

fn syntax(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(source, None))
}

/// A word, and where it is written.
pub struct Placed {
    pub place: Range<usize>,
    pub value: Word,
}

/// The words of each simple command. Empty if the script is faulty, or may give a name a meaning of its own.
pub fn placed_words(source: &str) -> Vec<Vec<Placed>> {
    let is_plain = !source.contains("alias ") && !source.contains("PATH=") && !source.contains("\\\n");
    let Some(tree) = syntax(source).filter(|tree| is_plain && !tree.root_node().has_error()) else { return Vec::new() };
    let (mut ahead, mut commands) = (vec![tree.root_node()], Vec::new());
    while let Some(node) = ahead.pop() {
        let word = |word: Node<'_>| Placed { place: word.byte_range(), value: literal(word, source) };
        match (node.kind(), node.child_by_field_name("name")) {
            ("function_definition", _) => return Vec::new(),
            ("command", Some(name)) => {
                let arguments: Vec<_> = node.children_by_field_name("argument", &mut node.walk()).collect();
                commands.push([name].into_iter().chain(arguments).map(word).collect());
            }
            ("declaration_command", _) => commands.extend(
                node.child(0)
                    .map(|name| vec![Placed { place: name.byte_range(), value: Some(text(name, source).into()) }]),
            ),
            _ => {}
        }
        ahead.extend(node.named_children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev());
    }
    commands
}

#[derive(Clone, Copy, Default)]
struct Context<'a> {
    /// Its standard input may come from another command or a file.
    piped: bool,
    /// The statement whose redirections apply to it.
    redirected: Option<Node<'a>>,
}

#[derive(Clone)]
enum Input {
    Inherited,
    Text(String),
    Unknown,
}

/// Joins continued lines, as bash does even in the middle of a word, and writes `~/` for `$HOME/`.
/// Also says whether that left alone all that bash takes as it is.
fn prepared(source: &str) -> Option<(String, Tree, bool)> {
    // A shell drops these from what is typed into it.
    let source = source.replace('\0', "");
    let tree = syntax(&source)?;
    // Unless the script sets it, this is as good as known.
    let is_set = source.replace("\\\n", "").matches("HOME").count() > source.matches("$HOME").count();
    let changes = [("\\\n", ""), ("$HOME/", "~/")].into_iter().take(if is_set { 1 } else { 2 });
    let mut edits: Vec<(Range<usize>, String)> = changes
        .flat_map(|(old, new)| source.match_indices(old).map(move |(at, _)| (at..at + old.len(), new.into())))
        .collect();
    if edits.is_empty() {
        return Some((source, tree, true));
    }
    let kept = verbatim(&tree, &source);
    edits.retain(|(Range { start, .. }, _)| {
        let is_escaped = (start - source[..*start].trim_end_matches('\\').len()) % 2 == 1;
        let around = kept.get(kept.partition_point(|part| part.end <= *start));
        !is_escaped && !around.is_some_and(|part| part.contains(start))
    });
    edits.sort_by_key(|(place, _)| place.start);
    let joined = splice(&source, edits.into_iter());
    let tree = syntax(&joined)?;
    let still_kept = verbatim(&tree, &joined).into_iter().map(|part| joined.get(part));
    let is_faithful = still_kept.eq(kept.into_iter().map(|part| source.get(part)));
    Some((joined, tree, is_faithful))
}

/// Single quotes, comments and quoted here-documents, in order.
fn verbatim(tree: &Tree, source: &str) -> Vec<Range<usize>> {
    let (mut ahead, mut parts) = (vec![tree.root_node()], Vec::new());
    while let Some(node) = ahead.pop() {
        match node.kind() {
            "raw_string" | "ansi_c_string" | "comment" => parts.push(node.byte_range()),
            "heredoc_body" if is_quoted(node, source) => parts.push(node.byte_range()),
            _ => ahead.extend(node.named_children(&mut node.walk())),
        }
    }
    parts.reverse();
    parts
}

pub(super) fn text<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

pub(super) fn is_quoted(heredoc_body: Node<'_>, source: &str) -> bool {
    let mut earlier = std::iter::successors(heredoc_body.prev_sibling(), Node::prev_sibling);
    earlier
        .find(|node| node.kind() == "heredoc_start")
        .is_some_and(|start| text(start, source).contains(['\'', '"', '\\']))
}

/// The value of a word after quote removal, if nothing in it is expanded.
pub(super) fn literal(node: Node<'_>, source: &str) -> Word {
    let raw = text(node, source);
    let fixed = |node: Node<'_>| match node.kind() {
        "word" | "number" => !text(node, source).contains(['*', '?', '[', '$', '`']),
        "string" => node.named_children(&mut node.walk()).all(|part| part.kind() == "string_content"),
        kind => kind == "raw_string",
    };
    let is_fixed = match node.kind() {
        "command_name" => return literal(node.named_child(0)?, source),
        "concatenation" => node.children(&mut node.walk()).all(fixed),
        _ => fixed(node),
    };
    let expands_braces = raw.contains('{')
        && (raw.contains(',') || raw.contains(".."))
        && !matches!(node.kind(), "string" | "raw_string");
    let [value] = <[String; 1]>::try_from(shlex::split(raw).filter(|_| is_fixed && !expands_braces)?).ok()?;
    Some(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn finds_push(source: &str) -> bool {
        Script::parse(source)
            .commands
            .iter()
            .any(|command| command.words.starts_with(&[Some("git".into()), Some("push".into())]))
    }

    #[test]
    fn a_command_is_found_wherever_it_stands() {
        let scripts = [
            "git push",
            "ls; git push",
            "ls && git push",
            "ls || git push",
            "ls | git push",
            "ls\ngit push",
            "git push &",
            "echo $(git push)",
            "echo `git push`",
            "echo \"a $(git push)\"",
            "x=$(git push)",
            "cat <(git push)",
            "(git push)",
            "{ git push; }",
            "if git push; then :; fi",
            "for i in 1; do git push; done",
            "f() { git push; }",
            "! git push",
            "git push > log",
            "git > log push",
            "> log git push",
            "ls && git 2>&1 push",
            "A=1 git push",
            "'git' \"push\"",
            "g\\it pu'sh'",
            "git pu\\\nsh",
            "git \\\n push",
            "echo \\\\\ngit push",
            "ls # a \\\ngit push",
            "echo ${x:-$(git push)}",
            "cat <<E\n$(git push)\nE",
            "env -i A=1 git push",
            "sudo -u me git push",
            "nice -n 5 timeout -s KILL 5 git push",
            "command git push",
            "exec git push",
            "time git push",
            "nohup git push",
            "echo a | xargs -n1 git push",
            "find . -exec git push \\;",
            "sh -c 'git push'",
            "/bin/bash -euo pipefail -c \"bash -lc 'git push'\"",
            "eval git push",
            "trap 'git push' EXIT",
            "bash <<E\ngit push\nE",
            "sh <<< 'git push'",
            "env -S 'git push'",
            "watch -n 1 git push",
            "flock lock git push",
            "alias p='git push'",
            "[[ -n $(git push) ]]",
            "export A=$(git push)",
            "coproc git push",
        ];
        assert_eq!(scripts.into_iter().filter(|script| !finds_push(script)).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn a_mention_is_not_a_command() {
        for script in [
            "echo git push",
            "echo 'git push; $(git push)'",
            "# git push",
            "cat <<'E'\n$(git push)\nE",
            "command -v git push",
            "$HOME/bin/cargo build",
        ] {
            assert!(!finds_push(script) && Script::parse(script).opaque.is_none(), "{script}");
        }
    }

    #[test]
    fn what_cannot_be_known_is_said_to_be_opaque() {
        let scripts = [
            "echo 'open",
            "$x push",
            "$(echo git) push",
            "gi? push",
            "{git,push}",
            "$'\\x67it' push",
            "eval $x",
            "sh -c \"$x\"",
            "echo git push | sh",
            "sh < file",
            "{ sh; } < file",
            "source <(echo git push)",
            "bash <(echo git push)",
            "env $x",
            "xargs -I{} sh -c '{}'",
            "cat <<E\n`git push`\nE",
            "echo ${x:-`git push`}",
            "env --odd git push",
            "exec <<< 'git push'; sh",
            "script -c 'git push'",
            "HOME='git push '; $HOME/x",
            "cat <<E | sh\ngit push\nE",
        ];
        let blind = |script: &&str| Script::parse(script).opaque.is_none() && !finds_push(script);
        assert_eq!(scripts.into_iter().filter(blind).collect::<Vec<_>>(), [""; 0]);
    }

    /// Bash runs `git push` in each.
    #[test]
    fn nothing_hides_where_the_grammar_and_bash_differ() {
        let scripts = [
            "echo ==\ngit push",
            "echo a\n\\git push",
            "echo a\\\r\ngit push",
            "echo \r#; git push",
            "echo \\ #; git push",
            "x=$ git push",
            "x=(a)b git push",
            "echo \"$ $(git push)\"",
            "[ a || git push ]",
            "! ! git push",
            "time { git push; }",
            "time if git push; then :; fi",
            "x=1 <<E git push\nE",
            "git <<E >log push\nE",
            ": <<'E'\nx\\\nE\ngit push\nE",
            ": <<E\n E\n'\nE\ngit push\n#'",
            ": <<E'x'\nEx\ngit push\nE'x'",
            ": <<E\n`git push` $x\nE",
            "echo \"${x:-'$(git push)'}\"",
            "echo $(('$(git push)'))",
            "echo ${x:-<(git push)}",
            "echo `echo '`; git push; `'`",
            "echo `\\$(git push)`",
            "echo $'\\\\'; git push #'",
        ];
        let blind = |script: &&str| Script::parse(script).opaque.is_none() && !finds_push(script);
        assert_eq!(scripts.into_iter().filter(blind).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn everyday_scripts_can_be_judged() {
        let scripts = [
            "python3 - <<'E'\n\n  print('`')\nE",
            "cat > Dockerfile <<'E'\nRUN a \\\n  b\nE\n",
            "cat <<-E | sort > b\n\tin $HOME/a\n\tE",
            "git commit -m \"$(cat <<'E'\na\n\nb\nE\n)\"",
            "curl 'a#b' \\\n  -o \"$HOME/c\" 2>&1 # d",
            "a=1 b=2\nls &&\n  echo \"a\nb\" `date` $'c\\n' ${a%/*} $((1 < 2))",
            "[ -f a ] && [[ $a =~ ^(b|c)$ ]] && find . \\( -name a \\) -exec ls {} \\;",
            "case $a in b|c) ls;; *.d) ls;; esac; for ((i = 0; i < 2; i++)); do ls; done",
        ];
        assert_eq!(scripts.into_iter().filter(|it| Script::parse(it).opaque.is_some()).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn what_is_in_single_quotes_is_kept_exactly() {
        let code = "a = \"$HOME/b\" \\\n c";
        let script = Script::parse(&format!("python3 \\\n -c '{code}' $HOME/d"));
        assert_eq!(script.commands[0].words, ["python3", "-c", code, "~/d"].map(|word| Some(word.to_owned())));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_nesting_hides_a_command(layers in prop::collection::vec(0..8usize, 0..6)) {
            let wrap = |inner: String, layer: &usize| {
                let quoted = shlex::try_quote(&inner).unwrap().into_owned();
                [
                    format!("true && {inner}"), format!("( {inner} )"), format!("echo \"$( {inner} )\""), format!("sh -c {quoted}"),
                    format!("env A=1 bash -c {quoted}"), format!("eval {quoted}"), format!("{{ {inner}; }} 2> log"), format!("{inner} | cat"),
                ][*layer].clone()
            };
            let script = layers.iter().fold("git push".to_owned(), wrap);
            prop_assert!(finds_push(&script) || Script::parse(&script).opaque.is_some(), "{}", script);
        }

        #[test]
        fn any_text_is_survived(source in "[a-cé$(){}<>|&;'\"`\\\\#=\n ]{0,30}") {
            prop_assert!(Script::parse(&source).commands.iter().all(|command| !command.words.is_empty()));
        }
    }
}
