//! The settings for the web, images, voice and the screen. Each is off until the owner names its back end.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::managed::Managed;
use super::settings::Settings;
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchMode {
    Disabled,
    /// Only `web.folder` is searched, so nothing leaves the machine.
    Cached,
    /// The same as `cached`.
    Indexed,
    /// `web.service` is searched, and pages can be fetched.
    Live,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Web {
    /// What `web_search` asks.
    pub service: Option<SearchService>,
    /// Where that is. Only SearXNG has no default.
    pub url: Option<String>,
    /// The variable that holds its key, if not BRAVE_API_KEY or TAVILY_API_KEY.
    pub env_key: Option<String>,
    /// Documents to search where there is no service.
    pub folder: Option<PathBuf>,
    /// What `web_fetch` may reach besides the hosts that commands may.
    pub hosts: Vec<String>,
    /// How many hits a search gives.
    pub results: u8,
    /// For one search or one page.
    pub timeout_ms: u64,
}

impl Default for Web {
    fn default() -> Self {
        Self {
            service: None,
            url: None,
            env_key: None,
            folder: None,
            hosts: Vec::new(),
            results: 5,
            timeout_ms: 30_000,
        }
    }
}

impl Web {
    pub fn key_variable(&self) -> Option<&str> {
        self.env_key.as_deref().or(match self.service? {
            SearchService::Searxng => None,
            SearchService::Brave => Some("BRAVE_API_KEY"),
            SearchService::Tavily => Some("TAVILY_API_KEY"),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchService {
    Searxng,
    Brave,
    Tavily,
}

/// A model on one of `model_providers`.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Served {
    /// One that speaks OpenAI's API.
    pub provider: String,
    /// Its name there.
    pub model: String,
    /// For speech only.
    pub voice: Option<String>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a program with its arguments as a list, or a table with `provider` and `model`"
)]
pub enum Backend {
    /// It reads standard input and writes standard output, confined and with no network.
    Program(Vec<String>),
    Served(Served),
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Images {
    /// Whether the model can see. When unset, it is sent images until its server refuses one.
    pub vision: Option<bool>,
    /// The longest side, in pixels, of an image that is sent. The wire's own limit when unset.
    pub max_side: Option<std::num::NonZeroU16>,
    /// Describes images to a model that cannot see.
    pub describe: Option<Served>,
    /// Reads the text in images with Tesseract, for a model that cannot see.
    pub ocr: bool,
    /// As Tesseract names them, such as `eng+deu`.
    pub ocr_languages: Option<String>,
    /// What `generate_image` uses.
    pub generate: Option<Served>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Voice {
    /// Turns audio into text.
    pub transcribe: Option<Backend>,
    /// Turns text into WAV audio.
    pub speak: Option<Backend>,
    /// A program that prints the microphone's sound as raw 16-bit mono at 16 kHz. A usual one when empty.
    pub record: Vec<String>,
    /// A program that plays the WAV on its standard input. A usual one when empty.
    pub play: Vec<String>,
    /// Keeps the audio in the record.
    pub keep: bool,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Computer {
    /// Which screen the `computer` tool works on.
    pub display: Display,
    /// Of the private display, in pixels.
    pub width: u16,
    /// Of the private display, in pixels.
    pub height: u16,
    /// How long a program gets to redraw before a step's screenshot.
    pub settle_ms: u64,
}

impl Default for Computer {
    fn default() -> Self {
        Self { display: Display::Private, width: 1280, height: 800, settle_ms: 300 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Display {
    /// A virtual one inside the sandbox.
    Private,
    /// The user's own, which reaches past the sandbox.
    Desktop,
}

impl Settings {
    fn may_go_online(&self) -> bool {
        matches!(self.web_search, None | Some(SearchMode::Live))
    }

    pub fn search_service(&self) -> Option<SearchService> {
        self.web.service.filter(|_| self.may_go_online() && self.tools.allows("web_search"))
    }

    pub fn search_folder(&self) -> Option<&PathBuf> {
        let is_on = self.web_search != Some(SearchMode::Disabled) && self.tools.allows("web_search");
        self.web.folder.as_ref().filter(|_| is_on && self.search_service().is_none())
    }

    pub fn fetches(&self) -> bool {
        let is_implied = self.web_search == Some(SearchMode::Live) || !self.web.hosts.is_empty();
        self.may_go_online() && self.tools.switch("web_fetch").unwrap_or(is_implied)
    }

    /// Holds the web tools to managed policy. Returns what the owner should know.
    pub(super) fn check_web(&self, managed: &Managed) -> Result<Option<String>> {
        const LIST: &str = "allowed_web_search_modes";
        let allowed = managed.allowed_web_search_modes.as_ref();
        if self.search_service().is_some() || self.fetches() {
            managed.check_listed(allowed, "live", LIST)?;
        } else if self.search_folder().is_some() && allowed.is_some_and(|all| all.iter().all(|it| it == "disabled")) {
            return Err(managed.refusal("searching `web.folder`", LIST));
        }
        let is_lacking = self.web_search == Some(SearchMode::Live)
            && self.tools.allows("web_search")
            && self.web.service.is_none()
            && self.web.folder.is_none();
        Ok(is_lacking.then(|| "there is nothing to search until `web.service` or `web.folder` is set".into()))
    }
}
