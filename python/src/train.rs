//! `brink.train()` and `brink.resume()`.

use std::path::PathBuf;
use std::time::Duration;

use brink::{LocalTraining, Shard};
use brink_actor::LocalRollouts;
use brink_experiment::Catalog;
use brink_experiment::file::Draft;
use brink_rl::Rollouts;
use brink_store::{Choices, Planner, Store};
use pyo3::prelude::*;

use crate::caller::attend;
use crate::folder::{Results, build_with, check_environment, results};
use crate::foreign::Foreign;
use crate::input;
use crate::input::{bad, raised};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    /// With neither of these two, the experiment is the one in `out`.
    file: Option<PathBuf>,
    tables: Option<String>,
    overrides: String,
    out: Option<String>,
    threads: Option<i64>,
    checkpoint_every: f64,
    rerun: Vec<String>,
    keep: bool,
    progress: bool,
}

impl Request {
    fn draft(&self) -> PyResult<Option<Draft>> {
        let mut draft = match (&self.file, &self.tables) {
            (Some(file), _) => brink::read_draft(file).map_err(raised)?,
            (None, Some(tables)) => input::draft(tables)?,
            (None, None) => return Ok(None),
        };
        for assignment in input::assignments(&self.overrides)? {
            draft.set(&assignment).map_err(raised)?;
        }
        Ok(Some(draft))
    }
}

#[pyfunction]
pub fn train(
    py: Python<'_>,
    request: Request,
    adapter: Option<Bound<'_, PyAny>>,
) -> PyResult<Results> {
    let checkpoint_every = Duration::try_from_secs_f64(request.checkpoint_every)
        .map_err(|_| bad("`checkpoint_every` must be a number of seconds, from 0 up"))?;
    let (draft, foreign) = (request.draft()?, adapter.as_ref().map(Foreign::new).transpose()?);
    let foreign = foreign.as_ref();
    let catalog = &foreign.map_or_else(Catalog::default, |foreign| foreign.catalog.clone());
    let advice = Some(match foreign {
        None => "pass rerun=[METHOD] to train them again, or keep=True to use them",
        Some(_) => {
            "or else the environment has changed, or does not follow the seed given to reset(); \
             pass rerun=[METHOD] to train them again, or keep=True to use them"
        }
    });
    let choices = &Choices { rerun: request.rerun, keep: request.keep, advice };
    attend(py, request.threads, foreign, |caller, stop| {
        let file = draft.map(|draft| draft.submission(catalog)).transpose()?;
        let named = file.as_ref().map(|file| format!("out/{}", file.experiment.name));
        let store = &Store::open(&request.out.or(named).unwrap_or_default())?;
        let latest = store.latest_revision()?;
        latest
            .iter()
            .try_for_each(|latest| check_environment(&latest.stored.experiment, foreign))?;
        let rollouts: &dyn Rollouts = if foreign.is_some() { caller } else { &LocalRollouts };
        let training = LocalTraining {
            planner: Planner { store, catalog, build: &build_with(foreign)?, choices },
            file: file.as_ref(),
            shard: Shard::WHOLE,
            rollouts,
            device: Default::default(),
            checkpoint_every,
            shows_progress: request.progress,
        };
        let trained = training.run(stop)?;
        trained.write_report(store, catalog);
        results(store, &trained.closing)
    })
}
