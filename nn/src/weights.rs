//! A stack of networks in host memory: what policies and checkpoints hold and what actors run.

use std::ops::Range;
#[cfg(feature = "torch")]
use std::sync::Arc;

use crate::architecture::Architecture;
use crate::buffer::Buffer;
use crate::native;
#[cfg(feature = "torch")]
use crate::torch::GpuWeights;

#[derive(Clone, Debug)]
pub struct Weights {
    pub(crate) architecture: Architecture,
    pub(crate) networks: Vec<Buffer>,
    /// A copy that predicts the same bits sooner: see [`crate::Torch::offload_predictions`].
    #[cfg(feature = "torch")]
    pub(crate) on_gpu: Option<Arc<GpuWeights>>,
}

impl PartialEq for Weights {
    fn eq(&self, other: &Self) -> bool {
        self.architecture == other.architecture && self.networks == other.networks
    }
}

impl Weights {
    pub(crate) fn new(architecture: &Architecture, networks: Vec<Buffer>) -> Self {
        Self {
            architecture: architecture.clone(),
            networks,
            #[cfg(feature = "torch")]
            on_gpu: None,
        }
    }

    pub fn zeros(architecture: &Architecture, networks: usize) -> Self {
        let networks = (0..networks).map(|_| Buffer::filled(architecture.parameters(), 0.0));
        Self::new(architecture, networks.collect())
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
        #[cfg(feature = "torch")]
        self.on_gpu.take();
        &mut self.networks[network]
    }

    pub fn is_finite(&self) -> bool {
        self.networks.iter().all(|parameters| native::all_finite(parameters))
    }

    /// Runs one network, with the native back end's bits: `[rows, inputs]` to `[rows, width]`.
    pub fn predict(&self, network: usize, inputs: &[f32], outputs: &mut [f32]) {
        #[cfg(feature = "torch")]
        if let Some(on_gpu) = &self.on_gpu {
            return on_gpu.predict(&self.networks[network], inputs, outputs);
        }
        native::predict(&self.architecture, &self.networks[network], inputs, outputs);
    }

    /// Advances a recurrent network by one step. A row of `inputs` is the state and then the step's
    /// inputs, and `states` receives each row's next state.
    pub fn advance(&self, network: usize, inputs: &[f32], outputs: &mut [f32], states: &mut [f32]) {
        native::advance(&self.architecture, &self.networks[network], inputs, outputs, states);
    }

    pub(crate) fn slice(&self, networks: Range<usize>) -> Self {
        Self::new(&self.architecture, self.networks[networks].to_vec())
    }
}
