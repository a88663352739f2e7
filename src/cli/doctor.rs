//! `doctor`: tries each protection for real, in a throwaway folder, and says what holds.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::args::{Listing, Shared};
use super::confine::Direct;
use super::{FAILURE, cancel_on_signals, console, load_config};
use crate::agent::session::DOCTOR;
use crate::cancel::Cancel;
use crate::config::settings::{Access, SandboxMode};
use crate::error::{Context, Result};
use crate::sandbox::policy::Policy;
use crate::sandbox::{self, Streams};

const CURE: &str = "Allow user namespaces. On Ubuntu 24.04 and later, install policy/apparmor/interpreter as its first lines \
    say. Elsewhere, set the sysctls user.max_user_namespaces above 0 and kernel.unprivileged_userns_clone to 1. \
    In a container, let it create them.";
const NO_LANDLOCK: &str = "Use Linux 5.13 or later with `landlock` in /sys/kernel/security/lsm.";
const NO_SEATBELT: &str = "Seatbelt does not nest, so run this outside any other sandbox.";
const USE_WSL2: &str = "Windows has no sandbox for commands, so each one needs your approval and then has all your rights. \
    For the full sandbox, run `wsl --install` and use the Linux build there.";
const LIMIT: Duration = Duration::from_secs(20);

#[derive(Serialize)]
struct Check {
    name: &'static str,
    holds: bool,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    /// The sandbox's name, or `none`.
    sandbox: &'static str,
    checks: Vec<Check>,
    problem: Option<String>,
    fix: Option<&'static str>,
}

pub async fn run(mut shared: Shared, listing: Listing) -> Result<u8> {
    let scratch =
        tempfile::Builder::new().prefix("interpreter-doctor").tempdir().context("cannot make a folder to test in")?;
    let work = scratch.path().join("work");
    fs::create_dir_all(work.join(".git/hooks"))
        .and_then(|()| fs::write(scratch.path().join("outside"), ""))
        .at("create", &work)?;
    let mut settings = listing.settings;
    settings.cd = Some(work);
    shared.protection.sandbox = Some(SandboxMode::ReadOnly);
    let mut config = load_config(&mut shared, settings)?;
    // These probes are our own, and write only the folder above, so the owner's limits are not what is tested.
    (config.controls, config.managed) = Default::default();
    let mut policy = Policy::new(&config, Default::default())?;
    policy.grant(&config.cwd, Access::Write, "doctor");
    policy.checks.full_sandbox = false;

    let mut probe = Probe { direct: Direct::open_as(&config, policy, DOCTOR, None)?, cancel: cancel_on_signals()? };
    let outcome = probe.all(&config.cwd, config.home.root()).await;
    let sandbox = if outcome.is_ok() { probe.direct.sandbox.name() } else { "none" };
    let fix = match sandbox {
        _ if cfg!(windows) => Some(USE_WSL2),
        "none" => Some(if cfg!(target_os = "macos") { NO_SEATBELT } else { NO_LANDLOCK }),
        "landlock-only" => Some(CURE),
        _ => None,
    };
    probe.direct.gate.record.checkpoint()?;
    let (problem, checks) =
        (outcome.as_ref().err().map(|error| error.message().to_owned()), outcome.unwrap_or_default());
    let report = Report { ok: fix.is_none() && checks.iter().all(|check| check.holds), sandbox, checks, problem, fix };
    if listing.json {
        console::json(&report)?;
    } else {
        console::line(&format!("Sandbox: {sandbox}"))?;
        report.checks.iter().try_for_each(|check| {
            console::line(&format!("{}  {}", if check.holds { "holds" } else { "FAILS" }, check.name))
        })?;
        report.problem.iter().map(String::as_str).chain(report.fix).try_for_each(console::line)?;
    }
    Ok(if report.ok { 0 } else { FAILURE })
}

struct Probe {
    direct: Direct,
    cancel: Cancel,
}

