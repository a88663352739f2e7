//! `exec`: one request, carried out with nobody there to ask.

mod human;
pub mod input;
pub mod json;
mod preview;
mod spoken;

use std::fs;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use self::human::Human;
use self::json::JsonLines;
use super::approver::Terminal;
use super::args::{Continuation, Exec, ExecCommand, Review, RunFlags, Shared};
use super::{FAILURE, cancel_on_signals, console};
use crate::agent::events::Listener;
use crate::agent::session::Start;
use crate::agent::{Agent, Ending, Request, Setup};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::config::settings::{ApprovalPolicy, Forwarded, SandboxMode};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::front;
use crate::gate::approval;
use crate::home::Home;
use crate::ledger;
use crate::model::{choice, local};
use crate::paths;
use crate::prompts::Prompts;
use crate::sandbox::policy::Choices;

pub async fn run(shared: Shared, Exec { prompt, flags: own, mut command }: Exec) -> Result<u8> {
    let mut flags = RunFlags { shared, ..RunFlags::default() };
    flags.extend(own);
    if let Some(
        ExecCommand::Resume(Continuation { flags: later, .. })
        | ExecCommand::Fork(Continuation { flags: later, .. })
        | ExecCommand::Review(Review { flags: later, .. }),
    ) = &mut command
    {
        flags.extend(std::mem::take(later));
    }
    let cancel = cancel_on_signals()?;
    if !flags.json {
        return carry_out(&flags, prompt, command, &mut Human::new(flags.color), cancel).await;
    }
    let mut events = JsonLines::new(cancel.clone());
    let outcome = carry_out(&flags, prompt, command, &mut events, cancel).await;
    outcome.inspect_err(|error| events.error(error)).and_then(|status| events.finish().map(|()| status))
}

async fn carry_out(
    flags: &RunFlags,
    prompt: Option<String>,
    command: Option<ExecCommand>,
    listener: &mut dyn Listener,
    cancel: Cancel,
) -> Result<u8> {
    let (started, backstop) = (Instant::now(), flags.timeout.map(backstop));
    let only_look = matches!(command, Some(ExecCommand::Review(_)));
    let mut config = Config::load(Home::locate()?, &flags.shared.overrides())?;
    if flags.preview {
        config.allow_writing_unless_a_mode_is_set();
    }
    if flags.ephemeral && config.managed.require_record {
        return Err(config.managed.refusal("--ephemeral", "require_record"));
    }
    if flags.ephemeral && config.managed.forward.is_some() {
        return Err(config.managed.refusal("--ephemeral", "forward"));
    }
    if flags.ephemeral && config.settings.forward.send == Forwarded::Entries {
        config.settings.forward.to = None;
    }
    if !flags.shared.protection.add_dir.is_empty()
        && config.sandbox_mode() == SandboxMode::ReadOnly
        && config.permission_profile().is_none()
    {
        config.warnings.push("--add-dir allows no writing in read-only mode; add `-s workspace-write`".into());
    }
    let prompts = Prompts::load(&config)?;
    // Now as well as once the model is known, since reading the prompt can take long enough to swap a file back.
    crate::supply::pin::enforce(&config, None)?;
    if flags.shared.seeks_server() {
        local::choose_server(&mut config).await?;
    }

    let audio = spoken::prepare(flags, &config)?;
    let (start, prompt) = match command {
        // Words can go before a recording's, but none are needed.
        None if audio.is_some() => (Start::New, prompt.unwrap_or_default()),
        None => (Start::New, input::prompt(prompt, Some(&prompts), &mut config, &cancel)?),
        Some(ExecCommand::Review(review)) => (Start::New, review_prompt(review, &prompts, &mut config, &cancel)?),
        Some(ExecCommand::Resume(which)) => {
            continuation(which, (prompt, audio.is_some()), flags.ephemeral, &mut config, &cancel)?
        }
        Some(ExecCommand::Fork(which)) => continuation(which, (prompt, audio.is_some()), true, &mut config, &cancel)?,
    };
    let mut request = Request {
        text: prompt,
        images: flags
            .shared
            .image
            .iter()
            .map(|path| crate::model::Image::load(path, config.settings.limits.media_bytes))
            .collect::<Result<_>>()?,
        schema: flags.output_schema.as_deref().map(|path| input::schema(path, &config)).transpose()?,
        verify: flags.verify,
        time: None,
    };
    let answer_file = flags.output_last_message.as_deref().map(AnswerFile::new).transpose()?;
    let sound_file = flags.speak_to.as_deref().map(AnswerFile::new).transpose()?;
    local::choose_model(&mut config).await?;
    let choice = choice::choose(&config)
        .inspect_err(|_| config.warnings.iter().for_each(|warning| console::warning(warning)))?;
    crate::supply::pin::enforce(&config, Some(&choice))?;

    let asks = approval::policy(&config)? != ApprovalPolicy::Never && !flags.json;
    let approver = Terminal::if_present(&cancel).filter(|_| asks);
    let protection = Choices {
        only_look,
        attended: approver.is_some(),
        preview: flags.preview,
        ..flags.shared.protection.choices()
    };

    let setup = Setup {
        source: flags.source.unwrap_or("exec"),
        choice: &choice,
        protection,
        start: &start,
        approver,
        steering: None,
        ephemeral: flags.ephemeral,
    };
    let work = async {
        let mut agent = Agent::open(&config, prompts, setup, listener, cancel.clone())?;
        if let Some(audio) = &audio {
            match spoken::hear(&mut agent, audio, flags, &cancel).await {
                Ok(words) => request.text = format!("{}\n\n{words}", request.text).trim_start().to_owned(),
                Err(error) => return agent.close(flags.ephemeral).await.and(Err(error)),
            }
        }
        request.time = flags.timeout.map(|seconds| Duration::from_secs(seconds).saturating_sub(started.elapsed()));
        let ending = agent.turn(&request).await;
        drop(backstop);
        let settled = if flags.preview { preview::settle(&mut agent, &ending, flags.yes).await } else { Ok(()) };
        let said = if let Ending::Answer(answer) = &ending {
            spoken::say(&mut agent, answer, flags, sound_file).await
        } else {
            Ok(())
        };
        Ok((ending, agent.close(flags.ephemeral).await.and(settled).and(said)))
    };
    let (ending, closed) = front::forward::during(&config, work).await?;
    match ending {
        Ending::Answer(answer) => {
            if !flags.json {
                console::exact(&format!("{}\n", answer.strip_suffix('\n').unwrap_or(&answer)))?;
            }
            answer_file.map_or(Ok(()), |file| file.write(answer.as_bytes()))?;
            return closed.map(|()| 0);
        }
        // If closing failed too, it was for the same reason.
        Ending::Failed(error) => console::error(&error),
        Ending::Interrupted if flags.ephemeral => console::note("Interrupted."),
        Ending::Interrupted => {
            console::note("Interrupted. To go on, repeat the command with `resume --last` before the prompt.")
        }
    }
    Ok(FAILURE)
}

