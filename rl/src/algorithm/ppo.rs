//! Proximal policy optimisation (Schulman et al. 2017).
//!
//! MAPPO (Yu et al. 2022) and IPPO (de Witt et al. 2020) differ only in their reward and in what
//! the critic sees. MR-MAPPO adds a loss that clones the master's actions, and HAPPO updates its
//! actors in turn.

use brink_common::keys::{InertKey, within};
use brink_common::{EnvSpec, Halt, keys};
use brink_nn::{Array, Backend, Var};

use super::happo;
use crate::method::Learning;
use crate::on_policy::{ActorBatch, CriticBatch, Gae, Loss, Minibatch, Minibatches, Passes};
use crate::{Algorithm, CriticLayout, Model, Update};

/// Keeps the ratio finite when the master executes an action that the policy found very unlikely.
const MAX_LOG_RATIO: f32 = 20.0;

keys! {
    pub(super) struct Ppo {
        /// Natural logarithm of each continuous action's σ at the start.
        initial_log_std: f64 = -1.4, within(-10.0, 5.0);
        /// Discount γ.
        gamma: f64 = 0.99, within(0.0, 1.0);
        /// λ of the generalised advantage estimate.
        gae_lambda: f64 = 0.95, within(0.0, 1.0);
        /// ε of the clipped surrogate.
        clip: f64 = 0.2, within(1e-6, 1e6);
        /// How far a value may move in one update before its gradient is cut; 0 for no limit.
        value_clip: f64 = 0.0, within(0.0, 1e30);
        /// Weight of the entropy bonus.
        entropy_weight: f64 = 0.001, within(0.0, 1e3);
        /// Passes over an update's episodes.
        epochs: usize = 5, within(1, 1000);
        /// Minibatches that each pass cuts the slots into; at most one a slot, or with `memory` one
        /// for each `sequence_length` slots of an episode.
        minibatches: usize = 4, within(1, 100_000);
        /// Episodes of an update that meet the same world, each a baseline for the others.
        episodes_per_world: usize = 1, within(1, 64);
        /// Both learning rates move in a straight line toward this share of their first values. With
        /// `at_most` or `at_least` the default is 0.
        final_learning_rate_share: f64 = 1.0, within(0.0, 1.0);
    }
}

impl Algorithm for Ppo {
    const METRICS: &'static [&'static str] = &[
        "policy_loss",
        "cloning_loss",
        "entropy",
        "approximate_kl",
        "clip_fraction",
        "value_loss",
        "explained_variance",
    ];
    const CONTINUOUS_KEYS: &'static [&'static str] = &["initial_log_std"];

    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt> {
        // The advantages and value targets come from the critics as they stand (eq. 11 and 12).
        let gae = Gae { gamma: self.gamma, lambda: self.gae_lambda };
        let (critic_batches, actor_batches) = update
            .backend
            .join(|| CriticBatch::all(update, &model.critics, gae), || ActorBatch::all(update));
        let advantages = actor_batches.iter().map(|batch| batch.advantages(&critic_batches));
        let advantages: Vec<_> = advantages.collect();

        let keys = &update.learning.networks;
        let decay = 1.0 - (1.0 - self.final_learning_rate_share) * update.progress();
        let actor_adam = keys.adam(keys.actor_learning_rate * decay);
        let critic_adam = keys.adam(keys.critic_learning_rate * decay);
        let cloning_weight = update.learning.cloning_weight() as f32;

        // Both losses see the same minibatches. Neither depends on the other's network, so each
        // runs all its epochs in one go, with its weights in the cache throughout.
        let minibatches = Minibatches::new(update, self.passes(), &mut model.steps);
        let actor_loss = |group: usize,
                          minibatch: &Minibatch<'_, B>,
                          outputs,
                          advantages: &Array<B>| {
            let advantages = minibatch.gather(advantages).into();
            self.actor_loss(&actor_batches[group], minibatch, outputs, advantages, cloning_weight)
        };
        let actors = &mut model.actors;
        let train_actors = || match update.learning.kind.updates_in_turn {
            true => happo::minimise_in_turn(
                update,
                &minibatches,
                actors,
                &actor_batches,
                &advantages,
                actor_adam,
                actor_loss,
            ),
            false => {
                minibatches.minimise(actors, &actor_batches, actor_adam, |group, it, outputs| {
                    actor_loss(group, it, outputs, &advantages[group])
                })
            }
        };
        let critic_loss = |index: usize, minibatch: &Minibatch<'_, B>, values| {
            self.critic_loss(&critic_batches[index], minibatch, values)
        };
        let (actor_metrics, critic_metrics) = update.backend.join(train_actors, || {
            minibatches.minimise(&mut model.critics, &critic_batches, critic_adam, critic_loss)
        });
        let explained_variance = CriticBatch::explained_variance(&critic_batches);
        Ok([actor_metrics?, critic_metrics?, vec![explained_variance]].concat())
    }

    fn critics(&self, env_spec: &EnvSpec, learning: &Learning) -> Vec<CriticLayout> {
        Gae::critics(env_spec, learning)
    }

    fn initial_log_std(&self) -> f64 {
        self.initial_log_std
    }

    fn discount(&self) -> f64 {
        self.gamma
    }

    fn episodes_per_world(&self) -> usize {
        self.episodes_per_world
    }

    fn passes(&self) -> Passes {
        Passes { epochs: self.epochs, minibatches: self.minibatches }
    }

    fn dependence_on_budget(&self) -> Option<&'static str> {
        (self.final_learning_rate_share < 1.0)
            .then_some("the learning rates decay over the budget (`final_learning_rate_share`)")
    }

    fn inert_keys(&self, learning: &Learning) -> Vec<InertKey> {
        let is_alone = learning.schedule.episodes_per_update == 1;
        let advice = "at one episode an update: raise `episodes_per_update`";
        [
            InertKey::when(is_alone, &["episodes_per_world"], "episodes_per_update", advice),
            InertKey::when(self.gamma == 0.0, &["gae_lambda"], "gamma", "when `gamma` is 0"),
        ]
        .concat()
    }
}

