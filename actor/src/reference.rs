//! Further plays of an episode's world, which a method's constraints are measured by.

use brink_common::{Episode, Purpose};
use brink_rl::Job;
use brink_rl::constraints::running_metrics;

/// The metrics of those plays, each as `[lanes, metrics]`. A single episode is one lane.
#[derive(Default)]
pub(crate) struct ReferenceRollouts {
    /// Those of the fixed policies that set a limit, each with the policy's index.
    pub fixed: Vec<(usize, Vec<f64>)>,
    /// Those of the learned policy without exploration, if a training episode measures them.
    pub greedy: Option<Vec<f64>>,
}

impl ReferenceRollouts {
    /// Adds to the episode of one lane what its job's constraints need. A trajectory comes with the
    /// environment's raw readings in the place of its running metrics.
    pub fn complete(&self, job: &Job, purpose: Purpose, lane: usize, episode: &mut Episode) {
        let Some(constraints) = job.learning().map(|learning| &learning.constraints) else {
            return;
        };
        let first_of_lane = lane * job.kind.figures.len();
        let limit = |index: usize| {
            let policy = constraints.policies[index];
            let reference = self.fixed.iter().find(|(played, _)| Some(*played) == policy);
            let of_policy =
                reference.map(|(_, metrics)| metrics[first_of_lane + constraints.metrics[index]]);
            constraints.list[index].limit.number().or(of_policy).expect("its policy was played")
        };
        let indices = 0..constraints.list.len();
        if purpose != Purpose::Training {
            return episode.metrics.extend(indices.map(limit));
        }
        let trajectory = episode.trajectory.as_mut().expect("a training episode has one");
        let final_values = constraints.metrics.iter().map(|&metric| episode.metrics[metric]);
        trajectory.running_metrics =
            running_metrics(&trajectory.running_metrics, &Vec::from_iter(final_values));
        if let Some(greedy) = &self.greedy {
            let violation = |index: usize| {
                let value = greedy[first_of_lane + constraints.metrics[index]];
                constraints.list[index].bound.sign() * (value - limit(index))
            };
            trajectory.violations = indices.map(violation).collect();
        }
    }
}
