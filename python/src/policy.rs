//! A trained policy, run on arrays.

use std::path::PathBuf;

use brink_common::{AgentGroup, EnvSpec, Shapes};
use brink_experiment::{Catalog, PYTHON_KIND, PolicyFile};
use brink_rl::ActorLayout;
use brink_rl::distribution::Sampler;
use numpy::{PyReadonlyArrayDyn, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::input::{to_py_err, value_error};
use crate::seeded_scenario::{HeadSpec, SeededScenario, scenario_json, stance_name};
use crate::stepper::{Array, array};

#[pyclass(frozen, module = "brink._native")]
pub struct Policy {
    file: PolicyFile,
    /// This has the policy of each group alone.
    by_group: Vec<brink_rl::Policy>,
}

#[pyclass(frozen, get_all, module = "brink._native")]
pub struct PolicyGroup {
    name: String,
    agents: Vec<String>,
    observation_size: usize,
    is_masked: bool,
    /// The number of flags in one agent's action mask.
    mask_size: usize,
    /// The size of one agent's recurrent state, which is 0 without memory.
    state_size: usize,
}

fn mask_size(actor: &ActorLayout) -> usize {
    actor.heads.iter().map(|head| head.distribution.mask_width()).sum()
}

impl Policy {
    fn mismatch_error(&self, reason: String) -> PyErr {
        value_error(format!("{} does not fit: {reason}", self.file.name))
    }

    fn actor(&self, group: usize) -> &ActorLayout {
        &self.file.policy.layout.actors[group]
    }

    /// Checks the masks of observations whose shape is `[rows…, observation]`, and returns a copy
    /// in which a head that had no allowed choice keeps them all.
    fn checked_masks(
        &self,
        group: usize,
        masks: &PyReadonlyArrayDyn<'_, bool>,
        rows: &[usize],
    ) -> PyResult<Vec<bool>> {
        let heads = self.actor(group).head_columns();
        let flags = mask_size(self.actor(group));
        if flags == 0 {
            return Err(value_error("`action_masks` needs a policy with a categorical head"));
        }
        let expected = [rows, &[flags]].concat();
        let found = masks.shape();
        if found != expected {
            let reason = format!("must be [..., agents, flags] = {expected:?}, not {found:?}");
            return Err(value_error(format!("the action masks' shape {reason}")));
        }
        let mut masks = masks.as_slice()?.to_vec();
        for row in masks.chunks_exact_mut(flags) {
            for columns in &heads {
                let head_flags = &mut row[columns.mask.clone()];
                if !head_flags.contains(&true) {
                    head_flags.fill(true);
                }
            }
        }
        Ok(masks)
    }
}

#[pymethods]
impl Policy {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        let file = PolicyFile::read(&path).map_err(to_py_err)?;
        let groups = 0..file.policy.layout.actors.len();
        Ok(Self { by_group: groups.map(|group| file.policy.of_group(group)).collect(), file })
    }

    #[getter]
    fn seed(&self) -> u64 {
        self.file.trained.seed
    }

    #[getter]
    fn scenario(&self) -> String {
        // This reads any data that the keys name from the policy's folder. If it cannot, whatever
        // is made from the keys says so.
        let _ = self.file.job(&Catalog::default(), &self.file.draft(), None, None);
        scenario_json(&self.file.trained.settings)
    }

    #[getter]
    fn stance(&self) -> &'static str {
        stance_name(self.file.policy.layout.stance)
    }

    #[getter]
    fn groups(&self) -> Vec<PolicyGroup> {
        let describe = |(group, actor): (usize, &ActorLayout)| PolicyGroup {
            name: actor.group.clone(),
            agents: self.file.agent_names.get(group).cloned().unwrap_or_default(),
            observation_size: actor.observation_width(),
            is_masked: actor.is_masked,
            mask_size: mask_size(actor),
            state_size: actor.architecture.state_size(),
        };
        self.file.policy.layout.actors.iter().enumerate().map(describe).collect()
    }

    /// Checks that the policy can play in the scenario. If it was trained on the user's own
    /// environment, only its sizes are known and compared.
    fn check_scenario(&self, scenario: &SeededScenario) -> PyResult<()> {
        let AgentGroup { agents, observation, ref heads, .. } = scenario.job.env_spec.groups[0];
        match self.file.trained.text("scenario.kind") == Some(PYTHON_KIND)
            && self.by_group.len() == 1
        {
            true => self.check_sizes(
                0,
                agents,
                observation,
                heads.iter().map(HeadSpec::from_head).collect(),
            ),
            false => {
                self.file.check_fit(&scenario.job).map_err(|reason| self.mismatch_error(reason))?;
                self.file.check_held_out(&scenario.job).map_err(to_py_err)?;
                if self.file.legends_for(&scenario.job)
                    == scenario.job.scenario.legends(scenario.job.stance)
                {
                    return Ok(());
                }
                let reason = "other data gives this environment other scales than it was trained on; \
                              `brink simulate` and `brink export` convert them";
                Err(self.mismatch_error(reason.into()))
            }
        }
    }

    fn check_sizes(
        &self,
        group: usize,
        agents: usize,
        observation: usize,
        heads: Vec<HeadSpec>,
    ) -> PyResult<()> {
        let layout = &self.by_group[group].layout;
        let mut heads: Vec<_> = heads.into_iter().map(HeadSpec::into_head).collect();
        // Spaces do not say when a head is used, and that changes no likeliest action.
        heads
            .iter_mut()
            .zip(&self.actor(group).heads)
            .for_each(|(head, trained)| head.used_when = trained.used_when);
        let shapes = Shapes { agents, slots: 1, observation, state: 0, heads };
        layout.check_fit(&shapes.into()).map_err(|reason| self.mismatch_error(reason))
    }

    /// Maps observations `[…, agents, observation]` to the likeliest actions `[…, agents, action]`
    /// among those that the masks `[…, agents, flags]` allow. An agent that is not `active` gets
    /// zeros, and the others' `states`, `[…, agents, state]`, are advanced in place.
    fn act<'py>(
        &self,
        py: Python<'py>,
        group: usize,
        observations: PyReadonlyArrayDyn<'py, f32>,
        action_masks: Option<PyReadonlyArrayDyn<'py, bool>>,
        active: PyReadonlyArrayDyn<'py, bool>,
        mut states: PyReadwriteArrayDyn<'py, f32>,
    ) -> PyResult<Array<'py, f32>> {
        let layout = self.actor(group);
        let shape = observations.shape();
        let &[ref leading @ .., agents @ 1..=usize::MAX, width] = shape else {
            let reason = format!("must be [..., agents, observation], not {shape:?}");
            return Err(value_error(format!("the observations' shape {reason}")));
        };
        self.check_sizes(
            group,
            agents,
            width,
            layout.heads.iter().map(HeadSpec::from_head).collect(),
        )?;
        let observations = observations.as_slice()?;
        if let Some(index) = observations.iter().position(|number| !number.is_finite()) {
            let number = observations[index];
            let agent = index / width % agents;
            return Err(value_error(format!("the observation of agent {agent} holds {number}")));
        }
        let masks = match &action_masks {
            Some(masks) => self.checked_masks(group, masks, &shape[..shape.len() - 1])?,
            None if layout.is_masked => {
                return Err(value_error(format!(
                    "{} was trained with action masks: pass `action_masks=env.action_masks()`, \
                     which a built-in scenario gives with `mask_outages=True`",
                    self.file.name
                )));
            }
            None => Vec::new(),
        };
        let played = AgentGroup { is_masked: action_masks.is_some(), ..layout.agent_group(agents) };
        let env_spec = EnvSpec { groups: vec![played], state: 0, slots: 1 };
        let action_size = env_spec.action();
        let joint_mask_size = agents * env_spec.mask();
        let mut actions = vec![0.0; observations.len() / width * action_size];
        let active = active.as_slice()?;
        let states = states.as_slice_mut()?;
        let joint_state_size = agents * layout.architecture.state_size();
        py.detach(|| {
            let mut sampler = Sampler::new(&self.by_group[group], &env_spec);
            let joint_actions = actions.chunks_exact_mut(agents * action_size);
            let slots = observations.chunks_exact(agents * width).zip(joint_actions);
            for (index, (joint_observation, joint_action)) in slots.enumerate() {
                let joint_mask = &masks[index * joint_mask_size..][..joint_mask_size];
                let joint_state = &mut states[index * joint_state_size..][..joint_state_size];
                sampler.states_mut(0).copy_from_slice(joint_state);
                sampler.forward(joint_observation, &active[index * agents..][..agents], joint_mask);
                sampler.mode(joint_action);
                joint_state.copy_from_slice(sampler.states_mut(0));
            }
        });
        Ok(array(py, &[leading, &[agents, action_size]].concat(), actions))
    }
}
