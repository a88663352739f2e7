//! What a request is made from: its argument, standard input and a schema.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::agent::schema::OutputSchema;
use crate::cancel::Cancel;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::os;
use crate::prompts::Prompts;
use crate::text;

/// Input that has begun may pause this many times longer than input that has not.
const PATIENCE_ONCE_STARTED: u32 = 10;
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);
const LIMIT_SETTING: &str = "limits.prompt_bytes";

/// With `prompts`, piped input is attached to a prompt that came as an argument.
pub fn prompt(
    argument: Option<String>,
    prompts: Option<&Prompts>,
    config: &mut Config,
    cancel: &Cancel,
) -> Result<String> {
    let limit = config.settings.limits.prompt_bytes;
    let no_prompt = || Error::new("there is no prompt").hint("Give one as an argument or on standard input.");
    let decode = |bytes: &[u8]| text::decode_piped(bytes).context("cannot use standard input");
    let prompt = match (argument, prompts) {
        (None, _) if io::stdin().is_terminal() => return Err(no_prompt()),
        (None, _) => decode(&read_stdin(None, limit, cancel)?.0)?,
        (Some(dash), _) if dash == "-" => decode(&read_stdin(None, limit, cancel)?.0)?,
        (Some(prompt), Some(prompts)) if !io::stdin().is_terminal() && !prompt.trim().is_empty() => {
            let patience = Duration::from_millis(config.settings.limits.stdin_wait_ms);
            let (bytes, ended) = read_stdin(Some(patience), limit, cancel)?;
            if !ended {
                let used = if bytes.is_empty() { "without it" } else { "with what had come" };
                let advice = "Close it with </dev/null, or raise `limits.stdin_wait_ms`.";
                config
                    .warnings
                    .push(format!("standard input stayed open and silent, so the run went on {used}. {advice}"));
            }
            match decode(&bytes)? {
                piped if piped.is_empty() => prompt,
                piped => prompts.fill("stdin", &[("prompt", &prompt), ("text", &piped)]),
            }
        }
        (Some(prompt), _) => prompt,
    };
    match prompt {
        prompt if prompt.len() as u64 > limit => Err(text::over_limit("the prompt", limit, LIMIT_SETTING)),
        prompt if prompt.trim().is_empty() => Err(no_prompt()),
        prompt => Ok(prompt),
    }
}

/// Returns what came, and whether the input ended before `patience` ran out.
fn read_stdin(patience: Option<Duration>, limit: u64, cancel: &Cancel) -> Result<(Vec<u8>, bool)> {
    let (mut bytes, mut buffer) = (Vec::new(), vec![0; 64 * 1024]);
    let mut last_heard = Instant::now();
    loop {
        let factor = if bytes.is_empty() { 1 } else { PATIENCE_ONCE_STARTED };
        match os::read_input(&mut buffer, CANCEL_INTERVAL) {
            _ if cancel.is_requested() => return Err(Error::new("interrupted")),
            Ok(None) if patience.is_some_and(|patience| last_heard.elapsed() > patience.saturating_mul(factor)) => {
                return Ok((bytes, false));
            }
            Ok(Some(0)) => return Ok((bytes, true)),
            Ok(Some(length)) => {
                bytes.extend_from_slice(&buffer[..length]);
                last_heard = Instant::now();
            }
            Ok(None) => {}
            Err(cause) => return Err(cause).context("cannot read standard input"),
        }
        if bytes.len() as u64 > limit {
            return Err(text::over_limit("the prompt", limit, LIMIT_SETTING));
        }
    }
}

pub fn schema(path: &Path, config: &Config) -> Result<OutputSchema> {
    let source = text::read_settings(path, config.settings.limits.config_bytes)?.ok_or_else(|| missing(path))?;
    let parsed = serde_json::from_str(&source)
        .map_err(|cause| Error::new(format!("it is not JSON: {cause}")).hint("Correct it."));
    parsed.and_then(OutputSchema::new).at("use the schema", path)
}

fn missing(path: &Path) -> Error {
    Error::new(format!("{} does not exist", path.display())).hint("Check the path.")
}
