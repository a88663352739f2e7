//! Snapshots of the writable folders, and putting them back. `docs/undo.md` says what is covered.

mod apply;
mod baseline;
mod clock;
pub mod difference;
pub mod node;
pub mod plan;
pub mod preview;
mod recorder;
pub mod store;
mod tree;
mod turns;
mod upkeep;
mod walk;

pub use self::apply::apply;
pub use self::recorder::Recorder;
pub use self::upkeep::forget;
