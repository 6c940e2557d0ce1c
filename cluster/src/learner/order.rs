//! What a run has asked for, and the pieces in which actors are given it.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use brink_common::{Episode, Purpose, RunId};
use brink_experiment::data;
use brink_experiment::data::Dataset;
use brink_proto::{Answer, Task};
use brink_rl::{Assignment, Job, Policy};
use bytes::Bytes;

use crate::{Redis, RedisError};

/// Long enough that messages cost little, and short enough that actors finish together.
const TASK_TIME: Duration = Duration::from_millis(10);
const TASK_BYTES: usize = 4 << 20;

/// What all the orders of one attempt at a run share.
pub struct Run {
    pub id: RunId,
    spec: Bytes,
    /// Of the latest episodes of each purpose; 0 before the first.
    nanoseconds_an_episode: [AtomicU64; 3],
    /// The weights that are in Redis, by hash. They are deleted once the run has dropped them.
    published: tokio::sync::Mutex<Vec<(String, Weak<Policy>)>>,
    data: Vec<Arc<Dataset>>,
    is_data_offered: tokio::sync::Mutex<bool>,
}

pub struct Order {
    pub id: u64,
    pub run: Arc<Run>,
    pub assignment: Assignment,
    pub traceparent: String,
}

/// The part of an order that one actor thread plays.
#[derive(Clone)]
pub struct Piece {
    pub id: u64,
    pub order: Arc<Order>,
    pub episodes: Range<u64>,
}

impl Run {
    pub fn new(id: RunId, job: &Job) -> Self {
        let spec = Task::encode_spec(&job.spec);
        let data = data::named_in(&job.spec.settings).filter_map(data::find).collect();
        let (nanoseconds_an_episode, published, is_data_offered) = Default::default();
        Self { id, spec, nanoseconds_an_episode, published, data, is_data_offered }
    }

    /// Puts into Redis what an actor may need for a piece: the run's data, and these weights.
    pub async fn publish(
        &self,
        redis: &Redis,
        policy: Option<&Arc<Policy>>,
    ) -> Result<(), RedisError> {
        let mut is_offered = self.is_data_offered.lock().await;
        for dataset in self.data.iter().filter(|_| !*is_offered) {
            redis.offer_data(dataset).await?;
        }
        *is_offered = true;
        drop(is_offered);

        let Some(policy) = policy else { return Ok(()) };
        let mut published = self.published.lock().await;
        if published.iter().any(|(sha256, _)| sha256 == policy.sha256()) {
            return Ok(());
        }
        let retired = published.extract_if(.., |(_, policy)| policy.strong_count() == 0);
        let retired: Vec<_> = retired.map(|(sha256, _)| sha256).collect();
        redis.publish_weights(&self.id, policy, &retired).await?;
        published.push((policy.sha256().to_string(), Arc::downgrade(policy)));
        Ok(())
    }

    /// The next piece that needs these weights will publish them again, and the data.
    pub async fn note_missing(&self, sha256: &str) {
        *self.is_data_offered.lock().await = false;
        self.published.lock().await.retain(|(published, _)| published != sha256);
    }

    pub async fn unpublish(&self, redis: &Redis) {
        let retired: Vec<_> = self.published.lock().await.drain(..).map(|(hash, _)| hash).collect();
        // They expire in any case.
        let _ = redis.delete_weights(&self.id, &retired).await;
    }
}

impl Order {
    pub fn episode_time(&self) -> Option<Duration> {
        let nanoseconds = self.timing().load(Relaxed);
        (nanoseconds > 0).then(|| Duration::from_nanos(nanoseconds))
    }

    /// Episodes in a piece, when this many threads share the order.
    pub fn piece_size(&self, threads: usize) -> u64 {
        let Assignment { job, purpose, episodes, .. } = &self.assignment;
        let by_time = self.episode_time().map_or(1, |time| TASK_TIME.div_duration_f64(time) as u64);
        let by_size = (TASK_BYTES / Answer::max_bytes(job.episode_bytes(*purpose), 1)) as u64;
        let even_share = (episodes.end - episodes.start).div_ceil(threads as u64);
        even_share.min(by_time).min(by_size).max(1)
    }

    fn timing(&self) -> &AtomicU64 {
        &self.run.nanoseconds_an_episode[self.assignment.purpose as usize]
    }
}

impl Piece {
    pub fn count(&self) -> u64 {
        self.episodes.end - self.episodes.start
    }

    pub fn weights_sha256(&self) -> &str {
        self.order.assignment.policy.as_ref().map_or("", |policy| policy.sha256())
    }

    pub fn task(&self) -> Task {
        Task {
            id: self.id,
            run: self.order.run.id.clone(),
            spec: self.order.run.spec.clone(),
            purpose: self.order.assignment.purpose,
            episodes: self.episodes.clone(),
            weights_sha256: self.weights_sha256().to_string(),
            traceparent: self.order.traceparent.clone(),
        }
    }

    pub fn most_bytes(&self) -> usize {
        Answer::max_bytes(self.job().0.episode_bytes(self.job().1), self.count())
    }

    /// Whether this is what was asked for, and is safe to train on.
    pub fn check(&self, weights_sha256: &str, episodes: &[Episode]) -> Result<(), String> {
        if weights_sha256 != self.weights_sha256() {
            return Err("it was played with another version of the weights".to_string());
        }
        if !episodes.iter().map(|episode| episode.index).eq(self.episodes.clone()) {
            return Err(format!("it does not hold exactly the episodes {:?}", self.episodes));
        }
        episodes.iter().try_for_each(|episode| self.job().0.check_episode(&episode, self.job().1))
    }

    pub fn note_time(&self, time: Duration) {
        self.order.timing().store((time.as_nanos() as u64 / self.count()).max(1), Relaxed);
    }

    fn job(&self) -> (&Job, Purpose) {
        (&self.order.assignment.job, self.order.assignment.purpose)
    }
}
