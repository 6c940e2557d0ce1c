//! One episode that the user steps through. Arrays have a row for every possible agent.

use std::any::Any;
use std::sync::{Mutex, PoisonError};

use brink_common::random::Rng;
use brink_common::{Ending, EnvSpec, Environment, Split, TaskLatencies, View, seeding};
use brink_sim::{Base, Outcome, noma, ucmec};
use numpy::ndarray::{ArrayD, IxDyn};
use numpy::{Element, IntoPyArray, PyArrayDyn};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::seeded_scenario::SeededScenario;

pub type Array<'py, T> = Bound<'py, PyArrayDyn<T>>;

pub fn array<'py, T: Element>(py: Python<'py>, shape: &[usize], values: Vec<T>) -> Array<'py, T> {
    let values = ArrayD::from_shape_vec(IxDyn(shape), values);
    values.expect("the values were made for this shape").into_pyarray(py)
}

/// This is [`TaskLatencies`] as a tuple in Python.
#[derive(FromPyObject, IntoPyObject)]
pub struct LatencyCounts(Vec<u64>, Vec<u64>, f64);

impl From<LatencyCounts> for TaskLatencies {
    fn from(LatencyCounts(finished, unfinished, slot_s): LatencyCounts) -> Self {
        Self { slot_s, finished, unfinished }
    }
}

pub struct EpisodeStepper {
    /// The mutex is never locked. It is only there because Python's classes must be `Sync`.
    environment: Mutex<Box<dyn Environment>>,
    rng: Rng,
    /// The number of agents in this episode, which is 0 before the first.
    pub agents: usize,
    pub ending: Option<Ending>,
    observation_size: usize,
    action_size: usize,
}

impl EpisodeStepper {
    pub fn new(scenario: &SeededScenario) -> Self {
        let environment = scenario.job.scenario.environment(scenario.seed, scenario.job.stance);
        Self {
            environment: environment.into(),
            rng: Rng::new(&[]),
            agents: 0,
            ending: None,
            observation_size: scenario.job.env_spec.observation(),
            action_size: scenario.job.env_spec.action(),
        }
    }

    fn environment(&mut self) -> &mut dyn Environment {
        &mut **self.environment.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reset(&mut self, scenario: &SeededScenario, episode: u64) {
        let SeededScenario { seed, purpose, .. } = *scenario;
        let rng = seeding::action_sampling(seed, purpose, episode);
        self.begin(purpose.split(), seeding::environment(seed, purpose, episode), rng);
    }

    /// Begins the episode that a run's own environment would with this seed.
    pub fn reset_to(&mut self, episode_seed: u64, is_training: bool) {
        let split = if is_training { Split::Training } else { Split::HeldOut };
        self.begin(split, episode_seed, Rng::new(&[episode_seed]));
    }

    /// `rng` is for the fixed policies.
    fn begin(&mut self, split: Split, episode_seed: u64, rng: Rng) {
        self.environment().set_split(split);
        self.agents = self.environment().reset(episode_seed);
        self.rng = rng;
        self.ending = None;
    }

    pub fn check_started(&self) -> PyResult<()> {
        match self.agents {
            0 => Err(PyRuntimeError::new_err("no episode has begun: call reset()")),
            _ => Ok(()),
        }
    }

    pub fn check_running(&self) -> PyResult<()> {
        match self.ending {
            Some(_) => Err(PyRuntimeError::new_err("the episode has ended: call reset()")),
            None => self.check_started(),
        }
    }

    pub fn observe(&mut self, observations: &mut [f32], state: &mut [f32], active: &mut [bool]) {
        let observations = &mut observations[..self.agents * self.observation_size];
        let active = &mut active[..self.agents];
        self.environment().observe(View { observations, state, active });
    }

    pub fn state(&mut self, state: &mut [f32]) {
        let observations = &mut vec![0.0; self.agents * self.observation_size];
        self.observe(observations, state, &mut vec![false; self.agents]);
    }

    /// Writes the masks of this episode's agents, and leaves the rows after them as they are.
    pub fn action_masks(&mut self, env_spec: &EnvSpec, masks: &mut [bool]) {
        let masks = &mut masks[..self.agents * env_spec.mask()];
        env_spec.observe_masks(self.environment(), masks);
    }

    /// Plays one slot, unless the episode has ended.
    pub fn step(&mut self, actions: &[f32], rewards: &mut [f32]) {
        let actions = &actions[..self.agents * self.action_size];
        let rewards = &mut rewards[..self.agents];
        if self.ending.is_none() {
            self.ending = self.environment().step(actions, rewards, None);
        }
    }

    /// Writes a fixed policy's actions, unless the episode has ended.
    pub fn act(&mut self, policy: usize, actions: &mut [f32]) {
        let environment = self.environment.get_mut().unwrap_or_else(PoisonError::into_inner);
        if self.ending.is_none() {
            environment.act(policy, &mut self.rng, &mut actions[..self.agents * self.action_size]);
        }
    }

    /// Lets the master replace the actions, unless the episode has ended, and returns whether it
    /// did.
    pub fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> bool {
        let actions = &mut actions[..self.agents * self.action_size];
        self.ending.is_none() && self.environment().refine(candidates, actions).is_some()
    }

    /// Appends what the actions would do to each agent's task, unless the episode has ended.
    pub fn foresee(&mut self, actions: &[f32], outcomes: &mut Vec<Outcome>) {
        if self.ending.is_some() {
            return;
        }
        let actions = &actions[..self.agents * self.action_size];
        let environment: &mut dyn Any = self.environment();
        if let Some(cell) = environment.downcast_mut::<noma::Cell>() {
            cell.foresee(actions, outcomes);
        } else if let Some(network) = environment.downcast_mut::<ucmec::Episode>() {
            network.foresee(actions, outcomes);
        }
    }

    pub fn running_metrics(&mut self, indices: &[usize]) -> Vec<f64> {
        self.environment().running_figures(indices)
    }

    pub fn latency_counts(&mut self) -> Option<LatencyCounts> {
        let TaskLatencies { slot_s, finished, unfinished } = self.environment().task_latencies()?;
        Some(LatencyCounts(finished, unfinished, slot_s))
    }

    pub fn metrics(&mut self) -> Vec<f64> {
        self.environment().figures()
    }
}
