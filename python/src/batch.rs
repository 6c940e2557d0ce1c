//! Many episodes in lockstep, as arrays. The work is done without the GIL.

use brink_common::Ending;
use brink_rl::{BadAction, check_actions};
use brink_sim::Outcome;
use numpy::{Element, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::input::value_error;
use crate::seeded_scenario::SeededScenario;
use crate::stepper::{Array, EpisodeStepper, LatencyCounts, array};

/// The most agents in all of a batch's episodes together.
const MAX_TOTAL_AGENTS: usize = 10_000_000;

/// The fields of `brink.Step` in order: observations, active, rewards, terminated and truncated.
type Step<'py> =
    (Array<'py, f32>, Array<'py, bool>, Array<'py, f32>, Array<'py, bool>, Array<'py, bool>);

type Outcomes<'py> = (Array<'py, f64>, Array<'py, f64>, Array<'py, i64>);

#[pyclass(module = "brink._native")]
pub struct Batch {
    scenario: SeededScenario,
    steppers: Vec<EpisodeStepper>,
}

#[pymethods]
impl Batch {
    #[new]
    fn new(scenario: &SeededScenario, episodes: i64) -> PyResult<Self> {
        let max_episodes = MAX_TOTAL_AGENTS / scenario.job.env_spec.agents();
        if !(1..=max_episodes as i64).contains(&episodes) {
            return Err(value_error(format!(
                "`episodes` must be between 1 and {max_episodes}, not {episodes}"
            )));
        }
        Ok(Self {
            scenario: scenario.clone(),
            steppers: (0..episodes).map(|_| EpisodeStepper::new(scenario)).collect(),
        })
    }

    fn reset<'py>(
        &mut self,
        py: Python<'py>,
        scenario: &SeededScenario,
        first_episode: u64,
    ) -> Step<'py> {
        self.set_seed(scenario.seed);
        self.advance(py, |scenario, index, stepper, _| {
            stepper.reset(scenario, first_episode + index as u64)
        })
    }

    /// Begins the episodes that a run's own environments would.
    fn reset_to<'py>(
        &mut self,
        py: Python<'py>,
        run_seed: u64,
        episode_seeds: Vec<u64>,
        is_training: bool,
    ) -> Step<'py> {
        self.set_seed(run_seed);
        self.advance(py, |_, index, stepper, _| stepper.reset_to(episode_seeds[index], is_training))
    }

    /// Returns the fields of `brink.Outcomes` in order, each as `[episodes, agents]`.
    fn outcomes<'py>(
        &mut self,
        py: Python<'py>,
        actions: PyReadonlyArrayDyn<'py, f32>,
    ) -> PyResult<Outcomes<'py>> {
        let actions = self.checked_actions(py, &actions)?;
        let [episodes, agents, action_size] = self.action_shape();
        let mut delays_s = vec![0.0; episodes * agents];
        let mut energies_j = delays_s.clone();
        let mut servers = vec![0; episodes * agents];
        let mut outcomes = Vec::new();
        for (index, stepper) in self.steppers.iter_mut().enumerate() {
            stepper.foresee(&actions[index * agents * action_size..], &mut outcomes);
            for Outcome { agent, server, delay_s, energy_j } in outcomes.drain(..) {
                delays_s[index * agents + agent] = delay_s;
                energies_j[index * agents + agent] = energy_j;
                servers[index * agents + agent] = server.map_or(0, |server| server as i64 + 1);
            }
        }
        let shape = &[episodes, agents];
        Ok((array(py, shape, delays_s), array(py, shape, energies_j), array(py, shape, servers)))
    }

    fn step<'py>(
        &mut self,
        py: Python<'py>,
        actions: PyReadonlyArrayDyn<'py, f32>,
    ) -> PyResult<Step<'py>> {
        let actions = self.checked_actions(py, &actions)?;
        let width = self.joint_action_size();
        Ok(self.advance(py, |_, index, stepper, rewards| {
            stepper.step(&actions[index * width..], rewards)
        }))
    }

    fn act<'py>(&mut self, py: Python<'py>, policy: &str) -> PyResult<Array<'py, f32>> {
        let policy = self.scenario.fixed_policy(policy)?;
        self.check_running()?;
        let actions = vec![0.0; self.steppers.len() * self.joint_action_size()];
        Ok(self.fill(py, &self.action_shape(), actions, |stepper, joint_action| {
            stepper.act(policy, joint_action)
        }))
    }

    fn refine<'py>(
        &mut self,
        py: Python<'py>,
        actions: PyReadonlyArrayDyn<'py, f32>,
        candidates: Option<Vec<String>>,
    ) -> PyResult<Array<'py, f32>> {
        let candidates = self.scenario.candidates_named(candidates)?;
        let actions = self.checked_actions(py, &actions)?.to_vec();
        let refine = |stepper: &mut EpisodeStepper, joint_action: &mut [f32]| {
            _ = stepper.refine(&candidates, joint_action)
        };
        Ok(self.fill(py, &self.action_shape(), actions, refine))
    }

    fn state<'py>(&mut self, py: Python<'py>) -> PyResult<Array<'py, f32>> {
        self.steppers[0].check_started()?;
        let shape = [self.steppers.len(), self.scenario.job.env_spec.state];
        Ok(self.fill(py, &shape, vec![0.0; shape[0] * shape[1]], EpisodeStepper::state))
    }

    /// Returns `[episodes, agents, flags]`, or `None` if the scenario has no masks.
    fn action_masks<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Array<'py, bool>>> {
        self.steppers[0].check_started()?;
        let job = self.scenario.job.clone();
        let env_spec = &job.env_spec;
        let shape = [self.steppers.len(), env_spec.agents(), env_spec.mask()];
        Ok((env_spec.mask() > 0).then(|| {
            let masks = vec![true; shape.iter().product()];
            self.fill(py, &shape, masks, |stepper, masks| stepper.action_masks(env_spec, masks))
        }))
    }

    fn metrics<'py>(&mut self, py: Python<'py>) -> PyResult<Array<'py, f64>> {
        self.steppers[0].check_started()?;
        let shape = [self.steppers.len(), self.scenario.job.kind.figures.len()];
        Ok(array(py, &shape, self.steppers.iter_mut().flat_map(EpisodeStepper::metrics).collect()))
    }

    fn running_metrics(&mut self, indices: Vec<usize>) -> Vec<Vec<f64>> {
        self.steppers.iter_mut().map(|stepper| stepper.running_metrics(&indices)).collect()
    }

    fn latency_counts(&mut self) -> Option<Vec<LatencyCounts>> {
        self.steppers.iter_mut().map(EpisodeStepper::latency_counts).collect()
    }

    /// Returns the number of agents in each episode.
    fn agents<'py>(&self, py: Python<'py>) -> Array<'py, i64> {
        array(
            py,
            &[self.steppers.len()],
            self.steppers.iter().map(|stepper| stepper.agents as i64).collect(),
        )
    }

    fn is_done(&self) -> bool {
        self.check_running().is_err()
    }
}

