//! A network's sizes, and where each parameter sits in its flat vector.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    Tanh,
    Relu,
}

/// Hidden layers with an activation, then a linear head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Architecture {
    pub inputs: usize,
    /// At least one.
    pub hidden: Vec<usize>,
    pub activation: Activation,
    pub outputs: usize,
    /// Learned numbers that no input moves, such as log σ. They follow the outputs in every row.
    pub constants: usize,
}

/// One named slice of the flat parameter vector, row-major.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorSpec {
    pub name: String,
    pub shape: Vec<usize>,
    pub range: Range<usize>,
}

/// A hidden layer's weights are `[inputs, outputs]` and the head's are `[outputs, inputs]`: either
/// way the long side is contiguous. The biases follow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    pub start: usize,
}

impl Layer {
    pub fn weights(self) -> Range<usize> {
        self.start..self.start + self.inputs * self.outputs
    }

    pub fn biases(self) -> Range<usize> {
        self.weights().end..self.weights().end + self.outputs
    }
}

impl Architecture {
    /// Numbers in a row of the network's result.
    pub fn width(&self) -> usize {
        self.outputs + self.constants
    }

    /// Whether sizes read from outside can be computed with.
    pub fn is_valid(&self) -> bool {
        let mut sizes = self.hidden.iter().chain([&self.inputs, &self.outputs]);
        (1..=64).contains(&self.hidden.len())
            && self.constants <= self.outputs
            && sizes.all(|size| (1..1 << 27).contains(size))
    }

    pub fn parameters(&self) -> usize {
        self.head().biases().end + self.constants
    }

    pub fn tensors(&self) -> Vec<TensorSpec> {
        let spec = |name, shape: &[usize], range| TensorSpec { name, shape: shape.to_vec(), range };
        let mut specs = Vec::new();
        for index in 0..self.hidden.len() {
            let layer @ Layer { inputs, outputs, .. } = self.layer(index);
            specs.push(spec(format!("hidden.{index}.weight"), &[inputs, outputs], layer.weights()));
            specs.push(spec(format!("hidden.{index}.bias"), &[outputs], layer.biases()));
        }
        let head = self.head();
        specs.push(spec("head.weight".into(), &[head.outputs, head.inputs], head.weights()));
        specs.push(spec("head.bias".into(), &[head.outputs], head.biases()));
        if self.constants > 0 {
            let range = head.biases().end..self.parameters();
            specs.push(spec("constants".into(), &[self.constants], range));
        }
        specs
    }

    pub(crate) fn layer(&self, index: usize) -> Layer {
        let mut inputs = self.inputs;
        let mut start = 0;
        for &width in &self.hidden[..index] {
            start += (inputs + 1) * width;
            inputs = width;
        }
        Layer { inputs, outputs: self.hidden.get(index).copied().unwrap_or(self.outputs), start }
    }

    pub(crate) fn head(&self) -> Layer {
        self.layer(self.hidden.len())
    }
}
