//! A trained policy, run on arrays.

use std::path::PathBuf;

use brink_actor::Decider;
use brink_common::Shapes;
use brink_experiment::{Catalog, PolicyFile};
use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::foreign;
use crate::input::{bad, raised};
use crate::play::{Array, array};
use crate::world::{PlainHead, World, head_of, name_of, plain, scenario_json};

#[pyclass(frozen, module = "brink._native")]
pub struct Policy(PolicyFile);

impl Policy {
    fn misfit(&self, reason: String) -> PyErr {
        bad(format!("{} does not fit: {reason}", self.0.name))
    }
}

#[pymethods]
impl Policy {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        PolicyFile::read(&path).map(Self).map_err(raised)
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
        name_of(self.0.policy.layout.stance)
    }

    /// Of the user's own environment, nothing is known but sizes.
    fn check_world(&self, world: &World) -> PyResult<()> {
        let Shapes { agents, observation, ref heads, .. } = world.job.shapes;
        match self.0.trained.text("scenario.kind") == Some(foreign::KIND) {
            true => self.check_sizes(agents, observation, heads.iter().map(plain).collect()),
            false => {
                self.0.check_fit(&world.job).map_err(|reason| self.misfit(reason))?;
                self.0.check_held_out(&world.job).map_err(raised)?;
                if self.0.legend_for(&world.job) == world.job.scenario.legend(world.job.stance) {
                    return Ok(());
                }
                let reason = "other data gives this environment other scales than it was trained on; \
                              `brink simulate` and `brink export` convert them";
                Err(self.misfit(reason.into()))
            }
        }
    }

    fn check_sizes(
        &self,
        agents: usize,
        observation: usize,
        heads: Vec<PlainHead>,
    ) -> PyResult<()> {
        let layout = &self.0.policy.layout;
        let mut heads: Vec<_> = heads.into_iter().map(head_of).collect();
        // Spaces do not say when a head is used, and that changes no likeliest action.
        heads.iter_mut().zip(&layout.heads).for_each(|(head, own)| head.used_when = own.used_when);
        let shapes = Shapes { agents, slots: 1, observation, state: 0, heads };
        layout.check_fit(&shapes).map_err(|reason| self.misfit(reason))
    }

    /// From `[…, agents, observation]` to the likeliest `[…, agents, action]`.
    fn act<'py>(
        &self,
        py: Python<'py>,
        observations: PyReadonlyArrayDyn<'py, f32>,
    ) -> PyResult<Array<'py, f32>> {
        let layout = &self.0.policy.layout;
        let shape = observations.shape();
        let &[ref leading @ .., agents @ 1..=usize::MAX, width] = shape else {
            let reason = format!("must be [..., agents, observation], not {shape:?}");
            return Err(bad(format!("the observations' shape {reason}")));
        };
        self.check_sizes(agents, width, layout.heads.iter().map(plain).collect())?;
        let observations = observations.as_slice()?;
        if let Some(at) = observations.iter().position(|number| !number.is_finite()) {
            let (number, agent) = (observations[at], at / width % agents);
            return Err(bad(format!("the observation of agent {agent} holds {number}")));
        }
        let action: usize = layout.heads.iter().map(|h| h.distribution.action_width()).sum();
        let mut actions = vec![0.0; observations.len() / width * action];
        py.detach(|| {
            let (mut decider, everyone) = (Decider::new(&self.0.policy), vec![true; agents]);
            let joints = actions.chunks_exact_mut(agents * action);
            for (seen, joint) in observations.chunks_exact(agents * width).zip(joints) {
                decider.look(seen, &everyone);
                decider.choose(None, joint);
            }
        });
        Ok(array(py, &[leading, &[agents, action]].concat(), actions))
    }
}
