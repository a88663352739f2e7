//! Starts helper processes and follows them to their end.

use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use super::helper::{HOLDER_ROLE, LAUNCHER_ROLE};
use super::layout::Layout;
use super::protocol::{self, Job, Launch, OWN_PROGRAM, Report};
use crate::cancel::Cancel;
use crate::error::{Context, Error, Result};

const UNAVAILABLE_HINT: &str = "The sandbox needs Linux 5.13 or later with Landlock and unprivileged user \
    namespaces; docs/sandbox.md says how to enable them. `--unprotected` runs without one.";

pub struct Streams {
    pub input: Stdio,
    pub output: Stdio,
    pub errors: Stdio,
}

impl Streams {
    /// Sends output and errors down one pipe, which keeps them in order.
    pub fn merged(input: Stdio) -> Result<(Self, pipe::Receiver)> {
        let (reader, writer) = std::io::pipe()?;
        let streams = Self { input, output: writer.try_clone()?.into(), errors: writer.into() };
        Ok((streams, pipe::Receiver::from_owned_fd(reader.into())?))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// As a shell reports it: 128 plus the number for a signal.
    Code(i32),
    TimedOut,
    Stopped,
}

/// A launcher and everything under it. Dropping this ends them all.
pub struct Running {
    launcher: Child,
    control: UnixStream,
    pub input: Option<ChildStdin>,
    pub output: Option<ChildStdout>,
    pub errors: Option<ChildStderr>,
}

impl Running {
    /// Returns only when no process of the job is left.
    pub async fn finish(&mut self, limit: Duration, stop: &Cancel) -> Exit {
        let exit = match stop.or(tokio::time::timeout(limit, self.launcher.wait())).await {
            Some(Ok(status)) => {
                let code = status.ok().and_then(|status| status.code().or_else(|| Some(128 + status.signal()?)));
                return Exit::Code(code.unwrap_or(1));
            }
            Some(Err(_)) => Exit::TimedOut,
            None => Exit::Stopped,
        };
        let _ = self.control.shutdown().await;
        let _ = self.launcher.wait().await;
        exit
    }

    /// Like `finish`, passing everything written to `pipe` on to `sink`.
    pub async fn drain(
        &mut self,
        pipe: pipe::Receiver,
        limit: Duration,
        stop: &Cancel,
        mut sink: impl FnMut(&[u8]),
    ) -> Exit {
        let (mut pipe, mut buffer, mut open) = (pipe, vec![0; 64 * 1024], true);
        let mut finished = std::pin::pin!(self.finish(limit, stop));
        let exit = loop {
            tokio::select! {
                biased;
                exit = &mut finished => break exit,
                read = pipe.read(&mut buffer), if open => match read {
                    Ok(length @ 1..) => sink(&buffer[..length]),
                    _ => open = false,
                },
            }
        };
        // Every writer is dead, so what is left is already in the pipe.
        while let Ok(length @ 1..) = rustix::io::read(&pipe, &mut buffer[..]) {
            sink(&buffer[..length]);
        }
        exit
    }
}

/// Keeps alive the user and network namespaces that a run's commands share.
pub struct Holder {
    running: Running,
    network: bool,
}

impl Holder {
    pub async fn start(network: bool) -> Result<Self> {
        let streams = Streams { input: Stdio::null(), output: Stdio::null(), errors: Stdio::null() };
        Ok(Self { running: start(HOLDER_ROLE, &protocol::frame(&network)?, streams).await?, network })
    }
}

pub async fn launch(confinement: Option<(&Holder, Layout)>, job: &Job, streams: Streams) -> Result<Running> {
    let launch = match confinement {
        Some((holder, layout)) => {
            // The holder is never waited for, so its id cannot pass to another process.
            let id = holder.running.launcher.id().ok_or_else(|| Error::new("the sandbox has ended"))?;
            Launch::Confined { holder: id, network: holder.network, layout }
        }
        None => Launch::Unprotected,
    };
    start(LAUNCHER_ROLE, &[protocol::frame(&launch)?, protocol::frame(job)?].concat(), streams).await
}

#[expect(clippy::disallowed_methods, reason = "the one place where the agent starts a process")]
async fn start(role: &str, messages: &[u8], streams: Streams) -> Result<Running> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    // Only this thread starts processes, so no other child can inherit it before it is closed below.
    rustix::io::fcntl_setfd(&theirs, rustix::io::FdFlags::empty())?;
    let mut launcher = tokio::process::Command::new(OWN_PROGRAM)
        .arg0("interpreter")
        .args([role, &theirs.as_raw_fd().to_string()])
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .stdin(streams.input)
        .stdout(streams.output)
        .stderr(streams.errors)
        .spawn()
        .context("cannot start the sandbox")?;
    drop(theirs);
    ours.set_nonblocking(true)?;
    let mut control = UnixStream::from_std(ours)?;

    // A helper that fails early stops reading, and its report says more than the broken pipe would.
    let _ = control.write_all(messages).await;
    let unavailable = |cause: &str| Error::new(format!("cannot set up the sandbox: {cause}")).hint(UNAVAILABLE_HINT);
    match read_report(&mut control).await {
        Ok(Report::Ready) => {
            let (input, output, errors) = (launcher.stdin.take(), launcher.stdout.take(), launcher.stderr.take());
            Ok(Running { launcher, control, input, output, errors })
        }
        Ok(Report::Failed(cause)) => Err(unavailable(&cause)),
        Err(_) => Err(unavailable("its helper ended without a word")),
    }
}

async fn read_report(control: &mut UnixStream) -> Result<Report> {
    let mut body = vec![0; control.read_u32_le().await?.min(1 << 20) as usize];
    control.read_exact(&mut body).await?;
    Ok(serde_json::from_slice(&body)?)
}
