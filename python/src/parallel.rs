//! One episode as PettingZoo's dictionaries.

use brink_common::Ending;
use brink_rl::{BadAction, check_actions};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::input::value_error;
use crate::seeded_scenario::SeededScenario;
use crate::stepper::{Array, EpisodeStepper, LatencyCounts, array};

/// The deepest nesting of lists that an action may have.
const MAX_ACTION_DEPTH: usize = 4;

type Dict<'py> = Bound<'py, PyDict>;

#[pyclass(module = "brink._native")]
pub struct Parallel {
    scenario: SeededScenario,
    stepper: EpisodeStepper,
    names: Vec<Py<PyString>>,
    active: Vec<bool>,
}

#[pymethods]
impl Parallel {
    #[new]
    fn new(scenario: &SeededScenario, names: Vec<Py<PyString>>) -> Self {
        let active = vec![false; scenario.job.env_spec.agents()];
        Self { scenario: scenario.clone(), stepper: EpisodeStepper::new(scenario), names, active }
    }

    /// Returns the observations and the infos, as PettingZoo's `reset` does.
    fn reset<'py>(
        &mut self,
        py: Python<'py>,
        scenario: &SeededScenario,
        episode: u64,
    ) -> PyResult<(Dict<'py>, Dict<'py>)> {
        self.set_seed(scenario.seed);
        self.stepper.reset(&self.scenario, episode);
        self.observations_and_infos(py)
    }

    /// Does the same, with the episode that a run's own environment would begin.
    fn reset_to<'py>(
        &mut self,
        py: Python<'py>,
        run_seed: u64,
        episode_seed: u64,
        is_training: bool,
    ) -> PyResult<(Dict<'py>, Dict<'py>)> {
        self.set_seed(run_seed);
        self.stepper.reset_to(episode_seed, is_training);
        self.observations_and_infos(py)
    }

    /// Returns the observations, rewards, terminations, truncations and infos.
    fn step<'py>(
        &mut self,
        actions: &Dict<'py>,
    ) -> PyResult<(Dict<'py>, Dict<'py>, Dict<'py>, Dict<'py>, Dict<'py>)> {
        let py = actions.py();
        let joint_action = self.joint_action(actions)?;
        let mut rewards = vec![0.0; self.stepper.agents];
        self.stepper.step(&joint_action, &mut rewards);
        let (observations, infos) = self.observations_and_infos(py)?;
        let flags = |ending| self.by_agent(py, |_| Ok(self.stepper.ending == Some(ending)));
        let rewards = self.by_agent(py, |agent| Ok(rewards[agent]))?;
        Ok((observations, rewards, flags(Ending::Terminated)?, flags(Ending::Truncated)?, infos))
    }

    fn act<'py>(&mut self, py: Python<'py>, policy: &str) -> PyResult<Array<'py, f32>> {
        let policy = self.scenario.fixed_policy(policy)?;
        self.stepper.check_running()?;
        let shape = [self.stepper.agents, self.scenario.job.env_spec.action()];
        let mut actions = vec![0.0; shape[0] * shape[1]];
        py.detach(|| self.stepper.act(policy, &mut actions));
        Ok(array(py, &shape, actions))
    }

    /// Returns the master's actions, or `None` if no candidate is better.
    fn refine<'py>(
        &mut self,
        actions: &Dict<'py>,
        candidates: Option<Vec<String>>,
    ) -> PyResult<Option<Array<'py, f32>>> {
        let candidates = self.scenario.candidates_named(candidates)?;
        let py = actions.py();
        let mut joint_action = self.joint_action(actions)?;
        let is_better = py.detach(|| self.stepper.refine(&candidates, &mut joint_action));
        Ok(is_better.then(|| {
            array(py, &[self.stepper.agents, self.scenario.job.env_spec.action()], joint_action)
        }))
    }

    fn state<'py>(&mut self, py: Python<'py>) -> PyResult<Array<'py, f32>> {
        self.stepper.check_started()?;
        let mut state = vec![0.0; self.scenario.job.env_spec.state];
        self.stepper.state(&mut state);
        Ok(array(py, &[state.len()], state))
    }

    /// Returns `[possible agents, flags]`, or `None` if the scenario has no masks.
    fn action_masks<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Array<'py, bool>>> {
        self.stepper.check_started()?;
        let env_spec = &self.scenario.job.env_spec;
        let shape = [env_spec.agents(), env_spec.mask()];
        Ok((env_spec.mask() > 0).then(|| {
            let mut masks = vec![true; shape[0] * shape[1]];
            self.stepper.action_masks(env_spec, &mut masks);
            array(py, &shape, masks)
        }))
    }

    fn metrics(&mut self) -> PyResult<Vec<f64>> {
        self.stepper.check_started().map(|()| self.stepper.metrics())
    }

    fn running_metrics(&mut self, indices: Vec<usize>) -> Vec<Vec<f64>> {
        vec![self.stepper.running_metrics(&indices)]
    }

    fn latency_counts(&mut self) -> Option<LatencyCounts> {
        self.stepper.latency_counts()
    }

    fn is_done(&self) -> bool {
        self.stepper.ending.is_some()
    }
}

