//! What each kind of entry holds. The comments here become the published schema's descriptions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entry::{Head, Kind};
use crate::config::hooks::Event;
use crate::config::settings::{ApprovalPolicy, TrustLevel};
use crate::media::image::Image;

pub trait Data: Serialize {
    const KIND: Kind;
}

macro_rules! kinds {
    ($($kind:ident: $data:ty),* $(,)?) => {$(
        impl Data for $data {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}
kinds! {
    Session: Session, Message: Message<'_>, Request: Request<'_>, Connection: Connection<'_>, Hook: Hook,
    Approval: Approval<'_>, Decision: Decision<'_>, Result: Outcome, Notice: Notice<'_>, Compaction: Compaction<'_>,
    Turn: Turn<'_>, Recovery: Recovery, Seal: Seal<'_>, Key: Key, Revocation: Revocation, Head: SessionHead<'_>,
    Erasure: Erasure<'_>, Watermark: Watermark, Restart: Restart, Model: Model<'_>, Trust: Trust<'_>,
    Signature: Signature<'_>, Export: Export<'_>, Label: Label<'_>, Consent: Consent<'_>,
    Setting: SettingChange<'_>, Import: Import<'_>, Errand: Errand, Command: Command<'_>, Snapshot: Snapshot,
    Preview: Preview, Change: Change, Transfer: Transfer, Delegation: Delegation<'_>,
}

/// Opens each run.
#[derive(Serialize, JsonSchema)]
pub struct Session {
    pub id: String,
    /// The command that started it.
    pub source: &'static str,
    pub binary: Binary,
    pub cwd: PathBuf,
    pub trust: ProjectTrust,
    /// The file of the managed policy in force.
    pub managed: Option<PathBuf>,
    /// That file's digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_sha256: Option<String>,
    pub approval_policy: ApprovalPolicy,
    /// The command rules, as `policy show --json` prints them.
    pub rules: Value,
    /// The sandbox, as `policy show --json` prints it.
    pub policy: Value,
    /// The settings that are not defaults, by key.
    pub config: BTreeMap<String, Setting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// A server's `wire` and `server`, or a local model's `file` and `sha256`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_details: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<Fork>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported_from: Option<Rollout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// The catalog's last seal as the run began.
    pub catalog: Option<Head>,
}

/// Whose subagent a session is.
#[derive(Clone, Serialize, serde::Deserialize, JsonSchema)]
pub struct Parent {
    pub session: String,
    pub role: String,
    /// 1 for a subagent of a session that has no parent.
    pub depth: u32,
}

/// A message between a session and its subagent, whose own record has it as a user's `message` or as a `turn`'s answer.
#[derive(Serialize, JsonSchema)]
pub struct Delegation<'a> {
    /// The subagent's.
    pub session: &'a str,
    /// Or else it was received.
    pub sent: bool,
    pub text: &'a str,
}

#[derive(Serialize, JsonSchema)]
pub struct Binary {
    pub version: &'static str,
    pub sha256: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ProjectTrust {
    pub level: Option<TrustLevel>,
    /// Whether the project's files are the very ones that the owner trusted.
    pub as_it_is: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Setting {
    pub value: Value,
    pub from: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Fork {
    pub session: String,
    pub head: Option<Head>,
}

/// The file of upstream's that a session was copied from. Nothing vouches for what it said.
#[derive(Serialize, JsonSchema)]
pub struct Rollout {
    /// Upstream's id for it.
    pub thread: String,
    pub file: String,
    pub sha256: String,
}

/// Something that the model was told.
#[derive(Default, Serialize, JsonSchema)]
pub struct Message<'a> {
    /// `user`, `steering`, `command`, `environment`, `instructions`, `memory`, `skill`, `hook` or `harness`; or
    /// `description`, which from then on stands for the earliest image.
    pub role: &'a str,
    pub text: &'a str,
    /// What a small model got in place of `text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub framed: Option<&'a str>,
    /// The requests and replies that it was shown first, as examples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub examples: Option<&'a [[String; 2]]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<&'a [Image]>,
}

/// The first `keep_head` and last `keep_tail` bytes of the previous request, with `insert` between them.
#[derive(Serialize, JsonSchema)]
pub struct Request<'a> {
    /// Counted from 1.
    pub number: u64,
    pub bytes: usize,
    /// Of the whole request.
    pub sha256: String,
    pub keep_head: usize,
    pub keep_tail: usize,
    pub insert: &'a str,
}

/// A connection about to be made. Headers, queries and logins are left out, since they hold credentials.
#[derive(Default, Serialize, JsonSchema)]
pub struct Connection<'a> {
    /// `command` for one that a command asked the proxy for.
    pub purpose: &'a str,
    pub host: &'a str,
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    /// The file and line of the rule that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Deny,
}

/// Written when a hook starts, and again when it ends.
#[derive(Serialize, JsonSchema)]
pub struct Hook {
    pub event: Event,
    pub command: String,
    pub origin: String,
    pub call_id: Option<String>,
    pub verdict: HookVerdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// How many secrets in what it printed were masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub masked: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HookVerdict {
    Started,
    Failed,
    Block,
    Stop,
    Ask,
    Approve,
    Pass,
}

/// A question, and who answered it.
#[derive(Serialize, JsonSchema)]
pub struct Approval<'a> {
    pub call_id: Option<&'a str>,
    pub reasons: &'a [String],
    pub answer: Answer,
    pub by: &'a str,
    /// The rules that `always` saved.
    pub rules: Option<&'a [String]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    No,
    Once,
    Session,
    Always,
}

/// The verdict on the action before it.
#[derive(Serialize, JsonSchema)]
pub struct Decision<'a> {
    pub call_id: Option<&'a str>,
    pub verdict: Verdict,
    /// `policy`, `rule`, `hook` or `approval`.
    pub by: &'a str,
    pub reason: Option<&'a str>,
    /// The file and line of the rule that decided.
    pub origin: Option<&'a str>,
}

