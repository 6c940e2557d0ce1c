//! What the numbers of an observation and an action mean, as plain data. An exported policy
//! takes and gives the physical quantities.

use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use crate::shapes::{Distribution, Shapes};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Legend {
    /// One for each number of an observation. Those with the same name show the same quantity.
    pub inputs: Vec<Input>,
    /// One for each number of an action.
    pub outputs: Vec<Output>,
}

/// The observed number is `scale · curve(quantity) + shift`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    /// Empty for a pure number.
    pub unit: String,
    pub curve: Curve,
    pub scale: f64,
    pub shift: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Curve {
    Linear,
    /// 10·log₁₀ x
    Decibel,
    Root,
    /// x / (x + half), which stays below 1 however large x is.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decoding {
    /// Of a Gaussian head: 1 from 0 up, else 0.
    Sign,
    /// Of a Gaussian head: [-1, 1] maps linearly onto the range.
    Range { low: f64, high: Bound },
    /// Of a categorical head: the choice's index.
    Index,
    /// Of a categorical head: a value for each choice.
    Levels(Vec<f64>),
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

    /// Shows `centre` as 0.
    #[must_use]
    pub fn around(self, centre: f64) -> Self {
        Self { shift: -self.scale * centre, ..self }
    }

    #[inline]
    pub fn observe(&self, quantity: f64) -> f32 {
        let curved = match self.curve {
            Curve::Linear => quantity,
            Curve::Decibel => 10.0 * libm::log10(quantity),
            Curve::Root => quantity.sqrt(),
            Curve::Squash { half } => quantity / (quantity + half),
        };
        (self.scale * curved + self.shift) as f32
    }

    /// What this would show of the quantity that `other`, of the same curve, shows as `number`.
    pub fn reread(&self, other: &Self, number: f32) -> f32 {
        if other.scale == 0.0 {
            return number;
        }
        let curved =
            match ((f64::from(number) - other.shift) / other.scale, self.curve, other.curve) {
                (share, Curve::Squash { half }, Curve::Squash { half: theirs }) => {
                    let share = share.clamp(0.0, 1.0);
                    share * theirs / (share * theirs + (1.0 - share) * half)
                }
                (curved, ..) => curved,
            };
        (self.scale * curved + self.shift) as f32
    }
}

impl Output {
    pub fn new(name: impl Into<String>, unit: &str, decoding: Decoding) -> Self {
        Self { name: name.into(), unit: unit.into(), decoding }
    }
}

/// The choices from the lowest value to the highest.
fn ranking(decoding: &Decoding) -> Vec<usize> {
    let Decoding::Levels(levels) = decoding else { return Vec::new() };
    let mut choices = Vec::from_iter(0..levels.len());
    choices.sort_by(|&a, &b| levels[a].total_cmp(&levels[b]));
    choices
}

impl Legend {
    /// Why a policy that was trained under this legend would misread `other`. Scales may differ,
    /// since they are what lets one policy play in networks of other sizes.
    pub fn check_same_meaning(&self, other: &Self) -> Result<(), String> {
        if (self.inputs.len(), self.outputs.len()) != (other.inputs.len(), other.outputs.len()) {
            return Err("its observation or action has other numbers".to_string());
        }
        for (place, (own, given)) in self.inputs.iter().zip(&other.inputs).enumerate() {
            let (name, found) = (&own.name, &given.name);
            if name != found {
                return Err(format!(
                    "it observes {name:?} at {place}, where the scenario has {found:?}"
                ));
            }
            if own.unit != given.unit || discriminant(&own.curve) != discriminant(&given.curve) {
                return Err(format!("it observes {name:?} in another unit or form"));
            }
        }
        for (own, given) in self.outputs.iter().zip(&other.outputs) {
            let (name, found) = (&own.name, &given.name);
            if name != found {
                return Err(format!("it decides {name:?}, where the scenario takes {found:?}"));
            }
            if own.unit != given.unit
                || discriminant(&own.decoding) != discriminant(&given.decoding)
            {
                return Err(format!("it gives {name:?} in another unit or form"));
            }
            if ranking(&own.decoding) != ranking(&given.decoding) {
                return Err(format!("it knows the levels of {name:?} in another order"));
            }
        }
        Ok(())
    }

    /// Every number stands for itself.
    pub fn plain(shapes: &Shapes) -> Self {
        let input = |index| Input::new(format!("observation_{index}"), "", Curve::Linear, 1.0);
        let decodings = shapes.heads.iter().flat_map(|head| match head.distribution {
            Distribution::Gaussian { size } => {
                vec![Decoding::Range { low: -1.0, high: Bound::Fixed(1.0) }; size]
            }
            Distribution::Categorical { .. } => vec![Decoding::Index],
        });
        let output = |(index, decoding)| Output::new(format!("action_{index}"), "", decoding);
        Self {
            inputs: (0..shapes.observation).map(input).collect(),
            outputs: decodings.enumerate().map(output).collect(),
        }
    }
}
