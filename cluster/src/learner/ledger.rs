//! Copying the store's truth into Redis.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use brink_common::RunId;
use brink_experiment::{Experiment, Origin, Row};
use brink_store::{RunState, Shelf, Store, StoreError, StoredRequest, Survey};
use tokio::runtime::Handle;

use crate::{Listing, Redis, RunEntry, Standing, lock};

/// An experiment as its latest request and revision leave it.
pub struct Book {
    pub store: Store,
    /// Changes with either.
    pub edition: String,
    pub request: StoredRequest,
    /// The runs to train.
    pub experiment: Experiment,
    pub origins: BTreeMap<RunId, Vec<Origin>>,
    /// What the runs' labels show.
    label_keys: Vec<String>,
}

/// Its calls block.
pub struct Ledger {
    pub shelf: Shelf,
    pub redis: Redis,
    pub runtime: Handle,
    /// Runs are taken an experiment at a time, and a revision may be large.
    pub last_book: Mutex<Option<Arc<Book>>>,
}

/// `None` for a folder that was never submitted.
fn edition(store: &Store) -> Result<Option<(String, StoredRequest)>, StoreError> {
    let Some(request) = store.latest_request()? else { return Ok(None) };
    Ok(store.revision_number()?.map(|number| (format!("{}-{number}", request.id), request)))
}

impl Ledger {
    pub fn book(&self, name: &str) -> Result<Option<Arc<Book>>, StoreError> {
        let store = self.shelf.experiment(name)?;
        let Some((edition, request)) = edition(&store)? else { return Ok(None) };
        let is_same = |book: &Arc<Book>| book.edition == edition && book.experiment.name == name;
        if let Some(book) = lock(&self.last_book).clone().filter(is_same) {
            return Ok(Some(book));
        }
        let stored = store.revision()?.stored;
        let experiment = stored.listed();
        let label_keys = experiment.varied_keys().into_iter().map(String::from).collect();
        let origins = stored.origins;
        let book = Arc::new(Book { store, edition, request, experiment, origins, label_keys });
        Ok(Some(lock(&self.last_book).insert(book).clone()))
    }

    /// Redis is read before the store and written only if it has not changed since, so a slow
    /// learner never puts back older news.
    pub fn sync(&self, name: &str) -> anyhow::Result<()> {
        loop {
            let listed = self.runtime.block_on(self.redis.keep(name))?;
            if listed == edition(&self.shelf.experiment(name)?)?.unwrap_or_default().0 {
                return Ok(());
            }
            let listing = self.book(name)?.map(|book| book.listing()).transpose()?;
            self.shelf.check_presence()?;
            if self.runtime.block_on(self.redis.publish(
                name,
                &listed,
                &listing.unwrap_or_default(),
            ))? {
                return Ok(());
            }
        }
    }
}

impl Book {
    pub fn entry(&self, row: Row<'_>, survey: &Survey<'_>) -> Result<RunEntry, StoreError> {
        let episodes = row.episodes();
        let waiting = RunEntry {
            run: row.id.clone(),
            label: row.label(&Vec::from_iter(self.label_keys.iter().map(String::as_str))),
            state: Standing::Waiting,
            episodes_done: 0,
            episodes,
            figure: None,
            mixed: false,
            weights_sha256: None,
            cause: None,
        };
        let is_forgiven = survey.attempts(row.id) <= self.request.forgiven_attempts(row.id);
        let cause = match survey.state(row.id) {
            Ok(RunState::Waiting) => return Ok(waiting),
            Ok(RunState::Failed(_)) if is_forgiven => return Ok(waiting),
            Ok(RunState::Running(progress) | RunState::Interrupted(progress)) => {
                let (episodes_done, figure) = (progress.episodes_done, progress.figure);
                return Ok(RunEntry { episodes_done, figure, mixed: progress.mixed, ..waiting });
            }
            Ok(RunState::Finished(result)) => {
                return Ok(RunEntry {
                    state: Standing::Finished,
                    episodes_done: episodes,
                    figure: result.figures.get(self.experiment.headline()).copied(),
                    mixed: result.is_mixed(),
                    weights_sha256: result.weights_sha256,
                    ..waiting
                });
            }
            Ok(RunState::Failed(failure)) => failure.cause,
            Ok(RunState::Damaged(_)) if !survey.has_finished(row.id) => return Ok(waiting),
            Ok(RunState::Damaged(damage)) => damage,
            Err(StoreError::Refused(newer)) => newer.to_string(),
            Err(error) => return Err(error),
        };
        Ok(RunEntry { state: Standing::Failed, cause: Some(cause), ..waiting })
    }

    fn listing(&self) -> Result<Listing, StoreError> {
        let (survey, rows) = (self.store.survey()?, self.experiment.runs().into_iter());
        Ok(Listing {
            request: self.edition.clone(),
            submitted_unix_s: self.request.submitted_unix_s,
            cancelled: self.request.cancelled,
            runs: rows.map(|row| self.entry(row, &survey)).collect::<Result<_, _>>()?,
        })
    }
}
