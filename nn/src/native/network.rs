//! One network in training, its batch spread over threads.

use std::ops::Range;

use rayon::prelude::*;

use super::matrix::Matrix;
use super::passes::{BLOCK_ROWS, Passes, Wanted, predict};
use super::product::Write;
use super::{Native, vector};
use crate::adam::AdamStep;
use crate::architecture::Architecture;
use crate::array::Array;
use crate::backend::{Network, Part};
use crate::buffer::Buffer;
use crate::ensemble::Snapshot;
use crate::weights::Weights;

/// Each piece of a batch has a gradient of its own, so this bounds memory, and useful threads.
const MOST_PIECES: usize = 32;

pub struct Dense {
    architecture: Architecture,
    parameters: Buffer,
    moments: [Buffer; 2],
    /// One for each piece of the last batch; the first ends up holding their sum.
    gradients: Vec<Buffer>,
    inputs: Matrix,
    /// Activations of the last batch. Only grows, since batches vary a little in size.
    hidden: Buffer,
}

/// Rows in each piece of a batch: a function of its size alone, so that threads change no sum.
fn piece_rows(rows: usize) -> usize {
    rows.div_ceil(rows.div_ceil(BLOCK_ROWS).clamp(1, MOST_PIECES)).max(1)
}

fn blocks(rows: usize, piece: usize) -> impl Iterator<Item = Range<usize>> {
    let end = rows.min((piece + 1) * piece_rows(rows));
    (piece * piece_rows(rows)..end)
        .step_by(BLOCK_ROWS)
        .map(move |start| start..end.min(start + BLOCK_ROWS))
}

impl Dense {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        let architecture = snapshot.weights.architecture.clone();
        let only = |mut weights: Weights| weights.networks.remove(0);
        Self {
            parameters: only(snapshot.weights),
            moments: [only(snapshot.first_moment), only(snapshot.second_moment)],
            gradients: vec![Buffer::filled(architecture.parameters(), 0.0)],
            inputs: Matrix::scratch(0, architecture.inputs),
            hidden: Buffer::scratch(0),
            architecture,
        }
    }

    fn passes(&self) -> Passes<'_> {
        Passes { architecture: &self.architecture, parameters: &self.parameters }
    }

    /// A block of the last batch: its inputs, activations, and the gradient by its outputs.
    fn kept<'a>(&'a self, block: Range<usize>, by_outputs: &'a Matrix) -> [&'a [f32]; 3] {
        let (rows, units) = (self.inputs.row_count(), self.passes().hidden_units());
        assert_eq!((by_outputs.row_count(), by_outputs.columns), (rows, self.architecture.width()));
        let hidden = &self.hidden[block.start * units..block.end * units];
        [self.inputs.rows(block.clone()), hidden, by_outputs.rows(block)]
    }

    /// Sets the gradient to the sum of what `add` writes for each block of a batch.
    fn sum_gradients<T: Send>(
        &mut self,
        rows: usize,
        add: impl Fn(&Self, Range<usize>, Wanted<'_>) -> T + Sync,
    ) -> Vec<T> {
        assert!(rows > 0, "a gradient needs at least one row");
        let mut gradients = std::mem::take(&mut self.gradients);
        gradients.resize_with(rows.div_ceil(piece_rows(rows)), || {
            Buffer::scratch(self.parameters.len())
        });
        let of_piece = |(piece, gradient): (usize, &mut Buffer)| {
            let writes = std::iter::once(Write::Set).chain(std::iter::repeat(Write::Add));
            let add = |(block, write)| add(self, block, Wanted::Parameters(gradient, write));
            blocks(rows, piece).zip(writes).map(add).collect::<Vec<_>>()
        };
        let findings = match &mut gradients[..] {
            [only] => of_piece((0, only)),
            // One job a piece, so that a thread that ends early can take any that is left.
            all => all.par_iter_mut().with_max_len(1).enumerate().flat_map_iter(of_piece).collect(),
        };
        let (total, others) = gradients.split_at_mut(1);
        others.iter().for_each(|other| vector::add_scaled(&mut total[0], 1.0, other));
        self.gradients = gradients;
        findings
    }
}

