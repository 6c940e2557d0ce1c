//! Trains one leased run on a thread of its own, from the claim in the store to the lease's
//! release.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use brink_common::{Progress, Stop};
use brink_experiment::Row;
use brink_experiment::python_env::EnvRequirement;
use brink_learner::{Observer, Session, SessionOutcome};
use brink_rl::Job;
use brink_store::{Attempt, Claim, StoreError};
use tokio::sync::OwnedMutexGuard;

use super::Shared;
use super::dispatch::RunRollouts;
use super::fair_share::turn_length;
use super::order::RunContext;
use super::reconciler::Snapshot;
use crate::queue::RunUpdate;
use crate::{Lease, RunStatus, lock};

const REPORT_INTERVAL: Duration = Duration::from_secs(10);

pub struct LeasedRun {
    pub lease: Lease,
    /// The number of threads for the run's updates.
    pub threads: usize,
    pub stop: Stop,
    pub progress: Mutex<Progress>,
    /// This is set once it is known to play an environment in Python.
    pub requirement: OnceLock<EnvRequirement>,
    /// This is set once its attempt is over, and only the lease is left to release.
    pub has_ended: AtomicBool,
    started_at: Instant,
    /// A fixed policy has no checkpoints, so stopping it would lose its work.
    has_checkpoints: AtomicBool,
    /// This is set by the attempt's first update.
    turn_ends_at: OnceLock<Instant>,
    last_attempt_guard: Mutex<Option<OwnedMutexGuard<()>>>,
}

impl Observer for LeasedRun {
    fn progress(&self, progress: &Progress) {
        lock(&self.progress).clone_from(progress);
        if progress.seconds_left.is_some() {
            self.turn_ends_at
                .get_or_init(|| self.started_at + turn_length(self.started_at.elapsed()));
        }
    }

    /// The attempt is no longer the run's last, so the others need not wait for it.
    fn checkpointed(&self) {
        lock(&self.last_attempt_guard).take();
    }

    fn notice(&self, message: &str) {
        tracing::warn!(experiment = self.lease.experiment, run = %self.lease.run, "{message}");
    }
}

impl LeasedRun {
    pub fn new(lease: Lease, threads: usize) -> Self {
        Self {
            lease,
            threads,
            stop: Stop::default(),
            progress: Mutex::default(),
            requirement: OnceLock::new(),
            has_ended: AtomicBool::new(false),
            started_at: Instant::now(),
            has_checkpoints: AtomicBool::new(false),
            turn_ends_at: OnceLock::new(),
            last_attempt_guard: Mutex::default(),
        }
    }

    /// Returns whether it has had its turn, and could stop without losing work.
    pub fn can_yield(&self) -> bool {
        let Progress { episodes_done, episodes, .. } = *lock(&self.progress);
        let has_had_turn = self.turn_ends_at.get().is_some_and(|&end| Instant::now() >= end);
        has_had_turn && self.has_checkpoints.load(Relaxed) && episodes_done < episodes
    }

    pub fn log(&self, message: std::fmt::Arguments<'_>) {
        tracing::info!(experiment = self.lease.experiment, run = %self.lease.run, "{message}");
    }

    /// Trains the run if it is still waiting, and releases the lease. After an error the lease is
    /// left to expire, so that other runs get their turn first.
    pub(super) fn run(&self, shared: &Shared) -> anyhow::Result<()> {
        let reconciler = &shared.reconciler;
        let lease = &self.lease;
        reconciler.store_root.check_available()?;
        let snapshot = reconciler.snapshot(&lease.experiment)?;
        let wanted = snapshot.as_deref().filter(|snapshot| !snapshot.request.cancelled);
        let mut update = None;
        if let Some(snapshot) = wanted
            && let Some(row) = self.row_in(snapshot)
        {
            let run_entry = snapshot.run_entry(row, &snapshot.store.survey_of(row.id)?)?;
            if run_entry.state == RunStatus::Waiting {
                self.attempt(shared, snapshot, row)?;
            }
            // A request may have come meanwhile, so the status is read from the latest snapshot.
            let latest = reconciler.snapshot(&lease.experiment)?;
            if let Some(snapshot) = latest.as_deref()
                && let Some(row) = self.row_in(snapshot)
            {
                update = Some(RunUpdate {
                    version: snapshot.version.clone(),
                    entry: snapshot.run_entry(row, &snapshot.store.survey_of(row.id)?)?,
                });
            }
        }
        self.has_ended.store(true, Relaxed);
        reconciler.sync(&lease.experiment)?;
        let release = reconciler.redis.release_lease(lease, &shared.learner.name, update.as_ref());
        Ok(reconciler.runtime.block_on(release)?)
    }

