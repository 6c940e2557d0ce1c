//! The master refiner's choice among its candidates, the same in every scenario.

/// An environment that implements it can answer [`crate::Environment::refine`] with `keep_best`.
pub trait Master {
    /// Writes a candidate's joint action for the current slot.
    fn propose(&mut self, candidate: usize, actions: &mut [f32]);

    /// Returns the team's reward for `actions` without playing them. Under a paper's reward, that
    /// is what `step` would give, to the last bit.
    fn appraise(&mut self, actions: &[f32]) -> f64;

    /// A scratch buffer for one joint action, which is kept between slots to save allocations.
    fn spare(&mut self) -> &mut Vec<f32>;

    /// Implements [`crate::Environment::refine`]. Ties go to `actions`, then to the earlier
    /// candidate.
    fn keep_best(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        let mut proposal = std::mem::take(self.spare());
        proposal.resize(actions.len(), 0.0);
        let mut winner = None;
        let mut best_reward = self.appraise(actions);
        for &candidate in candidates {
            self.propose(candidate, &mut proposal);
            let reward = self.appraise(&proposal);
            if reward > best_reward {
                winner = Some(candidate);
                best_reward = reward;
                actions.copy_from_slice(&proposal);
            }
        }
        *self.spare() = proposal;
        winner
    }
}
