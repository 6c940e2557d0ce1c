//! Playing episodes for their figures.

use std::sync::Arc;

use brink_common::{Halt, Purpose, Stop};
use brink_rl::{Assignment, Job, Policy, Rollouts};

/// Episodes ordered at a time, so that progress shows and no queue grows with the total.
const BATCH: u64 = 1024;

/// `[episodes, figures]` of the first `episodes` episodes of `purpose`. `on_batch` is told how
/// many have been played.
pub fn evaluate(
    rollouts: &dyn Rollouts,
    (job, policy): (&Arc<Job>, Option<&Arc<Policy>>),
    (purpose, episodes): (Purpose, u64),
    stop: &Stop,
    mut on_batch: impl FnMut(u64),
) -> Result<Vec<f64>, Halt> {
    let _trace = tracing::debug_span!("evaluation", ?purpose, episodes).entered();
    let mut figures = Vec::new();
    for start in (0..episodes).step_by(BATCH as usize) {
        let end = episodes.min(start + BATCH);
        let (job, policy) = (job.clone(), policy.cloned());
        let played = rollouts.order(Assignment { job, purpose, episodes: start..end, policy });
        figures.extend(played.collect(stop)?.into_iter().flat_map(|episode| episode.figures));
        on_batch(end);
    }
    Ok(figures)
}
