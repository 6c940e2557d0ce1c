//! A batch in blocks of rows, and the passes over a block of either kind of network.

use std::ops::Range;

use super::passes::{BLOCK_ROWS, GradientTarget, MlpPasses};
use super::recurrent::{BLOCK_SEQUENCES, GruPasses};
use crate::architecture::Architecture;

/// Each chunk of a batch has a gradient of its own, so this bounds memory, and useful threads.
const MAX_CHUNKS: usize = 32;

/// A batch is cut into chunks, which threads take, and a chunk into blocks. The cuts follow from its
/// size alone, so that threads change no sum.
#[derive(Clone, Copy)]
pub(super) struct Partition {
    rows: usize,
    pub block_rows: usize,
    pub chunk_rows: usize,
}

impl Partition {
    pub fn new(architecture: &Architecture, rows: usize) -> Self {
        let block_rows = if architecture.is_recurrent { BLOCK_SEQUENCES } else { BLOCK_ROWS };
        let chunks = rows.div_ceil(block_rows).clamp(1, MAX_CHUNKS);
        Self { rows, block_rows, chunk_rows: rows.div_ceil(chunks).max(1) }
    }

    pub fn chunks(self) -> usize {
        self.rows.div_ceil(self.chunk_rows)
    }

    pub fn blocks(self, chunk: usize) -> impl Iterator<Item = Range<usize>> {
        let end = self.rows.min((chunk + 1) * self.chunk_rows);
        let starts = (chunk * self.chunk_rows..end).step_by(self.block_rows);
        starts.map(move |start| start..end.min(start + self.block_rows))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Passes<'a> {
    FeedForward(MlpPasses<'a>),
    Recurrent(GruPasses<'a>),
}

impl<'a> Passes<'a> {
    /// Returns the passes over inputs that have so many columns.
    pub fn new(architecture: &'a Architecture, parameters: &'a [f32], columns: usize) -> Self {
        let mlp = MlpPasses { architecture, parameters };
        let steps = architecture.steps(columns);
        match architecture.is_recurrent {
            true => Self::Recurrent(GruPasses { mlp, steps }),
            false => Self::FeedForward(mlp),
        }
    }

    /// Counts the numbers that a forward pass keeps for each row.
    pub fn kept(self) -> usize {
        match self {
            Self::FeedForward(mlp) => mlp.hidden_units(),
            Self::Recurrent(gru) => gru.kept(),
        }
    }

    pub fn output_width(self) -> usize {
        match self {
            Self::FeedForward(mlp) => mlp.architecture.width(),
            Self::Recurrent(gru) => gru.steps * gru.mlp.architecture.width(),
        }
    }

    pub fn forward(self, inputs: &[f32], hidden: &mut [f32], outputs: &mut [f32]) {
        match self {
            Self::FeedForward(mlp) => mlp.forward(inputs, hidden, outputs),
            Self::Recurrent(gru) => gru.forward(inputs, hidden, outputs),
        }
    }

    pub fn backward(
        self,
        inputs: &[f32],
        hidden: &[f32],
        grad_output: &[f32],
        wanted: GradientTarget<'_>,
    ) {
        match self {
            Self::FeedForward(mlp) => mlp.backward(inputs, hidden, grad_output, wanted),
            Self::Recurrent(gru) => gru.backward(hidden, grad_output, wanted),
        }
    }
}
