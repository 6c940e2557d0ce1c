//! The heartbeat: renews the learner's entry and leases, and keeps it at its share of the runs.
//! It never waits for the store.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brink_common::{BadInput, Stop};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::tenure::Tenure;
use super::{Shared, check_store};
use crate::{LearnerEntry, Lease, Pace, RedisError, RunProgress, Trouble, Window, lock, telemetry};

const BEAT: Duration = Duration::from_millis(250);
/// Time for others to renew their leases in a Redis that has lost them.
const SETTLE: Duration = Duration::from_secs(1);
/// How long the learner has more than its share before it hands a run over.
const HAND_OVER_AFTER: Duration = Duration::from_secs(2);
const REST_AFTER_ERROR: Duration = Duration::from_secs(2);
/// With the goodbyes and the last export, this keeps a shutdown within 10 s.
const LAST_CHECKPOINTS: Duration = Duration::from_secs(7);
const GOODBYES: Duration = Duration::from_secs(1);

struct Active {
    tenure: Arc<Tenure>,
    ended: oneshot::Receiver<anyhow::Result<()>>,
}

pub struct Supervisor {
    shared: Arc<Shared>,
    url: String,
    active: Vec<Active>,
    count: Arc<AtomicUsize>,
    window: Window<4>,
    /// Of the run that ended last.
    run_trouble: Trouble,
    claims_from: Instant,
    within_share_at: Instant,
    is_registered: bool,
    has_said_alone: bool,
}

impl Supervisor {
    pub(super) fn new(shared: Arc<Shared>, url: String) -> Self {
        let (count, now) = (Arc::new(AtomicUsize::new(0)), Instant::now());
        let observed = count.clone();
        telemetry::gauge("brink.learner.runs", "Runs in training", move || observed.load(Relaxed));
        Self {
            shared,
            url,
            active: Vec::new(),
            count,
            window: Window::default(),
            run_trouble: Trouble::default(),
            claims_from: now,
            within_share_at: now,
            is_registered: false,
            has_said_alone: false,
        }
    }

    /// Ends only if this learner does not belong in the cluster.
    pub async fn run(&mut self) -> BadInput {
        let mut trouble = Trouble::default();
        loop {
            let learners = trouble.note(self.beat(true).await);
            let Shared { learner, ledger, .. } = &*self.shared;
            learner.health.set_ready(learners.is_some()).await;
            // Of learners that started at the same moment with different stores, the first by name stays.
            let earlier = learners.iter().flatten().filter(|other| other.name < learner.name);
            if let Err(refusal) = check_store(&ledger.shelf, earlier) {
                return refusal;
            }
            self.pause().await;
        }
    }

    pub async fn shut_down(&mut self) {
        self.shared.learner.health.set_ready(false).await;
        self.active.iter().for_each(|active| active.tenure.stop.request());
        let leases: Vec<_> = self.active.iter().map(|active| active.tenure.lease.clone()).collect();
        let checkpoints = async {
            while !self.active.is_empty() {
                // Runs that have ended must be noticed even if Redis does not answer.
                let _ = tokio::time::timeout(BEAT, self.beat(false)).await;
                self.pause().await;
                self.reap();
            }
        };
        if tokio::time::timeout(LAST_CHECKPOINTS, checkpoints).await.is_err() {
            tracing::warn!("{} runs will go on from an earlier checkpoint", self.active.len());
        }
        let (redis, name) = (&self.shared.ledger.redis, &self.shared.learner.name);
        let releases = leases.iter().map(|lease| redis.release(lease, name, None));
        let goodbyes = futures::future::join(
            futures::future::join_all(releases),
            redis.withdraw::<LearnerEntry>(name),
        );
        let _ = tokio::time::timeout(GOODBYES, goodbyes).await;
    }

    async fn pause(&self) {
        let _ = tokio::time::timeout(BEAT, self.shared.wake.notified()).await;
    }

