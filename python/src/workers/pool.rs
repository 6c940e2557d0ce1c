//! Workers that are started as they are needed, and replaced when they crash or hang.

use std::io::{self, ErrorKind, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use brink::PythonWorkers;
use brink_common::Stop;
use brink_proto::worker::WorkerReply;
use brink_proto::{Answer, Task};
use bytes::Bytes;

use super::process::{Launch, Worker};
use crate::calling_thread::lock;

/// A worker is taken to hang after the longer of this time and [`PATIENCE`] times the longest task so
/// far. Each time that happens the limit doubles, so a task that is only slow does get played.
const MIN_TIME_LIMIT: Duration = Duration::from_secs(10);
const PATIENCE: u32 = 10;
/// A new worker has this much longer, to import what it needs.
const STARTING_TIME: Duration = Duration::from_secs(60);
/// A task fails once it has ended so many workers.
const MAX_CRASHES: u32 = 3;

pub enum WorkerError {
    Stopped,
    /// A worker cannot start, for this reason.
    Unavailable(String),
}

/// It has as many workers as there have been calls of [`Self::play`] at once.
pub struct WorkerPool {
    launch: Launch,
    idle: Mutex<Vec<Worker>>,
    time_limit: Mutex<Duration>,
}

/// The workers of `brink actor`.
pub struct ActorWorkers {
    pub pool: WorkerPool,
    pub environments: Vec<String>,
}

impl WorkerPool {
    pub fn new(launch: Launch) -> Self {
        Self { launch, idle: Mutex::default(), time_limit: MIN_TIME_LIMIT.into() }
    }

    /// Starts a worker ahead of need, which shows whether one can start.
    pub fn warm_up(&self) -> Result<(), WorkerError> {
        let worker = self.start(&Stop::default())?;
        lock(&self.idle).push(worker);
        Ok(())
    }

    pub fn play(
        &self,
        task: &Task,
        weights: &Bytes,
        stop: &Stop,
    ) -> Result<WorkerReply, WorkerError> {
        let mut crashes = 0;
        while !stop.is_requested() {
            let idle = lock(&self.idle).pop();
            let mut worker = idle.map_or_else(|| self.start(stop), Ok)?;
            let limit = *lock(&self.time_limit);
            let start = Instant::now();
            let error = match worker.play(task, weights, limit, stop) {
                Ok(reply) => {
                    self.allow(start.elapsed() * PATIENCE);
                    lock(&self.idle).push(worker);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            let ending = worker.end();
            let playing = format!("while playing episodes {:?} of {}", task.episodes, task.run);
            if error.kind() != ErrorKind::TimedOut {
                crashes += 1;
                if crashes == MAX_CRASHES {
                    let cause = format!("{crashes} workers in a row ended ({ending}) {playing}");
                    return Ok(Answer::Failed(cause).into());
                }
                say(&format!("a worker ended ({ending}) {playing}; starting another"));
            } else if !stop.is_requested() {
                self.allow(2 * limit);
                say(&format!(
                    "a worker gave no answer for {limit:.0?} {playing}; starting another"
                ));
            }
        }
        Err(WorkerError::Stopped)
    }

    fn allow(&self, time: Duration) {
        let mut limit = lock(&self.time_limit);
        *limit = time.max(*limit);
    }

    fn start(&self, stop: &Stop) -> Result<Worker, WorkerError> {
        let unavailable = |error: io::Error| WorkerError::Unavailable(error.to_string());
        let worker = Worker::spawn(&self.launch).map_err(unavailable)?;
        let limit = STARTING_TIME + *lock(&self.time_limit);
        let complaint = match worker.set_up(&self.launch, limit, stop) {
            Ok(None) => return Ok(worker),
            Ok(complaint) => complaint,
            Err(_) => None,
        };
        let ending = worker.end();
        let reason = complaint.unwrap_or_else(|| format!("it ended as it started ({ending})"));
        Err(if stop.is_requested() {
            WorkerError::Stopped
        } else {
            WorkerError::Unavailable(reason)
        })
    }

    /// Ends the idle workers, each once it has closed its environments.
    pub fn close(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        idle.iter().for_each(Worker::dismiss);
        for worker in idle {
            worker.await_end();
            worker.end();
        }
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.close();
    }
}

/// Prints a line on standard error, which may be closed.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

impl PythonWorkers for ActorWorkers {
    fn environments(&self) -> &[String] {
        &self.environments
    }

    fn play(&self, task: &Task, weights: &Bytes, stop: &Stop) -> Answer {
        match self.pool.play(task, weights, stop) {
            Ok(reply) => reply.answer,
            // Either may pass, so the learner tries again later.
            Err(WorkerError::Stopped) => Answer::NoWeights("it was stopped".to_string()),
            Err(WorkerError::Unavailable(reason)) => {
                say(&format!("cannot start a worker: {reason}"));
                Answer::NoWeights(reason)
            }
        }
    }
}
