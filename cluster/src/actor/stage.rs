//! From a task to its answer: the job, the weights, and a thread to play on.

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

use super::Worker;
use super::recent::Recent;
use crate::{Redis, Tally, lock, telemetry};

#[derive(Default)]
struct Run {
    job: OnceCell<Arc<Job>>,
    /// By hash. Tasks that want the same weights at once share one fetch.
    policies: Mutex<Recent<String, Arc<OnceCell<Arc<Policy>>>, 2>>,
}

pub struct Stage {
    pub worker: Worker,
    weights: Redis,
    /// Held while data is fetched, so that runs which share a dataset share one fetch.
    fetching: tokio::sync::Mutex<()>,
    /// By encoded settings.
    runs: Mutex<Recent<Bytes, Arc<Run>, 64>>,
    pub connected: Arc<AtomicUsize>,
    pub episodes: Tally,
    pub slots: Tally,
    pub busy: Tally,
}

impl Stage {
    pub fn new(worker: Worker) -> Self {
        let connected = Arc::new(AtomicUsize::new(0));
        let (learners, threads) = (connected.clone(), worker.threads);
        telemetry::gauge("brink.actor.learners", "Learners connected", move || {
            learners.load(Relaxed)
        });
        telemetry::gauge("brink.actor.threads", "Threads that play", move || threads);
        Self {
            weights: worker.redis.separate(),
            fetching: tokio::sync::Mutex::default(),
            runs: Mutex::default(),
            connected,
            episodes: Tally::new("brink.actor.episodes", "Episodes played"),
            slots: Tally::new("brink.actor.slots", "Slots of training episodes played"),
            busy: Tally::of_time("brink.actor.busy", "Time that threads spent playing"),
            worker,
        }
    }

    pub fn learners(&self) -> usize {
        self.connected.load(Relaxed)
    }

    /// The answer, ready to send. `hung_up` ends play between episodes.
    pub async fn answer(self: &Arc<Self>, task: Task, hung_up: Stop) -> Vec<wire::FromActor> {
        let (first, episodes) = (task.episodes.start, task.episodes.end - task.episodes.start);
        let span = tracing::debug_span!("rollout", run = %task.run, first, episodes);
        telemetry::join_trace(&span, &task.traceparent);
        let assignment = match self.assignment(&task).await {
            Ok(assignment) => assignment,
            Err(answer) => return answer.into_chunks(task.id),
        };
        let (stage, (sender, receiver)) = (self.clone(), oneshot::channel());
        rayon::spawn_fifo(move || {
            let answer = tracing::debug_span!(parent: &span, "play")
                .in_scope(|| stage.play(&assignment, task.weights_sha256, &hung_up));
            let _ = sender.send(answer.into_chunks(task.id));
        });
        receiver.await.unwrap_or_default()
    }

    async fn job(&self, task: &Task) -> Result<Arc<Job>, Answer> {
        let (spec, mut held) = (task.decode_spec().map_err(Answer::Failed)?, Vec::new());
        for name in data::named_in(&spec.settings) {
            let _turn = self.fetching.lock().await;
            let fetched = self.weights.fetch_data(name).await;
            held.push(fetched.map_err(|error| Answer::NoWeights(error.to_string()))?);
        }
        let job = self.worker.catalog.restore(&spec);
        job.map(Arc::new).map_err(|error| Answer::Failed(error.to_string()))
    }

    async fn assignment(&self, task: &Task) -> Result<Assignment, Answer> {
        let run = lock(&self.runs).get_or_default(&task.spec);
        let job = run.job.get_or_try_init(|| self.job(task)).await?.clone();
        let mut policy = None;
        if let Some(learning) = job.learning() {
            let fetch = || async {
                let layout = job.policy_layout(learning);
                match self.weights.weights(&task.run, &task.weights_sha256, layout).await {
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

    fn play(&self, assignment: &Assignment, weights_sha256: String, hung_up: &Stop) -> Answer {
        let start = Instant::now();
        let played = play_in_turn(assignment, hung_up);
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
