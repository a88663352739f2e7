//! The supply chain, with throwaway keys and the real installer, minisign and cosign.

mod bundle;
mod formats;
mod keyless;
mod pin;
pub mod releases;
mod update;
mod verify;
