//! The learner's paperwork, on threads of its own: it stores requests, refills Redis from the
//! store, and writes `results.csv`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use brink_cluster::{Reply, Request, Summary, Trouble, Wish, lock};
use brink_common::data::Dataset;
use brink_common::experiment::Experiment;
use brink_store::StoreError;

use super::Shared;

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
                    requests.note(self.answer(&request));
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

    fn answer(&self, Request { id, wish }: &Request) -> anyhow::Result<()> {
        let (name, done) = match wish {
            Wish::Submit { experiment, .. } => (&experiment.name, "submitted"),
            Wish::Cancel(name) => (name, "cancelled"),
        };
        self.ledger.shelf.check_presence()?;
        let _data = match wish {
            Wish::Submit { experiment, .. } => self.fetch_data(experiment)?,
            Wish::Cancel(_) => Vec::new(),
        };
        let stored = self.ledger.shelf.experiment(name).and_then(|store| {
            match wish {
                Wish::Submit { experiment, keep } => {
                    store.submit(id, experiment, &self.learner.build, *keep)?
                }
                Wish::Cancel(_) => store.cancel(id)?,
            }
            Ok(store.location().to_string())
        });
        let reply = match stored {
            Ok(location) => {
                self.ledger.sync(name)?;
                tracing::info!(experiment = name, "{done}");
                self.wake.notify_one();
                Reply::Stored(location)
            }
            Err(StoreError::Refused(reason)) => Reply::Refused(reason.to_string()),
            Err(error) => return Err(error.into()),
        };
        Ok(self.ledger.runtime.block_on(self.ledger.redis.reply(id, &reply))?)
    }

    /// What the store lacks of the experiment's data, from where `submit` has put it.
    fn fetch_data(&self, experiment: &Experiment) -> anyhow::Result<Vec<Arc<Dataset>>> {
        let Ok(store) = self.ledger.shelf.experiment(&experiment.name) else { return Ok(vec![]) };
        let fetch = |name| Ok(self.ledger.runtime.block_on(self.weights.fetch_data(name))?);
        store.lacking_data(experiment)?.into_iter().map(fetch).collect()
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
