//! A trained policy: a stack of networks for each group of agents.

use std::sync::OnceLock;

use brink_common::legend::Input;
use brink_nn::Weights;
use sha2::{Digest, Sha256};

use crate::normalization::{InputEncoder, Normalizer};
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
    normalizers: Vec<Option<Normalizer>>,
    sha256: OnceLock<String>,
}

impl Policy {
    /// `weights` and `normalizers` have an entry for each group.
    pub fn new(
        layout: PolicyLayout,
        weights: Vec<Weights>,
        normalizers: Vec<Option<Normalizer>>,
    ) -> Self {
        assert_eq!([layout.actors.len(); 2], [weights.len(), normalizers.len()]);
        for (group, actor) in layout.actors.iter().enumerate() {
            assert!(actor.architecture == *weights[group].architecture());
            assert_eq!(actor.networks, weights[group].networks());
            assert_eq!(actor.is_normalized, normalizers[group].is_some());
        }
        let rescalings = vec![Vec::new(); weights.len()];
        Self { layout, rescalings, weights, normalizers, sha256: OnceLock::new() }
    }

    /// Reads back what [`Self::write`] wrote.
    pub fn read(layout: &PolicyLayout, tensors: &Tensors, name: &str) -> Result<Self, ReadError> {
        let read = |(group, actor): (usize, &ActorLayout)| {
            tensors.weights(&stack_name(name, group), &actor.architecture, actor.networks)
        };
        let weights = layout.actors.iter().enumerate().map(read).collect::<Result<_, _>>()?;
        Ok(Self::new(layout.clone(), weights, Self::read_normalizers(layout, tensors, name)?))
    }

    pub(crate) fn read_normalizers(
        layout: &PolicyLayout,
        tensors: &Tensors,
        name: &str,
    ) -> Result<Vec<Option<Normalizer>>, ReadError> {
        let read = |(group, actor): (usize, &ActorLayout)| {
            let name = normalizer_name(name, group);
            let width = actor.observation_width();
            actor.is_normalized.then(|| Normalizer::read(tensors, &name, width)).transpose()
        };
        layout.actors.iter().enumerate().map(read).collect()
    }

    pub fn write(&self, tensors: &mut Tensors, name: &str) {
        for (group, weights) in self.weights.iter().enumerate() {
            tensors.insert_weights(&stack_name(name, group), weights);
        }
        Self::write_normalizers(&self.normalizers, tensors, name);
    }

    pub(crate) fn write_normalizers(all: &[Option<Normalizer>], tensors: &mut Tensors, name: &str) {
        for (group, normalizer) in all.iter().enumerate() {
            if let Some(normalizer) = normalizer {
                normalizer.write(tensors, &normalizer_name(name, group));
            }
        }
    }

    /// Returns the policy of one group alone.
    pub fn of_group(&self, group: usize) -> Self {
        let actors = vec![self.layout.actors[group].clone()];
        let layout = PolicyLayout { actors, stance: self.layout.stance };
        Self::new(layout, vec![self.weights[group].clone()], vec![self.normalizers[group].clone()])
    }

    /// Returns the statistics of each group's observations, where it has them.
    pub fn normalizers(&self) -> &[Option<Normalizer>] {
        &self.normalizers
    }

    pub fn encoder(&self, group: usize) -> InputEncoder<'_> {
        let normalizer = self.normalizers[group].as_ref();
        InputEncoder { layout: &self.layout.actors[group], normalizer }
    }

    /// Returns each group's stack.
    pub fn weights(&self) -> &[Weights] {
        &self.weights
    }

    /// Returns every network's parameters in turn and then the statistics, as little-endian `f32`.
    pub fn parameter_bytes(&self) -> Vec<u8> {
        self.parameter_slices().collect::<Vec<_>>().concat()
    }

    pub fn from_parameter_bytes(layout: PolicyLayout, mut bytes: &[u8]) -> Result<Self, String> {
        let size = |actor: &ActorLayout| actor.architecture.parameters() * size_of::<f32>();
        let statistics = |actor: &ActorLayout| {
            actor.is_normalized.then(|| Normalizer::number_count(actor.observation_width()))
        };
        let all_statistics: usize = layout.actors.iter().filter_map(statistics).sum();
        if bytes.len() != (layout.parameter_count() + all_statistics) * size_of::<f32>() {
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
        let mut numbers = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        let mut take = |count| Normalizer::from_numbers(numbers.by_ref().take(count).collect());
        let normalizers = layout.actors.iter().map(|it| statistics(it).map(&mut take)).collect();
        Ok(Self::new(layout, stacks, normalizers))
    }

    /// Returns the hash that a policy with these [`Self::parameter_bytes`] has.
    pub fn sha256_of(bytes: &[u8]) -> String {
        hex::encode(Sha256::digest(bytes))
    }

    /// Returns the hash of [`Self::parameter_bytes`], in hexadecimal.
    pub fn sha256(&self) -> &str {
        self.sha256.get_or_init(|| {
            let hasher = self.parameter_slices().fold(Sha256::new(), Digest::chain_update);
            hex::encode(hasher.finalize())
        })
    }

    fn parameter_slices(&self) -> impl Iterator<Item = &[u8]> {
        let networks = (self.weights.iter())
            .flat_map(|weights| (0..weights.networks()).map(|network| weights.parameters(network)));
        let statistics = self.normalizers.iter().flatten().map(Normalizer::numbers);
        networks.chain(statistics).map(bytemuck::cast_slice)
    }
}

fn normalizer_name(name: &str, group: usize) -> String {
    format!("{}.observation", stack_name(name, group))
}
