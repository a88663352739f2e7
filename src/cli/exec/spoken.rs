//! `--audio`, `--speak` and `--speak-to`.

use super::AnswerFile;
use crate::agent::{self, Agent};
use crate::cancel::Cancel;
use crate::cli::approver::Terminal;
use crate::cli::args::RunFlags;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::front::console;
use crate::text;

/// Reads the recording, and fails before any work if a back end is lacking.
pub fn prepare(flags: &RunFlags, config: &Config) -> Result<Option<Vec<u8>>> {
    let (voice, limit) = (&config.settings.voice, config.settings.limits.media_bytes);
    if voice.speak.is_none() && (flags.speak || flags.speak_to.is_some()) {
        return Err(agent::voice::unset("voice.speak"));
    }
    let Some(path) = &flags.audio else { return Ok(None) };
    voice.transcribe.as_ref().ok_or_else(|| agent::voice::unset("voice.transcribe"))?;
    let missing = || Error::new(format!("{} does not exist", path.display())).hint("Check the path after --audio.");
    text::read_limited(path, limit, "limits.media_bytes")?.ok_or_else(missing).map(Some)
}

/// The transcript, once the user has seen it.
pub async fn hear(agent: &mut Agent<'_>, audio: &[u8], flags: &RunFlags, cancel: &Cancel) -> Result<String> {
    let words = agent.transcribe(audio).await?;
    console::note(&format!("Heard: {words}"));
    if flags.yes || Terminal::confirms("Send it? [y/N] ", cancel).await {
        return Ok(words);
    }
    Err(Error::new("the transcript was not sent"))
}

pub(super) async fn say(agent: &mut Agent<'_>, answer: &str, flags: &RunFlags, file: Option<AnswerFile>) -> Result<()> {
    if !flags.speak && file.is_none() {
        return Ok(());
    }
    let audio = agent.speak(answer).await?;
    file.map_or(Ok(()), |file| file.write(&audio))?;
    if flags.speak { agent.play(&audio).await } else { Ok(()) }
}
