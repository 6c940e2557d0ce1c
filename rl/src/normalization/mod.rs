//! Running statistics that bring observations, states and values of any scale near 1.
//!
//! They change once in each update, before its gradient steps, and never while episodes are played.
//! An episode therefore depends on its policy alone, and trajectories keep the environment's units.

mod inputs;
mod normalizer;
mod values;

use brink_common::Trajectory;

use crate::method::Learning;
use crate::on_policy::{Decision, Decisions};
use crate::tensors::{ReadError, Tensors};
use crate::{Job, Policy, stack_name};
pub use inputs::InputEncoder;
pub use normalizer::Normalizer;
pub use values::ValueScale;

const STATE: &str = "state";
const VALUES: &str = "values";

/// All of a run's statistics. Those that its keys turn off are `None`.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistics {
    /// There is one for each group. They are part of the policy.
    pub observations: Vec<Option<Normalizer>>,
    pub state: Option<Normalizer>,
    /// There is one for each group.
    values: Option<Vec<ValueScale>>,
}

impl Statistics {
    /// Returns them as they are before the first update, where a policy to start from brings its own.
    pub(crate) fn new(job: &Job, learning: &Learning, initial_policy: Option<&Policy>) -> Self {
        let keys = &learning.normalization;
        let groups = &job.env_spec.groups;
        let normalizer = |width| keys.normalize_observations.then(|| Normalizer::new(width));
        let observations = match initial_policy {
            Some(policy) => policy.normalizers().to_vec(),
            None => groups.iter().map(|group| normalizer(group.observation)).collect(),
        };
        Self {
            observations,
            state: normalizer(job.state_width()).filter(|_| job.state_width() > 0),
            values: keys.normalize_values.then(|| vec![ValueScale::IDENTITY; groups.len()]),
        }
    }

    /// Returns the unit in which a group's values are learned.
    pub fn value_scale(&self, group: usize) -> ValueScale {
        self.values.as_ref().map_or(ValueScale::IDENTITY, |scales| scales[group])
    }

    /// Takes in the episodes that were played for the update of this index.
    pub(crate) fn update(&mut self, job: &Job, index: u64, fresh: &[Trajectory]) {
        let learning = job.learning().expect("a job that trains has an algorithm");
        for (group, normalizer) in self.observations.iter_mut().enumerate() {
            if let Some(normalizer) = normalizer {
                let decisions = Decisions::new(fresh, &job.env_spec, group);
                normalizer.update(|| decisions.iter().map(Decision::observation));
            }
        }
        if let Some(normalizer) = &mut self.state {
            // The state after the last step is left out, since an environment may have none.
            let width = job.state_width();
            normalizer.update(|| {
                fresh.iter().flat_map(|episode| episode.states.chunks(width).take(episode.slots))
            });
        }
        for (group, scale) in self.values.iter_mut().flatten().enumerate() {
            scale.update(learning, job.env_spec.members(group), index, fresh);
        }
    }

    pub(crate) fn write(&self, tensors: &mut Tensors) {
        Policy::write_normalizers(&self.observations, tensors, "actor");
        if let Some(normalizer) = &self.state {
            normalizer.write(tensors, STATE);
        }
        for (group, scale) in self.values.iter().flatten().enumerate() {
            tensors.insert(stack_name(VALUES, group), vec![2], vec![scale.mean, scale.std]);
        }
    }

    /// Reads back what [`Self::write`] wrote.
    pub(crate) fn read(job: &Job, learning: &Learning, from: &Tensors) -> Result<Self, ReadError> {
        let mut statistics = Self::new(job, learning, None);
        let layout = learning.policy_layout(&job.env_spec);
        statistics.observations = Policy::read_normalizers(&layout, from, "actor")?;
        if let Some(normalizer) = &mut statistics.state {
            *normalizer = Normalizer::read(from, STATE, job.state_width())?;
        }
        for (group, scale) in statistics.values.iter_mut().flatten().enumerate() {
            let numbers = from.get(&stack_name(VALUES, group), &[2])?;
            *scale = ValueScale { mean: numbers[0], std: numbers[1] };
        }
        Ok(statistics)
    }
}

/// Returns 1 / σ, or 0 for a quantity that has varied by no more than rounding would make it. No
/// absolute ε is added, since a quantity such as a channel gain may be far below any.
fn inverse_std(mean: f32, std: f32) -> f32 {
    const MIN_RELATIVE_STD: f32 = 1e-6;
    let has_varied = std.is_normal() && std > MIN_RELATIVE_STD * mean.abs();
    if has_varied { std.recip() } else { 0.0 }
}
