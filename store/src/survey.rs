//! Where runs stand, from one listing. An unfinished run's state is that of its highest claim.

use std::collections::HashMap;

use brink_common::{Progress, RunId};
use serde::de::DeserializeOwned;

use crate::records::{Build, Claim, Failure, RunResult, Stamped, unix_seconds};
use crate::{Store, StoreError};

const FOLDER: &str = "state";
/// A writer without an OS lock counts as alive for this long after its last word.
const SILENCE_S: u64 = 60;

/// In the order that an attempt writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Record {
    Claim,
    Progress,
    Failure,
    Result,
}

impl Record {
    const ALL: [Self; 4] = [Self::Claim, Self::Progress, Self::Failure, Self::Result];

    pub fn suffix(self) -> &'static str {
        ["claim.json", "progress.json", "failure.json", "result.json"][self as usize]
    }

    pub fn path(self, id: &RunId, fence: u32) -> String {
        format!("{}/{fence:06}.{}", state_folder(id), self.suffix())
    }

    fn parse(path: &str) -> Option<(&str, u32, Self)> {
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
}

pub struct Survey<'a> {
    pub(crate) store: &'a Store,
    latest: HashMap<String, (u32, Record)>,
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
        let mut latest = HashMap::new();
        for (id, fence, record) in self.list(folder)?.iter().filter_map(|path| Record::parse(path))
        {
            let entry = latest.entry(id.to_string()).or_insert((fence, record));
            // A result stands even if a writer that was held up claims the run afterwards.
            let rank = |&(fence, record): &(u32, Record)| (record == Record::Result, fence, record);
            *entry = std::cmp::max_by_key((fence, record), *entry, rank);
        }
        Ok(Survey { store: self, latest })
    }
}

impl Survey<'_> {
    /// The highest fence: how often the run has been claimed.
    pub fn attempts(&self, id: &RunId) -> u32 {
        self.latest.get(id.as_str()).map_or(0, |&(fence, _)| fence)
    }

    pub fn has_finished(&self, id: &RunId) -> bool {
        self.last_record(id) == Some(Record::Result)
    }

    pub fn has_failed(&self, id: &RunId) -> bool {
        self.last_record(id) == Some(Record::Failure)
    }

    pub fn result(&self, id: &RunId) -> Result<Option<RunResult>, StoreError> {
        Ok(self.read(id, Record::Result)?.map(|stamped| stamped.record))
    }

    /// The builds that have worked on the run, in order.
    pub fn builds(&self, id: &RunId) -> Result<Vec<Build>, StoreError> {
        if let Some(result) = self.result(id)? {
            return Ok(result.builds);
        }
        let claim = |fence| self.store.read::<Claim>(&Record::Claim.path(id, fence)).transpose();
        (1..=self.attempts(id)).filter_map(claim).map(|claim| Ok(claim?.record.build)).collect()
    }

    pub fn state(&self, id: &RunId) -> Result<RunState, StoreError> {
        if let Some(result) = self.result(id)? {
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
            Ok(None) | Err(StoreError::Refused(_)) => (claim.written_unix_s, Progress::default()),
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

    fn read<T: DeserializeOwned>(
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
