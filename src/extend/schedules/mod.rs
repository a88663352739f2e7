//! Jobs that run at set times, each in a fixed folder and with fixed rights.

mod runs;
pub mod units;

use std::path::PathBuf;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::ZonedDateTime;

// The daemon, which fires them, exists only on Unix.
#[cfg_attr(not(unix), allow(unused_imports))]
pub use self::runs::{Runs, keep_firing};
use crate::config::Config;
use crate::error::{Error, Result};
pub use crate::gate::extensions::Schedule;
use crate::history::{By, History};
use crate::home::Home;
use crate::text;

pub const VERSION: u32 = 1;
pub const HOW_THEY_FIRE: &str =
    "It fires while the daemon runs, or from the unit that `interpreter schedule unit` makes.";
const FILE_BYTES: u64 = 1 << 20;

pub fn file(home: &Home, name: &str) -> Result<PathBuf> {
    super::check_name(name, "schedule").map(|()| home.schedules().join(format!("{name}.toml")))
}

/// In order of their names.
pub fn all(home: &Home) -> Vec<Result<Schedule>> {
    let entries = std::fs::read_dir(home.schedules()).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".toml")?.into())).collect();
    names.sort();
    names.iter().map(|name| Schedule::load(home, name)).collect()
}

impl Schedule {
    pub fn load(home: &Home, name: &str) -> Result<Self> {
        let path = file(home, name)?;
        let source = text::read_settings(&path, FILE_BYTES)?.ok_or_else(|| {
            Error::new(format!("there is no schedule `{name}`")).hint("See `interpreter schedule list`.")
        })?;
        let schedule = match toml::from_str::<Self>(&source) {
            Ok(schedule) if schedule.v == VERSION => schedule.times().map(|_| Self { name: name.into(), ..schedule }),
            Ok(_) => Err(Error::new("a later release wrote it")),
            Err(cause) => Err(Error::new(cause.message()).hint("Correct it.")),
        };
        schedule.map_err(|error| error.within(path.display()))
    }

    fn times(&self) -> Result<Cron> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&self.cron).map_err(|cause| {
            Error::new(format!("`{}` is not a cron time: {cause}", text::summary(&self.cron, 80)))
                .hint("Give minute, hour, day, month and weekday, as in \"30 9 * * 1-5\".")
        })
    }

    pub fn next_after(&self, time: &ZonedDateTime) -> Option<ZonedDateTime> {
        self.times().ok()?.find_next_occurrence(time, false).ok()
    }

    pub fn check_new(&self, home: &Home) -> Result<()> {
        self.times()?;
        let (problem, hint) = match file(home, &self.name)?.exists() {
            true => (format!("there is a schedule `{}` already", self.name), "Remove it, or choose another name."),
            false if self.next_after(&ZonedDateTime::now()).is_none() => {
                (format!("`{}` never comes", self.cron), "Check its day and month.")
            }
            false if self.prompt.trim().is_empty() || self.prompt.len() as u64 > FILE_BYTES / 8 => {
                ("its task is empty or too long".into(), "Say in a few lines what it should do.")
            }
            false => return Ok(()),
        };
        Err(Error::new(problem).hint(hint))
    }

    pub fn save(&self, config: &Config, by: By<'_>) -> Result<()> {
        let mut document = toml_edit::DocumentMut::new();
        document["v"] = i64::from(VERSION).into();
        let fields = [
            ("cron", Some(self.cron.as_str())),
            ("folder", self.folder.to_str()),
            ("permissions", Some(&self.permissions)),
            ("profile", self.profile.as_deref()),
            ("model", self.model.as_deref()),
            ("prompt", Some(&self.prompt)),
        ];
        document.extend(fields.into_iter().filter_map(|(key, value)| Some((key, value?))));
        Runs::begin(&config.home, &self.name)?;
        History::of(config).write(&file(&config.home, &self.name)?, Some(document.to_string().as_bytes()), by)
    }
}
