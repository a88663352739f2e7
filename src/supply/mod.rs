//! The supply chain: verifying, updating, pinning and bundling this program.
//!
//! Nothing here runs unless the owner types its command, except `pin::enforce`.
#![forbid(unsafe_code)]

pub mod bundle;
mod countersignatures;
mod disk;
pub mod install;
mod keys;
mod managers;
mod manifest;
pub mod pin;
mod platform;
mod proofs;
mod provenance;
pub mod record;
mod source;
mod trust;
pub mod update;
pub mod verify;

#[cfg(fuzzing)]
pub use self::manifest::Manifest as ReleaseManifest;
