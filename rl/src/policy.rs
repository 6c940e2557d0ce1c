//! A trained policy: a stack of networks, and how agents use it.

use std::sync::OnceLock;

use brink_common::legend::Input;
use brink_common::{Distribution, Head, Shapes, Stance};
use brink_nn::{Activation, Architecture, Weights};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The constant ½·ln 2π in a Gaussian's log-density. Rollouts and updates must use the same one.
pub const GAUSSIAN_CONSTANT: f32 = 0.918_938_5;

/// The shape of a policy. A network's output row holds each head's means (before tanh) or logits,
/// then each Gaussian's log σ if the policy learns one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyLayout {
    pub architecture: Architecture,
    /// The number of networks: one that all agents share, or one for each agent.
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

    /// Returns the same layout with no log σ, for a policy whose noise comes from outside.
    #[must_use]
    pub fn without_spread(mut self) -> Self {
        self.architecture.constants = 0;
        self
    }

    pub fn network_of(&self, agent: usize) -> usize {
        if self.networks == 1 { 0 } else { agent }
    }

    /// Returns the columns that each head has in an action and in a network's output row.
    pub fn places(&self) -> Vec<HeadPlace> {
        let mut next_action = 0;
        let mut next_output = 0;
        let mut next_log_std = self.architecture.outputs;
        let take = |next: &mut usize, width| {
            let start = *next;
            *next += width;
            start..*next
        };
        let place = |&head: &Head| HeadPlace {
            head,
            action: take(&mut next_action, head.distribution.action_width()),
            output: take(&mut next_output, head.distribution.output_width()),
            log_std: match head.distribution {
                Distribution::Gaussian { size } if self.architecture.constants > 0 => {
                    take(&mut next_log_std, size)
                }
                _ => 0..0,
            },
        };
        self.heads.iter().map(place).collect()
    }

    /// Returns whether a layout that was read from outside is consistent and safe to compute with.
    pub fn is_sound(&self) -> bool {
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
        let log_stds: usize = places.iter().map(|place| place.log_std.len()).sum();
        // A head's mask may depend only on the actions of the heads before it.
        let has_valid_mask = |place: &HeadPlace| {
            place.head.used_when.is_none_or(|when| when.column < place.action.start)
        };
        log_stds == constants && places.iter().all(has_valid_mask)
    }

    /// Checks that the policy can play a scenario with these shapes, and says why if it cannot.
    pub fn check_fit(&self, shapes: &Shapes) -> Result<(), String> {
        let Self { architecture, networks, .. } = self;
        if architecture.inputs != shapes.observation {
            let inputs = architecture.inputs;
            let observed = shapes.observation;
            return Err(format!("it observes {inputs} numbers, and the scenario gives {observed}"));
        }
        let expected =
            Self::new(shapes, self.stance, 1, &architecture.hidden, architecture.activation);
        let expected =
            if architecture.constants == 0 { expected.without_spread() } else { expected };
        if self.heads != shapes.heads || *architecture != expected.architecture {
            return Err("the scenario's actions are not those that it was trained on".to_string());
        }
        if *networks != 1 && *networks != shapes.agents {
            let agents = shapes.agents;
            return Err(format!("it has a network for each of {networks} agents, not {agents}"));
        }
        Ok(())
    }
}

/// The columns of one action head, in an action and in a network's output row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadPlace {
    pub head: Head,
    pub action: std::ops::Range<usize>,
    pub output: std::ops::Range<usize>,
    /// This range is empty unless the head is Gaussian and the policy learns its σ.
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
    /// For each input, the scaling that the policy was trained on and then the scenario's. It is
    /// empty unless observations must be rescaled from the one to the other.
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

    /// Returns every network's parameters in turn, as little-endian `f32`.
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

    /// Returns the hash of [`Self::parameter_bytes`], in hexadecimal.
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
