//! Confined work that takes bytes in and gives bytes back: pages, folders of documents, and helper programs.

use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::policy::Policy;
use super::{Command, Exit, Sandbox, Streams};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::files::Job;
use crate::files::library::{Document, Search, Stamps};
use crate::gate::Permit;
use crate::text;

const COMPLAINT_BYTES: u64 = 64 * 1024;

/// How long a helper may take and how much it may write.
pub struct Bounds<'a> {
    pub time: Duration,
    pub bytes: u64,
    pub stop: &'a Cancel,
}

impl Sandbox {
    /// A page as text. It is laid out in the sandbox, since a stranger wrote it. `None` if it was stopped.
    pub async fn readable(
        &mut self,
        policy: &Policy,
        (bytes, content_type): (&[u8], String),
        limit: Duration,
        stop: &Cancel,
    ) -> Result<Option<String>> {
        let job = Job::Page { base64: BASE64_STANDARD.encode(bytes), content_type };
        let answer: Option<Result<String, String>> = self.file_job(policy, job, limit, stop).await?;
        answer.transpose().map_err(Error::new)
    }

    /// Hands over each document of a folder, with its text unless `known` has it. False if it was stopped.
    pub async fn documents(
        &mut self,
        policy: &Policy,
        (permit, known): (Permit<Search>, Stamps),
        stop: &Cancel,
        mut each: impl FnMut(Document) -> Result<()>,
    ) -> Result<bool> {
        let (job, mut line, mut outcome) = (Job::Library(permit.into_action(), known), Vec::new(), Ok(()));
        let sink = |bytes: &[u8]| {
            for part in bytes.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if line.ends_with(b"\n") {
                    let document = serde_json::from_slice(&std::mem::take(&mut line));
                    if outcome.is_ok() {
                        outcome = document.map_err(Error::from).and_then(&mut each);
                    }
                }
            }
        };
        // The first search of a large folder takes as long as it takes; Ctrl-C ends it.
        match self.exchange(policy, &job, Duration::from_secs(24 * 3600), stop, sink).await? {
            Exit::Code(0) => outcome.map(|()| true),
            Exit::Stopped => Ok(false),
            exit => Err(Error::new(format!("reading `web.folder` ended early: {exit:?}"))),
        }
    }

    /// What a program writes when it is given `input`. `None` if it was stopped.
    pub async fn filter(
        &mut self,
        policy: &Policy,
        permit: Permit<Command>,
        input: &[u8],
        bounds: Bounds<'_>,
    ) -> Result<Option<Vec<u8>>> {
        let (name, mut streams) = (permit.action().argv.first().cloned().unwrap_or_default(), Streams::default());
        let (mut to, from, mut errors) = (streams.pipe_input()?, streams.pipe_output()?, streams.pipe_errors()?);
        let mut running = self.run(policy, permit, streams).await?;
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let keep = |bytes: &[u8]| {
            if output.len() as u64 <= bounds.bytes {
                output.extend_from_slice(bytes);
            }
        };
        // A program that does not read all of it says why by its status.
        let feed = async move { drop(to.write_all(input).await.and(to.flush().await)) };
        let listen = async {
            drop((&mut errors).take(COMPLAINT_BYTES).read_to_end(&mut complaint).await);
            drop(tokio::io::copy(&mut errors, &mut tokio::io::sink()).await);
        };
        let (exit, (), ()) = tokio::join!(running.drain(from, bounds.time, bounds.stop, keep), feed, listen);
        let last_words = text::last_words(&complaint);
        match exit {
            Exit::Stopped => Ok(None),
            Exit::Code(0) if output.len() as u64 > bounds.bytes => {
                Err(text::over_limit(format!("the output of `{name}`"), bounds.bytes, "limits.media_bytes"))
            }
            Exit::Code(0) => Ok(Some(output)),
            Exit::Code(code) => Err(Error::new(format!("`{name}` ended with status {code}: {last_words}"))),
            Exit::TimedOut => {
                Err(Error::new(format!("`{name}` took too long")).hint("Raise `limits.command_timeout_ms`."))
            }
            Exit::Exposed(path) => Err(Error::new(format!("`{name}` was ended to protect {}", path.display()))),
        }
    }
}

/// A step on the user's real desktop, which no sandbox could reach. `None` if it was stopped.
#[expect(clippy::disallowed_methods, reason = "it takes a permit")]
pub async fn unconfined(permit: Permit<Command>, input: &[u8], bounds: Bounds<'_>) -> Result<Option<Vec<u8>>> {
    let argv = permit.into_action().argv;
    let (program, arguments) = argv.split_first().ok_or_else(|| Error::new("no program was named"))?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child = command.spawn()?;
    if let Some(mut to) = child.stdin.take() {
        to.write_all(input).await?;
    }
    let Some(output) = bounds.stop.or(tokio::time::timeout(bounds.time, child.wait_with_output())).await else {
        return Ok(None);
    };
    Ok(Some(output.map_err(|_| Error::new("the desktop did not answer in time"))??.stdout))
}
