//! Runs a provider's token command, confined as a hook is and on the record. What it prints is never recorded.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use serde::{Serialize, Serializer};
use tokio::io::AsyncReadExt;

use super::{Action, Connections, Gate, Permit, Ticket};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::config::secrets::{MASK, Redactor};
use crate::error::{Error, Result};
use crate::ledger::data::{self, Status};
use crate::paths;
use crate::rules::script::Script;
use crate::sandbox::policy::{Choices, Policy};
use crate::sandbox::{Command, Exit, Sandbox, Streams};
use crate::{home, platform, text};

const OUTPUT_BYTES: usize = 16 * 1024;
const SHORTEST_SECRET: usize = 8;

pub(super) struct TokenSource {
    setting: String,
    command: Command,
    limit: Duration,
    redactor: Redactor,
    policy: Policy,
    sandbox: Sandbox,
}

/// Its arguments may hold a client secret, so the record has only the program.
struct Discreet(Command);

impl Serialize for Discreet {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut shown = self.0.clone();
        shown.argv.iter_mut().skip(1).for_each(|argument| *argument = MASK.into());
        shown.serialize(out)
    }
}

impl Action for Discreet {
    fn subject(&self) -> String {
        self.0.argv.first().cloned().unwrap_or_default()
    }

    fn script(&self) -> Option<Script> {
        self.0.script()
    }
}

impl Gate {
    /// Does nothing for a provider that has no token command.
    pub fn add_token_command(&mut self, config: &Config, provider: &str, choices: Choices<'_>) -> Result<()> {
        let Some(auth) = config.settings.model_providers.get(provider).and_then(|it| it.auth.as_ref()) else {
            return Ok(());
        };
        let setting = format!("`model_providers.{provider}.auth`");
        let origin = config.origin_of(&["model_providers", provider, "auth", "command"]);
        if auth.command.trim().is_empty() {
            return Err(
                Error::new(format!("{origin}: {setting} has no `command`")).hint("Name one that prints a token.")
            );
        }
        let base = origin.file.as_deref().and_then(Path::parent).unwrap_or(&config.cwd);
        let folder = auth.cwd.as_deref().map(|folder| home::resolve(folder, base));
        let program = locate(&auth.command, folder.as_deref().unwrap_or(base));
        let cwd = folder.unwrap_or_else(|| config.cwd.ancestors().last().unwrap_or(&config.cwd).to_owned());
        let files = auth.args.iter().map(|argument| cwd.join(argument)).chain([program.clone()]);
        let files: Vec<PathBuf> = files.filter(|path| path.is_file()).collect();

        // It has more rights than the model's commands, so they must not be able to change what it runs.
        let writable = |path: &&PathBuf| {
            self.policy.refuse_write(path).is_none() && self.policy.is_writable(&paths::real_path(path))
                || (self.policy.is_writable(path) && path.is_symlink())
        };
        // A path may stand inside a script or a flag, and its file may not exist yet.
        let words = auth.args.iter().flat_map(|it| it.split(|c: char| c.is_whitespace() || "=;|&'\"()<>".contains(c)));
        let paths = auth.args.iter().map(String::as_str).chain(words).filter(|it| it.contains(std::path::is_separator));
        let named: Vec<PathBuf> =
            paths.map(|path| home::resolve(Path::new(path), &cwd)).chain([program.clone()]).collect();
        let changeable =
            files.iter().chain(named.iter().filter(|path| !path.starts_with("/dev"))).chain([&cwd]).find(writable);
        if let Some(path) = changeable.filter(|_| !self.policy.is_full_access()) {
            return Err(Error::new(format!("{setting} uses {}, which the model could change", path.display()))
                .hint("Move it out of the writable folders."));
        }
        let mut policy = self.policy.for_hooks(config, choices);
        policy.readable.extend(files);
        let judge = Rc::new(Connections::new(&policy, self.record.clone()));
        let argv = [program.to_string_lossy().into_owned()].into_iter().chain(auth.args.iter().cloned()).collect();
        self.token_source = Some(TokenSource {
            setting,
            command: Command::new(argv, cwd),
            limit: Duration::from_millis(auth.timeout_ms),
            redactor: config.redactor.clone(),
            sandbox: Sandbox::new(config, &policy, self.record.id(), judge)?,
            policy,
        });
        Ok(())
    }

