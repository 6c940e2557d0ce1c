//! What the numbers of an observation and an action mean, as plain data. An exported policy
//! takes and gives the physical quantities.

use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use crate::env_spec::AgentGroup;
use crate::shapes::Distribution;

/// The names, units and scaling of a scenario's observation and action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Legend {
    /// An entry for each feature of an observation. Those with the same name show the same
    /// quantity.
    pub inputs: Vec<Input>,
    /// An entry for each component of an action.
    pub outputs: Vec<Output>,
}

/// One feature of an observation. Its value is `scale · curve(quantity) + shift`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    /// The unit, which is empty for a dimensionless quantity.
    pub unit: String,
    pub curve: Curve,
    pub scale: f64,
    pub shift: f64,
}

/// The transform that a quantity goes through before it is scaled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Curve {
    Linear,
    /// The quantity in decibels: 10·log₁₀ x.
    Decibel,
    /// The square root.
    Root,
    /// The ratio x / (x + half), which stays below 1 however large x is.
    Squash {
        half: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub unit: String,
    pub decoding: Decoding,
}

/// How a component of an action becomes a physical quantity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decoding {
    /// A Gaussian head's number gives 1 if it is at least 0, and otherwise 0.
    Sign,
    /// A Gaussian head's number is mapped linearly from [-1, 1] onto the range. A categorical head's
    /// choices are evenly spaced over it, from one end to the other.
    Range { low: f64, high: Bound },
    /// A categorical head's choice is given as its index.
    Index,
    /// A categorical head's choice selects one of these values.
    Levels(Vec<f64>),
    /// The component lies between these ends, given for each agent or once for all. A Gaussian head's
    /// number is mapped linearly onto them, and a categorical head's choice is added to the lower.
    Ends(Vec<[f64; 2]>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    Fixed(f64),
    /// A quantity of the agent's own, which need not be among those observed.
    Own {
        name: String,
        unit: String,
    },
}

impl Input {
    pub fn new(name: impl Into<String>, unit: &str, curve: Curve, scale: f64) -> Self {
        Self { name: name.into(), unit: unit.into(), curve, scale, shift: 0.0 }
    }

    /// Shifts the feature so that a transformed quantity of `centre` is observed as 0.
    #[must_use]
    pub fn around(self, centre: f64) -> Self {
        Self { shift: -self.scale * centre, ..self }
    }

    #[inline]
    pub fn observe(&self, quantity: f64) -> f32 {
        let transformed = match self.curve {
            Curve::Linear => quantity,
            Curve::Decibel => 10.0 * libm::log10(quantity),
            Curve::Root => quantity.sqrt(),
            Curve::Squash { half } => quantity / (quantity + half),
        };
        (self.scale * transformed + self.shift) as f32
    }

    /// Converts `number` from the scaling of `other`, which has the same curve, to this input's.
    pub fn rescale_from(&self, other: &Self, number: f32) -> f32 {
        if other.scale == 0.0 {
            return number;
        }
        let unscaled = (f64::from(number) - other.shift) / other.scale;
        let transformed = match (self.curve, other.curve) {
            (Curve::Squash { half }, Curve::Squash { half: other_half }) => {
                let squashed = unscaled.clamp(0.0, 1.0);
                squashed * other_half / (squashed * other_half + (1.0 - squashed) * half)
            }
            _ => unscaled,
        };
        (self.scale * transformed + self.shift) as f32
    }
}

impl Output {
    pub fn new(name: impl Into<String>, unit: &str, decoding: Decoding) -> Self {
        Self { name: name.into(), unit: unit.into(), decoding }
    }
}

/// The choices from the lowest value to the highest.
fn level_order(decoding: &Decoding) -> Vec<usize> {
    let Decoding::Levels(levels) = decoding else { return Vec::new() };
    let mut choices = Vec::from_iter(0..levels.len());
    choices.sort_by(|&a, &b| levels[a].total_cmp(&levels[b]));
    choices
}

impl Legend {
    /// Fails, with the reason, if a policy that was trained under this legend would misread
    /// `other`. Scales may differ, since they are what lets one policy play in networks of other
    /// sizes.
    pub fn check_same_meaning(&self, other: &Self) -> Result<(), String> {
        if self.inputs.len() != other.inputs.len() || self.outputs.len() != other.outputs.len() {
            return Err("its observation or action has other numbers".to_string());
        }
        for (column, (trained, current)) in self.inputs.iter().zip(&other.inputs).enumerate() {
            let name = &trained.name;
            let found = &current.name;
            if name != found {
                return Err(format!(
                    "it observes {name:?} at {column}, where the scenario has {found:?}"
                ));
            }
            if trained.unit != current.unit
                || discriminant(&trained.curve) != discriminant(&current.curve)
            {
                return Err(format!("it observes {name:?} in another unit or form"));
            }
        }
        for (trained, current) in self.outputs.iter().zip(&other.outputs) {
            let name = &trained.name;
            let found = &current.name;
            if name != found {
                return Err(format!("it decides {name:?}, where the scenario takes {found:?}"));
            }
            // Ends only move and stretch what the head gives, so any head may have them.
            let has_ends = |output: &Output| matches!(output.decoding, Decoding::Ends(_));
            let is_same_form = discriminant(&trained.decoding) == discriminant(&current.decoding);
            if trained.unit != current.unit
                || !(is_same_form || has_ends(trained) || has_ends(current))
            {
                return Err(format!("it gives {name:?} in another unit or form"));
            }
            if level_order(&trained.decoding) != level_order(&current.decoding) {
                return Err(format!("it knows the levels of {name:?} in another order"));
            }
        }
        Ok(())
    }

    /// The identity legend, in which every number stands for itself.
    pub fn plain(group: &AgentGroup) -> Self {
        let input = |index| Input::new(format!("observation_{index}"), "", Curve::Linear, 1.0);
        let decodings = group.heads.iter().flat_map(|head| match head.distribution {
            Distribution::Gaussian { size } => {
                vec![Decoding::Range { low: -1.0, high: Bound::Fixed(1.0) }; size]
            }
            Distribution::Categorical { .. } => vec![Decoding::Index],
        });
        let output = |(index, decoding)| Output::new(format!("action_{index}"), "", decoding);
        Self {
            inputs: (0..group.observation).map(input).collect(),
            outputs: decodings.enumerate().map(output).collect(),
        }
    }
}
