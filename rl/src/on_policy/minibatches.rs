//! Epochs of minibatch gradient descent, for any loss.

use std::ops::Range;

use brink_common::Halt;
use brink_common::random::Rng;
use brink_nn::{Adam, AdamStep, Array, Backend, Ensemble, Network, Shard, Var, gradient};

use super::minibatch_rows::{Partition, first_windows};
use super::{Batch, TrainingRows};
use crate::Update;

/// How an update goes through its episodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passes {
    pub epochs: usize,
    /// The number of minibatches in each epoch.
    pub minibatches: usize,
}

/// Some rows of a batch, partitioned in equal blocks among the networks that are computed together.
pub struct Minibatch<'a, B: Backend> {
    indices: &'a B::Indices,
    part: Range<usize>,
    /// `[rows, 1]`: each row's weight in its network's mean, or 0 where it pads a short block.
    weights: Array<B>,
    wants_metrics: bool,
}

/// A minibatch's loss, which [`Minibatch::mean`] makes.
pub struct Loss<B: Backend> {
    /// `[rows, 1]`
    losses: Var<'static, B>,
    /// `[1, metrics]`
    metrics: Option<Array<B>>,
}

/// An update's windows of slots, shuffled once for each epoch and cut into minibatches.
pub struct Minibatches<'a, B: Backend> {
    update: &'a Update<'a, B>,
    shuffle: Shuffle,
    steps_before: u64,
    /// This is the update's stream, past the draws of the shuffle.
    pub rng: Rng,
}

struct Shuffle {
    /// This holds one permutation of the windows after another.
    orders: Vec<u32>,
    windows: usize,
    passes: Passes,
}

impl<'a, B: Backend> Minibatch<'a, B> {
    fn new(partition: &'a Partition<B>, part: Range<usize>, wants_metrics: bool) -> Self {
        let weights = partition.weights.rows(part.clone());
        Self { indices: &partition.indices, part, weights, wants_metrics }
    }

    /// Takes its rows from an array that has a row for each of the batch's.
    pub fn gather(&self, array: &Array<B>) -> Array<B> {
        array.gather(self.indices, self.part.clone())
    }

    /// Averages each row's loss. `metrics` gives a column for each metric to log, and is called in
    /// the last epoch alone.
    pub fn mean(
        &self,
        losses: &Var<'static, B>,
        metrics: impl FnOnce() -> Vec<Array<B>>,
    ) -> Loss<B> {
        let columns = if self.wants_metrics { metrics() } else { Vec::new() };
        let means: Vec<_> = columns.into_iter().map(|it| (it * &self.weights).sum()).collect();
        let metrics = (!means.is_empty()).then(|| Array::concat(&means));
        Loss { losses: losses.clone(), metrics }
    }
}

impl Shuffle {
    fn new(passes: Passes, windows: usize, rng: &mut Rng) -> Self {
        let mut orders: Vec<u32> = (0..passes.epochs).flat_map(|_| 0..windows as u32).collect();
        orders.chunks_mut(windows).for_each(|order| rng.shuffle(order));
        let minibatches = passes.minibatches.min(windows);
        Self { orders, windows, passes: Passes { minibatches, ..passes } }
    }

    /// Iterates over the windows of each minibatch of an epoch.
    fn minibatches(&self, epoch: usize) -> impl Iterator<Item = &[u32]> {
        let order = &self.orders[epoch * self.windows..][..self.windows];
        let bound = |index: usize| index * self.windows / self.passes.minibatches;
        (0..self.passes.minibatches).map(move |index| &order[bound(index)..bound(index + 1)])
    }
}

impl<'a, B: Backend> Minibatches<'a, B> {
    /// Draws the minibatches from [`Update::rng`], and adds their number to `steps`.
    pub fn new(update: &'a Update<'a, B>, passes: Passes, steps: &mut u64) -> Self {
        let windows = first_windows(update)[update.trajectories.len()];
        let mut rng = update.rng();
        let shuffle = Shuffle::new(passes, windows, &mut rng);
        let steps_before = *steps;
        *steps += (shuffle.passes.epochs * shuffle.passes.minibatches) as u64;
        Self { update, shuffle, steps_before, rng }
    }

