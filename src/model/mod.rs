//! Language models behind one small interface: a prompt goes in, a reply comes out.

pub mod choice;
mod conversation;
pub mod engine;
mod http;
pub mod store;

use std::time::Duration;

use serde_json::Value;

use self::choice::Choice;
pub use self::conversation::{Call, Expect, Image, Item, Prompt, Reply, Usage};
use self::engine::Engine;
use self::http::Server;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::prompts::Prompts;

/// What happens while a reply is awaited.
pub enum Progress<'a> {
    Text(&'a str),
    Retry { cause: &'a Error, attempt: u32, of: u32, wait: Duration },
}

pub enum Model {
    Server(Box<Server>),
    Engine(Box<Engine>),
}

impl Model {
    /// Checks what can be checked before anything is recorded. Nothing is started or sent yet.
    pub fn new(config: &Config, choice: &Choice, prompts: &Prompts) -> Result<Self> {
        Ok(match &choice.file {
            Some(file) => Self::Engine(Box::new(Engine::new(config, choice, file, prompts)?)),
            None => Self::Server(Box::new(Server::new(config, choice)?)),
        })
    }

    /// Gets ready to reply, and says whether this is a small model.
    pub async fn start(&mut self, gate: &mut Gate) -> Result<bool> {
        match self {
            Self::Server(server) => Ok(server.is_small()),
            Self::Engine(engine) => engine.start(gate).await,
        }
    }

    /// For the record's `session` entry.
    pub fn describe(&self) -> Value {
        match self {
            Self::Server(server) => server.describe(),
            Self::Engine(engine) => engine.describe(),
        }
    }

    /// Each attempt is on record before it is made. Dropping the future cancels it.
    pub async fn reply(
        &mut self,
        prompt: Prompt<'_>,
        gate: &mut Gate,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply> {
        match self {
            Self::Server(server) => server.reply(prompt, gate, progress).await,
            Self::Engine(engine) => engine.reply(prompt, gate, progress).await,
        }
    }
}
