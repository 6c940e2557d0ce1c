//! The native half of `brink.train()`, `brink.resume()` and `brink.tune()`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brink::{Interpreter, Listener, LocalTraining, LocalTuning, Program, Shard};
use brink_common::Purpose;
use brink_experiment::file::{Draft, Search};
use brink_experiment::{Catalog, PYTHON_KIND};
use brink_store::{Choices, Planner, Store};
use pyo3::prelude::*;

use crate::calling_thread::CallingThread;
use crate::folder::{RawResults, raw_results};
use crate::input::{self, to_py_err, value_error};
use crate::user_env::Caller;

const ADVICE: &str = "pass rerun=[METHOD] to train them again, or keep=True to use them";

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct TrainRequest {
    /// The experiment's file. With neither this nor `tables`, the experiment is the one in `out`.
    file: Option<PathBuf>,
    /// What an experiment file would hold, as JSON.
    tables: Option<String>,
    overrides: String,
    out: Option<String>,
    threads: Option<i64>,
    checkpoint_every: f64,
    rerun: Vec<String>,
    keep: bool,
    progress: bool,
}

impl TrainRequest {
    fn checkpoint_interval(&self) -> PyResult<Duration> {
        Duration::try_from_secs_f64(self.checkpoint_every)
            .map_err(|_| value_error("`checkpoint_every` must be a number of seconds, from 0 up"))
    }

    fn draft(&self, has_environment: bool) -> PyResult<Option<Draft>> {
        let mut draft = match (&self.file, &self.tables) {
            (Some(file), _) => brink::read_draft(file).map_err(to_py_err)?,
            (None, Some(tables)) => input::draft(tables)?,
            (None, None) => return Ok(None),
        };
        for assignment in input::assignments(&self.overrides)? {
            draft.set(&assignment).map_err(to_py_err)?;
        }
        match draft.first_scenario().get("kind").filter(|_| has_environment) {
            Some(kind) if kind != PYTHON_KIND => {
                let advice = "if `kind` is your factory's own, give it with functools.partial";
                let message = format!("`env` cannot go with the {kind} scenario: {advice}");
                return Err(value_error(message));
            }
            None if has_environment => {
                draft.set(&format!("scenario.kind={PYTHON_KIND}")).map_err(to_py_err)?;
            }
            _ => {}
        }
        Ok(Some(draft))
    }
}

/// These are the fields of `brink.Metrics`.
#[derive(IntoPyObject)]
struct RawMetrics {
    run: String,
    method: String,
    seed: u64,
    /// The swept keys' values, as JSON.
    point: String,
    phase: &'static str,
    updates: u64,
    episodes: u64,
    values: Vec<(String, f64)>,
}

/// Makes a listener that waits while `function` runs on the calling thread.
fn listen_with(function: Py<PyAny>, thread: Arc<CallingThread>) -> Box<Listener<'static>> {
    let function = Arc::new(function);
    Box::new(move |run, point, logged| {
        let metrics = RawMetrics {
            run: run.id.to_string(),
            method: run.method.name.clone(),
            seed: run.seed,
            point: serde_json::to_string(point).expect("keys are plain JSON"),
            phase: match logged.purpose {
                Purpose::Training => "training",
                Purpose::Validation => "validation",
                Purpose::Evaluation => "evaluation",
            },
            updates: logged.updates,
            episodes: logged.episodes,
            values: logged.values.iter().map(|&(name, value)| (name.to_string(), value)).collect(),
        };
        let function = function.clone();
        if let Err(exception) = thread.call(move |py| function.call1(py, (metrics,)).map(drop)) {
            thread.raise(exception);
        }
    })
}

/// These are the fields of `brink.Tuning`.
#[derive(IntoPyObject)]
pub struct RawTuning {
    file: String,
    /// What was found for each method, as JSON.
    methods: String,
    text: String,
}

