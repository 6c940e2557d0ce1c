//! A configured scenario with a run's seed: all that decides which episodes are played.

use std::sync::Arc;

use brink_common::{Distribution, Head, Purpose, Settings, Shapes, Stance, seeding};
use brink_experiment::Catalog;
use brink_rl::Job;
use pyo3::prelude::*;

use crate::input;
use crate::input::{ORIGIN, bad, pick, raised};

const STANCES: [&str; 2] = ["cooperative", "independent"];

pub fn stance_named(name: &str) -> PyResult<Stance> {
    Ok([Stance::Cooperative, Stance::Independent][pick("stance", name, &STANCES)?])
}

pub fn name_of(stance: Stance) -> &'static str {
    STANCES[usize::from(stance == Stance::Independent)]
}

/// The scenario's keys, without their prefix.
pub fn scenario_json(settings: &Settings) -> String {
    let keys = settings.iter().filter_map(|(key, v)| Some((key.strip_prefix("scenario.")?, v)));
    serde_json::Value::from_iter(keys.map(|(key, value)| (key, value.clone()))).to_string()
}

/// Whether it is categorical, and its choices or its size.
pub type PlainHead = (bool, usize);

pub fn plain(head: &Head) -> PlainHead {
    (
        matches!(head.distribution, Distribution::Categorical { .. }),
        head.distribution.output_width(),
    )
}

pub fn head_of((is_categorical, size): PlainHead) -> Head {
    let distribution = match is_categorical {
        true => Distribution::Categorical { choices: size },
        false => Distribution::Gaussian { size },
    };
    Head { distribution, used_when: None }
}

#[pyclass(frozen, module = "brink._native")]
#[derive(Clone)]
pub struct World {
    /// Only its scenario counts.
    pub job: Arc<Job>,
    #[pyo3(get)]
    pub seed: u64,
    pub purpose: Purpose,
}

impl World {
    pub fn of(job: Job, stance: Stance, purpose: Purpose) -> Self {
        let job = Job { stance, shapes: job.scenario.shapes(stance), ..job };
        Self { seed: job.spec.seed, job: Arc::new(job), purpose }
    }

    pub fn fixed_policy(&self, name: &str) -> PyResult<usize> {
        pick("policy", name, self.job.kind.fixed_policies)
    }

    /// Ascending; all of them by default.
    pub fn candidates_named(&self, names: Option<Vec<String>>) -> PyResult<Vec<usize>> {
        let chosen = self.job.kind.candidates_named(names.as_deref());
        chosen.map_err(|reason| bad(format!("`candidates` {reason}")))
    }
}

#[pymethods]
impl World {
    /// `experiment` is JSON with the one table `scenario`.
    #[new]
    fn new(experiment: &str, seed: u64, stance: &str, split: &str) -> PyResult<Self> {
        let purposes = [Purpose::Training, Purpose::Validation, Purpose::Evaluation];
        let purpose = purposes[pick("split", split, &["training", "validation", "evaluation"])?];
        let any_method = [("method.algorithm", "random".into(), ORIGIN)];
        let job = input::draft(experiment)?.job(&Catalog::default(), &any_method, seed);
        Ok(Self::of(job.map_err(raised)?, stance_named(stance)?, purpose))
    }

    fn with_seed(&self, seed: u64) -> Self {
        Self { seed, ..self.clone() }
    }

    fn episode_seed(&self, episode: u64) -> u64 {
        seeding::world(self.seed, self.purpose, episode)
    }

    #[getter]
    fn scenario(&self) -> String {
        scenario_json(&self.job.spec.settings)
    }

    /// The most agents, the most slots, and the numbers in an observation, a state and an action.
    #[getter]
    fn sizes(&self) -> [usize; 5] {
        let Shapes { agents, slots, observation, state, .. } = self.job.shapes;
        [agents, slots, observation, state, self.job.shapes.action()]
    }

    #[getter]
    fn heads(&self) -> Vec<PlainHead> {
        self.job.shapes.heads.iter().map(plain).collect()
    }

    #[getter]
    fn figures(&self) -> Vec<&'static str> {
        self.job.kind.figures.to_vec()
    }

    #[getter]
    fn fixed_policies(&self) -> Vec<&'static str> {
        self.job.kind.fixed_policies.to_vec()
    }

    #[getter]
    fn candidates(&self) -> Vec<&'static str> {
        self.job.kind.candidates.to_vec()
    }
}
