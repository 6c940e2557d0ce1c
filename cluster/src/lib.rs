//! A cluster's learners and actors, what they tell each other through Redis, and their telemetry.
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

mod actor;
mod connection;
mod data;
mod learner;
mod queue;
mod registry;
mod requests;
mod secret;
mod tally;
pub mod telemetry;
mod trouble;
mod weights;

pub use actor::Worker;
pub use connection::{Redis, RedisError};
pub use learner::{Door, Learner};
pub use queue::{Lease, RunEntry, Standing, Summary};
pub use registry::{ActorEntry, LearnerEntry, Member, RunProgress, unique_name};
pub use requests::{Reply, Request, Wish};
pub use secret::Secret;
pub use tally::Pace;
pub use trouble::Trouble;

use queue::Listing;
use tally::{Tally, Window};

/// Locks a mutex whose contents stay sound even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
