//! Runs commands and file tools confined. `docs/sandbox.md` describes the stages.
//!
//! Each system has a `Confinement` and a `Running` of its own, with the same methods.

pub mod attached;
mod background;
mod environment;
mod extension;
pub mod filters;
mod globs;
#[cfg(unix)]
mod hard_links;
mod job;
#[cfg(not(target_os = "linux"))]
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
pub mod output;
#[cfg(unix)]
mod placeholders;
pub mod policy;
mod profile;
pub mod protected;
mod reach;
mod refusal;
mod run_folder;
#[cfg(any(target_os = "macos", all(test, unix)))]
mod seatbelt;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;

pub use self::background::{Background, INTERRUPT, Interactive};
pub use self::environment::IN_TEMP;
pub use self::extension::Needs;
pub use self::job::{ENGINE_ROLE, Exit, FILES_ROLE, Streams};
use self::job::{Job, Program};
#[cfg(not(target_os = "linux"))]
use self::keeper as system;
#[cfg(target_os = "linux")]
use self::linux as system;
use self::policy::Policy;
pub use self::reach::Overlay;
pub use self::run_folder::{RunFolder, anything_runs, remove_tree, stop_all, sweep};
pub use self::system::{Running, run_helper};
use crate::cancel::Cancel;
use crate::config::{Config, controls};
use crate::error::{Error, Result};
use crate::gate::Permit;
use crate::net::proxy::Judge;
use crate::{files, os};

/// Windows has no sandbox for commands, so each one is put to the owner instead.
pub const CONFINES_COMMANDS: bool = cfg!(unix);

/// A program to run on the agent's or the owner's behalf.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Command {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// Whether it gets the run's environment, under its own `variables`.
    #[serde(skip)]
    pub inherits: bool,
    #[serde(skip)]
    pub variables: Vec<(String, String)>,
    /// The script as the model wrote it, where it was fitted to this system.
    #[serde(skip)]
    pub adapted_from: Option<String>,
}

impl Command {
    pub fn new(argv: Vec<String>, cwd: PathBuf) -> Self {
        Self { argv, cwd, inherits: true, variables: Vec::new(), adapted_from: None }
    }

    pub fn shell(script: &str, cwd: PathBuf) -> Self {
        Self::new([os::shell(), vec![script.into()]].concat(), cwd)
    }
}

/// Characters for the standard input of a command that is still running.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Input {
    pub session_id: u32,
    pub chars: String,
    /// The start of the line that `chars` goes on with.
    #[serde(skip)]
    pub typed_before: String,
}

/// The inference worker, with the only things that it may touch.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Worker {
    pub model: PathBuf,
    pub cache: PathBuf,
    /// It runs the model on a graphics device.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gpu: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<PathBuf>,
}

/// The confinement of one run. Commands share a temp folder and a loopback network.
pub struct Sandbox {
    environment: environment::Variables,
    /// Before the folder, which it uses.
    system: system::Confinement,
    folder: RunFolder,
}

impl Sandbox {
    pub fn new(config: &Config, policy: &Policy, session: &str, judge: Rc<dyn Judge>) -> Result<Self> {
        run_folder::sweep(&config.home);
        let (folder, environment) =
            (RunFolder::create(&config.home)?, environment::environment(config, policy, session)?);
        Ok(Self { environment, system: system::Confinement::new(&folder, judge), folder })
    }

