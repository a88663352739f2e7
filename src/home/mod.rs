//! The state folder and where things are in it.

pub mod contents;
pub mod digests;
pub mod durable;

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};

pub const UNWRITABLE_HINT: &str = "Make the home writable, or set INTERPRETER_HOME to a folder that is.";

#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
    /// An export or a copy, which is evidence and may be anyone's work. Nothing is written in it.
    pub is_evidence: bool,
}

impl Home {
    /// Finds the home without creating it.
    pub fn locate() -> Result<Self> {
        let root = match env::var_os("INTERPRETER_HOME").filter(|value| !value.is_empty()) {
            Some(path) => PathBuf::from(path),
            None => user_home()
                .ok_or_else(|| Error::new("cannot find your home folder").hint("Set HOME or INTERPRETER_HOME."))?
                .join(".openinterpreter"),
        };
        let root = std::path::absolute(&root).at("resolve", &root)?;
        if root.exists() && !root.is_dir() {
            let message = format!("the home {} is not a folder", root.display());
            return Err(Error::new(message).hint("Set INTERPRETER_HOME to a folder."));
        }
        Ok(Self::at(root))
    }

    pub fn at(root: PathBuf) -> Self {
        Self { root, is_evidence: false }
    }

    pub fn evidence(root: PathBuf) -> Self {
        Self { root, is_evidence: true }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn identity(&self) -> PathBuf {
        self.root.join("identity")
    }

    /// Kept with the keys, so that cutting or removing the ledger shows.
    pub fn watermark(&self) -> PathBuf {
        self.identity().join("watermark")
    }

    /// How far the record has been sent to each destination.
    pub fn forwarding(&self) -> PathBuf {
        self.root.join("forward")
    }

    pub fn catalog(&self) -> PathBuf {
        self.root.join("ledger/catalog.jsonl")
    }

    pub fn sessions(&self) -> PathBuf {
        self.root.join("ledger/sessions")
    }

    pub fn session(&self, id: &str) -> PathBuf {
        self.sessions().join(format!("{id}.jsonl"))
    }

    /// An empty file for each session that is to be erased when its run ends.
    pub fn ephemeral(&self) -> PathBuf {
        self.root.join("ledger/ephemeral")
    }

    /// Each chain has its own blobs, so that one session can be erased whole.
    pub fn blobs(&self, chain: &str) -> PathBuf {
        self.root.join("blobs").join(chain)
    }

    pub fn index(&self) -> PathBuf {
        self.root.join("index.sqlite")
    }

    pub fn models(&self) -> PathBuf {
        self.root.join("models")
    }

    pub fn prompts(&self) -> PathBuf {
        self.root.join("prompts")
    }

    pub fn recordings(&self) -> PathBuf {
        self.root.join("recordings")
    }

    pub fn harnesses(&self) -> PathBuf {
        self.root.join("harnesses")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.root.join("snapshots")
    }

    /// Earlier versions of the files that steer the agent.
    pub fn history(&self) -> PathBuf {
        self.root.join("history")
    }

    pub fn memory(&self) -> PathBuf {
        self.root.join("memory")
    }

    pub fn shortcuts(&self) -> PathBuf {
        self.root.join("shortcuts")
    }

    /// The tools of each MCP server, as they were accepted.
    pub fn mcp_pins(&self) -> PathBuf {
        self.root.join("mcp")
    }

    pub fn plugins(&self) -> PathBuf {
        self.root.join("plugins")
    }

    pub fn schedules(&self) -> PathBuf {
        self.root.join("schedules")
    }

    /// When each schedule last ran, and what it printed.
    pub fn schedule_runs(&self) -> PathBuf {
        self.root.join("schedule-runs")
    }

    /// A new place for what an import or a bundle displaces.
    pub fn attic(&self) -> PathBuf {
        self.root.join("replaced").join(uuid::Uuid::now_v7().to_string())
    }

    pub fn trust(&self) -> PathBuf {
        self.root.join("trust")
    }

    /// Rules that upstream could not read, so they are kept out of its `rules` folder.
    pub fn grants(&self) -> PathBuf {
        self.root.join("grants.rules")
    }

    /// That the owner has read and accepted the first screen.
    pub fn consent(&self) -> PathBuf {
        self.root.join("consent.json")
    }

    pub fn prompt_history(&self) -> PathBuf {
        self.root.join("prompt-history.jsonl")
    }

    /// Safe to delete at any time.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    /// One folder for each live sandbox.
    pub fn runs(&self) -> PathBuf {
        self.root.join("run")
    }
}

pub fn user_home() -> Option<PathBuf> {
    env::home_dir().filter(|path| path.is_absolute())
}

/// Expands a leading `~` and makes the path absolute, starting from `base`.
pub fn resolve(path: &Path, base: &Path) -> PathBuf {
    let full = match (path.strip_prefix("~"), user_home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    full.components().collect()
}
