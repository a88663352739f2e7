//! Images, pages and sound as bytes. Nothing here has an effect.
#![forbid(unsafe_code)]

pub mod image;
pub mod ocr;
pub mod page;
pub mod sound;