    /// `full`, `landlock-only`, `seatbelt` or `job-object`.
    pub fn name(&self) -> &'static str {
        self.system.name()
    }

    pub async fn run(&mut self, policy: &Policy, permit: Permit<Command>, streams: Streams) -> Result<Running> {
        let job = self.job(policy, permit)?;
        self.system.start(policy, &self.folder, job, streams).await
    }

    /// Starts a command that will be typed into: on a terminal of its own where the sandbox has them, else on pipes.
    pub async fn run_interactive(&mut self, policy: &Policy, permit: Permit<Command>) -> Result<Interactive> {
        let job = self.job(policy, permit)?;
        #[cfg(target_os = "linux")]
        return self.system.start_interactive(policy, &self.folder, job).await;
        #[cfg(not(target_os = "linux"))]
        Interactive::on_pipes(async |streams| self.system.start(policy, &self.folder, job, streams).await).await
    }

    fn job(&self, policy: &Policy, permit: Permit<Command>) -> Result<Job> {
        let Command { argv, cwd, inherits, variables, .. } = permit.into_action();
        let mut environment = if inherits { self.environment.clone() } else { Vec::new() };
        environment.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        let forbidden_calls = controls::calls_in(policy.forbidden_classes.keys())?;
        Ok(Job { program: Program::Argv(argv), cwd, environment, forbidden_calls, terminal: false })
    }

    /// File tools run in the same sandbox as commands, so one set of limits binds both.
    /// Returns `None` if stopped.
    pub async fn file(
        &mut self,
        policy: &Policy,
        permit: Permit<files::Request>,
        limit: Duration,
        stop: &Cancel,
    ) -> Result<Option<files::Outcome>> {
        self.file_job(policy, files::Job::File(permit.into_action()), limit, stop).await
    }

    /// Ctrl-C waits for a patch, since stopping it could leave half of it made.
    pub async fn patch(
        &mut self,
        policy: &Policy,
        permit: Permit<files::patch::Patch>,
        limit: Duration,
    ) -> Result<files::patch::Outcome> {
        let outcome = self.file_job(policy, files::Job::Patch(permit.into_action()), limit, &Cancel::default()).await;
        let outcome = outcome.and_then(|outcome| outcome.ok_or_else(|| Error::new("the file tool was stopped")));
        outcome.map_err(|error| Error::new(error.message()).hint("Check the patch's files: some may have changed."))
    }

    async fn file_job<T: DeserializeOwned>(
        &mut self,
        policy: &Policy,
        job: files::Job,
        limit: Duration,
        stop: &Cancel,
    ) -> Result<Option<T>> {
        let mut answer = Vec::new();
        let exit = self.exchange(policy, &job, limit, stop, |bytes| answer.extend_from_slice(bytes)).await?;
        match (serde_json::from_slice(&answer), exit) {
            (Ok(outcome), _) => Ok(Some(outcome)),
            (Err(_), Exit::Stopped) => Ok(None),
            (Err(_), exit) => Err(Error::new(format!("the file tool ended early: {exit:?}")).hint("Try again.")),
        }
    }

    async fn exchange(
        &mut self,
        policy: &Policy,
        job: &files::Job,
        limit: Duration,
        stop: &Cancel,
        sink: impl FnMut(&[u8]),
    ) -> Result<Exit> {
        let request = serde_json::to_vec(job)?;
        let mut streams = Streams::default();
        let (mut input, pipe) = (streams.pipe_input()?, streams.pipe_output()?);
        let mut running = self.system.start(policy, &self.folder, Job::role(FILES_ROLE), streams).await?;
        self.prepare_next().await;
        input.write_all(&request).await?;
        input.flush().await?;
        drop(input);
        Ok(running.drain(pipe, limit, stop, sink).await)
    }

    pub fn overlays(&self, policy: &Policy) -> Vec<Overlay> {
        policy.overlays(&self.folder)
    }

    /// What the user and the record should be told since the last call.
    pub fn notices(&mut self) -> Vec<String> {
        let created = self.system.absent.extract_if(.., |path| path.symlink_metadata().is_ok());
        let created = created
            .map(|path| format!("{} was created, and is protected only from now on, so look at it.", path.display()));
        self.system.notices.drain(..).chain(created).collect()
    }

    /// Starts to build a sandbox like the last one, where that is slow. If it fails, the next action builds its own.
    pub async fn prepare_next(&mut self) {
        self.system.prepare_next().await;
    }
}

/// Starts the inference worker. Whatever the run's mode, it has no network and writes only its cache.
/// Also returns the paths at which it finds those two.
pub async fn start_worker(permit: Permit<Worker>, policy: &Policy, streams: Streams) -> Result<(Running, Worker)> {
    system::start_worker(permit.into_action(), policy, streams).await
}

pub fn exposure_notice(path: &Path) -> String {
    format!(
        "{} was replaced from outside, which lifted its protection, so the command was ended. Check it.",
        path.display()
    )
}
