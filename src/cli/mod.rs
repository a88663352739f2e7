//! The command line: turns arguments into requests, and results into output and an exit status.

mod approver;
mod args;
mod audit;
mod confine;
mod consent;
mod contract;
mod doctor;
mod exec;
mod extend;
mod flags;
mod forward;
mod identity;
mod inspect;
mod interactive;
mod login;
mod manual;
mod models;
mod owner;
mod policy;
mod schemas;
mod serve;
mod servers;
mod sessions;
mod settings;
mod streams;
mod supply;
mod trust;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use tracing_subscriber::layer::SubscriberExt;

use self::args::{Cli, Command, Shared};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::front;
use crate::front::signals::{FAILURE, stop_on_signals};
use crate::front::{console, editor};
use crate::home::Home;
use crate::os;

pub fn run() -> u8 {
    let parsed = Cli::try_parse().and_then(|cli| match (&cli.prompt, &cli.command) {
        (Some(_), Some(_)) => {
            Err(Cli::command().error(ErrorKind::ArgumentConflict, "put the request in quotes, after any command"))
        }
        (None, command) if cli.preview && !matches!(command, Some(Command::Exec(_))) => {
            Err(Cli::command().error(ErrorKind::MissingRequiredArgument, "--preview needs a request, or `exec`"))
        }
        _ => Ok(cli),
    });
    let cli = match parsed {
        Ok(cli) => cli,
        Err(usage) => {
            console::usage(&usage);
            return usage.exit_code() as u8;
        }
    };
    start_diagnostics();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start");
    let outcome = runtime.and_then(|runtime| {
        let outcome = tokio::task::LocalSet::new().block_on(&runtime, dispatch(cli));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        console::error(&error);
        FAILURE
    })
}

async fn dispatch(Cli { prompt, preview, mut shared, terminal, command }: Cli) -> Result<u8> {
    os::prepare_process().context("cannot start")?;
    if !matches!(command, Some(Command::Completion { .. } | Command::Man { .. })) {
        owner::finish_what_was_cut_off(if let Some(Command::Owner(next)) = &command { Some(next) } else { None })?;
    }
    let prompt = prompt.map(|request| if preview { format!("/preview {request}") } else { request });
    let Some(command) = command else { return interactive::run(shared, terminal, prompt, None).await };
    match command {
        Command::Resume(request) => interactive::reopen(shared, terminal, *request, false).await,
        Command::Fork(request) => interactive::reopen(shared, terminal, *request, true).await,
        Command::Review(review) => {
            let command = Some(args::ExecCommand::Review(*review));
            exec::run(shared, args::Exec { prompt: None, flags: Default::default(), command }).await
        }
        Command::Archive(named) => sessions::archive(&load_config(&mut shared, named.settings)?, &named.session, true),
        Command::Unarchive(named) => {
            sessions::archive(&load_config(&mut shared, named.settings)?, &named.session, false)
        }
        Command::Login(request) => login::run(shared, request),
        Command::Logout { provider, settings } => {
            console::note(&front::login::forget(&load_config(&mut shared, settings)?, &provider)?);
            Ok(0)
        }
        Command::Consent { yes, json } => consent::run(yes, json),
        Command::Features(command) => settings::features(shared, command),
        Command::Completion { shell } => manual::completion(shell).map(|()| 0),
        Command::Man { output } => manual::man(output.as_deref()).map(|()| 0),
        Command::Exec(mut exec) => {
            exec.flags.preview |= preview;
            exec::run(shared, *exec).await
        }
        Command::Owner(command) => owner::run(shared, command).await,
        Command::Extend(command) => extend::run(shared, command).await,
        Command::Serve(command) => serve::run(shared, command).await,
        Command::Sandbox(sandbox) => confine::run(shared, *sandbox).await,
        Command::Models(models) => models::run(shared, models).await,
        Command::Trust(request) => trust::run(shared, request),
        Command::Policy(command) => policy::run(shared, command),
        Command::Execpolicy(command) => policy::check(command),
        Command::Supply(command) => supply::run(shared, command).await,
        Command::Stop => stop(),
        Command::Doctor(listing) => doctor::run(shared, listing).await,
        Command::Sessions(request) => sessions::run(shared, request),
        Command::Audit(command) => audit::run(shared, command).await,
        Command::Identity(command) => identity::run(command),
        Command::Context(args::Context::Show { mut session, request, sources, mut source }) => {
            source.accept_folder(&mut session);
            inspect::request(&source.home()?, session.as_deref(), request, sources, source.listing.json)
        }
        Command::Config(args::Config::Schema(_)) => console::json(&schemas::config()).map(|()| 0),
        Command::Config(args::Config::Show(listing)) => {
            inspect::settings(&load_config(&mut shared, listing.settings)?, listing.json)
        }
    }
}

fn stop() -> Result<u8> {
    match crate::sandbox::stop_all(&Home::locate()?) {
        (0, 0) => console::line("Nothing is running."),
        (stopped, 0) => console::line(&format!("Stopped {stopped} run{}.", if stopped == 1 { "" } else { "s" })),
        _ => Err(Error::new("some runs in this home could not be reached")
            .hint("Run `interpreter stop` in the container, and as the user, that started them.")),
    }
    .map(|()| 0)
}

/// Loads the config and shows its warnings.
fn load_config(shared: &mut Shared, later: args::Settings) -> Result<Config> {
    shared.settings.extend(later);
    let config = Config::load(Home::locate()?, &shared.overrides())?;
    config.warnings.iter().for_each(|warning| console::warning(warning));
    Ok(config)
}

fn cancel_on_signals() -> Result<Cancel> {
    stop_on_signals(true, || {})
}

/// Only our own events are shown, since a library's could hold a header or a URL with a key in it.
fn start_diagnostics() {
    let level = ["INTERPRETER_LOG", "RUST_LOG"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.parse::<tracing::Level>().ok());
    if let Some(level) = level {
        let ours = tracing_subscriber::filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let subscriber =
            tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).finish().with(ours);
        let _ = tracing::subscriber::set_global_default(subscriber);
    }
}
