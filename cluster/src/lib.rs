//! What a cluster's processes tell each other through Redis, and what they tell their operator.
//!
//! Redis holds nothing that cannot be rebuilt, and every key expires. After the prefix:
//!
//! ```text
//! learners, actors (and …:expiry)   who is alive, and how busy
//! requests, request:ID, reply:ID    `submit` and `cancel`, until a learner has stored them
//! experiments, experiment:NAME      the experiments, oldest first, and the request behind each
//! queue:NAME, runs:NAME             the runs that are left, and where every run stands
//! lease:NAME:RUN                    the learner that is at work on a run
//! weights:RUN:SHA256                weights in play; each is announced on the channel `weights`
//! data:DATASET                      the user's own positions or tasks, on their way to others
//! turn:REQUEST:WHEN                 held by the learner that writes `results.csv`
//! ```

mod connection;
mod data;
mod queue;
mod registry;
mod requests;
mod secret;
mod tally;
pub mod telemetry;
mod trouble;
mod weights;

pub use connection::{Redis, RedisError};
pub use queue::{Lease, Listing, RunEntry, Standing, Summary};
pub use registry::{ActorEntry, LearnerEntry, Member, RunProgress, unique_name};
pub use requests::{Reply, Request, Wish};
pub use secret::Secret;
pub use tally::{Pace, Tally, Window};
pub use trouble::Trouble;

/// Locks a mutex whose contents stay sound even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
