//! Where runs stand, from one listing. An unfinished run's state is that of its highest claim.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use brink_common::{Progress, RunId};
use brink_experiment::{Completion, Experiment, StoredExperiment};
use serde::de::DeserializeOwned;

use crate::records::{Claim, Failure, RunResult, Stamped, unix_seconds};
use crate::{Build, Store, StoreError};

const FOLDER: &str = "state";
/// A writer without an OS lock counts as alive for this long after its last word.
const SILENCE_S: u64 = 60;

/// In the order that an attempt writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Record {
    Claim,
    /// Voids every earlier attempt, so that the run starts afresh. Its attempt does nothing else.
    Restart,
    Progress,
    Failure,
    Result,
}

impl Record {
    const ALL: [Self; 5] =
        [Self::Claim, Self::Restart, Self::Progress, Self::Failure, Self::Result];

    pub fn suffix(self) -> &'static str {
        ["claim.json", "restart.json", "progress.json", "failure.json", "result.json"]
            [self as usize]
    }

    pub fn path(self, id: &RunId, fence: u32) -> String {
        format!("{}/{fence:06}.{}", state_folder(id), self.suffix())
    }

    pub fn parse(path: &str) -> Option<(&str, u32, Self)> {
        let (id, name) = path.strip_prefix(FOLDER)?.strip_prefix('/')?.split_once('/')?;
        let (fence, suffix) = name.split_once('.')?;
        Some((id, fence.parse().ok()?, *Self::ALL.iter().find(|record| record.suffix() == suffix)?))
    }
}

pub(crate) fn state_folder(id: &RunId) -> String {
    format!("{FOLDER}/{id}")
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunState {
    Waiting,
    Running(Progress),
    /// Begun, and nobody is at work on it.
    Interrupted(Progress),
    Finished(RunResult),
    Failed(Failure),
    /// Its record cannot be trusted, or a file of its result is gone. The text names the file.
    Damaged(String),
}

pub struct Survey<'a> {
    pub(crate) store: &'a Store,
    latest: HashMap<String, (u32, Record)>,
    /// The fence of each run's last restart.
    restarts: HashMap<String, u32>,
}

impl Store {
    pub fn survey(&self) -> Result<Survey<'_>, StoreError> {
        self.survey_below(FOLDER)
    }

    /// A survey of one run.
    pub fn survey_of(&self, id: &RunId) -> Result<Survey<'_>, StoreError> {
        self.survey_below(&state_folder(id))
    }

    fn survey_below(&self, folder: &str) -> Result<Survey<'_>, StoreError> {
        let paths = self.list(folder)?;
        let records = paths.iter().filter_map(|path| Record::parse(path));
        let mut restarts = HashMap::<String, u32>::new();
        for (id, fence, _) in records.clone().filter(|&(.., record)| record == Record::Restart) {
            let last = restarts.entry(id.to_string()).or_default();
            *last = fence.max(*last);
        }
        let mut latest = HashMap::new();
        for (id, fence, record) in records {
            if restarts.get(id).is_some_and(|&restart| fence < restart) {
                continue;
            }
            let entry = latest.entry(id.to_string()).or_insert((fence, record));
            // A result stands even if a writer that was held up claims the run afterwards.
            let rank = |&(fence, record): &(u32, Record)| (record == Record::Result, fence, record);
            *entry = std::cmp::max_by_key((fence, record), *entry, rank);
        }
        Ok(Survey { store: self, latest, restarts })
    }
}

