//! One leased run, on a thread of its own: from the claim in the store to the lease's return.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brink_common::{Progress, Stop};
use brink_experiment::Row;
use brink_learner::{Observer, Outcome, Session};
use brink_rl::Job;
use brink_store::{Attempt, Claim, StoreError};

use super::Shared;
use super::dispatch::RunRollouts;
use super::ledger::Book;
use super::order::Run;
use crate::{Lease, Standing, lock};

const REPORT_EVERY: Duration = Duration::from_secs(10);

pub struct Tenure {
    pub lease: Lease,
    /// For its updates.
    pub threads: usize,
    pub stop: Stop,
    pub progress: Mutex<Progress>,
}

impl Observer for Tenure {
    fn progress(&self, progress: &Progress) {
        lock(&self.progress).clone_from(progress);
    }

    fn notice(&self, message: &str) {
        tracing::warn!(experiment = self.lease.experiment, run = %self.lease.run, "{message}");
    }
}

impl Tenure {
    pub fn log(&self, message: std::fmt::Arguments<'_>) {
        tracing::info!(experiment = self.lease.experiment, run = %self.lease.run, "{message}");
    }

    /// After an error the lease is left to run out, so that other runs get their turn first.
    pub(super) fn serve(&self, shared: &Shared) -> anyhow::Result<()> {
        let (ledger, lease) = (&shared.ledger, &self.lease);
        ledger.shelf.check_presence()?;
        let book = ledger.book(&lease.experiment)?;
        let wanted = book.as_deref().filter(|book| !book.request.cancelled);
        let mut news = None;
        if let Some((book, row)) = wanted.and_then(|book| self.row_in(book).map(|row| (book, row)))
        {
            let entry = || book.entry(row, &book.store.survey_of(row.id)?);
            if entry()?.state == Standing::Waiting {
                self.attempt(shared, book, row)?;
            }
            // If there has been a request meanwhile, it is the one to judge by.
            let latest = ledger.book(&lease.experiment)?;
            if let Some((book, row)) = latest.as_deref().and_then(|b| Some((b, self.row_in(b)?))) {
                news =
                    Some((book.edition.clone(), book.entry(row, &book.store.survey_of(row.id)?)?));
            }
        }
        ledger.sync(&lease.experiment)?;
        let news = news.as_ref().map(|(edition, entry)| (&edition[..], entry));
        Ok(ledger.runtime.block_on(ledger.redis.release(lease, &shared.learner.name, news))?)
    }

    fn row_in<'a>(&self, book: &'a Book) -> Option<Row<'a>> {
        book.experiment.rows().find(|row| *row.id == self.lease.run)
    }

    fn attempt(&self, shared: &Shared, book: &Book, row: Row<'_>) -> anyhow::Result<()> {
        let most = shared.learner.max_attempts;
        let fruitless =
            book.store.fruitless_attempts(row.id, book.request.forgiven_attempts(row.id))?;
        let is_last = fruitless + 1 >= most;
        // A run that kills its learner takes its neighbours along. Last attempts are therefore
        // made one at a time, and only the culprit fails.
        let mut _turn = None;
        while is_last && most > 1 && _turn.is_none() && !self.stop.is_requested() {
            _turn = shared.last_attempt.try_lock().ok();
            std::thread::sleep(Duration::from_millis(50));
        }
        if self.stop.is_requested() {
            return Ok(());
        }
        let spec = row.spec();
        let claim = Claim { build: shared.learner.build.for_run(&spec.settings), locked: false };
        let Some(attempt) = book.store.claim(row.id, claim)? else { return Ok(()) };
        let catalog = &shared.learner.catalog;
        let job = match book.store.load_data(&spec.settings) {
            Err(error @ StoreError::Unavailable(_)) if !is_last => return Err(error.into()),
            Err(error) => Err(error.to_string()),
            Ok(_data) => {
                catalog.restore(&spec).map_err(|why| format!("this learner cannot run it: {why}"))
            }
        };
        brink_experiment::data::forget_unused();
        let cause = match job {
            _ if fruitless >= most => format!(
                "{fruitless} attempts in a row broke off before a checkpoint: see the learners' \
                 logs and memory limits, then submit again"
            ),
            Err(cause) => cause,
            Ok(job) => match self.train(shared, book, &attempt, job)? {
                Err(error @ StoreError::Unavailable(_)) if !is_last => return Err(error.into()),
                Err(error) => error.to_string(),
                Ok(outcome) => {
                    self.announce(shared, &outcome);
                    return Ok(());
                }
            },
        };
        attempt.fail(&cause)?;
        self.announce(shared, &Outcome::Failed(cause));
        Ok(())
    }

    fn train(
        &self,
        shared: &Shared,
        book: &Book,
        attempt: &Attempt,
        job: Job,
    ) -> anyhow::Result<Result<Outcome, StoreError>> {
        self.log(format_args!("attempt {} begins", attempt.fence));
        let run = Arc::new(Run::new(attempt.id.clone(), &job));
        let (job, dispatcher) = (Arc::new(job), shared.dispatcher.clone());
        let rollouts = RunRollouts { dispatcher, run };
        // A pool of its own: in a shared one, a run that waits for episodes would hold up others.
        let outcome =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads).build()?.install(|| {
                let session = Session {
                    job,
                    attempt,
                    origins: book.origins.get(&attempt.id).map_or(&[], Vec::as_slice),
                    rollouts: &rollouts,
                    device: shared.learner.device,
                    stop: &self.stop,
                    checkpoint_every: shared.learner.checkpoint_every,
                    report_every: REPORT_EVERY,
                    observer: self,
                };
                session.run()
            });
        shared.ledger.runtime.block_on(rollouts.run.unpublish(&shared.weights));
        Ok(outcome)
    }

    fn announce(&self, shared: &Shared, outcome: &Outcome) {
        match outcome {
            Outcome::Finished(_) => {
                shared.finished.add(1);
                self.log(format_args!("finished"));
            }
            Outcome::Failed(cause) => {
                shared.failed.add(1);
                self.notice(&format!("failed: {cause}"));
            }
            Outcome::Stopped => {
                self.log(format_args!(
                    "stopped after {} episodes",
                    lock(&self.progress).episodes_done
                ));
            }
        }
    }
}
