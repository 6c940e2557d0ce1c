//! The user's own environment as a kind of scenario. `brink._source.Source` is its Python half.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};

use brink::{Interpreter, UserEnvironment};
use brink_common::keys::{KeyError, Table};
use brink_common::{BadInput, Scenario, ScenarioKind, Settings, section};
use brink_experiment::presets::{Wrapper, python_defaults};
use brink_experiment::{ALGORITHM_KEY, Catalog, Experiment, PYTHON_KIND, check_label};
use brink_rl::Rollouts;
use brink_store::Probes;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::calling_thread::{CallingThread, lock};
use crate::rollouts::CallingThreadRollouts;
use crate::user_scenario::{RANDOM, UserScenario};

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
}

#[derive(FromPyObject)]
struct WrapperDescription {
    kind: String,
    keeps_form: bool,
    keeps_reward: bool,
    shares_reward: bool,
    has_scenarios_master: bool,
}

/// What lasts for one call. A [`ScenarioKind`] is never freed, so it refers to this weakly.
struct Views {
    caller: Caller,
    fixed_policies: &'static [&'static str],
    notes: Vec<String>,
    first_keys: Table,
    /// The scenarios so far, by their keys as JSON.
    scenarios: Mutex<HashMap<String, Arc<UserScenario>>>,
}

struct UserEnv {
    catalog: Catalog,
    rollouts: CallingThreadRollouts,
    views: Arc<Views>,
}

fn leaked(names: Vec<String>) -> &'static [&'static str] {
    names.into_iter().map(|name| &*name.leak()).collect::<Vec<_>>().leak()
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
        let arguments = (name.map(String::from), folder.display().to_string(), to_json(keys));
        let open = |source: &Bound<'_, PyAny>| source.call_method1("open", arguments)?.extract();
        let description: KindDescription = self.call(open).map_err(bad_input)?;
        let wrapper = description.wrapped.map(WrapperDescription::into_wrapper).transpose()?;
        let views = Arc::new(Views {
            caller: self.share(),
            fixed_policies: leaked(fixed_policy_names(description.fixed_policies)?),
            notes: wrapper.iter().flat_map(notes).collect(),
            first_keys: keys.clone(),
            scenarios: Mutex::default(),
        });
        let weak_views = Arc::downgrade(&views);
        let build = move |keys: &Table| {
            weak_views.upgrade().expect("the call that made the kind is running").scenario(keys)
        };
        let kind = ScenarioKind {
            name: PYTHON_KIND,
            figures: leaked(description.metric_names),
            main_figures: leaked(description.main_metric_names),
            fixed_policies: views.fixed_policies,
            candidates: if description.has_master { &["refine"] } else { &[] },
            method_defaults: Table::new,
            keys: Vec::new,
            build: Box::leak(Box::new(build)),
        };
        let defaults = python_defaults(wrapper.as_ref());
        Ok(Box::new(UserEnv {
            catalog: Catalog::only_with_defaults(Box::leak(Box::new(kind)), defaults),
            rollouts: CallingThreadRollouts(self.thread.clone()),
            views,
        }))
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
    let master = "the wrapper changes the reward, so the scenario's master teaches no method: give \
                  the wrapper a `refine` of its own for that";
    let form = "the wrapper reads or changes observations or actions, so every method plays the \
                scenario with just the keys that it was made with";
    let notes = [(wrapper.has_stale_master(), master), (!wrapper.keeps_form, form)];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_string())
}

impl Views {
    fn scenario(&self, keys: &Table) -> Result<Arc<dyn Scenario>, KeyError> {
        // Whoever asks with no keys wants any point, and a factory's defaults may be none of them.
        let json = to_json(if keys.is_empty() { &self.first_keys } else { keys });
        if let Some(scenario) = lock(&self.scenarios).get(&json) {
            return Ok(scenario.clone());
        }
        let thread = self.caller.thread.clone();
        let fixed_policies = self.fixed_policies;
        let notes = self.notes.clone();
        let arguments = (json.clone(),);
        let scenario = self.caller.call(move |source| {
            let (keys, view): (String, Bound<'_, PyAny>) =
                source.call_method1("view", arguments)?.extract()?;
            UserScenario::new(&keys, &view, thread, fixed_policies, notes).map(Arc::new)
        })?;
        lock(&self.scenarios).insert(json, scenario.clone());
        Ok(scenario)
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
        let mut runs = BTreeSet::new();
        for (method, point) in experiments.iter().flat_map(|experiment| experiment.points()) {
            let keys = to_json(&section(&method.settings_at(point), "scenario"));
            runs.insert((keys, method.text_at(point, ALGORITHM_KEY)));
        }
        let arguments = (Vec::from_iter(runs),);
        let probe = |source: &Bound<'_, PyAny>| source.call_method1("probes", arguments)?.extract();
        self.views.caller.call(probe).map_err(bad_input)
    }
}
