//! The native half of `brink.train()` and `brink.resume()`.

use std::path::PathBuf;
use std::time::Duration;

use brink::{LocalTraining, Shard};
use brink_actor::LocalRollouts;
use brink_experiment::Catalog;
use brink_experiment::file::Draft;
use brink_rl::Rollouts;
use brink_store::{Choices, Planner, Store};
use pyo3::prelude::*;

use crate::calling_thread::run_interruptibly;
use crate::folder::{RawResults, check_environment, current_build, raw_results};
use crate::input::{self, to_py_err, value_error};
use crate::user_env::UserEnv;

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
    fn draft(&self) -> PyResult<Option<Draft>> {
        let mut draft = match (&self.file, &self.tables) {
            (Some(file), _) => brink::read_draft(file).map_err(to_py_err)?,
            (None, Some(tables)) => input::draft(tables)?,
            (None, None) => return Ok(None),
        };
        for assignment in input::assignments(&self.overrides)? {
            draft.set(&assignment).map_err(to_py_err)?;
        }
        Ok(Some(draft))
    }
}

#[pyfunction]
pub fn train(
    py: Python<'_>,
    request: TrainRequest,
    adapter: Option<Bound<'_, PyAny>>,
) -> PyResult<RawResults> {
    let checkpoint_every = Duration::try_from_secs_f64(request.checkpoint_every)
        .map_err(|_| value_error("`checkpoint_every` must be a number of seconds, from 0 up"))?;
    let draft = request.draft()?;
    let user_env = adapter.as_ref().map(UserEnv::new).transpose()?;
    let user_env = user_env.as_ref();
    let catalog = &user_env.map_or_else(Catalog::default, |user_env| user_env.catalog.clone());
    let advice = Some(match user_env {
        None => "pass rerun=[METHOD] to train them again, or keep=True to use them",
        Some(_) => {
            "or else the environment has changed, or does not follow the seed given to reset(); \
             pass rerun=[METHOD] to train them again, or keep=True to use them"
        }
    });
    let choices = &Choices { rerun: request.rerun, keep: request.keep, advice };
    run_interruptibly(py, request.threads, user_env, |calling_thread, stop| {
        let file = draft.map(|draft| draft.submission(catalog)).transpose()?;
        let default_out = file.as_ref().map(|file| format!("out/{}", file.experiment.name));
        let store = &Store::open(&request.out.or(default_out).unwrap_or_default())?;
        let latest = store.latest_revision()?;
        latest
            .iter()
            .try_for_each(|latest| check_environment(&latest.stored.experiment, user_env))?;
        let rollouts: &dyn Rollouts =
            if user_env.is_some() { calling_thread } else { &LocalRollouts };
        let training = LocalTraining {
            planner: Planner { store, catalog, build: &current_build(user_env)?, choices },
            file: file.as_ref(),
            shard: Shard::WHOLE,
            rollouts,
            device: Default::default(),
            checkpoint_every,
            shows_progress: request.progress,
        };
        let trained = training.run(stop)?;
        trained.write_report(store, catalog);
        raw_results(store, &trained.closing)
    })
}
