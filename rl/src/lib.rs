//! Reinforcement learning: methods, jobs and policies. It knows no store and no network.

mod checks;
mod job;
pub mod method;
mod policy;
mod rollouts;
mod size;
pub mod tensors;

pub use checks::check_actions;
pub use job::{EvaluationKeys, Job, Preset, read_scenario};
pub use policy::{GAUSSIAN_CONSTANT, HeadPlace, Policy, PolicyLayout};
pub use rollouts::{Assignment, Delivery, Rollouts};
