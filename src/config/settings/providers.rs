//! The settings of model servers, the engine and the catalog.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
