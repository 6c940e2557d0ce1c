//! Rollouts of the user's environment: in workers, or on the thread that called from Python.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, OnceLock};

use brink_actor::{order_in_chunks, play_in_turn};
use brink_common::{Episode, Halt, RunId, Stop};
use brink_proto::{Answer, Task};
use brink_rl::{Assignment, Delivery, Rollouts};
use bytes::Bytes;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::calling_thread::{CallingThread, POLL_INTERVAL};
use crate::user_env::Views;
use crate::workers::{WorkerError, WorkerPool, say};

pub struct UserRollouts {
    views: Arc<Views>,
    /// These are made with the first order, when the number of threads is known.
    players: OnceLock<Players>,
}

struct Players {
    /// Each of its threads waits for one chunk to be played.
    threads: ThreadPool,
    workers: Option<Arc<Workers>>,
}

struct Workers {
    pool: WorkerPool,
    /// This is set once a worker has been unable to play what the calling process can.
    are_unfit: AtomicBool,
}

struct PendingDelivery {
    thread: Arc<CallingThread>,
    chunks: Box<dyn Delivery>,
}

impl UserRollouts {
    pub fn new(views: Arc<Views>) -> Self {
        Self { views, players: OnceLock::new() }
    }

    fn make_players(&self) -> Players {
        let count = rayon::current_num_threads();
        let launch = (count > 1).then(|| self.views.worker_launch());
        let launch = launch.and_then(|launch| launch.inspect_err(|why| note_no_workers(why)).ok());
        let workers =
            launch.map(|it| Workers { pool: WorkerPool::new(it), are_unfit: false.into() });
        let threads = ThreadPoolBuilder::new().num_threads(count).build();
        Players { threads: threads.expect("threads can start"), workers: workers.map(Arc::new) }
    }
}

impl Drop for UserRollouts {
    /// The workers end with the call, even while a thread of a withdrawn order still holds them.
    fn drop(&mut self) {
        if let Some(workers) = self.players.get().and_then(|players| players.workers.as_ref()) {
            workers.pool.close();
        }
    }
}

fn note_no_workers(reason: &str) {
    say(&format!(
        "note: the environment is played in this process alone, since for a worker {reason}"
    ));
}

impl Rollouts for UserRollouts {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let Players { threads, workers } = self.players.get_or_init(|| self.make_players());
        let workers = workers.clone().filter(|workers| !workers.are_unfit.load(Relaxed));
        let errand = workers.and_then(|workers| Errand::new(workers, &self.views, &assignment));
        let views = self.views.clone();
        let play = move |chunk: &Assignment, withdrawal: &Stop| {
            let played = errand.as_ref().and_then(|it| it.play(&views, chunk, withdrawal));
            played.unwrap_or_else(|| play_on(views.thread(), chunk, withdrawal))
        };
        let chunks = order_in_chunks(threads, assignment, Arc::new(play));
        Box::new(PendingDelivery { thread: self.views.thread().clone(), chunks })
    }
}

/// What the workers need for all the chunks of one order.
struct Errand {
    workers: Arc<Workers>,
    task: Task,
    weights: Bytes,
}

impl Errand {
    fn new(workers: Arc<Workers>, views: &Views, assignment: &Assignment) -> Option<Self> {
        let Assignment { job, purpose, policy, .. } = assignment;
        let requirement = views.requirement(&job.spec.settings).ok()?;
        let task = Task {
            id: 0,
            run: RunId::all(&job.spec.settings, &[job.spec.seed]).remove(0),
            spec: Task::encode_spec(&job.spec),
            purpose: *purpose,
            episodes: assignment.episodes.clone(),
            weights_sha256: policy.as_ref().map_or("", |policy| policy.sha256()).to_string(),
            traceparent: String::new(),
            requirement: serde_json::to_vec(&requirement).expect("it is plain data").into(),
        };
        let weights = policy.as_ref().map(|policy| policy.parameter_bytes()).unwrap_or_default();
        Some(Self { workers, task, weights: weights.into() })
    }

    /// Returns `None` if workers cannot play it.
    fn play(
        &self,
        views: &Views,
        chunk: &Assignment,
        withdrawal: &Stop,
    ) -> Option<Result<Vec<Episode>, Halt>> {
        if self.workers.are_unfit.load(Relaxed) {
            return None;
        }
        let task = Task { episodes: chunk.episodes.clone(), ..self.task.clone() };
        let reason = match self.workers.pool.play(&task, &self.weights, withdrawal) {
            Err(WorkerError::Stopped) => return Some(Err(Halt::Stopped)),
            Err(WorkerError::Unavailable(reason)) => reason,
            Ok(reply) if !reply.exception.is_empty() => {
                views.raise_pickled(reply.exception);
                return Some(Err(Halt::Stopped));
            }
            Ok(reply) => match reply.answer {
                Answer::Played { episodes, .. } => return Some(Ok(episodes)),
                Answer::Failed(cause) => return Some(Err(Halt::Failed(cause))),
                Answer::Unfit(reason) | Answer::NoWeights(reason) => reason,
            },
        };
        if !self.workers.are_unfit.swap(true, Relaxed) {
            note_no_workers(&reason);
        }
        None
    }
}

fn play_on(
    thread: &CallingThread,
    chunk: &Assignment,
    withdrawal: &Stop,
) -> Result<Vec<Episode>, Halt> {
    let assignment = chunk.clone();
    let is_withdrawn = withdrawal.clone();
    let stop = thread.stop.clone();
    let episodes = thread.spawn(move |_| match stop.is_requested() {
        true => Err(Halt::Stopped),
        false => play_in_turn(&assignment, &is_withdrawn),
    });
    loop {
        match episodes.recv_timeout(POLL_INTERVAL) {
            Ok(played) => return played,
            Err(RecvTimeoutError::Timeout) if !withdrawal.is_requested() => {}
            Err(_) => return Err(Halt::Stopped),
        }
    }
}

impl Delivery for PendingDelivery {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        let played = self.chunks.collect(stop);
        // An exception in the user's code stops every run, and fails none.
        if self.thread.stop.is_requested() {
            stop.request();
            return Err(Halt::Stopped);
        }
        played
    }
}
