//! Runs commands and file tools confined. `docs/sandbox.md` describes the stages.
//!
//! This file and its neighbours run in the agent. `helper` runs in the processes that it starts.

mod background;
mod environment;
mod globs;
pub mod helper;
mod layout;
pub mod output;
mod placeholders;
pub mod policy;
mod process;
mod profile;
pub mod protected;
mod protocol;
mod refusal;
mod resolve;
mod run_folder;
mod watch;
mod weak;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;

pub use self::background::Background;
pub use self::helper::{ENGINE_ROLE, FILES_ROLE};
use self::layout::Layout;
use self::placeholders::Placeholders;
use self::policy::{Mode, Network, Policy};
pub use self::process::{Exit, Running, Streams};
use self::process::{Holder, Prepared, Ready, Unready};
use self::protocol::{Job, Launch, Namespaces, Program, Restrictions, TEMP_PATH};
use self::run_folder::RunFolder;
pub use self::run_folder::stop_all;
use crate::cancel::Cancel;
use crate::config::{Config, controls};
use crate::error::{Error, Result};
use crate::files;
use crate::gate::Permit;
use crate::net::proxy::{self, Judge};

/// A program to run on the agent's or the owner's behalf.
#[derive(Debug, Clone, Serialize)]
pub struct Command {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// Whether it gets the run's environment, under its own `variables`.
    #[serde(skip)]
    pub inherits: bool,
    #[serde(skip)]
    pub variables: Vec<(&'static str, &'static str)>,
}

impl Command {
    pub fn new(argv: Vec<String>, cwd: PathBuf) -> Self {
        Self { argv, cwd, inherits: true, variables: Vec::new() }
    }

    /// Not a login shell, which would reorder the user's PATH.
    pub fn shell(script: &str, cwd: PathBuf) -> Self {
        let bash = ["/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"]
            .into_iter()
            .find(|path| Path::new(path).exists());
        Self::new(vec![bash.unwrap_or("/bin/sh").into(), "-c".into(), script.into()], cwd)
    }
}

/// Characters for the standard input of a command that is still running.
#[derive(Debug, Clone, Serialize)]
pub struct Input {
    pub session_id: u32,
    pub chars: String,
    /// The start of the line that `chars` goes on with.
    #[serde(skip)]
    pub typed_before: String,
}

/// The inference worker, with the only two things that it may touch.
#[derive(Debug, Clone, Serialize)]
pub struct Worker {
    pub model: PathBuf,
    pub cache: PathBuf,
}

/// The confinement of one run. Commands share a temp folder and a loopback network.
pub struct Sandbox {
    environment: environment::Variables,
    judge: Rc<dyn Judge>,
    /// Started at the first action, so that a plain answer costs nothing.
    holder: Option<Holder>,
    proxy: JoinSet<()>,
    weak: bool,
    /// Built while the model thinks, so that the next action starts at once.
    spare: Option<Prepared>,
    last_launch: Option<Launch>,
    /// Protected paths that did not exist at the last launch.
    absent: Vec<PathBuf>,
    notices: Vec<String>,
    placeholders: Placeholders,
    folder: RunFolder,
}

impl Sandbox {
    pub fn new(config: &Config, policy: &Policy, session: &str, judge: Rc<dyn Judge>) -> Result<Self> {
        run_folder::sweep(&config.home);
        let folder = RunFolder::create(&config.home)?;
        Ok(Self {
            environment: environment::environment(config, policy, session)?,
            judge,
            holder: None,
            proxy: JoinSet::new(),
            weak: false,
            spare: None,
            last_launch: None,
            absent: Vec::new(),
            notices: Vec::new(),
            placeholders: Placeholders::new(&folder),
            folder,
        })
    }

    pub fn is_weak(&self) -> bool {
        self.weak
    }

