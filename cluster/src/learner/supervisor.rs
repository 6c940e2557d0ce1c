//! The heartbeat, which renews the learner's entry and leases, and keeps it at its fair share of
//! the runs. It never waits for the store.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use brink_common::BadInput;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::fair_share::FairShares;
use super::leased_run::LeasedRun;
use super::{Shared, check_store};
use crate::{
    ErrorLog, ExperimentSummary, LearnerEntry, Lease, RateWindow, RedisError, RunProgress,
    Throughput, lock, telemetry,
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);
/// The time that other learners get to renew their leases in a Redis that has lost them.
const LEASE_RECOVERY_TIME: Duration = Duration::from_secs(1);
/// How long the learner has more than its share before it hands a run over.
const HAND_OVER_AFTER: Duration = Duration::from_secs(2);
const ERROR_BACKOFF: Duration = Duration::from_secs(2);
/// With the deregistration and the flush of telemetry, this keeps a shutdown within 10 s.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(7);
const DEREGISTER_TIMEOUT: Duration = Duration::from_secs(1);

struct ActiveRun {
    leased_run: Arc<LeasedRun>,
    result_receiver: oneshot::Receiver<anyhow::Result<()>>,
}

pub struct Supervisor {
    shared: Arc<Shared>,
    url: String,
    active: Vec<ActiveRun>,
    /// The length of `active`, for the gauge.
    active_count: Arc<AtomicUsize>,
    rate_window: RateWindow<4>,
    /// The error of the run that ended last, if it had one.
    run_errors: ErrorLog,
    /// The learner leases no runs before this time.
    acquire_from: Instant,
    /// The last time at which the learner had no more than its share.
    within_share_at: Instant,
    is_registered: bool,
    has_no_actors: bool,
}

impl Supervisor {
    pub(super) fn new(shared: Arc<Shared>, url: String) -> Self {
        let active_count = Arc::new(AtomicUsize::new(0));
        let now = Instant::now();
        let observed = active_count.clone();
        telemetry::gauge("brink.learner.runs", "Runs in training", move || observed.load(Relaxed));
        Self {
            shared,
            url,
            active: Vec::new(),
            active_count,
            rate_window: RateWindow::default(),
            run_errors: ErrorLog::default(),
            acquire_from: now,
            within_share_at: now,
            is_registered: false,
            has_no_actors: false,
        }
    }

    /// Sends heartbeats. It returns only if this learner does not belong in the cluster.
    pub async fn run(&mut self) -> BadInput {
        let mut error_log = ErrorLog::default();
        loop {
            let learners = error_log.record(self.heartbeat(true).await);
            let Shared { learner, reconciler, .. } = &*self.shared;
            learner.health.set_ready(learners.is_some()).await;
            // If learners with different stores started at the same moment, the first by name
            // stays.
            let earlier = learners.iter().flatten().filter(|other| other.name < learner.name);
            if let Err(refusal) = check_store(&reconciler.store_root, earlier) {
                return refusal;
            }
            self.wait_for_next_heartbeat().await;
        }
    }

    /// Stops the runs, waits for their checkpoints, and releases their leases.
    pub async fn shut_down(&mut self) {
        self.shared.learner.health.set_ready(false).await;
        self.active.iter().for_each(|active| active.leased_run.stop.request());
        let leases: Vec<_> =
            self.active.iter().map(|active| active.leased_run.lease.clone()).collect();
        let checkpoints = async {
            while !self.active.is_empty() {
                // Runs that have ended must be noticed even if Redis does not answer.
                let _ = tokio::time::timeout(HEARTBEAT_INTERVAL, self.heartbeat(false)).await;
                self.wait_for_next_heartbeat().await;
                self.reap();
            }
        };
        if tokio::time::timeout(CHECKPOINT_TIMEOUT, checkpoints).await.is_err() {
            tracing::warn!("{} runs will go on from an earlier checkpoint", self.active.len());
        }
        let redis = &self.shared.reconciler.redis;
        let name = &self.shared.learner.name;
        let releases = leases.iter().map(|lease| redis.release_lease(lease, name, None));
        let deregistration = futures::future::join(
            futures::future::join_all(releases),
            redis.deregister::<LearnerEntry>(name),
        );
        let _ = tokio::time::timeout(DEREGISTER_TIMEOUT, deregistration).await;
    }

