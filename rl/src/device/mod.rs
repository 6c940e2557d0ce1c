//! Where updates are computed.

#[cfg(feature = "torch")]
mod torch;

use std::sync::Arc;

use brink_common::Halt;
use brink_nn::Native;
#[cfg(feature = "torch")]
use brink_nn::{Precision, Torch};

use crate::tensors::ReadError;
use crate::trainer::AlgorithmTrainer;
use crate::{Algorithm, Job, StateDict, Trainer};

#[cfg(feature = "torch")]
const OUT_OF_MEMORY: &str = "is out of memory: lower method.episodes_per_update (off-policy: \
    method.batch_slots or method.replay_episodes), method.actor_hidden or method.critic_hidden, \
    raise method.minibatches, or train fewer runs at once with --threads or a learner's --runs";

/// Parsing tries the device, so one that exists can be trained on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// The native back end.
    #[default]
    Cpu,
    #[cfg(feature = "torch")]
    Torch(Torch),
}

impl std::str::FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, gpu) = match text.split_once(':') {
            Some((name, number)) => (name, number.parse().ok()),
            None => (text, Some(0)),
        };
        match (text, name, gpu) {
            ("cpu", ..) => Ok(Self::Cpu),
            ("torch-cpu", ..) => Self::torch_cpu(),
            (_, "cuda" | "cuda-tf32", Some(gpu)) => Self::cuda(gpu, name == "cuda-tf32"),
            _ => Err("use cpu, torch-cpu, cuda[:N] or cuda-tf32[:N]".to_string()),
        }
    }
}

#[cfg(feature = "torch")]
impl Device {
    fn torch_cpu() -> Result<Self, String> {
        Ok(Self::Torch(Torch::cpu()))
    }

    fn cuda(gpu: usize, uses_tf32: bool) -> Result<Self, String> {
        let precision = if uses_tf32 { Precision::Tf32 } else { Precision::Float32 };
        Torch::cuda(gpu, precision).map(Self::Torch)
    }
}

#[cfg(not(feature = "torch"))]
impl Device {
    fn torch_cpu() -> Result<Self, String> {
        Err("this build has no torch back end: run `scripts/build-torch cpu`".to_string())
    }

    fn cuda(_gpu: usize, _uses_tf32: bool) -> Result<Self, String> {
        Err("this build has no torch back end: run `scripts/build-torch cuda`".to_string())
    }
}

impl Device {
    /// Returns its name as results record it. Which of a machine's GPUs it was is left out.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            #[cfg(feature = "torch")]
            Self::Torch(torch) => torch.name(),
        }
    }

    /// Loads the model of a job that learns.
    pub fn trainer(self, job: &Arc<Job>, state: &StateDict) -> Result<Box<dyn Trainer>, ReadError> {
        let learning = job.learning().expect("a job that trains has an algorithm");
        learning.algorithm.clone().trainer(self, job, state)
    }

    pub(crate) fn load<A: Algorithm>(
        self,
        algorithm: Arc<A>,
        job: &Arc<Job>,
        state: &StateDict,
    ) -> Result<Box<dyn Trainer>, ReadError> {
        Ok(match self {
            Self::Cpu => Box::new(AlgorithmTrainer::load(algorithm, Native, job, state)?),
            #[cfg(feature = "torch")]
            Self::Torch(torch) => Box::new(torch::TorchTrainer::load(torch, || {
                AlgorithmTrainer::load(algorithm, torch, job, state)
            })?),
        })
    }

    /// Explains what a run panicked with, which is how libtorch fails.
    pub fn halt_from(self, panic: Box<dyn std::any::Any + Send>) -> Halt {
        let halt = Halt::from_panic(panic);
        #[cfg(feature = "torch")]
        if let Some(cause) = Torch::cause_in(&halt.to_string()) {
            let what = if Torch::is_out_of_memory(cause) { OUT_OF_MEMORY } else { "failed" };
            return Halt::Failed(format!("{} {what} (libtorch: {cause})", self.name()));
        }
        halt
    }
}
