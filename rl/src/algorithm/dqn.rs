//! Independent Q-learning (Tampuu et al. 2017): DQN (Mnih et al. 2015) on each agent's own
//! observations, with double Q-learning (van Hasselt et al. 2016) as a choice.
//!
//! With several heads, Q(o, a) = q₁(a₁) + Σ (qₕ(aₕ) − max qₕ) over the later heads that `a` uses.
//! The best action is then each head's best, as in any other policy, and its value is max q₁.

use brink_common::keys::{InertKey, any};
use brink_common::{Halt, keys};
use brink_nn::{Array, Backend, Var};

use crate::method::Learning;
use crate::replay::{ReplayBatch, ReplayDecisions, Successors, TD_METRICS};
use crate::replay::{gradient_steps, mean_metrics, minimise_td_error};
use crate::{Algorithm, Model, Update};

keys! {
    pub(super) struct Dqn {
        /// Whether the learning network picks the action that the target network values.
        double_q: bool = true, any;
    }
}

impl Algorithm for Dqn {
    const METRICS: &'static [&'static str] = TD_METRICS;
    const UNUSED_KEYS: &'static [&'static str] =
        &["critic_input", "critic_hidden", "critic_head_gain", "critic_learning_rate"];

    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt> {
        gradient_steps(model, update, |model, batch, _| self.step(model, batch))
    }

    fn dependence_on_budget(&self) -> Option<&'static str> {
        None
    }

    fn inert_keys(&self, learning: &Learning) -> Vec<InertKey> {
        learning.inert_without_discount(&["double_q"])
    }
}

impl Dqn {
    /// Takes one gradient step for each group, and returns the mean of their metrics.
    fn step<B: Backend>(&self, model: &mut Model<B>, batch: &ReplayBatch<'_, B>) -> Array<B> {
        let Update { backend, learning, .. } = batch.update;
        let keys = &learning.networks;
        let adam_step = keys.adam(keys.actor_learning_rate).step(model.steps);
        let mut metrics = Vec::new();
        for decisions in batch.decisions() {
            let targets = self.td_targets(model, &decisions);
            let network = &mut model.actors[decisions.group];
            let values = q_values(decisions.forward(network), &decisions);
            metrics.push(minimise_td_error(*backend, values, &targets, &decisions.weights()));
            network.step(adam_step);
        }
        model.update_targets(batch.keys().target_rate);
        mean_metrics(metrics)
    }

    /// Computes y = r + γ·Q′(o′, a′).
    fn td_targets<B: Backend>(
        &self,
        model: &Model<B>,
        decisions: &ReplayDecisions<'_, B>,
    ) -> Array<B> {
        let Successors { rewards, discounts, decisions: next } = decisions.successors();
        if decisions.keys().gamma == 0.0 {
            return rewards;
        }
        best_target_values(model, &next, self.double_q) * &discounts + &rewards
    }
}

/// Returns the target network's value of the best allowed action. The target network also picks that
/// action or, in double Q-learning, the learning one does.
pub(super) fn best_target_values<B: Backend>(
    model: &Model<B>,
    decisions: &ReplayDecisions<'_, B>,
    double_q: bool,
) -> Array<B> {
    let first_head =
        |networks| decisions.policy(&decisions.predict(networks).into()).logits(0).detach();
    let values = first_head(&model.target_actors[decisions.group]);
    let scores = if double_q { first_head(&model.actors[decisions.group]) } else { values.clone() };
    (values * &scores.argmax_one_hot()).row_sums()
}

/// Returns Q(o, a) of the executed actions.
pub(super) fn q_values<'n, B: Backend>(
    outputs: Var<'n, B>,
    decisions: &ReplayDecisions<'_, B>,
) -> Var<'n, B> {
    let policy = decisions.policy(&outputs);
    let actions = decisions.actions();
    let mut total = (policy.logits(0) * &actions.heads[0].values).row_sums();
    for (head, action) in actions.heads.iter().enumerate().skip(1) {
        let values = policy.logits(head);
        let chosen_less_best = action.values.clone() - &values.detach().argmax_one_hot();
        total = total + action.where_used((values * chosen_less_best).row_sums());
    }
    total
}
