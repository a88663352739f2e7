//! The user's microphone, speakers and clipboard. Only the user sets these going, never the model.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::{Agent, voice};
use crate::error::{Error, Result};
use crate::gate::admit_errand;
use crate::ledger::data::Errand;
use crate::media::image::Image;
use crate::media::sound;
use crate::sandbox::attached;
use crate::{platform, text};

/// Each writes 16-bit mono samples at 16 kHz.
const RECORDERS: [&str; 3] = [
    "parecord --raw --format=s16le --rate=16000 --channels=1 --latency-msec=50",
    "arecord -q -t raw -f S16_LE -r 16000 -c 1",
    "rec -q -t raw -e signed -b 16 -r 16000 -c 1 -",
];
const PLAYERS: [&str; 4] = ["paplay", "aplay -q", "play -q -", "ffplay -loglevel error -nodisp -autoexit -"];
const WAYLAND_CLIPBOARD: &str = "wl-paste --type image/png";
const CLIPBOARDS: [&str; 2] = ["xclip -selection clipboard -target image/png -out", "pngpaste -"];

impl Agent<'_> {
    /// Starts the program of `setting`, or else the first of `usual` that is installed.
    fn start_device(
        &self,
        setting: &str,
        own: &[String],
        usual: &[&str],
        errand: fn(Vec<String>) -> Errand,
    ) -> Result<Child> {
        let usual: Vec<Vec<String>> = usual.iter().map(|line| line.split(' ').map(String::from).collect()).collect();
        let path = self.gate.policy.program_path();
        let is_installed = |argv: &&Vec<String>| argv.first().and_then(|name| platform::locate(name, &path)).is_some();
        let argv = Some(own).filter(|own| !own.is_empty()).or(usual.iter().find(is_installed).map(Vec::as_slice));
        let argv = argv.ok_or_else(|| {
            let names: Vec<&str> = usual.iter().filter_map(|argv| Some(argv.first()?.as_str())).collect();
            Error::new(format!("no program for {setting} is installed"))
                .hint(format!("Install one of {}.", names.join(", ")))
        })?;
        let permit = admit_errand(&self.config.home, errand(self.located(setting, argv)?.argv))?;
        attached::piped(permit, self.config.home.root())
    }

    /// Listens until `stop`, and returns a WAV file.
    pub async fn record(&self, stop: impl Future<Output = ()>) -> Result<Vec<u8>> {
        let (settings, mut heard) = (&self.config.settings, Vec::new());
        settings.voice.transcribe.as_ref().ok_or_else(|| voice::unset("voice.transcribe"))?;
        let errand = |argv| Errand::Record { argv };
        let mut recorder = self.start_device("voice.record", &settings.voice.record, &RECORDERS, errand)?;
        let samples = recorder.stdout.take().ok_or_else(|| Error::new("the recorder has no output"))?;
        let mut samples = samples.take(settings.limits.media_bytes);
        tokio::select! {
            () = stop => drop(recorder.start_kill()),
            read = samples.read_to_end(&mut heard) => drop(read?),
        }
        drop(samples);
        let ended = recorder.wait_with_output().await?;
        if heard.is_empty() {
            return Err(Error::new(format!("nothing came from the microphone: {}", text::last_words(&ended.stderr)))
                .hint("Check that one is plugged in and allowed, or name a recorder in `voice.record`."));
        }
        Ok(if heard.starts_with(b"RIFF") { sound::with_true_lengths(heard) } else { sound::wav(&heard) })
    }

    /// Ctrl-C ends it.
    pub async fn play(&self, audio: &[u8]) -> Result<()> {
        let own = &self.config.settings.voice.play;
        let mut player = self.start_device("voice.play", own, &PLAYERS, |argv| Errand::Play { argv })?;
        let input = player.stdin.take();
        let feed = async move { input?.write_all(audio).await.ok() };
        match self.cancel.or(async { tokio::join!(player.wait_with_output(), feed).0 }).await.transpose()? {
            Some(ended) if !ended.status.success() => {
                Err(Error::new(format!("the answer cannot be played: {}", text::last_words(&ended.stderr)))
                    .hint("Check the speakers, or name a player in `voice.play`."))
            }
            _ => Ok(()),
        }
    }

    pub async fn pasted_image(&self) -> Result<Image> {
        let wayland = std::env::var_os("WAYLAND_DISPLAY").filter(|name| !name.is_empty()).map(|_| WAYLAND_CLIPBOARD);
        let usual: Vec<&str> = wayland.into_iter().chain(CLIPBOARDS).collect();
        let reader = self.start_device("the clipboard", &[], &usual, |argv| Errand::Paste { argv })?;
        let ended = tokio::time::timeout(std::time::Duration::from_secs(5), reader.wait_with_output()).await;
        let ended = ended.map_err(|_| Error::new("the clipboard did not answer"))??;
        let limit = self.config.settings.limits.media_bytes;
        if ended.stdout.len() as u64 > limit {
            return Err(text::over_limit("the pasted image", limit, "limits.media_bytes"));
        }
        Image::checked(&ended.stdout).map_err(|_| {
            Error::new("the clipboard holds no image").hint("Copy one, or paste the path of an image file.")
        })
    }
}
