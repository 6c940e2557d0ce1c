//! A model's inputs and outputs, as its metadata describes them.

use std::collections::{HashMap, HashSet};

use brink_common::Distribution;
use brink_common::legend::{Bound, Decoding, Legend};
use brink_rl::ActorLayout;
use serde::Serialize;

use crate::graph::INTERNAL_PREFIX;
use crate::onnx::ElementType;
use crate::{ACTION_MASK, AGENT, NEXT_STATE, OBSERVATION, STATE};

#[derive(Debug, Serialize)]
pub struct Interface {
    /// The columns of the input `observation`.
    pub inputs: Vec<Quantity>,
    /// The number of agents, if the model needs to know whose row it is. The input `agent` then
    /// says so.
    pub agents: Option<usize>,
    /// Whether `agent` may be left out, in which case the rows are those of the agents in turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_agent_optional: bool,
    /// The columns of the input `action_mask`, if the policy was trained with masks. It has 1 for
    /// each allowed choice of each categorical output, in order, and 0 for the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_mask: Option<usize>,
    /// The columns of the input `state` and of the output `next_state`, if the policy has memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<usize>,
    pub outputs: Vec<ActionOutput>,
    #[serde(skip)]
    columns: HashMap<String, usize>,
}

#[derive(Debug, Serialize)]
pub struct Quantity {
    pub name: String,
    /// The unit, which is empty for a dimensionless quantity.
    pub unit: String,
}

#[derive(Debug, Serialize)]
pub struct ActionOutput {
    #[serde(flatten)]
    pub quantity: Quantity,
    #[serde(rename = "type")]
    pub element: ElementType,
    /// The condition under which this output is used, such as `server == 0`. Elsewhere it was never
    /// trained, and means nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_when: Option<String>,
}

impl Interface {
    /// Fails unless the legend explains this layout's numbers.
    pub(crate) fn new(layout: &ActorLayout, legend: &Legend) -> Result<Self, String> {
        let widths = layout.heads.iter().map(|head| (head, head.distribution.action_width()));
        let heads: Vec<_> = widths.flat_map(|(head, width)| vec![head; width]).collect();
        if legend.inputs.len() != layout.observation_width() || legend.outputs.len() != heads.len()
        {
            return Err("its legend has other numbers than its network".to_string());
        }
        let ends = legend.outputs.iter().map(|output| match &output.decoding {
            Decoding::Ends(ends) => ends.len(),
            _ => 1,
        });
        let agents = ends.fold(layout.networks.max(layout.identities), usize::max);
        let mut interface = Self {
            inputs: Vec::new(),
            agents: (agents > 1).then_some(agents),
            is_agent_optional: agents > 1 && layout.networks == 1,
            action_mask: layout.is_masked.then(|| layout.agent_group(1).mask()),
            state: layout.architecture.is_recurrent.then(|| layout.architecture.state_size()),
            outputs: Vec::new(),
            columns: HashMap::new(),
        };
        legend.inputs.iter().for_each(|input| interface.add_input(&input.name, &input.unit));
        let mut used_names = HashSet::from(["", OBSERVATION, AGENT, ACTION_MASK]);
        used_names.extend(interface.state.iter().flat_map(|_| [STATE, NEXT_STATE]));
        for (output, head) in legend.outputs.iter().zip(heads) {
            let name = &output.name;
            let element = match (&output.decoding, head.distribution) {
                _ if name.starts_with(INTERNAL_PREFIX) || !used_names.insert(name) => {
                    return Err(format!("an output cannot be named {name:?}"));
                }
                (Decoding::Sign, Distribution::Gaussian { .. })
                | (Decoding::Index, Distribution::Categorical { .. }) => ElementType::Int64,
                (
                    Decoding::Range { high, .. },
                    Distribution::Gaussian { .. } | Distribution::Categorical { choices: 2.. },
                ) => {
                    if let Bound::Own { name, unit } = high {
                        interface.add_input(name, unit);
                    }
                    ElementType::Float32
                }
                (Decoding::Ends(ends), _) if [1, agents].contains(&ends.len()) => {
                    if head.is_continuous() { ElementType::Float32 } else { ElementType::Int64 }
                }
                (Decoding::Levels(levels), Distribution::Categorical { choices })
                    if levels.len() == choices =>
                {
                    ElementType::Float32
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
            interface.outputs.push(ActionOutput { quantity, element, used_when });
        }
        Ok(interface)
    }

    /// The input column of a quantity that the legend names.
    pub(crate) fn column(&self, name: &str) -> usize {
        self.columns[name]
    }

    /// Adds an input column for a quantity, unless it already has one.
    fn add_input(&mut self, name: &str, unit: &str) {
        self.columns.entry(name.to_string()).or_insert_with(|| {
            self.inputs.push(Quantity { name: name.to_string(), unit: unit.to_string() });
            self.inputs.len() - 1
        });
    }
}
