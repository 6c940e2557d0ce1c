//! Which episodes are played together, in a scenario that plays them in batches.
//!
//! An episode then depends on its whole batch, so batches follow from the settings alone and are
//! always played whole, whoever plays them.

use std::ops::Range;

use brink_common::Purpose;

use crate::Job;

/// A larger batch saves little more of NumPy's cost for each call, and cannot be shared by workers.
const MAX_TRAINING_LANES: u64 = 128;
/// This is the same for every budget, so that all methods are evaluated on the same episodes.
const EVALUATION_LANES: u64 = 64;

/// Consecutive episodes that are handed out together. They take `replicas` batches with the same
/// seeds, so that as many consecutive episodes meet the same world.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// It may have fewer than its batches play, if an update ends within it.
    pub episodes: Range<u64>,
    /// The number of episodes in each batch.
    pub lanes: u64,
    pub replicas: u64,
}

impl Job {
    /// Returns the block that an episode is in.
    pub fn block_of(&self, purpose: Purpose, episode: u64) -> Block {
        let Some(batching) = self.scenario.batching() else {
            return Block { episodes: episode..episode + 1, lanes: 1, replicas: 1 };
        };
        let Some(learning) = self.learning().filter(|_| purpose == Purpose::Training) else {
            let lanes = batching.fixed_size.unwrap_or(EVALUATION_LANES);
            let first = episode - episode % lanes;
            return Block { episodes: first..first + lanes, lanes, replicas: 1 };
        };
        let per_update = learning.schedule.episodes_per_update;
        let per_world = (learning.algorithm.episodes_per_world() as u64).min(per_update);
        let replicas = if batching.seeds_each_episode { 1 } else { per_world };
        let all_lanes = per_update.div_ceil(replicas);
        let even_lanes = all_lanes.div_ceil(all_lanes.div_ceil(MAX_TRAINING_LANES));
        let lanes = batching.fixed_size.unwrap_or(even_lanes);
        let update_end = (episode / per_update + 1) * per_update;
        let first = episode - episode % per_update % (lanes * replicas);
        Block { episodes: first..update_end.min(first + lanes * replicas), lanes, replicas }
    }
}
