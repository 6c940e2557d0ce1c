//! Reconciles Redis with the store, which is the source of truth.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use brink_common::RunId;
use brink_experiment::{Experiment, Origin, Row};
use brink_store::{RunIndex, RunState, Store, StoreError, StoreRoot, StoredRequest};
use tokio::runtime::Handle;

use crate::{ExperimentEntry, Redis, RunEntry, RunStatus, lock};

/// An experiment as its latest request and revision leave it.
pub struct Snapshot {
    pub store: Store,
    /// The version changes with each new request or revision.
    pub version: String,
    pub request: StoredRequest,
    /// The runs to train.
    pub experiment: Experiment,
    pub origins: BTreeMap<RunId, Vec<Origin>>,
    /// The keys whose values the runs' labels show.
    label_keys: Vec<String>,
}

/// Reads experiments from the store and copies them into Redis. Its methods block.
pub struct Reconciler {
    pub store_root: StoreRoot,
    pub redis: Redis,
    pub runtime: Handle,
    /// The snapshot that was read last. It is cached because runs are leased an experiment at a
    /// time, and a revision may be large.
    pub last_snapshot: Mutex<Option<Arc<Snapshot>>>,
    /// The experiments that were unfinished when Redis was last asked, or were published since.
    pub watched: Mutex<BTreeSet<String>>,
}

/// An experiment's latest request, and the version that it makes with the latest revision.
struct Head {
    version: String,
    request: StoredRequest,
}

/// Returns `None` for a folder that was never submitted.
fn read_head(store: &Store) -> Result<Option<Head>, StoreError> {
    let Some(request) = store.latest_request()? else { return Ok(None) };
    let Some(revision) = store.revision_number()? else { return Ok(None) };
    Ok(Some(Head { version: format!("{}-{revision}", request.id), request }))
}

impl Reconciler {
    pub fn snapshot(&self, name: &str) -> Result<Option<Arc<Snapshot>>, StoreError> {
        let store = self.store_root.experiment(name)?;
        let Some(Head { version, request }) = read_head(&store)? else { return Ok(None) };
        let is_same = |snapshot: &Arc<Snapshot>| {
            snapshot.version == version && snapshot.experiment.name == name
        };
        if let Some(snapshot) = lock(&self.last_snapshot).clone().filter(is_same) {
            return Ok(Some(snapshot));
        }
        let stored = store.revision()?.stored;
        let experiment = stored.listed();
        let label_keys = experiment.varied_keys().into_iter().map(String::from).collect();
        let origins = stored.origins;
        let snapshot =
            Arc::new(Snapshot { store, version, request, experiment, origins, label_keys });
        Ok(Some(lock(&self.last_snapshot).insert(snapshot).clone()))
    }

    /// Brings Redis up to date with the store. Redis is read before the store and written only if
    /// it has not changed since, so a slow learner never puts back older data.
    pub fn sync(&self, name: &str) -> anyhow::Result<()> {
        loop {
            let redis_version = self.runtime.block_on(self.redis.touch_experiment(name))?;
            let head = read_head(&self.store_root.experiment(name)?)?;
            if head.is_some_and(|head| head.version == redis_version) {
                return Ok(());
            }
            let experiment_entry = self
                .snapshot(name)?
                .map(|snapshot| snapshot.experiment_entry())
                .transpose()?
                .unwrap_or_default();
            self.store_root.check_available()?;
            let publish = self.redis.publish_experiment(name, &redis_version, &experiment_entry);
            if self.runtime.block_on(publish)? {
                if !experiment_entry.version.is_empty() {
                    lock(&self.watched).insert(name.to_string());
                }
                return Ok(());
            }
        }
    }

    /// Syncs each watched experiment that Redis no longer lists as unfinished, since only the store
    /// can tell one that is over from one that was evicted. With `checks_all` it syncs the rest too.
    pub fn sync_watched(&self, checks_all: bool) -> anyhow::Result<()> {
        let watched = lock(&self.watched).clone();
        let summaries = self.runtime.block_on(self.redis.unfinished_summaries())?;
        let unfinished: BTreeSet<_> = summaries.into_iter().map(|summary| summary.name).collect();
        lock(&self.watched).extend(unfinished.iter().cloned());
        let sync = |name: &String| {
            if !unfinished.contains(name) {
                lock(&self.watched).remove(name);
            }
            self.sync(name).inspect_err(|_| _ = lock(&self.watched).insert(name.clone()))
        };
        let suspects = watched.iter().filter(|name| checks_all || !unfinished.contains(*name));
        suspects.map(sync).fold(Ok(()), Result::and)
    }
}

impl Snapshot {
    /// Returns what Redis should hold about the run, given its state in the store.
    pub fn run_entry(
        &self,
        row: Row<'_>,
        run_index: &RunIndex<'_>,
    ) -> Result<RunEntry, StoreError> {
        let episodes = row.episodes();
        let waiting = RunEntry {
            run: row.id.clone(),
            label: row.label(&Vec::from_iter(self.label_keys.iter().map(String::as_str))),
            state: RunStatus::Waiting,
            episodes_done: 0,
            episodes,
            metric: None,
            trial_metrics: Default::default(),
            mixed: false,
            weights_sha256: None,
            cause: None,
        };
        // Submitting again retries the runs that had failed before.
        let is_retried = run_index.attempts(row.id) <= self.request.attempts_before_request(row.id);
        let cause = match run_index.state(row.id) {
            Ok(RunState::Waiting) => return Ok(waiting),
            Ok(RunState::Failed(_)) if is_retried => return Ok(waiting),
            Ok(RunState::Running(progress) | RunState::Interrupted(progress)) => {
                return Ok(RunEntry {
                    episodes_done: progress.episodes_done,
                    metric: progress.metric,
                    mixed: progress.mixed,
                    ..waiting
                });
            }
            Ok(RunState::Finished(result)) => {
                return Ok(RunEntry {
                    state: RunStatus::Finished,
                    episodes_done: episodes,
                    metric: result.metrics.get(self.experiment.headline()).copied(),
                    mixed: result.is_mixed(),
                    weights_sha256: result.weights_sha256,
                    trial_metrics: if row.is_trial() { result.metrics } else { Default::default() },
                    ..waiting
                });
            }
            Ok(RunState::Failed(failure)) => failure.cause,
            Ok(RunState::Damaged(_)) if !run_index.has_finished(row.id) => return Ok(waiting),
            Ok(RunState::Damaged(damage)) => damage,
            Err(StoreError::Refused(newer)) => newer.to_string(),
            Err(error) => return Err(error),
        };
        Ok(RunEntry { state: RunStatus::Failed, cause: Some(cause), ..waiting })
    }

    fn experiment_entry(&self) -> Result<ExperimentEntry, StoreError> {
        let run_index = self.store.run_index()?;
        let rows = self.experiment.runs().into_iter();
        Ok(ExperimentEntry {
            version: self.version.clone(),
            submitted_unix_s: self.request.submitted_unix_s,
            cancelled: self.request.cancelled,
            runs: rows.map(|row| self.run_entry(row, &run_index)).collect::<Result<_, _>>()?,
        })
    }
}