#[pyfunction]
pub fn tune(
    request: TrainRequest,
    source: &Bound<'_, PyAny>,
    listener: Option<Py<PyAny>>,
    trials: usize,
) -> PyResult<RawTuning> {
    let checkpoint_every = request.checkpoint_interval()?;
    let caller = Caller::new(source)?;
    let draft =
        request.draft(caller.has_environment())?.ok_or(value_error("give an experiment"))?;
    let listener = listener.map(|function| listen_with(function, caller.thread.clone()));
    let program = Program { catalog: &Catalog::default(), interpreter: Some(&caller) };
    let choices = &Choices { rerun: request.rerun, keep: request.keep, advice: Some(ADVICE) };
    caller.thread.serve_in_pool(source.py(), request.threads, || {
        let scenarios = &program.for_file(&draft)?;
        if !scenarios.is_python() {
            caller.check_unused()?;
        }
        let search = Search::new(&draft, scenarios.catalog(), trials)?;
        let store = &Store::open(&request.out.unwrap_or_else(|| format!("out/{}", search.name())))?;
        let local = LocalTuning {
            scenarios,
            store,
            choices,
            device: Default::default(),
            checkpoint_every,
            shows_progress: request.progress,
            listener: listener.as_deref(),
        };
        let tuning = local.run(&search, &caller.thread.stop)?;
        let file = store.describe(brink::TUNED_FILE);
        let text = brink::tuning_text(&tuning, &file);
        Ok(RawTuning { file, methods: serde_json::to_string(&tuning.methods)?, text })
    })
}

#[pyfunction]
pub fn train(
    request: TrainRequest,
    source: &Bound<'_, PyAny>,
    listener: Option<Py<PyAny>>,
) -> PyResult<RawResults> {
    let checkpoint_every = request.checkpoint_interval()?;
    let caller = Caller::new(source)?;
    let draft = request.draft(caller.has_environment())?;
    let listener = listener.map(|function| listen_with(function, caller.thread.clone()));
    let program = Program { catalog: &Catalog::default(), interpreter: Some(&caller) };
    let choices = &Choices { rerun: request.rerun, keep: request.keep, advice: Some(ADVICE) };
    caller.thread.serve_in_pool(source.py(), request.threads, || {
        let of_file = draft.as_ref().map(|draft| program.for_file(draft)).transpose()?;
        let file = draft.zip(of_file.as_ref());
        let file =
            file.map(|(draft, scenarios)| draft.submission(scenarios.catalog())).transpose()?;
        let listed = file.as_ref().map(|file| &file.experiment);
        let default_out = listed.map(|experiment| format!("out/{}", experiment.name));
        let store = &Store::open(&request.out.or(default_out).unwrap_or_default())?;
        let stored = store.latest_revision()?.map(|latest| latest.stored.experiment);
        let was_python = stored.as_ref().map(|it| it.scenario_kind() == Some(PYTHON_KIND));
        let scenarios = match of_file {
            Some(scenarios) if was_python != Some(!scenarios.is_python()) => scenarios,
            // This also says what is wrong, if only one of the file and the folder is in Python.
            _ => program.for_folder(&store.revision()?.stored.experiment, None)?,
        };
        if !scenarios.is_python() {
            caller.check_unused()?;
        } else if let Some(experiment) = listed.filter(|_| request.progress) {
            brink::print_notes(experiment.notes.iter());
        }
        let build = &scenarios.build(stored.as_ref(), listed)?;
        let training = LocalTraining {
            planner: Planner { store, catalog: scenarios.catalog(), build, choices },
            file: file.as_ref(),
            shard: Shard::WHOLE,
            rollouts: scenarios.rollouts(),
            device: Default::default(),
            checkpoint_every,
            shows_progress: request.progress,
            listener: listener.as_deref(),
        };
        let trained = training.run(&caller.thread.stop)?;
        trained.write_report(store, program.catalog);
        raw_results(store, &trained.closing)
    })
}
