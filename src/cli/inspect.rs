//! Commands that only look: at the settings, the sessions and their requests.

use serde_json::{Value, json};

use super::console;
use crate::audit::sources::Part;
use crate::config::Config;
use crate::config::tree::show_key;
use crate::error::Result;
use crate::front::inspect::{Rebuilt, named_or_latest, rebuild};
use crate::home::Home;

pub fn settings(config: &Config, json: bool) -> Result<u8> {
    let resolved = config.resolved()?;
    if json {
        let entries =
            resolved.iter().map(|(key, leaf)| (show_key(key), json!({"value": leaf.value, "origin": leaf.origin})));
        console::json(&entries.collect::<Value>())?;
    } else {
        resolved.iter().try_for_each(|(key, leaf)| {
            console::line(&format!("{} = {}  # {}", show_key(key), leaf.value, leaf.origin))
        })?;
    }
    Ok(0)
}

pub fn request(home: &Home, session: Option<&str>, number: Option<u64>, by_source: bool, json: bool) -> Result<u8> {
    let id = named_or_latest(home, session)?;
    let Rebuilt { requests, sources, sha256: recorded, damage } = rebuild(home, &id, number, by_source)?;
    if by_source {
        let (parts, bytes) = (sources.account_for(requests.body()), requests.body().len());
        match json {
            true => {
                console::json(&json!({"session": id, "request": requests.count(), "bytes": bytes, "sources": parts}))?
            }
            false => show_parts(parts, bytes)?,
        }
    } else if json {
        console::json(
            &json!({"session": id, "request": requests.count(), "sha256": recorded, "body": requests.body()}),
        )?;
    } else {
        console::exact(requests.body())?;
    }
    damage.map_or(Ok(0), Err)
}

fn show_parts(parts: Vec<Part>, total: usize) -> Result<()> {
    let row = |Part { source, seq, bytes, start }| {
        let share = format!("{:>4.0}%", 100.0 * bytes as f64 / total.max(1) as f64);
        [source, seq.map(|seq| format!("#{seq}")).unwrap_or_default(), format!("{bytes:>8}"), share, start]
    };
    let sum = Part { source: "total".into(), seq: None, bytes: total, start: String::new() };
    let heading = ["SOURCE", "ENTRY", "   BYTES", "SHARE", "STARTS WITH"].map(String::from);
    console::table(&[heading].into_iter().chain(parts.into_iter().chain([sum]).map(row)).collect::<Vec<_>>())
}