    /// A fresh token, which by then is masked everywhere.
    pub async fn fetch_token(&mut self) -> Result<String> {
        let unset = || Error::new("no token command is set up");
        let command = self.token_source.as_ref().ok_or_else(unset)?.command.clone();
        let verdict = self.admit(&Ticket::owners("token"), Discreet(command)).await?;
        let source = self.token_source.as_mut().ok_or_else(unset)?;
        let setting = source.setting.clone();
        let failed = |problem: &str| {
            Error::new(format!("the token command in {setting} {problem}"))
                .hint("Check that it prints just a token when you run it yourself.")
        };
        let permit = verdict.map_err(|_| failed("is forbidden by a rule").hint("See `interpreter policy show`."))?;
        let (exit, printed, complaint) = source.run(Permit(permit.into_action().0)).await?;
        let token = printed.trim();
        let is_token = (1..OUTPUT_BYTES).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic());
        if is_token {
            source.redactor.learn(token);
        }
        let (status, exit_code) = match exit {
            Exit::Code(code) => (Status::Exited, Some(code)),
            Exit::TimedOut => (Status::TimedOut, None),
            Exit::Stopped | Exit::Exposed(_) => (Status::Stopped, None),
        };
        let worked = exit_code == Some(0) && is_token;
        self.record.append(&data::Outcome {
            failed: !worked,
            status: Some(status),
            exit_code,
            ..Default::default()
        })?;
        match exit {
            _ if worked => Ok(token.to_owned()),
            Exit::Code(0) if token.is_empty() => Err(failed("printed nothing")),
            Exit::Code(0) => Err(failed("printed more than a token")),
            Exit::Code(code) => {
                let complaint = source.without_arguments(complaint);
                let complaint = text::summary(&self.masker.text(&complaint)?.0, 400);
                Err(failed(format!("exited with {code}: {complaint}").trim_end_matches([':', ' '])))
            }
            Exit::TimedOut => Err(failed("timed out").hint("Raise its `timeout_ms`.")),
            Exit::Stopped | Exit::Exposed(_) => Err(failed("was stopped")),
        }
    }
}

impl TokenSource {
    /// Programs quote what they were given when they complain, and that may be a client secret.
    fn without_arguments(&self, complaint: String) -> String {
        let arguments = self.command.argv.iter().skip(1);
        let values = arguments.flat_map(|it| [Some(it.as_str()), it.split_once('=').map(|(_, value)| value)]).flatten();
        values.filter(|value| value.len() >= SHORTEST_SECRET).fold(complaint, |text, value| text.replace(value, MASK))
    }

    /// Its exit, its output and its errors.
    async fn run(&mut self, permit: Permit<Command>) -> Result<(Exit, String, String)> {
        let mut streams = Streams::default();
        let (output, mut errors) = (streams.pipe_output()?, streams.pipe_errors()?);
        let mut running = self.sandbox.run(&self.policy, permit, streams).await?;
        let (mut printed, mut complaint) = (Vec::new(), Vec::new());
        let keep = |bytes: &[u8]| printed.extend_from_slice(&bytes[..bytes.len().min(OUTPUT_BYTES - printed.len())]);
        let listen = async {
            let _ = (&mut errors).take(OUTPUT_BYTES as u64).read_to_end(&mut complaint).await;
            let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
        };
        let never = Cancel::default();
        let (exit, _) =
            tokio::join!(running.drain(output, self.limit, &never, keep), tokio::time::timeout(self.limit, listen));
        Ok((exit, text::decode_lossy(&printed), text::decode_lossy(&complaint)))
    }
}

fn locate(program: &str, base: &Path) -> PathBuf {
    if program.contains(std::path::is_separator) {
        return home::resolve(Path::new(program), base);
    }
    platform::locate(program, std::env::var_os("PATH").unwrap_or_default()).unwrap_or_else(|| base.join(program))
}
