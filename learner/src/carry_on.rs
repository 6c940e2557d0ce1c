//! Takes over the training of an earlier run that had another budget or evaluation.

use std::collections::HashSet;

use brink_experiment::{EPISODES_KEY, Origin};
use brink_rl::method::Learning;

use crate::Training;
use crate::training::MAX_CURVE_ROWS;

/// Returns whether the origin's checkpoint after so many updates is also one of this run's.
pub(crate) fn is_shared(learning: &Learning, origin: &Origin, updates: u64) -> bool {
    let episodes = origin.changes.get(EPISODES_KEY).and_then(|episodes| episodes.as_u64());
    learning.shares_updates(episodes.unwrap_or(learning.schedule.episodes), updates)
}

impl Training {
    /// Makes the origin's history this run's own, as far as its evaluations allow.
    pub(crate) fn take_over(&mut self, origin: &Origin) {
        let updates_per_row = self.learning.schedule.updates().div_ceil(MAX_CURVE_ROWS);
        self.history.curve.downsample(updates_per_row);
        let updates = self.history.updates;
        if self.job.evaluation.periodic_episodes == 0 {
            self.history.periodic.retain(|_| false);
            self.history.best = None;
            self.best_policy = None;
            self.history.is_best_exact = false;
            return;
        }
        // The newest policy is at hand, so it is evaluated again under this run's keys.
        self.history.periodic.retain(|evaluated_at| evaluated_at < updates);
        let evaluated: HashSet<u64> =
            self.history.periodic.marks.iter().map(|&(evaluated_at, _)| evaluated_at).collect();
        let scheduled: HashSet<u64> =
            (0..updates).filter(|&earlier| self.is_scheduled(earlier)).collect();
        let is_rescored = ["evaluation.periodic_episodes", "method.select_by"]
            .iter()
            .any(|key| origin.changes.contains_key(*key));
        if is_rescored {
            // The origin chose its best by other episodes or another metric.
            self.history.best = None;
            self.best_policy = None;
        }
        let is_complete = !is_rescored && scheduled.is_subset(&evaluated);
        if is_complete {
            self.history.periodic.retain(|evaluated_at| scheduled.contains(&evaluated_at));
        }
        let is_best_scheduled =
            self.history.best.as_ref().is_some_and(|best| self.is_scheduled(best.updates));
        self.history.is_best_exact &= is_complete && is_best_scheduled;
    }
}
