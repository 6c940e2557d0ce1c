//! The user's own environment as a scenario. `brink._adapter.Adapter` turns it into arrays.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use brink_common::keys::{KeyError, Table};
use brink_common::random::Rng;
use brink_common::{Distribution, Ending, Environment, Life, Scenario, ScenarioKind, Shapes};
use brink_common::{Stance, Stances, TraceRecord, View};
use brink_experiment::Catalog;
use numpy::{Element, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::input;
use crate::seeded_scenario::HeadSpec;
use crate::stepper::{Array, array};

pub const KIND: &str = "python";

/// What an adapter has found out about its environment.
#[derive(FromPyObject)]
struct EnvDescription {
    /// The scenario's keys as JSON, which tell this environment from another.
    keys: String,
    digest: String,
    agents: usize,
    max_steps: usize,
    observation_size: usize,
    state_size: usize,
    heads: Vec<HeadSpec>,
    metric_names: Vec<String>,
    main_metric_names: Vec<String>,
    has_master: bool,
}

/// The user's environment, for the length of one call from Python.
pub struct UserEnv {
    /// A catalog whose only kind of scenario is this environment.
    pub catalog: Catalog,
    /// A hash of how the environment behaves.
    pub digest: String,
    keys: Table,
    handle: Arc<AdapterHandle>,
}

struct AdapterHandle {
    adapter: Py<PyAny>,
    /// The exception that the user's code raised last, until it is taken.
    exception: Mutex<Option<PyErr>>,
}

/// The user's environment as a [`Scenario`] and an [`Environment`]. A [`ScenarioKind`] holds it and
/// is never freed, so its reference to the environment is weak.
#[derive(Clone)]
struct UserScenario {
    handle: Weak<AdapterHandle>,
    keys: Table,
    shapes: Shapes,
}

fn leaked(names: Vec<String>) -> &'static [&'static str] {
    names.into_iter().map(|name| &*name.leak()).collect::<Vec<_>>().leak()
}

/// Returns moderate hyperparameters, since nothing is known of the environment.
fn method_defaults() -> Table {
    let defaults = serde_json::json!({
        "episodes_per_update": 16,
        "actor_learning_rate": 1e-3,
        "initial_log_std": -0.5,
        "entropy_weight": 0.01,
        "maddpg": { "episodes_per_update": 1 },
        "matd3": { "episodes_per_update": 1 },
        "iql": { "episodes_per_update": 1 },
    });
    serde_json::from_value(defaults).expect("an object is a table")
}

impl UserEnv {
    pub fn new(adapter: &Bound<'_, PyAny>) -> PyResult<Self> {
        let description: EnvDescription = adapter.getattr("description")?.extract()?;
        let shapes = Shapes {
            agents: description.agents,
            slots: description.max_steps,
            observation: description.observation_size,
            state: description.state_size,
            heads: description.heads.into_iter().map(HeadSpec::into_head).collect(),
        };
        let handle =
            Arc::new(AdapterHandle { adapter: adapter.clone().unbind(), exception: None.into() });
        let keys = input::table(&description.keys)?;
        let scenario = UserScenario { handle: Arc::downgrade(&handle), keys: keys.clone(), shapes };
        let kind = ScenarioKind {
            name: KIND,
            figures: leaked(description.metric_names),
            main_figures: leaked(description.main_metric_names),
            fixed_policies: &["random"],
            candidates: if description.has_master { &["refine"] } else { &[] },
            method_defaults,
            keys: Vec::new,
            build: Box::leak(Box::new(move |keys: &Table| scenario.build(keys))),
        };
        let catalog = Catalog::only(Box::leak(Box::new(kind)));
        Ok(Self { catalog, digest: description.digest, keys, handle })
    }

    /// Says how the environment that a run's settings describe differs from this one.
    pub fn difference_from(&self, settings: &Table) -> Option<String> {
        self.keys.iter().find_map(|(key, current)| {
            let stored = settings.get(&format!("scenario.{key}")).unwrap_or_default();
            (stored != current)
                .then(|| format!("its `{key}` was {stored}, and this one's is {current}"))
        })
    }

