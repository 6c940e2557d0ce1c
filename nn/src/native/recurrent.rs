//! The forward and backward pass of one recurrent network over one block of sequences.
//!
//! With x the GRU's input, h its previous state, and a bias in each product:
//! r = σ(x·Wᵣ + h·Uᵣ), z = σ(x·W_z + h·U_z), n = tanh(x·Wₙ + r ⊙ h·Uₙ), h′ = n + z ⊙ (h − n).
//!
//! Rows are reordered by step, so that each step is one contiguous matrix. Only the products with U
//! then go step by step, and all others take the whole block at once.

use super::elementary::tanh;
use super::passes::{BLOCK_ROWS, GradientTarget, MlpPasses};
use super::product::{Operand, Write, multiply, transpose};
use super::vector::vectorised;
use crate::architecture::{Architecture, GRU_SUMS};
use crate::buffer::Buffer;

/// Sequences that go through the network together. They are the rows of each step's product.
pub(super) const BLOCK_SEQUENCES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct GruPasses<'a> {
    pub mlp: MlpPasses<'a>,
    pub steps: usize,
}

/// What a forward pass keeps. Each matrix has a row for each step and sequence, in that order.
struct Activations<T> {
    inputs: T,
    dense: T,
    /// These are r, z and n, side by side.
    gates: T,
    /// This is h·Uₙ with its bias.
    recurrent_candidates: T,
    /// The initial states come first, so this has one step more than the others.
    states: T,
}

/// Advances each row of `inputs`, a state and one step's inputs, and writes its next state.
pub fn advance(
    architecture: &Architecture,
    parameters: &[f32],
    inputs: &[f32],
    outputs: &mut [f32],
    states: &mut [f32],
) {
    let passes = GruPasses { mlp: MlpPasses { architecture, parameters }, steps: 1 };
    let inputs = inputs.chunks(BLOCK_ROWS * passes.input_width());
    let outputs = outputs.chunks_mut(BLOCK_ROWS * architecture.width());
    let states = states.chunks_mut(BLOCK_ROWS * architecture.state_size());
    for ((inputs, outputs), states) in inputs.zip(outputs).zip(states) {
        let mut hidden = Buffer::scratch(inputs.len() / passes.input_width() * passes.kept());
        passes.forward(inputs, &mut hidden, outputs);
        passes.copy_states(&hidden, states);
    }
}

