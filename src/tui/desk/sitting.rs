//! The time for which one set of settings holds, and the agent that works under them.

use std::path::Path;

use super::{Desk, Flow, Setting};
use crate::agent::events::Measure;
use crate::agent::session::Start;
use crate::agent::{Agent, Ending, Request, Setup};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::home;
use crate::prompts::Prompts;
use crate::text;
use crate::tui::draw::blocks::Block;
use crate::tui::input::completion;
use crate::tui::screen::{Screen, Ui};
use crate::tui::slash;

pub(super) struct Sitting<'a> {
    pub desk: &'a mut Desk,
    pub ui: Ui,
    pub setting: &'a Setting,
    pub config: &'a Config,
    /// Opened when it is first needed, so that the prompt shows at once and an unused terminal leaves no session.
    pub agent: Option<Agent<'a>>,
    /// Lent to the agent when it opens.
    listener: Option<&'a mut Ui>,
}

impl<'a> Sitting<'a> {
    pub async fn hold(desk: &mut Desk, setting: &Setting) -> Result<Flow> {
        let (ui, mut listener) = (desk.ui.clone(), desk.ui.clone());
        ui.configure(&setting.config);
        ui.with(|screen| {
            let model =
                Path::new(&setting.choice.model).file_name().filter(|_| setting.choice.model.ends_with(".gguf"));
            screen.status.model = model.map_or(setting.choice.model.clone(), |name| name.to_string_lossy().into());
            (screen.status.mode, screen.status.background) = (setting.mode.clone(), 0);
            screen.programs = setting.policy.program_path();
        });
        desk.announcement.take().into_iter().for_each(|text| ui.note(text));
        let mut sitting =
            Sitting { desk, ui, setting, config: &setting.config, agent: None, listener: Some(&mut listener) };
        let flow = sitting.serve().await;
        match sitting.close().await {
            Err(error) if matches!(flow, Flow::Quit) => return Err(error),
            closed => closed.unwrap_or_else(|error| sitting.ui.fail(error)),
        }
        Ok(flow)
    }

    async fn serve(&mut self) -> Flow {
        if let Some((shown, request)) = self.desk.wishes.review.clone() {
            self.turn(Some(&shown), request).await.unwrap_or_else(|error| self.ui.fail(error));
            self.desk.wishes.review = None;
            return Flow::Reload;
        }
        if let Some(task) = self.desk.wishes.preview.clone() {
            self.preview(task).await.unwrap_or_else(|error| self.ui.fail(error));
            self.desk.wishes.preview = None;
            return Flow::Reload;
        }
        // A copy is made now, and a session that is in use is found out now. What waits may be the way out of that.
        if !matches!(self.desk.wishes.start, Start::New)
            && !self.ui.has_queued()
            && let Err(error) = self.agent().map(drop)
        {
            self.ui.fail(error);
        }
        loop {
            let Some(text) = self.ui.next().await else { return Flow::Quit };
            // An agent that failed to open has used up the listener.
            if self.agent.is_none() && self.listener.is_none() {
                self.ui.submit(text);
                return Flow::Reload;
            }
            match self.carry_out(&text).await {
                Ok(Flow::Stay) => {}
                Ok(flow) => return flow,
                Err(error) => {
                    self.ui.fail(error);
                    self.ui.return_unsent();
                    if !text.starts_with('/') {
                        self.ui.with(|screen| screen.give_back(&text));
                    }
                }
            }
            let running =
                self.agent.iter().flat_map(Agent::background_commands).filter(|command| !command.ended).count();
            self.ui.with(|screen| screen.status.background = running);
        }
    }

    async fn carry_out(&mut self, text: &str) -> Result<Flow> {
        if let Some((slash, argument)) = slash::parse(text, &self.config.home).transpose()? {
            return self.command(slash, argument).await;
        }
        let ui = self.ui.clone();
        match text.strip_prefix('!').map(str::trim) {
            Some("") => ui.note("Put a command after the !, as in !git status. It runs in the sandbox."),
            Some(script) => {
                let ending = ui.busy(Screen::OWN_COMMAND, self.agent()?.run_for_owner(script, None)).await;
                self.conclude(ending);
            }
            None => {
                let text = text.strip_prefix(' ').unwrap_or(text);
                self.turn(Some(text), text.into()).await?;
            }
        }
        Ok(Flow::Stay)
    }

