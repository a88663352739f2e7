//! Stops a program, its threads and its children before each call that writes, and lets a test say what comes of it.
//!
//! strace counts each thread's calls apart and cannot pick them by folder, so it would miss some and hit sockets.
#![allow(unsafe_code, reason = "no safe wrapper has seccomp's notifications")]

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::Run;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Act {
    Write,
    Sync,
    /// Gives something a name, which takes room.
    Name,
    Remove,
    /// A step in the life of a helper or a command.
    Step,
}

const TRAPPED: &[(Act, &[libc::c_long])] = &[
    (Act::Write, &[libc::SYS_write, libc::SYS_writev, libc::SYS_pwrite64]),
    (Act::Sync, &[libc::SYS_fsync, libc::SYS_fdatasync]),
    (Act::Name, &[libc::SYS_mkdirat, libc::SYS_renameat2, libc::SYS_symlinkat, libc::SYS_linkat]),
    (Act::Remove, &[libc::SYS_unlinkat]),
    (Act::Step, &[libc::SYS_unshare, libc::SYS_pivot_root, libc::SYS_seccomp, libc::SYS_sendto, libc::SYS_exit_group]),
    #[cfg(target_arch = "x86_64")]
    (Act::Name, &[libc::SYS_mkdir, libc::SYS_rename, libc::SYS_renameat, libc::SYS_symlink, libc::SYS_link]),
    #[cfg(target_arch = "x86_64")]
    (Act::Remove, &[libc::SYS_unlink, libc::SYS_rmdir]),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub act: Act,
    /// What it writes or syncs.
    pub file: Option<PathBuf>,
    pub is_output: bool,
    pub by_child: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Proceed,
    Fail(i32),
    KillProgram,
    /// The caller, or else the program's children.
    KillChild,
}

/// Filters this thread, and so whatever it starts.
fn listen() -> OwnedFd {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for number in TRAPPED.iter().flat_map(|(_, numbers)| *numbers) {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, *number as u32, 1));
        steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0));
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // The second flag keeps a signal from failing a call that is only waiting for its verdict.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` and its steps outlive the call, which only reads them.
    let listener = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    assert!(listener >= 0, "cannot trap calls: {}", std::io::Error::last_os_error());
    // SAFETY: the kernel has just made this descriptor, and nothing else has it.
    unsafe { OwnedFd::from_raw_fd(listener as i32) }
}

/// `None` if none comes for a moment, or its caller has died.
fn next_call(listener: &OwnedFd) -> Option<libc::seccomp_notif> {
    let mut waiting = [PollFd::new(listener, PollFlags::IN)];
    poll(&mut waiting, Some(&Timespec { tv_sec: 0, tv_nsec: 50_000_000 })).ok()?;
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: this request fills in one zeroed `seccomp_notif`.
    let receive = || unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) };
    (waiting[0].revents().contains(PollFlags::IN).then(receive) == Some(0)).then_some(call)
}

fn answer(listener: &OwnedFd, id: u64, error: i32) {
    let flags = if error == 0 { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
    let response = libc::seccomp_notif_resp { id, val: 0, error: -error, flags };
    // SAFETY: this request reads one `seccomp_notif_resp`. It fails if the caller has died, which does no harm.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
}

fn is_used(listener: &OwnedFd) -> bool {
    let mut waiting = [PollFd::new(listener, PollFlags::IN)];
    poll(&mut waiting, Some(&Timespec::default())).unwrap();
    !waiting[0].revents().contains(PollFlags::HUP)
}

fn kill(id: u32) {
    let _ = kill_process(Pid::from_raw(id as i32).unwrap(), Signal::KILL);
}

fn children(parent: u32) -> Vec<u32> {
    let ids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let status = |id: &u32| fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    ids.filter(|id| status(id).contains(&format!("\nPPid:\t{parent}\n"))).collect()
}

fn describe(trapped: &libc::seccomp_notif, program: u32) -> Call {
    let (act, _) = *TRAPPED.iter().find(|(_, numbers)| numbers.contains(&trapped.data.nr.into())).unwrap();
    let (caller, descriptor) = (trapped.pid, trapped.data.args[0]);
    let file = matches!(act, Act::Write | Act::Sync).then(|| fs::read_link(format!("/proc/{caller}/fd/{descriptor}")));
    let by_child = !Path::new(&format!("/proc/{program}/task/{caller}")).exists();
    let is_output = act == Act::Write && !by_child && matches!(descriptor, 1 | 2);
    Call { act, file: file.and_then(Result::ok), is_output, by_child }
}

/// Returns once the program and all that it started have ended.
pub fn run(mut command: Command, mut judge: impl FnMut(Call) -> Verdict) -> Run {
    let (sender, started) = mpsc::channel();
    let waiter = std::thread::spawn(move || {
        let (listener, child) = (listen(), command.spawn().unwrap());
        sender.send((listener, child.id())).unwrap();
        Run::of(child)
    });
    let ((listener, program), deadline) = (started.recv().unwrap(), Instant::now() + Duration::from_secs(120));
    while is_used(&listener) {
        if Instant::now() > deadline {
            (!waiter.is_finished()).then(|| kill(program));
            panic!("it hung, or left a process behind");
        }
        let Some(trapped) = next_call(&listener) else { continue };
        let is_ours = Path::new(&format!("/proc/self/task/{}", trapped.pid)).exists();
        let call = describe(&trapped, program);
        let (by_child, verdict) = (call.by_child, if is_ours { Verdict::Proceed } else { judge(call) });
        match verdict {
            Verdict::KillProgram => kill(program),
            Verdict::KillChild if by_child => kill(trapped.pid),
            Verdict::KillChild => children(program).into_iter().for_each(kill),
            Verdict::Proceed | Verdict::Fail(_) => {}
        }
        answer(&listener, trapped.id, if let Verdict::Fail(error) = verdict { error } else { 0 });
    }
    waiter.join().unwrap()
}