    /// Returns the cluster's learners.
    async fn beat(&mut self, wants_runs: bool) -> Result<Vec<LearnerEntry>, RedisError> {
        self.reap();
        let (shared, entry) = (self.shared.clone(), self.entry(wants_runs));
        let (redis, learner) = (&shared.ledger.redis, &shared.learner);
        if redis.announce(&entry, learner.lease).await? {
            shared.redis_is_new.store(true, Relaxed);
            if std::mem::replace(&mut self.is_registered, true) {
                tracing::warn!("Redis had forgotten this learner; refilling it from the store");
                self.claims_from = Instant::now() + SETTLE;
            }
        }
        for Active { tenure, .. } in self.active.iter().filter(|a| !a.tenure.stop.is_requested()) {
            if !redis.renew(&tenure.lease, &learner.name, learner.lease).await? {
                tenure.log(format_args!(
                    "stopping: it was cancelled, or another learner has taken it"
                ));
                tenure.stop.request();
            }
        }
        let learners = redis.members::<LearnerEntry>().await?;
        let all_slots: usize = learners.iter().map(|learner| learner.slots).sum();
        let left: usize = redis.summaries().await?.iter().map(|summary| summary.left).sum();
        let share = (left * entry.slots).div_ceil(all_slots.max(1)).min(entry.slots);
        self.hand_over(if all_slots > entry.slots { share } else { usize::MAX });
        while self.active.len() < share && Instant::now() >= self.claims_from {
            let Some(lease) = redis.lease(&learner.name, learner.lease).await? else { break };
            if !self.active.iter().any(|active| active.tenure.lease == lease) {
                self.start(lease, learner.threads.div_ceil(share));
            }
        }
        Ok(learners)
    }

    /// Lets a learner that has just joined take over some of the runs under way.
    fn hand_over(&mut self, share: usize) {
        let going = self.active.iter().map(|a| &a.tenure).filter(|t| !t.stop.is_requested());
        let excess: Vec<_> = going.skip(share).collect();
        if excess.is_empty() {
            self.within_share_at = Instant::now();
        } else if self.within_share_at.elapsed() >= HAND_OVER_AFTER {
            for tenure in excess {
                tenure.log(format_args!("handing it over to another learner"));
                tenure.stop.request();
            }
        }
    }

    fn start(&mut self, lease: Lease, threads: usize) {
        let tenure = Tenure { lease, threads, stop: Stop::default(), progress: Mutex::default() };
        let (tenure, shared, (end, ended)) =
            (Arc::new(tenure), self.shared.clone(), oneshot::channel());
        self.active.push(Active { tenure: tenure.clone(), ended });
        std::thread::spawn(move || {
            let _ = end.send(tenure.serve(&shared));
            shared.wake.notify_one();
        });
    }

    fn reap(&mut self) {
        self.active.retain_mut(|active| {
            let ended = match active.ended.try_recv() {
                Err(TryRecvError::Empty) => return true,
                Err(TryRecvError::Closed) => Err(anyhow::anyhow!("a run's thread panicked")),
                Ok(ended) => ended,
            };
            if self.run_trouble.note(ended).is_none() {
                self.claims_from = Instant::now() + REST_AFTER_ERROR;
            }
            false
        });
        self.count.store(self.active.len(), Relaxed);
    }

    fn entry(&mut self, wants_runs: bool) -> LearnerEntry {
        let Shared { learner, dispatcher, ledger, store_trouble, .. } = &*self.shared;
        let actor_threads = dispatcher.board().threads;
        if !std::mem::replace(&mut self.has_said_alone, actor_threads == 0) && actor_threads == 0 {
            tracing::info!("waiting for actors: start `brink actor`, or pass --local-actors N");
        }
        let tallies =
            [&dispatcher.episodes, &dispatcher.slots, &dispatcher.waiting, &dispatcher.playing];
        let [episodes_per_s, slots_per_s, waiting_runs, playing_threads] =
            self.window.rates(tallies.map(|tally| tally.total()));
        let busy_threads = (self.active.len() as f64 - waiting_runs).max(0.0);
        let store_trouble = lock(store_trouble).cause().map(String::from);
        let can_train = wants_runs && actor_threads > 0 && store_trouble.is_none();
        let progress = |Active { tenure, .. }: &Active| RunProgress {
            lease: tenure.lease.clone(),
            progress: lock(&tenure.progress).clone(),
        };
        LearnerEntry {
            name: learner.name.clone(),
            url: self.url.clone(),
            store: ledger.shelf.location().to_string(),
            store_id: ledger.shelf.id.clone(),
            threads: learner.threads,
            slots: if can_train { learner.runs } else { 0 },
            actor_threads,
            local_actors: learner.local_actors,
            runs: self.active.iter().map(progress).collect(),
            pace: Pace { episodes_per_s, slots_per_s, busy_threads },
            playing_threads,
            trouble: store_trouble.or(self.run_trouble.cause().map(String::from)),
        }
    }
}
