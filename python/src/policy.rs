//! A trained policy, run on arrays.

use std::path::PathBuf;

use brink_actor::Decider;
use brink_common::Shapes;
use brink_experiment::{Catalog, PolicyFile};
use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::input::{to_py_err, value_error};
use crate::seeded_scenario::{HeadSpec, SeededScenario, scenario_json, stance_name};
use crate::stepper::{Array, array};
use crate::user_env;

#[pyclass(frozen, module = "brink._native")]
pub struct Policy(PolicyFile);

impl Policy {
    fn mismatch_error(&self, reason: String) -> PyErr {
        value_error(format!("{} does not fit: {reason}", self.0.name))
    }
}

#[pymethods]
impl Policy {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        PolicyFile::read(&path).map(Self).map_err(to_py_err)
    }

    #[getter]
    fn seed(&self) -> u64 {
        self.0.trained.seed
    }

    #[getter]
    fn scenario(&self) -> String {
        // This reads any data that the keys name from the policy's folder. If it cannot, whatever
        // is made from the keys says so.
        let _ = self.0.job(&Catalog::default(), &self.0.draft(), None, None);
        scenario_json(&self.0.trained.settings)
    }

    #[getter]
    fn stance(&self) -> &'static str {
        stance_name(self.0.policy.layout.stance)
    }

    /// Checks that the policy can play in the scenario. If it was trained on the user's own
    /// environment, only its sizes are known and compared.
    fn check_scenario(&self, scenario: &SeededScenario) -> PyResult<()> {
        let Shapes { agents, observation, ref heads, .. } = scenario.job.shapes;
        match self.0.trained.text("scenario.kind") == Some(user_env::KIND) {
            true => self.check_sizes(
                agents,
                observation,
                heads.iter().map(HeadSpec::from_head).collect(),
            ),
            false => {
                self.0.check_fit(&scenario.job).map_err(|reason| self.mismatch_error(reason))?;
                self.0.check_held_out(&scenario.job).map_err(to_py_err)?;
                if self.0.legend_for(&scenario.job)
                    == scenario.job.scenario.legend(scenario.job.stance)
                {
                    return Ok(());
                }
                let reason = "other data gives this environment other scales than it was trained on; \
                              `brink simulate` and `brink export` convert them";
                Err(self.mismatch_error(reason.into()))
            }
        }
    }

    fn check_sizes(&self, agents: usize, observation: usize, heads: Vec<HeadSpec>) -> PyResult<()> {
        let layout = &self.0.policy.layout;
        let mut heads: Vec<_> = heads.into_iter().map(HeadSpec::into_head).collect();
        // Spaces do not say when a head is used, and that changes no likeliest action.
        heads
            .iter_mut()
            .zip(&layout.heads)
            .for_each(|(head, trained)| head.used_when = trained.used_when);
        let shapes = Shapes { agents, slots: 1, observation, state: 0, heads };
        layout.check_fit(&shapes).map_err(|reason| self.mismatch_error(reason))
    }

    /// Maps observations `[…, agents, observation]` to the likeliest actions `[…, agents, action]`.
    fn act<'py>(
        &self,
        py: Python<'py>,
        observations: PyReadonlyArrayDyn<'py, f32>,
    ) -> PyResult<Array<'py, f32>> {
        let layout = &self.0.policy.layout;
        let shape = observations.shape();
        let &[ref leading @ .., agents @ 1..=usize::MAX, width] = shape else {
            let reason = format!("must be [..., agents, observation], not {shape:?}");
            return Err(value_error(format!("the observations' shape {reason}")));
        };
        self.check_sizes(agents, width, layout.heads.iter().map(HeadSpec::from_head).collect())?;
        let observations = observations.as_slice()?;
        if let Some(index) = observations.iter().position(|number| !number.is_finite()) {
            let number = observations[index];
            let agent = index / width % agents;
            return Err(value_error(format!("the observation of agent {agent} holds {number}")));
        }
        let action_size: usize =
            layout.heads.iter().map(|head| head.distribution.action_width()).sum();
        let mut actions = vec![0.0; observations.len() / width * action_size];
        py.detach(|| {
            let mut decider = Decider::new(&self.0.policy);
            let all_active = vec![true; agents];
            let joint_actions = actions.chunks_exact_mut(agents * action_size);
            for (joint_observation, joint_action) in
                observations.chunks_exact(agents * width).zip(joint_actions)
            {
                decider.look(joint_observation, &all_active);
                decider.choose(None, joint_action);
            }
        });
        Ok(array(py, &[leading, &[agents, action_size]].concat(), actions))
    }
}
