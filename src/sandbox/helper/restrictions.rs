//! What the last stage gives up before it becomes the job: capabilities, write access and system calls.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde::{Deserialize, Serialize};

use super::os;
use crate::error::{Context, Error, Result};
use crate::sandbox::layout::Layout;
use crate::sandbox::protocol::TEMP_PATH;

/// The first Landlock version that can refuse a connection to a Unix socket by its path.
const LANDLOCK_WITH_UNIX_SOCKETS: libc::c_long = 9;
/// System calls that birdcage does not know. It refuses them as forbidden, where programs fall back
/// only if told that they do not exist. Numbers are the same on every CPU from here up.
const NEWER_CALLS: std::ops::Range<i64> = 451..480;

#[derive(Serialize, Deserialize)]
pub struct Restrictions {
    writable: Vec<PathBuf>,
    network: bool,
}

impl Restrictions {
    pub fn new(layout: &Layout, network: bool) -> Self {
        let mut writable: Vec<PathBuf> = layout.writable.iter().cloned().chain([PathBuf::from("/dev")]).collect();
        writable.extend(layout.private_temp.as_ref().map(|_| TEMP_PATH.into()));
        Self { writable, network }
    }

    pub fn apply(&self) -> Result<()> {
        let none = CapabilitySet::empty();
        // With no_new_privs, not even root regains them by starting a program.
        thread::set_no_new_privs(true)?;
        thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
            .context("cannot drop capabilities")?;
        let landlock = self.landlock().map_err(|cause| Error::new(format!("Landlock: {cause}")))?;
        if landlock == RulesetStatus::NotEnforced {
            return Err(Error::new("this kernel has no Landlock"));
        }
        self.seccomp().map_err(|cause| Error::new(format!("seccomp: {cause}")))
    }

    fn is_full_access(&self) -> bool {
        self.network && self.writable.iter().any(|path| path == Path::new("/"))
    }

    /// Mounts already make everything else read-only. This also closes `/proc`, FIFOs and outside sockets.
    fn landlock(&self) -> Result<RulesetStatus, Box<dyn std::error::Error>> {
        let write = AccessFs::from_write(ABI::V3);
        let write_file: BitFlags<AccessFs> = AccessFs::WriteFile | AccessFs::Truncate;
        let mut ruleset = Ruleset::default().handle_access(write)?;
        if !self.is_full_access() {
            ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?.scope(Scope::AbstractUnixSocket)?;
        }
        let mut rules = Vec::new();
        for path in &self.writable {
            if path != Path::new("/") {
                rules.push((path.clone(), write));
                continue;
            }
            // A right on / cannot leave out /proc, where root could change the kernel's settings.
            rules.push((path.clone(), write & !write_file));
            let tops = fs::read_dir("/")?.flatten().filter(|top| top.file_type().is_ok_and(|kind| !kind.is_symlink()));
            rules.extend(tops.filter(|top| top.file_name() != "proc").map(|top| (top.path(), write_file)));
        }
        let mut ruleset = ruleset.create()?;
        for (path, access) in rules {
            ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, access))?;
        }
        Ok(ruleset.restrict_self()?.ruleset)
    }

    fn seccomp(&self) -> Result<(), seccompiler::Error> {
        let argument = |index, operator, value: u64| {
            SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value)?])
        };
        // io_uring does its work without system calls, so it would get around every filter.
        let io_uring = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
        let absent = NEWER_CALLS.chain(io_uring).map(|call| (call, Vec::new())).collect();
        install(absent, libc::ENOSYS)?;

        // A network namespace does not contain vsock, and these two requests type into a terminal.
        let mut sockets = vec![argument(0, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?];
        let typing = [libc::TIOCSTI, libc::TIOCLINUX].map(|request| argument(1, SeccompCmpOp::Eq, request as _));
        let mut forbidden = BTreeMap::from([(libc::SYS_ioctl, typing.into_iter().collect::<Result<_, _>>()?)]);
        if !self.is_full_access() && os::landlock_version() < LANDLOCK_WITH_UNIX_SOCKETS {
            sockets.push(argument(0, SeccompCmpOp::Eq, libc::AF_UNIX as u64)?);
            // Either end of a datagram pair can send to an outside socket. SOCK_RAW makes one too.
            let kinds =
                [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| argument(1, SeccompCmpOp::MaskedEq(0xF), kind as u64));
            forbidden.insert(libc::SYS_socketpair, kinds.into_iter().collect::<Result<_, _>>()?);
        }
        forbidden.insert(libc::SYS_socket, sockets);
        install(forbidden, libc::EPERM)
    }
}

fn install(rules: BTreeMap<i64, Vec<SeccompRule>>, error: i32) -> Result<(), seccompiler::Error> {
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(error as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
