//! Epochs of minibatch gradient descent, for any loss.

use std::ops::Range;

use brink_common::random::Rng;
use brink_common::{Halt, Stop};
use brink_nn::{Adam, Array, Backend, Ensemble, Group, Network};
use brink_rl::method::PpoKeys;

/// An update's slots, shuffled once for each epoch and cut into minibatches.
pub(super) struct Plan {
    orders: Vec<u32>,
    slots: usize,
    per_epoch: usize,
}

impl Plan {
    pub fn new(keys: &PpoKeys, slots: usize, rng: &mut Rng) -> Self {
        let mut orders: Vec<u32> = (0..keys.epochs).flat_map(|_| 0..slots as u32).collect();
        orders.chunks_mut(slots).for_each(|order| rng.shuffle(order));
        Self { orders, slots, per_epoch: keys.minibatches.min(slots) }
    }

    pub fn epochs(&self) -> usize {
        self.orders.len() / self.slots
    }

    pub fn minibatches(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.epochs()).flat_map(|epoch| self.minibatches_of(epoch))
    }

    fn minibatches_of(&self, epoch: usize) -> impl Iterator<Item = &[u32]> {
        let order = &self.orders[epoch * self.slots..][..self.slots];
        let edge = |part: usize| part * self.slots / self.per_epoch;
        (0..self.per_epoch).map(move |part| &order[edge(part)..edge(part + 1)])
    }
}

/// Which rows of a batch each network trains on in each slot.
pub(super) struct RowsBySlot {
    /// For each network: its rows in order of slot, and where each slot's rows end.
    networks: Vec<(Vec<u32>, Vec<usize>)>,
}

impl RowsBySlot {
    pub fn new(networks: usize) -> Self {
        Self { networks: vec![(Vec::new(), vec![0]); networks] }
    }

    pub fn add(&mut self, network: usize, row: usize) {
        self.networks[network].0.push(row as u32);
    }

    pub fn end_slot(&mut self) {
        self.networks.iter_mut().for_each(|(rows, ends)| ends.push(rows.len()));
    }

    fn count(&self, network: usize) -> usize {
        self.networks[network].0.len()
    }

    fn of(&self, network: usize, slot: u32) -> &[u32] {
        let (rows, ends) = &self.networks[network];
        &rows[ends[slot as usize]..ends[slot as usize + 1]]
    }
}

/// Rows of a batch, dealt in equal blocks to a group's networks.
pub(super) struct Minibatch<'a, B: Backend> {
    pub indices: &'a B::Indices,
    pub part: Range<usize>,
    /// `[rows, 1]`: each row's share of its network's mean; 0 for the padding of a short block.
    pub shares: Array<B>,
}

impl<B: Backend> Minibatch<'_, B> {
    pub fn of(&self, table: &Array<B>) -> Array<B> {
        table.gather(self.indices, self.part.clone())
    }
}

pub(super) trait Loss<B: Backend>: Sync {
    fn inputs(&self) -> &Array<B>;

    /// The loss's gradient by the networks' outputs and, if asked for, columns of figures to log.
    fn gradient(
        &self,
        minibatch: &Minibatch<'_, B>,
        outputs: Array<B>,
        with_figures: bool,
    ) -> (Array<B>, Option<Vec<Array<B>>>);
}

pub(super) struct Descent<'a, B> {
    pub backend: &'a B,
    pub plan: &'a Plan,
    pub adam: Adam,
    pub steps_before: u64,
    pub stop: &'a Stop,
}

impl<B: Backend> Descent<'_, B> {
    /// Returns the loss's figures, as means over the last epoch and the networks.
    pub fn run(
        &self,
        ensemble: &mut Ensemble<B>,
        rows: &RowsBySlot,
        loss: &impl Loss<B>,
    ) -> Result<Vec<f64>, Halt> {
        let count = (self.plan.per_epoch * ensemble.networks()) as f64;
        let groups = ensemble.groups.iter_mut().collect();
        let mut means = Vec::new();
        for totals in self.backend.map(groups, |group| self.descend(group, rows, loss)) {
            let totals = totals?;
            means.resize(totals.len(), 0.0);
            means
                .iter_mut()
                .zip(totals)
                .for_each(|(mean, total)| *mean += f64::from(total) / count);
        }
        Ok(means)
    }

    fn descend(
        &self,
        group: &mut Group<B>,
        rows: &RowsBySlot,
        loss: &impl Loss<B>,
    ) -> Result<Vec<f32>, Halt> {
        let mut step = self.steps_before;
        let mut totals: Option<Array<B>> = None;
        for epoch in 0..self.plan.epochs() {
            // One epoch at a time, so that the host prepares the next while a GPU computes this one.
            let Epoch { indices, shares, minibatches } = self.deal(epoch, &group.members, rows);
            let is_last_epoch = epoch + 1 == self.plan.epochs();
            for part in minibatches {
                if self.stop.is_overdue() {
                    return Err(Halt::Stopped);
                }
                let within = |rows: Range<usize>| part.start + rows.start..part.start + rows.end;
                let judge = |rows, outputs| {
                    let part = within(rows);
                    let minibatch =
                        Minibatch { indices: &indices, shares: shares.rows(part.clone()), part };
                    let (by_outputs, figures) = loss.gradient(&minibatch, outputs, is_last_epoch);
                    let sum = |figure: Array<B>| (figure * &minibatch.shares).sum();
                    let sums = figures.map(|figures| Vec::from_iter(figures.into_iter().map(sum)));
                    (by_outputs, sums.map(|sums| Array::side_by_side(&sums)))
                };
                let inputs_of = |rows| loss.inputs().gather(&indices, within(rows));
                let sums = group.network.differentiate(part.len(), inputs_of, judge);
                step += 1;
                group.network.step(self.adam.step(step));
                totals = totals
                    .into_iter()
                    .chain(sums.into_iter().flatten())
                    .reduce(|all, more| more + &all);
            }
        }
        Ok(totals.map(|totals| totals.download()).unwrap_or_default())
    }

    fn deal(&self, epoch: usize, networks: &Range<usize>, rows: &RowsBySlot) -> Epoch<B> {
        let unpadded = networks.clone().map(|network| rows.count(network)).sum();
        let mut indices = Vec::with_capacity(unpadded);
        let mut shares = Vec::with_capacity(unpadded);
        let mut minibatches = Vec::new();
        for slots in self.plan.minibatches_of(epoch) {
            let count =
                |network| slots.iter().map(|&slot| rows.of(network, slot).len()).sum::<usize>();
            let (start, block) = (indices.len(), networks.clone().map(count).fold(1, usize::max));
            for network in networks.clone() {
                let first = indices.len();
                slots.iter().for_each(|&slot| indices.extend(rows.of(network, slot)));
                shares.resize(indices.len(), 1.0 / (indices.len() - first).max(1) as f32);
                indices.resize(first + block, 0);
                shares.resize(first + block, 0.0);
            }
            minibatches.push(start..indices.len());
        }
        Epoch {
            indices: self.backend.upload_indices(indices),
            shares: self.backend.upload(shares, 1),
            minibatches,
        }
    }
}

/// The row indices and shares of an epoch's minibatches, one after another.
struct Epoch<B: Backend> {
    indices: B::Indices,
    shares: Array<B>,
    /// Where each minibatch lies in those.
    minibatches: Vec<Range<usize>>,
}
