//! Which rows of a batch each network trains on, and how they are laid out in minibatches.
//!
//! Minibatches are made of windows, which are runs of consecutive slots of an episode. Without
//! memory a window is one slot.

use std::borrow::Cow;
use std::ops::Range;

use brink_nn::{Array, Backend, Ensemble};

use super::histories::Unrolled;
use super::{History, HistoryStep};
use crate::Update;
use crate::packing::sequence_inputs;

/// This stands for a row that fills up a short sequence.
const PADDING: u32 = u32::MAX;

/// The rows that one stack of networks trains on.
pub trait Batch<B: Backend>: Sync {
    fn inputs(&self) -> &Array<B>;

    fn rows(&self) -> &RowsBySlot;

    /// Lists the same rows in the order in which recurrent networks see them.
    fn histories(&self) -> Vec<History>;
}

/// Says which rows of a batch each network trains on in each slot of an update.
#[derive(Clone)]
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

/// A batch's rows by window, for the stack that trains on them.
pub(crate) struct TrainingRows<'a, B: Backend> {
    backend: &'a B,
    inputs: &'a Array<B>,
    by_window: Cow<'a, RowsBySlot>,
    /// A window's rows are sequences of this length, which is 1 without memory.
    pub(super) length: usize,
    initial_states: Option<InitialStates<B>>,
}

/// The states in which sequences begin. They are computed once, before the update's first step.
struct InitialStates<B: Backend> {
    /// The first is the blank state of an episode's start.
    states: Array<B>,
    /// For each row of the batch that begins a sequence, this has the index of its state.
    indices: Vec<u32>,
}

/// The rows of some minibatches, one after another. Each has equal blocks for the networks.
pub(super) struct Partition<B: Backend> {
    pub indices: B::Indices,
    /// `[rows, 1]`: each row's weight in its network's mean, or 0 where it pads.
    pub weights: Array<B>,
    /// These count sequences, not rows.
    pub minibatches: Vec<Range<usize>>,
    state_indices: Option<B::Indices>,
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
    fn in_window(&self, window: u32) -> &[u32] {
        &self.rows[self.bounds[window as usize]..self.bounds[window as usize + 1]]
    }
}

/// Returns the number of each episode's first window, and last the number of all windows.
pub(super) fn first_windows<B: Backend>(update: &Update<'_, B>) -> Vec<usize> {
    let window_slots = update.learning.memory.window_slots();
    let mut firsts = vec![0];
    for (episode, trajectory) in update.trajectories.iter().enumerate() {
        firsts.push(firsts[episode] + trajectory.slots.div_ceil(window_slots));
    }
    firsts
}

impl<'a, B: Backend> TrainingRows<'a, B> {
    pub fn new(update: &Update<'a, B>, stack: &Ensemble<B>, batch: &'a impl Batch<B>) -> Self {
        let backend = update.backend;
        let inputs = batch.inputs();
        if !stack.architecture().is_recurrent {
            let by_window = Cow::Borrowed(batch.rows());
            return Self { backend, inputs, by_window, length: 1, initial_states: None };
        }

        let window_slots = update.learning.memory.window_slots();
        let first_windows = first_windows(update);
        let histories = batch.histories();
        let mut windows = vec![Vec::new(); first_windows[update.trajectories.len()]];
        let mut preceding_steps = vec![None];
        let mut indices = vec![0; inputs.row_count()];
        for (index, History { network, episode, steps }) in histories.iter().enumerate() {
            let window_of = |step: &HistoryStep| first_windows[*episode] + step.slot / window_slots;
            let mut done = 0;
            for sequence in steps.chunk_by(|a, b| window_of(a) == window_of(b)) {
                windows[window_of(&sequence[0])].push((*network, sequence));
                if done > 0 {
                    indices[sequence[0].row as usize] = preceding_steps.len() as u32;
                    preceding_steps.push(Some((index, done - 1)));
                }
                done += sequence.len();
            }
        }
        let state_size = stack.architecture().state_size();
        let states = match preceding_steps.len() {
            1 => backend.upload(vec![0.0; state_size], state_size),
            _ => Unrolled::new(backend, stack, inputs, &histories)
                .states(preceding_steps.into_iter()),
        };

        let length = windows.iter().flatten().map(|(_, steps)| steps.len()).fold(1, usize::max);
        let mut by_window = RowsBySlot::new(stack.networks());
        for window in windows {
            for (network, steps) in window {
                let rows = steps.iter().map(|step| step.row).chain(std::iter::repeat(PADDING));
                by_window.networks[network].rows.extend(rows.take(length));
            }
            by_window.end_slot();
        }
        let initial_states = Some(InitialStates { states, indices });
        Self { backend, inputs, by_window: Cow::Owned(by_window), length, initial_states }
    }

    /// Counts the rows of all networks.
    pub(super) fn count(&self) -> usize {
        self.by_window.networks.iter().map(|network| network.rows.len()).sum()
    }

    /// Lists one network's rows in the order of a minibatch of all windows, with `None` for padding.
    pub(super) fn of_network(&self, network: usize) -> impl Iterator<Item = Option<usize>> {
        let rows = self.by_window.networks[network].rows.iter();
        rows.map(|&row| (row != PADDING).then_some(row as usize))
    }

    /// Lays out the rows that some networks have in minibatches, each given by its windows.
    pub(super) fn partition<'w>(
        &self,
        members: Range<usize>,
        minibatch_windows: impl Iterator<Item = &'w [u32]>,
    ) -> Partition<B> {
        let networks = &self.by_window.networks[members];
        let unpadded = networks.iter().map(|network| network.rows.len()).sum();
        let mut indices = Vec::with_capacity(unpadded);
        let mut weights = Vec::with_capacity(unpadded);
        let mut minibatches = Vec::new();
        for windows in minibatch_windows {
            let count = |it: &NetworkRows| windows.iter().map(|&at| it.in_window(at).len()).sum();
            let block_rows = networks.iter().map(count).fold(self.length, usize::max);
            let start = indices.len();
            for network in networks {
                let first = indices.len();
                windows.iter().for_each(|&window| indices.extend(network.in_window(window)));
                indices.resize(first + block_rows, PADDING);
                let block = &indices[first..];
                let weight = 1.0 / block.iter().filter(|&&row| row != PADDING).count() as f32;
                weights.extend(block.iter().map(|&row| if row == PADDING { 0.0 } else { weight }));
            }
            minibatches.push(start / self.length..indices.len() / self.length);
        }
        indices.iter_mut().for_each(|row| *row = if *row == PADDING { 0 } else { *row });
        let state_indices = self.initial_states.as_ref().map(|initial| {
            let first_rows = indices.iter().step_by(self.length);
            self.backend
                .upload_indices(first_rows.map(|&it| initial.indices[it as usize]).collect())
        });
        Partition {
            indices: self.backend.upload_indices(indices),
            weights: self.backend.upload(weights, 1),
            minibatches,
            state_indices,
        }
    }

    pub(super) fn rows_of(&self, sequences: Range<usize>) -> Range<usize> {
        sequences.start * self.length..sequences.end * self.length
    }

    /// Returns the networks' inputs for some of a partition's sequences.
    pub(super) fn inputs(&self, partition: &Partition<B>, sequences: Range<usize>) -> Array<B> {
        let rows = self.inputs.gather(&partition.indices, self.rows_of(sequences.clone()));
        match self.initial_states.as_ref().zip(partition.state_indices.as_ref()) {
            Some((initial, indices)) => {
                sequence_inputs(&initial.states.gather(indices, sequences), rows)
            }
            None => rows,
        }
    }
}
