//! Turns a task into its answer: it builds the job, fetches the weights and plays on a `rayon`
//! thread.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use brink_actor::play_in_turn;
use brink_common::{Episode, Stop};
use brink_experiment::data;
use brink_proto::{Answer, Task, wire};
use brink_rl::{Assignment, Job, Policy};
use bytes::Bytes;
use tokio::sync::{OnceCell, oneshot};

use super::ActorService;
use super::lru::LruCache;
use crate::{Counter, Redis, RedisError, lock, telemetry};

/// What an actor keeps between the tasks of one run.
#[derive(Default)]
struct RunCache {
    job: OnceCell<Arc<Job>>,
    /// The latest policies, by hash. Tasks that want the same weights at once share one fetch.
    policies: Mutex<LruCache<String, Arc<OnceCell<Arc<Policy>>>, 2>>,
    /// The same for an environment in Python, whose workers alone know the policy's layout.
    weights: Mutex<LruCache<String, Arc<OnceCell<Bytes>>, 2>>,
}

/// Redis is given the time for so many bytes, when the weights' size is not known.
const ASSUMED_WEIGHT_BYTES: usize = 64 << 20;

/// A task with all that it needs fetched.
enum Prepared {
    Native(Assignment),
    Python { weights: Bytes },
}

pub struct TaskExecutor {
    pub service: ActorService,
    /// A separate connection for weights and data, which would delay the heartbeat.
    bulk_redis: Redis,
    /// This lock is held while data is fetched, so that runs which share a dataset share one fetch.
    fetch_lock: tokio::sync::Mutex<()>,
    /// The latest runs, by their encoded settings.
    runs: Mutex<LruCache<Bytes, Arc<RunCache>, 64>>,
    pub connected: Arc<AtomicUsize>,
    pub episodes: Counter,
    pub slots: Counter,
    pub busy: Counter,
}

impl TaskExecutor {
    pub fn new(service: ActorService) -> Self {
        let connected = Arc::new(AtomicUsize::new(0));
        let learners = connected.clone();
        let threads = service.threads;
        telemetry::gauge("brink.actor.learners", "Learners connected", move || {
            learners.load(Relaxed)
        });
        telemetry::gauge("brink.actor.threads", "Threads that play", move || threads);
        Self {
            bulk_redis: service.redis.with_new_connection(),
            fetch_lock: tokio::sync::Mutex::default(),
            runs: Mutex::default(),
            connected,
            episodes: Counter::new("brink.actor.episodes", "Episodes played"),
            slots: Counter::new("brink.actor.slots", "Slots of training episodes played"),
            busy: Counter::of_time("brink.actor.busy", "Time that threads spent playing"),
            service,
        }
    }

    pub fn learners(&self) -> usize {
        self.connected.load(Relaxed)
    }

    /// Plays the task and returns the answer as chunks that are ready to send. `disconnected` stops
    /// play between episodes.
    pub async fn answer(self: &Arc<Self>, task: Task, disconnected: Stop) -> Vec<wire::FromActor> {
        let first = task.episodes.start;
        let episodes = task.episodes.end - task.episodes.start;
        let span = tracing::debug_span!("rollout", run = %task.run, first, episodes);
        telemetry::join_trace(&span, &task.traceparent);
        let prepared = match task.requirement.is_empty() {
            true => self.assignment(&task).await.map(Prepared::Native),
            false => self.weight_bytes(&task).await.map(|weights| Prepared::Python { weights }),
        };
        let prepared = match prepared {
            Ok(prepared) => prepared,
            Err(answer) => return answer.into_chunks(task.id),
        };
        let executor = self.clone();
        let (sender, receiver) = oneshot::channel();
        rayon::spawn_fifo(move || {
            let answer = tracing::debug_span!(parent: &span, "play")
                .in_scope(|| executor.play(&task, &prepared, &disconnected));
            let _ = sender.send(answer.into_chunks(task.id));
        });
        receiver.await.unwrap_or_default()
    }

    async fn job(&self, task: &Task) -> Result<Arc<Job>, Answer> {
        let spec = task.decode_spec().map_err(Answer::Failed)?;
        let mut datasets = Vec::new();
        for name in data::named_in(&spec.settings) {
            let _guard = self.fetch_lock.lock().await;
            let fetched = self.bulk_redis.fetch_data(name).await;
            // The process keeps a dataset only while something holds it.
            datasets.push(fetched.map_err(|error| Answer::NoWeights(error.to_string()))?);
        }
        let job = self.service.catalog.restore(&spec);
        job.map(Arc::new).map_err(|error| Answer::Failed(error.to_string()))
    }

    async fn assignment(&self, task: &Task) -> Result<Assignment, Answer> {
        let run = lock(&self.runs).get_or_default(&task.spec);
        let job = run.job.get_or_try_init(|| self.job(task)).await?.clone();
        let mut policy = None;
        if let Some(learning) = job.learning() {
            let fetch = || async {
                let layout = learning.policy_layout(&job.env_spec);
                found(self.bulk_redis.fetch_weights(&task.run, &task.weights_sha256, layout).await)
                    .map(Arc::new)
            };
            let cell = lock(&run.policies).get_or_default(&task.weights_sha256);
            policy = Some(cell.get_or_try_init(fetch).await?.clone());
        }
        Ok(Assignment { job, purpose: task.purpose, episodes: task.episodes.clone(), policy })
    }

    async fn weight_bytes(&self, task: &Task) -> Result<Bytes, Answer> {
        let sha256 = &task.weights_sha256;
        if sha256.is_empty() {
            return Ok(Bytes::new());
        }
        let fetch = || async {
            found(self.bulk_redis.fetch_weight_bytes(&task.run, sha256, ASSUMED_WEIGHT_BYTES).await)
                .map(Bytes::from)
        };
        let run = lock(&self.runs).get_or_default(&task.spec);
        let cell = lock(&run.weights).get_or_default(sha256);
        cell.get_or_try_init(fetch).await.cloned()
    }

    fn play(&self, task: &Task, prepared: &Prepared, disconnected: &Stop) -> Answer {
        let start = Instant::now();
        let answer = match (prepared, &self.service.python) {
            (Prepared::Native(assignment), _) => {
                Answer::of(task, play_in_turn(assignment, disconnected), start.elapsed())
            }
            (Prepared::Python { weights }, Some(python)) => {
                python.play(task, weights, disconnected)
            }
            (Prepared::Python { .. }, None) => Answer::Unfit("it has no `--env`".to_string()),
        };
        self.busy.add_time(start.elapsed());
        if let Answer::Played { episodes, .. } = &answer {
            self.episodes.add(episodes.len() as u64);
            self.slots.add(episodes.iter().map(Episode::trajectory_slots).sum());
        }
        answer
    }
}

fn found<T>(fetched: Result<Option<T>, RedisError>) -> Result<T, Answer> {
    let weights = fetched.map_err(|error| Answer::NoWeights(error.to_string()))?;
    weights.ok_or_else(|| Answer::NoWeights("they are not in Redis".to_string()))
}
