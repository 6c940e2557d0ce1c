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
use crate::{Counter, Redis, lock, telemetry};

/// What an actor keeps between the tasks of one run.
#[derive(Default)]
struct RunCache {
    job: OnceCell<Arc<Job>>,
    /// The latest policies, by hash. Tasks that want the same weights at once share one fetch.
    policies: Mutex<LruCache<String, Arc<OnceCell<Arc<Policy>>>, 2>>,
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
        let assignment = match self.assignment(&task).await {
            Ok(assignment) => assignment,
            Err(answer) => return answer.into_chunks(task.id),
        };
        let executor = self.clone();
        let (sender, receiver) = oneshot::channel();
        rayon::spawn_fifo(move || {
            let answer = tracing::debug_span!(parent: &span, "play")
                .in_scope(|| executor.play(&assignment, task.weights_sha256, &disconnected));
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
                match self.bulk_redis.fetch_weights(&task.run, &task.weights_sha256, layout).await {
                    Ok(Some(policy)) => Ok(Arc::new(policy)),
                    Ok(None) => Err(Answer::NoWeights("they are not in Redis".to_string())),
                    Err(error) => Err(Answer::NoWeights(error.to_string())),
                }
            };
            let cell = lock(&run.policies).get_or_default(&task.weights_sha256);
            policy = Some(cell.get_or_try_init(fetch).await?.clone());
        }
        Ok(Assignment { job, purpose: task.purpose, episodes: task.episodes.clone(), policy })
    }

    fn play(&self, assignment: &Assignment, weights_sha256: String, disconnected: &Stop) -> Answer {
        let start = Instant::now();
        let played = play_in_turn(assignment, disconnected);
        self.busy.add_time(start.elapsed());
        match played {
            Ok(episodes) => {
                self.episodes.add(episodes.len() as u64);
                self.slots.add(episodes.iter().map(Episode::trajectory_slots).sum());
                Answer::Played { weights_sha256, episodes, seconds: start.elapsed().as_secs_f64() }
            }
            Err(halt) => Answer::Failed(halt.to_string()),
        }
    }
}
