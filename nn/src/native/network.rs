//! One network in training, its batch denominator over threads.

use std::ops::Range;

use rayon::prelude::*;

use super::matrix::Matrix;
use super::passes::{BLOCK_ROWS, GradientTarget, MlpPasses, predict};
use super::product::Write;
use super::{Native, vector};
use crate::adam::AdamStep;
use crate::architecture::Architecture;
use crate::array::Array;
use crate::backend::{Network, Part};
use crate::buffer::Buffer;
use crate::ensemble::TrainingState;
use crate::weights::Weights;

/// Each chunk of a batch has a gradient of its own, so this bounds memory, and useful threads.
const MAX_CHUNKS: usize = 32;

pub struct Mlp {
    architecture: Architecture,
    parameters: Buffer,
    moments: [Buffer; 2],
    /// One for each chunk of the last batch; the first ends up holding their sum.
    gradients: Vec<Buffer>,
    inputs: Matrix,
    /// Activations of the last batch. Only grows, since batches vary a little in size.
    hidden: Buffer,
}

/// Rows in each chunk of a batch: a function of its size alone, so that threads change no sum.
fn chunk_rows(rows: usize) -> usize {
    rows.div_ceil(rows.div_ceil(BLOCK_ROWS).clamp(1, MAX_CHUNKS)).max(1)
}

fn blocks(rows: usize, chunk: usize) -> impl Iterator<Item = Range<usize>> {
    let end = rows.min((chunk + 1) * chunk_rows(rows));
    (chunk * chunk_rows(rows)..end)
        .step_by(BLOCK_ROWS)
        .map(move |start| start..end.min(start + BLOCK_ROWS))
}

impl Mlp {
    pub(super) fn new(state: TrainingState) -> Self {
        let architecture = state.weights.architecture.clone();
        let only = |mut weights: Weights| weights.networks.remove(0);
        Self {
            parameters: only(state.weights),
            moments: [only(state.first_moment), only(state.second_moment)],
            gradients: vec![Buffer::filled(architecture.parameters(), 0.0)],
            inputs: Matrix::scratch(0, architecture.inputs),
            hidden: Buffer::scratch(0),
            architecture,
        }
    }

    fn passes(&self) -> MlpPasses<'_> {
        MlpPasses { architecture: &self.architecture, parameters: &self.parameters }
    }

    /// A block of the last batch: its inputs, activations, and the gradient with respect to its outputs.
    fn kept<'a>(&'a self, block: Range<usize>, grad_output: &'a Matrix) -> [&'a [f32]; 3] {
        let rows = self.inputs.row_count();
        let units = self.passes().hidden_units();
        assert_eq!(
            (grad_output.row_count(), grad_output.columns),
            (rows, self.architecture.width())
        );
        let hidden = &self.hidden[block.start * units..block.end * units];
        [self.inputs.rows(block.clone()), hidden, grad_output.rows(block)]
    }

    /// Sets the gradient to the sum of what `add` writes for each block of a batch.
    fn sum_gradients<T: Send>(
        &mut self,
        rows: usize,
        add: impl Fn(&Self, Range<usize>, GradientTarget<'_>) -> T + Sync,
    ) -> Vec<T> {
        assert!(rows > 0, "a gradient needs at least one row");
        let mut gradients = std::mem::take(&mut self.gradients);
        gradients.resize_with(rows.div_ceil(chunk_rows(rows)), || {
            Buffer::scratch(self.parameters.len())
        });
        let chunk_gradient = |(chunk, gradient): (usize, &mut Buffer)| {
            let writes = std::iter::once(Write::Set).chain(std::iter::repeat(Write::Add));
            let add =
                |(block, write)| add(self, block, GradientTarget::Parameters(gradient, write));
            blocks(rows, chunk).zip(writes).map(add).collect::<Vec<_>>()
        };
        let metrics = match &mut gradients[..] {
            [only] => chunk_gradient((0, only)),
            // One job a chunk, so that a thread that ends early can take any that is left.
            all => all
                .par_iter_mut()
                .with_max_len(1)
                .enumerate()
                .flat_map_iter(chunk_gradient)
                .collect(),
        };
        let (total, others) = gradients.split_at_mut(1);
        others.iter().for_each(|other| vector::add_scaled(&mut total[0], 1.0, other));
        self.gradients = gradients;
        metrics
    }
}

