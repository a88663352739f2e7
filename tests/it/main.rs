//! Drives the built binary as a user would, against a scripted model and the real kernel.
#![allow(clippy::disallowed_methods, clippy::unwrap_used, clippy::expect_used)]

mod config;
mod engine;
mod exec;
mod files;
mod formats;
mod models;
mod record;
mod sandbox;
mod shell;
mod support;
mod wires;
