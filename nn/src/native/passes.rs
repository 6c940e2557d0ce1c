//! The forward and backward pass of one network over one block of rows.

use super::elementary::tanh;
use super::product::{Operand, Write, multiply};
use super::vector::vectorised;
use crate::architecture::{Activation, Architecture};
use crate::buffer::Buffer;

/// Rows that go through all layers together, so that their activations stay in the cache.
pub(crate) const BLOCK_ROWS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct MlpPasses<'a> {
    pub architecture: &'a Architecture,
    pub parameters: &'a [f32],
}

/// What a backward pass is asked for.
pub(super) enum GradientTarget<'a> {
    Parameters(&'a mut [f32], Write),
    Inputs(&'a mut [f32]),
}

pub fn predict(architecture: &Architecture, parameters: &[f32], inputs: &[f32], out: &mut [f32]) {
    let passes = MlpPasses { architecture, parameters };
    let blocks = inputs.chunks(BLOCK_ROWS * architecture.inputs);
    for (inputs, outputs) in blocks.zip(out.chunks_mut(BLOCK_ROWS * architecture.width())) {
        let rows = inputs.len() / architecture.inputs;
        passes.forward(inputs, &mut Buffer::scratch(rows * passes.hidden_units()), outputs);
    }
}

impl MlpPasses<'_> {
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
            below = Operand::new(units, layer.outputs);
            hidden = rest;
        }
        let head = architecture.head();
        for row in outputs.chunks_exact_mut(architecture.width()) {
            row.copy_from_slice(&parameters[head.biases().start..]);
        }
        let weights = Operand::new(&parameters[head.weights()], head.inputs);
        multiply(outputs, Write::Add, below, weights.transposed());
    }

    pub fn backward(
        self,
        inputs: &[f32],
        hidden: &[f32],
        grad_output: &[f32],
        wanted: GradientTarget<'_>,
    ) {
        let Self { architecture, parameters } = self;
        let rows = inputs.len() / architecture.inputs;
        let head = architecture.head();
        let (mut gradient, grad_input) = match wanted {
            GradientTarget::Parameters(gradient, write) => (Some((gradient, write)), None),
            GradientTarget::Inputs(grad_input) => (None, Some(grad_input)),
        };
        let (mut lower, mut units) = hidden.split_at(hidden.len() - rows * head.inputs);
        let grad_head = Operand::new(grad_output, architecture.width()).first_columns(head.outputs);
        if let Some((gradient, write)) = &mut gradient {
            let below = Operand::new(units, head.inputs);
            multiply(&mut gradient[head.weights()], *write, grad_head.transposed(), below);
            sum_rows(&mut gradient[head.biases().start..], *write, grad_output);
        }
        let mut grad_units = Buffer::scratch(units.len());
        let weights = Operand::new(&parameters[head.weights()], head.inputs);
        multiply(&mut grad_units, Write::Set, grad_head, weights);

        for index in (0..architecture.hidden.len()).rev() {
            let layer = architecture.layer(index);
            activation_backward(architecture.activation, &mut grad_units, units);
            let grad_sums = Operand::new(&grad_units, layer.outputs);
            (lower, units) = match index {
                0 => (lower, inputs),
                _ => lower.split_at(lower.len() - rows * layer.inputs),
            };
            if let Some((gradient, write)) = &mut gradient {
                let below = Operand::new(units, layer.inputs);
                multiply(&mut gradient[layer.weights()], *write, below.transposed(), grad_sums);
                sum_rows(&mut gradient[layer.biases()], *write, &grad_units);
            }
            if index > 0 || grad_input.is_some() {
                let weights = Operand::new(&parameters[layer.weights()], layer.outputs);
                let mut grad_below = Buffer::scratch(units.len());
                multiply(&mut grad_below, Write::Set, grad_sums, weights.transposed());
                grad_units = grad_below;
            }
        }
        if let Some(grad_input) = grad_input {
            grad_input.copy_from_slice(&grad_units);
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

/// Turns the gradient with respect to a layer's activations into that by its weighted sums.
fn activation_backward(activation: Activation, gradient: &mut [f32], units: &[f32]) {
    let pairs = gradient.iter_mut().zip(units);
    match activation {
        Activation::Tanh => vectorised!(for (gradient, unit) in pairs {
            *gradient *= unit.mul_add(-unit, 1.0);
        }),
        // A plain choice between the gradient and 0 compiles to a masked store, which AMD's cores
        // take many times as long over as this product. Adding 0 turns −0 into 0.
        Activation::Relu => vectorised!(for (gradient, unit) in pairs {
            *gradient = gradient.mul_add(f32::from(*unit > 0.0), 0.0);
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
