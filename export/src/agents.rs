//! Whose row it is, and constants that differ by agent.

use crate::onnx::{ElementType, Graph};
use crate::{AGENT, Interface, OBSERVATION};

/// Adds the input `agent`, and returns the name of each row's agent.
pub fn add_input(graph: &mut Graph, interface: &Interface, agents: usize) -> String {
    if !interface.is_agent_optional {
        graph.add_input(AGENT, ElementType::Int64, None);
        return AGENT.to_string();
    }
    graph.add_optional_indices(AGENT);
    let [zero, one, count] =
        [0, 1, agents].map(|number| graph.integer_constant(&[], [number as i64]));
    let shape = graph.apply("Shape", &[OBSERVATION]);
    let batch = graph.apply("Gather", &[&shape, &zero]);
    let rows = graph.apply("Range", &[&zero, &batch, &one]);
    let is_left_out = graph.apply("Less", &[AGENT, &zero]);
    let indices = graph.apply("Where", &[&is_left_out, &rows, AGENT]);
    graph.apply("Mod", &[&indices, &count])
}

/// Picks each row's entry of a constant list, unless the list has one entry for all agents.
pub fn pick(graph: &mut Graph, list: String, length: usize, agent: Option<&str>) -> String {
    match agent.filter(|_| length > 1) {
        Some(agent) => graph.apply("Gather", &[&list, agent]),
        None => list,
    }
}
