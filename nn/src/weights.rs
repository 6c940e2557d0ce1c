//! A stack of networks in host memory: what policies and checkpoints hold and what actors run.

use std::ops::Range;

use crate::architecture::Architecture;
use crate::buffer::Buffer;
use crate::native;

#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    pub(crate) architecture: Architecture,
    pub(crate) networks: Vec<Buffer>,
}

impl Weights {
    pub fn zeros(architecture: &Architecture, networks: usize) -> Self {
        let networks = (0..networks).map(|_| Buffer::filled(architecture.parameters(), 0.0));
        Self { architecture: architecture.clone(), networks: networks.collect() }
    }

    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    pub fn networks(&self) -> usize {
        self.networks.len()
    }

    /// One network's parameters, laid out as [`Architecture::tensors`] says.
    pub fn parameters(&self, network: usize) -> &[f32] {
        &self.networks[network]
    }

    pub fn parameters_mut(&mut self, network: usize) -> &mut [f32] {
        &mut self.networks[network]
    }

    pub fn is_finite(&self) -> bool {
        self.networks.iter().all(|parameters| native::all_finite(parameters))
    }

    /// Runs one network on the native back end: `[rows, inputs]` to `[rows, width]`.
    pub fn predict(&self, network: usize, inputs: &[f32], outputs: &mut [f32]) {
        native::predict(&self.architecture, &self.networks[network], inputs, outputs);
    }

    pub(crate) fn slice(&self, networks: Range<usize>) -> Self {
        Self { architecture: self.architecture.clone(), networks: self.networks[networks].to_vec() }
    }
}
