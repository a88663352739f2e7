//! The settings that bound what the agent may do, and what becomes of the record.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    #[serde(serialize_with = "crate::config::secrets::masked_values")]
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
