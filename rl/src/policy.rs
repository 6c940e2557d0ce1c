//! A trained policy: a stack of networks for each group of agents.

use std::sync::OnceLock;

use brink_common::legend::Input;
use brink_nn::Weights;
use sha2::{Digest, Sha256};

use crate::tensors::{ReadError, Tensors};
use crate::{ActorLayout, PolicyLayout, stack_name};

/// Turns one feature from the scenario's scaling into the one that a policy was trained on.
#[derive(Clone, Debug)]
pub struct InputRescaling {
    pub trained: Input,
    pub given: Input,
}

#[derive(Debug)]
pub struct Policy {
    pub layout: PolicyLayout,
    /// For each group this has an entry for each feature, or none if its scaling is the scenario's.
    pub rescalings: Vec<Vec<InputRescaling>>,
    weights: Vec<Weights>,
    sha256: OnceLock<String>,
}

impl Policy {
    /// `weights` has a stack for each group.
    pub fn new(layout: PolicyLayout, weights: Vec<Weights>) -> Self {
        assert_eq!(layout.actors.len(), weights.len());
        for (actor, weights) in layout.actors.iter().zip(&weights) {
            assert!(actor.architecture == *weights.architecture());
            assert_eq!(actor.networks, weights.networks());
        }
        let rescalings = vec![Vec::new(); weights.len()];
        Self { layout, rescalings, weights, sha256: OnceLock::new() }
    }

    /// Reads back what [`Self::write`] wrote.
    pub fn read(layout: &PolicyLayout, tensors: &Tensors, name: &str) -> Result<Self, ReadError> {
        let read = |(group, actor): (usize, &ActorLayout)| {
            tensors.weights(&stack_name(name, group), &actor.architecture, actor.networks)
        };
        let weights = layout.actors.iter().enumerate().map(read).collect::<Result<_, _>>()?;
        Ok(Self::new(layout.clone(), weights))
    }

    pub fn write(&self, tensors: &mut Tensors, name: &str) {
        for (group, weights) in self.weights.iter().enumerate() {
            tensors.insert_weights(&stack_name(name, group), weights);
        }
    }

    /// Returns each group's stack.
    pub fn weights(&self) -> &[Weights] {
        &self.weights
    }

    /// Returns every network's parameters in turn, as little-endian `f32`.
    pub fn parameter_bytes(&self) -> Vec<u8> {
        self.parameter_slices().collect::<Vec<_>>().concat()
    }

    pub fn from_parameter_bytes(layout: PolicyLayout, mut bytes: &[u8]) -> Result<Self, String> {
        let size = |actor: &ActorLayout| actor.architecture.parameters() * size_of::<f32>();
        if bytes.len() != layout.parameter_count() * size_of::<f32>() {
            return Err(format!("{} bytes are not the weights of this policy", bytes.len()));
        }
        let mut stacks = Vec::new();
        for actor in &layout.actors {
            let mut weights = Weights::zeros(&actor.architecture, actor.networks);
            for network in 0..actor.networks {
                let (own, rest) = bytes.split_at(size(actor));
                bytemuck::cast_slice_mut(weights.parameters_mut(network)).copy_from_slice(own);
                bytes = rest;
            }
            stacks.push(weights);
        }
        Ok(Self::new(layout, stacks))
    }

    /// Returns the hash of [`Self::parameter_bytes`], in hexadecimal.
    pub fn sha256(&self) -> &str {
        self.sha256.get_or_init(|| {
            let hasher = self.parameter_slices().fold(Sha256::new(), Digest::chain_update);
            hex::encode(hasher.finalize())
        })
    }

    fn parameter_slices(&self) -> impl Iterator<Item = &[u8]> {
        self.weights.iter().flat_map(|weights| {
            (0..weights.networks()).map(|network| bytemuck::cast_slice(weights.parameters(network)))
        })
    }
}
