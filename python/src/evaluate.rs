//! `brink.evaluate()`.

use brink::{Closing, External};
use brink_common::Purpose;
use brink_experiment::Catalog;
use brink_rl::Job;
use brink_store::{Choices, Planner, Store};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use crate::caller::attend;
use crate::folder::{Results, build_with, check_environment, results};
use crate::foreign::Foreign;
use crate::input;
use crate::input::raised;
use crate::world::{World, stance_named};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    folder: String,
    name: String,
    like: Option<String>,
    /// JSON, by dotted key.
    pinned: String,
    stance: String,
    keep: bool,
}

/// `play(world, episodes)` returns `[episodes, figures]`. Nothing is written until all is played.
#[pyfunction]
pub fn evaluate(
    request: Request,
    adapter: Option<Bound<'_, PyAny>>,
    play: &Bound<'_, PyAny>,
) -> PyResult<Results> {
    let (py, stance) = (play.py(), stance_named(&request.stance)?);
    let foreign = adapter.as_ref().map(Foreign::new).transpose()?;
    let foreign = foreign.as_ref();
    let catalog = &foreign.map_or_else(Catalog::default, |foreign| foreign.catalog.clone());
    let store = &Store::open(&request.folder).map_err(raised)?;
    let advice = "that build, or that environment, may have played other episodes: pass keep=True \
                  to compare with them all the same";
    let external = External {
        planner: Planner {
            store,
            catalog,
            build: &attend(py, Some(1), None, |_, _| build_with(foreign))?,
            choices: &Choices { rerun: Vec::new(), keep: request.keep, advice: Some(advice) },
        },
        name: &request.name,
        like: request.like.as_deref(),
        pinned: &input::assignments(&request.pinned)?,
    };
    let trials = attend(py, Some(1), None, |_, _| {
        check_environment(&store.revision()?.stored.experiment, foreign)?;
        Ok(external.trials()?)
    })?;
    let mut figures = Vec::new();
    for trial in &trials {
        let job = catalog.job(&trial.job.spec).map_err(raised)?;
        let world = World::of(job, stance, Purpose::Evaluation);
        let played = play.call1((world, trial.job.evaluation.episodes))?;
        figures.push(played.extract::<PyReadonlyArrayDyn<'_, f64>>()?.as_slice()?.to_vec());
    }
    attend(py, None, None, |_, _| {
        external.record(&trials, &figures)?;
        brink::refresh_report(store, catalog);
        results(store, &Closing::new(store, catalog, &store.revision()?.stored, store.survey()?)?)
    })
}
