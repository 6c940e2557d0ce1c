//! The stages around the network: scaling, normalising and decoding.

use std::f64::consts::LOG10_E;
use std::mem::discriminant;

use brink_common::legend::{Bound, Curve, Decoding, Input, Legend};
use brink_rl::distribution::FORBIDDEN_LOGIT;
use brink_rl::normalization::{InputEncoder, Normalizer};
use brink_rl::{ActorLayout, HeadColumns};

use crate::onnx::{ElementType, Graph};
use crate::{ACTION_MASK, Interface, OBSERVATION, agents};

/// Turns physical quantities into the network's inputs. Those with the same curve go through it
/// together.
pub fn scale_inputs(graph: &mut Graph, inputs: &[Input], interface: &Interface) -> String {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let has_same_curve =
            |other: usize| discriminant(&inputs[other].curve) == discriminant(&input.curve);
        match groups.iter_mut().find(|group| has_same_curve(group[0])) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    let mut apply_curve = |group: &Vec<usize>| {
        let members = || group.iter().map(|&index| &inputs[index]);
        let x = graph.columns(OBSERVATION, members().map(|input| interface.column(&input.name)));
        match inputs[group[0]].curve {
            Curve::Linear => x,
            Curve::Root => graph.apply("Sqrt", &[&x]),
            Curve::Decibel => {
                // A gain that was measured as 0 would otherwise turn the whole row into NaN.
                let positive = graph.apply_with_constant("Max", &x, &[f32::MIN_POSITIVE.into()]);
                let log = graph.apply("Log", &[&positive]);
                graph.apply_with_constant("Mul", &log, &[10.0 * LOG10_E])
            }
            Curve::Squash { .. } => {
                let half = |input: &Input| {
                    if let Curve::Squash { half } = input.curve { half } else { 0.0 }
                };
                let sum =
                    graph.apply_with_constant("Add", &x, &Vec::from_iter(members().map(half)));
                graph.apply("Div", &[&x, &sum])
            }
        }
    };
    let parts: Vec<String> = groups.iter().map(&mut apply_curve).collect();
    let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
    let grouped = graph.apply_with_attributes("Concat", &parts, &[("axis", 1)]);
    // The columns are now in the groups' order, so this restores the legend's.
    let mut columns = vec![0; inputs.len()];
    for (column, index) in groups.concat().into_iter().enumerate() {
        columns[index] = column;
    }
    let transformed = graph.columns(&grouped, columns);

    // Only a quantity that is always 0, such as the use of no cache, has a scale beyond `f32`.
    let scale = |input: &Input| if (input.scale as f32).is_finite() { input.scale } else { 0.0 };
    let scaled =
        graph.apply_with_constant("Mul", &transformed, &Vec::from_iter(inputs.iter().map(scale)));
    graph.apply_with_constant(
        "Add",
        &scaled,
        &Vec::from_iter(inputs.iter().map(|input| input.shift)),
    )
}

/// Does what [`InputEncoder::encode`] does.
pub fn encode_inputs(
    graph: &mut Graph,
    encoder: InputEncoder<'_>,
    mut value: String,
    agent: Option<&str>,
) -> String {
    if let Some(normalizer) = encoder.normalizer {
        let clip = Normalizer::CLIP;
        let steps = [
            ("Sub", normalizer.means()),
            ("Mul", normalizer.scales()),
            ("Max", &[-clip]),
            ("Min", &[clip]),
        ];
        for (operator, numbers) in steps {
            let constant = graph.float_constant(&[numbers.len()], numbers.iter().copied());
            value = graph.apply(operator, &[&value, &constant]);
        }
    }
    let layout = encoder.layout;
    let width = layout.identity_width();
    let Some(agent) = agent.filter(|_| width > 0) else { return value };
    let mut codes = vec![0.0; layout.identities * width];
    for (member, code) in codes.chunks_exact_mut(width).enumerate() {
        layout.write_identity(member, code);
    }
    let codes = graph.float_constant(&[layout.identities, width], codes);
    let codes = graph.apply("Gather", &[&codes, agent]);
    graph.apply_with_attributes("Concat", &[&value, &codes], &[("axis", 1)])
}

