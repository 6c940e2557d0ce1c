//! Playing episodes for their metrics.

use std::sync::Arc;

use brink_common::{Halt, Purpose, Stop, TaskLatencies};
use brink_rl::{Assignment, Job, Policy, Rollouts};

/// This many episodes are ordered at a time, so that progress shows and no queue grows with the total.
const BATCH: u64 = 1024;

#[derive(Default)]
pub struct Evaluation {
    /// `[episodes, metrics]`, under [`Job::metric_names`].
    pub metrics: Vec<f64>,
    /// These pool the tasks of all the episodes.
    pub task_latencies: Option<TaskLatencies>,
}

/// Plays the first `episodes` episodes of `purpose`. `on_batch` is told
/// how many have been played.
pub fn evaluate(
    rollouts: &dyn Rollouts,
    job: &Arc<Job>,
    policy: Option<&Arc<Policy>>,
    purpose: Purpose,
    episodes: u64,
    stop: &Stop,
    mut on_batch: impl FnMut(u64),
) -> Result<Evaluation, Halt> {
    let _trace = tracing::debug_span!("evaluation", ?purpose, episodes).entered();
    let mut evaluation = Evaluation::default();
    for start in (0..episodes).step_by(BATCH as usize) {
        let end = episodes.min(start + BATCH);
        let job = job.clone();
        let policy = policy.cloned();
        let played = rollouts.order(Assignment { job, purpose, episodes: start..end, policy });
        for episode in played.collect(stop)? {
            evaluation.metrics.extend(episode.metrics);
            if let Some(latencies) = &episode.task_latencies {
                evaluation.task_latencies.get_or_insert_default().add(latencies);
            }
        }
        on_batch(end);
    }
    Ok(evaluation)
}
