//! Reads the state of runs from one listing. An unfinished run's state is that of its highest
//! claim.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use brink_common::{Progress, RunId};
use brink_experiment::{Completion, Experiment, StoredExperiment};
use serde::de::DeserializeOwned;

use crate::records::{Claim, Failure, RunResult, Stamped, unix_seconds};
use crate::{Build, Store, StoreError};

const FOLDER: &str = "state";
/// A writer without an OS lock counts as alive for this long after its last write.
const LIVENESS_TIMEOUT_S: u64 = 60;

/// The kinds of state record, in the order in which an attempt writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Record {
    Claim,
    /// It voids every earlier attempt, so the run starts afresh. Its attempt does nothing else.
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

    pub fn parse(path: &str) -> Option<RecordPath<'_>> {
        let (id, name) = path.strip_prefix(FOLDER)?.strip_prefix('/')?.split_once('/')?;
        let (fence, suffix) = name.split_once('.')?;
        let record = *Self::ALL.iter().find(|record| record.suffix() == suffix)?;
        Some(RecordPath { id, fence: fence.parse().ok()?, record })
    }
}

/// The parts of a state record's path.
#[derive(Clone, Copy)]
pub(crate) struct RecordPath<'a> {
    id: &'a str,
    pub fence: u32,
    record: Record,
}

/// The record that decides a run's state. The fields are compared in order, and the greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LatestRecord {
    /// A result stands even if a writer that was held up claims the run afterwards.
    is_result: bool,
    fence: u32,
    record: Record,
}

pub(crate) fn state_folder(id: &RunId) -> String {
    format!("{FOLDER}/{id}")
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunState {
    Waiting,
    Running(Progress),
    /// It has begun, and nobody is at work on it.
    Interrupted(Progress),
    Finished(RunResult),
    Failed(Failure),
    /// Its record cannot be trusted, or a file of its result is gone. The text names the file.
    Damaged(String),
}

pub struct RunIndex<'a> {
    pub(crate) store: &'a Store,
    latest: HashMap<String, LatestRecord>,
    /// The fence of each run's last restart.
    restarts: HashMap<String, u32>,
}

impl Store {
    pub fn run_index(&self) -> Result<RunIndex<'_>, StoreError> {
        self.survey_below(FOLDER)
    }

    /// Surveys only one run.
    pub fn survey_of(&self, id: &RunId) -> Result<RunIndex<'_>, StoreError> {
        self.survey_below(&state_folder(id))
    }

    fn survey_below(&self, folder: &str) -> Result<RunIndex<'_>, StoreError> {
        let paths = self.list(folder)?;
        let records = paths.iter().filter_map(|path| Record::parse(path));
        let mut restarts = HashMap::<String, u32>::new();
        for RecordPath { id, fence, .. } in
            records.clone().filter(|path| path.record == Record::Restart)
        {
            let last = restarts.entry(id.to_string()).or_default();
            *last = fence.max(*last);
        }
        let mut latest = HashMap::new();
        for RecordPath { id, fence, record } in records {
            if restarts.get(id).is_some_and(|&restart| fence < restart) {
                continue;
            }
            let candidate = LatestRecord { is_result: record == Record::Result, fence, record };
            let entry = latest.entry(id.to_string()).or_insert(candidate);
            *entry = candidate.max(*entry);
        }
        Ok(RunIndex { store: self, latest, restarts })
    }
}

impl RunIndex<'_> {
    /// Returns the highest fence, which is how often the run has been claimed.
    pub fn attempts(&self, id: &RunId) -> u32 {
        self.latest.get(id.as_str()).map_or(0, |latest| latest.fence)
    }

    /// Returns the fences of the attempts that count, which are those since the last restart.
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

    /// Returns the rows that every table has.
    pub fn shown(&self, stored: &StoredExperiment) -> Experiment {
        stored.shown(|id| self.completion(id))
    }

    pub fn has_finished(&self, id: &RunId) -> bool {
        self.last_record(id) == Some(Record::Result)
    }

    pub fn has_failed(&self, id: &RunId) -> bool {
        self.last_record(id) == Some(Record::Failure)
    }

    /// Returns `None` for a damaged result too, which [`Self::state`] names.
    pub fn result(&self, id: &RunId) -> Result<Option<RunResult>, StoreError> {
        unless_damaged(self.checked_result(id))
    }

    /// Returns the builds that have worked on the run, in order.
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
        let (last_write_unix_s, progress) = match self.read::<Progress>(id, Record::Progress) {
            Ok(Some(progress)) => (progress.written_unix_s, progress.record),
            Ok(None) | Err(StoreError::Damaged(_)) => (claim.written_unix_s, Progress::default()),
            Err(error) => return Err(error),
        };
        let is_alive = match claim.record.locked {
            true => self.store.is_locked(id),
            false => unix_seconds() < last_write_unix_s + LIVENESS_TIMEOUT_S,
        };
        if is_alive && !progress.stopped {
            return Ok(RunState::Running(progress));
        }
        // The run may have ended, and let go of its lock, since it was listed.
        let newer_survey = self.store.survey_of(id)?;
        match newer_survey.last_record(id) > Some(Record::Progress) {
            true => newer_survey.state(id),
            false => Ok(RunState::Interrupted(Progress { seconds_left: None, ..progress })),
        }
    }

    fn last_record(&self, id: &RunId) -> Option<Record> {
        self.latest.get(id.as_str()).map(|latest| latest.record)
    }

    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        id: &RunId,
        record: Record,
    ) -> Result<Option<Stamped<T>>, StoreError> {
        match self.latest.get(id.as_str()) {
            Some(latest) if latest.record >= record => {
                self.store.read(&record.path(id, latest.fence))
            }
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
