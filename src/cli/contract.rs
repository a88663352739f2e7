//! `models check`.

use serde_json::json;

use super::{FAILURE, cancel_on_signals, console};
use crate::agent::contract::{Examiner, Tier, Trial};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::front;
use crate::model::{choice, local};

/// Enough for a model that reasons, and an end to one that rambles.
const REPLY_TOKENS: u32 = 2048;

pub async fn run(mut config: Config, seeks_server: bool, json: bool) -> Result<u8> {
    let cancel = cancel_on_signals()?;
    crate::supply::pin::enforce(&config, None)?;
    if seeks_server {
        local::choose_server(&mut config).await?;
    }
    local::choose_model(&mut config).await?;
    config.settings.model_max_output_tokens.get_or_insert(REPLY_TOKENS);
    let choice = choice::choose(&config)?;
    crate::supply::pin::enforce(&config, Some(&choice))?;

    let mut show = |Trial { name, passed, detail }: &Trial| {
        let line = format!("{}  {name:18}  {detail}", if *passed { "pass" } else { "FAIL" });
        // A failure to write shows when the tier is written.
        if json { console::note(&line) } else { drop(console::line(&line)) }
    };
    let work = async {
        let mut examiner = Examiner::open(&config, &choice)?;
        console::note(&format!("Checking {}. Nothing that it asks for is run.", choice.author()));
        let report = cancel.or(examiner.examine(&mut show)).await;
        examiner.close()?.iter().for_each(|notice| console::warning(notice));
        report.unwrap_or_else(|| Err(Error::new("interrupted")))
    };
    let report = front::forward::during(&config, work).await?;
    if json {
        console::json(&report)?;
    } else {
        let meaning = match report.tier {
            Tier::Agent => "It can work in steps with native calls.",
            Tier::CodeBlocks => "It can do short jobs by writing a command.",
            Tier::None => "It does not meet the contract. Try a larger model, or a larger window.",
        };
        console::line(&format!("\nTier: {}. {meaning}", json!(report.tier).as_str().unwrap_or_default()))?;
        if !report.settings.is_empty() {
            console::line(&format!("\nFor {}:", config.home.root().join("config.toml").display()))?;
        }
        report.settings.iter().try_for_each(|(name, value)| console::line(&format!("{name} = {value}")))?;
    }
    Ok(if report.tier == Tier::None { FAILURE } else { 0 })
}