impl Network<Native> for Mlp {
    fn predict(&self, Array(inputs): &Array<Native>) -> Array<Native> {
        assert_eq!(inputs.columns, self.architecture.inputs);
        let size = chunk_rows(inputs.row_count());
        let mut outputs = Matrix::scratch(inputs.row_count(), self.architecture.width());
        inputs.chunks(size).zip(outputs.chunks_mut(size)).for_each(|(inputs, outputs)| {
            predict(&self.architecture, &self.parameters, inputs, outputs);
        });
        Array(outputs)
    }

    fn forward(&mut self, Array(inputs): Array<Native>) -> Array<Native> {
        assert_eq!(inputs.columns, self.architecture.inputs);
        let passes = MlpPasses { architecture: &self.architecture, parameters: &self.parameters };
        let rows = inputs.row_count();
        let units = passes.hidden_units();
        if self.hidden.len() < rows * units {
            self.hidden = Buffer::scratch((rows + rows / 8) * units);
        }
        let size = chunk_rows(rows);
        let width = self.architecture.width();
        let mut outputs = Matrix::scratch(rows, width);
        let hidden = self.hidden[..rows * units].par_chunks_mut(size * units);
        (inputs.chunks(size), hidden, outputs.chunks_mut(size)).into_par_iter().for_each(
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

    fn backward(&mut self, Array(grad_output): &Array<Native>) {
        self.sum_gradients(self.inputs.row_count(), |mlp, block, wanted| {
            let [inputs, hidden, grad_output] = mlp.kept(block, grad_output);
            mlp.passes().backward(inputs, hidden, grad_output, wanted);
        });
    }

    /// Each block goes forward and back at once, so threads meet once a step and not between.
    fn differentiate<T: Send>(
        &mut self,
        rows: usize,
        inputs_of: impl Fn(Range<usize>) -> Array<Native> + Sync,
        loss_fn: impl Fn(Range<usize>, Array<Native>) -> (Array<Native>, T) + Sync,
    ) -> Vec<T> {
        self.sum_gradients(rows, |mlp, block, wanted| {
            let passes = mlp.passes();
            let Array(inputs) = inputs_of(block.clone());
            let mut hidden = Buffer::scratch(block.len() * passes.hidden_units());
            let mut outputs = Matrix::scratch(block.len(), mlp.architecture.width());
            passes.forward(&inputs.values, &mut hidden, &mut outputs.values);
            let (Array(grad_output), metrics) = loss_fn(block, Array(outputs));
            passes.backward(&inputs.values, &hidden, &grad_output.values, wanted);
            metrics
        })
    }

    fn input_gradient(&self, Array(grad_output): &Array<Native>) -> Array<Native> {
        let rows = self.inputs.row_count();
        let columns = self.inputs.columns;
        let mut grad_input = Matrix::scratch(rows, columns);
        grad_input.chunks_mut(chunk_rows(rows)).enumerate().for_each(|(chunk, grad_input)| {
            let targets = grad_input.chunks_mut(BLOCK_ROWS * columns);
            for (block, target) in blocks(rows, chunk).zip(targets) {
                let [inputs, hidden, grad_output] = self.kept(block, grad_output);
                self.passes().backward(inputs, hidden, grad_output, GradientTarget::Inputs(target));
            }
        });
        Array(grad_input)
    }

    fn step(&mut self, step: AdamStep) {
        let [first, second] = &mut self.moments;
        vector::adam(step, &self.gradients[0], &mut self.parameters, [first, second]);
    }

    fn polyak_update(&mut self, other: &Self, tau: f32) {
        vector::polyak_update(&mut self.parameters, tau, &other.parameters);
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
