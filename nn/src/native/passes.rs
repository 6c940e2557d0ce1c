//! The forward and backward pass of one network over one block of rows.

use super::elementary::tanh;
use super::product::{Operand, Write, multiply};
use super::vector::vectorised;
use crate::architecture::{Activation, Architecture};
use crate::buffer::Buffer;

/// Rows that go through all layers together, so that their activations stay in the cache.
pub(crate) const BLOCK_ROWS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Passes<'a> {
    pub architecture: &'a Architecture,
    pub parameters: &'a [f32],
}

/// What a backward pass is asked for.
pub(super) enum Wanted<'a> {
    Parameters(&'a mut [f32], Write),
    Inputs(&'a mut [f32]),
}

pub fn predict(architecture: &Architecture, parameters: &[f32], inputs: &[f32], out: &mut [f32]) {
    let passes = Passes { architecture, parameters };
    let blocks = inputs.chunks(BLOCK_ROWS * architecture.inputs);
    for (inputs, outputs) in blocks.zip(out.chunks_mut(BLOCK_ROWS * architecture.width())) {
        let rows = inputs.len() / architecture.inputs;
        passes.forward(inputs, &mut Buffer::scratch(rows * passes.hidden_units()), outputs);
    }
}

impl Passes<'_> {
    pub fn hidden_units(self) -> usize {
        self.architecture.hidden.iter().sum()
    }

    /// `hidden` receives each hidden layer's activations, one `[rows, width]` matrix after another.
    pub fn forward(self, inputs: &[f32], mut hidden: &mut [f32], outputs: &mut [f32]) {
        let Self { architecture, parameters } = self;
        let mut below = Operand::new(inputs, architecture.inputs);
        let rows = inputs.len() / architecture.inputs;
        for index in 0..architecture.hidden.len() {
            let layer = architecture.layer(index);
            let (units, rest) = hidden.split_at_mut(rows * layer.outputs);
            let weights = Operand::new(&parameters[layer.weights()], layer.outputs);
            multiply(units, Write::Set, below, weights);
            activate(architecture.activation, units, &parameters[layer.biases()]);
            (below, hidden) = (Operand::new(units, layer.outputs), rest);
        }
        let head = architecture.head();
        for row in outputs.chunks_exact_mut(architecture.width()) {
            row.copy_from_slice(&parameters[head.biases().start..]);
        }
        let weights = Operand::new(&parameters[head.weights()], head.inputs);
        multiply(outputs, Write::Add, below, weights.transposed());
    }

    pub fn backward(self, inputs: &[f32], hidden: &[f32], by_outputs: &[f32], wanted: Wanted<'_>) {
        let Self { architecture, parameters } = self;
        let (rows, head) = (inputs.len() / architecture.inputs, architecture.head());
        let (mut gradient, by_inputs) = match wanted {
            Wanted::Parameters(gradient, write) => (Some((gradient, write)), None),
            Wanted::Inputs(by_inputs) => (None, Some(by_inputs)),
        };
        let (mut lower, mut units) = hidden.split_at(hidden.len() - rows * head.inputs);
        let by_head = Operand::new(by_outputs, architecture.width()).first_columns(head.outputs);
        if let Some((gradient, write)) = &mut gradient {
            let below = Operand::new(units, head.inputs);
            multiply(&mut gradient[head.weights()], *write, by_head.transposed(), below);
            sum_rows(&mut gradient[head.biases().start..], *write, by_outputs);
        }
        let mut by_units = Buffer::scratch(units.len());
        let weights = Operand::new(&parameters[head.weights()], head.inputs);
        multiply(&mut by_units, Write::Set, by_head, weights);

        for index in (0..architecture.hidden.len()).rev() {
            let layer = architecture.layer(index);
            through_activation(architecture.activation, &mut by_units, units);
            let by_sums = Operand::new(&by_units, layer.outputs);
            (lower, units) = match index {
                0 => (lower, inputs),
                _ => lower.split_at(lower.len() - rows * layer.inputs),
            };
            if let Some((gradient, write)) = &mut gradient {
                let below = Operand::new(units, layer.inputs);
                multiply(&mut gradient[layer.weights()], *write, below.transposed(), by_sums);
                sum_rows(&mut gradient[layer.biases()], *write, &by_units);
            }
            if index > 0 || by_inputs.is_some() {
                let weights = Operand::new(&parameters[layer.weights()], layer.outputs);
                let mut by_below = Buffer::scratch(units.len());
                multiply(&mut by_below, Write::Set, by_sums, weights.transposed());
                by_units = by_below;
            }
        }
        if let Some(by_inputs) = by_inputs {
            by_inputs.copy_from_slice(&by_units);
        }
    }
}

fn activate(activation: Activation, units: &mut [f32], biases: &[f32]) {
    vectorised!(for row in units.chunks_exact_mut(biases.len()) {
        for (unit, bias) in row.iter_mut().zip(biases) {
            let sum = *unit + bias;
            *unit = match activation {
                Activation::Tanh => tanh(sum),
                Activation::Relu if sum < 0.0 => 0.0,
                Activation::Relu => sum,
            };
        }
    });
}

/// Turns the gradient by a layer's activations into that by its weighted sums.
fn through_activation(activation: Activation, gradient: &mut [f32], units: &[f32]) {
    let pairs = gradient.iter_mut().zip(units);
    match activation {
        Activation::Tanh => vectorised!(for (gradient, unit) in pairs {
            *gradient *= unit.mul_add(-unit, 1.0);
        }),
        Activation::Relu => vectorised!(for (gradient, unit) in pairs {
            *gradient = if *unit > 0.0 { *gradient } else { 0.0 };
        }),
    }
}

fn sum_rows(target: &mut [f32], write: Write, rows: &[f32]) {
    if write == Write::Set {
        target.fill(0.0);
    }
    vectorised!(for row in rows.chunks_exact(target.len()) {
        for (sum, value) in target.iter_mut().zip(row) {
            *sum += value;
        }
    });
}