impl Survey<'_> {
    /// The highest fence: how often the run has been claimed.
    pub fn attempts(&self, id: &RunId) -> u32 {
        self.latest.get(id.as_str()).map_or(0, |&(fence, _)| fence)
    }

    /// The fences of the attempts that count, which are those since the last restart.
    pub(crate) fn fences(&self, id: &RunId) -> RangeInclusive<u32> {
        self.restarts.get(id.as_str()).map_or(1, |restart| restart + 1)..=self.attempts(id)
    }

    pub fn completion(&self, id: &RunId) -> Completion {
        match self.last_record(id) {
            None | Some(Record::Restart) => Completion::Waiting,
            Some(Record::Claim | Record::Progress) => Completion::Begun,
            Some(Record::Failure) => Completion::Failed,
            Some(Record::Result) => Completion::Finished,
        }
    }

    /// The rows that every table has.
    pub fn shown(&self, stored: &StoredExperiment) -> Experiment {
        stored.shown(|id| self.completion(id))
    }

    pub fn has_finished(&self, id: &RunId) -> bool {
        self.last_record(id) == Some(Record::Result)
    }

    pub fn has_failed(&self, id: &RunId) -> bool {
        self.last_record(id) == Some(Record::Failure)
    }

    /// `None` also for a damaged one, which [`Self::state`] names.
    pub fn result(&self, id: &RunId) -> Result<Option<RunResult>, StoreError> {
        unless_damaged(self.checked_result(id))
    }

    /// The builds that have worked on the run, in order.
    pub fn builds(&self, id: &RunId) -> Result<Vec<Build>, StoreError> {
        if let Some(result) = self.result(id)? {
            return Ok(result.builds);
        }
        let claim =
            |fence| unless_damaged(self.store.read::<Claim>(&Record::Claim.path(id, fence)));
        let claims = self.fences(id).filter_map(|fence| claim(fence).transpose());
        claims.map(|claim| Ok(claim?.record.build)).collect()
    }

    pub fn state(&self, id: &RunId) -> Result<RunState, StoreError> {
        match self.undamaged_state(id) {
            Err(StoreError::Damaged(damage)) => Ok(RunState::Damaged(damage)),
            state => state,
        }
    }

    fn undamaged_state(&self, id: &RunId) -> Result<RunState, StoreError> {
        if self.completion(id) == Completion::Waiting {
            return Ok(RunState::Waiting);
        }
        if let Some(result) = self.checked_result(id)? {
            self.check_files(id, &result)?;
            return Ok(RunState::Finished(result));
        }
        if let Some(failure) = self.read(id, Record::Failure)? {
            return Ok(RunState::Failed(failure.record));
        }
        let Some(claim) = self.read::<Claim>(id, Record::Claim)? else {
            return Ok(RunState::Waiting);
        };
        // Progress is written without `fsync`, so a power cut may leave it unreadable.
        let (last_word, progress) = match self.read::<Progress>(id, Record::Progress) {
            Ok(Some(progress)) => (progress.written_unix_s, progress.record),
            Ok(None) | Err(StoreError::Damaged(_)) => (claim.written_unix_s, Progress::default()),
            Err(error) => return Err(error),
        };
        let is_alive = match claim.record.locked {
            true => self.store.is_locked(id),
            false => unix_seconds() < last_word + SILENCE_S,
        };
        if is_alive && !progress.stopped {
            return Ok(RunState::Running(progress));
        }
        // The run may have ended, and let go of its lock, since it was listed.
        let again = self.store.survey_of(id)?;
        match again.last_record(id) > Some(Record::Progress) {
            true => again.state(id),
            false => Ok(RunState::Interrupted(Progress { seconds_left: None, ..progress })),
        }
    }

    fn last_record(&self, id: &RunId) -> Option<Record> {
        self.latest.get(id.as_str()).map(|&(_, record)| record)
    }

    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        id: &RunId,
        record: Record,
    ) -> Result<Option<Stamped<T>>, StoreError> {
        match self.latest.get(id.as_str()) {
            Some(&(fence, last)) if last >= record => self.store.read(&record.path(id, fence)),
            _ => Ok(None),
        }
    }
}

fn unless_damaged<T>(read: Result<Option<T>, StoreError>) -> Result<Option<T>, StoreError> {
    match read {
        Err(StoreError::Damaged(_)) => Ok(None),
        other => other,
    }
}
