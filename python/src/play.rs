//! One episode that the user steps through. Arrays have a row for each agent that there may be.

use std::sync::{Mutex, PoisonError};

use brink_common::random::Rng;
use brink_common::{Ending, Environment, View, seeding};
use numpy::ndarray::{ArrayD, IxDyn};
use numpy::{Element, IntoPyArray, PyArrayDyn};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::world::World;

pub type Array<'py, T> = Bound<'py, PyArrayDyn<T>>;

pub fn array<'py, T: Element>(py: Python<'py>, shape: &[usize], values: Vec<T>) -> Array<'py, T> {
    let values = ArrayD::from_shape_vec(IxDyn(shape), values);
    values.expect("the values were made for this shape").into_pyarray(py)
}

pub struct Play {
    /// Never locked: Python's classes must be `Sync`.
    environment: Mutex<Box<dyn Environment>>,
    rng: Rng,
    /// In this episode; 0 before the first.
    pub agents: usize,
    pub ending: Option<Ending>,
    observation: usize,
    action: usize,
}

impl Play {
    pub fn new(world: &World) -> Self {
        let environment = world.job.scenario.environment(world.seed, world.job.stance);
        Self {
            environment: environment.into(),
            rng: Rng::new(&[]),
            agents: 0,
            ending: None,
            observation: world.job.shapes.observation,
            action: world.job.shapes.action(),
        }
    }

    fn environment(&mut self) -> &mut dyn Environment {
        &mut **self.environment.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reset(&mut self, world: &World, episode: u64) {
        let World { seed, purpose, .. } = *world;
        self.environment().set_split(purpose.split());
        self.agents = self.environment().reset(seeding::world(seed, purpose, episode));
        self.rng = seeding::acting(seed, purpose, episode);
        self.ending = None;
    }

    pub fn check_begun(&self) -> PyResult<()> {
        match self.agents {
            0 => Err(PyRuntimeError::new_err("no episode has begun: call reset()")),
            _ => Ok(()),
        }
    }

    pub fn check_running(&self) -> PyResult<()> {
        match self.ending {
            Some(_) => Err(PyRuntimeError::new_err("the episode has ended: call reset()")),
            None => self.check_begun(),
        }
    }

    pub fn observe(&mut self, observations: &mut [f32], state: &mut [f32], active: &mut [bool]) {
        let observations = &mut observations[..self.agents * self.observation];
        let active = &mut active[..self.agents];
        self.environment().observe(View { observations, state, active });
    }

    pub fn state(&mut self, state: &mut [f32]) {
        let observations = &mut vec![0.0; self.agents * self.observation];
        self.observe(observations, state, &mut vec![false; self.agents]);
    }

    /// This and the next two do nothing once the episode has ended.
    pub fn step(&mut self, actions: &[f32], rewards: &mut [f32]) {
        let (actions, rewards) =
            (&actions[..self.agents * self.action], &mut rewards[..self.agents]);
        if self.ending.is_none() {
            self.ending = self.environment().step(actions, rewards, None);
        }
    }

    pub fn act(&mut self, policy: usize, actions: &mut [f32]) {
        let environment = self.environment.get_mut().unwrap_or_else(PoisonError::into_inner);
        if self.ending.is_none() {
            environment.act(policy, &mut self.rng, &mut actions[..self.agents * self.action]);
        }
    }

    /// Whether a candidate was better.
    pub fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> bool {
        let actions = &mut actions[..self.agents * self.action];
        self.ending.is_none() && self.environment().refine(candidates, actions).is_some()
    }

    pub fn figures(&mut self) -> Vec<f64> {
        self.environment().figures()
    }
}