    fn row_in<'a>(&self, snapshot: &'a Snapshot) -> Option<Row<'a>> {
        snapshot.experiment.rows().find(|row| *row.id == self.lease.run)
    }

    /// Claims the run in the store and makes one attempt at it. An error means that it should be
    /// retried; a failure of the run itself is recorded in the store.
    fn attempt(&self, shared: &Shared, snapshot: &Snapshot, row: Row<'_>) -> anyhow::Result<()> {
        let max_attempts = shared.learner.max_attempts;
        let failed_attempts = snapshot.store.attempts_without_checkpoint(
            row.id,
            snapshot.request.attempts_before_request(row.id),
        )?;
        let is_last = failed_attempts + 1 >= max_attempts;
        // A run that kills its learner takes the learner's other runs along. Last attempts are
        // therefore made one at a time, so that only the culprit fails.
        while is_last && max_attempts > 1 && !self.stop.is_requested() {
            if let Ok(guard) = shared.last_attempt_lock.clone().try_lock_owned() {
                *lock(&self.last_attempt_guard) = Some(guard);
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        if self.stop.is_requested() {
            return Ok(());
        }
        let spec = row.spec();
        let environment = snapshot.request.environment.as_ref();
        if let Some(requirement) = environment.and_then(|it| it.requirement(&spec.settings)) {
            if shared.unserved.check(&shared.dispatcher, snapshot, &requirement) {
                return Ok(());
            }
            self.requirement.get_or_init(|| requirement);
        }
        let (catalog, build) = shared.learner.program_for(environment);
        let claim = Claim { build: build.for_run(&spec.settings), locked: false };
        let Some(attempt) = snapshot.store.claim(row.id, claim)? else { return Ok(()) };
        let job = match snapshot.store.load_data(&spec.settings) {
            Err(error @ StoreError::Unavailable(_)) if !is_last => return Err(error.into()),
            Err(error) => Err(error.to_string()),
            Ok(_datasets) => catalog
                .restore(&spec)
                .map_err(|error| format!("this learner cannot run it: {error}")),
        };
        brink_experiment::data::evict_unused();
        let cause = match job {
            _ if failed_attempts >= max_attempts => format!(
                "{failed_attempts} attempts in a row broke off before a checkpoint: see the learners' \
                 logs and memory limits, then submit again"
            ),
            Err(cause) => cause,
            Ok(job) => match self.train(shared, snapshot, &attempt, job)? {
                Err(error @ StoreError::Unavailable(_)) if !is_last => return Err(error.into()),
                Err(error) => error.to_string(),
                Ok(outcome) => {
                    self.report_outcome(shared, &outcome);
                    return Ok(());
                }
            },
        };
        attempt.fail(&cause)?;
        self.report_outcome(shared, &SessionOutcome::Failed(cause));
        Ok(())
    }

    fn train(
        &self,
        shared: &Shared,
        snapshot: &Snapshot,
        attempt: &Attempt,
        job: Job,
    ) -> anyhow::Result<Result<SessionOutcome, StoreError>> {
        self.log(format_args!("attempt {} begins", attempt.fence));
        self.has_checkpoints.store(job.learning().is_some(), Relaxed);
        let run =
            Arc::new(RunContext::new(attempt.id.clone(), &job, self.requirement.get().cloned()));
        let job = Arc::new(job);
        let dispatcher = shared.dispatcher.clone();
        let rollouts = RunRollouts { dispatcher, run };
        // The run has a pool of its own: in a shared one, a run that waits for episodes would hold
        // up others.
        let outcome =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads).build()?.install(|| {
                let session = Session {
                    job,
                    attempt,
                    origins: snapshot.origins.get(&attempt.id).map_or(&[], Vec::as_slice),
                    rollouts: &rollouts,
                    device: shared.learner.device,
                    stop: &self.stop,
                    checkpoint_every: shared.learner.checkpoint_every,
                    report_every: REPORT_INTERVAL,
                    observer: self,
                };
                session.run()
            });
        shared.reconciler.runtime.block_on(rollouts.run.unpublish(&shared.bulk_redis));
        Ok(outcome)
    }

    fn report_outcome(&self, shared: &Shared, outcome: &SessionOutcome) {
        match outcome {
            SessionOutcome::Finished(_) => {
                shared.finished.add(1);
                self.log(format_args!("finished"));
            }
            SessionOutcome::Failed(cause) => {
                shared.failed.add(1);
                self.notice(&format!("failed: {cause}"));
            }
            SessionOutcome::Stopped => {
                self.log(format_args!(
                    "stopped after {} episodes",
                    lock(&self.progress).episodes_done
                ));
            }
        }
    }
}
