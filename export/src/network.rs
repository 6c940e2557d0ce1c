//! The actor's network as nodes. With a network for each agent, every row is a batch of its own.

use brink_nn::{Activation, GRU_SUMS, TensorSpec, Weights};

use crate::onnx::Graph;
use crate::{AGENT, STATE};

pub struct NetworkOutputs {
    /// These are the means before tanh, and the logits.
    pub outputs: String,
    /// Only a recurrent network has a next state.
    pub state: Option<String>,
}

struct Layers<'a> {
    graph: &'a mut Graph,
    weights: &'a Weights,
    tensors: Vec<TensorSpec>,
}

pub fn forward(graph: &mut Graph, weights: &Weights, inputs: String) -> NetworkOutputs {
    let architecture = weights.architecture();
    let row_axis = (weights.networks() > 1).then(|| graph.index_constant(&[1], &[1]));
    let on_row_axis = |graph: &mut Graph, operator, value: String| match &row_axis {
        Some(axis) => graph.apply(operator, &[&value, axis]),
        None => value,
    };
    let mut value = on_row_axis(graph, "Unsqueeze", inputs);
    let mut layers = Layers { graph, weights, tensors: architecture.tensors() };
    let activation = if architecture.activation == Activation::Tanh { "Tanh" } else { "Relu" };
    for layer in 0..architecture.dense_layers() {
        let sums = layers.weighted_sums(layer, &value);
        value = layers.graph.apply(activation, &[&sums]);
    }
    let mut state = None;
    if architecture.is_recurrent {
        let previous = on_row_axis(layers.graph, "Unsqueeze", STATE.to_string());
        value = layers.gru(&value, &previous);
        state = Some(on_row_axis(layers.graph, "Squeeze", value.clone()));
    }
    let outputs = layers.weighted_sums(layers.head(), &value);
    NetworkOutputs { outputs: on_row_axis(graph, "Squeeze", outputs), state }
}

impl Layers<'_> {
    /// Returns the head's index among the pairs of weights and biases.
    fn head(&self) -> usize {
        self.tensors.len() / 2 - 1
    }

    fn weighted_sums(&mut self, layer: usize, value: &str) -> String {
        let [weight, bias] = [0, 1].map(|part| self.tensors[2 * layer + part].range.clone());
        let outputs = bias.len();
        let inputs = weight.len() / outputs;
        // The head's weights are stored as `[outputs, inputs]`, so they are transposed.
        let is_head = layer == self.head();
        let offset =
            |index| if is_head { index % outputs * inputs + index / outputs } else { index };
        let weight = self.parameters([inputs, outputs], |index| weight.start + offset(index));
        let bias = self.parameters([1, outputs], |index| bias.start + index);
        let product = self.graph.apply("MatMul", &[value, &weight]);
        self.graph.apply("Add", &[&product, &bias])
    }

    /// Adds one step from plain operators, since ONNX's own GRU cannot give each row its weights.
    fn gru(&mut self, value: &str, previous: &str) -> String {
        let architecture = self.weights.architecture();
        let units = architecture.state_size();
        let input_sums = self.weighted_sums(architecture.dense_layers(), value);
        let recurrent_sums = self.weighted_sums(architecture.dense_layers() + 1, previous);
        let graph = &mut *self.graph;
        let both_sums = graph.apply("Add", &[&input_sums, &recurrent_sums]);
        let mut part = |sums: &str, index: usize| {
            let columns =
                graph.index_constant(&[units], &Vec::from_iter(index * units..(index + 1) * units));
            graph.apply_with_attributes("Gather", &[sums, &columns], &[("axis", -1)])
        };
        let [reset, update] = [0, 1].map(|index| part(&both_sums, index));
        let [of_input, of_state] = [&input_sums, &recurrent_sums].map(|it| part(it, GRU_SUMS - 1));
        let [reset, update] = [reset, update].map(|sums| graph.apply("Sigmoid", &[&sums]));
        let gated = graph.apply("Mul", &[&reset, &of_state]);
        let candidate_sums = graph.apply("Add", &[&of_input, &gated]);
        let candidate = graph.apply("Tanh", &[&candidate_sums]);
        let difference = graph.apply("Sub", &[previous, &candidate]);
        let retained = graph.apply("Mul", &[&update, &difference]);
        graph.apply("Add", &[&candidate, &retained])
    }

    /// Adds a matrix of parameters, or with several networks each row's agent's.
    fn parameters(&mut self, shape: [usize; 2], source_index: impl Fn(usize) -> usize) -> String {
        let networks = self.weights.networks();
        let indices: Vec<_> = (0..shape[0] * shape[1]).map(source_index).collect();
        let of_network = |network| {
            let all = self.weights.parameters(network);
            indices.iter().map(move |&index| all[index])
        };
        let values = (0..networks).flat_map(of_network);
        if networks == 1 {
            return self.graph.float_constant(&shape, values);
        }
        let stack = self.graph.float_constant(&[networks, shape[0], shape[1]], values);
        self.graph.apply("Gather", &[&stack, AGENT])
    }
}
