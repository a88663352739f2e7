//! The record: one signed hash chain for each session, and a catalog chain over all of them.
//!
//! `docs/record.md` specifies the format.

mod blobs;
pub mod catalog;
mod chain;
mod entry;
pub mod index;
pub mod requests;
mod scan;
mod session;
pub mod verify;

pub use entry::Kind;
pub use session::{Record, is_session_id};