impl Ppo {
    /// The clipped objective (eq. 7) with the entropy bonus (eq. 9) and the master's cloning term.
    fn actor_loss<B: Backend>(
        &self,
        batch: &ActorBatch<'_, B>,
        minibatch: &Minibatch<'_, B>,
        outputs: Var<'static, B>,
        advantages: Var<'static, B>,
        cloning_weight: f32,
    ) -> Loss<B> {
        let clip = self.clip as f32;
        let policy = batch.policy(minibatch, &outputs);
        let actions = batch.actions(minibatch);

        let log_ratio = policy.log_prob(&actions) - batch.old_log_probs(minibatch);
        let log_ratio = log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO);
        let ratio = log_ratio.exp();
        let clipped_ratio = ratio.clamp(1.0 - clip, 1.0 + clip);
        let policy_loss = -(&ratio * &advantages).min(&clipped_ratio * &advantages);
        let entropy = policy.entropy(&actions);
        let cloning_loss = batch.teacher_actions(minibatch).map(|it| policy.cloning_loss(&it));

        let mut loss = -self.entropy_weight as f32 * entropy.clone() + &policy_loss;
        if let Some(cloning_loss) = &cloning_loss {
            loss = loss + cloning_weight * cloning_loss.clone();
        }
        minibatch.mean(&loss, || {
            let cloning_loss = cloning_loss.map_or(ratio.detach() * 0.0, |loss| loss.detach());
            // Unlike −log ratio, this estimator of the divergence is never negative.
            let divergence = ratio.detach().affine(1.0, -1.0) - log_ratio.value();
            let is_clipped = ratio.detach().equal(clipped_ratio.value()).affine(-1.0, 1.0);
            vec![policy_loss.detach(), cloning_loss, entropy.detach(), divergence, is_clipped]
        })
    }

    /// The squared error. With value clipping (Yu et al. 2022) it is the larger of that and the
    /// error of a value that is held near the old one.
    fn critic_loss<B: Backend>(
        &self,
        batch: &CriticBatch<B>,
        minibatch: &Minibatch<'_, B>,
        values: Var<'static, B>,
    ) -> Loss<B> {
        let targets = Var::from(minibatch.gather(&batch.targets));
        let mut loss = (&values - &targets).square();
        if self.value_clip > 0.0 {
            let clip = self.value_clip as f32;
            let old_values = Var::from(minibatch.gather(&batch.old_values));
            let clipped_values = (values - &old_values).clamp(-clip, clip) + old_values;
            loss = loss.max((clipped_values - targets).square());
        }
        minibatch.mean(&loss, || vec![loss.detach()])
    }
}
