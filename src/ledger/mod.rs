//! The record: one signed hash chain for each session, and a catalog chain over all of them.
//!
//! `docs/record-format.md` specifies the format.

pub mod anchor;
mod blobs;
pub mod catalog;
mod catalog_map;
mod chain;
pub mod data;
mod entry;
pub mod ephemeral;
pub mod export;
pub mod index;
pub mod keyring;
pub mod listing;
pub mod reader;
pub mod requests;
pub mod rotation;
mod scan;
mod session;
pub mod verify;

#[cfg(fuzzing)]
pub use self::{blobs::Blobs, scan::Care, scan::Keys, scan::scan};

pub use blobs::Reference;
pub use entry::{Entry, Kind, now, timestamp};
pub use scan::{last_seal, last_seal_within};
pub use session::{Record, is_session_id, lock, remove_text, session_files};
