//! The native half of `brink.evaluate()`.

use brink::{Closing, External, Program};
use brink_common::Purpose;
use brink_experiment::Catalog;
use brink_store::{Choices, Planner, Store};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use crate::folder::{RawResults, raw_results};
use crate::input::{self, to_py_err};
use crate::seeded_scenario::{SeededScenario, stance_named};
use crate::user_env::Caller;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct EvaluateRequest {
    folder: String,
    name: String,
    like: Option<String>,
    /// The scenario's keys to override, as JSON with dotted keys.
    pinned: String,
    stance: String,
    keep: bool,
}

/// Scores a policy through `play(scenario, episodes)`, which returns an array `[episodes,
/// metrics]`. Nothing is written until every episode is played.
#[pyfunction]
pub fn evaluate(
    request: EvaluateRequest,
    source: &Bound<'_, PyAny>,
    play: &Bound<'_, PyAny>,
) -> PyResult<RawResults> {
    let py = play.py();
    let stance = stance_named(&request.stance)?;
    let caller = Caller::new(source)?;
    let thread = &caller.thread;
    let program = Program { catalog: &Catalog::default(), interpreter: Some(&caller) };
    let store = &Store::open(&request.folder).map_err(to_py_err)?;
    let (scenarios, build) = thread.serve_in_pool(py, Some(1), || {
        let stored = store.revision()?.stored.experiment;
        let scenarios = program.for_folder(&stored, None)?;
        if !scenarios.is_python() {
            caller.check_unused()?;
        }
        let build = scenarios.build(Some(&stored), None)?;
        Ok((scenarios, build))
    })?;
    let catalog = scenarios.catalog();
    let advice = "that build, or that environment, may have played other episodes: pass keep=True \
                  to compare with them all the same";
    let external = External {
        planner: Planner {
            store,
            catalog,
            build: &build,
            choices: &Choices { rerun: Vec::new(), keep: request.keep, advice: Some(advice) },
        },
        name: &request.name,
        like: request.like.as_deref(),
        pinned: &input::assignments(&request.pinned)?,
    };
    let trials = thread.serve_in_pool(py, Some(1), || Ok(external.trials()?))?;
    let mut metrics_by_trial = Vec::new();
    for trial in &trials {
        let job = catalog.job(&trial.job.spec).map_err(to_py_err)?;
        let scenario = SeededScenario::from_job(job, stance, Purpose::Evaluation);
        let metrics = play.call1((scenario, trial.job.evaluation.episodes))?;
        metrics_by_trial
            .push(metrics.extract::<PyReadonlyArrayDyn<'_, f64>>()?.as_slice()?.to_vec());
    }
    thread.serve_in_pool(py, None, || {
        external.record(&trials, &metrics_by_trial)?;
        brink::refresh_report(store, program.catalog);
        raw_results(
            store,
            &Closing::new(store, catalog, &store.revision()?.stored, store.run_index()?)?,
        )
    })
}