/// Lowers the logits of a head's forbidden choices. If it allows none, it keeps them all.
fn mask_logits(graph: &mut Graph, logits: &str, head: &HeadColumns) -> String {
    let flags = graph.columns(ACTION_MASK, head.mask.clone());
    let choices = head.mask.len();
    let ones = graph.float_constant(&[choices, 1], std::iter::repeat_n(1.0, choices));
    let allowed = graph.apply("MatMul", &[&flags, &ones]);
    let allows_any = graph.apply_with_constant("Min", &allowed, &[1.0]);
    let is_forbidden = graph.apply("Sub", &[&allows_any, &flags]);
    let offsets = graph.apply_with_constant("Mul", &is_forbidden, &[FORBIDDEN_LOGIT.into()]);
    graph.apply("Add", &[logits, &offsets])
}

/// Adds the outputs: the mode of each head's distribution, in physical units.
pub fn decode_actions(
    graph: &mut Graph,
    layout: &ActorLayout,
    legend: &Legend,
    interface: &Interface,
    outputs: &str,
    agent: Option<&str>,
) {
    for head in layout.head_columns() {
        for (component, column) in head.action.clone().zip(head.output.clone()) {
            let mode = if head.head.is_continuous() {
                let mean = graph.column(outputs, column);
                graph.apply("Tanh", &[&mean])
            } else {
                let mut logits = graph.columns(outputs, head.output.clone());
                if layout.is_masked {
                    logits = mask_logits(graph, &logits, &head);
                }
                graph.apply_with_attributes("ArgMax", &[&logits], &[("axis", 1), ("keepdims", 0)])
            };
            let output = &legend.outputs[component];
            match &output.decoding {
                Decoding::Index => {}
                Decoding::Sign => {
                    let is_nonnegative = graph.apply_with_constant("GreaterOrEqual", &mode, &[0.0]);
                    graph.apply_with_attributes(
                        "Cast",
                        &[&is_nonnegative],
                        &[("to", ElementType::Int64 as i64)],
                    );
                }
                Decoding::Levels(levels) => {
                    let levels =
                        graph.float_constant(&[levels.len()], levels.iter().map(|&x| x as f32));
                    graph.apply("Gather", &[&levels, &mode]);
                }
                Decoding::Ends(ends) if head.head.is_continuous() => {
                    let mut by_agent = |value: fn(&[f64; 2]) -> f64| {
                        let values = ends.iter().map(|ends| value(ends) as f32);
                        let list = graph.float_constant(&[ends.len()], values);
                        agents::pick(graph, list, ends.len(), agent)
                    };
                    // Rounding must not carry an action out of its space.
                    let steps = [
                        ("Mul", by_agent(|[low, high]| high / 2.0 - low / 2.0)),
                        ("Add", by_agent(|[low, high]| high / 2.0 + low / 2.0)),
                        ("Max", by_agent(|&[low, _]| low)),
                        ("Min", by_agent(|&[_, high]| high)),
                    ];
                    let mut value = mode;
                    for (operator, operand) in steps {
                        value = graph.apply(operator, &[&value, &operand]);
                    }
                }
                Decoding::Ends(ends) => {
                    let lows = ends.iter().map(|&[low, _]| low as i64);
                    let lows = graph.integer_constant(&[ends.len()], lows);
                    let low = agents::pick(graph, lows, ends.len(), agent);
                    graph.apply("Add", &[&mode, &low]);
                }
                Decoding::Range { low, high } => {
                    let fraction = if head.head.is_continuous() {
                        let doubled_fraction = graph.apply_with_constant("Add", &mode, &[1.0]);
                        graph.apply_with_constant("Mul", &doubled_fraction, &[0.5])
                    } else {
                        let levels = head.output.len();
                        let fractions = (0..levels).map(|level| level as f32 / (levels - 1) as f32);
                        let fractions = graph.float_constant(&[levels], fractions);
                        graph.apply("Gather", &[&fractions, &mode])
                    };
                    let above_low = match high {
                        Bound::Fixed(high) => {
                            graph.apply_with_constant("Mul", &fraction, &[high - low])
                        }
                        Bound::Own { name, .. } => {
                            let high = graph.column(OBSERVATION, interface.column(name));
                            let width = graph.apply_with_constant("Sub", &high, &[*low]);
                            graph.apply("Mul", &[&fraction, &width])
                        }
                    };
                    graph.apply_with_constant("Add", &above_low, &[*low]);
                }
            }
            graph.add_output(&output.name, interface.outputs[component].element, None);
        }
    }
}