    pub async fn run(&mut self, policy: &Policy, permit: Permit<Command>, streams: Streams) -> Result<Running> {
        let Command { argv, cwd, inherits, variables } = permit.into_action();
        let mut base = if inherits { self.environment.clone() } else { Vec::new() };
        base.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        let ready = self.ready(policy).await?;
        let environment = environment::for_launch(base, policy, self.weak.then(|| self.folder.temp()).as_deref());
        let mut classes = if policy.forbidden_classes.is_empty() { Default::default() } else { controls::classes()? };
        let forbidden_calls =
            policy.forbidden_classes.keys().filter_map(|class| classes.remove(class)).flatten().collect();
        ready.start(&Job { program: Program::Argv(argv), cwd, environment, forbidden_calls }, streams).await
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
        let request = serde_json::to_vec(&permit.into_action())?;
        let mut streams = Streams::default();
        let (mut input, pipe) = (streams.pipe_input()?, streams.pipe_output()?);
        let mut running = self.ready(policy).await?.start(&Job::role(FILES_ROLE), streams).await?;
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

    /// What the user and the record should be told since the last call.
    pub fn notices(&mut self) -> Vec<String> {
        let created = self.absent.extract_if(.., |path| path.symlink_metadata().is_ok());
        let created = created
            .map(|path| format!("{} was created, and is protected only from now on, so look at it.", path.display()));
        self.notices.drain(..).chain(created).collect()
    }

    /// Starts to build a sandbox like the last one. If that fails, the next action builds its own.
    pub async fn prepare_next(&mut self) {
        // Landlock's rules name files as they are now, so the weaker sandbox is never built ahead.
        if let (Some(holder), Some(launch), false) = (&self.holder, &self.last_launch, self.weak) {
            self.spare = holder.prepare(launch.clone()).await.ok();
        }
    }

    async fn ready(&mut self, policy: &Policy) -> Result<Ready> {
        loop {
            let holder = match self.holder.take() {
                Some(holder) => holder,
                None => self.start_holder(policy)?,
            };
            let launch = self.plan(policy);
            let (holder, launch) = (self.holder.insert(holder), self.last_launch.insert(launch?));
            if let Some(spare) = self.spare.take().filter(|spare| spare.serves(launch))
                && let Ok(ready) = spare.ready().await
            {
                return Ok(ready);
            }
            match holder.prepare(launch.clone()).await?.ready().await {
                Ok(ready) => return Ok(ready),
                Err(Unready::Failed(error)) => return Err(error),
                Err(Unready::NoNamespaces(error))
                    if policy.checks.full_sandbox && policy.writable().next().is_some() =>
                {
                    return Err(error.hint("Run `interpreter doctor` for the cure, or accept the weaker `landlock-only` sandbox with `-c checks.full_sandbox=false`."));
                }
                Err(Unready::NoNamespaces(_)) => {
                    (self.weak, self.holder, self.placeholders) = (true, None, Placeholders::new(&self.folder));
                    self.notices.push(weak::NOTICE.into());
                }
            }
        }
    }

    fn start_holder(&mut self, policy: &Policy) -> Result<Holder> {
        let namespaces = match policy.network {
            _ if self.weak || policy.mode == Mode::Unprotected => Namespaces::None,
            Network::Off => Namespaces::UserAndNetwork,
            Network::Proxied => Namespaces::UserAndProxy,
            Network::Open => Namespaces::User,
        };
        let holder = Holder::start(namespaces)?;
        layout::refuse_hard_links(policy)?;
        if namespaces == Namespaces::UserAndProxy
            && let Some(listener) = holder.proxy_listener()?
        {
            self.proxy.spawn_local(proxy::serve(listener, self.judge.clone()));
        }
        Ok(holder)
    }

    fn plan(&mut self, policy: &Policy) -> Result<Launch> {
        if policy.mode == Mode::Unprotected {
            return Ok(Launch::Unprotected);
        }
        if self.weak {
            return Ok(Launch::Weak(weak::restrictions(policy, &self.folder.temp())));
        }
        let layout;
        (layout, self.absent) = Layout::new(policy, self.folder.temp(), &mut self.placeholders)?;
        let own = ["/dev"].into_iter().chain(layout.private_temp.as_ref().map(|_| TEMP_PATH)).map(PathBuf::from);
        let restrictions = Restrictions::new(policy, policy.writable().cloned().chain(own).collect());
        Ok(Launch::Confined(layout.into(), restrictions))
    }
}

/// Starts the inference worker. Whatever the run's mode, it has no network and writes only its cache.
/// Also returns the paths at which it finds those two.
pub async fn start_worker(permit: Permit<Worker>, policy: &Policy, streams: Streams) -> Result<(Running, Worker)> {
    let worker = permit.into_action();
    let closed = Restrictions { unix_sockets: Some(Vec::new()), ..Restrictions::default() };
    let layout = Layout::for_worker(policy, worker.model.clone(), worker.cache.clone());
    let confined = Launch::Confined(layout.into(), Restrictions { writable: vec![TEMP_PATH.into()], ..closed.clone() });
    let build =
        async |namespaces, launch| Ok::<_, Error>(Holder::start(namespaces)?.prepare(launch).await?.ready().await);
    let (ready, places) = match build(Namespaces::UserAndNetwork, confined).await? {
        Err(Unready::NoNamespaces(_)) => {
            let readable = [worker.model.clone(), worker.cache.clone(), "/proc".into(), "/sys".into()];
            let weak = Restrictions { writable: vec![worker.cache.clone()], readable: Some(readable.into()), ..closed };
            (build(Namespaces::None, Launch::Weak(weak)).await?, worker.clone())
        }
        ready => (ready, Worker { model: protocol::MODEL_PATH.into(), cache: TEMP_PATH.into() }),
    };
    let (ready, places) = match ready {
        Err(_) if policy.mode == Mode::Unprotected => (build(Namespaces::None, Launch::Unprotected).await?, worker),
        ready => (ready, places),
    };
    let ready = ready.map_err(|(Unready::NoNamespaces(error) | Unready::Failed(error))| error)?;
    Ok((ready.start(&Job::role(ENGINE_ROLE), streams).await?, places))
}

/// Where an absolute path leads, or would once it was created.
pub fn real_path(path: &Path) -> PathBuf {
    resolve::follow(path).real
}

pub fn exposure_notice(path: &Path) -> String {
    format!(
        "{} was replaced from outside, which lifted its protection, so the command was ended. Check it.",
        path.display()
    )
}
