//! Starts a server in a sandbox of its own, and carries its lines.

use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::maybe_done;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};

use super::link::{Inbox, Outgoing, Wire};
use crate::config::Config;
use crate::config::extensions::McpServer;
use crate::error::{Error, Result};
use crate::gate::{Connections, Gate, Ticket};
use crate::sandbox::output::Output;
use crate::sandbox::policy::Policy;
use crate::sandbox::{self, Exit, Sandbox, Streams};
use crate::text;

/// All that a server inherits, besides `PATH` and its `env_vars`.
const BASICS: &str = "HOME USER LOGNAME SHELL LANG LC_ALL TZ SSL_CERT_FILE NODE_EXTRA_CA_CERTS \
                      APPDATA PATHEXT SYSTEMROOT TEMP USERPROFILE";
const LAST_WORDS: usize = 600;
const LAST_WORDS_WAIT: Duration = Duration::from_millis(200);

pub async fn start(config: &Config, gate: &mut Gate, server: &McpServer, policy: &Policy) -> Result<Wire> {
    let mut command = sandbox::Command::new(server.argv(), server.cwd.clone().unwrap_or_else(|| config.cwd.clone()));
    let names = BASICS.split(' ').chain(server.env_vars.iter().map(String::as_str));
    let passed = names.filter_map(|name| Some((name.to_owned(), config.variables.get(name)?)));
    // Node ignores the proxy unless it is told.
    let own = [("PATH".into(), gate.policy.program_path()), ("NODE_USE_ENV_PROXY".into(), "1".into())].into_iter();
    (command.inherits, command.variables) = (false, own.chain(passed).chain(server.env.clone()).collect());
    let permit = gate.admit(&Ticket::owners("mcp"), command).await?.map_err(|denial| Error::new(denial.0))?;

    let judge = Rc::new(Connections::new(policy, gate.record.clone()));
    let (mut sandbox, mut streams) =
        (Sandbox::new(config, policy, gate.record.id(), judge.clone())?, Streams::default());
    let (input, output, errors) = (streams.pipe_input()?, streams.pipe_output()?, streams.pipe_errors()?);
    let mut running = sandbox.run(policy, permit, streams).await?;
    let masker = config.masker.clone();
    Ok(Wire::new(config.settings.limits.reply_bytes, async move |outgoing, inbox| {
        let (mut line, mut complaints) = (Vec::new(), Output::new(0));
        let reading = running.drain(output, Duration::MAX, &inbox.stop, |bytes| split(&inbox, &mut line, bytes));
        let exit = {
            let mut listening = std::pin::pin!(maybe_done(listen(errors, &mut complaints)));
            let rest = async {
                tokio::join!(feed(input, outgoing), &mut listening);
                std::future::pending().await
            };
            let exit = tokio::select! { exit = reading => exit, never = rest => never };
            // Its last words may still be in the pipe.
            let _ = tokio::time::timeout(LAST_WORDS_WAIT, listening).await;
            exit
        };
        drop((running, sandbox));
        let mut why = match exit {
            Exit::Code(code) => format!("it ended with status {code}"),
            Exit::Exposed(path) => sandbox::exposure_notice(&path),
            Exit::TimedOut | Exit::Stopped => "it was stopped".into(),
        };
        let said = masker.text(&complaints.latest(4 * LAST_WORDS)).map(|(text, _)| text).unwrap_or_default();
        let said = &said[said.ceil_char_boundary(said.len().saturating_sub(LAST_WORDS))..];
        why.extend((!said.trim().is_empty()).then(|| format!(", saying: {}", text::summary(said, LAST_WORDS))));
        let refused = judge.take_refused().into_iter();
        why.extend(refused.filter_map(|it| it.reason.split(';').next().map(|reason| format!("; {reason}"))));
        inbox.give_up(why);
    }))
}

fn split(inbox: &Inbox, line: &mut Vec<u8>, bytes: &[u8]) {
    for part in bytes.split_inclusive(|byte| *byte == b'\n').take_while(|_| !inbox.stop.is_requested()) {
        line.extend_from_slice(part);
        if line.len() > inbox.limit {
            inbox.give_up(inbox.too_large());
        } else if part.ends_with(b"\n") {
            inbox.deliver(&std::mem::take(line));
        }
    }
}

/// Its input is closed when this ends, which asks it to end too.
async fn feed(mut input: ChildStdin, mut outgoing: Outgoing) {
    while let Some(Ok(line)) = outgoing.next().await.map(|message| serde_json::to_string(&message)) {
        // If it has ended, that is the better reason, so this waits for it.
        let _ = input.write_all((line + "\n").as_bytes()).await.and(input.flush().await);
    }
}

async fn listen(mut errors: ChildStdout, complaints: &mut Output) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = errors.read(&mut buffer).await {
        complaints.push(&buffer[..length]);
    }
}