    /// Trains each stack on its batch, with one Adam step for each minibatch, and returns the means
    /// of the loss's metrics over the last epoch and all networks.
    ///
    /// `loss_fn` is given a stack's index, a minibatch and the networks' outputs on it. It may get a
    /// minibatch in several parts, so a row's loss must not depend on other rows.
    pub fn minimise(
        &self,
        stacks: &mut [Ensemble<B>],
        batches: &[impl Batch<B>],
        adam: Adam,
        loss_fn: impl Fn(usize, &Minibatch<'_, B>, Var<'static, B>) -> Loss<B> + Sync,
    ) -> Result<Vec<f64>, Halt> {
        let networks: usize = stacks.iter().map(Ensemble::networks).sum();
        let steps = self.adam_steps(adam);
        let training_rows = |(stack, batch)| TrainingRows::new(self.update, stack, batch);
        let rows: Vec<_> = stacks.iter().zip(batches).map(training_rows).collect();
        let mut jobs = Vec::new();
        for (index, stack) in stacks.iter_mut().enumerate() {
            let blocks = self.shuffle.passes.minibatches * stack.networks();
            let size = shards_per_job(stack, rows[index].count().div_ceil(blocks));
            jobs.extend(stack.shards.chunks_mut(size).map(|shards| (index, shards)));
        }
        let totals = self.update.backend.map(jobs, |(index, shards)| {
            self.train(shards, &rows[index], &steps, |it, outputs| loss_fn(index, it, outputs))
        });
        Ok(self.mean_metrics(totals.into_iter().collect::<Result<_, _>>()?, networks))
    }

    pub(crate) fn adam_steps(&self, adam: Adam) -> Vec<AdamStep> {
        let Passes { epochs, minibatches } = self.shuffle.passes;
        let numbers = (self.steps_before + 1..).take(epochs * minibatches);
        numbers.map(|number| adam.step(number)).collect()
    }

    /// Averages what [`Self::train`] returned for so many networks in all.
    pub(crate) fn mean_metrics(&self, totals: Vec<Vec<f32>>, networks: usize) -> Vec<f64> {
        let count = (self.shuffle.passes.minibatches * networks) as f64;
        let mut means = Vec::new();
        for totals in totals {
            means.resize(totals.len(), 0.0);
            means.iter_mut().zip(totals).for_each(|(mean, sum)| *mean += f64::from(sum) / count);
        }
        means
    }

    /// Returns the sums of the metrics over the last epoch's minibatches and the shards' networks.
    pub(crate) fn train(
        &self,
        shards: &mut [Shard<B>],
        rows: &TrainingRows<'_, B>,
        steps: &[AdamStep],
        loss_fn: impl Fn(&Minibatch<'_, B>, Var<'static, B>) -> Loss<B> + Sync,
    ) -> Result<Vec<f32>, Halt> {
        let members = shards[0].members.start..shards[shards.len() - 1].members.end;
        let mut steps = steps.iter().copied();
        let mut totals: Option<Array<B>> = None;
        for epoch in 0..self.shuffle.passes.epochs {
            // The host prepares one epoch at a time, while a GPU is still computing the last.
            let partition = rows.partition(members.clone(), self.shuffle.minibatches(epoch));
            let wants_metrics = epoch + 1 == self.shuffle.passes.epochs;
            for (whole, step) in partition.minibatches.iter().zip(&mut steps) {
                if self.update.stop.is_overdue() {
                    return Err(Halt::Stopped);
                }
                let within = |part: Range<usize>| whole.start + part.start..whole.start + part.end;
                let inputs_of = |sequences| rows.inputs(&partition, within(sequences));
                let gradient_of = |sequences, outputs: Array<B>| {
                    let part = rows.rows_of(within(sequences));
                    let minibatch = Minibatch::new(&partition, part, wants_metrics);
                    let columns = outputs.column_count();
                    let outputs = outputs.reshape(columns / rows.length);
                    let (grad_output, metrics) = gradient(outputs, &minibatch.weights, |outputs| {
                        let Loss { losses, metrics } = loss_fn(&minibatch, outputs);
                        (losses, metrics)
                    });
                    (grad_output.reshape(columns), metrics)
                };
                let metrics = descend(shards, whole.len(), inputs_of, gradient_of, step);
                let terms = totals.into_iter().chain(metrics.into_iter().flatten());
                totals = terms.reduce(|sum, term| sum + &term);
            }
        }
        Ok(totals.map(|totals| totals.download()).unwrap_or_default())
    }

