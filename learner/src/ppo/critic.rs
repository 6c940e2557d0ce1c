//! Values, advantages and the critic's loss.

use brink_common::{Stance, Trajectory};
use brink_nn::{Array, Backend, Ensemble};
use brink_rl::Job;
use brink_rl::method::PpoKeys;
use rayon::prelude::*;

use super::decisions::LEAST_ROWS_PER_JOB;
use super::minibatches::{Loss, Minibatch, RowsBySlot};
use super::siblings::less_siblings;

/// Keeps a division by a spread of zero finite.
const TINY: f32 = 1e-8;

/// Sequences of rewards that a critic values: one for each episode with a central critic, else one
/// for each agent and episode. All are padded to `length` rows, the final view included, and one
/// critic's streams are consecutive.
pub(super) struct Streams<'a> {
    pub paths: &'a [Trajectory],
    is_central: bool,
    per_episode: usize,
    critics: usize,
    length: usize,
    width: usize,
}

impl<'a> Streams<'a> {
    pub fn new(job: &Job, paths: &'a [Trajectory], critics: usize) -> Self {
        let is_central = job.stance == Stance::Cooperative;
        let (per_episode, width) = match is_central {
            true => (1, job.shapes.state),
            false => (job.shapes.agents, job.shapes.observation),
        };
        let length = 1 + paths.iter().map(|path| path.slots).max().unwrap_or(0);
        Self { paths, is_central, per_episode, critics, length, width }
    }

    pub fn row(&self, episode: usize, slot: usize, agent: usize) -> usize {
        let stream = if self.is_central { episode } else { agent * self.paths.len() + episode };
        stream * self.length + slot
    }

    fn row_count(&self) -> usize {
        self.paths.len() * self.per_episode * self.length
    }

    /// How many of an episode's streams are not padding.
    fn used_by(&self, path: &Trajectory) -> usize {
        if self.is_central { 1 } else { path.agents }
    }

    /// `[rows, width]`: the states or observations that the critics see.
    fn inputs(&self) -> Vec<f32> {
        let mut inputs = vec![0.0; self.row_count() * self.width];
        let streams = inputs.par_chunks_exact_mut(self.length * self.width).enumerate();
        // A state is about as long as the observations of all agents.
        let rows_per_stream = self.length * if self.is_central { self.paths[0].agents } else { 1 };
        let jobs = streams.with_min_len(LEAST_ROWS_PER_JOB.div_ceil(rows_per_stream));
        jobs.for_each(|(stream, rows)| {
            let path = &self.paths[stream % self.paths.len()];
            let agent = stream / self.paths.len();
            if agent >= self.used_by(path) {
                return;
            }
            let views = if self.is_central { &path.states } else { &path.observations };
            let slots = views.chunks_exact(self.used_by(path) * self.width);
            for (row, slot) in rows.chunks_exact_mut(self.width).zip(slots) {
                row.copy_from_slice(&slot[agent * self.width..][..self.width]);
            }
        });
        inputs
    }
}

/// Columns with a row for each row of the [`Streams`].
pub(super) struct CriticBatch<B: Backend> {
    inputs: Array<B>,
    old_values: Array<B>,
    targets: Array<B>,
    /// Normalised over each critic's rows.
    pub advantages: Array<B>,
    /// `[critics, 1]`
    unexplained: Array<B>,
    pub rows: RowsBySlot,
    value_clip: f32,
}

