//! Where updates are computed.

use std::sync::Arc;

use brink_common::Job;
use brink_common::method::Learning;
use brink_common::tensors::ReadError;
use brink_nn::{Backend, Native};

use crate::ppo::Ppo;
use crate::trainer::{Saved, Trainer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// The native back end.
    #[default]
    Cpu,
}

impl std::str::FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "cpu" => Ok(Self::Cpu),
            _ => Err("use cpu".to_string()),
        }
    }
}

impl Device {
    pub(crate) fn trainer(
        self,
        job: &Arc<Job>,
        learning: &Learning,
        saved: &Saved,
    ) -> Result<Box<dyn Trainer>, ReadError> {
        match self {
            Self::Cpu => trainer_on(Native, job, learning, saved),
        }
    }
}

fn trainer_on<B: Backend>(
    backend: B,
    job: &Arc<Job>,
    learning: &Learning,
    saved: &Saved,
) -> Result<Box<dyn Trainer>, ReadError> {
    Ok(Box::new(Ppo::load(backend, job, learning, saved)?))
}
