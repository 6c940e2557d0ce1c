//! The episodes that a run has ordered, and the tasks into which an order is cut for actors.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use brink_common::{Episode, RunId};
use brink_experiment::data;
use brink_experiment::data::Dataset;
use brink_experiment::python_env::EnvRequirement;
use brink_proto::{Answer, Task};
use brink_rl::{Assignment, Job, Policy};
use bytes::Bytes;

use crate::connection::encode;
use crate::{Redis, RedisError};

/// The target duration of a task. It is long enough that messages cost little, and short enough
/// that actors finish together.
const TARGET_TASK_TIME: Duration = Duration::from_millis(10);
/// The most bytes in the answer to a task, unless one episode alone is larger.
const MAX_TASK_BYTES: usize = 4 << 20;

/// What all the orders of one attempt at a run share.
pub struct RunContext {
    pub id: RunId,
    spec: Bytes,
    /// Only a run on an environment in Python has this.
    pub requirement: Option<EnvRequirement>,
    /// The duration of the latest episodes of each purpose, or 0 before the first.
    nanoseconds_per_episode: [AtomicU64; 3],
    /// The weights that are in Redis. They are deleted once the run has dropped their policy.
    published: tokio::sync::Mutex<Vec<PublishedWeights>>,
    datasets: Vec<Arc<Dataset>>,
    is_data_uploaded: tokio::sync::Mutex<bool>,
}

struct PublishedWeights {
    sha256: String,
    policy: Weak<Policy>,
}

/// A run's request for a range of episodes.
pub struct Order {
    pub id: u64,
    pub run: Arc<RunContext>,
    pub assignment: Assignment,
    pub traceparent: String,
}

/// The part of an order that one actor thread plays.
#[derive(Clone)]
pub struct RolloutTask {
    pub id: u64,
    pub order: Arc<Order>,
    pub episodes: Range<u64>,
}

impl RunContext {
    pub fn new(id: RunId, job: &Job, requirement: Option<EnvRequirement>) -> Self {
        let spec = Task::encode_spec(&job.spec);
        let datasets = data::named_in(&job.spec.settings).filter_map(data::find).collect();
        Self {
            id,
            spec,
            requirement,
            nanoseconds_per_episode: Default::default(),
            published: tokio::sync::Mutex::default(),
            datasets,
            is_data_uploaded: tokio::sync::Mutex::default(),
        }
    }

    /// Puts into Redis what an actor may need for a task: the run's data, and the policy's weights.
    pub async fn publish(
        &self,
        redis: &Redis,
        policy: Option<&Arc<Policy>>,
    ) -> Result<(), RedisError> {
        let mut is_uploaded = self.is_data_uploaded.lock().await;
        if !*is_uploaded {
            for dataset in &self.datasets {
                redis.upload_data(dataset).await?;
            }
        }
        *is_uploaded = true;
        drop(is_uploaded);

        let Some(policy) = policy else { return Ok(()) };
        let mut published = self.published.lock().await;
        if published.iter().any(|weights| weights.sha256 == policy.sha256()) {
            return Ok(());
        }
        let retired = published.extract_if(.., |weights| weights.policy.strong_count() == 0);
        let retired: Vec<_> = retired.map(|weights| weights.sha256).collect();
        redis.publish_weights(&self.id, policy, &retired).await?;
        published.push(PublishedWeights {
            sha256: policy.sha256().to_string(),
            policy: Arc::downgrade(policy),
        });
        Ok(())
    }

    /// Records that an actor found something missing from Redis. The next task that needs these
    /// weights will publish them again, and the data too.
    pub async fn mark_missing(&self, sha256: &str) {
        *self.is_data_uploaded.lock().await = false;
        self.published.lock().await.retain(|weights| weights.sha256 != sha256);
    }

    pub async fn unpublish(&self, redis: &Redis) {
        let retired: Vec<_> =
            self.published.lock().await.drain(..).map(|weights| weights.sha256).collect();
        // A failure does no harm, since the weights expire in any case.
        let _ = redis.delete_weights(&self.id, &retired).await;
    }
}

impl Order {
    pub fn episode_time(&self) -> Option<Duration> {
        let nanoseconds = self.nanoseconds_per_episode().load(Relaxed);
        (nanoseconds > 0).then(|| Duration::from_nanos(nanoseconds))
    }

    /// Returns the number of episodes in a task, when this many threads share the order.
    pub fn task_size(&self, threads: usize) -> u64 {
        let Assignment { job, purpose, episodes, .. } = &self.assignment;
        let by_time =
            self.episode_time().map_or(1, |time| TARGET_TASK_TIME.div_duration_f64(time) as u64);
        let by_size = (MAX_TASK_BYTES / Answer::max_bytes(job.episode_bytes(*purpose), 1)) as u64;
        let by_threads = (episodes.end - episodes.start).div_ceil(threads as u64);
        by_threads.min(by_time).min(by_size).max(1)
    }

    fn nanoseconds_per_episode(&self) -> &AtomicU64 {
        &self.run.nanoseconds_per_episode[self.assignment.purpose as usize]
    }
}

impl RolloutTask {
    pub fn count(&self) -> u64 {
        self.episodes.end - self.episodes.start
    }

    pub fn weights_sha256(&self) -> &str {
        self.order.assignment.policy.as_ref().map_or("", |policy| policy.sha256())
    }

    pub fn to_message(&self) -> Task {
        let requirement = self.order.run.requirement.as_ref().map(encode);
        Task {
            id: self.id,
            run: self.order.run.id.clone(),
            spec: self.order.run.spec.clone(),
            purpose: self.order.assignment.purpose,
            episodes: self.episodes.clone(),
            weights_sha256: self.weights_sha256().to_string(),
            traceparent: self.order.traceparent.clone(),
            requirement: requirement.map(Bytes::from).unwrap_or_default(),
        }
    }

    pub fn max_answer_bytes(&self) -> usize {
        let Assignment { job, purpose, .. } = &self.order.assignment;
        Answer::max_bytes(job.episode_bytes(*purpose), self.count())
    }

    /// Checks that an answer is what the task asked for, and is safe to train on.
    pub fn check(&self, weights_sha256: &str, episodes: &[Episode]) -> Result<(), String> {
        if weights_sha256 != self.weights_sha256() {
            return Err("it was played with another version of the weights".to_string());
        }
        if !episodes.iter().map(|episode| episode.index).eq(self.episodes.clone()) {
            return Err(format!("it does not hold exactly the episodes {:?}", self.episodes));
        }
        let Assignment { job, purpose, .. } = &self.order.assignment;
        episodes.iter().try_for_each(|episode| job.check_episode(episode, *purpose))
    }

    pub fn record_time(&self, time: Duration) {
        self.order
            .nanoseconds_per_episode()
            .store((time.as_nanos() as u64 / self.count()).max(1), Relaxed);
    }
}
