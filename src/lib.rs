//! A computer agent that can be checked: confined, on the record, with any model.
//!
//! `docs/development.md` maps the modules. Imports point down that map, except that the modules
//! with effects name the gate's `Permit`, which they consume.
#![cfg_attr(windows, allow(dead_code, reason = "Windows has no sandbox, so the proxy and what serves it go unused"))]
#![cfg_attr(fuzzing, allow(unused, reason = "without `run`, only the parsers are compiled"))]

mod agent;
mod audit;
mod cancel;
mod cli;
mod config;
mod custody;
mod digest;
mod error;
mod extend;
mod files;
mod front;
mod gate;
mod history;
mod home;
mod identity;
mod ledger;
mod media;
mod model;
mod net;
mod os;
mod paths;
mod platform;
mod prompts;
mod rules;
mod sandbox;
mod screen;
mod serve;
mod supply;
mod text;
mod tools;
mod tui;
mod undo;
mod web;

#[cfg(fuzzing)]
#[path = "../fuzz/checks/mod.rs"]
pub mod fuzzing;

/// Picks this process's role, before any thread starts, and returns its exit status.
#[cfg(not(fuzzing))]
pub fn run() -> u8 {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map_while(|argument| argument.into_string().ok()).collect();
    match arguments.as_slice() {
        // These hold no rights of their own, so anything may start them.
        [role] if role == sandbox::ENGINE_ROLE || role == sandbox::FILES_ROLE => confined_role(role),
        [role] if role == screen::ROLE => screen::serve(),
        _ => sandbox::run_helper(&arguments, confined_role).unwrap_or_else(cli::run),
    }
}

fn confined_role(role: &str) -> u8 {
    match role {
        sandbox::FILES_ROLE => files::serve(),
        #[cfg(feature = "engine")]
        sandbox::ENGINE_ROLE => model::engine::worker::serve(),
        _ => 127,
    }
}

/// Property tests take the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
