//! A whole experiment in one process.

mod bars;
mod closing;
mod external;
mod listed;
mod observer;
mod runner;
mod shard;
mod training;
mod tuning;

pub use closing::Closing;
pub use external::{External, Trial};
pub use shard::Shard;
pub use training::{Listener, LocalTraining, Trained, refresh_report};
pub use tuning::{LocalTuning, TUNED_FILE};
