//! What the numbers of an observation and an action mean, as plain data. An exported policy
//! takes and gives the physical quantities.

use crate::shapes::{Distribution, Shapes};

#[derive(Clone, Debug, PartialEq)]
pub struct Legend {
    /// One for each number of an observation. Those with the same name show the same quantity.
    pub inputs: Vec<Input>,
    /// One for each number of an action.
    pub outputs: Vec<Output>,
}

/// The observed number is `scale · curve(quantity) + shift`.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub name: String,
    /// Empty for a pure number.
    pub unit: &'static str,
    pub curve: Curve,
    pub scale: f64,
    pub shift: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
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

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: String,
    pub unit: &'static str,
    pub decoding: Decoding,
}

#[derive(Clone, Debug, PartialEq)]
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

#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Fixed(f64),
    /// A quantity of the agent's own, which need not be among those observed.
    Own {
        name: &'static str,
        unit: &'static str,
    },
}

impl Input {
    pub fn new(name: impl Into<String>, unit: &'static str, curve: Curve, scale: f64) -> Self {
        Self { name: name.into(), unit, curve, scale, shift: 0.0 }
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
}

impl Output {
    pub fn new(name: impl Into<String>, unit: &'static str, decoding: Decoding) -> Self {
        Self { name: name.into(), unit, decoding }
    }
}

impl Legend {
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
