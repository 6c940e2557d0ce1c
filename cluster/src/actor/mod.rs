//! An actor: it finds learners through Redis and plays the episodes that they ask for.

mod executor;
mod lru;
mod stream;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use brink_common::{BadInput, Stop};
use brink_experiment::Catalog;
use brink_proto::{Answer, Task};
use bytes::Bytes;
use futures::FutureExt;
use tokio::task::JoinHandle;
use tonic::transport::ClientTlsConfig;

use crate::telemetry::Health;
use crate::{ActorEntry, ErrorLog, LearnerEntry, RateWindow, Redis, Secret, Throughput};
use executor::TaskExecutor;
use stream::StreamError;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL_WITHOUT_LEARNERS: Duration = Duration::from_millis(200);
const ENTRY_TTL: Duration = Duration::from_secs(5);

/// Plays environments in Python, in processes of its own.
pub trait PythonWorkers: Send + Sync {
    /// Returns the environments that it may import, each as `module` or `module:name`.
    fn environments(&self) -> &[String];

    /// Blocks until the task has been played with these weights, or until it is stopped.
    fn play(&self, task: &Task, weights: &Bytes, stop: &Stop) -> Answer;
}

/// The service behind `brink actor`.
pub struct ActorService {
    pub name: String,
    pub redis: Redis,
    pub catalog: Catalog,
    pub python: Option<Box<dyn PythonWorkers>>,
    pub version: String,
    pub fingerprint: String,
    /// The size of the global `rayon` pool, on which it plays.
    pub threads: usize,
    pub token: Option<Secret>,
    /// The configuration for learners that use TLS.
    pub tls: ClientTlsConfig,
    /// Whether a learner on another host may be reached without TLS.
    pub plaintext: bool,
    pub health: Health,
}

/// The state of the stream to one learner.
#[derive(Default)]
struct LearnerConnection {
    task: Option<JoinHandle<Result<Infallible, StreamError>>>,
    /// The reason why the previous stream ended.
    last_error: Option<StreamError>,
}

impl ActorService {
    /// Works until the future is dropped. It fails if Redis, or every learner, refuses the actor.
    pub async fn run(self) -> anyhow::Result<Infallible> {
        let executor = Arc::new(TaskExecutor::new(self));
        let Self { name, redis, threads, health, .. } = &executor.service;
        tracing::info!("looking for learners in Redis at {}", redis.address());
        let mut connections = HashMap::<String, LearnerConnection>::new();
        let mut error_log = ErrorLog::default();
        let mut rate_window = RateWindow::default();
        loop {
            connections.iter_mut().for_each(|(learner, connection)| connection.reap(learner));
            let [episodes_per_s, slots_per_s, busy_threads] = rate_window.rates(
                [&executor.episodes, &executor.slots, &executor.busy]
                    .map(|counter| counter.total()),
            );
            let error =
                (connections.values().find_map(|connection| connection.last_error.as_ref()))
                    .filter(|_| executor.learners() < connections.len())
                    .map(StreamError::to_string);
            let entry = ActorEntry {
                name: name.clone(),
                threads: *threads,
                learners: executor.learners(),
                episodes: executor.episodes.total() as u64,
                throughput: Throughput { episodes_per_s, slots_per_s, busy_threads },
                error,
            };
            let learners = match redis.register(&entry, ENTRY_TTL).await {
                Ok(_) => redis.members::<LearnerEntry>().await,
                Err(error) if error.is_denied => return Err(BadInput(error.to_string()).into()),
                Err(error) => Err(error),
            };
            health.set_ready(learners.is_ok()).await;
            if let Some(learners) = error_log.record(learners) {
                // A stream that works outlives its learner's entry, which Redis may have lost.
                connections.retain(|name, connection| {
                    connection.task.is_some()
                        || learners.iter().any(|learner| learner.name == *name)
                });
                if let Some(reason) =
                    refusal_by_all(&connections).filter(|_| executor.learners() == 0)
                {
                    return Err(BadInput(format!("no learner takes this actor: {reason}")).into());
                }
                for learner in learners {
                    let connection = connections.entry(learner.name.clone()).or_default();
                    connection.task.get_or_insert_with(|| {
                        tokio::spawn(stream::serve(executor.clone(), learner))
                    });
                }
            }
            let interval =
                if connections.is_empty() { POLL_INTERVAL_WITHOUT_LEARNERS } else { POLL_INTERVAL };
            tokio::time::sleep(interval).await;
        }
    }
}

impl LearnerConnection {
    /// Collects the stream's task if it has ended, and logs why unless that is the same as last
    /// time.
    fn reap(&mut self, learner: &str) {
        let result =
            self.task.take_if(|task| task.is_finished()).and_then(|task| task.now_or_never());
        let Some(result) = result else { return };
        let Err(error) = result.unwrap_or_else(|panic| Err(StreamError::Lost(panic.to_string())));
        if self.last_error.as_ref() != Some(&error) {
            tracing::warn!("learner {learner}: {error}");
        }
        self.last_error = Some(error);
    }
}

/// Returns one of the refusals if every learner has refused this actor.
fn refusal_by_all(connections: &HashMap<String, LearnerConnection>) -> Option<&StreamError> {
    let refusals = connections
        .values()
        .map(|connection| connection.last_error.as_ref().filter(|error| error.is_refusal()));
    refusals.collect::<Option<Vec<_>>>()?.pop()
}
