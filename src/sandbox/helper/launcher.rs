//! Builds the sandbox for one job, and makes sure that no process of the job outlives it.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use birdcage::{Birdcage, Exception, Sandbox};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags};

use super::restrictions::Restrictions;
use super::{LAST_STAGE_ROLE, mounts, os, reported};
use crate::error::{Context, Error, Result};
use crate::sandbox::layout::Layout;
use crate::sandbox::protocol::{self, Launch, OWN_PROGRAM};

pub fn run(control: UnixStream) -> Result<u8> {
    match protocol::receive(&control)? {
        Launch::Confined { holder, network, layout } => {
            let init = reported(&control, confine(holder, network, &layout))?;
            match init {
                // The kernel ends a whole PID namespace before its first process can be reaped.
                Some(init) => supervise(&control, init),
                None => reported(&control, start_birdcage(&control, &Restrictions::new(&layout, network))),
            }
        }
        Launch::Unprotected => {
            let job = reported(&control, start_bare(&control))?;
            let status = supervise(&control, job);
            kill_orphans();
            status
        }
    }
}

/// Returns as `fork` does.
fn confine(holder: u32, network: bool, layout: &Layout) -> Result<Option<Pid>> {
    let holder = i32::try_from(holder).ok().and_then(Pid::from_raw).ok_or_else(|| Error::new("no holder"))?;
    let shared =
        ThreadNameSpaceType::USER | if network { ThreadNameSpaceType::empty() } else { ThreadNameSpaceType::NETWORK };
    process::pidfd_open(holder, PidfdFlags::empty())
        .and_then(|holder| rustix::thread::move_into_thread_name_spaces(holder.as_fd(), shared))
        .context("cannot join the run's namespaces")?;
    os::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID).context("cannot create a mount namespace")?;
    mounts::apply(layout)?;

    let launcher = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
    let init = os::fork()?;
    if init.is_none() {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The signal is not sent for a parent that died before it was asked for.
        if poll(&mut [PollFd::new(&launcher, PollFlags::IN)], Some(&Timespec::default()))? > 0 {
            return Err(Error::new("the launcher died"));
        }
    }
    Ok(init)
}

/// Our mounts already say what is writable, so birdcage gets them as they are. It then locks them by
/// nesting further namespaces, and adds its own `/proc`, IPC namespace and system-call allow-list.
fn start_birdcage(control: &UnixStream, restrictions: &Restrictions) -> Result<u8> {
    let failed = |cause: birdcage::error::Error| Error::new(format!("birdcage: {cause}"));
    let mut cage = Birdcage::new();
    for exception in [Exception::WriteAndRead("/".into()), Exception::ExecuteAndRead("/".into()), Exception::Networking]
    {
        cage.add_exception(exception).map_err(failed)?;
    }
    let mut last_stage = birdcage::process::Command::new(OWN_PROGRAM);
    last_stage.args([LAST_STAGE_ROLE, &control.as_raw_fd().to_string(), &serde_json::to_string(restrictions)?]);
    Ok(exit_code(cage.spawn(last_stage).map_err(failed)?.wait()?))
}

#[expect(clippy::disallowed_methods, reason = "the launcher starts the last stage")]
fn start_bare(control: &UnixStream) -> Result<Pid> {
    // Orphans are then handed to us, so none escapes by detaching.
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut last_stage = std::process::Command::new(OWN_PROGRAM);
    Ok(Pid::from_child(&last_stage.args([LAST_STAGE_ROLE, &control.as_raw_fd().to_string()]).spawn()?))
}

/// Waits for `child`, and kills it if the agent lets go first.
fn supervise(control: &UnixStream, child: Pid) -> Result<u8> {
    let handle = process::pidfd_open(child, PidfdFlags::empty())?;
    let mut watched = [PollFd::new(&handle, PollFlags::IN), PollFd::new(control, PollFlags::RDHUP)];
    rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
    let _ = process::pidfd_send_signal(&handle, Signal::KILL);
    let status = rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()))?;
    Ok(status.map_or(1, |(_, status)| exit_code(ExitStatus::from_raw(status.as_raw()))))
}

/// Each death hands us that process's children, so this repeats until there are none.
fn kill_orphans() {
    while !matches!(process::wait(WaitOptions::NOHANG), Err(rustix::io::Errno::CHILD)) {
        let killed = children().filter(|child| process::kill_process(*child, Signal::KILL).is_ok()).count();
        // A child that became another user through sudo cannot be killed, and is not waited for.
        if killed == 0 || process::wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let parent = std::process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let after_name = String::from_utf8_lossy(stat.rsplit(|&byte| byte == b')').next()?);
        (after_name.split_whitespace().nth(1)? == parent).then_some(id)
    })
}

fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
