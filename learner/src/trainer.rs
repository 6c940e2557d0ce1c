//! What the training loop needs of an algorithm.

use brink_common::random::Rng;
use brink_common::{Halt, Stop, Trajectory};
use brink_nn::{Architecture, Snapshot, Weights};
use brink_rl::tensors::{ReadError, Tensors};

/// An algorithm's state, in host memory and the same for every back end.
#[derive(Default)]
pub(crate) struct Saved {
    pub tensors: Tensors,
    /// Optimiser steps taken.
    pub steps: u64,
}

pub(crate) trait Trainer: Send {
    /// Names of what [`Self::update`] returns.
    fn statistics(&self) -> &'static [&'static str];

    /// Update number `index`, from 0, on its own episodes or, off-policy, the whole replay buffer.
    /// After an error the state is half changed, and of no use.
    fn update(&mut self, index: u64, paths: &[Trajectory], stop: &Stop) -> Result<Vec<f64>, Halt>;

    fn actor(&self) -> Weights;

    fn save(&self) -> Saved;
}

const MOMENTS: [&str; 2] = ["adam_m", "adam_v"];

impl Saved {
    /// Inserts an untrained stack, and returns its weights.
    pub fn initialise(
        &mut self,
        name: &str,
        (architecture, networks): (&Architecture, usize),
        (head_gain, constant): (f64, f64),
        rng: &mut Rng,
    ) -> Weights {
        let (gain, normal) = (head_gain as f32, || rng.normal() as f32);
        let weights = Weights::orthogonal(architecture, networks, gain, constant as f32, normal);
        self.insert(name, &Snapshot::untrained(weights.clone()));
        weights
    }

    pub fn insert(&mut self, name: &str, snapshot: &Snapshot) {
        self.tensors.insert_weights(name, &snapshot.weights);
        for (moment, values) in
            MOMENTS.iter().zip([&snapshot.first_moment, &snapshot.second_moment])
        {
            self.tensors.insert_weights(&format!("{name}.{moment}"), values);
        }
    }

    pub fn snapshot(
        &self,
        name: &str,
        architecture: &Architecture,
        networks: usize,
    ) -> Result<Snapshot, ReadError> {
        let read = |prefix: &str| self.tensors.weights(prefix, architecture, networks);
        let [first, second] = MOMENTS.map(|moment| read(&format!("{name}.{moment}")));
        Ok(Snapshot { weights: read(name)?, first_moment: first?, second_moment: second? })
    }
}
