//! What `train` and `resume` do, apart from their flags and what they print.

use std::collections::HashSet;
use std::time::Duration;

use brink_common::experiment::Experiment;
use brink_common::{Rollouts, Stop};
use brink_learner::Device;
use brink_report::Report;
use brink_sim::Catalog;
use brink_store::{Build, Plan, Store, StoreError, Survey};

use super::runner::Runner;
use super::{Closing, OtherBuilds, Shard};

pub struct LocalTraining<'a> {
    pub catalog: &'a Catalog,
    pub store: &'a Store,
    pub experiment: &'a Experiment,
    pub build: &'a Build,
    pub other_builds: &'a OtherBuilds,
    pub shard: Shard,
    pub rollouts: &'a dyn Rollouts,
    pub device: Device,
    pub checkpoint_every: Duration,
    /// On standard error.
    pub shows_progress: bool,
}

pub struct Trained<'a> {
    pub closing: Closing<'a>,
    /// Whether a run that this call took up has failed.
    pub has_failed: bool,
    /// Whether the folder's report is out of date.
    pub has_news: bool,
}

impl<'a> LocalTraining<'a> {
    /// Refuses what [`Self::run`] would, and writes nothing.
    pub fn rehearse(&self, plan: &Plan, survey: &Survey<'_>) -> Result<(), StoreError> {
        self.other_builds.stale_runs(plan.experiment(), survey, self.build).map(drop)
    }

    pub fn plan(&self, survey: &Survey<'_>) -> Result<Plan, StoreError> {
        self.store.plan_revision(self.experiment, self.build, survey)
    }

    /// Trains what is unfinished on the current `rayon` pool, and brings `results.csv` up to date.
    pub fn run(&self, stop: &Stop) -> Result<Trained<'a>, StoreError> {
        let Self { store, experiment, shard, .. } = *self;
        let survey = store.survey()?;
        let plan = self.plan(&survey)?;
        // The folder may hold more runs than the file lists, and they share its results.
        let whole = plan.experiment().clone();
        let stale = self.other_builds.stale_runs(&whole, &survey, self.build)?;
        let has_changed = matches!(plan, Plan::New(_));
        store.adopt(plan, experiment)?;

        let listed: HashSet<_> = experiment.rows().map(|row| row.id).collect();
        let mut runs = shard.runs_of(experiment);
        let unlisted = shard.runs_of(&whole).into_iter().filter(|run| !listed.contains(run.id));
        runs.extend(unlisted.filter(|run| stale.contains(run.id)));
        runs.retain(|run| stale.contains(run.id) || !survey.has_finished(run.id));
        Runner { training: self, stale: &stale, stop }.run_all(&runs)?;

        let closing = Closing::of(store, experiment, store.refresh_results()?)?;
        let has_failed = runs.iter().any(|run| closing.has_failed(run.id));
        Ok(Trained { closing, has_failed, has_news: has_changed || !runs.is_empty() })
    }
}

impl Trained<'_> {
    /// With nothing new to tell, a report that is there is left as it is, whatever flags made it.
    pub fn write_report(&self, store: &Store, catalog: &Catalog) -> Option<Report> {
        let is_due = self.has_news || !matches!(store.get(brink_report::PAGE), Ok(Some(_)));
        is_due.then(|| refresh_report(store, catalog)).flatten()
    }
}

/// The results are stored by now, so a failure is only a warning.
pub fn refresh_report(store: &Store, catalog: &Catalog) -> Option<Report> {
    let warn = |error: &StoreError| {
        let advice = format!("try brink report {}", store.location());
        eprintln!("warning: the results are stored, but not the report ({error}); {advice}");
    };
    brink_report::refresh(store, catalog).inspect_err(warn).ok()
}
