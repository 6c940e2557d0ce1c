//! A trained policy as an ONNX model that takes physical quantities and gives physical actions.

mod graph;
mod interface;
mod onnx;
mod stages;

use brink_common::{Policy, RunSpec};
use brink_sim::legend::Legend;
pub use interface::Interface;
use onnx::{Element, Entry, Graph, Model, OperatorSet};
use prost::Message;
use serde_json::json;

/// Those of ONNX 1.8, old enough for the runtimes of small devices.
const IR_VERSION: i64 = 7;
const OPSET: i64 = 13;

const OBSERVATION: &str = "observation";
const AGENT: &str = "agent";

/// The model's bytes. `legend` is of the scenario that it is for; `trained` is only recorded.
pub fn to_onnx(
    policy: &Policy,
    legend: &Legend,
    trained: &RunSpec,
) -> Result<(Vec<u8>, Interface), String> {
    let interface = Interface::new(&policy.layout, legend)?;
    let mut graph = Graph { name: "actor".to_string(), ..Graph::default() };
    graph.takes(OBSERVATION, Element::Float32, Some(interface.inputs.len()));
    if interface.agents.is_some() {
        graph.takes(AGENT, Element::Int64, None);
    }
    let inputs = stages::scale(&mut graph, &legend.inputs, &interface);
    let row = stages::network(&mut graph, policy, inputs);
    stages::decode(&mut graph, policy, legend, &interface, &row);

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
