//! Multi-agent soft actor-critic: SAC (Haarnoja et al. 2018) with MATD3's central twin critics.
//!
//! Each agent earns α times its policy's entropy on top of its reward. Every head of every group has
//! a temperature α of its own (Delalleau et al. 2019), which is learned so that the head's entropy
//! meets a target. The model's scalars are their logarithms.

use brink_common::keys::within;
use brink_common::random::Rng;
use brink_common::{EnvSpec, Halt, keys};
use brink_nn::{Array, Backend, Var};

use crate::distribution::SoftSample;
use crate::method::Learning;
use crate::replay::{CriticRows, ReplayBatch, ReplayDecisions};
use crate::replay::{gradient_steps, joint_critic, mean_metrics};
use crate::{Algorithm, CriticLayout, Model, Update};

/// These bounds keep a temperature finite, and able to return, when its target is out of reach.
const MIN_LOG_TEMPERATURE: f32 = -16.0;
const MAX_LOG_TEMPERATURE: f32 = 8.0;

keys! {
    pub(super) struct Sac {
        /// The weight α of each head's entropy at the start.
        initial_temperature: f64 = 0.1, within(1e-6, 1e3);
        /// Step size of each ln α; 0 holds the temperatures fixed.
        temperature_learning_rate: f64 = 0.003, within(0.0, 1.0);
        /// The entropy that each continuous action is held to, in nats; at most ln 2 on [-1, 1].
        target_entropy: f64 = -1.0, within(-4.0, 0.69);
        /// The entropy that each categorical head is held to, as a share of the most that it can have.
        target_entropy_share: f64 = 0.3, within(0.0, 1.0);
    }
}

impl Algorithm for Sac {
    const METRICS: &'static [&'static str] = &["td_loss", "q_value", "entropy", "temperature"];
    const UNUSED_KEYS: &'static [&'static str] =
        &["critic_input", "exploration_share", "action_noise", "epsilon"];
    const CONTINUOUS_KEYS: &'static [&'static str] = &["target_entropy"];
    const CATEGORICAL_KEYS: &'static [&'static str] = &["target_entropy_share"];

    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt> {
        gradient_steps(model, update, |model, batch, rng| {
            let rows = CriticRows::new(batch);
            let states = batch.states();
            let targets = td_targets(model, batch, &rows, rng);
            let inputs = rows.executed_inputs(&states);
            let td_metrics = rows.train(model, &inputs, &targets);
            let actor_metrics = self.train_actors(model, batch, states, inputs, rng);
            model.update_targets(batch.keys().target_rate);
            Array::concat([&td_metrics, &actor_metrics])
        })
    }

    fn critics(&self, env_spec: &EnvSpec, learning: &Learning) -> Vec<CriticLayout> {
        ["critic", "twin"].map(|name| joint_critic(name, env_spec, learning)).into()
    }

    fn initial_scalars(&self, env_spec: &EnvSpec) -> Vec<f32> {
        env_spec.heads().map(|_| libm::log(self.initial_temperature) as f32).collect()
    }

    fn dependence_on_budget(&self) -> Option<&'static str> {
        None
    }
}

