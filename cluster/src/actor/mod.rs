//! An actor: it finds learners through Redis and plays the episodes that they ask for.

mod link;
mod recent;
mod stage;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use brink_common::BadInput;
use brink_experiment::Catalog;
use futures::FutureExt;
use tokio::task::JoinHandle;
use tonic::transport::ClientTlsConfig;

use crate::telemetry::Health;
use crate::{ActorEntry, LearnerEntry, Pace, Redis, Secret, Trouble, Window};
use link::LinkError;
use stage::Stage;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const LOOK_EVERY_WHEN_ALONE: Duration = Duration::from_millis(200);
const ENTRY_LIFE: Duration = Duration::from_secs(5);

pub struct Worker {
    pub name: String,
    pub redis: Redis,
    pub catalog: Catalog,
    pub version: String,
    pub fingerprint: String,
    /// Of the global `rayon` pool, on which it plays.
    pub threads: usize,
    pub token: Option<Secret>,
    /// For learners that speak TLS.
    pub tls: ClientTlsConfig,
    /// Whether a learner on another host may be reached without TLS.
    pub plaintext: bool,
    pub health: Health,
}

#[derive(Default)]
struct Link {
    running: Option<JoinHandle<Result<Infallible, LinkError>>>,
    /// Why it ended last.
    ended: Option<LinkError>,
}

impl Worker {
    /// Works until it is dropped. It fails if Redis, or every learner, turns it away.
    pub async fn run(self) -> anyhow::Result<Infallible> {
        let stage = Arc::new(Stage::new(self));
        let Self { name, redis, threads, health, .. } = &stage.worker;
        tracing::info!("looking for learners in Redis at {}", redis.address());
        let mut links = HashMap::<String, Link>::new();
        let (mut trouble, mut window) = (Trouble::default(), Window::default());
        loop {
            links.iter_mut().for_each(|(learner, link)| link.reap(learner));
            let [episodes_per_s, slots_per_s, busy_threads] =
                window.rates([&stage.episodes, &stage.slots, &stage.busy].map(|t| t.total()));
            let entry = ActorEntry {
                name: name.clone(),
                threads: *threads,
                learners: stage.learners(),
                episodes: stage.episodes.total() as u64,
                pace: Pace { episodes_per_s, slots_per_s, busy_threads },
                trouble: (links.values().find_map(|link| link.ended.as_ref()))
                    .filter(|_| stage.learners() < links.len())
                    .map(LinkError::to_string),
            };
            let learners = match redis.announce(&entry, ENTRY_LIFE).await {
                Ok(_) => redis.members::<LearnerEntry>().await,
                Err(error) if error.is_denied => return Err(BadInput(error.to_string()).into()),
                Err(error) => Err(error),
            };
            health.set_ready(learners.is_ok()).await;
            if let Some(learners) = trouble.note(learners) {
                // A stream that works outlives its learner's entry, which Redis may have lost.
                links.retain(|name, link| {
                    link.running.is_some() || learners.iter().any(|learner| learner.name == *name)
                });
                if let Some(reason) = refusal_by_all(&links).filter(|_| stage.learners() == 0) {
                    return Err(BadInput(format!("no learner takes this actor: {reason}")).into());
                }
                for learner in learners {
                    let link = links.entry(learner.name.clone()).or_default();
                    link.running
                        .get_or_insert_with(|| tokio::spawn(link::serve(stage.clone(), learner)));
                }
            }
            tokio::time::sleep(if links.is_empty() { LOOK_EVERY_WHEN_ALONE } else { LOOK_EVERY })
                .await;
        }
    }
}

impl Link {
    fn reap(&mut self, learner: &str) {
        let ended = self.running.take_if(|task| task.is_finished()).and_then(|t| t.now_or_never());
        let Some(ended) = ended else { return };
        let Err(error) = ended.unwrap_or_else(|panic| Err(LinkError::Lost(panic.to_string())));
        if self.ended.as_ref() != Some(&error) {
            tracing::warn!("learner {learner}: {error}");
        }
        self.ended = Some(error);
    }
}

fn refusal_by_all(links: &HashMap<String, Link>) -> Option<&LinkError> {
    let refusals = links.values().map(|link| link.ended.as_ref().filter(|end| end.is_refusal()));
    refusals.collect::<Option<Vec<_>>>()?.pop()
}
