//! `schedule`.

use std::path::PathBuf;

use clap::Parser;
use jiff::ZonedDateTime;
use serde_json::json;

use crate::cli::args::{self, Cli, Listing, Settings, Shared};
use crate::cli::{FAILURE, console, exec, load_config};
use crate::config::settings::SandboxMode;
use crate::config::tree::Layer;
use crate::error::{Context, Error, Result};
use crate::extend::schedules::{self, Runs, Schedule, units};
use crate::history::{By, History};
use crate::home::Home;
use crate::sandbox::policy::Policy;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add one for this folder
    #[command(
        after_help = "Example:\n  interpreter schedule add tidy '0 9 * * 1' 'Sort new files by type' -s workspace-write"
    )]
    Add(Box<Add>),
    /// List them, with when each is next due
    List(Listing),
    /// Remove one
    Remove {
        /// The schedule's name
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Run one now
    Run {
        /// The schedule's name
        #[arg(required_unless_present = "due")]
        name: Option<String>,
        /// Only if it is due. With no name, all that are
        #[arg(long)]
        due: bool,
    },
    /// Print the files with which the system fires them
    Unit {
        /// The service manager
        #[arg(value_parser = ["systemd", "launchd"], default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
        system: String,
        /// Write them into this folder
        #[arg(short, long, value_name = "FOLDER")]
        output: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// What to call it
    name: String,
    /// Minute, hour, day, month and weekday, in local time
    cron: String,
    /// What to do
    prompt: String,
    /// What its commands may change [default: read-only, or your `default_permissions`]
    #[arg(short, long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
    /// A permission profile, in place of a mode
    #[arg(short = 'P', long, value_name = "NAME", conflicts_with = "sandbox")]
    permissions: Option<String>,
    /// The model, as for exec
    #[arg(short, long)]
    model: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(mut shared: Shared, command: Command) -> Result<u8> {
    match command {
        Command::Add(request) => add(shared, *request),
        Command::List(listing) => list(&Home::locate()?, listing.json),
        Command::Remove { name, settings } => {
            let config = load_config(&mut shared, settings)?;
            let path = schedules::file(&config.home, &name)?;
            (!path.exists()).then(|| Schedule::load(&config.home, &name)).transpose()?;
            History::of(&config).write(&path, None, By::owner("schedule remove"))?;
            Runs::forget(&config.home, &name);
            console::line(&format!("Removed `{name}`."))
        }
        Command::Run { name, due } => {
            let (home, mut status) = (Home::locate()?, 0);
            for schedule in name.map_or_else(|| schedules::all(&home), |name| vec![Schedule::load(&home, &name)]) {
                let outcome = async { fire(&home, &schedule?, due).await }.await;
                status = status.max(outcome.inspect_err(console::error).unwrap_or(FAILURE));
            }
            return Ok(status);
        }
        Command::Unit { system, output } => unit(&system, output),
    }
    .map(|()| 0)
}

fn add(mut shared: Shared, Add { name, cron, prompt, sandbox, permissions, model, settings }: Add) -> Result<()> {
    shared.protection.extend(args::Protection { sandbox, permissions, ..Default::default() });
    let (config, protection) = (load_config(&mut shared, settings)?, &shared.protection);
    let flags = [
        (shared.oss || shared.local_provider.is_some(), "--oss"),
        (!protection.add_dir.is_empty(), "--add-dir"),
        (protection.unprotected, "--unprotected"),
        (protection.ask_for_approval.is_some(), "-a"),
    ];
    let unkept: Vec<String> =
        config.one_off.iter().cloned().chain(flags.iter().filter(|it| it.0).map(|it| it.1.into())).collect();
    if !unkept.is_empty() {
        return Err(Error::new(format!("a schedule cannot keep {}", unkept.join(", ")))
            .hint("Put that in a profile, and give -p."));
    }
    let is_chosen = config.origin("sandbox_mode").layer == Layer::CommandLine;
    let mode = if is_chosen { config.sandbox_mode() } else { SandboxMode::ReadOnly };
    // Even read-only would drop what a profile denies.
    let permissions = config.permission_profile().unwrap_or(mode.profile_name()).to_owned();
    Policy::new(&config, Default::default())?;
    let (folder, profile, model) = (config.cwd.clone(), config.profile.clone(), model.or(shared.model));
    let schedule = Schedule { v: schedules::VERSION, name, cron, folder, permissions, prompt, profile, model };
    schedule.check_new(&config.home)?;
    schedule.save(&config, By::owner("schedule add"))?;
    let (name, permissions) = (&schedule.name, &schedule.permissions);
    console::line(&format!(
        "`{name}` is next due at {}, under {permissions}.\n{}",
        next(&schedule),
        schedules::HOW_THEY_FIRE
    ))
}

fn next(schedule: &Schedule) -> String {
    schedule
        .next_after(&ZonedDateTime::now())
        .map(|time| time.strftime("%Y-%m-%d %H:%M%:z").to_string())
        .unwrap_or_default()
}

fn list(home: &Home, json: bool) -> Result<()> {
    let all = schedules::all(home)
        .into_iter()
        .filter_map(|it| it.inspect_err(|error| console::warning(&error.to_string())).ok());
    let all: Vec<_> =
        all.map(|schedule| (Runs::load(home, &schedule.name).and_then(|runs| runs.last), schedule)).collect();
    if json {
        let describe = |(last, schedule): &(Option<String>, Schedule)| {
            let mut fields = json!(schedule);
            (fields["next"], fields["last"]) = (next(schedule).into(), json!(last));
            fields
        };
        return console::json(&all.iter().map(describe).collect::<Vec<_>>());
    }
    if all.is_empty() {
        console::note("There are no schedules.");
        return Ok(());
    }
    let rows = all.into_iter().map(|(last, it)| {
        [
            it.name.clone(),
            next(&it),
            last.unwrap_or_default(),
            it.permissions,
            it.folder.display().to_string(),
            text::summary(&it.prompt, 40),
        ]
    });
    console::table(
        &[["SCHEDULE", "NEXT", "LAST", "RIGHTS", "FOLDER", "TASK"].map(String::from)]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    )
}

/// Runs it just as `exec` would.
async fn fire(home: &Home, schedule: &Schedule, only_if_due: bool) -> Result<u8> {
    let Schedule { name, folder, permissions, prompt, profile, model, .. } = schedule;
    let _lock = match Runs::lock(home, name)? {
        None if !only_if_due => return Err(Error::new(format!("`{name}` is running")).hint("Wait for it to end.")),
        lock if only_if_due && (lock.is_none() || !Runs::is_due(home, schedule)?) => return Ok(0),
        lock => lock,
    };
    let mut runs = Runs::load(home, name).unwrap_or_default();
    runs.settle(home, name, Some("started"))?;
    let flags = [
        ("cd", folder.to_str()),
        ("permissions", Some(permissions)),
        ("profile", profile.as_deref()),
        ("model", model.as_deref()),
    ];
    let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    let words = ["interpreter", "exec"].map(String::from).into_iter().chain(flags).chain(["--".into(), prompt.clone()]);
    let outcome = match Cli::try_parse_from(words).map(|cli| cli.command) {
        // A link put in its place must not move the job.
        _ if crate::paths::real_path(folder) != *folder => {
            Err(Error::new(format!("{} is now a link", folder.display())).hint("Add the schedule again."))
        }
        Ok(Some(args::Command::Exec(mut request))) => {
            request.flags.source = Some("schedule");
            exec::run(Shared::default(), *request).await
        }
        _ => Err(Error::new("its file has an empty value").hint("Correct it.")),
    };
    runs.settle(home, name, Some(if matches!(outcome, Ok(0)) { "completed" } else { "failed" }))?;
    outcome.context(format_args!("cannot run `{name}`"))
}

fn unit(system: &str, output: Option<PathBuf>) -> Result<()> {
    let (program, home, path) = (std::env::current_exe()?, Home::locate()?, std::env::var("PATH").unwrap_or_default());
    let files = if system == "launchd" { units::launchd } else { units::systemd }(&program, home.root(), &path);
    for (name, text) in files {
        match &output {
            Some(folder) => {
                let path = folder.join(name);
                std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)).at("write", &path)?;
                console::line(&format!("Wrote {}", path.display()))?;
            }
            None => {
                console::note(&format!("# {name}"));
                console::exact(&text)?;
            }
        }
    }
    Ok(())
}
