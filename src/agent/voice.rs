//! Speech to text and text to speech, by a local program or a server.

use super::Agent;
use super::capabilities::Setback;
use crate::config::capabilities::Backend;
use crate::digest;
use crate::error::{Error, Result};
use crate::gate::ServiceCall;
use crate::home::durable;
use crate::media::sound;
use crate::model::side;

impl Agent<'_> {
    /// The words in a recording. It is dropped afterwards, unless `voice.keep` is set.
    pub async fn transcribe(&mut self, audio: &[u8]) -> Result<String> {
        let words = self.recognise(audio).await.map_err(Setback::into_error)?;
        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
        if words.is_empty() {
            return Err(Error::new("no words were heard").hint("Check the microphone's level, and speak again."));
        }
        Ok(words)
    }

    async fn recognise(&mut self, audio: &[u8]) -> Result<String, Setback> {
        const SETTING: &str = "voice.transcribe";
        let ending = sound::ending(audio)
            .ok_or_else(|| Error::new("that is not a recording").hint("Use WAV, MP3, FLAC, Ogg, M4A or WebM."))?;
        let (voice, sha256) = (&self.config.settings.voice, digest::of(audio));
        if voice.keep && !self.is_ephemeral {
            let name = format!("{}-{}.{ending}", self.id(), &sha256[..12]);
            durable::create_dir(&self.config.home.recordings())?;
            durable::write(&self.config.home.recordings().join(name), audio)?;
        }
        match voice.transcribe.as_ref().ok_or_else(|| unset(SETTING))? {
            Backend::Program(argv) => Ok(String::from_utf8_lossy(&self.run_filter(SETTING, argv, audio).await?).into()),
            Backend::Served(served) => {
                let side = self.second_model(served).await?;
                let input = format!("a recording with SHA-256 {sha256}");
                let call = ServiceCall { task: "transcribe", server: side.label(), input };
                Ok(side::transcript(
                    &self.call_for_setting(SETTING, &side, call, side.transcript_request(audio, ending)?).await?,
                )?)
            }
        }
    }

    /// `words` as sound.
    pub async fn speak(&mut self, words: &str) -> Result<Vec<u8>> {
        let audio = self.synthesise(words).await.map_err(Setback::into_error)?;
        match sound::ending(&audio) {
            Some(_) => Ok(sound::with_true_lengths(audio)),
            None => Err(Error::new("`voice.speak` gave no sound").hint("It must write a WAV file to its output.")),
        }
    }

    async fn synthesise(&mut self, words: &str) -> Result<Vec<u8>, Setback> {
        const SETTING: &str = "voice.speak";
        match self.config.settings.voice.speak.as_ref().ok_or_else(|| unset(SETTING))? {
            Backend::Program(argv) => self.run_filter(SETTING, argv, words.as_bytes()).await,
            Backend::Served(served) => {
                let side = self.second_model(served).await?;
                let call = ServiceCall { task: "speak", server: side.label(), input: words.into() };
                self.call_for_setting(SETTING, &side, call, side.speech_request(words)).await
            }
        }
    }
}

pub fn unset(setting: &str) -> Error {
    Error::new(format!("`{setting}` is not set")).hint("Name a program or a server there; see docs/capabilities.md.")
}
