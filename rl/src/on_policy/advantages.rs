//! Generalised advantage estimation (Schulman et al. 2016), and the batch that critics train on.

use brink_common::EnvSpec;
use brink_nn::{Array, Backend, Ensemble};

use super::histories::Unrolled;
use super::leave_one_out::subtract_baseline;
use super::sequences::{Sequences, is_central};
use super::{Batch, History, RowsBySlot};
use crate::method::Learning;
use crate::{CriticLayout, Update, stack_name};

/// Keeps a division by a standard deviation of zero finite.
const EPSILON: f32 = 1e-8;
/// This takes its place for advantages that are in units of the returns' σ. Those far below that unit
/// are the critic's own noise, which would otherwise be scaled up to undo a policy that has converged.
const NORMALIZED_EPSILON: f32 = 0.03;

#[derive(Clone, Copy, Debug)]
pub struct Gae {
    pub gamma: f64,
    pub lambda: f64,
}

/// Columns with a row for each slot that one stack of critics values.
pub struct CriticBatch<B: Backend> {
    pub(super) sequences: Sequences,
    inputs: Array<B>,
    rows: RowsBySlot,
    /// Only recurrent critics have these.
    histories: Vec<History>,
    /// The values before the update.
    pub old_values: Array<B>,
    /// The λ-returns, which the critics are to predict.
    pub targets: Array<B>,
    /// The advantages are normalised over each critic's rows.
    pub(super) advantages: Array<B>,
    /// `[critics, 1]`
    unexplained_variance: Array<B>,
}

impl Gae {
    /// Describes the critics that the keys `reward` and `critic_input` call for: one central critic,
    /// or a stack for each group with as many networks as its actors have.
    pub fn critics(env_spec: &EnvSpec, learning: &Learning) -> Vec<CriticLayout> {
        let is_central = is_central(&learning.signals);
        let actors = learning.policy_layout(env_spec).actors;
        let critic = |group| CriticLayout {
            name: stack_name("critic", group),
            inputs: Sequences::new(env_spec, learning, group, &actors[group], &[]).width(),
            outputs: 1,
            networks: if is_central { 1 } else { actors[group].networks },
            is_recurrent: learning.memory.is_recurrent(),
        };
        (0..if is_central { 1 } else { actors.len() }).map(critic).collect()
    }
}

impl<B: Backend> CriticBatch<B> {
    /// Returns a batch for each stack of the critics that [`Gae::critics`] describes.
    pub fn all(update: &Update<'_, B>, critics: &[Ensemble<B>], gae: Gae) -> Vec<Self> {
        let stacks = critics.iter().enumerate();
        stacks.map(|(group, critics)| Self::new(update, group, critics, gae)).collect()
    }

    fn new(update: &Update<'_, B>, group: usize, critics: &Ensemble<B>, gae: Gae) -> Self {
        let Update { backend, learning, trajectories, .. } = *update;
        let encoder = update.encoder(group);
        let env_spec = &update.job.env_spec;
        let sequences = Sequences::new(env_spec, learning, group, encoder.layout, trajectories);
        let length = sequences.length;
        let Steps { rewards, discounts, is_step, rows } =
            Steps::new(update, group, &sequences, critics.networks(), gae.gamma);
        let inputs = sequences.inputs(trajectories, update.statistics.state.as_ref(), encoder);
        let inputs = backend.upload(inputs, sequences.width());
        let mut histories = Vec::new();
        let values = if critics.architecture().is_recurrent {
            histories = sequences.histories(trajectories, critics.networks());
            Unrolled::new(backend, critics, &inputs, &histories).outputs(sequences.row_count())
        } else {
            critics.predict(&inputs)
        };
        let values = values.reshape(length);
        // The view after a life has a value, but no target to train on.
        histories.iter_mut().for_each(|history| history.steps.truncate(history.steps.len() - 1));

        // δₜ = rₜ + γ·V(sₜ₊₁) − V(sₜ), and Âₜ = Σ (γλ)ˡ·δₜ₊ₗ (eq. 16).
        let next_values = Array::concat([&values.columns(1..length), &values.columns(0..1)]);
        let deltas = (next_values * &discounts + &rewards - &values) * &is_step;
        let advantages = deltas.discounted_sums((gae.gamma * gae.lambda) as f32);
        let targets = advantages.clone() + &values;

        let per_world = learning.algorithm.episodes_per_world();
        let relative = subtract_baseline(backend, &advantages, trajectories.len(), per_world);
        let rows_per_critic = sequences.row_count() / critics.networks();
        let is_step = is_step.reshape(rows_per_critic);
        let moments = |values: Array<B>| Moments::new(values.reshape(rows_per_critic), &is_step);
        let Moments { centred, variance } = moments(relative);
        let target_variance = moments(targets.clone()).variance.affine(1.0, EPSILON);
        let has_unit = learning.normalization.normalize_values;
        let epsilon = if has_unit { NORMALIZED_EPSILON } else { EPSILON };
        Self {
            sequences,
            inputs,
            rows,
            histories,
            old_values: values.reshape(1),
            targets: targets.reshape(1),
            advantages: (centred / &variance.sqrt().affine(1.0, epsilon)).reshape(1),
            unexplained_variance: moments(advantages).variance / &target_variance,
        }
    }

