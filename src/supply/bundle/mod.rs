//! One signed file that carries an install to a site with no network.
//!
//! It is a plain tar file, so that the first binary can be checked without running it: an index with every
//! digest, the index's SSH signature, then the files in the index's order.

mod archive;
mod create;
mod index;
mod open;
mod place;
mod signature;

#[cfg(fuzzing)]
pub use self::{archive::Reader, index::Index};

pub use self::create::{Choices, create};
pub use self::open::{Opened, Summary};
pub use self::place::Plan;
pub use self::signature::Signer;
