//! Runs side by side on the process's threads.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use brink_actor::LocalRollouts;
use brink_common::experiment::{Experiment, Row};
use brink_common::{BadInput, Job, RunId, Stop};
use brink_learner::Session;
use brink_sim::Catalog;
use brink_store::{Build, Claim, RunLock, Store, StoreError};

use super::bars::Bars;
use crate::input::Computing;

const REPORT_EVERY: Duration = Duration::from_secs(1);
const REFRESH_RESULTS_EVERY: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(100);

pub struct Runner<'a> {
    pub catalog: &'a Catalog,
    pub store: &'a Store,
    pub experiment: &'a Experiment,
    pub build: &'a Build,
    pub computing: &'a Computing,
    /// Runs to discard first, if it is still another build that made them.
    pub stale: &'a HashSet<&'a RunId>,
    pub stop: &'a Stop,
}

impl Runner<'_> {
    /// Each thread takes whole runs, in order; one that finds none left helps with the others'
    /// episodes and updates. A run that fails stops no other, but an error of the store stops all.
    pub fn run_all(&self, runs: &[Row<'_>]) -> Result<(), StoreError> {
        let bars = Bars::new(runs, self.experiment);
        let refreshed_at = Mutex::new(Instant::now());
        let mut left = runs.to_vec();
        for round in 0.. {
            let (queue, failure) = (Mutex::new(VecDeque::from(left)), OnceLock::new());
            let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
            let work = || {
                let mut locked = Vec::new();
                while let Some(run) = next().filter(|_| !self.stop.is_requested()) {
                    match self.store.try_lock(run.id)? {
                        Some(lock) => self.run_one(run, &lock, &bars)?,
                        None => locked.push(run),
                    }
                    if let Ok(mut last) = refreshed_at.try_lock()
                        && last.elapsed() > REFRESH_RESULTS_EVERY
                    {
                        self.store.refresh_results()?;
                        *last = Instant::now();
                    }
                }
                Ok(locked)
            };
            let locked = rayon::broadcast(|_| {
                work().unwrap_or_else(|error: StoreError| {
                    failure.get_or_init(|| error);
                    self.stop.request();
                    Vec::new()
                })
            });
            failure.into_inner().map_or(Ok(()), Err)?;
            left = locked.concat();
            if left.is_empty() || self.stop.is_requested() {
                break;
            }
            if round == 1 {
                bars.say(&format!(
                    "another process is training {} of the runs; waiting",
                    left.len()
                ));
            }
            std::thread::sleep(LOCK_POLL);
        }
        Ok(())
    }

    fn run_one(&self, run: Row<'_>, lock: &RunLock, bars: &Bars<'_>) -> Result<(), StoreError> {
        let bar = bars.add(run);
        if self.stale.contains(run.id)
            && self.store.survey_of(run.id)?.is_tainted(run.id, self.build)?
        {
            self.store.discard(run.id)?;
        }
        let job = Job::new(self.catalog, &run.spec())
            .map_err(|error| BadInput(format!("this build cannot run {}: {error}", run.id)))?;
        let claim = Claim { build: self.build.clone(), locked: lock.is_real() };
        let Some(attempt) = self.store.claim(run.id, claim)? else {
            bar.finish(None);
            return Ok(());
        };
        let session = Session {
            job: Arc::new(job),
            attempt: &attempt,
            rollouts: &LocalRollouts,
            device: self.computing.device,
            stop: self.stop,
            checkpoint_every: self.computing.checkpoint_every,
            report_every: REPORT_EVERY,
            observer: &bar,
        };
        let outcome = session.run()?;
        bar.finish(Some(outcome));
        Ok(())
    }
}
