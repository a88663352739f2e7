//! What the gate needs to know about each kind of action.

use schemars::JsonSchema;
use serde::Serialize;

use super::extensions::Proposal;
use crate::files::patch::Patch;
use crate::files::{self, Operation};
use crate::ledger::Kind;
use crate::ledger::data::Data;
use crate::paths;
use crate::platform;
use crate::rules::script::Script;
use crate::sandbox::policy::{Policy, Refusal};
use crate::{os, sandbox, text};

/// A larger file is not compared with what is to replace it.
const PREVIEW_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Preview {
    pub title: String,
    pub diff: String,
}

pub trait Action: Serialize {
    /// All that it will do, for someone who must approve it.
    fn subject(&self) -> String;

    /// A yes for the session holds for every action that has the same.
    fn likeness(&self) -> String {
        self.subject()
    }

    /// The same for an edit, as a diff.
    fn preview(&self, _policy: &Policy) -> Option<Preview> {
        None
    }

    /// What the policy has against it. Whatever passes is still confined by the kernel.
    fn refusal(&self, _policy: &Policy) -> Option<Refusal> {
        None
    }

    /// What the rules judge.
    fn script(&self) -> Option<Script> {
        None
    }

    fn edits(&self) -> bool {
        false
    }

    fn runs_code(&self) -> bool {
        false
    }

    /// Why it is always put to the owner, if it is.
    fn standing_doubt(&self) -> Option<&'static str> {
        None
    }
}

/// What is to be done, before it is judged.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Action")]
pub struct Recorded<'a, A> {
    pub tool: &'a str,
    /// Null for what the owner asked for directly.
    pub call_id: Option<&'a str>,
    #[serde(flatten)]
    pub action: &'a A,
}

impl<A: Action> Data for Recorded<'_, A> {
    const KIND: Kind = Kind::Action;
}

/// An `action` entry of any kind, for the schema.
pub type AnyAction = Recorded<'static, Any>;

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum Any {
    Command(sandbox::Command),
    Input(sandbox::Input),
    File(files::Request),
    Patch(Patch),
    Worker(sandbox::Worker),
    Memory(Proposal),
    Mcp(super::extensions::McpRequest),
    Subagent(super::extensions::Instruction),
    Schedule(super::extensions::Schedule),
    Fetch(super::capabilities::Fetch),
    Service(super::capabilities::ServiceCall),
    Library(files::library::Search),
    Screen(super::capabilities::ScreenStep),
}

impl Action for Proposal {
    fn subject(&self) -> String {
        format!("remember:\n{}", self.memory)
    }

    fn standing_doubt(&self) -> Option<&'static str> {
        Some("every later session will be told this")
    }
}

impl Action for sandbox::Worker {
    fn subject(&self) -> String {
        format!("load {}", self.model.display())
    }
}

/// Whether the word after `start` is a script for PowerShell.
fn is_powershell(start: &[String]) -> bool {
    let is_named = start.first().is_some_and(|program| platform::is_powershell(program));
    (cfg!(windows) && start == os::shell()) || (is_named && start.last().is_some_and(|flag| flag == "-Command"))
}

impl Action for sandbox::Command {
    fn subject(&self) -> String {
        let line = match self.argv.as_slice() {
            [_, flag, script] if flag == "-c" => script.clone(),
            [shell @ .., script] if is_powershell(shell) => script.clone(),
            argv => argv.join(" "),
        };
        format!("in {}:\n{line}", self.cwd.display())
    }

    fn refusal(&self, policy: &Policy) -> Option<Refusal> {
        policy.refuse_read(&self.cwd)
    }

    fn script(&self) -> Option<Script> {
        let script = match self.argv.split_last() {
            // PowerShell is not parsed as such, but its plain commands read the same.
            Some((script, shell)) if is_powershell(shell) => Script::parse(script),
            _ => Script::of_argv(&self.argv),
        };
        // A rule about `rm` still holds where `rm` runs as `Remove-Item`.
        Some(self.adapted_from.iter().fold(script, |script, written| script.and(written)))
    }

