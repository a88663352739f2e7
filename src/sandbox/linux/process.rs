//! Has sandboxes built, starts jobs in them and follows each to its end.

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream as BlockingStream;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::helper::HOLDER_ROLE;
use super::protocol::{self, Launch, Namespaces, OWN_PROGRAM, Report};
use super::watch::Watch;
use crate::cancel::Cancel;
use crate::error::{Context, Error, Result};
use crate::sandbox::Overlay;
use crate::sandbox::job::{Exit, Job, KILLED, Streams, unavailable};

/// The process that keeps a run's namespaces, and forks a launcher for each job.
pub struct Holder {
    control: BlockingStream,
}

impl Holder {
    #[expect(clippy::disallowed_methods, reason = "the one place where the agent starts a process")]
    pub fn start(namespaces: Namespaces, overlays: &[Overlay]) -> Result<Self> {
        let (control, theirs) = BlockingStream::pair()?;
        protocol::send(&control, &(namespaces, overlays))?;
        // Only this thread starts processes, so no other child can inherit it before it is closed below.
        rustix::io::fcntl_setfd(&theirs, rustix::io::FdFlags::empty())?;
        // It ends when `control` closes, and the runtime then reaps it.
        tokio::process::Command::new(OWN_PROGRAM)
            .arg0("interpreter")
            .args([HOLDER_ROLE, &theirs.as_raw_fd().to_string()])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start the sandbox")?;
        Ok(Self { control })
    }

    /// The socket that a holder with `Namespaces::UserAndProxy` listens on, if it got its namespaces.
    pub fn proxy_listener(&self) -> Result<Option<tokio::net::TcpListener>> {
        let Some(listener) = protocol::receive_descriptor(&self.control)?.map(std::net::TcpListener::from) else {
            return Ok(None);
        };
        listener.set_nonblocking(true)?;
        Ok(Some(tokio::net::TcpListener::from_std(listener)?))
    }

    /// Returns at once. The sandbox is built meanwhile, and does nothing until it is given a job.
    pub async fn prepare(&self, launch: Launch) -> Result<Prepared> {
        let watch = match &launch {
            Launch::Confined(layout, _) => Watch::new(layout.mount_points()),
            Launch::Weak(_) | Launch::Unprotected => Watch::default(),
        };
        let (mut control, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std().and_then(|theirs| theirs.set_nonblocking(false).map(|()| theirs))?;
        protocol::send_descriptor(&self.control, Some(theirs.as_fd()))
            .map_err(|_| unavailable("its helper has ended"))?;
        drop(theirs);
        // A helper that fails early stops reading, and its report says more than the broken pipe would.
        let _ = control.write_all(&protocol::frame(&launch)?).await;
        let places = match &launch {
            Launch::Confined(layout, _) => Watch::new(layout.access.keys().chain(&layout.readable)),
            Launch::Weak(_) | Launch::Unprotected => Watch::default(),
        };
        Ok(Prepared { launch, places, running: Running { control, watch } })
    }
}

/// An empty sandbox. Dropping this takes it down.
pub struct Prepared {
    launch: Launch,
    /// What is mounted without being protected.
    places: Watch,
    running: Running,
}

impl Prepared {
    /// Whether building it afresh for `launch` would give the same.
    pub fn serves(&self, launch: &Launch) -> bool {
        self.launch == *launch && self.running.watch.replaced().or(self.places.replaced()).is_none()
    }

    pub async fn ready(mut self) -> Result<Ready, Unready> {
        match read_report(&mut self.running.control).await {
            Ok(Report::Ready) => Ok(Ready(self.running)),
            Ok(Report::NoNamespaces(cause)) => Err(Unready::NoNamespaces(unavailable(&cause))),
            Ok(Report::Failed(cause)) => Err(Unready::Failed(unavailable(&cause))),
            Ok(Report::Exited(_)) | Err(_) => Err(Unready::Failed(unavailable("its helper ended without a word"))),
        }
    }
}

pub enum Unready {
    NoNamespaces(Error),
    Failed(Error),
}

pub struct Ready(Running);

impl Ready {
    pub async fn start(mut self, job: &Job, streams: Streams) -> Result<Running> {
        let control = &mut self.0.control;
        let hand_over = async {
            for stream in [streams.input, streams.output, streams.errors] {
                protocol::send_descriptor(&*control, stream.as_ref().map(AsFd::as_fd))?;
            }
            control.write_all(&protocol::frame(job)?).await
        };
        hand_over.await.map_err(|cause| unavailable(&format!("its helper did not take the job: {cause}")))?;
        Ok(self.0)
    }
}

/// A job and everything that it started. Dropping this ends them all.
pub struct Running {
    control: UnixStream,
    watch: Watch,
}

impl Running {
    /// Returns only when no process of the job is left.
    pub async fn finish(&mut self, limit: Duration, stop: &Cancel) -> Exit {
        let (mut reports, mut requests) = self.control.split();
        let mut report = std::pin::pin!(read_report(&mut reports));
        let exit = tokio::select! {
            biased;
            report = &mut report => {
                return match (self.watch.replaced(), report) {
                    (Some(path), _) => Exit::Exposed(path.to_owned()),
                    (None, Ok(Report::Exited(code))) => Exit::Code(code.into()),
                    (None, _) => Exit::Code(KILLED),
                };
            }
            () = stop.requested() => Exit::Stopped,
            () = tokio::time::sleep(limit) => Exit::TimedOut,
            path = self.watch.until_replaced() => Exit::Exposed(path),
        };
        let _ = requests.shutdown().await;
        let _ = report.await;
        exit
    }
}

async fn read_report(mut control: impl tokio::io::AsyncRead + Unpin) -> Result<Report> {
    let mut body = vec![0; control.read_u32_le().await?.min(1 << 20) as usize];
    control.read_exact(&mut body).await?;
    Ok(serde_json::from_slice(&body)?)
}
