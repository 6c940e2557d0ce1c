//! What learners and actors both know: experiments, runs, policies and trajectories.
//! No network, no async.

mod curve;
pub mod data;
mod episode;
pub mod experiment;
pub mod file;
mod initial_policy;
mod job;
pub mod method;
mod policy;
mod policy_file;
mod progress;
mod reading;
mod rollouts;
pub mod seeding;
mod size;
mod spec;
mod stop;
pub mod tensors;

pub use brink_sim::Life;
pub use curve::Curve;
pub use episode::{Episode, Guidance, Trajectory, check_actions, mean_rows};
pub use initial_policy::InitialPolicy;
pub use job::{EvaluationKeys, Job};
pub use policy::{GAUSSIAN_CONSTANT, HeadPlace, Policy, PolicyLayout};
pub use policy_file::PolicyFile;
pub use progress::Progress;
pub(crate) use reading::{bytes_of, stored_near};
pub use rollouts::{Assignment, Delivery, Halt, Purpose, Rollouts};
pub use spec::{RunId, RunSpec, Settings};
pub use stop::Stop;

/// A mistake in what the user gave, as one line that names the cause. It means exit status 2.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Such as "1 run" or "3 runs".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
