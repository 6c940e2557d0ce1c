//! A search whose trials are trained in this process.

use std::time::Duration;

use anyhow::bail;
use brink_common::Stop;
use brink_experiment::Submission;
use brink_experiment::file::{RunMeans, Search, Tuning};
use brink_learner::Device;
use brink_store::{Choices, Planner, Store};

use super::{Listener, LocalTraining, Shard};
use crate::Scenarios;

pub const TUNED_FILE: &str = "tuned.toml";

pub struct LocalTuning<'a> {
    pub scenarios: &'a Scenarios<'a>,
    pub store: &'a Store,
    /// Its `rerun` names the file's methods, each of which stands for all its trials.
    pub choices: &'a Choices,
    pub device: Device,
    pub checkpoint_every: Duration,
    pub shows_progress: bool,
    pub listener: Option<&'a Listener<'a>>,
}

impl LocalTuning<'_> {
    /// Trains the trials that are unfinished, and writes [`TUNED_FILE`] into the folder.
    pub fn run(&self, search: &Search, stop: &Stop) -> anyhow::Result<Tuning> {
        let mut rerun = search.trial_names(&self.choices.rerun);
        let tuning = search.run(|round| {
            let choices = Choices { rerun: std::mem::take(&mut rerun), ..*self.choices };
            self.train(&round, &choices, stop)
        })?;
        self.store.publish(TUNED_FILE, tuning.file.clone().into_bytes())?;
        Ok(tuning)
    }

    fn train(
        &self,
        round: &Submission,
        choices: &Choices,
        stop: &Stop,
    ) -> anyhow::Result<RunMeans> {
        let Self { scenarios, store, device, checkpoint_every, shows_progress, listener, .. } =
            *self;
        let stored = store.latest_revision()?.map(|latest| latest.stored.experiment);
        let build = &scenarios.build(stored.as_ref(), Some(&round.experiment))?;
        let training = LocalTraining {
            planner: Planner { store, catalog: scenarios.catalog(), build, choices },
            file: Some(round),
            shard: Shard::WHOLE,
            rollouts: scenarios.rollouts_for(device),
            device,
            checkpoint_every,
            shows_progress,
            listener,
        };
        training.run(stop)?;
        let run_index = store.run_index()?;
        let mut means = RunMeans::new();
        for run in round.experiment.runs() {
            match run_index.result(run.id)? {
                Some(result) => drop(means.insert(run.id.clone(), result.metrics)),
                None if run_index.has_failed(run.id) => {}
                None => bail!("the search is unfinished: the same command carries it on"),
            }
        }
        Ok(means)
    }
}
