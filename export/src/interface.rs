//! What a model takes and gives, as its metadata tells it.

use std::collections::{HashMap, HashSet};

use brink_common::PolicyLayout;
use brink_sim::Distribution;
use brink_sim::legend::{Bound, Decoding, Legend};
use serde::Serialize;

use crate::graph::INNER;
use crate::onnx::Element;
use crate::{AGENT, OBSERVATION};

#[derive(Debug, Serialize)]
pub struct Interface {
    /// The columns of the input `observation`.
    pub inputs: Vec<Quantity>,
    /// With a network for each agent, their number: the input `agent` then picks one for each row.
    pub agents: Option<usize>,
    pub outputs: Vec<Action>,
    #[serde(skip)]
    columns: HashMap<String, usize>,
}

#[derive(Debug, Serialize)]
pub struct Quantity {
    pub name: String,
    /// Empty for a pure number.
    pub unit: String,
}

#[derive(Debug, Serialize)]
pub struct Action {
    #[serde(flatten)]
    pub quantity: Quantity,
    #[serde(rename = "type")]
    pub element: Element,
    /// Such as `server == 0`. Elsewhere this output was never trained, and means nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_when: Option<String>,
}

impl Interface {
    /// Fails unless the legend explains this layout's numbers.
    pub(crate) fn new(layout: &PolicyLayout, legend: &Legend) -> Result<Self, String> {
        let widths = layout.heads.iter().map(|head| (head, head.distribution.action_width()));
        let heads: Vec<_> = widths.flat_map(|(head, width)| vec![head; width]).collect();
        if legend.inputs.len() != layout.architecture.inputs || legend.outputs.len() != heads.len()
        {
            return Err("its legend has other numbers than its network".to_string());
        }
        let agents = Some(layout.networks).filter(|&networks| networks > 1);
        let mut interface =
            Self { inputs: vec![], agents, outputs: vec![], columns: HashMap::new() };
        legend.inputs.iter().for_each(|input| interface.take(&input.name, &input.unit));
        let mut taken = HashSet::from(["", OBSERVATION, AGENT]);
        for (output, head) in legend.outputs.iter().zip(heads) {
            let name = &output.name;
            let element = match (&output.decoding, head.distribution) {
                _ if name.starts_with(INNER) || !taken.insert(name) => {
                    return Err(format!("an output cannot be named {name:?}"));
                }
                (Decoding::Sign, Distribution::Gaussian { .. })
                | (Decoding::Index, Distribution::Categorical { .. }) => Element::Int64,
                (Decoding::Range { high, .. }, Distribution::Gaussian { .. }) => {
                    if let Bound::Own { name, unit } = high {
                        interface.take(name, unit);
                    }
                    Element::Float32
                }
                (Decoding::Levels(levels), Distribution::Categorical { choices })
                    if levels.len() == choices =>
                {
                    Element::Float32
                }
                _ => return Err(format!("its legend does not fit the head of {name:?}")),
            };
            let used_when = head.used_when.map(|when| {
                format!(
                    "{} {} 0",
                    legend.outputs[when.column].name,
                    if when.is_zero { "==" } else { "!=" }
                )
            });
            let quantity = Quantity { name: name.clone(), unit: output.unit.to_string() };
            interface.outputs.push(Action { quantity, element, used_when });
        }
        Ok(interface)
    }

    /// Of a quantity that the legend names.
    pub(crate) fn column(&self, name: &str) -> usize {
        self.columns[name]
    }

    /// A quantity has one column, however often it is used.
    fn take(&mut self, name: &str, unit: &str) {
        self.columns.entry(name.to_string()).or_insert_with(|| {
            self.inputs.push(Quantity { name: name.to_string(), unit: unit.to_string() });
            self.inputs.len() - 1
        });
    }
}