impl GruPasses<'_> {
    /// Counts the numbers that a forward pass keeps for each sequence.
    pub fn kept(self) -> usize {
        let Activations { inputs, dense, gates, recurrent_candidates, states } = self.sizes();
        inputs + dense + gates + recurrent_candidates + states
    }

    pub fn forward(self, inputs: &[f32], hidden: &mut [f32], outputs: &mut [f32]) {
        let Self { mlp, steps } = self;
        let architecture = mlp.architecture;
        let units = architecture.state_size();
        let sequences = inputs.len() / self.input_width();
        let mut rest = hidden;
        let kept =
            self.sizes().map(|size| rest.split_off_mut(..sequences * size).expect("it fits"));
        for (sequence, row) in inputs.chunks_exact(self.input_width()).enumerate() {
            let (state, step_inputs) = row.split_at(units);
            kept.states[sequence * units..][..units].copy_from_slice(state);
            for (step, values) in step_inputs.chunks_exact(architecture.inputs).enumerate() {
                let start = (step * sequences + sequence) * values.len();
                kept.inputs[start..][..values.len()].copy_from_slice(values);
            }
        }

        mlp.forward_dense(kept.inputs, kept.dense);
        let input_layer = architecture.layer(architecture.dense_layers());
        let recurrent_layer = architecture.recurrent_layer();
        let below = Operand::new(mlp.top_units(kept.inputs, kept.dense), input_layer.inputs);
        multiply(kept.gates, Write::Set, below, mlp.weights(input_layer));

        let biases = [input_layer, recurrent_layer].map(|layer| &mlp.parameters[layer.biases()]);
        let step_size = sequences * units;
        let mut recurrent_sums = Buffer::scratch(GRU_SUMS * step_size);
        let gates = kept.gates.chunks_exact_mut(GRU_SUMS * step_size);
        let candidates = kept.recurrent_candidates.chunks_exact_mut(step_size);
        for (step, (gates, candidates)) in gates.zip(candidates).enumerate() {
            let (previous, next) = kept.states[step * step_size..].split_at_mut(step_size);
            let weights = mlp.weights(recurrent_layer);
            multiply(&mut recurrent_sums, Write::Set, Operand::new(previous, units), weights);
            forward_step(gates, &recurrent_sums, biases, previous, candidates, next);
        }

        let mut by_step = Buffer::scratch(outputs.len());
        mlp.forward_head(&kept.states[step_size..], &mut by_step);
        swap_axes(&by_step, [steps, sequences], outputs);
    }

    /// Writes the state after each step of each sequence, from what a forward pass has kept.
    pub fn copy_states(self, hidden: &[f32], states: &mut [f32]) {
        let sequences = hidden.len() / self.kept();
        swap_axes(&hidden[hidden.len() - states.len()..], [self.steps, sequences], states);
    }

    pub fn backward(self, hidden: &[f32], grad_output: &[f32], mut wanted: GradientTarget<'_>) {
        assert!(matches!(wanted, GradientTarget::Parameters(..)), "its inputs get no gradient");
        let Self { mlp, steps } = self;
        let architecture = mlp.architecture;
        let sequences = hidden.len() / self.kept();
        let units = architecture.state_size();
        let step_size = sequences * units;
        let mut rest = hidden;
        let kept = self.sizes().map(|size| rest.split_off(..sequences * size).expect("it fits"));
        let mut by_step = Buffer::scratch(grad_output.len());
        swap_axes(grad_output, [sequences, steps], &mut by_step);
        let mut grad_states = mlp.backward_head(&kept.states[step_size..], &by_step, &mut wanted);

        let recurrent_layer = architecture.recurrent_layer();
        let weights = transpose(&mlp.parameters[recurrent_layer.weights()], GRU_SUMS * units);
        let mut grad_sums = Buffer::scratch(kept.gates.len());
        let mut grad_initial = Buffer::filled(step_size, 0.0);
        for step in (0..steps).rev() {
            let rows = step * step_size..(step + 1) * step_size;
            let sums = GRU_SUMS * rows.start..GRU_SUMS * rows.end;
            let (earlier, grad_state) = grad_states[..rows.end].split_at_mut(rows.start);
            let grad_previous = earlier.rchunks_mut(step_size).next().unwrap_or(&mut grad_initial);
            let step_values = StepValues {
                gates: &kept.gates[sums.clone()],
                recurrent_candidates: &kept.recurrent_candidates[rows.clone()],
                previous: &kept.states[rows],
            };
            let grad_sums = &mut grad_sums[sums];
            backward_step(step_values, units, grad_state, grad_previous, grad_sums);
            if step > 0 {
                let grad_sums = Operand::new(grad_sums, GRU_SUMS * units);
                multiply(grad_previous, Write::Add, grad_sums, Operand::new(&weights, units));
            }
        }
        wanted.write_layer(recurrent_layer, &kept.states[..steps * step_size], &grad_sums);

        // The two layers' sums have the same gradient, but for the candidates'.
        let rows = grad_sums.chunks_exact_mut(GRU_SUMS * units);
        for (row, grad_candidates) in rows.zip(grad_states.chunks_exact(units)) {
            row[2 * units..].copy_from_slice(grad_candidates);
        }
        let input_layer = architecture.layer(architecture.dense_layers());
        wanted.write_layer(input_layer, mlp.top_units(kept.inputs, kept.dense), &grad_sums);
        if architecture.dense_layers() > 0 {
            let grad_units = mlp.grad_below(input_layer, &grad_sums);
            mlp.backward_dense(kept.inputs, kept.dense, grad_units, wanted);
        }
    }

    fn input_width(self) -> usize {
        self.mlp.architecture.state_size() + self.steps * self.mlp.architecture.inputs
    }

    /// Returns the numbers that each matrix has for one sequence.
    fn sizes(self) -> Activations<usize> {
        let Self { mlp, steps } = self;
        let units = mlp.architecture.state_size();
        Activations {
            inputs: steps * mlp.architecture.inputs,
            dense: steps * mlp.hidden_units(),
            gates: steps * GRU_SUMS * units,
            recurrent_candidates: steps * units,
            states: (steps + 1) * units,
        }
    }
}

impl Activations<usize> {
    /// Visits the matrices in the order in which they lie in memory.
    fn map<T>(self, mut function: impl FnMut(usize) -> T) -> Activations<T> {
        Activations {
            inputs: function(self.inputs),
            dense: function(self.dense),
            gates: function(self.gates),
            recurrent_candidates: function(self.recurrent_candidates),
            states: function(self.states),
        }
    }
}

