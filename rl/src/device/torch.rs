//! What a run on libtorch has besides its algorithm.

use brink_common::{Halt, Stop, Trajectory};
use brink_nn::{Stream, Torch, Weights};

use crate::normalization::Normalizer;
use crate::tensors::ReadError;
use crate::{StateDict, Trainer};

/// A trainer that works in a stream of its own, and whose actors may run on the GPU in rollouts.
pub(super) struct TorchTrainer<T> {
    trainer: T,
    stream: Stream,
    torch: Torch,
}

impl<T> TorchTrainer<T> {
    pub fn load(
        torch: Torch,
        load: impl FnOnce() -> Result<T, ReadError>,
    ) -> Result<Self, ReadError> {
        let stream = Stream::new(torch);
        Ok(Self { trainer: stream.enter(load)?, stream, torch })
    }
}

impl<T: Trainer> Trainer for TorchTrainer<T> {
    fn update(
        &mut self,
        index: u64,
        trajectories: &[Trajectory],
        stop: &Stop,
    ) -> Result<Vec<f64>, Halt> {
        self.stream.enter(|| self.trainer.update(index, trajectories, stop))
    }

    fn actors(&self) -> Vec<Weights> {
        let mut actors = self.stream.enter(|| self.trainer.actors());
        for weights in &mut actors {
            self.torch.offload_predictions(weights);
        }
        actors
    }

    fn normalizers(&self) -> Vec<Option<Normalizer>> {
        self.trainer.normalizers()
    }

    fn state_dict(&self) -> StateDict {
        self.stream.enter(|| self.trainer.state_dict())
    }

    fn transfers(&self) -> brink_nn::Transfers {
        self.stream.transfers()
    }
}
