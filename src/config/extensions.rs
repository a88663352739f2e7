//! The settings for what the owner adds to the agent, and for the programs that may drive it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use serde_json::{Value, json};

use super::Config;
use super::hooks::{self, Places};
use crate::error::{Error, Result};

pub const FRONT_ENDS: [&str; 4] = ["acp", "app-server", "daemon", "mcp-server"];

impl Config {
    pub fn check_server(&self, name: &str, server: &McpServer) -> Result<()> {
        let Some(allowed) = &self.managed.mcp_servers else { return Ok(()) };
        let identity = allowed.get(name).map_or(&Value::Null, |entry| &entry["identity"]);
        let is_known = |key: &str| ["command", "args", "url"].contains(&key);
        let fits =
            identity.as_object().is_some_and(|fields| !fields.is_empty() && fields.keys().all(|it| is_known(it)))
                && (&identity["command"], &identity["url"]) == (&json!(server.command), &json!(server.url))
                && identity.get("args").is_none_or(|arguments| *arguments == json!(server.args));
        if fits { Ok(()) } else { Err(self.managed.refusal(format_args!("the MCP server `{name}`"), "mcp_servers")) }
    }

    /// `name` is one of `FRONT_ENDS`.
    pub fn check_front_end(&self, name: &str) -> Result<()> {
        self.managed.check_listed(self.managed.allowed_front_ends.as_ref(), name, "allowed_front_ends")?;
        match self.settings.front_ends.iter().any(|allowed| allowed == name) {
            true => Ok(()),
            false => Err(Error::new(format!("{}: `front_ends` does not allow `{name}`", self.origin("front_ends")))
                .hint("Add it to that list.")),
        }
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct McpServer {
    /// The program to start. A server has this or a `url`.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Where it starts.
    pub cwd: Option<PathBuf>,
    /// Variables to set for it.
    pub env: BTreeMap<String, String>,
    /// The names of variables to pass on.
    pub env_vars: Vec<String>,
    /// The permission profile that it runs under. With none, it can only read.
    pub permissions: Option<String>,
    /// Hidden folders that it may read.
    pub read: Vec<PathBuf>,
    /// Folders that it may write.
    pub write: Vec<PathBuf>,
    /// The hosts that it may reach, through the proxy.
    pub hosts: Vec<String>,

    /// Where it answers streamable HTTP.
    pub url: Option<String>,
    /// The variable that holds its token.
    pub bearer_token_env_var: Option<String>,
    /// Sent with each request.
    pub http_headers: BTreeMap<String, String>,
    /// The same, each naming the variable that holds its value.
    pub env_http_headers: BTreeMap<String, String>,
    /// Certificates in PEM form, trusted besides the system's.
    pub ca_file: Option<PathBuf>,
    /// What `mcp login` asks for.
    pub scopes: Vec<String>,
    /// The resource that `mcp login` names.
    pub oauth_resource: Option<String>,
    /// For a sign-in service that does not register clients.
    pub oauth_client_id: Option<String>,

    /// With `false`, it is neither started nor offered.
    pub enabled: bool,
    /// A turn fails if it does not start.
    pub required: bool,
    /// How long it may take to start.
    pub startup_timeout_sec: f64,
    /// How long one call may take.
    pub tool_timeout_sec: f64,
    /// The only tools that are offered. All when unset.
    pub enabled_tools: Option<Vec<String>>,
    /// Tools that are not offered.
    pub disabled_tools: Vec<String>,
    /// When a call asks. See docs/mcp.md#approval.
    pub default_tools_approval_mode: ToolApproval,
    /// Settings for one tool.
    pub tools: BTreeMap<String, McpTool>,
}

impl Default for McpServer {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            cwd: None,
            env: BTreeMap::new(),
            env_vars: Vec::new(),
            permissions: None,
            read: Vec::new(),
            write: Vec::new(),
            hosts: Vec::new(),
            url: None,
            bearer_token_env_var: None,
            http_headers: BTreeMap::new(),
            env_http_headers: BTreeMap::new(),
            ca_file: None,
            scopes: Vec::new(),
            oauth_resource: None,
            oauth_client_id: None,
            enabled: true,
            required: false,
            startup_timeout_sec: 30.0,
            tool_timeout_sec: 300.0,
            enabled_tools: None,
            disabled_tools: Vec::new(),
            default_tools_approval_mode: ToolApproval::Auto,
            tools: BTreeMap::new(),
        }
    }
}

impl McpServer {
    pub fn argv(&self) -> Vec<String> {
        self.command.iter().chain(&self.args).cloned().collect()
    }

    /// Its command or its address, with no credential.
    pub fn place(&self) -> String {
        match self.url.as_deref().map(reqwest::Url::parse) {
            Some(url) => url.map(|url| url.origin().ascii_serialization() + url.path()).unwrap_or_default(),
            None => shlex::try_join(self.argv().iter().map(String::as_str)).unwrap_or_default(),
        }
    }

    /// Whether it has anything that a command lacks.
    pub fn has_grants(&self) -> bool {
        let lists = [self.read.len(), self.write.len(), self.hosts.len(), self.env.len(), self.env_vars.len()];
        self.permissions.is_some() || lists.iter().any(|length| *length > 0)
    }

    /// The files that its command runs.
    pub fn scripts(&self, workspace: &Path) -> Vec<PathBuf> {
        let cwd = self.cwd.as_deref().unwrap_or(workspace);
        let scripts = self.command.as_ref().map(|_| hooks::scripts(&self.place(), &Places { cwd, project_root: cwd }));
        scripts.into_iter().flatten().filter(|script| script.is_file()).collect()
    }

    pub fn offers(&self, tool: &str) -> bool {
        let is_in = |list: &Vec<String>| list.iter().any(|name| name == tool);
        self.enabled_tools.as_ref().is_none_or(is_in) && !is_in(&self.disabled_tools)
    }

    pub fn approval(&self, tool: &str) -> ToolApproval {
        self.tools.get(tool).and_then(|it| it.approval_mode).unwrap_or(self.default_tools_approval_mode)
    }
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct McpTool {
    /// In place of `default_tools_approval_mode`.
    pub approval_mode: Option<ToolApproval>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolApproval {
    /// As `writes` where the server can reach the network, and otherwise as `approve`.
    Auto,
    Prompt,
    /// Asks unless the tool says that it only reads.
    Writes,
    Approve,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Skills {
    /// The last that fits a skill counts.
    pub config: Vec<SkillSwitch>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct SkillSwitch {
    /// The skill's name.
    pub name: Option<String>,
    /// Or its path.
    pub path: Option<PathBuf>,
    /// Whether the model is told of it.
    pub enabled: bool,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct PluginSwitch {
    /// With `false`, its skills, servers and hooks are left out.
    pub enabled: Option<bool>,
}

/// These count only while the feature `multi_agent` is on.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Agents {
    /// How many subagents one agent may have at work. The default is 6.
    pub max_concurrent_threads_per_session: Option<usize>,
    /// Its older name.
    pub max_threads: Option<usize>,
    /// The default is 1: a subagent can start no other.
    pub max_depth: Option<u32>,
    /// Each role, as a table with a `description` and a `config_file`.
    #[serde(flatten)]
    pub roles: BTreeMap<String, Value>,
}
