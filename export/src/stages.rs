//! The three stages of a model: scaling, the network, decoding.

use std::f64::consts::LOG10_E;
use std::mem::discriminant;

use brink_common::Policy;
use brink_nn::{Activation, TensorSpec};
use brink_sim::legend::{Bound, Curve, Decoding, Input, Legend};

use crate::onnx::{Element, Graph};
use crate::{AGENT, Interface, OBSERVATION};

/// From physical quantities to the network's inputs. Those with one curve go through it together.
pub fn scale(graph: &mut Graph, inputs: &[Input], interface: &Interface) -> String {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let is_alike =
            |other: usize| discriminant(&inputs[other].curve) == discriminant(&input.curve);
        match groups.iter_mut().find(|group| is_alike(group[0])) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    let mut curve = |group: &Vec<usize>| {
        let members = || group.iter().map(|&index| &inputs[index]);
        let x = graph.columns(OBSERVATION, members().map(|input| interface.column(&input.name)));
        match inputs[group[0]].curve {
            Curve::Linear => x,
            Curve::Root => graph.apply("Sqrt", &[&x]),
            Curve::Decibel => {
                // A gain that was measured as 0 would otherwise turn the whole row into NaN.
                let positive = graph.combine("Max", &x, &[f32::MIN_POSITIVE.into()]);
                let log = graph.apply("Log", &[&positive]);
                graph.combine("Mul", &log, &[10.0 * LOG10_E])
            }
            Curve::Squash { .. } => {
                let half = |input: &Input| {
                    if let Curve::Squash { half } = input.curve { half } else { 0.0 }
                };
                let sum = graph.combine("Add", &x, &Vec::from_iter(members().map(half)));
                graph.apply("Div", &[&x, &sum])
            }
        }
    };
    let parts: Vec<String> = groups.iter().map(&mut curve).collect();
    let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
    let grouped = graph.apply_with("Concat", &parts, &[("axis", 1)]);
    let mut places = vec![0; inputs.len()];
    groups.concat().into_iter().enumerate().for_each(|(place, index)| places[index] = place);
    let curved = graph.columns(&grouped, places);

    // Only a quantity that is always 0, such as the use of no cache, has a scale beyond `f32`.
    let scale = |input: &Input| if (input.scale as f32).is_finite() { input.scale } else { 0.0 };
    let scaled = graph.combine("Mul", &curved, &Vec::from_iter(inputs.iter().map(scale)));
    graph.combine("Add", &scaled, &Vec::from_iter(inputs.iter().map(|input| input.shift)))
}

/// Means before tanh, and logits. With a network for each agent, every row is a batch of its own.
pub fn network(graph: &mut Graph, policy: &Policy, mut value: String) -> String {
    let (architecture, networks) = (&policy.layout.architecture, policy.layout.networks);
    let parameters = |graph: &mut Graph, shape: [usize; 2], place: &dyn Fn(usize) -> usize| {
        let of_network = |network| {
            let all = policy.weights().parameters(network);
            (0..shape[0] * shape[1]).map(move |index| all[place(index)])
        };
        let values = (0..networks).flat_map(of_network);
        if networks == 1 {
            return graph.floats(&shape, values);
        }
        let stack = graph.floats(&[networks, shape[0], shape[1]], values);
        graph.apply("Gather", &[&stack, AGENT])
    };
    let row_axis = (networks > 1).then(|| graph.indices(&[1], &[1]));
    if let Some(axis) = &row_axis {
        value = graph.apply("Unsqueeze", &[&value, axis]);
    }
    let tensors: Vec<TensorSpec> = architecture.tensors();
    for (layer, [weight, bias]) in tensors.as_chunks().0.iter().enumerate() {
        let (is_head, outputs) = (layer == architecture.hidden.len(), bias.range.len());
        let inputs = weight.range.len() / outputs;
        // The head's weights are stored by output.
        let place = |at| if is_head { at % outputs * inputs + at / outputs } else { at };
        let weight = parameters(graph, [inputs, outputs], &|at| weight.range.start + place(at));
        let bias = parameters(graph, [1, outputs], &|at| bias.range.start + at);
        let product = graph.apply("MatMul", &[&value, &weight]);
        value = graph.apply("Add", &[&product, &bias]);
        if !is_head {
            let is_tanh = architecture.activation == Activation::Tanh;
            value = graph.apply(if is_tanh { "Tanh" } else { "Relu" }, &[&value]);
        }
    }
    row_axis.map_or(value.clone(), |axis| graph.apply("Squeeze", &[&value, &axis]))
}

/// The likeliest action, in physical units.
pub fn decode(
    graph: &mut Graph,
    policy: &Policy,
    legend: &Legend,
    interface: &Interface,
    row: &str,
) {
    for place in policy.layout.places() {
        for (part, column) in place.action.clone().zip(place.output.clone()) {
            let choice = if place.is_continuous() {
                let mean = graph.column(row, column);
                graph.apply("Tanh", &[&mean])
            } else {
                let logits = graph.columns(row, place.output.clone());
                graph.apply_with("ArgMax", &[&logits], &[("axis", 1), ("keepdims", 0)])
            };
            let output = &legend.outputs[part];
            match &output.decoding {
                Decoding::Index => {}
                Decoding::Sign => {
                    let is_up = graph.combine("GreaterOrEqual", &choice, &[0.0]);
                    graph.apply_with("Cast", &[&is_up], &[("to", Element::Int64 as i64)]);
                }
                Decoding::Levels(levels) => {
                    let levels = graph.floats(&[levels.len()], levels.iter().map(|&x| x as f32));
                    graph.apply("Gather", &[&levels, &choice]);
                }
                Decoding::Range { low, high } => {
                    let doubled_share = graph.combine("Add", &choice, &[1.0]);
                    let share = graph.combine("Mul", &doubled_share, &[0.5]);
                    let above_low = match high {
                        Bound::Fixed(high) => graph.combine("Mul", &share, &[high - low]),
                        Bound::Own { name, .. } => {
                            let high = graph.column(OBSERVATION, interface.column(name));
                            let width = graph.combine("Sub", &high, &[*low]);
                            graph.apply("Mul", &[&share, &width])
                        }
                    };
                    graph.combine("Add", &above_low, &[*low]);
                }
            }
            graph.gives(&output.name, interface.outputs[part].element);
        }
    }
}