impl Network<Native> for Dense {
    fn predict(&self, Array(inputs): &Array<Native>) -> Array<Native> {
        assert_eq!(inputs.columns, self.architecture.inputs);
        let size = piece_rows(inputs.row_count());
        let mut outputs = Matrix::scratch(inputs.row_count(), self.architecture.width());
        inputs.pieces(size).zip(outputs.pieces_mut(size)).for_each(|(inputs, outputs)| {
            predict(&self.architecture, &self.parameters, inputs, outputs);
        });
        Array(outputs)
    }

    fn forward(&mut self, Array(inputs): Array<Native>) -> Array<Native> {
        assert_eq!(inputs.columns, self.architecture.inputs);
        let passes = Passes { architecture: &self.architecture, parameters: &self.parameters };
        let (rows, units) = (inputs.row_count(), passes.hidden_units());
        if self.hidden.len() < rows * units {
            self.hidden = Buffer::scratch((rows + rows / 8) * units);
        }
        let (size, width) = (piece_rows(rows), self.architecture.width());
        let mut outputs = Matrix::scratch(rows, width);
        let hidden = self.hidden[..rows * units].par_chunks_mut(size * units);
        (inputs.pieces(size), hidden, outputs.pieces_mut(size)).into_par_iter().for_each(
            |(inputs, hidden, outputs)| {
                let inputs = inputs.chunks(BLOCK_ROWS * passes.architecture.inputs);
                let blocks = inputs.zip(hidden.chunks_mut(BLOCK_ROWS * units));
                for ((inputs, hidden), outputs) in
                    blocks.zip(outputs.chunks_mut(BLOCK_ROWS * width))
                {
                    passes.forward(inputs, hidden, outputs);
                }
            },
        );
        self.inputs = inputs;
        Array(outputs)
    }

    fn backward(&mut self, Array(by_outputs): &Array<Native>) {
        self.sum_gradients(self.inputs.row_count(), |dense, block, wanted| {
            let [inputs, hidden, by_outputs] = dense.kept(block, by_outputs);
            dense.passes().backward(inputs, hidden, by_outputs, wanted);
        });
    }

    /// Each block goes forward and back at once, so threads meet once a step and not between.
    fn differentiate<T: Send>(
        &mut self,
        rows: usize,
        inputs_of: impl Fn(Range<usize>) -> Array<Native> + Sync,
        judge: impl Fn(Range<usize>, Array<Native>) -> (Array<Native>, T) + Sync,
    ) -> Vec<T> {
        self.sum_gradients(rows, |dense, block, wanted| {
            let (passes, Array(inputs)) = (dense.passes(), inputs_of(block.clone()));
            let mut hidden = Buffer::scratch(block.len() * passes.hidden_units());
            let mut outputs = Matrix::scratch(block.len(), dense.architecture.width());
            passes.forward(&inputs.values, &mut hidden, &mut outputs.values);
            let (Array(by_outputs), finding) = judge(block, Array(outputs));
            passes.backward(&inputs.values, &hidden, &by_outputs.values, wanted);
            finding
        })
    }

    fn input_gradient(&self, Array(by_outputs): &Array<Native>) -> Array<Native> {
        let (rows, columns) = (self.inputs.row_count(), self.inputs.columns);
        let mut by_inputs = Matrix::scratch(rows, columns);
        by_inputs.pieces_mut(piece_rows(rows)).enumerate().for_each(|(piece, by_inputs)| {
            let targets = by_inputs.chunks_mut(BLOCK_ROWS * columns);
            for (block, target) in blocks(rows, piece).zip(targets) {
                let [inputs, hidden, by_outputs] = self.kept(block, by_outputs);
                self.passes().backward(inputs, hidden, by_outputs, Wanted::Inputs(target));
            }
        });
        Array(by_inputs)
    }

    fn step(&mut self, step: AdamStep) {
        let [first, second] = &mut self.moments;
        vector::adam(step, &self.gradients[0], &mut self.parameters, [first, second]);
    }

    fn move_toward(&mut self, other: &Self, share: f32) {
        vector::move_toward(&mut self.parameters, share, &other.parameters);
    }

    fn download(&self, part: Part) -> Weights {
        let values = match part {
            Part::Parameters => &self.parameters,
            Part::Gradient => &self.gradients[0],
            Part::FirstMoment => &self.moments[0],
            Part::SecondMoment => &self.moments[1],
        };
        Weights::new(&self.architecture, vec![values.clone()])
    }
}