impl Parallel {
    /// A run's seed fixes what its episodes share, so another seed needs another environment.
    fn set_seed(&mut self, seed: u64) {
        if seed != self.scenario.seed {
            self.scenario.seed = seed;
            self.stepper = EpisodeStepper::new(&self.scenario);
        }
    }

    fn by_agent<'py, T: IntoPyObject<'py>>(
        &self,
        py: Python<'py>,
        value: impl Fn(usize) -> PyResult<T>,
    ) -> PyResult<Dict<'py>> {
        let dict = PyDict::new(py);
        for (agent, name) in self.names[..self.stepper.agents].iter().enumerate() {
            dict.set_item(name, value(agent)?)?;
        }
        Ok(dict)
    }

    fn observations_and_infos<'py>(&mut self, py: Python<'py>) -> PyResult<(Dict<'py>, Dict<'py>)> {
        let width = self.scenario.job.env_spec.observation();
        let mut observations = vec![0.0; self.stepper.agents * width];
        self.stepper.observe(&mut observations, &mut [], &mut self.active);
        let observation =
            |agent| Ok(PyArray1::from_slice(py, &observations[agent * width..][..width]));
        let info = |agent: usize| {
            let info = PyDict::new(py);
            info.set_item(intern!(py, "active"), self.active[agent]).map(|()| info)
        };
        Ok((self.by_agent(py, observation)?, self.by_agent(py, info)?))
    }

    /// Checks the agents' actions and lays them end to end. An idle agent's action may be left out.
    fn joint_action(&self, actions: &Dict<'_>) -> PyResult<Vec<f32>> {
        self.stepper.check_running()?;
        let names = &self.names[..self.stepper.agents];
        let width = self.scenario.job.env_spec.action();
        let mut joint_action = Vec::with_capacity(names.len() * width);
        let mut given_count = 0;
        for (agent, name) in names.iter().enumerate() {
            match actions.get_item(name)? {
                Some(action) => {
                    let is_read =
                        flatten(&action, &mut joint_action, (agent + 1) * width, MAX_ACTION_DEPTH);
                    if is_read.is_none() || joint_action.len() != (agent + 1) * width {
                        let reason = format!("must be {width} numbers, not {}", action.repr()?);
                        return Err(value_error(format!("the action of {name} {reason}")));
                    }
                    given_count += 1;
                }
                None if self.active[agent] => {
                    return Err(value_error(format!("{name} has no action")));
                }
                None => joint_action.resize((agent + 1) * width, 0.0),
            }
        }
        if given_count < actions.len() {
            let is_known =
                |key: &Bound<'_, PyAny>| names.iter().any(|name| key.eq(name).unwrap_or(false));
            let unknown_agent = actions.keys().into_iter().find(|key| !is_known(key));
            let unknown_agent = unknown_agent.map(|key| format!("{key:?}")).unwrap_or_default();
            return Err(value_error(format!(
                "{unknown_agent} is not one of this episode's agents"
            )));
        }
        let env_spec = &self.scenario.job.env_spec;
        check_actions(&joint_action, names.len(), env_spec).map_err(
            |BadAction { row, reason }| {
                value_error(format!("the action of {}: {reason}", names[row]))
            },
        )?;
        Ok(joint_action)
    }
}

/// Appends a number, or those of an array or a sequence. Returns `None` if the value is none of
/// these, or if `output` would grow longer than `end`.
fn flatten(
    value: &Bound<'_, PyAny>,
    output: &mut Vec<f32>,
    end: usize,
    depth: usize,
) -> Option<()> {
    if let Ok(floats) = value.cast::<PyArray1<f32>>() {
        output.extend(floats.to_owned_array());
    } else if let Ok(integers) = value.cast::<PyArray1<i64>>() {
        output.extend(integers.to_owned_array().iter().map(|&integer| integer as f32));
    } else if let Ok(mut items) = value.try_iter() {
        let depth = depth.checked_sub(1)?;
        items.try_for_each(|item| flatten(&item.ok()?, output, end, depth))?;
    } else {
        output.push(value.extract().ok()?);
    }
    (output.len() <= end).then_some(())
}
