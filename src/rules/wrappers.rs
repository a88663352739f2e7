//! Programs that start other commands, and where in their arguments those are.

use super::script::Word;

pub enum Inner {
    Command(Vec<Word>),
    Script(String),
    /// A shell that reads its commands from standard input.
    StandardInput,
    Unknown,
}

pub const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];

/// A name, the letters of its flags without and with a value, and how many operands come before the command.
const PREFIXES: [(&str, &str, &str, usize); 20] = [
    ("builtin", "", "", 0),
    ("busybox", "", "", 0),
    ("chroot", "", "", 1),
    ("chrt", "abdfioRrv", "", 1),
    ("command", "p", "", 0),
    ("coproc", "", "", 0),
    ("doas", "n", "u", 0),
    ("env", "i0v", "uC", 0),
    ("exec", "cl", "a", 0),
    ("flock", "sxenuoF", "wE", 1),
    ("ionice", "t", "cn", 0),
    ("nice", "0123456789", "n", 0),
    ("nohup", "", "", 0),
    ("setsid", "cfw", "", 0),
    ("stdbuf", "", "ioe", 0),
    ("sudo", "AbEHknPS", "CDghpRTu", 0),
    ("taskset", "ac", "", 1),
    ("time", "apqv", "f", 0),
    ("timeout", "fpv", "ks", 1),
    ("xargs", "0oprtx", "adEILnPs", 0),
];
/// These change nothing that a rule could care about, so only what they start needs allowing.
const TRANSPARENT: [&str; 7] = ["command", "eval", "exec", "nice", "time", "timeout", "xargs"];

pub fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// What `words` would start, and whether that is all it does.
pub fn unwrap(words: &[Word]) -> (Vec<Inner>, bool) {
    let [Some(program), arguments @ ..] = words else { return (Vec::new(), false) };
    let name = program_name(program);
    let first = arguments.first().and_then(Option::as_deref);
    let inner = match name {
        _ if SHELLS.contains(&name) => shell(arguments).into_iter().collect(),
        "eval" => vec![joined(arguments)],
        "watch" => vec![after_flags(arguments, "bcdegptwx", "n", 0).map_or(Inner::Unknown, joined)],
        "trap" => arguments
            .iter()
            .find(|word| !is_flag(word))
            .map(|code| joined(std::slice::from_ref(code)))
            .into_iter()
            .collect(),
        "alias" => {
            let value = |word: &Word| {
                word.as_deref().map_or(Some(Inner::Unknown), |word| Some(Inner::Script(word.split_once('=')?.1.into())))
            };
            arguments.iter().filter_map(value).collect()
        }
        "source" | "." => script_file(arguments.first()).into_iter().collect(),
        "su" | "script" | "strace" | "ltrace" | "unshare" | "nsenter" | "parallel" => vec![Inner::Unknown],
        "find" => find(arguments),
        "command" if matches!(first, Some("-v" | "-V")) => Vec::new(),
        "env" if first == Some("-S") => vec![joined(&arguments[1..])],
        _ => prefixed(name, arguments).into_iter().collect(),
    };
    // A file of the same name in the workspace is not that program.
    let genuine = !program.contains('/')
        || ["/bin/", "/usr/bin/"].iter().any(|folder| program.strip_prefix(folder) == Some(name));
    let transparent = genuine && !inner.is_empty() && (SHELLS.contains(&name) || TRANSPARENT.contains(&name));
    (inner, transparent)
}

fn is_flag(word: &Word) -> bool {
    word.as_deref().is_some_and(|word| word.starts_with('-'))
}

fn joined(words: &[Word]) -> Inner {
    words
        .iter()
        .map(Option::as_deref)
        .collect::<Option<Vec<_>>>()
        .map_or(Inner::Unknown, |words| Inner::Script(words.join(" ")))
}