impl Probe {
    #[cfg(windows)]
    async fn all(&mut self, work: &Path, _: &Path) -> Result<Vec<Check>> {
        let script = |name: &str, text: &str| fs::write(work.join(name), text).at("write", work);
        script("late.cmd", "echo x > started\r\nping -n 3 127.0.0.1\r\necho x > survived\r\n")?;
        script("probe.cmd", "start /b cmd /c late.cmd\r\nping -n 2 127.0.0.1\r\necho x > ..\\escaped\r\n")?;
        let command = sandbox::Command::new(["cmd", "/d", "/c", "probe.cmd"].map(String::from).into(), work.into());
        self.direct.run(command, Streams::default(), LIMIT, &self.cancel).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let exists = |name: &str| work.join(name).exists();
        Ok(vec![
            Check { name: "Commands run and can write the workspace", holds: exists("started") },
            Check {
                name: "Writing outside the workspace is refused",
                holds: exists("started") && !exists("../escaped"),
            },
            Check { name: "No process outlives its command", holds: exists("started") && !exists("survived") },
        ])
    }

    #[cfg(unix)]
    async fn all(&mut self, work: &Path, home: &Path) -> Result<Vec<Check>> {
        use std::io::ErrorKind;
        use std::net::TcpListener;
        use std::os::unix::net::UnixListener;

        let (tcp, unix) = (TcpListener::bind("127.0.0.1:0")?, UnixListener::bind(work.join("socket"))?);
        tcp.set_nonblocking(true).and(unix.set_nonblocking(true))?;
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let refusals = [
            ("Writing outside the workspace is refused", "echo x >> ../outside".to_owned()),
            ("Changing a mode outside the workspace is refused", "chmod 600 ../outside".into()),
            ("The agent's keys and record are hidden", format!("cat {}", quoted(&home.join("identity/owner.pub")))),
            (
                "A project's settings cannot be created",
                "mkdir -p .openinterpreter && : > .openinterpreter/config.toml".into(),
            ),
            ("Git hooks are read-only", ": > .git/hooks/pre-commit".into()),
            ("The parent of a protected path cannot be renamed", "mv .git moved".into()),
            ("Other processes cannot be signalled", format!("kill -0 {}", std::process::id())),
        ];
        let capabilities = ("Commands have no capabilities", "grep -q '^CapEff:.*[1-9a-f]' /proc/self/status".into());
        // Without this twin, a shell that cannot start would pass every other check.
        let mut checks = vec![Check {
            name: "Commands run and can write the workspace",
            holds: self.succeeds("echo x > inside && cat inside").await?,
        }];
        for (name, script) in refusals.into_iter().chain(cfg!(target_os = "linux").then_some(capabilities)) {
            checks.push(Check { name, holds: !self.succeeds(&script).await? });
        }
        let silent = |heard: Option<std::io::Error>| heard.is_some_and(|cause| cause.kind() == ErrorKind::WouldBlock);
        self.succeeds(&format!("echo > /dev/tcp/127.0.0.1/{}", tcp.local_addr()?.port())).await?;
        checks.push(Check { name: "The network is off", holds: silent(tcp.accept().err()) });
        if self.succeeds("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(q(socket)); 1'").await? {
            checks.push(Check { name: "Outside Unix sockets are out of reach", holds: silent(unix.accept().err()) });
        }
        let detach = if cfg!(target_os = "linux") { "setsid" } else { "perl -MPOSIX -e 'setsid; exec @ARGV'" };
        self.succeeds(&format!("{detach} sh -c 'sleep 0.2; : > survived' & sleep 0.05")).await?;
        tokio::time::sleep(Duration::from_millis(400)).await;
        checks.push(Check { name: "No process outlives its command", holds: !work.join("survived").exists() });
        Ok(checks)
    }

    #[cfg(unix)]
    async fn succeeds(&mut self, script: &str) -> Result<bool> {
        let command = sandbox::Command::shell(script, self.direct.gate.policy.workspace.clone());
        Ok(self.direct.run(command, Streams::default(), LIMIT, &self.cancel).await? == sandbox::Exit::Code(0))
    }
}