/// What came of a call or a command.
#[derive(Default, Serialize, JsonSchema)]
pub struct Outcome {
    /// Null if it answers no call: the end of a background command, one file of a patch, or a command of the owner's.
    pub call_id: Option<String>,
    pub failed: bool,
    /// What the model was told.
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The start of what a command printed, up to `limits.recorded_output_bytes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The size of all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_bytes: Option<u64>,
    /// How many secrets were masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub masked: Option<u64>,
    /// The number of a background command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<u32>,
    /// The call that was run again after this, with a grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt_of: Option<String>,
    /// The protected path whose loss ended the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<String>,
    /// The real path of a file that was read or written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// That file's digest, if the model knows all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// What changed in it, as a unified diff. Left out for a file over 1 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// What the model was shown beside `text`, such as a step's screenshot.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Exited,
    TimedOut,
    Stopped,
    ProtectionLost,
    Running,
}

/// A warning that the user was shown.
#[derive(Serialize, JsonSchema)]
pub struct Notice<'a> {
    pub text: &'a str,
}

/// The summary that stands for the conversation so far.
#[derive(Serialize, JsonSchema)]
pub struct Compaction<'a> {
    pub text: &'a str,
    /// It came in the middle of a turn, so the instructions and the request stay beside it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mid_turn: bool,
}

/// How a turn ended.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Turn<'a> {
    Completed { answer: &'a str },
    Interrupted,
    Failed { error: &'a str },
}

/// What a crash left after the last seal. It is never content.
#[derive(Serialize, JsonSchema)]
pub struct Recovery {
    /// Where in the file it began.
    pub offset: u64,
    pub torn: Option<String>,
}

/// Ends every write.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Seal<'a> {
    /// An agent key's fingerprint.
    pub key: &'a str,
    pub sig: &'a str,
}

/// A new agent key, and perhaps a new owner.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub owner: String,
    /// The key in `certificate`, for a reader's convenience.
    pub agent: String,
    pub certificate: String,
    /// By the owner until now, and by `owner`. The first entry has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<String>,
}

/// An agent key is void from the catalog's entry `from` on.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revocation {
    pub key: String,
    pub from: u64,
    pub signature: String,
}

/// A seal that a session has reached.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SessionHead<'a> {
    pub session: &'a str,
    pub seq: u64,
    pub sha256: &'a str,
}

/// A session was erased on purpose.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Erasure<'a> {
    pub session: &'a str,
}

/// `identity/watermark` was begun.
#[derive(Serialize, JsonSchema)]
pub struct Watermark {}

/// These keys had sealed entries that the catalog no longer had.
#[derive(Serialize, JsonSchema)]
pub struct Restart {}

/// A local model was added or removed.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum Model<'a> {
    Add { name: &'a str, sha256: &'a str, source: &'a str },
    Remove { name: &'a str },
}

/// A project was trusted, or no longer is.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum Trust<'a> {
    Trust {
        folder: &'a Path,
        /// The digest of each file that changed, or null if it is gone.
        files: &'a BTreeMap<String, Option<String>>,
    },
    Revoke {
        folder: &'a Path,
    },
}

/// The agent's key signed a file or message with this digest.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Signature<'a> {
    pub sha256: &'a str,
    pub namespace: String,
}

/// These sessions were exported.
#[derive(Serialize, JsonSchema)]
pub struct Export<'a> {
    pub sessions: &'a [String],
}

/// The owner named a session, or put it away or took it back.
#[derive(Default, Serialize, JsonSchema)]
pub struct Label<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archived: Option<bool>,
}

/// The owner accepted the first screen.
#[derive(Serialize, JsonSchema)]
pub struct Consent<'a> {
    /// What it said.
    pub text: &'a str,
    pub by: &'a str,
}

/// The owner had a setting or a login changed. A key is never in it.
#[derive(Serialize, JsonSchema)]
pub struct SettingChange<'a> {
    pub key: &'a str,
    pub value: &'a str,
}

/// A session was made from a file of upstream's with this digest.
#[derive(Serialize, JsonSchema)]
pub struct Import<'a> {
    pub session: &'a str,
    pub sha256: &'a str,
}

/// Something that the owner had done outside the sandbox, with their own keystroke. It holds no text of theirs.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "errand", rename_all = "lowercase")]
pub enum Errand {
    /// Their editor was started on a draft.
    Edit { argv: Vec<String> },
    /// Text was handed to their terminal for the clipboard.
    Copy { bytes: usize },
    /// A conversation was written to a file.
    Export { file: String, bytes: usize },
    /// The system's own program was asked to store, give or remove a key.
    Keyring { argv: Vec<String> },
    /// This program was started again with these arguments, as the daemon or to run what is scheduled.
    Launch { arguments: Vec<String> },
    /// A program recorded the microphone.
    Record { argv: Vec<String> },
    /// A program played an answer.
    Play { argv: Vec<String> },
    /// A program was asked for the image on the clipboard.
    Paste { argv: Vec<String> },
}

/// The owner ran a command or a shortcut with no model. It begins a turn of its own.
#[derive(Serialize, JsonSchema)]
pub struct Command<'a> {
    pub text: &'a str,
}

/// The first thousand of some paths.
#[derive(Default, Serialize, JsonSchema)]
pub struct Paths {
    pub count: usize,
    pub names: Vec<String>,
}

impl FromIterator<String> for Paths {
    fn from_iter<I: IntoIterator<Item = String>>(all: I) -> Self {
        let mut all = all.into_iter();
        let names: Vec<String> = all.by_ref().take(1000).collect();
        Self { count: names.len() + all.count(), names }
    }
}

/// What changed in a writable folder during the turn.
#[derive(Serialize, JsonSchema)]
pub struct Snapshot {
    pub folder: PathBuf,
    /// If not, nobody knows what changed.
    pub covered: bool,
    pub changed: Paths,
}

/// The owner took turns back, or took that back. It is written before any file is touched.
#[derive(Default, Serialize, JsonSchema)]
pub struct Revision {
    /// For an undo, the entry that began the earliest of those turns. For a redo, the undo's entry.
    pub entry: u64,
    pub changed: Paths,
    /// What was not put back.
    pub left: Paths,
    /// It ends a preview that was discarded, so there is nothing to redo.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub for_good: bool,
}

/// What the owner decided about a turn that ran on an overlay.
#[derive(Serialize, JsonSchema)]
pub struct Preview {
    pub kept: bool,
    pub changed: Paths,
}

/// A new version of a file that steers the agent. Its content is in `history/`, under its digest.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// Relative if it lies in the home.
    pub file: String,
    /// Null if it was removed.
    pub sha256: Option<String>,
    /// Null if it is new.
    pub before: Option<String>,
    pub by: Author,
    /// The owner's command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Credentials were taken out of the copy, and so of its digest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    /// A command of the owner's.
    Owner,
    /// An answer of "always".
    Approval,
    /// An action that the gate allowed.
    Action,
    /// A shortcut was learnt.
    Learning,
    /// Another program, at some time before this entry.
    Outside,
    /// It was there when the agent first looked.
    Found,
}

/// The whole agent was moved.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "direction", rename_all = "lowercase")]
pub enum Transfer {
    Export {
        with_keys: bool,
    },
    Import {
        /// Of the export's manifest.
        sha256: String,
        owner: String,
    },
}
