//! What `train` and `resume` do, apart from their flags and what they print.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use brink_common::Stop;
use brink_common::keys::Value;
use brink_experiment::{Catalog, Row, Submission};
use brink_learner::{Device, LoggedMetrics};
use brink_report::Report;
use brink_rl::Rollouts;
use brink_store::{Planner, Store, StoreError};

use super::runner::Runner;
use super::{Closing, Shard};
use crate::output::say;

/// Receives the metrics of each update and evaluation, with their run and its swept keys' values.
pub type Listener<'a> = dyn Fn(Row<'_>, &BTreeMap<&str, &Value>, &LoggedMetrics<'_>) + Sync + 'a;

pub struct LocalTraining<'a> {
    pub planner: Planner<'a>,
    /// Without a file, the runs that the folder lists are carried on.
    pub file: Option<&'a Submission>,
    pub shard: Shard,
    pub rollouts: &'a dyn Rollouts,
    pub device: Device,
    pub checkpoint_every: Duration,
    /// Whether progress is shown on standard error.
    pub shows_progress: bool,
    pub listener: Option<&'a Listener<'a>>,
}

pub struct Trained<'a> {
    pub closing: Closing<'a>,
    /// Whether a run that this call took up has failed.
    pub has_failed: bool,
    /// Whether the folder's report is out of date.
    pub is_report_stale: bool,
}

impl<'a> LocalTraining<'a> {
    /// Trains what is unfinished on the current `rayon` pool, and brings `results.csv` up to date.
    pub fn run(&self, stop: &Stop) -> Result<Trained<'a>, StoreError> {
        let Planner { store, catalog, .. } = self.planner;
        let plan = self.planner.adopt(self.file)?;
        plan.notes.iter().for_each(|note| say!("{note}"));

        // Shards must agree on who owns each run, whenever they start, so runs are assigned before
        // their state is looked at. `--rerun` may reach runs that the file no longer lists.
        let requested: HashSet<_> = plan.requested.rows().map(|row| row.id).collect();
        let mut runs = self.shard.runs_of(&plan.requested);
        let others = self.shard.runs_of(&plan.revision.stored.experiment).into_iter();
        runs.extend(
            others.filter(|run| plan.stale.contains(run.id) && !requested.contains(run.id)),
        );
        let run_index = store.run_index()?;
        runs.retain(|run| {
            !run_index.has_finished(run.id)
                || plan.stale.contains(run.id)
                || plan.damaged.contains(run.id)
        });
        Runner { training: self, plan: &plan, stop }.run_all(&runs)?;

        let run_index = store.refresh_results()?;
        // Another command may have revised the experiment meanwhile.
        let latest = store.revision()?.stored;
        let has_failed =
            runs.iter().any(|run| latest.is_listed(run.id) && run_index.has_failed(run.id));
        let closing = Closing::new(store, catalog, &latest, run_index)?;
        Ok(Trained { closing, has_failed, is_report_stale: plan.is_new || !runs.is_empty() })
    }
}

impl Trained<'_> {
    /// Writes the report unless nothing has changed, so that one made with other flags is kept.
    pub fn write_report(&self, store: &Store, catalog: &Catalog) -> Option<Report> {
        let is_due = self.is_report_stale || !matches!(store.get(brink_report::PAGE), Ok(Some(_)));
        (is_due && !self.closing.is_empty()).then(|| refresh_report(store, catalog)).flatten()
    }
}

/// The results are stored by now, so a failure is only a warning.
pub fn refresh_report(store: &Store, catalog: &Catalog) -> Option<Report> {
    let warn = |error: &StoreError| {
        let advice = format!("try brink report {}", store.location());
        say!("warning: the results are stored, but not the report ({error}); {advice}");
    };
    brink_report::refresh(store, catalog).inspect_err(warn).ok()
}