    fn runs_code(&self) -> bool {
        true
    }
}

/// The command may be a shell, so what is typed into it is judged as a script.
impl Action for sandbox::Input {
    fn subject(&self) -> String {
        format!("type into command {}:\n{}{}", self.session_id, self.typed_before, self.chars)
    }

    fn script(&self) -> Option<Script> {
        let typed = format!("{}{}", self.typed_before, self.text());
        let mut script = Script::parse(&typed.replace('\r', "\n"));
        // A terminal or a line editor would act on these, so what runs need not be what was parsed.
        if typed.contains(|c: char| c.is_control() && c != '\n' && c != '\r') {
            script.opaque.get_or_insert("it holds keys that edit the line");
        }
        Some(script)
    }

    fn runs_code(&self) -> bool {
        !self.text().is_empty()
    }
}

impl Action for Patch {
    fn subject(&self) -> String {
        let paths = self.files.values().map(|file| format!("{}\n", paths::real_path(&file.path).display()));
        format!("patch\n{}with:\n{}", paths.collect::<String>(), self.patch)
    }

    fn preview(&self, _: &Policy) -> Option<Preview> {
        let paths = self.files.values().map(|file| paths::real_path(&file.path).display().to_string());
        Some(Preview { title: format!("patch {}", paths.collect::<Vec<_>>().join(", ")), diff: self.patch.clone() })
    }

    /// One that no approval can lift comes first, so that nobody is asked in vain.
    fn refusal(&self, policy: &Policy) -> Option<Refusal> {
        let refusals = self.files.values().filter_map(|file| policy.refuse_write(&file.path));
        refusals.min_by_key(|refusal| refusal.grant.is_some())
    }

    fn edits(&self) -> bool {
        true
    }
}

impl Action for files::Request {
    fn subject(&self) -> String {
        let path = paths::real_path(&self.path);
        match &self.operation {
            Operation::Read { .. } => format!("read {}", path.display()),
            Operation::Write { content, .. } => format!("write {} with:\n{content}", path.display()),
            Operation::Edit { old, new, replace_all, more } => {
                let more: String = more.iter().map(|[old, new]| format!("\nthen this:\n{old}\nwith:\n{new}")).collect();
                let which = if *replace_all { "every" } else { "this" };
                format!("in {}, replace {which}:\n{old}\nwith:\n{new}{more}", path.display())
            }
            Operation::Append { content } => format!("add to the end of {}:\n{content}", path.display()),
            Operation::View { .. } => format!("look at {}", path.display()),
            Operation::Save { .. } => format!("save an image as {}", path.display()),
            Operation::Find { .. } => format!("search {}", path.display()),
        }
    }

    fn preview(&self, policy: &Policy) -> Option<Preview> {
        let path = paths::real_path(&self.path);
        let present = || {
            policy.refuse_read(&path).is_none().then_some(())?;
            String::from_utf8(text::read_limited(&path, PREVIEW_BYTES, "").ok()??).ok()
        };
        let (verb, diff) = match &self.operation {
            Operation::Write { content, .. } if !path.exists() => ("create", text::difference("", content)),
            Operation::Write { content, .. } => ("replace", text::difference(&present()?, content)),
            Operation::Edit { old, new, replace_all, more } if more.is_empty() => {
                let fits = |now: &String| !old.is_empty() && (*replace_all || now.matches(old.as_str()).count() == 1);
                // The edit would match line ends of either kind, which this does not.
                let now = present().filter(fits).filter(|now| !now.contains('\r'))?;
                ("edit", text::difference(&now, &now.replace(old.as_str(), new)))
            }
            _ => return None,
        };
        (!diff.is_empty()).then(|| Preview { title: format!("{verb} {}", path.display()), diff })
    }

    fn refusal(&self, policy: &Policy) -> Option<Refusal> {
        if self.edits() { policy.refuse_write(&self.path) } else { policy.refuse_read(&self.path) }
    }

    fn edits(&self) -> bool {
        self.operation.writes()
    }
}