impl Batch {
    /// A run's seed fixes what its episodes share, so another seed needs other environments.
    fn set_seed(&mut self, seed: u64) {
        if seed != self.scenario.seed {
            self.scenario.seed = seed;
            self.steppers.fill_with(|| EpisodeStepper::new(&self.scenario));
        }
    }

    fn action_shape(&self) -> [usize; 3] {
        [
            self.steppers.len(),
            self.scenario.job.env_spec.agents(),
            self.scenario.job.env_spec.action(),
        ]
    }

    fn joint_action_size(&self) -> usize {
        self.scenario.job.env_spec.agents() * self.scenario.job.env_spec.action()
    }

    /// Succeeds if any episode is running.
    fn check_running(&self) -> PyResult<()> {
        self.steppers
            .iter()
            .find(|stepper| stepper.ending.is_none())
            .unwrap_or(&self.steppers[0])
            .check_running()
    }

    fn checked_actions<'a>(
        &self,
        py: Python<'_>,
        actions: &'a PyReadonlyArrayDyn<'_, f32>,
    ) -> PyResult<&'a [f32]> {
        self.check_running()?;
        let expected = self.action_shape();
        let agents = self.scenario.job.env_spec.agents();
        let found = actions.shape();
        if found != expected {
            let reason =
                format!("must be [episodes, agents, action] = {expected:?}, not {found:?}");
            return Err(value_error(format!("the actions' shape {reason}")));
        }
        let actions = actions.as_slice()?;
        py.detach(|| check_actions(actions, agents, &self.scenario.job.env_spec)).map_err(
            |BadAction { row, reason }| {
                value_error(format!("actions[{}, {}]: {reason}", row / agents, row % agents))
            },
        )?;
        Ok(actions)
    }

    /// Lets each episode write its part of `values`.
    fn fill<'py, T: Element>(
        &mut self,
        py: Python<'py>,
        shape: &[usize],
        mut values: Vec<T>,
        write: impl Fn(&mut EpisodeStepper, &mut [T]) + Sync,
    ) -> Array<'py, T> {
        let parts = values.chunks_exact_mut(shape[1..].iter().product());
        py.detach(|| {
            self.steppers.iter_mut().zip(parts).for_each(|(stepper, part)| write(stepper, part))
        });
        array(py, shape, values)
    }

    /// Applies `transition` to each episode, and observes it at once, while it is in the CPU's
    /// cache. `transition` is given the episode's index, and the rewards from that episode's row
    /// onwards.
    fn advance<'py>(
        &mut self,
        py: Python<'py>,
        transition: impl Fn(&SeededScenario, usize, &mut EpisodeStepper, &mut [f32]) + Sync,
    ) -> Step<'py> {
        let Self { scenario, steppers } = self;
        let count = steppers.len();
        let agents = scenario.job.env_spec.agents();
        let width = scenario.job.env_spec.observation();
        let (observations, active, rewards) = py.detach(|| {
            let mut observations = vec![0.0; count * agents * width];
            let mut active = vec![false; count * agents];
            let mut rewards = vec![0.0; count * agents];
            for (index, stepper) in steppers.iter_mut().enumerate() {
                let first_row = index * agents;
                transition(scenario, index, stepper, &mut rewards[first_row..]);
                stepper.observe(
                    &mut observations[first_row * width..],
                    &mut [],
                    &mut active[first_row..],
                );
            }
            (observations, active, rewards)
        });
        let ended_as = |ending| {
            let flags = steppers.iter().map(|stepper| stepper.ending == Some(ending)).collect();
            array(py, &[count], flags)
        };
        (
            array(py, &[count, agents, width], observations),
            array(py, &[count, agents], active),
            array(py, &[count, agents], rewards),
            ended_as(Ending::Terminated),
            ended_as(Ending::Truncated),
        )
    }
}