    /// Runs a shard of one network on all its rows. `column` makes a value for each from the outputs,
    /// and each is returned after its row of the batch.
    pub(crate) fn evaluate(
        &self,
        shard: &Shard<B>,
        rows: &TrainingRows<'_, B>,
        column: impl Fn(&Minibatch<'_, B>, Var<'static, B>) -> Array<B>,
    ) -> Vec<(usize, f32)> {
        let all_windows = Vec::from_iter(0..self.shuffle.windows as u32);
        let partition = rows.partition(shard.members.clone(), [&all_windows[..]].into_iter());
        let sequences = partition.minibatches[0].clone();
        let outputs = shard.network.predict(&rows.inputs(&partition, sequences.clone()));
        let width = outputs.column_count() / rows.length;
        let minibatch = Minibatch::new(&partition, rows.rows_of(sequences), false);
        let values = column(&minibatch, outputs.reshape(width).into()).download();
        let pairs = rows.of_network(shard.members.start).zip(values);
        pairs.filter_map(|(row, value)| Some((row?, value))).collect()
    }
}

/// Decides how many shards share one evaluation of the loss, when each network has so many rows in a
/// minibatch. On a few rows a loss costs more to set up than to compute, so it pays to join small
/// networks, as long as all their weights stay in the cache. Threads have no say in it.
fn shards_per_job<B: Backend>(stack: &Ensemble<B>, rows: usize) -> usize {
    const MAX_ROWS: usize = 256;
    const MAX_PARAMETERS: usize = 28_000;
    (MAX_ROWS / rows.max(1)).min(MAX_PARAMETERS / stack.architecture().parameters()).max(1)
}

/// Does what [`Network::differentiate`] does, for shards that each have an equal block of the rows,
/// and then takes the step.
fn descend<B: Backend, T: Send>(
    shards: &mut [Shard<B>],
    rows: usize,
    inputs_of: impl Fn(Range<usize>) -> Array<B> + Sync,
    loss_fn: impl Fn(Range<usize>, Array<B>) -> (Array<B>, T) + Sync,
    step: AdamStep,
) -> Vec<T> {
    if let [only] = shards {
        let metrics = only.network.differentiate(rows, inputs_of, loss_fn);
        only.network.step(step);
        return metrics;
    }
    let block_rows = rows / shards.len();
    let blocks = || (0..rows).step_by(block_rows).map(|start| start..start + block_rows);
    let outputs =
        shards.iter_mut().zip(blocks()).map(|(it, rows)| it.network.forward(inputs_of(rows)));
    let (grad_output, metrics) = loss_fn(0..rows, Array::concat_rows(outputs.collect()));
    for (shard, rows) in shards.iter_mut().zip(blocks()) {
        shard.network.backward(&grad_output.rows(rows));
        shard.network.step(step);
    }
    vec![metrics]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_epoch_visits_every_slot_once_in_near_equal_minibatches() {
        let passes = Passes { epochs: 3, minibatches: 4 };
        let shuffle = Shuffle::new(passes, 22, &mut Rng::new(&[3]));
        assert_ne!(shuffle.minibatches(0).next(), shuffle.minibatches(1).next());
        for epoch in 0..passes.epochs {
            let minibatches: Vec<_> = shuffle.minibatches(epoch).collect();
            assert_eq!(Vec::from_iter(minibatches.iter().map(|slots| slots.len())), [5, 6, 5, 6]);
            let mut slots = minibatches.concat();
            slots.sort_unstable();
            assert_eq!(slots, Vec::from_iter(0..22));
        }
        assert_eq!(Shuffle::new(passes, 2, &mut Rng::new(&[3])).minibatches(0).count(), 2);
    }
}
