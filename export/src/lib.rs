//! A trained policy as an ONNX model that takes physical quantities and gives physical actions.

mod agents;
mod graph;
mod interface;
mod network;
mod onnx;
mod stages;

use brink_common::RunSpec;
use brink_common::legend::Legend;
use brink_rl::Policy;
pub use interface::Interface;
use network::NetworkOutputs;
use onnx::{ElementType, Entry, Graph, Model, OperatorSet};
use prost::Message;
use serde_json::json;

/// These are the versions of ONNX 1.8, which is old enough for the runtimes of small devices.
const IR_VERSION: i64 = 7;
const OPSET: i64 = 13;

const OBSERVATION: &str = "observation";
const AGENT: &str = "agent";
const ACTION_MASK: &str = "action_mask";
const STATE: &str = "state";
const NEXT_STATE: &str = "next_state";

/// Returns the bytes and the interface of one group's model. `legend` describes that group in the
/// scenario that the model is for, and `trained` is only recorded in the metadata.
pub fn to_onnx(
    policy: &Policy,
    group: usize,
    legend: &Legend,
    trained: &RunSpec,
) -> Result<(Vec<u8>, Interface), String> {
    let layout = &policy.layout.actors[group];
    let interface = Interface::new(layout, legend)?;
    let mut graph = Graph { name: "actor".to_string(), ..Graph::default() };
    graph.add_input(OBSERVATION, ElementType::Float32, Some(interface.inputs.len()));
    let agent = interface.agents.map(|agents| agents::add_input(&mut graph, &interface, agents));
    let agent = agent.as_deref();
    if let Some(flags) = interface.action_mask {
        graph.add_input(ACTION_MASK, ElementType::Float32, Some(flags));
    }
    if let Some(size) = interface.state {
        graph.add_input(STATE, ElementType::Float32, Some(size));
    }
    let inputs = stages::scale_inputs(&mut graph, &legend.inputs, &interface);
    let inputs = stages::encode_inputs(&mut graph, policy.encoder(group), inputs, agent);
    let NetworkOutputs { outputs, state } =
        network::forward(&mut graph, &policy.weights()[group], inputs);
    stages::decode_actions(&mut graph, layout, legend, &interface, &outputs, agent);
    if let Some(state) = state {
        graph.apply("Identity", &[&state]);
        graph.add_output(NEXT_STATE, ElementType::Float32, interface.state);
    }

    let metadata = [
        ("inputs", json!(interface.inputs).to_string()),
        ("agents", json!(interface.agents).to_string()),
        ("outputs", json!(interface.outputs).to_string()),
        ("trained", json!(trained).to_string()),
        ("weights_sha256", policy.sha256().to_string()),
    ];
    let model = Model {
        ir_version: IR_VERSION,
        producer_name: "brink".to_string(),
        producer_version: env!("CARGO_PKG_VERSION").to_string(),
        doc_string:
            "A row for each agent. The metadata `inputs` and `outputs` give names and units."
                .to_string(),
        graph,
        opset_import: OperatorSet { domain: String::new(), version: OPSET },
        metadata_props: metadata.map(|(key, value)| Entry { key: key.to_string(), value }).into(),
    };
    Ok((model.encode_to_vec(), interface))
}
