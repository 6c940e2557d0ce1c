//! The user's own environment as a kind of scenario. `brink._source.Source` is its Python half.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};

use brink::{Interpreter, PythonWorkers, UserEnvironment};
use brink_common::keys::{KeyError, Table};
use brink_common::{BadInput, Batching, Settings, section};
use brink_experiment::presets::{Wrapper, python_defaults};
use brink_experiment::python_env::{DescribedPoint, EnvDescription, EnvOutline};
use brink_experiment::python_env::{EnvRequirement, PythonScenario};
use brink_experiment::{ALGORITHM_KEY, Catalog, Experiment, check_label};
use brink_rl::Rollouts;
use brink_store::Probes;
use bytes::Bytes;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::calling_thread::{CallingThread, lock};
use crate::rollouts::UserRollouts;
use crate::user_scenario::{BatchingDescription, RANDOM, scenario_of};
use crate::workers::{ActorWorkers, Launch, WorkerError, WorkerPool};

/// One call from Python, with the `Source` that it brought.
pub struct Caller {
    pub thread: Arc<CallingThread>,
    source: Arc<Py<PyAny>>,
    has_environment: bool,
    /// Whether an exception that Brink's own Python code raises is bad input, with no traceback.
    pub is_command_line: bool,
}

#[derive(FromPyObject)]
struct KindDescription {
    metric_names: Vec<String>,
    main_metric_names: Vec<String>,
    fixed_policies: Vec<String>,
    has_master: bool,
    wrapped: Option<WrapperDescription>,
    batching: Option<BatchingDescription>,
}

#[derive(FromPyObject)]
struct WrapperDescription {
    kind: String,
    keeps_form: bool,
    keeps_reward: bool,
    shares_reward: bool,
    has_scenarios_master: bool,
}

/// The scenarios that one call has asked its source for.
pub struct Views {
    caller: Caller,
    outline: EnvOutline,
    notes: Vec<String>,
    /// The scenarios so far, by their keys as JSON.
    scenarios: Mutex<HashMap<String, Arc<PythonScenario>>>,
    /// The behaviours so far, by those keys and an algorithm.
    behaviours: Mutex<HashMap<(String, String), String>>,
}

pub struct UserEnv {
    catalog: Catalog,
    rollouts: UserRollouts,
    views: Arc<Views>,
}

fn to_json(keys: &Table) -> String {
    serde_json::to_string(keys).expect("keys are plain JSON")
}

impl Caller {
    pub fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            thread: CallingThread::current(),
            source: Arc::new(source.clone().unbind()),
            has_environment: source.getattr("is_given")?.extract()?,
            is_command_line: false,
        })
    }

    fn share(&self) -> Self {
        Self { thread: self.thread.clone(), source: self.source.clone(), ..*self }
    }

    /// Calls the source. It returns a refused key as such, and has any other exception raised when
    /// the work has ended.
    fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T> + Send + 'static,
    ) -> Result<T, KeyError> {
        let Self { thread, source, is_command_line, .. } = self.share();
        self.thread.call(move |py| {
            call(source.bind(py)).map_err(|exception| {
                let value = exception.value(py);
                let text = |name| value.getattr(name).ok()?.extract::<String>().ok();
                if let Some((key, reason)) = text("scenario_key").zip(text("reason")) {
                    return KeyError::new(key, reason);
                }
                let error = KeyError::new("env", format!("cannot be used: {value}"));
                if !(is_command_line && is_refusal(py, &exception)) {
                    thread.raise(exception);
                }
                error
            })
        })
    }

    /// Refuses options that go with an environment in Python, for a built-in scenario.
    pub fn check_unused(&self) -> anyhow::Result<()> {
        self.call(|source| source.call_method0("check_unused").map(drop)).map_err(bad_input)
    }
}

/// Returns whether Brink's own Python code raised the exception to refuse something.
fn is_refusal(py: Python<'_>, exception: &PyErr) -> bool {
    let innermost_module = || {
        let mut frame = exception.traceback(py)?.into_any();
        while let Some(next) = frame.getattr("tb_next").ok().filter(|next| !next.is_none()) {
            frame = next;
        }
        let globals = frame.getattr("tb_frame").ok()?.getattr("f_globals").ok()?;
        globals.get_item("__name__").ok()?.extract::<String>().ok()
    };
    (exception.is_instance_of::<PyValueError>(py) || exception.is_instance_of::<PyTypeError>(py))
        && innermost_module().is_some_and(|module| module.starts_with("brink."))
}

fn bad_input(error: KeyError) -> anyhow::Error {
    BadInput(error.inside("scenario").to_string()).into()
}

