//! An [`Algorithm`] whose type is forgotten, so that a job can hold any.

use std::sync::Arc;

use brink_common::EnvSpec;
use brink_common::keys::{InertKey, Table};

use super::Algorithm;
use crate::method::Learning;
use crate::on_policy::Passes;
use crate::tensors::ReadError;
use crate::{CriticLayout, Device, Job, StateDict, Trainer};

/// Each method but the last is [`Algorithm`]'s of the same name.
pub(crate) trait AnyAlgorithm: Send + Sync {
    fn table(&self) -> Table;
    fn critics(&self, env_spec: &EnvSpec, learning: &Learning) -> Vec<CriticLayout>;
    fn initial_scalars(&self, env_spec: &EnvSpec) -> Vec<f32>;
    fn initial_log_std(&self) -> f64;
    fn discount(&self) -> f64;
    fn episodes_per_world(&self) -> usize;
    fn passes(&self) -> Passes;
    fn dependence_on_budget(&self) -> Option<&'static str>;
    fn inert_keys(&self, learning: &Learning) -> Vec<InertKey>;

    fn trainer(
        self: Arc<Self>,
        device: Device,
        job: &Arc<Job>,
        state: &StateDict,
    ) -> Result<Box<dyn Trainer>, ReadError>;
}

impl<A: Algorithm> AnyAlgorithm for A {
    fn table(&self) -> Table {
        self.key_table()
    }

    fn critics(&self, env_spec: &EnvSpec, learning: &Learning) -> Vec<CriticLayout> {
        Algorithm::critics(self, env_spec, learning)
    }

    fn initial_scalars(&self, env_spec: &EnvSpec) -> Vec<f32> {
        Algorithm::initial_scalars(self, env_spec)
    }

    fn initial_log_std(&self) -> f64 {
        Algorithm::initial_log_std(self)
    }

    fn discount(&self) -> f64 {
        Algorithm::discount(self)
    }

    fn episodes_per_world(&self) -> usize {
        Algorithm::episodes_per_world(self)
    }

    fn passes(&self) -> Passes {
        Algorithm::passes(self)
    }

    fn dependence_on_budget(&self) -> Option<&'static str> {
        Algorithm::dependence_on_budget(self)
    }

    fn inert_keys(&self, learning: &Learning) -> Vec<InertKey> {
        Algorithm::inert_keys(self, learning)
    }

    fn trainer(
        self: Arc<Self>,
        device: Device,
        job: &Arc<Job>,
        state: &StateDict,
    ) -> Result<Box<dyn Trainer>, ReadError> {
        device.load(self, job, state)
    }
}
