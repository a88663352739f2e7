//! macOS: the keeper and its job run under a Seatbelt profile.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};
use tokio::task::JoinSet;

use super::Running;
use crate::cancel::Cancel;
use crate::error::{Context, Result};
use crate::net::proxy::{self, Judge};
use crate::os::{self, Canonical};
use crate::paths;
use crate::sandbox::job::{ENGINE_ROLE, Exit, Job, KILLED, Program, Streams, unavailable};
use crate::sandbox::placeholders::Placeholders;
use crate::sandbox::policy::{Mode, Network, Policy};
use crate::sandbox::protected::Protection;
use crate::sandbox::run_folder::RunFolder;
use crate::sandbox::seatbelt::Profile;
use crate::sandbox::{Worker, environment, hard_links};

/// By its full path, so that nothing on PATH stands in for it.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const PROBE_LIMIT: Duration = Duration::from_secs(20);
const PARENT_INTERVAL: Duration = Duration::from_millis(100);

pub struct Confinement {
    judge: Rc<dyn Judge>,
    proxy: JoinSet<()>,
    proxy_address: Option<SocketAddr>,
    probed: bool,
    /// Protected paths that did not exist at the last launch. The profile keeps them from being created.
    pub absent: Vec<PathBuf>,
    pub notices: Vec<String>,
    placeholders: Placeholders,
}

impl Confinement {
    pub fn new(folder: &RunFolder, judge: Rc<dyn Judge>) -> Self {
        Self {
            judge,
            proxy: JoinSet::new(),
            proxy_address: None,
            probed: false,
            absent: Vec::new(),
            notices: Vec::new(),
            placeholders: Placeholders::new(folder),
        }
    }

    pub fn name(&self) -> &'static str {
        "seatbelt"
    }

    pub async fn prepare_next(&mut self) {}

    pub async fn start(&mut self, policy: &Policy, folder: &RunFolder, job: Job, streams: Streams) -> Result<Running> {
        super::refuse_classes(policy)?;
        if policy.mode == Mode::Unprotected {
            return super::start(Vec::new(), job, streams);
        }
        if policy.network == Network::Proxied && self.proxy_address.is_none() {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.context("cannot start the proxy")?;
            self.proxy_address = Some(listener.local_addr()?);
            self.proxy.spawn_local(proxy::serve(listener, self.judge.clone()));
        }
        self.hold_places(policy)?;
        let (temp, port) = (folder.temp(), self.proxy_address.map(|address| address.port()));
        let wrapper = wrapper(&Profile::for_commands(policy, &temp, port))?;
        if !self.probed {
            hard_links::refuse(policy)?;
            probe(wrapper.clone()).await?;
            self.probed = true;
        }
        let proxy = self.proxy_address.map(|address| address.to_string()).unwrap_or_default();
        let environment = environment::for_launch(job.environment, policy, &temp, &proxy);
        super::start(wrapper, Job { environment, ..job }, streams)
    }

    /// Names ignore case here, so a reserved one must exist for `.AGENTS` to lead to the rule for `.agents`.
    fn hold_places(&mut self, policy: &Policy) -> Result<()> {
        self.absent.clear();
        for entry in policy.protected.iter().filter(|entry| entry.protection != Protection::Hidden) {
            let trail = paths::follow(&entry.path);
            let place = trail.missing.as_ref().unwrap_or(&trail.real);
            if entry.protection == Protection::Reserved && policy.is_writable(place) {
                self.placeholders.hold(place)?;
            } else if trail.missing.is_some() && policy.is_writable(place) {
                self.absent.push(entry.path.clone());
            }
        }
        Ok(())
    }
}

pub async fn start_worker(worker: Worker, policy: &Policy, streams: Streams) -> Result<(Running, Worker)> {
    let wrapper = wrapper(&Profile::for_worker(policy, &worker.model, &worker.cache, worker.gpu))?;
    Ok((super::start(wrapper, Job::role(ENGINE_ROLE), streams)?, worker))
}

fn wrapper(profile: &Profile) -> Result<Vec<OsString>> {
    let own = os::own_program().and_then(|path| path.canonical()).context("cannot find this program's file")?;
    Ok([vec![SANDBOX_EXEC.into()], profile.arguments(&own)].concat())
}

/// A profile that does not load would otherwise look like a command that failed.
async fn probe(wrapper: Vec<OsString>) -> Result<()> {
    let (mut streams, mut complaint) = (Streams::default(), Vec::new());
    let pipe = streams.pipe_both()?;
    let job = Job { program: Program::Argv(vec!["/usr/bin/true".into()]), ..Job::role("") };
    let mut running = super::start(wrapper, job, streams).map_err(|error| unavailable(error.message()))?;
    match running.drain(pipe, PROBE_LIMIT, &Cancel::default(), |bytes| complaint.extend_from_slice(bytes)).await {
        Exit::Code(0) => Ok(()),
        exit => {
            Err(unavailable(&format!("{exit:?}: {}", crate::text::summary(&String::from_utf8_lossy(&complaint), 300))))
        }
    }
}

/// The keeper leaves the terminal by itself, which a leader of a process group could not.
pub fn detach(_: &mut tokio::process::Command) {}

/// Runs the program until it ends, the agent asks, or the agent is gone.
#[expect(clippy::disallowed_methods, reason = "the keeper starts the permitted command")]
pub fn keep(program: &str, arguments: &[String]) -> io::Result<i32> {
    process::setsid()?;
    let agent = process::getppid().filter(|parent| !parent.is_init()).ok_or(io::ErrorKind::BrokenPipe)?;
    // Only where Seatbelt refuses this is it safe to signal whatever can be signalled.
    let confined = process::test_kill_process(agent) == Err(Errno::PERM);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let asked = os::stop_requests(true)?;
        let mut child = tokio::process::Command::new(program).args(arguments).process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let orphaned = async {
            while process::getppid() == Some(agent) {
                tokio::time::sleep(PARENT_INTERVAL).await;
            }
        };
        let status = tokio::select! { status = child.wait() => status.ok(), () = asked => None, () = orphaned => None };
        let _ = group.map(|group| process::kill_process_group(group, Signal::KILL));
        if confined {
            end_the_rest();
        }
        Ok(status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal))).unwrap_or(KILLED))
    })
}

/// A signal reaches only this sandbox's processes, so this ends those that left the group and no others.
fn end_the_rest() {
    let (mut tried, mut ended_any) = (HashSet::from([process::getpid()]), true);
    while ended_any {
        let untried = os::all_processes().into_iter().filter(|id| tried.insert(*id));
        ended_any = untried.filter(|id| process::kill_process(*id, Signal::KILL).is_ok()).count() > 0;
    }
}