impl Sac {
    /// Takes one step of the actors up min Q + α·entropy, and one of the temperatures. It returns the
    /// means over the heads of the entropy and the temperature.
    fn train_actors<B: Backend>(
        &self,
        model: &mut Model<B>,
        batch: &ReplayBatch<'_, B>,
        states: Array<B>,
        executed_inputs: Array<B>,
        rng: &mut Rng,
    ) -> Array<B> {
        let Update { backend, learning, job, .. } = batch.update;
        let rows = CriticRows::new(batch);
        let Model { actors, critics, scalars, .. } = model;
        let mut log_temperatures = scalars.iter();
        let mut inputs = vec![Var::from(states)];
        let mut bonuses = Vec::new();
        let mut head_entropies = Vec::new();
        for (actor, decisions) in actors.iter_mut().zip(batch.decisions()) {
            let outputs = decisions.forward(actor);
            let sample = decisions.policy(&outputs).soft_sample(*backend, rng);
            inputs.push(decisions.join(&sample.actions));
            bonuses.push(decisions.join(&entropy_bonus(&sample, &mut log_temperatures)));
            head_entropies.extend(self.head_entropies(&decisions, &sample, outputs.detach()));
        }
        let critic_inputs = rows.with_own_actions(Var::concat(&inputs), executed_inputs);
        let q_values =
            critics.iter_mut().map(|critic| critic.forward_frozen(critic_inputs.clone()));
        let q_values = q_values.reduce(|least, other| least.min(other)).expect("there are twins");

        // The team's reward is a mean over the agents, and so is its bonus.
        let transitions = batch.transitions.len();
        let weight = rows.critics() as f32 / (job.env_spec.agents() * transitions) as f32;
        let weights = backend.upload(vec![weight; transitions], 1);
        let bonus = Var::concat(&bonuses).weighted_sum(&weights);
        (-(q_values.weighted_sum(&rows.weights()) + bonus)).backward(*backend);
        // The graph borrows the networks, so it must go before they take a step.
        drop((inputs, bonuses, critic_inputs, q_values));
        let keys = &learning.networks;
        let step = keys.adam(keys.actor_learning_rate).step(model.steps);
        model.actors.iter_mut().for_each(|actor| actor.step(step));

        let mut metrics = Vec::new();
        for (log_temperature, head) in model.scalars.iter_mut().zip(head_entropies) {
            metrics.push(Array::concat([&head.mean, &log_temperature.clone().exp()]));
            let change = head.shortfall.clamp(-1.0, 1.0) * self.temperature_learning_rate as f32;
            *log_temperature =
                (change + log_temperature).clamp(MIN_LOG_TEMPERATURE, MAX_LOG_TEMPERATURE);
        }
        mean_metrics(metrics)
    }

    fn head_entropies<B: Backend>(
        &self,
        decisions: &ReplayDecisions<'_, B>,
        sample: &SoftSample<'_, B>,
        outputs: Array<B>,
    ) -> Vec<HeadEntropy<B>> {
        let weights = decisions.weights();
        // Equal logits give the most entropy that the masks leave.
        let uniform = decisions.policy(&(outputs * 0.0).into());
        let head_entropy = |(head, entropy): (usize, &Var<'_, B>)| {
            let size = entropy.value().column_count() as f32;
            let entropies = entropy.value().row_sums() * size.recip();
            let shortfalls = match uniform.categorical_entropy(head) {
                Some(most) => most.into_value() * self.target_entropy_share as f32 - &entropies,
                None => entropies.clone().affine(-1.0, self.target_entropy as f32),
            };
            HeadEntropy {
                mean: (entropies * &weights).sum(),
                shortfall: (shortfalls * &weights).sum(),
            }
        };
        sample.entropies.iter().enumerate().map(head_entropy).collect()
    }
}

/// A head's mean entropy over a batch, and how far that is below its target. For a continuous head
/// both are per action.
struct HeadEntropy<B: Backend> {
    mean: Array<B>,
    shortfall: Array<B>,
}

/// Returns Σ α·entropy over the heads, each of which takes the next of `log_temperatures`.
fn entropy_bonus<'n, 't, B: Backend>(
    sample: &SoftSample<'n, B>,
    log_temperatures: &mut impl Iterator<Item = &'t Array<B>>,
) -> Var<'n, B> {
    let terms = sample.entropies.iter().zip(log_temperatures).map(|(entropy, log_temperature)| {
        let as_row = entropy.row_sums().reshape(entropy.value().row_count());
        (as_row * log_temperature.clone().exp()).reshape(1)
    });
    terms.reduce(|sum, term| sum + term).expect("there is a head")
}

/// Computes y = r + γ·(min Q′(s′, a′) + α·entropy), where the learning actors sample a′.
fn td_targets<B: Backend>(
    model: &Model<B>,
    batch: &ReplayBatch<'_, B>,
    rows: &CriticRows<'_, B>,
    rng: &mut Rng,
) -> Array<B> {
    let rewards = rows.rewards();
    if batch.keys().gamma == 0.0 {
        return rewards;
    }
    let next = batch.next();
    let mut log_temperatures = model.scalars.iter();
    let mut inputs = vec![Var::from(next.states())];
    let mut bonuses = Vec::new();
    for (actor, decisions) in model.actors.iter().zip(next.decisions()) {
        let policy = decisions.policy(&decisions.predict(actor).into());
        let sample = policy.soft_sample(batch.update.backend, rng);
        inputs.push(decisions.join(&sample.actions));
        bonuses.push(decisions.join(&entropy_bonus(&sample, &mut log_temperatures)));
    }
    let bonuses = rows.per_critic(Var::concat(&bonuses).value());
    (rows.least_target_values(model, &inputs) + &bonuses) * &rows.discounts() + &rewards
}
