//! `audit forward`.

use std::time::Duration;

use serde_json::json;

use super::{cancel_on_signals, console};
use crate::audit::forward::{Forwarder, Sent};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::front::forward::keep_forwarding;
use crate::text;

pub async fn run(config: &Config, follow: bool, json: bool) -> Result<u8> {
    let mut forwarder = Forwarder::new(config)?.ok_or_else(|| {
        Error::new("there is nowhere to forward the record to").hint("Pass --to URL, or set `forward.to`.")
    })?;
    let place = forwarder.place();
    let report = |Sent { entries, checkpoints }: Sent| match json {
        true => console::line(&json!({"to": place, "entries": entries, "checkpoints": checkpoints}).to_string()),
        false if checkpoints == 0 => console::line(&format!("{place} has everything already.")),
        false if entries == 0 => console::line(&format!("Sent a checkpoint to {place}.")),
        false => console::line(&format!("Sent {} and a checkpoint to {place}.", text::count(entries, "entry"))),
    };
    if !follow {
        return report(forwarder.flush(false).await?).map(|()| 0);
    }
    let tell = |outcome: Result<Sent>| match outcome {
        Ok(Sent { checkpoints: 0, .. }) => {}
        Ok(sent) => drop(report(sent)),
        Err(error) => console::warning(error.message()),
    };
    cancel_on_signals()?.or(keep_forwarding(&mut forwarder, Duration::ZERO, tell)).await;
    Ok(0)
}
