//! The slash commands and the keys, as completion and help know them. `desk::commands` carries them out.

use super::draw::rows::{self, Row};
use super::draw::style::ACCENT;
use crate::error::{Error, Result};
use crate::extend::shortcuts;
use crate::home::Home;
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slash {
    Model,
    Effort,
    Permissions,
    Plan,
    Review,
    Preview,
    Diff,
    Undo,
    Redo,
    Memory,
    Shortcuts,
    Mcp,
    Skills,
    Plugins,
    /// One of the owner's, whose name starts the argument.
    Shortcut,
    Harness,
    Voice,
    Speak,
    Paste,
    Compact,
    Context,
    Init,
    New,
    Clear,
    Resume,
    Fork,
    Rewind,
    Rename,
    Archive,
    Status,
    Ps,
    Stop,
    Hooks,
    Trust,
    Copy,
    Export,
    Transcript,
    DebugConfig,
    Audit,
    Logout,
    Help,
    Quit,
}

pub struct Entry {
    pub slash: Slash,
    pub name: &'static str,
    /// Empty if it takes none.
    pub argument: &'static str,
    pub help: &'static str,
}

const fn entry(slash: Slash, name: &'static str, argument: &'static str, help: &'static str) -> Entry {
    Entry { slash, name, argument, help }
}

pub const COMMANDS: &[Entry] = &[
    entry(Slash::Model, "model", "[NAME]", "choose the model"),
    entry(Slash::Effort, "effort", "[LEVEL]", "choose how hard it thinks"),
    entry(Slash::Permissions, "permissions", "[MODE]", "choose what commands may change"),
    entry(Slash::Plan, "plan", "[TASK]", "plan, read-only; again to leave"),
    entry(Slash::Review, "review", "[WHAT]", "review changes, read-only"),
    entry(Slash::Preview, "preview", "TASK", "see its changes before they count"),
    entry(Slash::Diff, "diff", "[TURN|all]", "see what a turn changed"),
    entry(Slash::Undo, "undo", "[TURN|list]", "take back files and conversation"),
    entry(Slash::Redo, "redo", "", "take back an undo"),
    entry(Slash::Memory, "memory", "[TEXT]", "list your memories, or add one"),
    entry(Slash::Shortcuts, "shortcuts", "", "list your own commands"),
    entry(Slash::Mcp, "mcp", "", "list the MCP servers"),
    entry(Slash::Skills, "skills", "", "list and switch skills"),
    entry(Slash::Plugins, "plugins", "", "list and switch plugins"),
    entry(Slash::Harness, "harness", "[NAME]", "choose the prompt and tool names"),
    entry(Slash::Voice, "voice", "", "say a request"),
    entry(Slash::Speak, "speak", "", "read answers aloud, or stop"),
    entry(Slash::Paste, "paste", "", "attach the clipboard's image"),
    entry(Slash::Compact, "compact", "", "summarise the conversation"),
    entry(Slash::Context, "context", "", "see what fills the context"),
    entry(Slash::Init, "init", "", "have an AGENTS.md written"),
    entry(Slash::New, "new", "", "start a new session"),
    entry(Slash::Clear, "clear", "", "the same, on a clear screen"),
    entry(Slash::Resume, "resume", "[NAME]", "go on with an earlier session"),
    entry(Slash::Fork, "fork", "", "go on in a copy of this one"),
    entry(Slash::Rewind, "rewind", "", "edit an earlier message, in a copy"),
    entry(Slash::Rename, "rename", "[NAME]", "name this session"),
    entry(Slash::Archive, "archive", "", "put this session away"),
    entry(Slash::Status, "status", "", "see the session, model and limits"),
    entry(Slash::Ps, "ps", "", "list background commands"),
    entry(Slash::Stop, "stop", "[NUMBER]", "end background commands"),
    entry(Slash::Hooks, "hooks", "", "list the hooks in force"),
    entry(Slash::Trust, "trust", "", "review and trust this folder"),
    entry(Slash::Copy, "copy", "", "copy the last answer"),
    entry(Slash::Export, "export", "[FILE]", "save the conversation as Markdown"),
    entry(Slash::Transcript, "transcript", "", "read it all, unfolded"),
    entry(Slash::DebugConfig, "debug-config", "", "see the settings and their origins"),
    entry(Slash::Audit, "audit", "", "verify this session's record"),
    entry(Slash::Logout, "logout", "", "remove the saved key"),
    entry(Slash::Help, "help", "", "list commands and keys"),
    entry(Slash::Quit, "quit", "", "leave"),
    entry(Slash::Quit, "exit", "", "leave"),
];

const KEYS: [(&str, &str); 17] = [
    ("enter", "send, or steer the turn that is running"),
    ("tab", "queue for after the turn"),
    ("ctrl+j", "new line (also shift+enter, alt+enter)"),
    ("esc", "stop the turn and all that it started"),
    ("esc esc", "edit an earlier message"),
    ("/  @  !", "a command, a file, a shell command"),
    ("up, ctrl+r", "earlier messages, and search them"),
    ("shift+tab", "plan mode"),
    ("ctrl+g", "write in $EDITOR"),
    ("ctrl+v", "attach a copied image"),
    ("ctrl+s", "say a request"),
    ("ctrl+t", "the whole transcript"),
    ("ctrl+o", "copy the last answer"),
    ("ctrl+l", "clear the screen"),
    ("alt+, alt+.", "less or more effort"),
    ("ctrl+c", "clear the draft, stop, or quit"),
    ("ctrl+d", "quit"),
];

/// `None` for a message, which may well start with a path.
pub fn parse<'a>(text: &'a str, home: &Home) -> Option<Result<(Slash, &'a str)>> {
    let line = text.strip_prefix('/')?;
    let (name, argument) = line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim()));
    if name.contains(['/', '.']) {
        return None;
    }
    Some(match COMMANDS.iter().find(|command| command.name == name) {
        Some(command) if command.argument.is_empty() && !argument.is_empty() => {
            Err(Error::new(format!("/{name} takes nothing after it"))
                .hint("To send it as a message, start with a space."))
        }
        Some(command) => Ok((command.slash, argument)),
        None if shortcuts::file(home, name).is_ok_and(|file| file.exists()) => Ok((Slash::Shortcut, line)),
        None => {
            let near = text::nearest(name, COMMANDS.iter().map(|command| command.name));
            let hint = near.map_or("See /help.".into(), |near| format!("Did you mean /{near}?"));
            Err(Error::new(format!("there is no command /{}", text::summary(name, 40))).hint(hint))
        }
    })
}

pub fn keys() -> Vec<Row> {
    rows::table(KEYS.map(|(key, help)| (key.into(), help.into())), ACCENT)
}

pub fn commands() -> Vec<Row> {
    let described =
        COMMANDS.iter().map(|command| (format!("/{} {}", command.name, command.argument), command.help.into()));
    rows::table(described, ACCENT)
}