impl Interpreter for Caller {
    fn has_environment(&self) -> bool {
        self.has_environment
    }

    fn load(
        &self,
        name: Option<&str>,
        folder: &Path,
        keys: &Table,
    ) -> anyhow::Result<Box<dyn UserEnvironment>> {
        Ok(Box::new(self.open(name, folder, keys)?))
    }

    fn workers(&self, environments: &[String]) -> anyhow::Result<Box<dyn PythonWorkers>> {
        let arguments = (environments.to_vec(),);
        let launch =
            |source: &Bound<'_, PyAny>| source.call_method1("actor_launch", arguments)?.extract();
        let pool = WorkerPool::new(self.call(launch).map_err(bad_input)?);
        if let Err(WorkerError::Unavailable(reason)) = pool.warm_up() {
            return Err(BadInput(format!("cannot serve --env: {reason}")).into());
        }
        Ok(Box::new(ActorWorkers { pool, environments: environments.to_vec() }))
    }
}

impl Caller {
    /// Does what [`Interpreter::load`] does.
    pub fn open(&self, name: Option<&str>, folder: &Path, keys: &Table) -> anyhow::Result<UserEnv> {
        let arguments = (name.map(String::from), folder.display().to_string(), to_json(keys));
        let open = |source: &Bound<'_, PyAny>| source.call_method1("open", arguments)?.extract();
        let description: KindDescription = self.call(open).map_err(bad_input)?;
        let wrapper = description.wrapped.map(WrapperDescription::into_wrapper).transpose()?;
        let outline = EnvOutline {
            first_keys: keys.clone(),
            metrics: description.metric_names,
            main_metrics: description.main_metric_names,
            fixed_policies: fixed_policy_names(description.fixed_policies)?,
            has_master: description.has_master,
        };
        let views = Arc::new(Views {
            caller: self.share(),
            outline,
            notes: wrapper.iter().flat_map(notes).collect(),
            scenarios: Mutex::default(),
            behaviours: Mutex::default(),
        });
        let kind = views.outline.kind(&views, Views::scenario);
        let defaults =
            python_defaults(kind, wrapper.as_ref(), description.batching.map(Batching::from));
        let catalog = Catalog::only_with_defaults(kind, defaults);
        Ok(UserEnv { catalog, rollouts: UserRollouts::new(views.clone()), views })
    }
}

/// Returns `random`, and then the environment's other fixed policies.
fn fixed_policy_names(mut names: Vec<String>) -> Result<Vec<String>, BadInput> {
    names.retain(|name| name != RANDOM);
    for name in &names {
        let refuse = |why| BadInput(format!("a name in the environment's `fixed_policies` {why}"));
        check_label(name).map_err(refuse)?;
        if Catalog::default().algorithm(&name.to_lowercase()).is_some() {
            return Err(refuse(format!("is {name:?}, which is one of Brink's algorithms")));
        }
    }
    Ok([RANDOM.to_string()].into_iter().chain(names).collect())
}

impl WrapperDescription {
    fn into_wrapper(self) -> Result<Wrapper, KeyError> {
        let Self { kind, keeps_form, keeps_reward, shares_reward, has_scenarios_master } = self;
        let kind = Catalog::default().find(&kind)?;
        Ok(Wrapper { kind, keeps_form, keeps_reward, shares_reward, has_scenarios_master })
    }
}

/// Says what the methods cannot have of the scenario within a wrapper.
fn notes(wrapper: &Wrapper) -> impl Iterator<Item = String> {
    let master = "the environment changes the reward, so the scenario's master teaches no method: \
                  give it a `refine` of its own for that";
    let form = "the environment reads or changes observations or actions, so every method plays the \
                scenario with just the keys that it was made with";
    let notes = [(wrapper.has_stale_master(), master), (!wrapper.keeps_form, form)];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_string())
}

impl Views {
    pub fn thread(&self) -> &Arc<CallingThread> {
        &self.caller.thread
    }

