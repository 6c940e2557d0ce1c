//! The periodic evaluation during training, and the best policy by it.

use std::collections::BTreeMap;
use std::sync::Arc;

use brink_common::{Halt, Purpose, Stop, mean_rows};
use brink_rl::method::PolicySelection;
use brink_rl::{Policy, Rollouts};
use brink_store::TrainedPolicies;
use serde::{Deserialize, Serialize};

use crate::{Training, evaluate};

/// The best of the scheduled periodic evaluations so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Best {
    /// The updates that had been made when it was evaluated.
    pub updates: u64,
    pub metrics: BTreeMap<String, f32>,
}

impl Training {
    /// Returns whether the policy after so many updates is evaluated, however long the run goes on.
    pub(crate) fn is_scheduled(&self, updates: u64) -> bool {
        let schedule = &self.learning.schedule;
        let interval = self.job.evaluation.interval(schedule.episodes);
        let intervals_after = |updates| schedule.episodes_after(updates) / interval;
        updates == 0 || intervals_after(updates) > intervals_after(updates - 1)
    }

    /// The last policy is evaluated too, on schedule or not.
    pub(crate) fn is_evaluation_due(&self) -> bool {
        let updates = self.history.updates;
        let is_done = self
            .history
            .periodic
            .marks
            .last()
            .is_some_and(|&(evaluated_at, _)| evaluated_at == updates);
        let is_wanted = self.is_scheduled(updates) || updates == self.learning.schedule.updates();
        self.job.evaluation.periodic_episodes > 0 && is_wanted && !is_done
    }

    /// Runs a periodic evaluation of the newest policy, and remembers it if it is the best so far.
    pub(crate) fn validate(
        &mut self,
        rollouts: &dyn Rollouts,
        stop: &Stop,
    ) -> Result<Vec<f64>, Halt> {
        let policy = self.policy().clone();
        let episodes = self.job.evaluation.periodic_episodes;
        let metrics = evaluate(
            rollouts,
            &self.job,
            Some(&policy),
            Purpose::Validation,
            episodes,
            stop,
            drop,
        )?
        .metrics;
        let updates = self.history.updates;
        let names = &self.periodic_columns;
        let means = mean_rows(metrics.chunks(names.len()));
        let row = self.history.periodic.select_columns(names, means.clone());
        self.history.periodic.push((updates, self.episodes_done()), &row);

        // A last evaluation that is off the schedule would not take place in a longer run, so it
        // stays out of the checkpoint's best. `policies` weighs it.
        let metrics = self.history.periodic.last_row();
        let best = self.history.best.as_ref().filter(|best| best.updates != updates);
        if self.is_scheduled(updates) && best.is_none_or(|best| self.beats(&metrics, &best.metrics))
        {
            self.history.best = Some(Best { updates, metrics });
            self.best_policy = Some(policy);
        }
        Ok(means)
    }

    fn beats(&self, metrics: &BTreeMap<String, f32>, others: &BTreeMap<String, f32>) -> bool {
        let score = |means: &BTreeMap<String, f32>| {
            self.job.score(|name| means.get(name).copied().map(f64::from))
        };
        score(metrics).zip(score(others)).is_some_and(|(own, other)| own < other)
    }

    /// Returns the best policy with its validation metrics. Of equal ones, the earliest counts.
    /// There is none without an evaluation, or if the run carries on one whose best was not kept.
    fn best(&self) -> Option<(&Arc<Policy>, BTreeMap<String, f32>)> {
        let periodic = &self.history.periodic;
        let last = periodic.last_row();
        let earlier = self.best_policy.as_ref().zip(self.history.best.as_ref());
        let (policy, metrics) = match earlier {
            Some((policy, best)) if !self.beats(&last, &best.metrics) => {
                (policy, best.metrics.clone())
            }
            _ => (self.policy(), last),
        };
        let is_beaten = periodic.rows().any(|(_, row)| self.beats(&periodic.named(row), &metrics));
        // A run whose origin had no periodic evaluations knows nothing of the earlier policies.
        let is_evaluated_from_start =
            periodic.marks.first().is_some_and(|&(updates, _)| updates == 0);
        (is_evaluated_from_start && !is_beaten).then_some((policy, metrics))
    }

    /// Returns whether the run has periodic evaluations and yet no best policy to store.
    pub(crate) fn lacks_best_policy(&self) -> bool {
        self.job.evaluation.periodic_episodes > 0 && self.best().is_none()
    }

    /// Returns the policy that `select` names, with its validation metrics, once training is done.
    pub fn selected(&self) -> (&Arc<Policy>, BTreeMap<String, f32>) {
        let best = self.best().filter(|_| self.learning.policies.select == PolicySelection::Best);
        best.unwrap_or_else(|| (self.policy(), self.history.periodic.last_row()))
    }

    pub(crate) fn policies(&self) -> TrainedPolicies<'_> {
        let (selected, validation) = self.selected();
        let best = self.best().map(|(policy, _)| &**policy);
        TrainedPolicies { job: &self.job, selected, last: self.policy(), best, validation }
    }
}
