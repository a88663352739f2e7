//! Carries out what the user sends, one thing at a time.
//!
//! An agent keeps its settings for as long as it lives. So a change of model, mode or session ends it, and the next
//! message opens another on the same record, whose `session` entry says what is now in force.

mod commands;
mod extensions;
mod extras;
mod first_run;
mod media;
mod models;
mod reports;
mod sessions;
mod sitting;
mod undoing;

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use self::sitting::Sitting;
use super::draw::blocks::Block;
use super::draw::rows::{Row, span};
use super::draw::style::{BOLD, DIM};
use super::screen::Ui;
use crate::agent::session::Start;
use crate::config::settings::ApprovalPolicy;
use crate::config::{Config, Overrides};
use crate::error::Result;
use crate::front::forward;
use crate::gate::approval;
use crate::home::{self, Home};
use crate::ledger::index::Summary;
use crate::model::choice::{self, Choice};
use crate::model::local;
use crate::sandbox::policy::{Choices, Policy};
use crate::supply::pin;

/// What the command line decides.
pub struct Launch {
    pub overrides: Overrides,
    pub added: Vec<PathBuf>,
    pub unprotected: bool,
    pub yolo: bool,
    pub images: Vec<PathBuf>,
    pub prompt: Option<String>,
    pub opening: Option<Opening>,
}

/// An earlier session to start from.
pub struct Opening {
    pub name: Option<String>,
    pub last: bool,
    pub any_folder: bool,
    pub copy: bool,
}

/// What the user has chosen so far. If a change to it cannot be had, it goes back to what it was.
#[derive(Clone)]
struct Wishes {
    overrides: Overrides,
    unprotected: bool,
    /// The provider and the model, if they were chosen here.
    model: Option<(String, String)>,
    plan: bool,
    /// A request that gets one read-only turn.
    review: Option<(String, String)>,
    /// A request that gets one turn on an overlay.
    preview: Option<String>,
    start: Start,
    /// The session that was resumed, whose model is kept.
    resumed: Option<Summary>,
}

impl Wishes {
    fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.overrides.flags.push((key, value.into()));
    }
}

struct Desk {
    ui: Ui,
    home: Home,
    wishes: Wishes,
    added: Vec<PathBuf>,
    yolo: bool,
    /// For the first request.
    images: Vec<PathBuf>,
    /// From the clipboard, for the next request.
    pasted: Vec<crate::model::Image>,
    reads_aloud: bool,
    warned_of: HashSet<String>,
    /// Said once a change has been found to work.
    announcement: Option<String>,
}

/// Settings that have been found to work together.
struct Setting {
    config: Config,
    choice: Choice,
    policy: Policy,
    mode: String,
}

enum Flow {
    Stay,
    /// The wishes have changed.
    Reload,
    Quit,
}

/// Returns the session that was open at the end.
pub async fn run(ui: Ui, launch: Launch, config: Config) -> Result<Option<String>> {
    let Launch { overrides, added, unprotected, yolo, images, prompt, opening } = launch;
    let wishes = Wishes {
        overrides,
        unprotected,
        model: None,
        plan: false,
        review: None,
        preview: None,
        start: Start::New,
        resumed: None,
    };
    let home = config.home.clone();
    let mut desk = Desk {
        ui,
        home,
        wishes,
        added,
        yolo,
        images,
        pasted: Vec::new(),
        reads_aloud: false,
        warned_of: HashSet::new(),
        announcement: None,
    };
    pin::enforce(&config, None)?;
    desk.ui.configure(&config);
    desk.greet(&config);
    let Some(config) = desk.first_run(config, opening).await? else { return Ok(None) };
    desk.ui.show_composer();
    let mut setting = desk.settle(config).await?;
    prompt.into_iter().for_each(|prompt| desk.ui.submit(prompt));
    loop {
        let (before, ui) = (desk.wishes.clone(), desk.ui.clone());
        let warn = |text: &str| ui.show(Block::Warning(text.into()));
        if let Flow::Quit = forward::warning_during(&setting.config, Sitting::hold(&mut desk, &setting), warn).await? {
            return Ok(desk.session().map(str::to_owned));
        }
        match async { desk.settle(desk.load()?).await }.await {
            Ok(changed) => setting = changed,
            Err(error) => {
                desk.ui.fail(error);
                // It was meant for settings that are not in force.
                desk.ui.return_unsent();
                let resumed = |wishes: &Wishes| wishes.resumed.as_ref().map(|session| session.id.clone());
                let is_another = resumed(&desk.wishes) != resumed(&before);
                desk.wishes = Wishes { start: desk.wishes.start.clone(), review: None, preview: None, ..before };
                desk.announcement = None;
                if is_another {
                    desk.begin_anew("That session was not sent to this model. This is a new one.");
                }
            }
        }
    }
}

impl Desk {
    fn greet(&self, config: &Config) {
        let in_home =
            home::user_home().and_then(|user| Some(PathBuf::from("~").join(config.cwd.strip_prefix(user).ok()?)));
        let folder = in_home.as_deref().unwrap_or(&config.cwd).components().collect::<PathBuf>();
        let spans = vec![
            span("interpreter", BOLD),
            span(format!(" {} in {}", env!("CARGO_PKG_VERSION"), folder.display()), DIM),
        ];
        self.ui.show(Block::Sequel(vec![Row { spans, ..Row::default() }]));
    }

    fn load(&self) -> Result<Config> {
        let mut overrides = self.wishes.overrides.clone();
        if let Some((provider, model)) = self.wishes.model.clone() {
            overrides.local_server = false;
            overrides.flags.extend([("model_provider", provider.into()), ("model", model.into())]);
        }
        Config::load(self.home.clone(), &overrides)
    }

    async fn settle(&mut self, mut config: Config) -> Result<Setting> {
        for warning in std::mem::take(&mut config.warnings) {
            self.warned_of.insert(warning.clone()).then(|| self.ui.show(Block::Warning(warning)));
        }
        if self.wishes.preview.is_some() {
            config.allow_writing_unless_a_mode_is_set();
        }
        if self.wishes.overrides.local_server && self.wishes.model.is_none() {
            local::choose_server(&mut config).await?;
        }
        self.wishes.resumed.iter().try_for_each(|session| crate::front::sessions::keep_model(&mut config, session))?;
        local::choose_model(&mut config).await?;
        config.settings.approval_policy = Some(approval::policy_for(&config, !self.yolo)?);
        let choice = choice::choose(&config)?;
        pin::enforce(&config, Some(&choice))?;
        let policy = Policy::new(&config, self.protection(&config))?;
        let mode = match (policy.label(), config.settings.approval_policy) {
            _ if policy.preview => "preview".into(),
            _ if self.wishes.plan => "plan (read-only)".into(),
            ("workspace-write", Some(ApprovalPolicy::Untrusted)) => "ask-first".into(),
            (label, _) => label.into(),
        };
        Ok(Setting { config, choice, policy, mode })
    }

    fn protection(&self, config: &Config) -> Choices<'_> {
        Choices {
            added: &self.added,
            unprotected: self.wishes.unprotected,
            only_look: self.wishes.plan || self.wishes.review.is_some(),
            attended: config.settings.approval_policy != Some(ApprovalPolicy::Never),
            preview: self.wishes.preview.is_some(),
        }
    }

    /// The session that is on record, once there is one.
    fn session(&self) -> Option<&str> {
        if let Start::Resume(id) = &self.wishes.start { Some(id) } else { None }
    }

    fn reload(&mut self, announcement: impl Into<String>) -> Flow {
        self.announcement = Some(announcement.into());
        Flow::Reload
    }
}
