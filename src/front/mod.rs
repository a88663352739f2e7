//! What the command line, the terminal and the servers share.
#![forbid(unsafe_code)]

pub mod consent;
pub mod console;
pub mod editor;
pub mod extensions;
pub mod forward;
pub mod inspect;
pub mod login;
pub mod sessions;
pub mod settings;
pub mod signals;
pub mod trust;
