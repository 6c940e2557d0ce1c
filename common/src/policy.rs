//! A trained policy: a stack of networks, and how agents use it.

use std::sync::OnceLock;

use brink_nn::{Activation, Architecture, Weights};
use brink_sim::legend::Input;
use brink_sim::{Distribution, Head, Shapes, Stance};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// ½·ln 2π, of a Gaussian head's log-density: the same where it is played and where it is learned.
pub const GAUSSIAN_CONSTANT: f32 = 0.918_938_5;

/// A network's row holds each head's means (before tanh) or logits, then each Gaussian's log σ
/// if the policy learns one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyLayout {
    pub architecture: Architecture,
    /// One that all agents share, or one for each.
    pub networks: usize,
    pub heads: Vec<Head>,
    pub stance: Stance,
}

impl PolicyLayout {
    pub fn new(
        shapes: &Shapes,
        stance: Stance,
        networks: usize,
        hidden: &[usize],
        activation: Activation,
    ) -> Self {
        let distributions = shapes.heads.iter().map(|head| head.distribution);
        let gaussians =
            distributions.clone().filter(|d| matches!(d, Distribution::Gaussian { .. }));
        let architecture = Architecture {
            inputs: shapes.observation,
            hidden: hidden.to_vec(),
            activation,
            outputs: distributions.map(Distribution::output_width).sum(),
            constants: gaussians.map(Distribution::output_width).sum(),
        };
        Self { architecture, networks, heads: shapes.heads.clone(), stance }
    }

    /// The same with no log σ, for a policy whose noise comes from outside.
    #[must_use]
    pub fn without_spread(mut self) -> Self {
        self.architecture.constants = 0;
        self
    }

    pub fn network_of(&self, agent: usize) -> usize {
        if self.networks == 1 { 0 } else { agent }
    }

    /// Where each head sits in an action and in a network's row.
    pub fn places(&self) -> Vec<HeadPlace> {
        let (mut action, mut output, mut log_std) = (0, 0, self.architecture.outputs);
        let take = |next: &mut usize, width| std::mem::replace(next, *next + width)..*next;
        let place = |&head: &Head| HeadPlace {
            head,
            action: take(&mut action, head.distribution.action_width()),
            output: take(&mut output, head.distribution.output_width()),
            log_std: match head.distribution {
                Distribution::Gaussian { size } if self.architecture.constants > 0 => {
                    take(&mut log_std, size)
                }
                _ => 0..0,
            },
        };
        self.heads.iter().map(place).collect()
    }

    /// Whether a layout that was read from outside describes one network, and can be computed with.
    pub(crate) fn is_sound(&self) -> bool {
        let Architecture { outputs, constants, .. } = self.architecture;
        let widths = self.heads.iter().map(|head| head.distribution.output_width());
        if self.networks == 0
            || !self.architecture.is_sound()
            || widths.clone().any(|width| !(1..=outputs).contains(&width))
            || widths.sum::<usize>() != outputs
        {
            return false;
        }
        let places = self.places();
        places.iter().map(|place| place.log_std.len()).sum::<usize>() == constants
            && places
                .iter()
                .all(|at| at.head.used_when.is_none_or(|when| when.column < at.action.start))
    }

    /// Why the policy cannot play a scenario with these shapes.
    pub fn check_fit(&self, shapes: &Shapes) -> Result<(), String> {
        let Self { architecture, networks, .. } = self;
        if architecture.inputs != shapes.observation {
            let (own, other) = (architecture.inputs, shapes.observation);
            return Err(format!("it observes {own} numbers, and the scenario gives {other}"));
        }
        let fitting =
            Self::new(shapes, self.stance, 1, &architecture.hidden, architecture.activation);
        let fitting = if architecture.constants == 0 { fitting.without_spread() } else { fitting };
        if self.heads != shapes.heads || *architecture != fitting.architecture {
            return Err("the scenario's actions are not those that it was trained on".to_string());
        }
        if *networks != 1 && *networks != shapes.agents {
            let agents = shapes.agents;
            return Err(format!("it has a network for each of {networks} agents, not {agents}"));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadPlace {
    pub head: Head,
    pub action: std::ops::Range<usize>,
    pub output: std::ops::Range<usize>,
    /// Empty unless the head is Gaussian and the policy learns its σ.
    pub log_std: std::ops::Range<usize>,
}

impl HeadPlace {
    pub fn is_continuous(&self) -> bool {
        matches!(self.head.distribution, Distribution::Gaussian { .. })
    }
}

#[derive(Debug)]
pub struct Policy {
    pub layout: PolicyLayout,
    /// If it must be shown other scales than the scenario's: for each input, its own and that.
    pub rereading: Vec<[Input; 2]>,
    weights: Weights,
    sha256: OnceLock<String>,
}

impl Policy {
    pub fn new(layout: PolicyLayout, weights: Weights) -> Self {
        assert!(layout.architecture == *weights.architecture());
        assert_eq!(layout.networks, weights.networks());
        Self { layout, rereading: Vec::new(), weights, sha256: OnceLock::new() }
    }

    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// Every network's parameters in turn, as little-endian `f32`.
    pub fn parameter_bytes(&self) -> Vec<u8> {
        self.parameter_slices().collect::<Vec<_>>().concat()
    }

    pub fn from_parameter_bytes(layout: PolicyLayout, bytes: &[u8]) -> Result<Self, String> {
        let size = layout.architecture.parameters() * size_of::<f32>();
        if bytes.len() != size * layout.networks {
            return Err(format!("{} bytes are not the weights of this policy", bytes.len()));
        }
        let mut weights = Weights::zeros(&layout.architecture, layout.networks);
        for (network, part) in bytes.chunks(size).enumerate() {
            bytemuck::cast_slice_mut(weights.parameters_mut(network)).copy_from_slice(part);
        }
        Ok(Self::new(layout, weights))
    }

    /// Of [`Self::parameter_bytes`], in hexadecimal.
    pub fn sha256(&self) -> &str {
        self.sha256.get_or_init(|| {
            hex::encode(
                self.parameter_slices().fold(Sha256::new(), Digest::chain_update).finalize(),
            )
        })
    }

    fn parameter_slices(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.layout.networks).map(|index| bytemuck::cast_slice(self.weights.parameters(index)))
    }
}
