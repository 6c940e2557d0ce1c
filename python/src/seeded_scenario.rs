//! A configured scenario with a run's seed: all that decides which episodes are played.

use std::sync::Arc;

use brink_common::{Distribution, Head, Purpose, Settings, Stance, seeding};
use brink_experiment::Catalog;
use brink_rl::Job;
use pyo3::prelude::*;

use crate::input;
use crate::input::{ORIGIN, pick, to_py_err, value_error};

const STANCES: [&str; 2] = ["cooperative", "independent"];

pub fn stance_named(name: &str) -> PyResult<Stance> {
    Ok([Stance::Cooperative, Stance::Independent][pick("stance", name, &STANCES)?])
}

pub fn stance_name(stance: Stance) -> &'static str {
    STANCES[usize::from(stance == Stance::Independent)]
}

/// Returns the scenario's keys as JSON, without their prefix.
pub fn scenario_json(settings: &Settings) -> String {
    let keys =
        settings.iter().filter_map(|(key, value)| Some((key.strip_prefix("scenario.")?, value)));
    serde_json::Value::from_iter(keys.map(|(key, value)| (key, value.clone()))).to_string()
}

/// An action head as Python knows it. It arrives as a `brink._spaces.Head`, and leaves as a
/// dictionary of that class's fields.
#[derive(FromPyObject, IntoPyObject)]
pub struct HeadSpec {
    is_categorical: bool,
    /// The number of choices, or of continuous dimensions.
    size: usize,
}

impl HeadSpec {
    pub fn from_head(head: &Head) -> Self {
        Self {
            is_categorical: matches!(head.distribution, Distribution::Categorical { .. }),
            size: head.distribution.output_width(),
        }
    }

    pub fn into_head(self) -> Head {
        let distribution = match self.is_categorical {
            true => Distribution::Categorical { choices: self.size },
            false => Distribution::Gaussian { size: self.size },
        };
        Head { distribution, used_when: None }
    }
}

#[pyclass(frozen, module = "brink._native")]
#[derive(Clone)]
pub struct SeededScenario {
    /// A job that holds the scenario. Its method is not used.
    pub job: Arc<Job>,
    #[pyo3(get)]
    pub seed: u64,
    pub purpose: Purpose,
}

impl SeededScenario {
    pub fn from_job(job: Job, stance: Stance, purpose: Purpose) -> Self {
        let job = Job { stance, env_spec: job.scenario.env_spec(stance), ..job };
        Self { seed: job.spec.seed, job: Arc::new(job), purpose }
    }

    pub fn fixed_policy(&self, name: &str) -> PyResult<usize> {
        let policy = pick("policy", name, self.job.kind.fixed_policies)?;
        let refusal = self.job.scenario.refusal_of(policy);
        refusal.map_or(Ok(policy), |reason| Err(value_error(format!("{name} {reason}"))))
    }

    /// Returns the indices of the master's named candidates, ascending. The default is all of them.
    pub fn candidates_named(&self, names: Option<Vec<String>>) -> PyResult<Vec<usize>> {
        let chosen = self.job.kind.candidates_named(names.as_deref());
        chosen.map_err(|reason| value_error(format!("`candidates` {reason}")))
    }
}

#[pymethods]
impl SeededScenario {
    /// `experiment` is JSON with the one table `scenario`.
    #[new]
    fn new(experiment: &str, seed: u64, stance: &str, split: &str) -> PyResult<Self> {
        let purposes = [Purpose::Training, Purpose::Validation, Purpose::Evaluation];
        let purpose = purposes[pick("split", split, &["training", "validation", "evaluation"])?];
        let any_method = [("method.algorithm", "random".into(), ORIGIN)];
        let job = input::draft(experiment)?.job(&Catalog::default(), &any_method, seed);
        Ok(Self::from_job(job.map_err(to_py_err)?, stance_named(stance)?, purpose))
    }

    fn with_seed(&self, seed: u64) -> Self {
        Self { seed, ..self.clone() }
    }

    fn episode_seed(&self, episode: u64) -> u64 {
        seeding::environment(self.seed, self.purpose, episode)
    }

    /// The number of episodes that are played at once.
    #[getter]
    fn lanes(&self) -> u64 {
        self.job.block_of(self.purpose, 0).lanes
    }

    #[getter]
    fn scenario(&self) -> String {
        scenario_json(&self.job.spec.settings)
    }

    #[getter]
    fn max_agents(&self) -> usize {
        self.job.env_spec.agents()
    }

    #[getter]
    fn max_slots(&self) -> usize {
        self.job.env_spec.slots
    }

    #[getter]
    fn observation_size(&self) -> usize {
        self.job.env_spec.observation()
    }

    #[getter]
    fn state_size(&self) -> usize {
        self.job.env_spec.state
    }

    #[getter]
    fn action_size(&self) -> usize {
        self.job.env_spec.action()
    }

    #[getter]
    fn heads(&self) -> Vec<HeadSpec> {
        self.job.env_spec.groups[0].heads.iter().map(HeadSpec::from_head).collect()
    }

    #[getter]
    fn metric_names(&self) -> Vec<&'static str> {
        self.job.kind.figures.to_vec()
    }

    #[getter]
    fn fixed_policies(&self) -> Vec<&'static str> {
        self.job.kind.fixed_policies_for(&*self.job.scenario)
    }

    #[getter]
    fn candidates(&self) -> Vec<&'static str> {
        self.job.kind.candidates.to_vec()
    }
}
