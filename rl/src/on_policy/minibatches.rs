//! Epochs of minibatch gradient descent, for any loss.

use std::ops::Range;

use brink_common::random::Rng;
use brink_common::{Halt, Stop};
use brink_nn::{Adam, AdamStep, Array, Backend, Ensemble, Network, Shard, Var, gradient};

use crate::Update;

/// How an update goes through its episodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passes {
    pub epochs: usize,
    /// The number of minibatches in each epoch.
    pub minibatches: usize,
}

/// The rows that one stack of networks trains on.
pub trait Batch<B: Backend>: Sync {
    fn inputs(&self) -> &Array<B>;

    fn rows(&self) -> &RowsBySlot;
}

/// Says which rows of a batch each network trains on in each slot of an update.
pub struct RowsBySlot {
    networks: Vec<NetworkRows>,
}

#[derive(Clone)]
struct NetworkRows {
    /// The rows are in order of slot.
    rows: Vec<u32>,
    /// Slot `s` has the rows from `bounds[s]` up to `bounds[s + 1]`.
    bounds: Vec<usize>,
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

/// An update's slots, shuffled once for each epoch and cut into minibatches.
pub struct Minibatches<'a, B> {
    backend: &'a B,
    stop: &'a Stop,
    shuffle: Shuffle,
    steps_before: u64,
}

struct Shuffle {
    /// This holds one permutation of the slots after another.
    orders: Vec<u32>,
    slots: usize,
    passes: Passes,
}

/// The row indices and weights of an epoch's minibatches, one after another.
struct Epoch<B: Backend> {
    indices: B::Indices,
    weights: Array<B>,
    minibatches: Vec<Range<usize>>,
}

impl RowsBySlot {
    pub fn new(networks: usize) -> Self {
        Self { networks: vec![NetworkRows { rows: Vec::new(), bounds: vec![0] }; networks] }
    }

    pub fn add(&mut self, network: usize, row: usize) {
        self.networks[network].rows.push(row as u32);
    }

    pub fn end_slot(&mut self) {
        self.networks.iter_mut().for_each(|network| network.bounds.push(network.rows.len()));
    }
}

impl NetworkRows {
    fn in_slot(&self, slot: u32) -> &[u32] {
        &self.rows[self.bounds[slot as usize]..self.bounds[slot as usize + 1]]
    }
}

impl<B: Backend> Minibatch<'_, B> {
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
    fn new(passes: Passes, slots: usize, rng: &mut Rng) -> Self {
        let mut orders: Vec<u32> = (0..passes.epochs).flat_map(|_| 0..slots as u32).collect();
        orders.chunks_mut(slots).for_each(|order| rng.shuffle(order));
        Self {
            orders,
            slots,
            passes: Passes { minibatches: passes.minibatches.min(slots), ..passes },
        }
    }

    /// Iterates over the slots of each minibatch of an epoch.
    fn minibatches(&self, epoch: usize) -> impl Iterator<Item = &[u32]> {
        let order = &self.orders[epoch * self.slots..][..self.slots];
        let bound = |index: usize| index * self.slots / self.passes.minibatches;
        (0..self.passes.minibatches).map(move |index| &order[bound(index)..bound(index + 1)])
    }
}

