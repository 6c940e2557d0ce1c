//! A cluster's learners and actors, what they tell each other through Redis, and their telemetry.
//!
//! Redis holds nothing that cannot be rebuilt, and every key expires. Any of them may also be
//! evicted at any time. After the prefix:
//!
//! ```text
//! learners, actors (and …:expiry)   who is alive, and how busy
//! requests, request:ID, reply:ID    `submit`, `cancel` and `delete`, until a learner has acted
//! experiments, experiment:NAME      the experiments, oldest first, and the version of each
//! unfinished                        those with work left, by the time of their last turn
//! deleted:NAME                      an experiment that the store no longer has
//! queue:NAME, runs:NAME             the runs that are left, and the status of every run
//! lease:NAME:RUN                    the learner that is at work on a run
//! weights:RUN:SHA256                weights in use; each is announced on the channel `weights`
//! data:DATASET                      the user's own positions or tasks, on their way to others
//! turn:VERSION:WHEN                 held by the learner that writes `results.csv`
//! ```

mod actor;
mod connection;
mod counter;
mod data;
mod error_log;
mod learner;
mod queue;
mod registry;
mod requests;
mod secret;
pub mod telemetry;
mod weights;

pub use actor::{ActorService, PythonWorkers};
pub use connection::{Redis, RedisError};
pub use counter::Throughput;
pub use error_log::ErrorLog;
pub use learner::{LearnerService, Listener};
pub use queue::{ExperimentSummary, Lease, RunEntry, RunStatus};
pub use registry::{ActorEntry, LearnerEntry, Member, RunProgress, unique_name};
pub use requests::{Command, Reply, Request};
pub use secret::Secret;

use counter::{Counter, RateWindow};
use queue::ExperimentEntry;

/// Locks a mutex whose contents stay sound even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