    /// Takes the exception with which the user's code ended the last episodes, if it raised one.
    pub fn take_exception(&self) -> Option<PyErr> {
        self.handle.exception.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl UserScenario {
    fn build(&self, keys: &Table) -> Result<Arc<dyn Scenario>, KeyError> {
        const REASON: &str = "cannot be set for your own environment: give it to its constructor";
        match keys.iter().find(|&(key, value)| self.keys.get(key) != Some(value)) {
            Some((key, _)) => Err(KeyError::new(key, REASON)),
            None => Ok(Arc::new(self.clone())),
        }
    }

    /// Calls the adapter. The methods of [`Environment`] cannot fail, so an exception is stored for
    /// [`UserEnv::take_exception`], and a panic unwinds the episode.
    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> T {
        let handle =
            self.handle.upgrade().expect("the call that was given the environment is running");
        Python::attach(|py| call(handle.adapter.bind(py))).unwrap_or_else(|exception| {
            *handle.exception.lock().unwrap_or_else(PoisonError::into_inner) = Some(exception);
            std::panic::resume_unwind(Box::new("the environment raised an exception"))
        })
    }

    fn joint_action_array<'py>(&self, py: Python<'py>, actions: &[f32]) -> Array<'py, f32> {
        array(py, &[self.shapes.agents, self.shapes.action()], actions.to_vec())
    }
}

fn copy_array<T: Element + Copy>(from: &Bound<'_, PyAny>, to: &mut [T]) -> PyResult<()> {
    to.copy_from_slice(from.extract::<PyReadonlyArrayDyn<'_, T>>()?.as_slice()?);
    Ok(())
}

impl Scenario for UserScenario {
    fn keys(&self) -> Table {
        self.keys.clone()
    }

    fn shapes(&self, _: Stance) -> Shapes {
        self.shapes.clone()
    }

    fn environment(&self, _: u64, _: Stance) -> Box<dyn Environment> {
        Box::new(self.clone())
    }

    /// The stance is ignored, and a second environment would step the user's one twice.
    fn mixed_environment(&self, run_seed: u64, stances: Stances) -> Box<dyn Environment> {
        self.environment(run_seed, stances.reward)
    }
}

impl Environment for UserScenario {
    fn reset(&mut self, episode_seed: u64) -> usize {
        self.call(|adapter| adapter.call_method1("reset", (episode_seed,)).map(drop));
        self.shapes.agents
    }

    fn observe(&self, view: View<'_>) {
        self.call(|adapter| {
            copy_array(&adapter.getattr("observations")?, view.observations)?;
            if !view.state.is_empty() {
                copy_array(&adapter.call_method0("state")?, view.state)?;
            }
            copy_array(&adapter.getattr("active")?, view.active)
        });
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        _: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let terminated: Option<bool> = self.call(|adapter| {
            copy_array(
                &adapter.call_method1("step", (self.joint_action_array(adapter.py(), actions),))?,
                rewards,
            )?;
            adapter.getattr("terminated")?.extract()
        });
        terminated
            .map(|is_terminated| if is_terminated { Ending::Terminated } else { Ending::Truncated })
    }

    fn figures(&self) -> Vec<f64> {
        self.call(|adapter| adapter.call_method0("metrics")?.extract())
    }

    fn lives(&self) -> Vec<Life> {
        let lives: Vec<(usize, usize, bool)> =
            self.call(|adapter| adapter.getattr("lives")?.extract());
        let life = |(first, end, terminated)| Life { slots: first..end, terminated };
        lives.into_iter().map(life).collect()
    }

    /// Acts at random, which is the only fixed policy.
    fn act(&mut self, _: usize, rng: &mut Rng, actions: &mut [f32]) {
        let heads = self.shapes.heads.iter().map(|head| head.distribution);
        let columns = heads.flat_map(|head| std::iter::repeat_n(head, head.action_width()));
        for (number, head) in actions.iter_mut().zip(columns.cycle()) {
            *number = match head {
                Distribution::Gaussian { .. } => rng.between([-1.0, 1.0]) as f32,
                Distribution::Categorical { choices } => rng.below(choices) as f32,
            };
        }
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        let &candidate = candidates.first()?;
        self.call(|adapter| {
            let refined = adapter
                .call_method1("refine", (self.joint_action_array(adapter.py(), actions),))?;
            (!refined.is_none())
                .then(|| copy_array(&refined, actions).map(|()| candidate))
                .transpose()
        })
    }
}
