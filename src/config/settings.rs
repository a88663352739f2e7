//! Every setting, with its type and default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::capabilities::{Computer, Images, SearchMode, Voice, Web};
use super::extensions::{Agents, FRONT_ENDS, McpServer, PluginSwitch, Skills};
use super::supply::Releases;

const MIB: u64 = 1 << 20;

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

/// Strictest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

impl SandboxMode {
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::WorkspaceWrite, Self::DangerFullAccess];

    /// Its name as a built-in permission profile.
    pub fn profile_name(self) -> &'static str {
        [":read-only", ":workspace", ":danger-full-access"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalPolicy {
    Untrusted,
    #[serde(alias = "on-failure")]
    OnRequest,
    Never,
    /// Each says whether that kind of question is asked, or answered no unasked.
    Granular {
        sandbox_approval: bool,
        rules: bool,
        #[serde(default)]
        mcp_elicitations: bool,
        #[serde(default)]
        request_permissions: bool,
        #[serde(default)]
        skill_approval: bool,
    },
}

impl ApprovalPolicy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Untrusted => "untrusted",
            Self::OnRequest => "on-request",
            Self::Never => "never",
            Self::Granular { .. } => "granular",
        }
    }
}

/// A misspelt key here could leave something open, so it is an error.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PermissionProfile {
    /// `:read-only`, `:workspace` or another profile.
    pub extends: Option<String>,
    /// For whoever chooses it.
    pub description: Option<String>,
    /// Further folders, each `true`, that `:workspace_roots` stands for.
    pub workspace_roots: BTreeMap<String, bool>,
    /// By path or pattern: `read`, `write` or `deny`, or a table of those by subpath.
    pub filesystem: BTreeMap<String, FilesystemEntry>,
    /// What commands may reach. See docs/policy.md#network.
    pub network: ProfileNetwork,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected \"read\", \"write\" or \"deny\", or a table of those by subpath")]
pub enum FilesystemEntry {
    Whole(Access),
    Subpaths(BTreeMap<String, Access>),
    /// Only for `glob_scan_max_depth`.
    Depth(u8),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    #[serde(alias = "none")]
    Deny,
    #[default]
    Read,
    Write,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProfileNetwork {
    /// With no `domains`, opens the whole network.
    pub enabled: Option<bool>,
    /// `limited` passes only plain GET, HEAD and OPTIONS.
    pub mode: Option<NetworkMode>,
    /// By host or pattern. A denial wins.
    pub domains: BTreeMap<String, Permission>,
    /// By path.
    pub unix_sockets: BTreeMap<String, Permission>,
    /// Lets an allowed name lead to a private address.
    pub allow_local_binding: Option<bool>,
    /// Accepted for compatibility: the proxy's address is always its own.
    pub proxy_url: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    Limited,
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    Allow,
    Deny,
}

/// The built-in checks, which an owner under no managed policy can switch off.
#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Checks {
    /// Hides the usual stores of keys and passwords from commands.
    pub hide_secret_stores: bool,
    /// Stops a run if a protected file has a second hard link.
    pub hard_links: bool,
    /// Asks before a forced `rm`.
    pub destructive_commands: bool,
    /// Refuses to let commands write under the weaker sandbox.
    pub full_sandbox: bool,
}

impl Default for Checks {
    fn default() -> Self {
        Self { hide_secret_stores: true, hard_links: true, destructive_commands: true, full_sandbox: true }
    }
}

/// What is masked in output, besides the keys of model providers, which always are.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Masking {
    /// With `false`, only the keys of model providers are masked.
    pub enabled: bool,
    /// Regular expressions. Where one has a group named `secret`, only that is masked.
    pub patterns: Vec<String>,
}

impl Default for Masking {
    fn default() -> Self {
        Self { enabled: true, patterns: Vec::new() }
    }
}

