//! Images: fitting them to the model, putting them into words for one that cannot see, and making new ones.

use serde_json::{Value, json};

use super::Agent;
use super::asking::await_reply;
use super::calls::CallResult;
use super::capabilities::Setback;
use super::events::{Event, Listener};
use super::history::role;
use super::turn::Halt;
use crate::config::capabilities::Served;
use crate::error::{Error, Result};
use crate::files::Operation;
use crate::gate::{ServiceCall, Ticket};
use crate::media::image::{self, Image};
use crate::media::ocr;
use crate::model::choice::Choice;
use crate::model::{Expect, Item, Model, NoReply, Prompt, side};
use crate::text;
use crate::tools::capabilities::Generate;

/// Tesseract misses much of a screen's small print at its true size.
const SCREEN_ENLARGEMENT: u32 = 2;
const MOST_IN_A_RESULT: usize = 8;

/// The second model's words are not the answer, so nobody watches them arrive.
struct Unwatched;

impl Listener for Unwatched {
    fn show(&mut self, _: Event<'_>) {}
}

impl Agent<'_> {
    pub(super) fn image_side(&self) -> u32 {
        self.config.settings.images.max_side.map_or_else(|| self.model.image_side(), |side| side.get().into())
    }

    fn sees(&self) -> bool {
        self.config.settings.images.vision.unwrap_or_else(|| self.model.may_see())
    }

    /// The request's images at a size that the model takes.
    pub(super) fn fit_images(&self, images: &[Image]) -> Result<Vec<Image>> {
        let means = &self.config.settings.images;
        if !images.is_empty() && !self.sees() && means.describe.is_none() && !means.ocr {
            return Err(no_means());
        }
        images.iter().map(|image| image.fitted(self.image_side())).collect()
    }

    /// Moves the sound images of an MCP result to `images`, and leaves a line for each.
    pub(super) fn take_images(&self, mut answer: Value, images: &mut Vec<Image>) -> Value {
        let parts = answer.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
        for part in parts.filter(|part| part["type"] == "image").take(MOST_IN_A_RESULT) {
            let image = Image::from_base64(part["data"].as_str().unwrap_or_default());
            let Ok(image) = image.and_then(|image| image.fitted(self.image_side())) else { continue };
            *part = json!({"type": "text", "text": self.prompts.fill("image-follows", &[("type", &image.media_type)])});
            images.push(image);
        }
        answer
    }

    /// Replaces every image with words if the model cannot see. Says whether there was any.
    pub(super) async fn describe_images(&mut self) -> Result<bool, Halt> {
        let mut found = false;
        while let Some(image) = (!self.sees()).then(|| self.history.first_image().cloned()).flatten() {
            let words = match self.put_into_words(image).await {
                Ok(words) => self.config.masker.text(text::head(&words, self.result_bytes()))?.0,
                Err(Setback::Halt(halt)) => return Err(halt),
                Err(setback) => {
                    let reason = setback.into_error();
                    self.warn(&format!("an image was left out: {reason}"))?;
                    self.prompts.fill("image-unseen", &[("reason", &reason.message())])
                }
            };
            self.tell(role::DESCRIPTION, words)?;
            found = true;
        }
        Ok(found)
    }

    async fn put_into_words(&mut self, image: Image) -> Result<String, Setback> {
        let means = &self.config.settings.images;
        match &means.describe {
            // Only OCR knows where on the screen a text is.
            _ if image.is_screen => self.read_text(&image).await,
            Some(served) => self.describe(served, image).await,
            None if means.ocr => self.read_text(&image).await,
            None => Err(no_means().into()),
        }
    }

    async fn read_text(&mut self, image: &Image) -> Result<String, Setback> {
        let mut argv = vec!["tesseract", "stdin", "stdout"];
        argv.extend(self.config.settings.images.ocr_languages.iter().flat_map(|languages| ["-l", languages]));
        argv.extend(["--psm", "11", "tsv"].into_iter().filter(|_| image.is_screen));
        let (argv, times): (Vec<String>, _) =
            (argv.into_iter().map(String::from).collect(), if image.is_screen { SCREEN_ENLARGEMENT } else { 1 });
        let output = self.run_filter("images.ocr", &argv, &image.enlarged(times)?).await?;
        let (mut read, mut template) = (String::from_utf8_lossy(&output).trim().to_owned(), "image-read");
        if image.is_screen {
            let phrases = ocr::phrases(&read, times).into_iter();
            read = phrases.map(|it| format!("{} {} {}", it.x, it.y, it.text)).collect::<Vec<_>>().join("\n");
            template = "image-screen-read";
        } else {
            self.listener.show(Event::Step("The model cannot see, so it gets the image's text by OCR."));
        }
        let read = if read.is_empty() { self.prompts.get("image-no-text") } else { &read };
        Ok(self.prompts.fill(template, &[("text", &read)]))
    }

    async fn describe(&mut self, served: &Served, image: Image) -> Result<String, Setback> {
        side::check_provider(self.config, served, &self.family.choice.provider)?;
        let choice = Choice { provider: served.provider.clone(), model: served.model.clone(), file: None };
        let mut model = Model::new(self.config, &choice, &self.prompts)?;
        let images = vec![image.fitted(model.image_side())?];
        let items = [Item::User { text: self.prompts.get("image-describe").into(), images }];
        let prompt = Prompt { system: "", items: &items, examples: 0, tools: &[], expect: Expect::Text };
        let reply = await_reply(&mut model, prompt, &mut self.gate, &mut Unwatched, &self.cancel).await;
        let reply = reply.ok_or(Halt::Interrupted)?.map_err(NoReply::into_error)?;
        let note = format!("The model cannot see, so it gets a description by {}.", served.model);
        self.listener.show(Event::Step(&note));
        Ok(self.prompts.fill("image-described", &[("model", &served.model), ("text", &reply.text.trim())]))
    }

    pub(super) async fn generate_image(&mut self, ticket: &Ticket, call: Generate) -> Result<CallResult, Setback> {
        let served = self.config.settings.images.generate.as_ref();
        let served = served.ok_or_else(|| Error::new("`images.generate` is not set"))?;
        // Both come first, since an image may cost money.
        let path = self.resolve(&call.path);
        image::format_of(&path)?;
        if self.gate.policy.refuse_read(&path).is_none() && path.symlink_metadata().is_ok() {
            return Ok(self.failure(&ticket.tool, "file-exists", &[("path", &call.path)]));
        }
        let side = self.second_model(served).await?;
        let order = ServiceCall { task: "make an image", server: side.label(), input: call.prompt.clone() };
        let permit = self.admit(ticket, order).await??;
        let request = side.picture_request(&call.prompt, call.size.as_deref());
        let image = side::picture(&self.call_second_model(&side, permit, request).await?)?;
        Ok(self.file(ticket, &call.path, Operation::Save { image }).await?)
    }
}

fn no_means() -> Error {
    Error::new("this model cannot see images")
        .hint("Name one that can in `images.describe`, or set `images.ocr = true` to read their text with Tesseract.")
}
