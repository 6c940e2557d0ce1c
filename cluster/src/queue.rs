//! The experiments and their runs, as copied from the store, and the leases on those runs.

use std::collections::BTreeMap;
use std::time::Duration;

use brink_common::RunId;
use serde::{Deserialize, Serialize};

use crate::connection::{encode, millis, script};
use crate::{Redis, RedisError};

/// The size assumed for the list of an experiment's runs, which sets that call's time-out.
const ALL_RUNS_BYTES: usize = 32 << 20;

/// Names a run that one learner holds for a limited time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    pub experiment: String,
    pub run: RunId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunStatus {
    Waiting,
    /// Redis never stores this status: it lists the run as waiting, and only the entry of its
    /// learner says that it is running.
    Running,
    Finished,
    Failed,
}

/// What Redis holds about one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEntry {
    pub run: RunId,
    pub label: String,
    pub state: RunStatus,
    pub episodes_done: u64,
    pub episodes: u64,
    /// The value of the experiment's headline metric.
    #[serde(rename = "figure")]
    pub metric: Option<f64>,
    /// The means of all the metrics, for a finished trial of `brink tune` alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub trial_metrics: BTreeMap<String, f64>,
    /// Whether builds that compute different results have trained the run.
    pub mixed: bool,
    pub weights_sha256: Option<String>,
    /// The reason why the run failed.
    pub cause: Option<String>,
}

/// What Redis holds about one version of an experiment.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ExperimentEntry {
    /// Identifies the latest request and revision. An empty version removes the experiment.
    pub version: String,
    pub submitted_unix_s: u64,
    pub cancelled: bool,
    /// The runs, in the order in which they should start.
    pub runs: Vec<RunEntry>,
}

/// The number of an experiment's runs in each status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExperimentSummary {
    pub name: String,
    #[serde(rename = "request")]
    pub version: String,
    pub cancelled: bool,
    pub total: usize,
    /// The number of runs that are waiting or running. It is zero once the experiment is cancelled.
    pub left: usize,
    pub finished: usize,
    pub failed: usize,
    /// Whether `results.csv` holds every finished run.
    pub results_written: bool,
}

/// A run's entry as it is when its lease is released.
pub(crate) struct RunUpdate {
    /// The version of the experiment that the entry was made for. Redis ignores a stale update.
    pub version: String,
    pub entry: RunEntry,
}

impl RunStatus {
    /// Returns the name under which the scripts count a run.
    fn script_name(self) -> &'static str {
        match self {
            Self::Waiting | Self::Running => "waiting",
            Self::Finished => "finished",
            Self::Failed => "failed",
        }
    }
}

impl Redis {
    /// Renews the expiry of the experiment's keys. Returns the version that they hold, or "" if
    /// any of them is missing.
    pub(crate) async fn touch_experiment(&self, name: &str) -> Result<String, RedisError> {
        self.run_script(script!("touch"), name).await
    }

    /// Replaces the experiment by compare-and-swap: it does nothing, and returns false, if
    /// `expected_version` is no longer what [`Self::touch_experiment`] returns.
    pub(crate) async fn publish_experiment(
        &self,
        name: &str,
        expected_version: &str,
        experiment: &ExperimentEntry,
    ) -> Result<bool, RedisError> {
        let ExperimentEntry { version, submitted_unix_s, cancelled, runs } = experiment;
        let runs: Vec<_> = runs
            .iter()
            .map(|entry| (entry.run.as_str(), encode(entry), entry.state.script_name()))
            .collect();
        let arguments = (name, expected_version, version, submitted_unix_s, cancelled, runs);
        self.run_script(script!("publish"), arguments).await
    }

    /// Returns a summary of every experiment, oldest first.
    pub async fn summaries(&self) -> Result<Vec<ExperimentSummary>, RedisError> {
        self.summaries_in("experiments").await
    }

    /// Returns those with runs left or a table to write. The first has waited longest for a turn.
    pub(crate) async fn unfinished_summaries(&self) -> Result<Vec<ExperimentSummary>, RedisError> {
        self.summaries_in("unfinished").await
    }

    async fn summaries_in(&self, index: &str) -> Result<Vec<ExperimentSummary>, RedisError> {
        let summaries: Vec<String> = self.run_script(script!("summaries"), index).await?;
        summaries.iter().map(|summary| self.decode(summary)).collect()
    }

    /// Returns the experiment's runs, sorted by label.
    pub async fn runs(&self, name: &str) -> Result<Vec<RunEntry>, RedisError> {
        let key = self.key(format!("runs:{name}"));
        let (entries,): (Vec<String>,) =
            self.query(redis::pipe().hvals(key), ALL_RUNS_BYTES).await?;
        let runs = entries.iter().map(|entry| self.decode(entry));
        let mut runs = runs.collect::<Result<Vec<RunEntry>, _>>()?;
        runs.sort_by(|a, b| a.label.cmp(&b.label));
        Ok(runs)
    }

    /// Leases the first free run of the first of `experiments` that has one.
    pub(crate) async fn acquire_lease(
        &self,
        learner: &str,
        ttl: Duration,
        experiments: &[&str],
    ) -> Result<Option<Lease>, RedisError> {
        let lease: Option<String> =
            self.run_script(script!("lease"), (learner, millis(ttl), encode(&experiments))).await?;
        lease.map(|lease| self.decode(&lease)).transpose()
    }

    /// Extends the lease. Returns false if another learner has the run, or if it is no longer
    /// wanted.
    pub(crate) async fn renew_lease(
        &self,
        lease: &Lease,
        learner: &str,
        ttl: Duration,
    ) -> Result<bool, RedisError> {
        let arguments = (&lease.experiment, lease.run.as_str(), learner, millis(ttl));
        self.run_script(script!("renew"), arguments).await
    }

    /// Gives the lease back, and records the run's new status if there is an `update`.
    pub(crate) async fn release_lease(
        &self,
        lease: &Lease,
        learner: &str,
        update: Option<&RunUpdate>,
    ) -> Result<(), RedisError> {
        let update = update.map(|RunUpdate { version, entry }| {
            (version, encode(entry), entry.state.script_name())
        });
        let arguments = (&lease.experiment, lease.run.as_str(), learner, update);
        self.run_script(script!("release"), arguments).await
    }

    /// Tries to take the lock on writing the results that the summary describes. The lock is never
    /// released, but expires after `ttl`, which also limits how often they are written.
    pub(crate) async fn try_lock_results(
        &self,
        summary: &ExperimentSummary,
        ttl: Duration,
    ) -> Result<bool, RedisError> {
        let ExperimentSummary { version, left, .. } = summary;
        let key = self.key(format!("turn:{version}:{}", if *left == 0 { "end" } else { "midway" }));
        let mut commands = redis::pipe();
        commands.cmd("SET").arg((key, "", "NX", "PX", millis(ttl)));
        self.query(&commands, 0).await.map(|(is_acquired,)| is_acquired)
    }

    pub(crate) async fn mark_results_written(
        &self,
        summary: &ExperimentSummary,
    ) -> Result<(), RedisError> {
        let arguments = (&summary.name, &summary.version, summary.finished);
        self.run_script(script!("results_written"), arguments).await
    }
}
