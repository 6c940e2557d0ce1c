//! The forward and backward pass of one feed-forward network over one block of rows.

use super::elementary::tanh;
use super::product::{Operand, Write, multiply};
use super::vector::vectorised;
use crate::architecture::{Activation, Architecture, Layer};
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
    /// Counts the units of the dense hidden layers.
    pub fn hidden_units(self) -> usize {
        self.architecture.hidden[..self.architecture.dense_layers()].iter().sum()
    }

    pub fn forward(self, inputs: &[f32], hidden: &mut [f32], outputs: &mut [f32]) {
        self.forward_dense(inputs, hidden);
        self.forward_head(self.top_units(inputs, hidden), outputs);
    }

    pub fn backward(
        self,
        inputs: &[f32],
        hidden: &[f32],
        grad_output: &[f32],
        mut wanted: GradientTarget<'_>,
    ) {
        let units = self.top_units(inputs, hidden);
        let grad_units = self.backward_head(units, grad_output, &mut wanted);
        self.backward_dense(inputs, hidden, grad_units, wanted);
    }

    /// Returns the last dense layer's activations, or the inputs if there is no such layer.
    pub fn top_units<'a>(self, inputs: &'a [f32], hidden: &'a [f32]) -> &'a [f32] {
        let rows = inputs.len() / self.architecture.inputs;
        match self.architecture.hidden[..self.architecture.dense_layers()].last() {
            Some(width) => &hidden[hidden.len() - rows * width..],
            None => inputs,
        }
    }

    /// `hidden` receives each dense layer's activations, one `[rows, width]` matrix after another.
    pub fn forward_dense(self, inputs: &[f32], mut hidden: &mut [f32]) {
        let Self { architecture, parameters } = self;
        let mut below = Operand::new(inputs, architecture.inputs);
        let rows = inputs.len() / architecture.inputs;
        for index in 0..architecture.dense_layers() {
            let layer = architecture.layer(index);
            let (units, rest) = hidden.split_at_mut(rows * layer.outputs);
            multiply(units, Write::Set, below, self.weights(layer));
            activate(architecture.activation, units, &parameters[layer.biases()]);
            below = Operand::new(units, layer.outputs);
            hidden = rest;
        }
    }

    pub fn forward_head(self, units: &[f32], outputs: &mut [f32]) {
        let Self { architecture, parameters } = self;
        let head = architecture.head();
        for row in outputs.chunks_exact_mut(architecture.width()) {
            row.copy_from_slice(&parameters[head.biases().start..]);
        }
        let weights = Operand::new(&parameters[head.weights()], head.inputs);
        multiply(outputs, Write::Add, Operand::new(units, head.inputs), weights.transposed());
    }

    /// Returns the gradient with respect to `units`, which the head was given.
    pub fn backward_head(
        self,
        units: &[f32],
        grad_output: &[f32],
        wanted: &mut GradientTarget<'_>,
    ) -> Buffer {
        let Self { architecture, parameters } = self;
        let head = architecture.head();
        let grad_head = Operand::new(grad_output, architecture.width()).first_columns(head.outputs);
        if let GradientTarget::Parameters(gradient, write) = wanted {
            let below = Operand::new(units, head.inputs);
            multiply(&mut gradient[head.weights()], *write, grad_head.transposed(), below);
            sum_rows(&mut gradient[head.biases().start..], *write, grad_output);
        }
        let mut grad_units = Buffer::scratch(units.len());
        let weights = Operand::new(&parameters[head.weights()], head.inputs);
        multiply(&mut grad_units, Write::Set, grad_head, weights);
        grad_units
    }

    /// `grad_units` is the gradient with respect to the last dense layer's activations.
    pub fn backward_dense(
        self,
        inputs: &[f32],
        hidden: &[f32],
        mut grad_units: Buffer,
        mut wanted: GradientTarget<'_>,
    ) {
        let architecture = self.architecture;
        let rows = inputs.len() / architecture.inputs;
        let (mut lower, mut units) = hidden.split_at(hidden.len() - grad_units.len());
        for index in (0..architecture.dense_layers()).rev() {
            let layer = architecture.layer(index);
            activation_backward(architecture.activation, &mut grad_units, units);
            (lower, units) = match index {
                0 => (lower, inputs),
                _ => lower.split_at(lower.len() - rows * layer.inputs),
            };
            wanted.write_layer(layer, units, &grad_units);
            if index > 0 || matches!(wanted, GradientTarget::Inputs(_)) {
                grad_units = self.grad_below(layer, &grad_units);
            }
        }
        if let GradientTarget::Inputs(grad_input) = wanted {
            grad_input.copy_from_slice(&grad_units);
        }
    }

    /// Turns the gradient with respect to a hidden layer's weighted sums into that of its inputs.
    pub fn grad_below(self, layer: Layer, grad_sums: &[f32]) -> Buffer {
        let mut grad_below = Buffer::scratch(grad_sums.len() / layer.outputs * layer.inputs);
        let grad_sums = Operand::new(grad_sums, layer.outputs);
        multiply(&mut grad_below, Write::Set, grad_sums, self.weights(layer).transposed());
        grad_below
    }
}

impl<'a> MlpPasses<'a> {
    /// Returns a hidden layer's weights.
    pub fn weights(self, layer: Layer) -> Operand<'a> {
        Operand::new(&self.parameters[layer.weights()], layer.outputs)
    }
}

impl GradientTarget<'_> {
    /// Writes the gradient of a hidden layer's parameters, if that is wanted.
    pub fn write_layer(&mut self, layer: Layer, below: &[f32], grad_sums: &[f32]) {
        let Self::Parameters(gradient, write) = self else { return };
        let below = Operand::new(below, layer.inputs).transposed();
        let grad_operand = Operand::new(grad_sums, layer.outputs);
        multiply(&mut gradient[layer.weights()], *write, below, grad_operand);
        sum_rows(&mut gradient[layer.biases()], *write, grad_sums);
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
