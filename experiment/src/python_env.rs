//! A user's environment in Python as plain data, from which a process without Python builds jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use brink_common::keys::{KeyError, Table};
use brink_common::legend::Legend;
use brink_common::{BatchEnvironment, Batching, EnvSpec, Environment, Scenario, ScenarioKind};
use brink_common::{Settings, Stance, Stances, section};
use serde::{Deserialize, Serialize};

use crate::{ALGORITHM_KEY, Catalog, PYTHON_KIND};

/// What all of an experiment's points have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvOutline {
    /// The keys of the point that it was found at.
    pub first_keys: Table,
    pub metrics: Vec<String>,
    pub main_metrics: Vec<String>,
    pub fixed_policies: Vec<String>,
    pub has_master: bool,
}

/// The environment as the runs with some keys play it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvView {
    pub keys: Table,
    pub env_spec: EnvSpec,
    pub legends: Vec<Legend>,
    pub agent_names: Vec<Vec<String>>,
    pub batching: Option<Batching>,
    pub notes: Vec<String>,
}

/// Plays a view's episodes, in a process that has Python.
pub trait EnvPlayer: Send + Sync {
    /// An environment that is no batch is asked for one episode at a time.
    fn environment(&self, run_seed: u64, episodes: usize) -> Box<dyn BatchEnvironment>;
}

pub struct PythonScenario {
    pub view: EnvView,
    pub player: Option<Box<dyn EnvPlayer>>,
}

/// All that a cluster needs to know of the environment of one submission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvDescription {
    pub outline: EnvOutline,
    pub points: Vec<DescribedPoint>,
    /// The values of keys that are not given, with which older runs gain a factory's new arguments.
    pub defaults: Table,
    /// These are added to the probes of the learner's build.
    pub probes: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DescribedPoint {
    pub view: EnvView,
    /// For each algorithm that plays it, this has the hash of all that the algorithm meets.
    pub behaviours: BTreeMap<String, String>,
}

/// What a process must have to play a run, and how it tells that its copy is the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvRequirement {
    pub first_keys: Table,
    pub behaviour: String,
}

fn leaked(names: &[String]) -> &'static [&'static str] {
    names.iter().map(|name| &*name.clone().leak()).collect::<Vec<_>>().leak()
}

impl EnvOutline {
    /// Makes a kind whose scenarios `build` gets from `owner`. A kind is never freed, so it keeps only
    /// a weak reference to that.
    pub fn kind<T: Send + Sync + 'static>(
        &self,
        owner: &Arc<T>,
        build: fn(&T, &Table) -> Result<Arc<PythonScenario>, KeyError>,
    ) -> &'static ScenarioKind {
        let owner = Arc::downgrade(owner);
        let build = move |keys: &Table| {
            let owner = owner.upgrade().expect("jobs are built while their environment is held");
            build(&owner, keys).map(|scenario| scenario as Arc<dyn Scenario>)
        };
        Box::leak(Box::new(ScenarioKind {
            name: PYTHON_KIND,
            figures: leaked(&self.metrics),
            main_figures: leaked(&self.main_metrics),
            fixed_policies: leaked(&self.fixed_policies),
            candidates: if self.has_master { &["refine"] } else { &[] },
            method_defaults: Table::new,
            keys: Vec::new,
            build: Box::leak(Box::new(build)),
        }))
    }
}

impl EnvDescription {
    /// Returns a catalog that restores the described runs for as long as `self` is held.
    pub fn catalog(self: &Arc<Self>) -> Catalog {
        Catalog::only(self.outline.kind(self, |description, keys| {
            let mut completed = description.defaults.clone();
            completed.extend(keys.clone());
            let point = description.point(keys).or_else(|| description.point(&completed));
            let advice = "is known to a cluster only as it was submitted: set them in the file";
            let view = point.ok_or_else(|| KeyError::new("env", advice))?.view.clone();
            Ok(Arc::new(PythonScenario { view, player: None }))
        }))
    }

    /// Returns what an actor needs for a run, if that is among the described ones.
    pub fn requirement(&self, settings: &Settings) -> Option<EnvRequirement> {
        let mut keys = section(settings, "scenario");
        keys.remove("kind");
        let algorithm = settings.get(ALGORITHM_KEY)?.as_str()?;
        let behaviour = self.point(&keys)?.behaviours.get(algorithm)?.clone();
        Some(EnvRequirement { first_keys: self.outline.first_keys.clone(), behaviour })
    }

    fn point(&self, keys: &Table) -> Option<&DescribedPoint> {
        self.points.iter().find(|point| point.view.keys == *keys)
    }
}

impl EnvRequirement {
    /// Returns the environment's `module:name`.
    pub fn name(&self) -> &str {
        self.first_keys.get("env").and_then(|name| name.as_str()).unwrap_or_default()
    }

    pub fn module(&self) -> &str {
        self.name().split(':').next().unwrap_or_default()
    }

    /// Returns whether one of an actor's `--env` flags names it or its module.
    pub fn is_allowed_by(&self, flags: &[String]) -> bool {
        flags.iter().any(|flag| flag == self.module() || flag == self.name())
    }
}

impl Scenario for PythonScenario {
    fn keys(&self) -> Table {
        self.view.keys.clone()
    }

    fn env_spec(&self, _: Stance) -> EnvSpec {
        self.view.env_spec.clone()
    }

    fn environment(&self, run_seed: u64, _: Stance) -> Box<dyn Environment> {
        self.batch_environment(run_seed, 1)
    }

    /// The stance is ignored, and a second environment would step the user's one twice.
    fn mixed_environment(&self, run_seed: u64, stances: Stances) -> Box<dyn Environment> {
        self.environment(run_seed, stances.reward)
    }

    fn batching(&self) -> Option<Batching> {
        self.view.batching
    }

    fn batch_environment(&self, run_seed: u64, episodes: usize) -> Box<dyn BatchEnvironment> {
        let player = self.player.as_ref().expect("only a process with Python is asked to play it");
        player.environment(run_seed, episodes)
    }

    fn legends(&self, _: Stance) -> Vec<Legend> {
        self.view.legends.clone()
    }

    fn agent_names(&self) -> Vec<Vec<String>> {
        self.view.agent_names.clone()
    }

    fn notes(&self) -> &[String] {
        &self.view.notes
    }
}
