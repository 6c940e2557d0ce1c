//! Where updates are computed.

#[cfg(feature = "torch")]
mod torch;

use std::sync::Arc;

use brink_common::method::{Family, Learning};
use brink_common::tensors::ReadError;
use brink_common::{Halt, Job};
#[cfg(feature = "torch")]
use brink_nn::Torch;
use brink_nn::{Backend, Native};

use crate::off_policy::Replayer;
use crate::ppo::Ppo;
use crate::trainer::{Saved, Trainer};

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
        match (text, text.strip_prefix("cuda:").map(str::parse)) {
            ("cpu", _) => Ok(Self::Cpu),
            ("torch-cpu", _) => Self::torch(None),
            ("cuda", _) => Self::torch(Some(0)),
            (_, Some(Ok(index))) => Self::torch(Some(index)),
            _ => Err("use cpu, torch-cpu, cuda or cuda:N".to_string()),
        }
    }
}

impl Device {
    #[cfg(feature = "torch")]
    fn torch(gpu: Option<usize>) -> Result<Self, String> {
        gpu.map_or_else(|| Ok(Torch::cpu()), Torch::cuda).map(Self::Torch)
    }

    #[cfg(not(feature = "torch"))]
    fn torch(gpu: Option<usize>) -> Result<Self, String> {
        let flavour = if gpu.is_some() { "cuda" } else { "cpu" };
        Err(format!("this build has no torch back end: run `scripts/build-torch {flavour}`"))
    }

    /// As results record it. Which of a machine's GPUs it was is left out.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            #[cfg(feature = "torch")]
            Self::Torch(torch) if torch.is_cuda() => "cuda",
            #[cfg(feature = "torch")]
            Self::Torch(_) => "torch-cpu",
        }
    }

    pub(crate) fn trainer(
        self,
        job: &Arc<Job>,
        learning: &Learning,
        saved: &Saved,
    ) -> Result<Box<dyn Trainer>, ReadError> {
        match self {
            Self::Cpu => trainer_on(Native, job, learning, saved),
            #[cfg(feature = "torch")]
            Self::Torch(torch) => {
                Ok(Box::new(torch::TorchTrainer::load(torch, job, learning, saved)?))
            }
        }
    }

    /// From what a run panicked with, which is how libtorch fails.
    pub(crate) fn halt_from(self, panic: Box<dyn std::any::Any + Send>) -> Halt {
        let halt = Halt::from_panic(panic);
        #[cfg(feature = "torch")]
        if let Some(cause) = Torch::cause_in(&halt.to_string()) {
            let what = if Torch::is_out_of_memory(cause) { OUT_OF_MEMORY } else { "failed" };
            return Halt::Failed(format!("{} {what} (libtorch: {cause})", self.name()));
        }
        halt
    }
}

fn trainer_on<B: Backend>(
    backend: B,
    job: &Arc<Job>,
    learning: &Learning,
    saved: &Saved,
) -> Result<Box<dyn Trainer>, ReadError> {
    Ok(match &learning.family {
        Family::Ppo(keys) => Box::new(Ppo::load(backend, job, (learning, keys), saved)?),
        Family::OffPolicy(method) => {
            Box::new(Replayer::load(backend, job, (learning, method), saved)?)
        }
    })
}
