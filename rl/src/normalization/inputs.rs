//! What a group's networks are given for an observation.

use brink_nn::{Array, Backend};

use super::Normalizer;
use crate::ActorLayout;

/// Makes a network's input: the observation, normalised if the policy does that, and then the code
/// of the agent's index if a shared network tells its agents apart.
#[derive(Clone, Copy)]
pub struct InputEncoder<'a> {
    pub layout: &'a ActorLayout,
    pub normalizer: Option<&'a Normalizer>,
}

impl InputEncoder<'_> {
    /// Writes the input of the group's agent of this index.
    #[inline]
    pub fn encode(self, observation: &[f32], member: usize, input: &mut [f32]) {
        let (features, code) = input.split_at_mut(observation.len());
        features.copy_from_slice(observation);
        if let Some(normalizer) = self.normalizer {
            normalizer.apply(features);
        }
        if !code.is_empty() {
            self.layout.write_identity(member, code);
        }
    }

    /// Does what [`Self::encode`] does, to observations that are on a back end already.
    pub fn encode_all<B: Backend>(
        self,
        backend: &B,
        mut observations: Array<B>,
        members: impl Iterator<Item = usize>,
    ) -> Array<B> {
        if let Some(normalizer) = self.normalizer {
            observations = normalizer.apply_to(backend, observations);
        }
        let width = self.layout.identity_width();
        if width == 0 {
            return observations;
        }
        let mut codes = vec![0.0; observations.row_count() * width];
        for (code, member) in codes.chunks_exact_mut(width).zip(members) {
            self.layout.write_identity(member, code);
        }
        Array::concat([&observations, &backend.upload(codes, width)])
    }
}
