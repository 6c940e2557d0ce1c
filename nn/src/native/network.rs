//! One network in training, with its batch spread over threads.

use std::ops::Range;

use rayon::prelude::*;

use super::blocks::{Partition, Passes};
use super::matrix::Matrix;
use super::passes::{GradientTarget, MlpPasses};
use super::product::Write;
use super::recurrent::GruPasses;
use super::{Native, vector};
use crate::adam::AdamStep;
use crate::architecture::Architecture;
use crate::array::Array;
use crate::backend::{Network, Part};
use crate::buffer::Buffer;
use crate::ensemble::TrainingState;
use crate::weights::Weights;

pub struct NativeNetwork {
    architecture: Architecture,
    parameters: Buffer,
    moments: [Buffer; 2],
    /// One for each chunk of the last batch; the first ends up holding their sum.
    gradients: Vec<Buffer>,
    inputs: Matrix,
    /// Activations of the last batch. Only grows, since batches vary a little in size.
    hidden: Buffer,
}

impl NativeNetwork {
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

    fn passes(&self, inputs: &Matrix) -> Passes<'_> {
        Passes::new(&self.architecture, &self.parameters, inputs.columns)
    }

    /// Runs the backward pass over a block of the last batch.
    fn backward_block(
        &self,
        block: Range<usize>,
        grad_output: &Matrix,
        wanted: GradientTarget<'_>,
    ) {
        let passes = self.passes(&self.inputs);
        assert_eq!(grad_output.row_count(), self.inputs.row_count());
        assert_eq!(grad_output.columns, passes.output_width());
        let hidden = &self.hidden[block.start * passes.kept()..block.end * passes.kept()];
        passes.backward(self.inputs.rows(block.clone()), hidden, grad_output.rows(block), wanted);
    }

    /// Returns a matrix of so many columns. `write` fills each block of it, and is given the block's
    /// inputs and room for its activations.
    fn map_blocks(
        &self,
        inputs: &Matrix,
        columns: usize,
        write: impl Fn(&[f32], &mut [f32], &mut [f32]) + Sync,
    ) -> Matrix {
        let Partition { block_rows, chunk_rows, .. } =
            Partition::new(&self.architecture, inputs.row_count());
        let kept = self.passes(inputs).kept();
        let mut results = Matrix::scratch(inputs.row_count(), columns);
        inputs.chunks(chunk_rows).zip(results.chunks_mut(chunk_rows)).for_each(
            |(chunk, results)| {
                let blocks = chunk.chunks(block_rows * inputs.columns);
                for (block, results) in blocks.zip(results.chunks_mut(block_rows * columns)) {
                    write(
                        block,
                        &mut Buffer::scratch(block.len() / inputs.columns * kept),
                        results,
                    );
                }
            },
        );
        results
    }

    /// Sets the gradient to the sum of what `add` writes for each block of a batch.
    fn sum_gradients<T: Send>(
        &mut self,
        rows: usize,
        add: impl Fn(&Self, Range<usize>, GradientTarget<'_>) -> T + Sync,
    ) -> Vec<T> {
        assert!(rows > 0, "a gradient needs at least one row");
        let mut gradients = std::mem::take(&mut self.gradients);
        let partition = Partition::new(&self.architecture, rows);
        gradients.resize_with(partition.chunks(), || Buffer::scratch(self.parameters.len()));
        let chunk_gradient = |(chunk, gradient): (usize, &mut Buffer)| {
            let writes = std::iter::once(Write::Set).chain(std::iter::repeat(Write::Add));
            let add =
                |(block, write)| add(self, block, GradientTarget::Parameters(gradient, write));
            partition.blocks(chunk).zip(writes).map(add).collect::<Vec<_>>()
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

impl Network<Native> for NativeNetwork {
    fn predict(&self, Array(inputs): &Array<Native>) -> Array<Native> {
        let passes = self.passes(inputs);
        Array(self.map_blocks(inputs, passes.output_width(), |inputs, hidden, outputs| {
            passes.forward(inputs, hidden, outputs);
        }))
    }

    fn states(&self, Array(inputs): &Array<Native>) -> Array<Native> {
        let Self { architecture, parameters, .. } = self;
        let steps = architecture.steps(inputs.columns);
        let passes = GruPasses { mlp: MlpPasses { architecture, parameters }, steps };
        Array(self.map_blocks(
            inputs,
            steps * architecture.state_size(),
            |inputs, hidden, states| {
                let rows = states.len() / architecture.state_size();
                passes.forward(inputs, hidden, &mut Buffer::scratch(rows * architecture.width()));
                passes.copy_states(hidden, states);
            },
        ))
    }

    fn forward(&mut self, Array(inputs): Array<Native>) -> Array<Native> {
        let columns = inputs.columns;
        let passes = Passes::new(&self.architecture, &self.parameters, columns);
        let rows = inputs.row_count();
        let kept = passes.kept();
        if self.hidden.len() < rows * kept {
            self.hidden = Buffer::scratch((rows + rows / 8) * kept);
        }
        let Partition { block_rows, chunk_rows, .. } = Partition::new(&self.architecture, rows);
        let width = passes.output_width();
        let mut outputs = Matrix::scratch(rows, width);
        let hidden = self.hidden[..rows * kept].par_chunks_mut(chunk_rows * kept);
        let chunks = (inputs.chunks(chunk_rows), hidden, outputs.chunks_mut(chunk_rows));
        chunks.into_par_iter().for_each(|(inputs, hidden, outputs)| {
            let blocks =
                inputs.chunks(block_rows * columns).zip(hidden.chunks_mut(block_rows * kept));
            for ((inputs, hidden), outputs) in blocks.zip(outputs.chunks_mut(block_rows * width)) {
                passes.forward(inputs, hidden, outputs);
            }
        });
        self.inputs = inputs;
        Array(outputs)
    }

    fn backward(&mut self, Array(grad_output): &Array<Native>) {
        self.sum_gradients(self.inputs.row_count(), |network, block, wanted| {
            network.backward_block(block, grad_output, wanted);
        });
    }

    /// Each block goes forward and back at once, so threads meet once a step and not between.
    fn differentiate<T: Send>(
        &mut self,
        rows: usize,
        inputs_of: impl Fn(Range<usize>) -> Array<Native> + Sync,
        loss_fn: impl Fn(Range<usize>, Array<Native>) -> (Array<Native>, T) + Sync,
    ) -> Vec<T> {
        self.sum_gradients(rows, |network, block, wanted| {
            let Array(inputs) = inputs_of(block.clone());
            let passes = network.passes(&inputs);
            let mut hidden = Buffer::scratch(block.len() * passes.kept());
            let mut outputs = Matrix::scratch(block.len(), passes.output_width());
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
        let partition = Partition::new(&self.architecture, rows);
        grad_input.chunks_mut(partition.chunk_rows).enumerate().for_each(|(chunk, grad_input)| {
            let targets = grad_input.chunks_mut(partition.block_rows * columns);
            for (block, target) in partition.blocks(chunk).zip(targets) {
                self.backward_block(block, grad_output, GradientTarget::Inputs(target));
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
