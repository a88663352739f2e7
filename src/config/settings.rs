//! Every setting, with its type and default.

mod limits;
mod protection;
mod providers;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::limits::Limits;
use self::limits::MIB;
pub use self::protection::*;
pub use self::providers::*;
use super::capabilities::{Computer, Images, SearchMode, Voice, Web};
use super::extensions::{Agents, FRONT_ENDS, McpServer, PluginSwitch, Skills};
use super::supply::Releases;

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// A .gguf file, an installed model, or a model's name on the provider. The best installed one when unset.
    pub model: Option<String>,
    /// One of `interpreter models providers`, or a key of `model_providers`.
    pub model_provider: Option<String>,
    /// Where the provider `openai` is.
    pub openai_base_url: Option<String>,
    /// Which local server `--oss` means.
    pub oss_provider: Option<String>,
    /// Refuses every connection that leaves the machine. See docs/models.md#offline.
    pub offline: bool,
    /// In tokens. When unset, the server's, or on the engine the model's up to 32,768.
    pub model_context_window: Option<u32>,
    /// The conversation is summarised at this many tokens, or else near the window's end.
    pub model_auto_compact_token_limit: Option<u64>,
    /// The longest reply. When unset, the server's own limit, or 32,000 on the Messages wire.
    pub model_max_output_tokens: Option<u32>,
    /// Such as `low` or `high`. Passed on where the wire has it.
    pub model_reasoning_effort: Option<String>,
    /// Such as `auto` or `concise`. Passed on where the wire has it.
    pub model_reasoning_summary: Option<String>,
    /// `low`, `medium` or `high`. Passed on where the wire has it.
    pub model_verbosity: Option<String>,
    /// Passed on where the wire has it.
    pub service_tier: Option<String>,
    /// Whether the model calls tools or writes code blocks. See docs/exec.md#code-blocks.
    pub tool_style: ToolStyle,
    /// The prompt and the tool names that the model meets. See docs/harnesses.md.
    pub harness: Option<String>,
    /// The program that runs the model's commands: a POSIX shell or PowerShell. The system's own when unset.
    pub shell: Option<String>,
    /// Which of `web`'s back ends are used: `cached` and `indexed` leave only its folder. All that are set, when unset.
    pub web_search: Option<SearchMode>,
    /// Searching and fetching. See docs/capabilities.md#the-web.
    pub web: Web,
    /// Seeing and making images. See docs/capabilities.md#images.
    pub images: Images,
    /// Spoken requests and answers. See docs/capabilities.md#voice.
    pub voice: Voice,
    /// The screen, for the tool `computer`. See docs/capabilities.md#the-screen.
    pub computer: Computer,
    /// How much of a result a model sees, at 4 bytes a token. When unset, 8,000, or 300 for code blocks.
    pub tool_output_token_limit: Option<usize>,
    /// Added to the system prompt.
    pub developer_instructions: Option<String>,
    /// A file that replaces the system prompt.
    pub model_instructions_file: Option<PathBuf>,
    /// Replaces the template that `/compact` uses.
    pub compact_prompt: Option<String>,
    /// How much of a project's `AGENTS.md` files is sent.
    pub project_doc_max_bytes: usize,
    /// Names to try in a folder that has no `AGENTS.md`.
    pub project_doc_fallback_filenames: Vec<String>,
    /// The nearest folder that holds one of these is the project's root.
    pub project_root_markers: Vec<String>,
    /// When to ask. When unset, `on-request`, or `never` in `exec`. See docs/policy.md#approvals.
    pub approval_policy: Option<ApprovalPolicy>,
    /// When unset, `read-only`, or `workspace-write` in a trusted folder. See docs/sandbox.md.
    pub sandbox_mode: Option<SandboxMode>,
    /// The permission profile to use: your own, `:read-only`, `:workspace` or `:danger-full-access`.
    pub default_permissions: Option<String>,
    /// Your permission profiles. See docs/policy.md#permission-profiles.
    pub permissions: BTreeMap<String, PermissionProfile>,
    /// The built-in checks, which stay on under managed policy.
    pub checks: Checks,
    /// What is masked in output, besides the keys of model providers. See docs/record.md#secrets.
    pub masking: Masking,
    /// Where the record is sent. See docs/record.md#forwarding.
    pub forward: Forward,
    /// A program and its arguments. It gets one more, in JSON, when a turn ends or an approval waits.
    pub notify: Vec<String>,
    /// The terminal. No project can set these. See docs/terminal.md#notices-and-plain-mode.
    pub tui: Terminal,
    /// What you typed in the terminal.
    pub history: PromptHistory,
    /// What snapshots cover. See docs/undo.md#what-is-not-covered.
    pub undo: Undo,
    /// These count only while the feature `memories` is on. See docs/owning.md#memory.
    pub memories: Memories,
    /// Commands that run with no model. See docs/owning.md#shortcuts.
    pub shortcuts: Shortcuts,
    /// Servers whose tools the model gets. See docs/mcp.md.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Which skills are on. See docs/extending.md#skills.
    pub skills: Skills,
    /// Which plugins are on. See docs/extending.md#plugins.
    pub plugins: BTreeMap<String, PluginSwitch>,
    /// These count only while the feature `multi_agent` is on. Any other key is a role. See
    /// docs/extending.md#subagents.
    pub agents: Agents,
    /// Which of `acp`, `app-server`, `daemon` and `mcp-server` may be started.
    pub front_ends: Vec<String>,
    /// Where `login` keeps a key. See docs/terminal.md#keys-for-providers.
    pub cli_auth_credentials_store: CredentialStore,
    /// The profile to use when `-p` names none.
    pub profile: Option<String>,
    /// What the mode `workspace-write` also allows. See docs/sandbox.md.
    pub sandbox_workspace_write: WorkspaceWrite,
    /// The variables that commands get. See docs/sandbox.md#protected-paths.
    pub shell_environment_policy: EnvironmentPolicy,
    /// Folders, by absolute path, that default to `workspace-write`. See docs/policy.md#trusting-a-project.
    pub projects: BTreeMap<String, Project>,
    /// Servers of your own, and changes to the built-in ones. See docs/models.md#provider-settings.
    pub model_providers: BTreeMap<String, Provider>,
    /// Further models that `models pull` can fetch. See docs/models.md#local-models.
    pub model_catalog: BTreeMap<String, CatalogEntry>,
    /// Which tools the model gets. Any other tool's name is a key too. See docs/exec.md#tools and docs/capabilities.md.
    pub tools: Tools,
    /// Each of `interpreter features list`, as `true` or `false`.
    pub features: BTreeMap<String, serde_json::Value>,
    /// llama.cpp inside the binary. See docs/models.md#the-embedded-engine.
    pub engine: Engine,
    /// Whose releases are trusted. See docs/updating.md#settings.
    pub releases: Releases,
    /// Bounds on what comes from outside.
    pub limits: Limits,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            model_provider: None,
            openai_base_url: None,
            oss_provider: None,
            offline: false,
            model_context_window: None,
            model_auto_compact_token_limit: None,
            model_max_output_tokens: None,
            model_reasoning_effort: None,
            model_reasoning_summary: None,
            model_verbosity: None,
            service_tier: None,
            tool_style: ToolStyle::Auto,
            harness: None,
            shell: None,
            web_search: None,
            web: Web::default(),
            images: Images::default(),
            voice: Voice::default(),
            computer: Computer::default(),
            tool_output_token_limit: None,
            developer_instructions: None,
            model_instructions_file: None,
            compact_prompt: None,
            project_doc_max_bytes: 32_768,
            project_doc_fallback_filenames: Vec::new(),
            project_root_markers: vec![".git".into()],
            approval_policy: None,
            sandbox_mode: None,
            default_permissions: None,
            permissions: BTreeMap::new(),
            checks: Checks::default(),
            masking: Masking::default(),
            forward: Forward::default(),
            notify: Vec::new(),
            tui: Terminal::default(),
            history: PromptHistory::default(),
            undo: Undo::default(),
            memories: Memories::default(),
            shortcuts: Shortcuts::default(),
            mcp_servers: BTreeMap::new(),
            skills: Skills::default(),
            plugins: BTreeMap::new(),
            agents: Agents::default(),
            front_ends: FRONT_ENDS.map(Into::into).into(),
            cli_auth_credentials_store: CredentialStore::File,
            profile: None,
            sandbox_workspace_write: WorkspaceWrite::default(),
            shell_environment_policy: EnvironmentPolicy::default(),
            projects: BTreeMap::new(),
            model_providers: BTreeMap::new(),
            model_catalog: BTreeMap::new(),
            tools: Tools::default(),
            features: BTreeMap::new(),
            engine: Engine::default(),
            releases: Releases::default(),
            limits: Limits::default(),
        }
    }
}

