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
    /// Whether the last hidden layer is a GRU (Cho et al. 2014, in PyTorch's form).
    ///
    /// A row of such a network's inputs is a whole sequence: the GRU's initial state, and then each
    /// step's inputs. A row of its result has each step's outputs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_recurrent: bool,
}

/// A GRU has three weighted sums for each unit. They lie side by side: the reset gates', the update
/// gates', and the candidate state's.
pub const GRU_SUMS: usize = 3;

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

    /// Returns the size of the recurrent state, which is 0 for a feed-forward network.
    pub fn state_size(&self) -> usize {
        if self.is_recurrent { self.hidden[self.dense_layers()] } else { 0 }
    }

    /// Counts the hidden layers that are not recurrent.
    pub fn dense_layers(&self) -> usize {
        self.hidden.len() - usize::from(self.is_recurrent)
    }

    /// Counts the steps in a row of inputs that has so many columns.
    pub(crate) fn steps(&self, columns: usize) -> usize {
        let steps = (columns - self.state_size()) / self.inputs;
        assert_eq!(columns, self.state_size() + steps * self.inputs);
        assert!(steps == 1 || (steps > 1 && self.is_recurrent));
        steps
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
        if self.is_recurrent {
            let layer @ Layer { inputs, outputs, .. } = self.recurrent_layer();
            specs.push(spec("recurrent.weight".into(), &[inputs, outputs], layer.weights()));
            specs.push(spec("recurrent.bias".into(), &[outputs], layer.biases()));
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

    /// Returns the hidden layer of this index, or after the last of them the head. For a GRU it is
    /// the layer that weighs the GRU's inputs.
    pub(crate) fn layer(&self, index: usize) -> Layer {
        let mut inputs = self.inputs;
        let mut start = 0;
        for (position, &width) in self.hidden[..index].iter().enumerate() {
            start += match position < self.dense_layers() {
                true => (inputs + 1) * width,
                false => (inputs + 1 + width + 1) * GRU_SUMS * width,
            };
            inputs = width;
        }
        let outputs = match self.hidden.get(index) {
            Some(&width) if index < self.dense_layers() => width,
            Some(&width) => GRU_SUMS * width,
            None => self.outputs,
        };
        Layer { inputs, outputs, start }
    }

    /// Returns the layer that weighs a GRU's previous state.
    pub(crate) fn recurrent_layer(&self) -> Layer {
        let of_inputs = self.layer(self.dense_layers());
        Layer { inputs: self.state_size(), start: of_inputs.biases().end, ..of_inputs }
    }

    pub(crate) fn head(&self) -> Layer {
        self.layer(self.hidden.len())
    }
}
