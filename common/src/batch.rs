//! Environments that play many episodes at once.

use serde::{Deserialize, Serialize};

use crate::environment::Environment;
use crate::latency::TaskLatencies;

/// How a scenario's episodes are played together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batching {
    /// The number of episodes in a batch, if the scenario cannot be made with another.
    pub fixed_size: Option<u64>,
    /// Whether each episode follows its own seed. Otherwise all follow the first one's.
    pub seeds_each_episode: bool,
}

/// How one episode of a batch went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    /// The agents that it had, which are the first of those that an episode may have.
    pub agents: usize,
    pub slots: usize,
    pub terminated: bool,
}

/// A batch of episodes, seen as one episode of [`crate::EnvSpec::tiled`] that ends with the last of
/// them. The agents of one that has ended are idle, and the metrics are `[episodes, metrics]`.
pub trait BatchEnvironment: Environment {
    /// Begins an episode for each seed.
    fn reset_batch(&mut self, episode_seeds: &[u64]);

    fn lanes(&self) -> Vec<Lane>;

    /// Returns [`Environment::task_latencies`] for each episode, or an empty list.
    fn lane_latencies(&self) -> Vec<TaskLatencies> {
        Vec::new()
    }
}
