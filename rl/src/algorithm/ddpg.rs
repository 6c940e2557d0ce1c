//! MADDPG (Lowe et al. 2017), and MATD3 (Ackermann et al. 2019), which adds TD3's twin critics,
//! target smoothing and delayed actor (Fujimoto et al. 2018).
//!
//! Each agent has a critic Qᵢ(s, a₁…a_N) of its own reward, or a pair of them. If all earn the
//! team's reward, one critic or one pair serves them all.

use brink_common::keys::{InertKey, KeyDoc, KeyError, Table, within};
use brink_common::random::Rng;
use brink_common::{EnvSpec, Halt, keys};
use brink_nn::{Array, Backend, Ensemble, Var};

use super::KeySet;
use crate::distribution::Smoothing;
use crate::method::Learning;
use crate::replay::{CriticRows, ReplayBatch, TD_METRICS};
use crate::replay::{gradient_steps, joint_critic};
use crate::{Algorithm, CriticLayout, Model, Update};

keys! {
    pub(super) struct Ddpg {
        /// Weight of the mean square of the actor's outputs, which keeps them from saturating.
        output_penalty: f64 = 1e-3, within(0.0, 1e6);
        /// Temperature of the Gumbel-softmax.
        temperature: f64 = 1.0, within(1e-3, 1e3);
    }
}

keys! {
    struct Td3Keys {
        /// Steps of the critics for each step of the actor and move of the targets.
        actor_delay: u64 = 2, within(1, 1000);
        /// σ of the noise on the target actor's continuous actions.
        target_noise: f64 = 0.2, within(0.0, 10.0);
        /// Bound on that noise.
        target_noise_clip: f64 = 0.5, within(0.0, 10.0);
    }
}

pub(super) struct Td3 {
    ddpg: Ddpg,
    keys: Td3Keys,
}

impl Algorithm for Ddpg {
    const METRICS: &'static [&'static str] = TD_METRICS;
    const UNUSED_KEYS: &'static [&'static str] = &["critic_input"];
    const CATEGORICAL_KEYS: &'static [&'static str] = &["temperature"];

    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt> {
        gradient_steps(model, update, |model, batch, rng| self.step(model, batch, 1, None, rng))
    }

    fn critics(&self, env_spec: &EnvSpec, learning: &Learning) -> Vec<CriticLayout> {
        vec![joint_critic("critic", env_spec, learning)]
    }

    fn dependence_on_budget(&self) -> Option<&'static str> {
        None
    }
}

impl Algorithm for Td3 {
    const METRICS: &'static [&'static str] = TD_METRICS;
    const UNUSED_KEYS: &'static [&'static str] = Ddpg::UNUSED_KEYS;
    const CONTINUOUS_KEYS: &'static [&'static str] = &["target_noise", "target_noise_clip"];
    const CATEGORICAL_KEYS: &'static [&'static str] = Ddpg::CATEGORICAL_KEYS;

    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt> {
        let Td3Keys { actor_delay, target_noise, target_noise_clip } = self.keys;
        let smoothing = Smoothing { std: target_noise as f32, clip: target_noise_clip as f32 };
        gradient_steps(model, update, |model, batch, rng| {
            self.ddpg.step(model, batch, actor_delay, Some(smoothing), rng)
        })
    }

    fn critics(&self, env_spec: &EnvSpec, learning: &Learning) -> Vec<CriticLayout> {
        ["critic", "twin"].map(|name| joint_critic(name, env_spec, learning)).into()
    }

    fn dependence_on_budget(&self) -> Option<&'static str> {
        None
    }

    fn inert_keys(&self, learning: &Learning) -> Vec<InertKey> {
        learning.inert_without_discount(Self::CONTINUOUS_KEYS)
    }
}

impl KeySet for Td3 {
    fn key_docs() -> Vec<KeyDoc> {
        [Ddpg::key_docs(), Td3Keys::key_docs()].concat()
    }

    fn read_keys(table: &Table) -> Result<Self, KeyError> {
        Ok(Self { ddpg: Ddpg::read_keys(table)?, keys: Td3Keys::read_keys(table)? })
    }

