//! The learner's paperwork, on threads of its own: it stores requests, refills Redis from the
//! store, and writes `results.csv`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use brink_experiment::Submission;
use brink_experiment::data::Dataset;
use brink_store::{Choices, Planner, Store, StoreError};

use super::Shared;
use crate::{Reply, Request, Summary, Trouble, Wish, lock};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const CHECK_STORE_EVERY: Duration = Duration::from_secs(2);
/// Renews Redis's keys, and corrects a Redis that came back with old data.
const SYNC_EVERY: Duration = Duration::from_secs(60);
/// Between two versions of `results.csv` while runs are left.
const RESULTS_EVERY: Duration = Duration::from_secs(60);

impl Shared {
    pub(super) fn keep_books(&self) {
        let (mut requests, mut syncing) = (Trouble::default(), Trouble::default());
        let (mut checked_at, mut sync_at) = (Instant::now(), Instant::now());
        loop {
            if checked_at.elapsed() >= CHECK_STORE_EVERY {
                checked_at = Instant::now();
                let presence = self.ledger.shelf.check_presence();
                lock(&self.store_trouble).note(presence);
            }
            if lock(&self.store_trouble).cause().is_none() {
                if self.redis_is_new.swap(false, Relaxed) || Instant::now() >= sync_at {
                    let synced = syncing.note(self.sync_all());
                    sync_at = Instant::now() + synced.map_or(CHECK_STORE_EVERY, |()| SYNC_EVERY);
                }
                // The heartbeat reports a Redis that is away.
                let (redis, runtime) = (&self.ledger.redis, &self.ledger.runtime);
                while let Ok(Some(request)) = runtime.block_on(redis.take_request(self.turn())) {
                    requests.note(self.answer(request));
                }
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// Apart from the requests, as a table of thousands of runs takes minutes to gather from S3.
    pub(super) fn keep_results(&self) {
        let mut trouble = Trouble::default();
        loop {
            if let Ok(summaries) = self.ledger.runtime.block_on(self.ledger.redis.summaries()) {
                trouble.note(self.write_results(summaries));
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// How long other learners leave a chore to the one that took it.
    fn turn(&self) -> Duration {
        self.learner.lease / 3
    }

    /// An experiment in trouble holds up no other.
    fn sync_all(&self) -> anyhow::Result<()> {
        let mut names: BTreeSet<_> = self.ledger.shelf.names()?.into_iter().collect();
        let listed = self.ledger.runtime.block_on(self.ledger.redis.summaries())?;
        names.extend(listed.into_iter().map(|summary| summary.name));
        names.iter().map(|name| self.ledger.sync(name)).fold(Ok(()), Result::and)
    }

    fn answer(&self, Request { id, mut wish }: Request) -> anyhow::Result<()> {
        let (name, done) = match &wish {
            Wish::Submit { file, .. } => (file.experiment.name.clone(), "submitted"),
            Wish::Cancel(name) => (name.clone(), "cancelled"),
        };
        self.ledger.shelf.check_presence()?;
        let store = self.ledger.shelf.experiment(&name);
        let _data = match (&mut wish, &store) {
            (Wish::Submit { file, .. }, Ok(store)) => self.fetch_inputs(file, store)?,
            _ => Vec::new(),
        };
        let stored = store.and_then(|store| {
            let notes = match wish {
                Wish::Submit { file, keep, rerun } => {
                    let planner = Planner {
                        store: &store,
                        catalog: &self.learner.catalog,
                        build: &self.learner.build,
                        choices: &Choices { rerun, keep, advice: None },
                    };
                    planner.submit(&id, &file)?
                }
                Wish::Cancel(_) => store.cancel(&id).map(|()| Vec::new())?,
            };
            Ok(Reply::Stored { location: store.location().to_string(), notes })
        });
        let reply = match stored {
            Ok(reply) => {
                self.ledger.sync(&name)?;
                tracing::info!(experiment = name, "{done}");
                self.wake.notify_one();
                reply
            }
            Err(error @ StoreError::Unavailable(_)) => return Err(error.into()),
            Err(refusal) => Reply::Refused(refusal.to_string()),
        };
        Ok(self.ledger.runtime.block_on(self.ledger.redis.reply(&id, &reply))?)
    }

    /// Fetches the policies and the data that the store lacks, from where `submit` has put them.
    fn fetch_inputs(
        &self,
        file: &mut Submission,
        store: &Store,
    ) -> anyhow::Result<Vec<Arc<Dataset>>> {
        let runtime = &self.ledger.runtime;
        for name in store.lacking_policies(&file.experiment)? {
            let policy = runtime.block_on(self.weights.fetch_policy(name))?;
            file.policies.insert(name.to_string(), Arc::new(policy));
        }
        let fetch = |name| Ok(runtime.block_on(self.weights.fetch_data(name))?);
        store.lacking_data(&file.experiment)?.into_iter().map(fetch).collect()
    }

    fn write_results(&self, summaries: Vec<Summary>) -> anyhow::Result<()> {
        let (redis, runtime) = (&self.ledger.redis, &self.ledger.runtime);
        let write = |summary: &Summary| {
            let turn = if summary.left == 0 { self.turn() } else { RESULTS_EVERY };
            if runtime.block_on(redis.take_results_turn(summary, turn))? {
                self.ledger.shelf.check_presence()?;
                self.ledger.shelf.experiment(&summary.name)?.refresh_results()?;
                runtime.block_on(redis.note_results_written(summary))?;
            }
            Ok(())
        };
        summaries
            .iter()
            .filter(|summary| !summary.results_written)
            .map(write)
            .fold(Ok(()), Result::and)
    }
}