/// Ends the process if it is stuck past `--timeout` outside the turn, such as on input that never comes.
/// Dropping the sender calls it off.
fn backstop(seconds: u64) -> mpsc::Sender<()> {
    const GRACE_SECONDS: u64 = 5;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let limit = Duration::from_secs(seconds.saturating_add(GRACE_SECONDS));
        if receiver.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout) {
            console::error(&crate::agent::out_of_time());
            std::process::exit(FAILURE.into());
        }
    });
    sender
}

/// Finds the session to go on with, and uses its model unless another is configured.
fn continuation(
    which: Continuation,
    (earlier_prompt, is_spoken): (Option<String>, bool),
    copy: bool,
    config: &mut Config,
    cancel: &Cancel,
) -> Result<(Start, String)> {
    // With --last there is no id, so a lone argument is the prompt.
    let (name, prompt) = match (which.last, which.session, which.prompt) {
        (true, prompt, None) => (None, prompt),
        (_, name, prompt) => (name, prompt),
    };
    let prompt = prompt.or(earlier_prompt);
    let prompt = if is_spoken { prompt.unwrap_or_default() } else { input::prompt(prompt, None, config, cancel)? };
    let found = match &name {
        Some(name) => match front::sessions::find(config, name) {
            Ok((session, warnings)) => {
                config.warnings.extend(warnings);
                Some(session)
            }
            Err(error) if looks_like_an_id(name) => return Err(error),
            Err(_) => None,
        },
        None => ledger::index::latest(&config.home, |session| {
            (front::sessions::is_of_provider(config, session) || session.provider == choice::ENGINE)
                && (which.all || Path::new(&session.cwd) == config.cwd)
                && !session.archived
                && front::inspect::is_conversation(session)
        })?,
    };
    found.iter().try_for_each(|session| front::sessions::keep_model(config, session))?;
    let start = match found.map(|session| session.id) {
        Some(id) if copy => Start::Fork(id),
        Some(id) => Start::Resume(id),
        None => {
            config.warnings.push("there is no such session to go on with, so this is a new one".into());
            Start::New
        }
    };
    Ok((start, prompt))
}

fn looks_like_an_id(name: &str) -> bool {
    ledger::is_session_id(name) || name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn review_prompt(review: Review, prompts: &Prompts, config: &mut Config, cancel: &Cancel) -> Result<String> {
    let target = match (review.base, review.commit) {
        _ if review.uncommitted => prompts.get("review-uncommitted").into(),
        (Some(branch), _) => prompts.fill("review-base", &[("branch", &branch)]),
        (_, Some(commit)) => {
            let title = review.title.map(|title| format!("{title:?} ")).unwrap_or_default();
            prompts.fill("review-commit", &[("commit", &commit), ("title", &title)])
        }
        (None, None) => {
            prompts.fill("review-custom", &[("request", &input::prompt(review.prompt, None, config, cancel)?)])
        }
    };
    Ok(prompts.fill("review", &[("target", &target)]))
}

/// The file for `-o`. We write it unconfined, so a command must not be able to point it elsewhere.
struct AnswerFile {
    path: PathBuf,
    real: PathBuf,
    /// Such as /dev/stdout.
    is_stream: bool,
}

impl AnswerFile {
    fn new(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).at("use", path)?;
        let (real, is_stream) = (paths::real_path(&path), fs::metadata(&path).is_ok_and(|found| !found.is_file()));
        if path.is_dir() || !(is_stream || real.parent().is_some_and(Path::is_dir)) {
            return Err(Error::new(format!("cannot write the answer to {}", path.display()))
                .hint("Give -o or --speak-to a file in a folder that exists."));
        }
        Ok(Self { is_stream: is_stream || path.starts_with("/dev"), path, real })
    }

    fn write(&self, answer: &[u8]) -> Result<()> {
        if paths::real_path(&self.path) != self.real {
            let message = format!(
                "{} was replaced by a link during the run, so the answer was not written to it",
                self.path.display()
            );
            return Err(Error::new(message).hint("Look at what the link points to, and remove it."));
        }
        if self.is_stream {
            let mut stream = fs::File::create(&self.path).at("write", &self.path)?;
            let shown = stream.is_terminal().then(|| crate::text::inert(&String::from_utf8_lossy(answer)).into_owned());
            return stream.write_all(shown.as_ref().map_or(answer, String::as_bytes)).at("write", &self.path);
        }
        files::write_atomically(&self.real, answer).map(drop)
    }
}
