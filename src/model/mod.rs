//! Language models behind one small interface: a prompt goes in, a reply comes out.

pub mod choice;
mod conversation;
pub mod engine;
mod http;
pub mod keyring;
pub mod store;

#[cfg(fuzzing)]
pub use self::http::fuzzing;

use std::time::Duration;

use serde_json::Value;

use self::choice::Choice;
pub use self::conversation::{BYTES_PER_TOKEN, Block, Call, Expect, Image, Item, Leaning, Prompt, Reply, Usage};
use self::engine::Engine;
use self::http::Server;
pub use self::http::{local, side};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::prompts::Prompts;

const USUAL_IMAGE_SIDE: u32 = 2048;

/// What happens while a reply is awaited.
pub enum Progress<'a> {
    Text(&'a str),
    Retry { cause: &'a Error, attempt: u32, of: u32, wait: Duration },
}

/// Below this many parameters, a model does better with code blocks than with JSON calls.
const SMALL_MODEL: u64 = 3_000_000_000;

/// Why there is no reply.
pub enum NoReply {
    /// The conversation does not fit the model's window, so a shorter one might get a reply.
    Overflow(Error),
    Failed(Error),
}

impl NoReply {
    pub fn into_error(self) -> Error {
        let (Self::Overflow(error) | Self::Failed(error)) = self;
        error
    }
}

impl<E: Into<Error>> From<E> for NoReply {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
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
            None => Self::Server(Box::new(Server::new(config, choice, prompts)?)),
        })
    }

    /// Gets ready to reply, and says whether this is a small model.
    pub async fn start(&mut self, gate: &mut Gate) -> Result<bool> {
        match self {
            Self::Server(server) => server.start(gate).await,
            Self::Engine(engine) => engine.start(gate).await,
        }
    }

    /// Takes up what earlier runs of the session found out about the server.
    pub fn recall(&mut self, items: &[Item]) {
        if let Self::Server(server) = self {
            server.recall(items);
        }
    }

    /// A model that nothing is known about is taken to see.
    pub fn may_see(&self) -> bool {
        matches!(self, Self::Server(server) if server.vision != Some(false))
    }

    pub fn image_side(&self) -> u32 {
        match self {
            Self::Server(server) => server.image_side(),
            Self::Engine(_) => USUAL_IMAGE_SIDE,
        }
    }

    /// In tokens, if the engine has loaded the model, or the server or the owner has named it.
    pub fn window(&self) -> Option<u64> {
        match self {
            Self::Server(server) => server.window(),
            Self::Engine(engine) => engine.window,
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
    ) -> Result<Reply, NoReply> {
        match self {
            Self::Server(server) => server.reply(prompt, gate, progress).await,
            Self::Engine(engine) => Ok(engine.reply(prompt, gate, progress).await?),
        }
    }
}
