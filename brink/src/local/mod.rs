//! A whole experiment in one process.

mod bars;
mod builds;
mod closing;
mod runner;
mod shard;

pub use builds::OtherBuilds;
pub use closing::Closing;
pub use runner::Runner;
pub use shard::Shard;
