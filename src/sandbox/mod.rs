//! Runs commands and file tools confined. `docs/sandbox.md` describes the stages.
//!
//! This file and its neighbours run in the agent. `helper` runs in the processes that it starts.

mod background;
mod environment;
pub mod helper;
mod layout;
pub mod output;
mod placeholders;
pub mod policy;
mod process;
mod protocol;
mod resolve;
mod run_folder;
mod watch;

use std::path::PathBuf;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

pub use self::background::Background;
pub use self::environment::environment;
pub use self::helper::{ENGINE_ROLE, FILES_ROLE};
use self::layout::Layout;
use self::placeholders::Placeholders;
use self::policy::{Mode, Policy};
pub use self::process::{Exit, Running, Streams};
use self::process::{Holder, Prepared};
use self::protocol::{Job, Launch, Namespaces, Program};
pub use self::protocol::{MODEL_PATH, TEMP_PATH};
use self::run_folder::RunFolder;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::files;
use crate::gate::Permit;
use crate::home::Home;

/// A program to run on the agent's or the owner's behalf.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Command {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
}

/// Characters for the standard input of a command that is still running.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Input {
    pub session_id: u32,
    pub chars: String,
}

/// The inference worker, with the only two things that it may touch.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Worker {
    pub model: PathBuf,
    pub cache: PathBuf,
}

/// The confinement of one run. Commands share a temp folder and a loopback network.
pub struct Sandbox {
    policy: Policy,
    home: Home,
    environment: environment::Variables,
    /// Made at the first action, so that a plain answer costs nothing.
    shared: Option<Shared>,
}

struct Shared {
    holder: Holder,
    /// Built while the model thinks, so that the next action starts at once.
    spare: Option<Prepared>,
    last_launch: Option<Launch>,
    placeholders: Placeholders,
    folder: RunFolder,
    /// Protected paths that did not exist at the last launch.
    absent: Vec<PathBuf>,
}

impl Sandbox {
    pub fn new(policy: Policy, home: Home, environment: environment::Variables) -> Self {
        run_folder::sweep(&home);
        Self { policy, home, environment, shared: None }
    }

    pub async fn run(&mut self, permit: Permit<Command>, streams: Streams) -> Result<Running> {
        let Command { argv, cwd } = permit.into_action();
        self.launch(Job { program: Program::Argv(argv), cwd, environment: self.environment.clone() }, streams).await
    }

    /// File tools run in the same sandbox as commands, so one set of limits binds both.
    /// Returns `None` if stopped.
    pub async fn file(
        &mut self,
        permit: Permit<files::Request>,
        limit: Duration,
        stop: &Cancel,
    ) -> Result<Option<files::Outcome>> {
        let request = serde_json::to_vec(&permit.into_action())?;
        let job = Job { program: Program::Role(FILES_ROLE.into()), cwd: "/".into(), environment: Vec::new() };
        let mut streams = Streams::default();
        let (mut input, pipe) = (streams.pipe_input()?, streams.pipe_output()?);
        let mut running = self.launch(job, streams).await?;
        self.prepare_next().await;
        input.write_all(&request).await?;
        drop(input);
        let mut answer = Vec::new();
        let exit = running.drain(pipe, limit, stop, |bytes| answer.extend_from_slice(bytes)).await;
        match (serde_json::from_slice(&answer), exit) {
            (Ok(outcome), _) => Ok(Some(outcome)),
            (Err(_), Exit::Stopped) => Ok(None),
            (Err(_), exit) => Err(Error::new(format!("the file tool ended early: {exit:?}")).hint("Try again.")),
        }
    }

    /// Reports each protected path that has come into being since the last launch.
    pub fn notices(&mut self) -> Vec<String> {
        let Some(shared) = &mut self.shared else { return Vec::new() };
        let created = shared.absent.extract_if(.., |path| path.symlink_metadata().is_ok());
        created
            .map(|path| format!("{} was created. It can make other programs run code, so look at it.", path.display()))
            .collect()
    }

    /// Starts to build a sandbox like the last one. If that fails, the next action builds its own.
    pub async fn prepare_next(&mut self) {
        if let Some(Shared { holder, spare, last_launch: Some(launch), .. }) = &mut self.shared {
            *spare = holder.prepare(launch.clone()).await.ok();
        }
    }

    async fn launch(&mut self, job: Job, streams: Streams) -> Result<Running> {
        let shared = match &mut self.shared {
            Some(shared) => shared,
            empty => empty.insert(Shared::new(&self.policy, &self.home)?),
        };
        let mut launch = Launch::Unprotected;
        if self.policy.mode != Mode::Unprotected {
            let mut layout = Layout::new(&self.policy, shared.folder.temp());
            shared.absent = layout.protect(&self.policy, &mut shared.placeholders)?;
            launch = Launch::Confined(layout.into());
        }
        let spare = match shared.spare.take().filter(|spare| spare.serves(&launch)) {
            Some(spare) => spare.ready().await.ok(),
            None => None,
        };
        let ready = match spare {
            Some(ready) => ready,
            None => shared.holder.prepare(launch.clone()).await?.ready().await?,
        };
        shared.last_launch = Some(launch);
        ready.start(&job, streams).await
    }
}

impl Shared {
    fn new(policy: &Policy, home: &Home) -> Result<Self> {
        let holder = Holder::start(namespaces(policy, policy.network))?;
        layout::refuse_hard_links(policy)?;
        let folder = RunFolder::create(home)?;
        let placeholders = Placeholders::new(&folder);
        Ok(Self { holder, spare: None, last_launch: None, placeholders, folder, absent: Vec::new() })
    }
}

fn namespaces(policy: &Policy, network: bool) -> Namespaces {
    match (policy.mode, network) {
        (Mode::Unprotected, _) => Namespaces::None,
        (_, true) => Namespaces::User,
        (_, false) => Namespaces::UserAndNetwork,
    }
}

/// Starts the inference worker. Whatever the run's mode, it has no network and writes only its cache.
pub async fn start_worker(permit: Permit<Worker>, policy: &Policy, streams: Streams) -> Result<Running> {
    let Worker { model, cache } = permit.into_action();
    let launch = match policy.mode {
        Mode::Unprotected => Launch::Unprotected,
        _ => Launch::Confined(Layout::for_worker(policy, model, cache).into()),
    };
    let job = Job { program: Program::Role(ENGINE_ROLE.into()), cwd: "/".into(), environment: Vec::new() };
    Holder::start(namespaces(policy, false))?.prepare(launch).await?.ready().await?.start(&job, streams).await
}

/// Where an absolute path leads, or would once it was created.
pub fn real_path(path: &std::path::Path) -> PathBuf {
    resolve::follow(path).real
}

pub fn exposure_notice(path: &std::path::Path) -> String {
    format!(
        "{} was replaced from outside, which lifted its protection, so the command was ended. Check it.",
        path.display()
    )
}
