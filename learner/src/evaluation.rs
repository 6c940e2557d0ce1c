//! Playing episodes for their metrics.

use std::sync::Arc;

use brink_common::{Halt, Purpose, Stop};
use brink_rl::{Assignment, Job, Policy, Rollouts};

/// This many episodes are ordered at a time, so that progress shows and no queue grows with the total.
const BATCH: u64 = 1024;

/// Returns `[episodes, metrics]` of the first `episodes` episodes of `purpose`. `on_batch` is told
/// how many have been played.
pub fn evaluate(
    rollouts: &dyn Rollouts,
    job: &Arc<Job>,
    policy: Option<&Arc<Policy>>,
    purpose: Purpose,
    episodes: u64,
    stop: &Stop,
    mut on_batch: impl FnMut(u64),
) -> Result<Vec<f64>, Halt> {
    let _trace = tracing::debug_span!("evaluation", ?purpose, episodes).entered();
    let mut metrics = Vec::new();
    for start in (0..episodes).step_by(BATCH as usize) {
        let end = episodes.min(start + BATCH);
        let job = job.clone();
        let policy = policy.cloned();
        let played = rollouts.order(Assignment { job, purpose, episodes: start..end, policy });
        metrics.extend(played.collect(stop)?.into_iter().flat_map(|episode| episode.metrics));
        on_batch(end);
    }
    Ok(metrics)
}
