//! What an experiment's results say.

pub mod statistics;
mod summary;

pub use summary::{Summary, summarise};
