//! Where `web_search` finds its hits.
#![forbid(unsafe_code)]

pub mod index;
pub mod service;

#[derive(Debug, PartialEq, Eq)]
pub struct Hit {
    pub title: String,
    /// A URL, or a file's path.
    pub place: String,
    pub text: String,
}