/// Turns `[first, second, width]` into `[second, first, width]`.
fn swap_axes(source: &[f32], [first, second]: [usize; 2], target: &mut [f32]) {
    let width = source.len() / (first * second);
    for (outer, block) in source.chunks_exact(second * width).enumerate() {
        for (inner, row) in block.chunks_exact(width).enumerate() {
            target[(inner * first + outer) * width..][..width].copy_from_slice(row);
        }
    }
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    tanh(0.5 * x).mul_add(0.5, 0.5)
}

/// `gates` holds the inputs' products, which r, z and n replace.
fn forward_step(
    gates: &mut [f32],
    recurrent_sums: &[f32],
    [input_biases, recurrent_biases]: [&[f32]; 2],
    previous: &[f32],
    recurrent_candidates: &mut [f32],
    next: &mut [f32],
) {
    let width = input_biases.len();
    let units = width / GRU_SUMS;
    let rows = gates.chunks_exact_mut(width).zip(recurrent_sums.chunks_exact(width));
    vectorised!(for (row, (gates, sums)) in rows.enumerate() {
        let (both_gates, candidates) = gates.split_at_mut(2 * units);
        let biases = input_biases.iter().zip(recurrent_biases);
        for ((gate, sum), (bias, other_bias)) in both_gates.iter_mut().zip(sums).zip(biases) {
            *gate = sigmoid((*gate + bias) + (sum + other_bias));
        }
        let (resets, updates) = both_gates.split_at(units);

        let kept = &mut recurrent_candidates[row * units..][..units];
        let terms = sums[2 * units..].iter().zip(&recurrent_biases[2 * units..]);
        for (kept, (sum, bias)) in kept.iter_mut().zip(terms) {
            *kept = sum + bias;
        }
        let terms = resets.iter().zip(&*kept).zip(&input_biases[2 * units..]);
        for (candidate, ((reset, kept), bias)) in candidates.iter_mut().zip(terms) {
            *candidate = tanh(reset.mul_add(*kept, *candidate + bias));
        }
        let terms = candidates.iter().zip(updates).zip(&previous[row * units..]);
        for (state, ((candidate, update), previous)) in next[row * units..].iter_mut().zip(terms) {
            *state = update.mul_add(previous - candidate, *candidate);
        }
    });
}

/// One step's rows of [`Activations`].
#[derive(Clone, Copy)]
struct StepValues<'a> {
    gates: &'a [f32],
    recurrent_candidates: &'a [f32],
    previous: &'a [f32],
}

/// Writes the gradient of the recurrent sums, and adds the direct term to `grad_previous`. The
/// gradient of the candidates' input sums replaces `grad_states`.
fn backward_step(
    values: StepValues<'_>,
    units: usize,
    grad_states: &mut [f32],
    grad_previous: &mut [f32],
    grad_sums: &mut [f32],
) {
    let width = GRU_SUMS * units;
    let rows = values.gates.chunks_exact(width).zip(grad_sums.chunks_exact_mut(width));
    vectorised!(for (row, (gates, grad_sums)) in rows.enumerate() {
        let [resets, updates, candidates] = [0, 1, 2].map(|part| &gates[part * units..][..units]);
        let (grad_resets, rest) = grad_sums.split_at_mut(units);
        let (grad_updates, grad_candidates) = rest.split_at_mut(units);
        let grad_states = &mut grad_states[row * units..][..units];

        let terms = grad_states.iter().zip(updates);
        for (direct, (grad, update)) in grad_previous[row * units..].iter_mut().zip(terms) {
            *direct = grad.mul_add(*update, *direct);
        }
        let targets = grad_states.iter_mut().zip(grad_updates);
        let terms = updates.iter().zip(candidates).zip(&values.previous[row * units..]);
        for ((grad, grad_update), ((update, candidate), previous)) in targets.zip(terms) {
            let grad_candidate = *grad * (1.0 - update);
            *grad_update = grad_candidate * update * (previous - candidate);
            *grad = grad_candidate * candidate.mul_add(-candidate, 1.0);
        }
        let targets = grad_resets.iter_mut().zip(grad_candidates);
        let terms = grad_states.iter().zip(resets).zip(&values.recurrent_candidates[row * units..]);
        for ((grad_reset, grad_candidate), ((grad, reset), kept)) in targets.zip(terms) {
            *grad_candidate = grad * reset;
            *grad_reset = *grad_candidate * kept * (1.0 - reset);
        }
    });
}
