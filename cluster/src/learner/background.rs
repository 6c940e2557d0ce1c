//! The learner's background tasks, on threads of their own: they store requests, refill Redis from
//! the store, and write `results.csv`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use brink_experiment::Submission;
use brink_experiment::data::Dataset;
use brink_store::{Choices, Planner, Store, StoreError};

use super::Shared;
use crate::{Command, ErrorLog, ExperimentSummary, Reply, Request, lock};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const STORE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A periodic sync renews Redis's keys, and corrects a Redis that came back with old data.
const SYNC_INTERVAL: Duration = Duration::from_secs(60);
/// Unfinished experiments are synced more often, so that one whose folder is deleted soon stops.
const UNFINISHED_SYNC_INTERVAL: Duration = Duration::from_secs(10);
/// The least time between two versions of `results.csv` while runs are left.
const RESULTS_INTERVAL: Duration = Duration::from_secs(60);

impl Shared {
    /// Watches the store, keeps Redis in sync with it and handles requests. It never returns.
    pub(super) fn run_request_loop(&self) {
        let mut request_errors = ErrorLog::default();
        let mut sync_errors = ErrorLog::default();
        let mut checked_at = Instant::now();
        let mut next_sync_at = Instant::now();
        let mut watch_errors = ErrorLog::default();
        let mut unfinished_synced_at = Instant::now();
        loop {
            if checked_at.elapsed() >= STORE_CHECK_INTERVAL {
                checked_at = Instant::now();
                let presence = self.reconciler.store_root.check_available();
                lock(&self.store_errors).record(presence);
            }
            if lock(&self.store_errors).cause().is_none() {
                if self.redis_is_new.swap(false, Relaxed) || Instant::now() >= next_sync_at {
                    let synced = sync_errors.record(self.sync_all());
                    next_sync_at =
                        Instant::now() + synced.map_or(STORE_CHECK_INTERVAL, |()| SYNC_INTERVAL);
                }
                let checks_all = unfinished_synced_at.elapsed() >= UNFINISHED_SYNC_INTERVAL;
                if checks_all {
                    unfinished_synced_at = Instant::now();
                }
                watch_errors.record(self.reconciler.sync_watched(checks_all));
                // An error from Redis is ignored here, since the heartbeat reports it.
                let redis = &self.reconciler.redis;
                let runtime = &self.reconciler.runtime;
                while let Ok(Some(request)) = runtime.block_on(redis.take_request(self.lock_ttl()))
                {
                    request_errors.record(self.handle_request(request));
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Keeps every `results.csv` up to date, and never returns. It has a thread of its own, since a
    /// table of thousands of runs takes minutes to gather from S3.
    pub(super) fn run_results_loop(&self) {
        let mut error_log = ErrorLog::default();
        loop {
            if let Ok(summaries) =
                self.reconciler.runtime.block_on(self.reconciler.redis.unfinished_summaries())
            {
                error_log.record(self.write_results(summaries));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Returns how long other learners leave a request or a table to the one that locked it.
    fn lock_ttl(&self) -> Duration {
        self.learner.lease_ttl / 3
    }

    /// Syncs every experiment, even after one has failed, and returns the first error.
    fn sync_all(&self) -> anyhow::Result<()> {
        let mut names: BTreeSet<_> = self.reconciler.store_root.names()?.into_iter().collect();
        let listed = self.reconciler.runtime.block_on(self.reconciler.redis.summaries())?;
        names.extend(listed.into_iter().map(|summary| summary.name));
        names.iter().map(|name| self.reconciler.sync(name)).fold(Ok(()), Result::and)
    }

    fn handle_request(&self, request: Request) -> anyhow::Result<()> {
        let Request { id, mut command } = request;
        let (name, past_tense) = match &command {
            Command::Submit { submission, .. } => (submission.experiment.name.clone(), "submitted"),
            Command::Cancel(name) => (name.clone(), "cancelled"),
            Command::Delete(name) => (name.clone(), "deleted"),
        };
        self.reconciler.store_root.check_available()?;
        let store = self.reconciler.store_root.experiment(&name);
        // The process keeps a dataset only while something holds it.
        let _datasets = match (&mut command, &store) {
            (Command::Submit { submission, .. }, Ok(store)) => {
                self.fetch_inputs(submission, store)?
            }
            _ => Vec::new(),
        };
        let stored = store.and_then(|store| {
            let notes = match command {
                Command::Submit { submission, keep, rerun } => {
                    let (catalog, build) =
                        self.learner.program_for(submission.environment.as_ref());
                    let planner = Planner {
                        store: &store,
                        catalog: &catalog,
                        build: &build,
                        choices: &Choices { rerun, keep, advice: None },
                    };
                    planner.submit(&id, &submission)?
                }
                Command::Cancel(_) => store.cancel(&id).map(|()| Vec::new())?,
                Command::Delete(_) => store.delete_cancelled().map(|()| Vec::new())?,
            };
            Ok(Reply::Stored { location: store.location().to_string(), notes })
        });
        let reply = match stored {
            Ok(reply) => {
                self.reconciler.sync(&name)?;
                tracing::info!(experiment = name, "{past_tense}");
                self.wake.notify_one();
                reply
            }
            Err(error @ StoreError::Unavailable(_)) => return Err(error.into()),
            Err(refusal) => Reply::Refused(refusal.to_string()),
        };
        Ok(self.reconciler.runtime.block_on(self.reconciler.redis.reply(&id, &reply))?)
    }

    /// Fetches the policies and the data that the store lacks, from where `submit` has put them.
    fn fetch_inputs(
        &self,
        submission: &mut Submission,
        store: &Store,
    ) -> anyhow::Result<Vec<Arc<Dataset>>> {
        let runtime = &self.reconciler.runtime;
        for name in store.missing_policies(&submission.experiment)? {
            let policy = runtime.block_on(self.bulk_redis.fetch_policy(name))?;
            submission.policies.insert(name.to_string(), Arc::new(policy));
        }
        let fetch = |name| Ok(runtime.block_on(self.bulk_redis.fetch_data(name))?);
        store.missing_data(&submission.experiment)?.into_iter().map(fetch).collect()
    }

    fn write_results(&self, summaries: Vec<ExperimentSummary>) -> anyhow::Result<()> {
        let redis = &self.reconciler.redis;
        let runtime = &self.reconciler.runtime;
        let write = |summary: &ExperimentSummary| {
            let ttl = if summary.left == 0 { self.lock_ttl() } else { RESULTS_INTERVAL };
            if runtime.block_on(redis.try_lock_results(summary, ttl))? {
                self.reconciler.store_root.check_available()?;
                self.reconciler.store_root.experiment(&summary.name)?.refresh_results()?;
                runtime.block_on(redis.mark_results_written(summary))?;
            }
            Ok(())
        };
        summaries
            .iter()
            .filter(|summary| !summary.results_written)
            .map(write)
            .fold(Ok(()), Result::and)
    }
}