    async fn wait_for_next_heartbeat(&self) {
        let _ = tokio::time::timeout(HEARTBEAT_INTERVAL, self.shared.wake.notified()).await;
    }

    /// Renews the entry and the leases, and takes or gives up runs to match the learner's share.
    /// Returns the cluster's learners.
    async fn heartbeat(&mut self, wants_runs: bool) -> Result<Vec<LearnerEntry>, RedisError> {
        self.reap();
        let shared = self.shared.clone();
        let entry = self.entry(wants_runs);
        let redis = &shared.reconciler.redis;
        let learner = &shared.learner;
        if redis.register(&entry, learner.lease_ttl).await? {
            shared.redis_is_new.store(true, Relaxed);
            if std::mem::replace(&mut self.is_registered, true) {
                tracing::warn!("Redis had forgotten this learner; refilling it from the store");
                self.acquire_from = Instant::now() + LEASE_RECOVERY_TIME;
            }
        }
        for ActiveRun { leased_run, .. } in
            self.active.iter().filter(|active| !active.leased_run.stop.is_requested())
        {
            let is_ours =
                redis.renew_lease(&leased_run.lease, &learner.name, learner.lease_ttl).await?;
            if !is_ours && !leased_run.has_ended.load(Relaxed) {
                leased_run.log(format_args!(
                    "stopping: it was cancelled or deleted, or another learner has taken it"
                ));
                leased_run.stop.request();
            }
        }
        let learners = redis.members::<LearnerEntry>().await?;
        let total_capacity: usize = learners.iter().map(|learner| learner.run_capacity).sum();
        let summaries = redis.unfinished_summaries().await?;
        shared.unserved.refresh(&shared.dispatcher, &summaries);
        self.stop_unserved_runs();
        let skipped: Vec<_> = shared.unserved.reasons().into_keys().collect();
        // Runs that wait for an actor of their own must not thin out the others' threads.
        let runs_to_share = |summary: &ExperimentSummary| match skipped.contains(&summary.name) {
            true => (learners.iter().flat_map(|learner| &learner.runs))
                .filter(|run| run.lease.experiment == summary.name)
                .count(),
            false => summary.left,
        };
        let runs_left: usize = summaries.iter().map(runs_to_share).sum();
        let share = (runs_left * entry.run_capacity)
            .div_ceil(total_capacity.max(1))
            .min(entry.run_capacity);
        // A learner keeps its runs if no other could take them.
        self.hand_over(if total_capacity > entry.run_capacity { share } else { usize::MAX });
        let runs = learners.iter().flat_map(|learner| &learner.runs);
        let leases: Vec<_> = runs.map(|run| &run.lease).collect();
        let served = summaries.iter().filter(|summary| !skipped.contains(&summary.name));
        let mut shares = FairShares::new(served, &leases);
        if entry.run_capacity > 0 && leases.len() >= total_capacity {
            self.yield_place(&shares);
        }
        while self.active.len() < share && Instant::now() >= self.acquire_from {
            let lease =
                redis.acquire_lease(&learner.name, learner.lease_ttl, &shares.order()).await?;
            let Some(lease) = lease else {
                break;
            };
            if !self.active.iter().any(|active| active.leased_run.lease == lease) {
                shares.record(&lease);
                self.start(lease, learner.threads.div_ceil(share));
            }
        }
        Ok(learners)
    }

    /// Frees the places of runs that none of the actors can play any more. With no actor at all,
    /// no other run could use them.
    fn stop_unserved_runs(&self) {
        let scheduler = self.shared.dispatcher.scheduler();
        for ActiveRun { leased_run, .. } in &self.active {
            if let Some(requirement) = leased_run.requirement.get()
                && scheduler.threads > 0
                && scheduler.obstacle(requirement).is_some()
            {
                leased_run.stop.request();
            }
        }
    }

