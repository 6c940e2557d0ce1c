//! The order in which recurrent networks see the rows of a batch.

use brink_nn::{Array, Backend, Ensemble, Var};

use crate::packing::{PackedSequences, Sequence};

/// The rows that a network sees for one agent in one episode. An actor's has no row for a slot in
/// which the agent is idle, so its state waits there, as it does in a rollout.
#[derive(Clone)]
pub struct History {
    pub network: usize,
    pub episode: usize,
    pub steps: Vec<HistoryStep>,
}

#[derive(Clone, Copy)]
pub struct HistoryStep {
    pub slot: usize,
    /// The row of the batch.
    pub row: u32,
}

/// Whole histories as the networks' inputs.
pub(super) struct Unrolled<'a, B: Backend> {
    backend: &'a B,
    networks: &'a Ensemble<B>,
    packed: PackedSequences<u32>,
    rows: Array<B>,
}

impl<'a, B: Backend> Unrolled<'a, B> {
    /// `inputs` has the batch's rows.
    pub fn new(
        backend: &'a B,
        networks: &'a Ensemble<B>,
        inputs: &Array<B>,
        histories: &[History],
    ) -> Self {
        let sequence = |history: &History| Sequence {
            network: history.network,
            steps: history.steps.iter().map(|step| step.row).collect(),
        };
        let sequences: Vec<_> = histories.iter().map(sequence).collect();
        let packed = PackedSequences::new(networks.networks(), &sequences);
        let indices = packed.rows.iter().map(|row| row.unwrap_or(0)).collect();
        let rows = inputs.gather(&backend.upload_indices(indices), 0..packed.rows.len());
        Self { backend, networks, packed, rows }
    }

    /// Returns the outputs for each of the batch's rows, with zeros for one that is in no history.
    pub fn outputs(self, row_count: usize) -> Array<B> {
        let Self { backend, networks, packed, rows } = self;
        let outputs = networks.predict(&packed.inputs(backend, networks, rows));
        let mut sources = vec![None; row_count];
        for (row, source) in packed.rows.iter().zip(0..) {
            row.iter().for_each(|&row| sources[row as usize] = Some(source));
        }
        let outputs = Var::from(outputs.reshape(networks.architecture().width()));
        outputs.gather_distinct(backend, &sources).into_value()
    }

    /// Returns a row for each of `wanted`: the state after a history's step, or zeros for `None`.
    pub fn states(self, wanted: impl Iterator<Item = Option<(usize, usize)>>) -> Array<B> {
        let Self { backend, networks, packed, rows } = self;
        let row_of = |(history, step)| packed.row(history, step);
        let sources: Vec<_> = wanted.map(|place| place.map(row_of)).collect();
        let states = Var::from(packed.states(backend, networks, rows));
        states.gather_distinct(backend, &sources).into_value()
    }
}
