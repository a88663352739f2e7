//! Forwards the record around each run, once a destination is set.

use super::console;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::audit::forward::{Forwarder, Sent};
use crate::config::Config;
use crate::error::{Error, Result};

const INTERVAL: Duration = Duration::from_secs(5);
/// Each try is itself on record, so a long outage must not be tried often.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// How long a collector that is down can hold up the end of a run.
const LAST_WAIT: Duration = Duration::from_secs(3);
const REQUIRED_WAIT: Duration = Duration::from_secs(60);

pub async fn keep_forwarding(forwarder: &mut Forwarder<'_>, mut pause: Duration, tell: impl Fn(Result<Sent>)) -> ! {
    loop {
        sleep(pause).await;
        let outcome = forwarder.flush(false).await;
        pause = if outcome.is_ok() { INTERVAL } else { (pause * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE) };
        tell(outcome);
    }
}

/// Forwards while `work` runs, and when it ends. Under managed policy, it starts only if the collector is up to date.
pub async fn during<T>(config: &Config, work: impl Future<Output = Result<T>>) -> Result<T> {
    warning_during(config, work, console::warning).await
}

pub async fn warning_during<T>(
    config: &Config,
    work: impl Future<Output = Result<T>>,
    warn: impl Fn(&str),
) -> Result<T> {
    let Some(mut forwarder) = Forwarder::new(config)? else { return work.await };
    let slow =
        |place: String| Err(Error::new(format!("{place} is slow, so some of the record is yet to be forwarded")));
    if let Some(required) = &config.managed.forward {
        let grace = Duration::from_secs(u64::from(required.grace_hours) * 3600);
        if forwarder.since_delivery()?.is_none_or(|since| since >= grace) {
            let outcome =
                timeout(REQUIRED_WAIT, forwarder.flush(true)).await.unwrap_or_else(|_| slow(forwarder.place()));
            outcome.map_err(|cause| {
                config.managed.refusal("a run that is not forwarded", "forward").within(cause.message())
            })?;
        }
    }
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = keep_forwarding(&mut forwarder, INTERVAL, drop) => never,
    };
    if let Err(error) = timeout(LAST_WAIT, forwarder.flush(false)).await.unwrap_or_else(|_| slow(forwarder.place())) {
        warn(&error.to_string());
    }
    outcome
}