    /// Returns the mean over all critics of 1 − Var(target − value) / Var(target).
    pub fn explained_variance(batches: &[Self]) -> f64 {
        let fractions = batches.iter().flat_map(|batch| batch.unexplained_variance.download());
        let fractions: Vec<_> = fractions.map(f64::from).collect();
        1.0 - fractions.iter().sum::<f64>() / fractions.len() as f64
    }
}

impl<B: Backend> Batch<B> for CriticBatch<B> {
    fn inputs(&self) -> &Array<B> {
        &self.inputs
    }

    fn rows(&self) -> &RowsBySlot {
        &self.rows
    }

    fn histories(&self) -> Vec<History> {
        self.histories.clone()
    }
}

/// Arrays with a row for each sequence, which are 0 outside the agent's life.
struct Steps<B: Backend> {
    rewards: Array<B>,
    /// These are γ, or 0 where the life terminates.
    discounts: Array<B>,
    is_step: Array<B>,
    rows: RowsBySlot,
}

impl<B: Backend> Steps<B> {
    fn new(
        update: &Update<'_, B>,
        group: usize,
        sequences: &Sequences,
        critics: usize,
        gamma: f64,
    ) -> Self {
        let scale = update.statistics.value_scale(group);
        let mut rewards = vec![0.0; sequences.row_count()];
        let mut discounts = rewards.clone();
        let mut is_step = rewards.clone();
        let mut rows = RowsBySlot::new(critics);
        for (episode, trajectory) in update.trajectories.iter().enumerate() {
            for slot in 0..trajectory.slots {
                let reward_of = update.learning.signals.reward.in_slot(trajectory, slot);
                for (member, agent) in sequences.agents_in(trajectory).enumerate() {
                    let life = sequences.life(trajectory, agent);
                    if !life.slots.contains(&slot) {
                        continue;
                    }
                    let is_terminal = life.terminated && slot + 1 == life.slots.end;
                    let row = sequences.row(episode, slot, agent) as usize;
                    let discount = if is_terminal { 0.0 } else { gamma };
                    rewards[row] = scale.reward(reward_of(agent), discount) as f32;
                    discounts[row] = discount as f32;
                    is_step[row] = 1.0;
                    rows.add(if critics == 1 { 0 } else { member }, row);
                }
                rows.end_slot();
            }
        }
        let upload = |values| update.backend.upload(values, sequences.length);
        let is_step = upload(is_step);
        Self { rewards: upload(rewards), discounts: upload(discounts), is_step, rows }
    }
}

/// Each row less its mean, and its variance, over the columns that count.
struct Moments<B: Backend> {
    centred: Array<B>,
    variance: Array<B>,
}

impl<B: Backend> Moments<B> {
    fn new(values: Array<B>, counts: &Array<B>) -> Self {
        let count = counts.row_sums().clamp(1.0, f32::MAX);
        let mean = (values.clone() * counts).row_sums() / &count;
        let centred = (values - &mean) * counts;
        let variance = centred.clone().square().row_sums() / &count;
        Self { centred, variance }
    }
}
