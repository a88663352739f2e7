//! Speaking a request, hearing the answer, and pasting an image.

use std::cell::Cell;

use super::sitting::Sitting;
use crate::agent::voice;
use crate::error::Result;
use crate::tui::screen::Menu;

impl Sitting<'_> {
    /// Nothing is sent until the user has seen the transcript, and had the chance to correct it.
    pub async fn listen(&mut self) -> Result<()> {
        let (ui, is_wanted) = (self.ui.clone(), Cell::new(true));
        let agent = self.agent()?;
        let menu = Menu::new("Listening", [("Finish", "Esc discards it")]);
        let stop = async { is_wanted.set(ui.choose(menu).await.is_some()) };
        let audio = agent.record(stop).await;
        ui.dismiss();
        if !is_wanted.get() {
            return Ok(());
        }
        let heard = ui.busy("Transcribing", agent.transcribe(&audio?)).await?;
        match ui.ask_for("Heard. Enter sends it", &heard).await.filter(|words| !words.trim().is_empty()) {
            Some(words) => self.turn(Some(&words), words.clone()).await,
            None => Ok(()),
        }
    }

    pub fn switch_speech(&mut self) -> Result<()> {
        self.config.settings.voice.speak.as_ref().ok_or_else(|| voice::unset("voice.speak"))?;
        self.desk.reads_aloud ^= true;
        self.ui.note(if self.desk.reads_aloud { "Answers are now read aloud." } else { "Answers are now silent." });
        Ok(())
    }

    pub async fn read_aloud(&mut self, answer: &str) -> Result<()> {
        let (ui, agent) = (self.ui.clone(), self.agent()?);
        let reading = async {
            let audio = agent.speak(answer).await?;
            agent.play(&audio).await
        };
        ui.busy("Speaking", reading).await
    }

    pub async fn paste_image(&mut self) -> Result<()> {
        let image = self.agent()?.pasted_image().await?;
        let (width, height) = image.size()?;
        self.desk.pasted.push(image);
        self.ui.note(format!("An image of {width} by {height} goes with your next message."));
        Ok(())
    }
}
