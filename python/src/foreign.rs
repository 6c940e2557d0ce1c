//! The user's own environment as a scenario. `brink._adapter.Adapter` turns it into arrays.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use brink_common::keys::{KeyError, Table};
use brink_common::random::Rng;
use brink_common::{Distribution, Ending, Environment, Life, Scenario, ScenarioKind, Shapes};
use brink_common::{Stance, TraceRecord, View};
use brink_experiment::Catalog;
use numpy::{Element, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::input;
use crate::play::{Array, array};
use crate::world::{PlainHead, head_of};

pub const KIND: &str = "python";

/// What an adapter has found out about its environment.
#[derive(FromPyObject)]
struct Description {
    /// JSON: the scenario's keys, which tell this environment from another.
    keys: String,
    digest: String,
    sizes: [usize; 4],
    heads: Vec<PlainHead>,
    figures: Vec<String>,
    main_figures: Vec<String>,
    has_master: bool,
}

pub struct Foreign {
    /// Its one kind is this environment.
    pub catalog: Catalog,
    /// Of how it behaves.
    pub digest: String,
    keys: Table,
    host: Arc<Host>,
}

struct Host {
    adapter: Py<PyAny>,
    exception: Mutex<Option<PyErr>>,
}

/// Kinds live for ever, so one must not keep the user's environment alive.
#[derive(Clone)]
struct Hosted {
    host: Weak<Host>,
    keys: Table,
    shapes: Shapes,
}

fn leaked(names: Vec<String>) -> &'static [&'static str] {
    names.into_iter().map(|name| &*name.leak()).collect::<Vec<_>>().leak()
}

impl Foreign {
    pub fn new(adapter: &Bound<'_, PyAny>) -> PyResult<Self> {
        let described: Description = adapter.getattr("description")?.extract()?;
        let [agents, slots, observation, state] = described.sizes;
        let heads = described.heads.into_iter().map(head_of).collect();
        let host = Arc::new(Host { adapter: adapter.clone().unbind(), exception: None.into() });
        let keys = input::table(&described.keys)?;
        let hosted = Hosted {
            host: Arc::downgrade(&host),
            keys: keys.clone(),
            shapes: Shapes { agents, slots, observation, state, heads },
        };
        let kind = ScenarioKind {
            name: KIND,
            figures: leaked(described.figures),
            main_figures: leaked(described.main_figures),
            fixed_policies: &["random"],
            candidates: if described.has_master { &["refine"] } else { &[] },
            method_defaults: brink_experiment::presets::PYTHON,
            keys: Vec::new,
            build: Box::leak(Box::new(move |keys: &Table| hosted.build(keys))),
        };
        let catalog = Catalog::only(Box::leak(Box::new(kind)));
        Ok(Self { catalog, digest: described.digest, keys, host })
    }

    /// How the environment that a run's settings describe differs from this one.
    pub fn difference_from(&self, settings: &Table) -> Option<String> {
        self.keys.iter().find_map(|(key, own)| {
            let stored = settings.get(&format!("scenario.{key}")).unwrap_or_default();
            (stored != own).then(|| format!("its `{key}` was {stored}, and this one's is {own}"))
        })
    }

    /// What ended the episodes played last, if the user's code did.
    pub fn take_exception(&self) -> Option<PyErr> {
        self.host.exception.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Hosted {
    fn build(&self, keys: &Table) -> Result<Arc<dyn Scenario>, KeyError> {
        const REASON: &str = "cannot be set for your own environment: give it to its constructor";
        match keys.iter().find(|&(key, value)| self.keys.get(key) != Some(value)) {
            Some((key, _)) => Err(KeyError::new(key, REASON)),
            None => Ok(Arc::new(self.clone())),
        }
    }

    /// An environment's methods cannot fail, so an exception is put aside and unwinds the episode.
    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> T {
        let host = self.host.upgrade().expect("the call that the environment was given to is on");
        Python::attach(|py| call(host.adapter.bind(py))).unwrap_or_else(|exception| {
            *host.exception.lock().unwrap_or_else(PoisonError::into_inner) = Some(exception);
            std::panic::resume_unwind(Box::new("the environment raised an exception"))
        })
    }

    fn joint<'py>(&self, py: Python<'py>, actions: &[f32]) -> Array<'py, f32> {
        array(py, &[self.shapes.agents, self.shapes.action()], actions.to_vec())
    }
}

fn copy<T: Element + Copy>(from: &Bound<'_, PyAny>, to: &mut [T]) -> PyResult<()> {
    to.copy_from_slice(from.extract::<PyReadonlyArrayDyn<'_, T>>()?.as_slice()?);
    Ok(())
}

impl Scenario for Hosted {
    fn keys(&self) -> Table {
        self.keys.clone()
    }

    fn shapes(&self, _: Stance) -> Shapes {
        self.shapes.clone()
    }

    fn environment(&self, _: u64, _: Stance) -> Box<dyn Environment> {
        Box::new(self.clone())
    }
}

impl Environment for Hosted {
    fn reset(&mut self, episode_seed: u64) -> usize {
        self.call(|adapter| adapter.call_method1("reset", (episode_seed,)).map(drop));
        self.shapes.agents
    }

    fn observe(&self, view: View<'_>) {
        self.call(|adapter| {
            copy(&adapter.getattr("observations")?, view.observations)?;
            if !view.state.is_empty() {
                copy(&adapter.call_method0("state")?, view.state)?;
            }
            copy(&adapter.getattr("active")?, view.active)
        });
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        _: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let terminated: Option<bool> = self.call(|adapter| {
            copy(&adapter.call_method1("step", (self.joint(adapter.py(), actions),))?, rewards)?;
            adapter.getattr("terminated")?.extract()
        });
        terminated.map(|is| if is { Ending::Terminated } else { Ending::Truncated })
    }

    fn figures(&self) -> Vec<f64> {
        self.call(|adapter| adapter.call_method0("figures")?.extract())
    }

    fn lives(&self) -> Vec<Life> {
        let lives: Vec<(usize, usize, bool)> = self.call(|it| it.getattr("lives")?.extract());
        let life = |(first, end, terminated)| Life { slots: first..end, terminated };
        lives.into_iter().map(life).collect()
    }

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
            let better = adapter.call_method1("refine", (self.joint(adapter.py(), actions),))?;
            (!better.is_none()).then(|| copy(&better, actions).map(|()| candidate)).transpose()
        })
    }
}
