//! `memory`: item by item.

use std::path::PathBuf;

use serde_json::json;

use super::new_text;
use crate::cli::args::{Listing, Settings, Shared};
use crate::cli::{console, load_config};
use crate::config::Config;
use crate::error::Result;
use crate::extend::memory;
use crate::history::By;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add one
    Add {
        /// Its text, or - for standard input
        text: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// List them, upstream's too
    List(Listing),
    /// List those that hold all these words
    Search {
        /// What to look for
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Print one whole
    Show {
        /// Its id or the start of that
        id: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Rewrite one
    Edit {
        /// Its id or the start of that
        id: String,
        /// Its new text [default: open your editor]
        text: Option<String>,
        /// Take the text from this file, or from standard input for -
        #[arg(long, value_name = "FILE", conflicts_with = "text")]
        from: Option<PathBuf>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Remove some. Their text is in no later request
    Remove {
        /// Each one's id or the start of that
        #[arg(required = true)]
        ids: Vec<String>,
        /// Accepted for scripts. Nothing is asked, since `history` can put them back
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        settings: Settings,
    },
}

pub async fn run(mut shared: Shared, command: Command) -> Result<()> {
    match command {
        Command::Add { text, listing } => {
            let config = load_config(&mut shared, listing.settings)?;
            let text = if text == "-" { new_text(&config, Some("-".as_ref()), "", "").await? } else { text };
            let id = memory::add(&config, &text, "the owner", By::owner("memory add"))?;
            say_if_off(&config);
            if listing.json { console::json(&json!({"id": id})) } else { console::line(&id) }
        }
        Command::List(listing) => list(&load_config(&mut shared, listing.settings)?, &[], listing.json),
        Command::Search { words, listing } => list(&load_config(&mut shared, listing.settings)?, &words, listing.json),
        Command::Show { id, listing } => {
            let found = memory::find(&load_config(&mut shared, listing.settings)?, &id)?;
            if listing.json { console::json(&found) } else { console::line(&found.text) }
        }
        Command::Edit { id, text, from, settings } => {
            let config = load_config(&mut shared, settings)?;
            let found = memory::find(&config, &id)?;
            let text = match text {
                Some(text) => text,
                None => new_text(&config, from.as_deref(), "memory.md", &format!("{}\n", found.text)).await?,
            };
            found.rewrite(&config, &text)?;
            console::line(&format!("Changed {}.", found.id))
        }
        Command::Remove { ids, settings, .. } => {
            let config = load_config(&mut shared, settings)?;
            for found in ids.iter().map(|id| memory::find(&config, id)).collect::<Result<Vec<_>>>()? {
                found.remove(&config)?;
                console::line(&format!("Removed {}: {}", found.id, text::summary(&found.text, 60)))?;
            }
            Ok(())
        }
    }
}

fn say_if_off(config: &Config) {
    if !config.settings.has_memory() {
        console::note(
            "Memory is off, so no model is told this. `interpreter features enable memories` switches it on.",
        );
    }
}

fn list(config: &Config, words: &[String], json: bool) -> Result<()> {
    let (mut memories, warnings) = memory::all(config);
    warnings.iter().for_each(|warning| console::warning(warning));
    let words = words.join(" ").to_lowercase();
    let holds_all = |text: &str| words.split_whitespace().all(|word| text.contains(word));
    memories.retain(|memory| holds_all(&memory.text.to_lowercase()));
    if json {
        return console::json(&memories);
    }
    if memories.is_empty() {
        console::note(if words.is_empty() { "There are no memories." } else { "No memory holds those words." });
        return Ok(());
    }
    let rows = memories.iter().map(|memory| {
        // Upstream's files are long, so the line that fits says more than their start.
        let line = memory.text.lines().find(|line| !words.is_empty() && holds_all(&line.to_lowercase()));
        let source = format!("{}{}", memory.source, if memory.in_use { "" } else { " (not sent)" });
        [memory.id.clone(), text::summary(line.unwrap_or(&memory.text), 70), source]
    });
    console::table(&[["MEMORY", "TEXT", "FROM"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())?;
    say_if_off(config);
    Ok(())
}