    fn key_table(&self) -> Table {
        self.ddpg.key_table().into_iter().chain(self.keys.key_table()).collect()
    }
}

impl Ddpg {
    /// Takes one gradient step, and returns the mean metrics of the first stack of critics.
    fn step<B: Backend>(
        &self,
        model: &mut Model<B>,
        batch: &ReplayBatch<'_, B>,
        actor_delay: u64,
        smoothing: Option<Smoothing>,
        rng: &mut Rng,
    ) -> Array<B> {
        let Update { backend, learning, .. } = batch.update;
        let keys = &learning.networks;
        let rows = CriticRows::new(batch);
        let states = batch.states();

        let targets = td_targets(model, batch, &rows, smoothing, rng);
        let inputs = rows.executed_inputs(&states);
        let metrics = rows.train(model, &inputs, &targets);

        if model.steps.is_multiple_of(actor_delay) {
            // The actors wait while the critics learn from the warm-up's random episodes.
            let warmup_steps = batch.keys().warmup_steps(&learning.schedule);
            if model.steps > warmup_steps {
                let Model { actors, critics, .. } = model;
                let critic = &mut critics[0];
                let objective = |new_inputs| {
                    let q_values = critic.forward_frozen(rows.with_own_actions(new_inputs, inputs));
                    q_values.weighted_sum(&rows.weights())
                };
                self.actor_loss(actors, batch, states, objective, rng).backward(*backend);
                let number = model.steps / actor_delay - warmup_steps / actor_delay;
                let actor_step = keys.adam(keys.actor_learning_rate).step(number);
                model.actors.iter_mut().for_each(|actor| actor.step(actor_step));
            }
            model.update_targets(batch.keys().target_rate);
        }
        metrics
    }

    /// The loss is −mean Q(s, μ(o)) + penalty·mean(output²). All agents act anew at once, and
    /// `objective` gives the mean Q of the states beside those actions (eq. 6).
    fn actor_loss<'n, B: Backend>(
        &self,
        actors: &'n mut [Ensemble<B>],
        batch: &ReplayBatch<'_, B>,
        states: Array<B>,
        objective: impl FnOnce(Var<'n, B>) -> Var<'n, B>,
        rng: &mut Rng,
    ) -> Var<'n, B> {
        let backend = batch.update.backend;
        let groups = batch.decisions();
        let output_count: usize = groups.iter().map(|decisions| decisions.output_count()).sum();
        let penalty = (self.output_penalty / output_count.max(1) as f64) as f32;
        let mut inputs = vec![Var::from(states)];
        let mut penalties = Vec::new();
        for (actor, decisions) in actors.iter_mut().zip(&groups) {
            let outputs = decisions.forward(actor);
            let actions = decisions.policy(&outputs).rsample(backend, self.temperature as f32, rng);
            inputs.push(decisions.join(&actions));
            penalties.push(outputs.square().weighted_sum(&decisions.column(|_| penalty)));
        }
        let loss = -objective(Var::concat(&inputs));
        penalties.into_iter().fold(loss, |loss, penalty| loss + penalty)
    }
}

/// Computes y = r + γ·min Q′(s′, μ′(o′)), where the minimum is over the target critics.
fn td_targets<B: Backend>(
    model: &Model<B>,
    batch: &ReplayBatch<'_, B>,
    rows: &CriticRows<'_, B>,
    smoothing: Option<Smoothing>,
    rng: &mut Rng,
) -> Array<B> {
    let rewards = rows.rewards();
    if batch.keys().gamma == 0.0 {
        return rewards;
    }
    let next = batch.next();
    let mut inputs = vec![Var::from(next.states())];
    for (actor, decisions) in model.target_actors.iter().zip(next.decisions()) {
        let policy = decisions.policy(&decisions.predict(actor).into());
        let actions = match smoothing {
            Some(smoothing) => policy.smoothed_mode(batch.update.backend, smoothing, rng),
            None => policy.mode(),
        };
        inputs.push(decisions.join(&actions.into()));
    }
    rows.least_target_values(model, &inputs) * &rows.discounts() + &rewards
}
