//! Creates the namespaces that a run's commands share, so that one can reach a server started by another.

use std::fs;
use std::io::Read;
use std::os::unix::net::UnixStream;

use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use super::{os, reported};
use crate::error::{Context, Result};
use crate::sandbox::protocol::{self, Report};

pub fn run(mut control: UnixStream) -> Result<u8> {
    let network = protocol::receive(&control)?;
    reported(&control, enter_namespaces(network))?;
    protocol::send(&control, &Report::Ready)?;
    control.read_to_end(&mut Vec::new())?;
    Ok(0)
}

fn enter_namespaces(network: bool) -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    os::unshare(UnshareFlags::NEWUSER).context("cannot create a user namespace")?;
    let files = [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ];
    for (name, content) in files {
        fs::write(format!("/proc/self/{name}"), content).context("cannot use a user namespace")?;
    }
    if !network {
        os::unshare(UnshareFlags::NEWNET).and_then(|()| os::raise_loopback()).context("cannot cut off the network")?;
    }
    Ok(())
}
