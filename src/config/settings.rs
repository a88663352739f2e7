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
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub openai_base_url: Option<String>,
    pub oss_provider: Option<String>,
    /// Refuses every connection that leaves the machine.
    pub offline: bool,
    pub model_context_window: Option<u32>,
    /// The conversation is summarised at this many tokens, or else near the window's end.
    pub model_auto_compact_token_limit: Option<u64>,
    pub model_max_output_tokens: Option<u32>,
    pub model_reasoning_effort: Option<String>,
    pub model_reasoning_summary: Option<String>,
    pub model_verbosity: Option<String>,
    pub service_tier: Option<String>,
    pub tool_style: ToolStyle,
    /// The prompt and the tool names that the model meets.
    pub harness: Option<String>,
    /// The program that runs the model's commands: a POSIX shell or PowerShell. The system's own when unset.
    pub shell: Option<String>,
    /// Which of `web`'s back ends are used. All that are set, when unset.
    pub web_search: Option<SearchMode>,
    pub web: Web,
    pub images: Images,
    pub voice: Voice,
    pub computer: Computer,
    pub tool_output_token_limit: Option<usize>,
    pub developer_instructions: Option<String>,
    pub model_instructions_file: Option<PathBuf>,
    pub compact_prompt: Option<String>,
    pub project_doc_max_bytes: usize,
    pub project_doc_fallback_filenames: Vec<String>,
    pub project_root_markers: Vec<String>,
    pub approval_policy: Option<ApprovalPolicy>,
    pub sandbox_mode: Option<SandboxMode>,
    pub default_permissions: Option<String>,
    pub permissions: BTreeMap<String, PermissionProfile>,
    pub checks: Checks,
    pub masking: Masking,
    pub forward: Forward,
    /// A program and its arguments. It gets one more, in JSON, when a turn ends or an approval waits.
    pub notify: Vec<String>,
    pub tui: Terminal,
    pub history: PromptHistory,
    pub undo: Undo,
    pub memories: Memories,
    pub shortcuts: Shortcuts,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub skills: Skills,
    pub plugins: BTreeMap<String, PluginSwitch>,
    pub agents: Agents,
    /// Which of `acp`, `app-server`, `daemon` and `mcp-server` may be started.
    pub front_ends: Vec<String>,
    pub cli_auth_credentials_store: CredentialStore,
    pub profile: Option<String>,
    pub sandbox_workspace_write: WorkspaceWrite,
    pub shell_environment_policy: EnvironmentPolicy,
    pub projects: BTreeMap<String, Project>,
    pub model_providers: BTreeMap<String, Provider>,
    pub model_catalog: BTreeMap<String, CatalogEntry>,
    pub tools: Tools,
    pub features: BTreeMap<String, serde_json::Value>,
    pub engine: Engine,
    pub releases: Releases,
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
    /// When to ring the bell.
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
    pub extends: Option<String>,
    pub description: Option<String>,
    pub workspace_roots: BTreeMap<String, bool>,
    pub filesystem: BTreeMap<String, FilesystemEntry>,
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
    pub enabled: Option<bool>,
    pub mode: Option<NetworkMode>,
    pub domains: BTreeMap<String, Permission>,
    pub unix_sockets: BTreeMap<String, Permission>,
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
    pub hide_secret_stores: bool,
    pub hard_links: bool,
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
    pub send: Forwarded,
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
    pub writable_roots: Vec<PathBuf>,
    pub network_access: bool,
    /// Accepted for compatibility: the real temp folders are never writable.
    pub exclude_tmpdir_env_var: bool,
    pub exclude_slash_tmp: bool,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct EnvironmentPolicy {
    pub inherit: Inherit,
    pub ignore_default_excludes: Option<bool>,
    pub exclude: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub include_only: Vec<String>,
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
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub wire_api: WireApi,
    pub env_key: Option<String>,
    pub experimental_bearer_token: Option<String>,
    pub requires_openai_auth: bool,
    /// A command that prints a token. It wins over any key.
    pub auth: Option<TokenCommand>,
    /// The header that carries the key, if not the wire's own.
    pub key_header: Option<String>,
    pub aws: Aws,
    /// Certificates in PEM form, trusted besides the system's.
    pub ca_file: Option<PathBuf>,
    /// Which program it is, so that it can be asked about its models.
    pub server: Option<ServerKind>,
    /// Asks for caching where that is not automatic.
    pub prompt_cache: bool,
    pub quirks: Vec<Quirk>,
    pub query_params: BTreeMap<String, String>,
    pub http_headers: BTreeMap<String, String>,
    pub env_http_headers: BTreeMap<String, String>,
    pub request_max_retries: u32,
    pub stream_max_retries: u32,
    /// The first wait before a retry. Each later one is twice as long.
    pub retry_delay_ms: u64,
    pub stream_idle_timeout_ms: u64,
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
    pub command: String,
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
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
    pub repository: String,
    pub revision: String,
    pub license: String,
    #[serde(default)]
    pub description: String,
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
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct Conversion {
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
    pub shell: bool,
    pub write_stdin: bool,
    pub read_file: bool,
    pub write_file: bool,
    pub edit_file: bool,
    pub apply_patch: bool,
    pub remember: bool,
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
    pub prompt_bytes: u64,
    pub reply_bytes: u64,
    pub config_bytes: u64,
    pub file_bytes: u64,
    pub recorded_output_bytes: u64,
    pub command_timeout_ms: u64,
    pub steps: u32,
    pub stdin_wait_ms: u64,
    pub memory_bytes: u64,
    pub import_bytes: u64,
    pub listed_tools: usize,
    pub skill_list_bytes: usize,
    pub page_bytes: u64,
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
