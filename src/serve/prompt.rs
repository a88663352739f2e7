//! Makes a request out of the pieces that a client sends.

use std::path::Path;

use serde_json::Value;

use super::server::Setting;
use crate::agent::Request;
use crate::agent::schema::OutputSchema;
use crate::error::{Context, Error, Result};
use crate::model::Image;
use crate::{home, text};

pub struct Prompt<'a> {
    setting: &'a Setting,
    texts: Vec<String>,
    images: Vec<Image>,
    bytes: u64,
}

impl<'a> Prompt<'a> {
    pub fn new(setting: &'a Setting) -> Self {
        Self { setting, texts: Vec::new(), images: Vec::new(), bytes: 0 }
    }

    pub fn text(&mut self, text: String) -> Result<()> {
        self.count(&text).map(|()| self.texts.push(text))
    }

    /// The text of a file, as the client has it.
    pub fn attachment(&mut self, uri: &str, text: &str) -> Result<()> {
        self.text(self.setting.prompts.fill("attachment", &[("uri", &uri), ("text", &text)]))
    }

    pub fn image(&mut self, base64: &str) -> Result<()> {
        self.count(base64)?;
        Image::from_base64(base64).context("cannot use an attachment").map(|image| self.images.push(image))
    }

    pub fn image_url(&mut self, url: &str) -> Result<()> {
        let parts = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (_, base64) =
            parts.ok_or_else(|| Error::new("an image is never fetched").hint("Send it as a `data:` URL in base64."))?;
        self.image(base64)
    }

    pub fn image_file(&mut self, path: &Path) -> Result<()> {
        let path = home::resolve(path, &self.setting.config.cwd);
        // The name may be a link that a command made.
        if let Some(refusal) = self.setting.policy.refuse_read(&path) {
            return Err(Error::new(refusal.reason).hint("Leave that image out."));
        }
        let image = Image::load(&path, self.setting.config.settings.limits.media_bytes)?;
        self.count(&image.base64).map(|()| self.images.push(image))
    }

    pub fn finish(self, schema: Option<Value>) -> Result<Request> {
        let text = self.texts.join("\n\n");
        if text.trim().is_empty() {
            return Err(Error::new("there is no prompt").hint("Send some text."));
        }
        let schema = schema.map(OutputSchema::new).transpose().context("cannot use the output schema")?;
        Ok(Request { text, images: self.images, schema, verify: false, time: None })
    }

    fn count(&mut self, piece: &str) -> Result<()> {
        let limit = self.setting.config.settings.limits.prompt_bytes;
        self.bytes += piece.len() as u64;
        if self.bytes > limit { Err(text::over_limit("the prompt", limit, "limits.prompt_bytes")) } else { Ok(()) }
    }
}