/// A script in a file is a program like any other. One that comes down a pipe is not.
fn script_file(name: Option<&Word>) -> Option<Inner> {
    match name {
        None => Some(Inner::StandardInput),
        Some(Some(name)) if name == "-" || name == "/dev/stdin" => Some(Inner::StandardInput),
        Some(Some(name)) if !name.starts_with("/dev/") && !name.starts_with("/proc/") => None,
        Some(_) => Some(Inner::Unknown),
    }
}

fn shell(mut arguments: &[Word]) -> Option<Inner> {
    let (mut has_script, mut from_input) = (false, false);
    while let [Some(flag), rest @ ..] = arguments
        && flag.starts_with(['-', '+'])
        && flag.len() > 1
    {
        let short = !flag.starts_with("--");
        if matches!(flag.as_str(), "--version" | "--help") {
            return None;
        }
        (has_script, from_input) =
            (has_script || (short && flag.contains('c')), from_input || (short && flag.contains('s')));
        let values = if short { flag.matches(['o', 'O']).count() } else { usize::from(flag.ends_with("file")) };
        arguments = rest.get(values..).unwrap_or_default();
    }
    match (has_script, from_input) {
        (true, _) => Some(joined(arguments.get(..1)?)),
        (false, true) => Some(Inner::StandardInput),
        (false, false) => script_file(arguments.first()),
    }
}

fn prefixed(name: &str, arguments: &[Word]) -> Option<Inner> {
    let (_, plain, valued, operands) = PREFIXES.iter().find(|prefix| prefix.0 == name)?;
    let Some(rest) = after_flags(arguments, plain, valued, *operands) else { return Some(Inner::Unknown) };
    let assignments = rest.iter().take_while(|word| word.as_deref().is_some_and(|word| word.contains('='))).count();
    let mut command = rest[assignments..].to_vec();
    if command.first().is_some_and(is_flag) {
        return Some(Inner::Unknown);
    }
    if name == "xargs" && !command.is_empty() {
        let flags = &arguments[..arguments.len() - rest.len()];
        let marker = flags.iter().flatten().zip(flags.iter().flatten().skip(1).map(Some).chain([None])).find_map(
            |(flag, next)| {
                let attached = flag.strip_prefix('-')?.split_once('I')?.1;
                if attached.is_empty() { next.map(String::as_str) } else { Some(attached) }
            },
        );
        match marker {
            Some(marker) => command = with_unknowns(&command, marker),
            None => command.push(None),
        }
    }
    (!command.is_empty()).then_some(Inner::Command(command))
}

/// `None` if there is a flag that is not known, since it might take a value.
fn after_flags<'a>(mut arguments: &'a [Word], plain: &str, valued: &str, operands: usize) -> Option<&'a [Word]> {
    while let [Some(flag), rest @ ..] = arguments
        && let Some(letters) = flag.strip_prefix('-')
    {
        arguments = rest;
        if letters == "-" {
            break;
        }
        let mut letters = letters.trim_start_matches(|letter| plain.contains(letter)).chars();
        match letters.next() {
            None => {}
            Some(letter) if valued.contains(letter) => arguments = rest.get(usize::from(letters.next().is_none())..)?,
            Some(_) => return None,
        }
    }
    arguments.get(..operands)?.iter().all(Option::is_some).then(|| &arguments[operands..])
}

fn find(arguments: &[Word]) -> Vec<Inner> {
    let is_one_of = |word: &Word, options: &[&str]| word.as_deref().is_some_and(|word| options.contains(&word));
    let actions = arguments.split(|word| is_one_of(word, &["-exec", "-execdir", "-ok", "-okdir"])).skip(1);
    let commands = actions.filter_map(|action| action.split(|word| is_one_of(word, &[";", "+"])).next());
    commands.map(|command| Inner::Command(with_unknowns(command, "{}"))).collect()
}

fn with_unknowns(words: &[Word], marker: &str) -> Vec<Word> {
    words.iter().map(|word| word.clone().filter(|word| !word.contains(marker))).collect()
}