    /// `shown` stands for the request on the screen.
    pub async fn turn(&mut self, shown: Option<&str>, text: String) -> Result<()> {
        let (ui, config, limit) = (self.ui.clone(), self.config, self.config.settings.limits.prompt_bytes);
        if text.len() as u64 > limit {
            return Err(text::over_limit("the message", limit, "limits.prompt_bytes"));
        }
        let named = completion::images(&text).map(|name| home::resolve(Path::new(name), &config.cwd));
        let named: Vec<_> = named.filter(|path| path.exists()).collect();
        // The name may be a link that a command made, or come from a paste.
        if let Some(refusal) = named.iter().find_map(|path| self.setting.policy.refuse_read(path)) {
            return Err(Error::new(refusal.reason).hint("Leave that image out."));
        }
        let paths = std::mem::take(&mut self.desk.images).into_iter().chain(named);
        let mut images = paths
            .map(|path| crate::model::Image::load(&path, config.settings.limits.media_bytes))
            .collect::<Result<Vec<_>>>()?;
        images.append(&mut self.desk.pasted);
        let reads_aloud = self.desk.reads_aloud;
        let agent = self.agent()?;
        shown.into_iter().for_each(|shown| ui.with(|screen| screen.show_request(config.redactor.text(shown.into()))));
        if !images.is_empty() {
            ui.show(Block::Step(format!("Attached {}", text::count(images.len(), "image"))));
        }
        let request = Request { text, images, schema: None, verify: false, time: None };
        let ending = ui.busy("Thinking", agent.turn(&request)).await;
        if let (Ending::Answer(answer), true) = (&ending, reads_aloud) {
            return self.read_aloud(answer).await;
        }
        self.conclude(ending);
        Ok(())
    }

    pub fn conclude(&self, ending: Ending) {
        match ending {
            Ending::Answer(_) => return,
            Ending::Interrupted => self.ui.show(Block::Warning("Stopped.".into())),
            Ending::Failed(error) => self.ui.fail(error),
        }
        self.ui.return_unsent();
    }

    pub fn prompts(&self) -> Result<Prompts> {
        let mut prompts = Prompts::load(self.config)?;
        prompts.extend("environment", if self.desk.wishes.plan { "mode-plan" } else { "mode-work" });
        Ok(prompts)
    }

    pub fn agent(&mut self) -> Result<&mut Agent<'a>> {
        let agent = match self.agent.take() {
            Some(agent) => agent,
            None => self.open()?,
        };
        Ok(self.agent.insert(agent))
    }

    fn open(&mut self) -> Result<Agent<'a>> {
        let (prompts, ui) = (self.prompts()?, &self.ui);
        let setup = Setup {
            source: crate::agent::session::TERMINAL,
            choice: &self.setting.choice,
            protection: self.desk.protection(self.config),
            start: &self.desk.wishes.start,
            approver: Some(Box::new(ui.clone())),
            steering: Some(ui.steering()),
            ephemeral: false,
        };
        let listener = self.listener.take().ok_or_else(|| Error::new("the session is closed"))?;
        ui.draw_now();
        let agent = Agent::open(self.config, prompts, setup, listener, ui.cancel())?;
        self.desk.wishes.start = Start::Resume(agent.id().into());
        let measure = agent.measure();
        ui.with(|screen| {
            let window = measure.window.or(screen.status.measure.window);
            screen.status.measure = Measure { window, ..measure };
        });
        Ok(agent)
    }

    pub async fn close(&mut self) -> Result<()> {
        match self.agent.take() {
            Some(agent) => agent.close(false).await,
            None => Ok(()),
        }
    }
}
