//! The `computer` tool, and the private display that it works on.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::ChildStdout;

use super::Agent;
use super::calls::CallResult;
use super::capabilities::Setback;
use super::events::Event;
use super::turn::Halt;
use crate::config::capabilities::Display;
use crate::error::{Error, Result};
use crate::gate::{Permit, ScreenStep, Ticket};
use crate::ledger::data;
use crate::media::image::Image;
use crate::os;
use crate::sandbox::filters::{self, Bounds};
use crate::sandbox::policy::Network;
use crate::sandbox::{Command, Running, Streams};
use crate::screen::{self, Job, Step};
use crate::tools::capabilities::COMPUTER;

const SETTING: &str = "tools.computer";
const LONGEST_START: Duration = Duration::from_secs(30);

/// An X server in the session's sandbox. It ends when this is dropped.
pub struct PrivateDisplay {
    /// What leads a program to it.
    pub variables: Vec<(String, String)>,
    _server: (Running, Lines<BufReader<ChildStdout>>),
}

impl Agent<'_> {
    /// It comes before any command, so that every program that the model starts finds it.
    pub(super) async fn open_display(&mut self, code_blocks: bool) -> Result<(), Halt> {
        if self.display.is_some() || !self.tools.iter().any(|tool| tool.name == COMPUTER) {
            return Ok(());
        }
        if code_blocks {
            return Ok(self.warn_once("`computer` is unused, as this model calls no tools")?);
        }
        if self.config.settings.computer.display == Display::Desktop {
            self.check_desktop()?;
            return Ok(self.warn_once(
                "`computer` works on your real desktop. That reaches past the sandbox: the model sees every window, \
                 can do all that you can with mouse and keys, and none of it can be undone",
            )?);
        }
        match self.start_display().await {
            Ok(display) => self.display = Some(display),
            Err(Setback::Halt(halt)) => return Err(halt),
            Err(setback) => return Err(setback.into_error().into()),
        }
        Ok(())
    }

    /// Whoever can type on the desktop can undo any of these limits.
    fn check_desktop(&self) -> Result<()> {
        let limits = [
            (self.config.managed.file.is_some(), "a managed policy"),
            (self.gate.policy.profile.is_some(), "a permission profile"),
            (self.config.settings.offline, "`offline`"),
            (self.only_looks(), "a run that changes nothing"),
        ];
        let Some((_, limit)) = limits.into_iter().find(|(applies, _)| *applies) else { return Ok(()) };
        Err(Error::new(format!("the real desktop reaches past the sandbox, so it cannot be used with {limit}"))
            .hint("Set `computer.display = \"private\"`."))
    }

    async fn start_display(&mut self) -> Result<PrivateDisplay, Setback> {
        let computer = &self.config.settings.computer;
        let mut server = self.located(SETTING, &["Xvfb".into()])?;
        let permit = self.admit_setting(SETTING, self.screen_helper()?).await?;
        let key: String = self.ask_screen(permit, &Job::Key, false).await?;
        self.note_ending(Ok(0))?;
        // A sandbox with its own network has a loopback that nobody else reaches, and no sockets in files.
        let (listening, host) = match self.gate.policy.network {
            Network::Open => ("-nolisten tcp", ""),
            Network::Proxied | Network::Off => ("-listen tcp -nolisten unix -nolisten local", "127.0.0.1"),
        };
        let size = format!("{}x{}x24", computer.width, computer.height);
        let options = format!("-displayfd 1 -noreset -extension MIT-SHM -screen 0 {size} {listening} -auth");
        server.argv.extend(options.split(' ').map(String::from).chain([key.clone()]));
        let (permit, mut streams) = (self.admit_setting(SETTING, server).await?, Streams::default());
        let mut said = BufReader::new(streams.pipe_both()?).lines();
        let running = self.sandbox.run(&self.gate.policy, permit, streams).await?;
        let number = self.cancel.or(display_number(&mut said)).await.ok_or(Halt::Interrupted)?;
        self.note_ending(number.as_ref().map(|_| 0))?;
        let variables =
            [("DISPLAY", format!("{host}:{}", number?)), ("XAUTHORITY", key), ("WAYLAND_DISPLAY", String::new())];
        Ok(PrivateDisplay {
            variables: variables.map(|(name, value)| (name.into(), value)).into(),
            _server: (running, said),
        })
    }

    fn screen_helper(&self) -> Result<Command> {
        let argv = vec![os::own_program()?.to_string_lossy().into_owned(), screen::ROLE.into()];
        let variables = self.display.iter().flat_map(|display| display.variables.clone()).collect();
        Ok(Command { variables, ..Command::new(argv, self.config.cwd.clone()) })
    }

    async fn ask_screen<T: DeserializeOwned>(
        &mut self,
        permit: Permit<Command>,
        job: &Job,
        desktop: bool,
    ) -> Result<T, Setback> {
        let input = serde_json::to_vec(job).map_err(Error::from)?;
        let bounds =
            Bounds { time: self.time_limit(), bytes: self.config.settings.limits.media_bytes, stop: &self.cancel };
        let output = match desktop {
            true => filters::unconfined(permit, &input, bounds).await?,
            false => self.sandbox.filter(&self.gate.policy, permit, &input, bounds).await?,
        };
        let answer: Result<T, String> =
            serde_json::from_slice(&output.ok_or(Halt::Interrupted)?).map_err(Error::from)?;
        Ok(answer.map_err(Error::new)?)
    }

    pub(super) async fn use_computer(&mut self, ticket: &Ticket, step: Step) -> Result<CallResult, Setback> {
        let computer = &self.config.settings.computer;
        let (desktop, settle_ms) = (computer.display == Display::Desktop, computer.settle_ms);
        // Without its display, the helper would find the user's.
        if !desktop && self.display.is_none() {
            return Err(Error::new("the private display is not running").into());
        }
        step.presses()?;
        let action = ScreenStep { step: step.clone(), desktop, command: self.screen_helper()? };
        let permit = self.admit(ticket, action).await??;
        self.listener.show(Event::Step(&step.describe()));
        let job = Job::Step { step, side: self.image_side(), settle_ms };
        let image: Image = self.ask_screen(permit.command(), &job, desktop).await?;
        let (width, height) = image.size()?;
        let text = self.prompts.fill("screen-shown", &[("width", &width), ("height", &height)]);
        let details = data::Outcome { images: vec![Image { is_screen: true, ..image }], ..Default::default() };
        Ok(CallResult { text, details, ..CallResult::default() })
    }
}

/// Xvfb writes it on a line once it is ready.
async fn display_number(said: &mut Lines<BufReader<ChildStdout>>) -> Result<u16> {
    let mut complaint = String::new();
    while let Ok(Ok(Some(line))) = tokio::time::timeout(LONGEST_START, said.next_line()).await {
        match line.trim().parse() {
            Ok(number) => return Ok(number),
            Err(_) => complaint.extend([" ", &line]),
        }
    }
    Err(Error::new(format!("the private display did not start: {}", crate::text::summary(&complaint, 400)))
        .hint("Check `computer.width` and `computer.height`, and run `interpreter doctor`."))
}