/// Where the record is sent. With no `to`, it is sent nowhere.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Forward {
    /// `tcp://`, `tls://` or `unix://` for syslog; `http://` or `https://` for OTLP.
    pub to: Option<String>,
    /// `checkpoints` are signed anchors with no text. `entries` adds every line of the record.
    pub send: Forwarded,
    /// For an OTLP collector.
    #[serde(serialize_with = "super::secrets::masked_values")]
    pub http_headers: BTreeMap<String, String>,
    /// In managed policy: for how long after the last delivery a run may start without the collector.
    pub grace_hours: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Forwarded {
    /// Signed anchors, which hold no text
    #[default]
    Checkpoints,
    /// Every line of the record too
    Entries,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct WorkspaceWrite {
    /// Further folders that commands may write.
    pub writable_roots: Vec<PathBuf>,
    /// Opens the whole network to commands.
    pub network_access: bool,
    /// Accepted for compatibility: the real temp folders are never writable.
    pub exclude_tmpdir_env_var: bool,
    /// Accepted for compatibility, likewise.
    pub exclude_slash_tmp: bool,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct EnvironmentPolicy {
    /// Which of your variables to start from.
    pub inherit: Inherit,
    /// Keeps variables that look like secrets, but never model keys. When unset, only in full access.
    pub ignore_default_excludes: Option<bool>,
    /// Patterns of names to drop.
    pub exclude: Vec<String>,
    /// Variables to add.
    pub set: BTreeMap<String, String>,
    /// If there are any, only names that fit one of these patterns are kept.
    pub include_only: Vec<String>,
    /// By pattern: another way to write `exclude` and `include_only`.
    pub filters: BTreeMap<String, Filter>,
    /// Names that reach commands although they look like secrets.
    pub pass: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Inherit {
    #[default]
    All,
    Core,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Include,
    Exclude,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Project {
    /// With `trusted`, the project's model and prompt settings apply too.
    pub trust_level: Option<TrustLevel>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TrustLevel {
    Trusted,
    Untrusted,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WireApi {
    #[default]
    Responses,
    Chat,
    Messages,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Provider {
    /// With a name, the table replaces a built-in provider whole. Without, it amends it.
    pub name: Option<String>,
    /// Such as `https://models.example.com/v1`.
    pub base_url: Option<String>,
    /// OpenAI's Responses or Chat Completions, or Anthropic's Messages.
    pub wire_api: WireApi,
    /// The variable that holds the key.
    pub env_key: Option<String>,
    /// The key itself.
    pub experimental_bearer_token: Option<String>,
    /// Sends it OpenAI's key.
    pub requires_openai_auth: bool,
    /// A command that prints a token. It wins over any key. See docs/models.md#token-commands.
    pub auth: Option<TokenCommand>,
    /// The header that carries the key, if not the wire's own.
    pub key_header: Option<String>,
    /// For the Bedrock providers.
    pub aws: Aws,
    /// Certificates in PEM form, trusted besides the system's.
    pub ca_file: Option<PathBuf>,
    /// Which program it is, so that it can be asked about its models.
    pub server: Option<ServerKind>,
    /// Asks for caching where that is not automatic. On for `anthropic` and `openrouter`.
    pub prompt_cache: bool,
    /// Ways in which it departs from its wire. See docs/models.md#quirks.
    pub quirks: Vec<Quirk>,
    /// Added to each URL, and never recorded.
    pub query_params: BTreeMap<String, String>,
    /// Sent with each request, and never recorded.
    pub http_headers: BTreeMap<String, String>,
    /// The same, each naming the variable that holds its value.
    pub env_http_headers: BTreeMap<String, String>,
    /// How often a request that failed is sent again.
    pub request_max_retries: u32,
    /// How often a stream that broke is asked for again.
    pub stream_max_retries: u32,
    /// The first wait before a retry. Each later one is twice as long, up to 20 seconds.
    pub retry_delay_ms: u64,
    /// The longest wait between two events.
    pub stream_idle_timeout_ms: u64,
    /// The longest wait for the first event, or for a model to load.
    pub first_byte_timeout_ms: u64,
}

impl Default for Provider {
    fn default() -> Self {
        Self {
            name: None,
            base_url: None,
            wire_api: WireApi::Responses,
            env_key: None,
            experimental_bearer_token: None,
            requires_openai_auth: false,
            auth: None,
            key_header: None,
            aws: Aws::default(),
            ca_file: None,
            server: None,
            prompt_cache: false,
            quirks: Vec::new(),
            query_params: BTreeMap::new(),
            http_headers: BTreeMap::new(),
            env_http_headers: BTreeMap::new(),
            request_max_retries: 4,
            stream_max_retries: 5,
            retry_delay_ms: 200,
            stream_idle_timeout_ms: 300_000,
            first_byte_timeout_ms: 600_000,
        }
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct TokenCommand {
    /// The program.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Where it runs. The root folder when unset.
    pub cwd: Option<PathBuf>,
    /// How long it may take.
    pub timeout_ms: u64,
    /// With 0, a token is kept until the server refuses it.
    pub refresh_interval_ms: u64,
}

impl Default for TokenCommand {
    fn default() -> Self {
        Self { command: String::new(), args: Vec::new(), cwd: None, timeout_ms: 5_000, refresh_interval_ms: 300_000 }
    }
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Aws {
    /// When unset, `AWS_REGION` or `AWS_DEFAULT_REGION`.
    pub region: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ServerKind {
    Ollama,
    Lmstudio,
    LlamaCpp,
    Vllm,
}

/// A way in which a server departs from its wire. Each is also learnt from the server's refusal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Quirk {
    MaxCompletionTokens,
    /// Undoes `max-completion-tokens`.
    MaxTokens,
    SmallOutput,
    NoStreamOptions,
    NoTemperature,
    NoPromptCache,
    NoSystemRole,
    ShortCallIds,
    NoReasoningEffort,
    ThinkingBudget,
    NoReasoningReplay,
    ReasoningOnEveryCall,
    SignatureOnEveryCall,
}

/// A model that `models pull` can fetch, pinned file by file.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct CatalogEntry {
    /// On Hugging Face, as OWNER/NAME.
    pub repository: String,
    /// Its commit.
    pub revision: String,
    /// Shown before the download.
    pub license: String,
    /// Shown by `models list`.
    #[serde(default)]
    pub description: String,
    /// What is downloaded.
    pub files: Vec<PinnedFile>,
    /// Set where the publisher ships safetensors, which are converted after the download.
    pub convert: Option<Conversion>,
}

impl CatalogEntry {
    pub fn download_bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.bytes))
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct PinnedFile {
    /// Its path in the repository.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its digest.
    pub sha256: String,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct Conversion {
    /// The form that the weights are stored in.
    pub quantization: Quantization,
    /// llama.cpp's name for the way text is split before tokenizing.
    pub pretokenizer: String,
    /// The digest of the converted file.
    pub sha256: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Quantization {
    Q4_0,
    Q8_0,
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

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Engine {
    /// Every core when unset.
    pub threads: Option<std::num::NonZeroU16>,
    /// Keeps to AVX2 on a CPU that also has AVX-512.
    pub avx2_only: bool,
    /// Checks several guessed tokens at once, which is faster where a reply copies from its prompt.
    pub guess: bool,
    /// How many layers a build with a GPU back end puts on the device. All when unset.
    pub gpu_layers: Option<u32>,
    /// On Linux, the device files that the engine may open. The first GPU's when unset, in a build that can use one.
    pub devices: Option<Vec<PathBuf>>,
}

impl Default for Engine {
    fn default() -> Self {
        Self { threads: None, avx2_only: false, guess: true, gpu_layers: None, devices: None }
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// A larger request is refused. It also bounds a client's message.
    pub prompt_bytes: u64,
    /// A larger reply is refused. It also bounds an MCP server's message.
    pub reply_bytes: u64,
    /// A larger config file is refused. Nesting stops at 128 levels.
    pub config_bytes: u64,
    /// A file tool refuses a larger file.
    pub file_bytes: u64,
    /// The record keeps this much of a command's output, and its full size.
    pub recorded_output_bytes: u64,
    /// A command is then killed. A model can only ask for less.
    pub command_timeout_ms: u64,
    /// A turn with more fails, and can be resumed.
    pub steps: u32,
    /// The wait for piped input beside a prompt. See docs/exec.md#standard-input.
    pub stdin_wait_ms: u64,
    /// Memories past this are not sent, with a warning.
    pub memory_bytes: u64,
    /// `import` refuses a larger file.
    pub import_bytes: u64,
    /// With more MCP tools, the model searches for them.
    pub listed_tools: usize,
    /// Skills past this are sent only when named, with a warning.
    pub skill_list_bytes: usize,
    /// A larger web page is refused.
    pub page_bytes: u64,
    /// A larger image or recording is refused.
    pub media_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            prompt_bytes: 16 * MIB,
            reply_bytes: 16 * MIB,
            config_bytes: 4 * MIB,
            file_bytes: 64 * MIB,
            recorded_output_bytes: 16 * MIB,
            command_timeout_ms: 600_000,
            steps: 1_000,
            stdin_wait_ms: 5_000,
            memory_bytes: 16 * 1024,
            import_bytes: 64 * 1024 * MIB,
            listed_tools: 30,
            skill_list_bytes: 8 * 1024,
            page_bytes: 5 * MIB,
            media_bytes: 32 * MIB,
        }
    }
}
