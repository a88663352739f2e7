//! Starts a program of the owner's own, with no sandbox, for an errand that they asked for.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::error::{Context, Error, Result};
use crate::gate::Permit;
use crate::ledger::data::Errand;

fn command(permit: Permit<Errand>, folder: &Path) -> Result<(Command, String)> {
    let argv = match permit.into_action() {
        Errand::Edit { argv }
        | Errand::Keyring { argv }
        | Errand::Record { argv }
        | Errand::Play { argv }
        | Errand::Paste { argv } => argv,
        Errand::Launch { arguments } => [vec![std::env::current_exe()?.to_string_lossy().into()], arguments].concat(),
        Errand::Copy { .. } | Errand::Export { .. } => Vec::new(),
    };
    let (program, arguments) = argv.split_first().ok_or_else(|| Error::new("there is no program to start"))?;
    let mut command = Command::new(program);
    // Not the workspace, where the model could have left something for it to load.
    command.args(arguments).current_dir(folder);
    Ok((command, format!("cannot run {program}")))
}

/// Gives it our terminal, and says whether it succeeded.
#[expect(clippy::disallowed_methods, reason = "the owner's own editor, on record")]
pub async fn on_our_terminal(permit: Permit<Errand>, folder: &Path, programs: &str) -> Result<bool> {
    let (mut command, attempt) = command(permit, folder)?;
    command.env("PATH", programs);
    let status = tokio::process::Command::from(command).kill_on_drop(true).status().await.context(attempt);
    let hint = "It is not looked for where commands can write. If it is there, name it by its whole path.";
    Ok(status.map_err(|error| error.hint(hint))?.success())
}

/// Gives it `input`, which must fit in a pipe, and returns what it printed.
#[expect(clippy::disallowed_methods, reason = "the system's keyring program, on record")]
pub fn with_input(permit: Permit<Errand>, folder: &Path, input: &[u8]) -> Result<Output> {
    let (mut command, attempt) = command(permit, folder)?;
    let (reader, mut writer) = std::io::pipe()?;
    std::io::Write::write_all(&mut writer, input)?;
    drop(writer);
    command.stdin(reader).stdout(Stdio::piped()).stderr(Stdio::piped()).output().context(attempt)
}

/// Starts it apart from our terminal, with `log` for all that it prints. It goes on if we end.
#[expect(clippy::disallowed_methods, reason = "this program itself, on record")]
pub fn apart(permit: Permit<Errand>, folder: &Path, log: std::fs::File) -> Result<tokio::process::Child> {
    let (mut command, attempt) = command(permit, folder)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    tokio::process::Command::from(command).spawn().context(attempt)
}

/// Starts it with a pipe for each stream. It ends when it is dropped.
#[expect(clippy::disallowed_methods, reason = "the owner's recorder, player or clipboard program, on record")]
pub fn piped(permit: Permit<Errand>, folder: &Path) -> Result<tokio::process::Child> {
    let (mut command, attempt) = command(permit, folder)?;
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    tokio::process::Command::from(command).kill_on_drop(true).spawn().context(attempt)
}