    fn scenario(&self, keys: &Table) -> Result<Arc<PythonScenario>, KeyError> {
        // Whoever asks with no keys wants any point, and a factory's defaults may be none of them.
        let json = to_json(if keys.is_empty() { &self.outline.first_keys } else { keys });
        if let Some(scenario) = lock(&self.scenarios).get(&json) {
            return Ok(scenario.clone());
        }
        let thread = self.thread().clone();
        let fixed_policies = self.outline.fixed_policies.clone();
        let notes = self.notes.clone();
        let arguments = (json.clone(),);
        let scenario = self.caller.call(move |source| {
            let (keys, view): (String, Bound<'_, PyAny>) =
                source.call_method1("view", arguments)?.extract()?;
            scenario_of(&keys, &view, thread, fixed_policies, notes).map(Arc::new)
        })?;
        lock(&self.scenarios).insert(json, scenario.clone());
        Ok(scenario)
    }

    /// Says what another process's copy of the environment must be like to play a run.
    pub fn requirement(&self, settings: &Settings) -> anyhow::Result<EnvRequirement> {
        let run = scenario_and_algorithm(settings);
        let known = lock(&self.behaviours).get(&run).cloned();
        let arguments = run.clone();
        let ask =
            |source: &Bound<'_, PyAny>| source.call_method1("behaviour", arguments)?.extract();
        let behaviour = known.map_or_else(|| self.caller.call(ask).map_err(bad_input), Ok)?;
        lock(&self.behaviours).insert(run, String::clone(&behaviour));
        Ok(EnvRequirement { first_keys: self.outline.first_keys.clone(), behaviour })
    }

    /// Says how to start a worker, or why the environment cannot be sent to one.
    pub fn worker_launch(&self) -> Result<Launch, String> {
        let launch = |source: &Bound<'_, PyAny>| {
            let launch = source.call_method0("worker_launch").and_then(|launch| launch.extract());
            Ok(launch.map_err(|exception| format!("it cannot be pickled ({exception})")))
        };
        self.caller.call(launch).map_err(|error| error.to_string())?
    }

    /// Has the exception that a worker met raised when the work has ended.
    pub fn raise_pickled(&self, pickled: Bytes) {
        let raise = move |source: &Bound<'_, PyAny>| {
            source.call_method1("raise_pickled", (&pickled[..],)).map(drop)
        };
        let _ = Caller { is_command_line: false, ..self.caller.share() }.call(raise);
    }
}

/// Returns a run's scenario keys as JSON, and its algorithm.
fn scenario_and_algorithm(settings: &Settings) -> (String, String) {
    let algorithm = settings.get(ALGORITHM_KEY).and_then(|name| name.as_str()).unwrap_or_default();
    (to_json(&section(settings, "scenario")), algorithm.to_string())
}

impl UserEnv {
    pub fn thread(&self) -> &CallingThread {
        self.views.thread()
    }

    pub fn requirement(&self, settings: &Settings) -> anyhow::Result<EnvRequirement> {
        self.views.requirement(settings)
    }
}

impl UserEnvironment for UserEnv {
    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn rollouts(&self) -> &dyn Rollouts {
        &self.rollouts
    }

    fn difference_from(&self, settings: &Settings) -> anyhow::Result<Option<String>> {
        let arguments = (to_json(&section(settings, "scenario")),);
        let compare =
            |source: &Bound<'_, PyAny>| source.call_method1("difference", arguments)?.extract();
        self.views.caller.call(compare).map_err(bad_input)
    }

    fn probes(&self, experiments: &[&Experiment]) -> anyhow::Result<Probes> {
        let points = experiments.iter().flat_map(|experiment| experiment.points());
        let mut runs = BTreeSet::new();
        for (method, point) in points {
            let (scenario, algorithm) = scenario_and_algorithm(&method.settings_at(point));
            let constraints = method.constraints_at(point);
            let limits = constraints.iter().filter_map(|constraint| constraint.limit.policy());
            runs.extend(
                limits.chain([&*algorithm]).map(|name| (scenario.clone(), name.to_string())),
            );
        }
        let arguments = (Vec::from_iter(runs),);
        let probe = |source: &Bound<'_, PyAny>| source.call_method1("probes", arguments)?.extract();
        self.views.caller.call(probe).map_err(bad_input)
    }

    fn describe(&self, experiment: &Experiment) -> anyhow::Result<EnvDescription> {
        let mut points = BTreeMap::new();
        for (method, point) in experiment.points() {
            let settings = method.settings_at(point);
            let (json, algorithm) = scenario_and_algorithm(&settings);
            let view = self.views.scenario(&section(&settings, "scenario"))?.view.clone();
            let described =
                points.entry(json).or_insert(DescribedPoint { view, behaviours: BTreeMap::new() });
            described.behaviours.insert(algorithm, self.requirement(&settings)?.behaviour);
        }
        let first_keys = &self.views.outline.first_keys;
        let mut defaults = self.views.scenario(first_keys)?.view.keys.clone();
        defaults.retain(|key, _| !first_keys.contains_key(key));
        Ok(EnvDescription {
            defaults,
            outline: self.views.outline.clone(),
            points: points.into_values().collect(),
            probes: self.probes(&[experiment])?,
        })
    }
}
