//! Sequences of unequal length as the inputs of a stack of recurrent networks.

use brink_nn::{Array, Backend, Ensemble, Var};

/// What one network sees in turn. A step is whatever names a row of inputs.
pub(crate) struct Sequence<T> {
    pub network: usize,
    pub steps: Vec<T>,
}

/// Sequences that are padded at their ends to one length, in equal blocks for the networks. A step's
/// outputs depend on no later step, so padding needs no mask.
pub(crate) struct PackedSequences<T> {
    /// This has a row for each step of each padded sequence, with `None` for padding.
    pub rows: Vec<Option<T>>,
    length: usize,
    /// This has the position of each sequence that was given, among the padded ones.
    positions: Vec<usize>,
}

impl<T: Copy> PackedSequences<T> {
    pub fn new(networks: usize, sequences: &[Sequence<T>]) -> Self {
        let mut counts = vec![0; networks];
        let mut positions = Vec::with_capacity(sequences.len());
        for sequence in sequences {
            positions.push(counts[sequence.network]);
            counts[sequence.network] += 1;
        }
        let block_size = counts.into_iter().fold(1, usize::max);
        let length = sequences.iter().map(|sequence| sequence.steps.len()).fold(1, usize::max);
        let mut rows = vec![None; networks * block_size * length];
        for (sequence, position) in sequences.iter().zip(&mut positions) {
            *position += sequence.network * block_size;
            let own_rows = rows[*position * length..].iter_mut();
            own_rows.zip(&sequence.steps).for_each(|(row, &step)| *row = Some(step));
        }
        Self { rows, length, positions }
    }

    /// Returns the row of a step of one of the sequences that were given.
    pub fn row(&self, sequence: usize, step: usize) -> u32 {
        (self.positions[sequence] * self.length + step) as u32
    }

    /// Takes the inputs of its `rows`, and returns those of networks that start from a blank state.
    pub fn inputs<B: Backend>(
        &self,
        backend: &B,
        networks: &Ensemble<B>,
        rows: Array<B>,
    ) -> Array<B> {
        let state_size = networks.architecture().state_size();
        let states = backend.upload(vec![0.0; self.padded_count() * state_size], state_size);
        sequence_inputs(&states, rows)
    }

    /// Takes the inputs of its `rows`, and returns the networks' state after each.
    pub fn states<B: Backend>(
        &self,
        backend: &B,
        networks: &Ensemble<B>,
        rows: Array<B>,
    ) -> Array<B> {
        let states = networks.states(&self.inputs(backend, networks, rows));
        states.reshape(networks.architecture().state_size())
    }

    /// Takes [`Self::states`], and returns the last of each padded sequence, or zeros if it is empty.
    pub fn final_states<B: Backend>(&self, backend: &B, states: Array<B>) -> Array<B> {
        let last_row = |(position, rows): (usize, &[Option<T>])| {
            Some((position * self.length + rows.iter().rposition(Option::is_some)?) as u32)
        };
        let last_rows: Vec<_> = self.rows.chunks(self.length).enumerate().map(last_row).collect();
        Var::from(states).gather_distinct(backend, &last_rows).into_value()
    }

    fn padded_count(&self) -> usize {
        self.rows.len() / self.length
    }
}

/// Joins each sequence's initial state with the inputs of its steps, which are consecutive `rows`.
pub(crate) fn sequence_inputs<B: Backend>(initial_states: &Array<B>, rows: Array<B>) -> Array<B> {
    let columns = rows.row_count() / initial_states.row_count() * rows.column_count();
    Array::concat([initial_states, &rows.reshape(columns)])
}
