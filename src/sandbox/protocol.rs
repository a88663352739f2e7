//! What the agent and its helpers say to each other on the control socket.
//!
//! The agent sends a `Launch`, then a `Job`. Some stage answers with one `Report`.
//! When the agent's end closes, for whatever reason, the launcher ends everything that it started.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::environment::Variables;
use super::layout::Layout;

pub const TEMP_PATH: &str = "/tmp";
pub const SHARED_MEMORY_PATH: &str = "/dev/shm";
/// Where the inference worker finds its model.
pub const MODEL_PATH: &str = "/dev/model.gguf";
/// Stays this very program even if its file is hidden, replaced or deleted.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

#[derive(Serialize, Deserialize)]
pub enum Launch {
    Confined { holder: u32, network: bool, layout: Layout },
    Unprotected,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: Program,
    pub cwd: PathBuf,
    pub environment: Variables,
}

#[derive(Serialize, Deserialize)]
pub enum Program {
    Argv(Vec<String>),
    /// One of this binary's own roles.
    Role(String),
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Ready,
    Failed(String),
}

/// A length, then JSON, so that a stage reads its own message and none of the next one's.
pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    Ok([&length.to_le_bytes()[..], &body].concat())
}

pub fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&frame(message)?)
}

pub fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}
