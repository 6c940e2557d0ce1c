//! Trains an experiment's runs in parallel on the process's threads.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use brink_common::{BadInput, Stop};
use brink_experiment::Row;
use brink_learner::Session;
use brink_store::{Claim, Plan, Planner, RunLock, StoreError};

use super::LocalTraining;
use super::bars::ProgressBars;
use super::listed::ListedRuns;
use super::observer::RunObserver;

const REPORT_EVERY: Duration = Duration::from_secs(1);
const REFRESH_RESULTS_EVERY: Duration = Duration::from_secs(30);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Runner<'a> {
    pub training: &'a LocalTraining<'a>,
    pub plan: &'a Plan,
    pub stop: &'a Stop,
}

impl Runner<'_> {
    /// Each thread takes whole runs, in order; one that finds none left helps with the others'
    /// episodes and updates. A run that fails stops no other, but an error of the store stops all.
    pub fn run_all(&self, runs: &[Row<'_>]) -> Result<(), StoreError> {
        let store = self.training.planner.store;
        let bars = ProgressBars::new(runs, &self.plan.requested, self.training.shows_progress);
        let listed_runs = ListedRuns::new(store, &self.plan.revision);
        let refreshed_at = Mutex::new(Instant::now());
        // Each round retries the runs that another process had locked in the round before.
        let mut pending = runs.to_vec();
        for round in 0.. {
            let queue = Mutex::new(VecDeque::from(pending));
            let first_error = OnceLock::new();
            let next_run = || queue.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
            let run_queue = || {
                let mut locked = Vec::new();
                while let Some(run) = next_run().filter(|_| !self.stop.is_requested()) {
                    // The list is read after locking, since `remove` holds the lock while it
                    // deletes.
                    let lock = store.try_lock(run.id)?;
                    match lock {
                        _ if !listed_runs.contains(run.id)? => {
                            bars.add(run).finish_with("skipped, since it is no longer listed");
                        }
                        Some(lock) => self.run_one(run, &lock, &bars)?,
                        None => locked.push(run),
                    }
                    if let Ok(mut last) = refreshed_at.try_lock()
                        && last.elapsed() > REFRESH_RESULTS_EVERY
                    {
                        store.refresh_results()?;
                        *last = Instant::now();
                    }
                }
                Ok(locked)
            };
            let locked = rayon::broadcast(|_| {
                run_queue().unwrap_or_else(|error: StoreError| {
                    first_error.get_or_init(|| error);
                    self.stop.request();
                    Vec::new()
                })
            });
            first_error.into_inner().map_or(Ok(()), Err)?;
            pending = locked.concat();
            if pending.is_empty() || self.stop.is_requested() {
                break;
            }
            if round == 1 {
                bars.say(&format!(
                    "another process is training {} of the runs; waiting",
                    pending.len()
                ));
            }
            std::thread::sleep(LOCK_POLL_INTERVAL);
        }
        Ok(())
    }

    fn run_one(
        &self,
        run: Row<'_>,
        lock: &RunLock,
        bars: &ProgressBars<'_>,
    ) -> Result<(), StoreError> {
        let LocalTraining { rollouts, device, checkpoint_every, .. } = *self.training;
        let Planner { store, catalog, build, .. } = self.training.planner;
        let bar = bars.add(run);
        let spec = run.spec();
        store.load_data(&spec.settings)?;
        let job = catalog
            .restore(&spec)
            .map_err(|error| BadInput(format!("this build cannot run {}: {error}", run.id)))?;
        // Old results are given up only now, when it is known that the run can be made again. Both
        // calls read the run's state anew, since another process may have dealt with it.
        if self.plan.stale.contains(run.id) {
            store.restart_if_stale(run, build)?;
        } else if self.plan.damaged.contains(run.id) {
            store.reopen_if_damaged(run.id)?;
        }
        let claim = Claim { build: build.for_run(&spec.settings), locked: lock.is_os_lock() };
        let Some(attempt) = store.claim(run.id, claim)? else {
            bar.finish(None);
            return Ok(());
        };
        let swept_keys = self.plan.requested.swept_keys();
        let point = run.method.values_at(run.point, &swept_keys);
        let observer = RunObserver { bar: &bar, run, point, listener: self.training.listener };
        let session = Session {
            job: Arc::new(job),
            attempt: &attempt,
            origins: self.plan.revision.stored.origins_of(run.id),
            rollouts,
            device,
            stop: self.stop,
            checkpoint_every,
            report_every: REPORT_EVERY,
            observer: &observer,
        };
        let outcome = session.run()?;
        bar.finish(Some(outcome));
        Ok(())
    }
}
