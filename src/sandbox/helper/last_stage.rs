//! The innermost helper: restricts itself, says that the sandbox stands, and becomes the job.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use rustix::stdio;

use super::restrictions::Restrictions;
use super::{Roles, reported};
use crate::error::{Context, Error, Result};
use crate::sandbox::protocol::{self, Job, Program, Report};

pub fn run(control: UnixStream, restrictions: &[String], roles: Roles) -> Result<u8> {
    reported(&control, restrict(restrictions))?;
    let job: Job = protocol::receive(&control)?;
    protocol::send(&control, &Report::Ready)?;
    drop(control);
    Ok(match &job.program {
        Program::Role(role) => roles(role),
        Program::Argv(argv) => become_program(argv, &job),
    })
}

fn restrict(restrictions: &[String]) -> Result<()> {
    // A session of its own has no controlling terminal, so nothing can prompt on /dev/tty.
    rustix::process::setsid().context("cannot leave the terminal")?;
    let [encoded] = restrictions else { return Ok(()) };
    reopen_null().context("cannot open /dev/null")?;
    serde_json::from_str::<Restrictions>(encoded)?.apply()
}

/// Through a descriptor opened outside, root could change the mode of the real /dev/null.
fn reopen_null() -> std::io::Result<()> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    let device = rustix::fs::fstat(&null)?.st_rdev;
    let replacers: [fn(&std::fs::File) -> rustix::io::Result<()>; 3] =
        [|null| stdio::dup2_stdin(null), |null| stdio::dup2_stdout(null), |null| stdio::dup2_stderr(null)];
    for (stream, replace) in [stdio::stdin(), stdio::stdout(), stdio::stderr()].into_iter().zip(replacers) {
        if rustix::fs::fstat(stream)?.st_rdev == device {
            replace(&null)?;
        }
    }
    Ok(())
}

/// Returns only if the program cannot start, with the status that a shell would give.
#[expect(clippy::disallowed_methods, reason = "the last stage becomes the permitted command")]
fn become_program(argv: &[String], job: &Job) -> u8 {
    let Some((program, arguments)) = argv.split_first() else { return 127 };
    let fail = |status: u8, error: Error| {
        let _ = writeln!(std::io::stderr(), "{}", crate::text::inert(error.message()));
        status
    };
    if let Err(error) = std::env::set_current_dir(&job.cwd).at("enter the folder", &job.cwd) {
        return fail(1, error);
    }
    let mut command = std::process::Command::new(program);
    let cause = command.args(arguments).env_clear().envs(job.environment.iter().cloned()).env("PWD", &job.cwd).exec();
    let status = if cause.kind() == ErrorKind::NotFound { 127 } else { 126 };
    fail(status, Error::from(cause).within(format_args!("cannot run {program}")))
}
