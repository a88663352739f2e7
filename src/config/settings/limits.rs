//! The limits on sizes, counts and times.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const MIB: u64 = 1 << 20;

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