impl<'a, B: Backend> Minibatches<'a, B> {
    /// Draws the minibatches from [`Update::rng`], and adds their number to `steps`.
    pub fn new(update: &Update<'a, B>, passes: Passes, steps: &mut u64) -> Self {
        let slots = update.trajectories.iter().map(|trajectory| trajectory.slots).sum();
        let shuffle = Shuffle::new(passes, slots, &mut update.rng());
        let steps_before = *steps;
        *steps += (shuffle.passes.epochs * shuffle.passes.minibatches) as u64;
        Self { backend: update.backend, stop: update.stop, shuffle, steps_before }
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
        let Passes { epochs, minibatches } = self.shuffle.passes;
        let numbers = (self.steps_before + 1..).take(epochs * minibatches);
        let steps: Vec<_> = numbers.map(|number| adam.step(number)).collect();
        let mut jobs = Vec::new();
        for (index, stack) in stacks.iter_mut().enumerate() {
            let rows: usize = batches[index].rows().networks.iter().map(|it| it.rows.len()).sum();
            let size = shards_per_job(stack, rows.div_ceil(minibatches * stack.networks()));
            jobs.extend(stack.shards.chunks_mut(size).map(|shards| (index, shards)));
        }
        let totals = self.backend.map(jobs, |(index, shards)| {
            self.train(shards, &batches[index], &steps, |it, outputs| loss_fn(index, it, outputs))
        });
        let count = (minibatches * networks) as f64;
        let mut means = Vec::new();
        for totals in totals {
            let totals = totals?;
            means.resize(totals.len(), 0.0);
            means.iter_mut().zip(totals).for_each(|(mean, sum)| *mean += f64::from(sum) / count);
        }
        Ok(means)
    }

    /// Returns the sums of the metrics over the last epoch's minibatches and the shards' networks.
    fn train(
        &self,
        shards: &mut [Shard<B>],
        batch: &impl Batch<B>,
        steps: &[AdamStep],
        loss_fn: impl Fn(&Minibatch<'_, B>, Var<'static, B>) -> Loss<B> + Sync,
    ) -> Result<Vec<f32>, Halt> {
        let members = shards[0].members.start..shards[shards.len() - 1].members.end;
        let mut steps = steps.iter().copied();
        let mut totals: Option<Array<B>> = None;
        for epoch in 0..self.shuffle.passes.epochs {
            // The host prepares one epoch at a time, while a GPU is still computing the last.
            let Epoch { indices, weights, minibatches } =
                self.partition(epoch, &batch.rows().networks[members.clone()]);
            let wants_metrics = epoch + 1 == self.shuffle.passes.epochs;
            for (whole, step) in minibatches.into_iter().zip(&mut steps) {
                if self.stop.is_overdue() {
                    return Err(Halt::Stopped);
                }
                let within = |rows: Range<usize>| whole.start + rows.start..whole.start + rows.end;
                let inputs_of = |rows| batch.inputs().gather(&indices, within(rows));
                let gradient_of = |rows, outputs| {
                    let part = within(rows);
                    let weights = weights.rows(part.clone());
                    let minibatch = Minibatch { indices: &indices, part, weights, wants_metrics };
                    gradient(outputs, &minibatch.weights, |outputs| {
                        let Loss { losses, metrics } = loss_fn(&minibatch, outputs);
                        (losses, metrics)
                    })
                };
                let metrics = descend(shards, whole.len(), inputs_of, gradient_of, step);
                let terms = totals.into_iter().chain(metrics.into_iter().flatten());
                totals = terms.reduce(|sum, term| sum + &term);
            }
        }
        Ok(totals.map(|totals| totals.download()).unwrap_or_default())
    }

    fn partition(&self, epoch: usize, networks: &[NetworkRows]) -> Epoch<B> {
        let unpadded = networks.iter().map(|network| network.rows.len()).sum();
        let mut indices = Vec::with_capacity(unpadded);
        let mut weights = Vec::with_capacity(unpadded);
        let mut minibatches = Vec::new();
        for slots in self.shuffle.minibatches(epoch) {
            let count = |it: &NetworkRows| slots.iter().map(|&slot| it.in_slot(slot).len()).sum();
            let block_rows = networks.iter().map(count).fold(1, usize::max);
            let start = indices.len();
            for network in networks {
                let first = indices.len();
                slots.iter().for_each(|&slot| indices.extend(network.in_slot(slot)));
                weights.resize(indices.len(), 1.0 / (indices.len() - first).max(1) as f32);
                indices.resize(first + block_rows, 0);
                weights.resize(first + block_rows, 0.0);
            }
            minibatches.push(start..indices.len());
        }
        Epoch {
            indices: self.backend.upload_indices(indices),
            weights: self.backend.upload(weights, 1),
            minibatches,
        }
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
