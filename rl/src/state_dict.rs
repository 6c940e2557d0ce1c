//! A model in host memory, the same for every back end.

use brink_nn::{Architecture, TrainingState};

use crate::tensors::{ReadError, Tensors};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateDict {
    pub tensors: Tensors,
    /// The number of optimiser steps taken.
    pub steps: u64,
}

impl StateDict {
    /// Inserts a stack's weights under `name`, and Adam's moments beside them.
    pub fn insert(&mut self, name: &str, state: &TrainingState) {
        self.tensors.insert_weights(name, &state.weights);
        self.tensors.insert_weights(&format!("{name}.adam_m"), &state.first_moment);
        self.tensors.insert_weights(&format!("{name}.adam_v"), &state.second_moment);
    }

    /// Reads back what [`Self::insert`] inserted.
    pub fn get(
        &self,
        name: &str,
        architecture: &Architecture,
        networks: usize,
    ) -> Result<TrainingState, ReadError> {
        let read = |name: &str| self.tensors.weights(name, architecture, networks);
        Ok(TrainingState {
            weights: read(name)?,
            first_moment: read(&format!("{name}.adam_m"))?,
            second_moment: read(&format!("{name}.adam_v"))?,
        })
    }
}