    /// Lets a learner that has just joined take over some of the runs under way.
    fn hand_over(&mut self, share: usize) {
        let running = self
            .active
            .iter()
            .map(|active| &active.leased_run)
            .filter(|leased_run| !leased_run.stop.is_requested());
        let excess: Vec<_> = running.skip(share).collect();
        if excess.is_empty() {
            self.within_share_at = Instant::now();
        } else if self.within_share_at.elapsed() >= HAND_OVER_AFTER {
            for leased_run in excess {
                leased_run.log(format_args!("handing it over to another learner"));
                leased_run.stop.request();
            }
        }
    }

    /// Stops one run at a checkpoint if another experiment has a better right to its place.
    fn yield_place(&self, shares: &FairShares<'_>) {
        let runs = || self.active.iter().map(|active| &active.leased_run);
        if runs().any(|run| run.stop.is_requested()) {
            return;
        }
        let candidates = runs()
            .filter(|run| run.can_yield())
            .filter_map(|run| Some((shares.excess_of(&run.lease.experiment)?, run)));
        if let Some((_, run)) = candidates.max_by_key(|&(excess, _)| excess) {
            run.log(format_args!("pausing it to give another experiment a turn"));
            run.stop.request();
        }
    }

    fn start(&mut self, lease: Lease, threads: usize) {
        let leased_run = Arc::new(LeasedRun::new(lease, threads));
        let shared = self.shared.clone();
        let (result_sender, result_receiver) = oneshot::channel();
        self.active.push(ActiveRun { leased_run: leased_run.clone(), result_receiver });
        std::thread::spawn(move || {
            let _ = result_sender.send(leased_run.run(&shared));
            shared.wake.notify_one();
        });
    }

    /// Removes the runs whose threads have ended.
    fn reap(&mut self) {
        self.active.retain_mut(|active| {
            let result = match active.result_receiver.try_recv() {
                Err(TryRecvError::Empty) => return true,
                Err(TryRecvError::Closed) => Err(anyhow::anyhow!("a run's thread panicked")),
                Ok(result) => result,
            };
            if self.run_errors.record(result).is_none() {
                self.acquire_from = Instant::now() + ERROR_BACKOFF;
            }
            false
        });
        self.active_count.store(self.active.len(), Relaxed);
    }

    fn entry(&mut self, wants_runs: bool) -> LearnerEntry {
        let Shared { learner, dispatcher, reconciler, store_errors, .. } = &*self.shared;
        let actor_threads = dispatcher.scheduler().threads;
        let had_no_actors = std::mem::replace(&mut self.has_no_actors, actor_threads == 0);
        if self.has_no_actors && !had_no_actors {
            tracing::info!("waiting for actors: start `brink actor`, or pass --local-actors N");
        }
        let counters =
            [&dispatcher.episodes, &dispatcher.slots, &dispatcher.waiting, &dispatcher.playing];
        let [episodes_per_s, slots_per_s, waiting_runs, playing_threads] =
            self.rate_window.rates(counters.map(|counter| counter.total()));
        let busy_threads = (self.active.len() as f64 - waiting_runs).max(0.0);
        let store_error = lock(store_errors).cause().map(String::from);
        let can_train = wants_runs && actor_threads > 0 && store_error.is_none();
        let progress = |ActiveRun { leased_run, .. }: &ActiveRun| RunProgress {
            lease: leased_run.lease.clone(),
            progress: lock(&leased_run.progress).clone(),
        };
        LearnerEntry {
            name: learner.name.clone(),
            url: self.url.clone(),
            store: reconciler.store_root.location().to_string(),
            store_id: reconciler.store_root.id.clone(),
            threads: learner.threads,
            run_capacity: if can_train { learner.max_runs } else { 0 },
            actor_threads,
            local_actors: learner.local_actors,
            runs: self.active.iter().map(progress).collect(),
            throughput: Throughput { episodes_per_s, slots_per_s, busy_threads },
            playing_threads,
            unserved: self.shared.unserved.reasons(),
            error: store_error.or(self.run_errors.cause().map(String::from)),
        }
    }
}
