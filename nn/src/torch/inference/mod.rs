//! A policy's forward pass on a GPU, for rollouts.
//!
//! With a wide network, playing on the CPU takes longer than learning on the GPU. libtorch's
//! products would change the episodes, which must not depend on who plays them. So this has a
//! kernel of its own, which gives the native back end's bits.

mod kernel;
mod source;

use std::sync::{Arc, OnceLock};

use tch::Device;

use super::{Shared, Torch};
use crate::architecture::Architecture;
use crate::native;
use crate::native::passes::BLOCK_ROWS;
use crate::weights::Weights;
use kernel::Kernel;

/// A core is done with fewer multiply-adds than this before a GPU has answered.
const MIN_MULTIPLY_ADDS: usize = 1 << 22;
/// The kernel takes about as long for one row as for sixteen.
const MIN_ROWS: usize = 8;

fn pays(architecture: &Architecture, rows: usize) -> bool {
    rows >= MIN_ROWS && rows * architecture.parameters() >= MIN_MULTIPLY_ADDS
}

impl Torch {
    /// Lets [`Weights::predict`] use this device where that pays, and returns whether it will.
    /// That takes a GPU and one feed-forward network: an agent's own sees one row at a time.
    pub fn offload_predictions(self, weights: &mut Weights) -> bool {
        let Device::Cuda(gpu) = self.device else { return false };
        let architecture = weights.architecture();
        let suits_gpu = weights.networks() == 1
            && !architecture.is_recurrent
            && pays(architecture, BLOCK_ROWS)
            && source::has_native_bits(architecture);
        let kernel = suits_gpu.then(|| Kernel::for_network(gpu, architecture)).flatten();
        let on_gpu = |kernel| Arc::new(GpuWeights { kernel, parameters: OnceLock::new() });
        weights.on_gpu = kernel.map(on_gpu);
        weights.on_gpu.is_some()
    }
}

pub(crate) struct GpuWeights {
    kernel: Arc<Kernel>,
    /// Uploaded on first use, since a cluster's learner never plays.
    parameters: OnceLock<Shared>,
}

impl GpuWeights {
    /// `parameters` are the same in every call.
    pub fn predict(&self, parameters: &[f32], inputs: &[f32], outputs: &mut [f32]) {
        let architecture = &self.kernel.architecture;
        // The blocks are the native ones, because a block's size decides the order of its sums.
        let blocks = inputs.chunks(BLOCK_ROWS * architecture.inputs);
        for (inputs, outputs) in blocks.zip(outputs.chunks_mut(BLOCK_ROWS * architecture.width())) {
            if pays(architecture, inputs.len() / architecture.inputs) {
                let on_gpu = self.parameters.get_or_init(|| self.kernel.upload(parameters));
                self.kernel.run(on_gpu, inputs, outputs);
            } else {
                native::predict(architecture, parameters, inputs, outputs);
            }
        }
    }
}

impl std::fmt::Debug for GpuWeights {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kernel.device().fmt(formatter)
    }
}