impl Settings {
    pub fn has_memory(&self) -> bool {
        self.features.get("memories") == Some(&true.into())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ToolStyle {
    Auto,
    Native,
    CodeBlocks,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Terminal {
    /// Whole lines only, with no colour or redrawing.
    pub plain: bool,
    /// When to ring the bell: always, never, or for a list of `approval-requested` and `agent-turn-complete`.
    pub notifications: Notifications,
    /// `never` prints the transcript in place of showing it on a screen of its own.
    pub alternate_screen: String,
    /// An approval takes a yes only once the keyboard has been still for this long. At least 200.
    pub approval_pause_ms: u64,
}

impl Default for Terminal {
    fn default() -> Self {
        let notifications = Notifications::All(true);
        Self { plain: false, notifications, alternate_screen: "auto".into(), approval_pause_ms: 600 }
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of events")]
pub enum Notifications {
    All(bool),
    /// `agent-turn-complete`, `approval-requested`.
    Only(Vec<String>),
}

impl Notifications {
    pub fn include(&self, event: &str) -> bool {
        match self {
            Self::All(all) => *all,
            Self::Only(events) => events.iter().any(|name| name == event),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct PromptHistory {
    /// `none` keeps your messages out of `prompt-history.jsonl` in the home.
    pub persistence: Persistence,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Persistence {
    #[default]
    SaveAll,
    None,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Undo {
    /// Takes snapshots. Without them no file can be put back.
    pub enabled: bool,
    /// The names of folders that are not covered, wherever they are.
    pub skip: Vec<String>,
    /// A larger file is not covered.
    pub file_bytes: u64,
    /// How much of one writable folder is covered, the smallest files first.
    pub folder_bytes: u64,
    /// A folder with more is not covered at all.
    pub files: u64,
    /// Past this, the oldest snapshots are dropped.
    pub total_bytes: u64,
}

impl Default for Undo {
    fn default() -> Self {
        let skip = ".git .hg .jj .svn .gradle .next .tox .venv __pycache__ node_modules";
        Self {
            enabled: true,
            skip: skip.split(' ').map(Into::into).collect(),
            file_bytes: 32 * MIB,
            folder_bytes: 1024 * MIB,
            files: 250_000,
            total_bytes: 4096 * MIB,
        }
    }
}

/// These count only while the feature `memories` is on.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Memories {
    /// The model is told them.
    pub use_memories: bool,
    /// The model may propose one.
    pub generate_memories: bool,
}

impl Default for Memories {
    fn default() -> Self {
        Self { use_memories: true, generate_memories: true }
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Shortcuts {
    /// Makes one of a command that has worked more than three times.
    pub learn: bool,
}

impl Default for Shortcuts {
    fn default() -> Self {
        Self { learn: true }
    }
}

/// Where `login` keeps a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CredentialStore {
    File,
    Keyring,
    /// The keyring if there is one, and else the file.
    Auto,
    /// Nowhere.
    Ephemeral,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Tools {
    /// Runs a command.
    pub shell: bool,
    /// Types into a background command.
    pub write_stdin: bool,
    /// Reads a file.
    pub read_file: bool,
    /// Writes a whole file.
    pub write_file: bool,
    /// Replaces text in a file.
    pub edit_file: bool,
    /// Changes several files at once.
    pub apply_patch: bool,
    /// Proposes a memory, while the feature `memories` is on.
    pub remember: bool,
    /// Proposes a schedule.
    pub propose_schedule: bool,
    /// Those that are on wherever their feature or back end is, or that have no default of their own.
    #[serde(flatten)]
    pub others: BTreeMap<String, serde_json::Value>,
}

impl Tools {
    /// But for those of MCP servers.
    pub const NAMES: [&str; 24] = [
        "shell",
        "write_stdin",
        "read_file",
        "write_file",
        "edit_file",
        "apply_patch",
        "remember",
        "propose_schedule",
        "web_search",
        "web_fetch",
        "view_image",
        "generate_image",
        "computer",
        "update_plan",
        "request_user_input",
        "spawn_agent",
        "send_input",
        "wait_agent",
        "close_agent",
        "resume_agent",
        "tool_search",
        "list_mcp_resources",
        "list_mcp_resource_templates",
        "read_mcp_resource",
    ];

    pub fn allows(&self, other: &str) -> bool {
        self.switch(other) != Some(false)
    }

    /// `None` where the owner has not said.
    pub fn switch(&self, other: &str) -> Option<bool> {
        self.others.get(other)?.as_bool()
    }
}

impl Default for Tools {
    fn default() -> Self {
        Self {
            shell: true,
            write_stdin: true,
            read_file: true,
            write_file: true,
            edit_file: true,
            apply_patch: false,
            remember: true,
            propose_schedule: false,
            others: BTreeMap::new(),
        }
    }
}