impl<B: Backend> CriticBatch<B> {
    pub fn new(backend: &B, keys: &PpoKeys, streams: &Streams<'_>, critics: &Ensemble<B>) -> Self {
        let (count, length, width) = (streams.row_count(), streams.length, streams.width);
        let [mut rewards, mut is_step, mut discounts] = [(); 3].map(|()| vec![0.0; count]);
        let mut rows = RowsBySlot::new(streams.critics);
        for (episode, path) in streams.paths.iter().enumerate() {
            let judges = streams.used_by(path);
            for (slot, earned) in path.rewards.chunks_exact(path.agents).enumerate() {
                // A central critic's one stream has the mean reward of all agents.
                for (judge, earned) in earned.chunks_exact(path.agents / judges).enumerate() {
                    let life = if streams.is_central { path.whole() } else { path.life(judge) };
                    if !life.slots.contains(&slot) {
                        continue;
                    }
                    let is_end = life.terminated && slot + 1 == life.slots.end;
                    let row = streams.row(episode, slot, judge);
                    let total: f64 = earned.iter().copied().map(f64::from).sum();
                    rewards[row] = (total / earned.len() as f64) as f32;
                    is_step[row] = 1.0;
                    discounts[row] = if is_end { 0.0 } else { keys.gamma as f32 };
                    rows.add(if streams.critics == 1 { 0 } else { judge }, row);
                }
                rows.end_slot();
            }
        }
        let inputs = backend.upload(streams.inputs(), width);
        let [rewards, is_step, discounts] =
            [rewards, is_step, discounts].map(|column| backend.upload(column, length));

        let share = count / streams.critics;
        let values = critics.predict(backend, &inputs).reshape(length);

        // δₜ = rₜ + γ·V(sₜ₊₁) − V(sₜ), and Âₜ = Σ (γλ)ˡ·δₜ₊ₗ.
        let next = Array::side_by_side([&values.columns(1..length), &values.columns(0..1)]);
        let deltas = (next * &discounts + &rewards - &values) * &is_step;
        let raw = deltas.discounted_sums((keys.gamma * keys.gae_lambda) as f32);
        let targets = raw.clone() + &values;

        let is_step = is_step.reshape(share);
        let relative = less_siblings(backend, &raw, streams.paths.len(), keys.episodes_per_world);
        let (centred, variance) = centre(relative.reshape(share), &is_step);
        let (_, error_variance) = centre(raw.reshape(share), &is_step);
        let (_, target_variance) = centre(targets.clone().reshape(share), &is_step);
        Self {
            inputs,
            old_values: values.reshape(1),
            targets: targets.reshape(1),
            advantages: (centred / &variance.sqrt().affine(1.0, TINY)).reshape(1),
            unexplained: error_variance / &target_variance.affine(1.0, TINY),
            rows,
            value_clip: keys.value_clip as f32,
        }
    }

    /// 1 − Var(target − value) / Var(target), before the update.
    pub fn explained_variance(&self) -> f64 {
        let shares = self.unexplained.download();
        1.0 - shares.iter().copied().map(f64::from).sum::<f64>() / shares.len() as f64
    }
}

/// Each row less its mean, and its variance, over the places where `counts` is 1.
fn centre<B: Backend>(values: Array<B>, counts: &Array<B>) -> (Array<B>, Array<B>) {
    let count = counts.row_sums().clamp(1.0, f32::MAX);
    let mean = (values.clone() * counts).row_sums() / &count;
    let centred = (values - &mean) * counts;
    let variance = centred.clone().square().row_sums() / &count;
    (centred, variance)
}

/// The mean of (V − target)², or with value clipping of the larger of that and the same for a V
/// held near its old value.
impl<B: Backend> Loss<B> for CriticBatch<B> {
    fn inputs(&self) -> &Array<B> {
        &self.inputs
    }

    fn gradient(
        &self,
        minibatch: &Minibatch<'_, B>,
        values: Array<B>,
        with_figures: bool,
    ) -> (Array<B>, Option<Vec<Array<B>>>) {
        let error = values.clone() - &minibatch.of(&self.targets);
        let mut loss = error.clone().square();
        let mut by_values = error.clone() * &minibatch.shares * 2.0;
        if self.value_clip > 0.0 {
            let moved = values - &minibatch.of(&self.old_values);
            let excess = moved.clone() - &moved.clamp(-self.value_clip, self.value_clip);
            let held = (error - &excess).square();
            by_values = by_values * &held.clone().at_most(&loss);
            loss = loss.max(&held);
        }
        (by_values, with_figures.then(|| vec![loss]))
    }
}
