//! Checks that a finished run is still as it was stored, and reopens one that is not.

use std::collections::BTreeMap;

use brink_common::RunId;

use crate::attempt::attempt_path;
use crate::run_index::{Record, state_folder};
use crate::{RunIndex, RunResult, RunState, RunTable, Store, StoreError};

impl RunIndex<'_> {
    /// Returns what is wrong with a run that has finished, if anything.
    pub fn damage(&self, id: &RunId) -> Result<Option<String>, StoreError> {
        Ok(match self.has_finished(id).then(|| self.state(id)).transpose()? {
            Some(RunState::Damaged(damage)) => Some(damage),
            _ => None,
        })
    }

    pub(crate) fn checked_result(&self, id: &RunId) -> Result<Option<RunResult>, StoreError> {
        let Some(stamped) = self.read::<RunResult>(id, Record::Result)? else { return Ok(None) };
        match stamped.has_checksum() {
            true => Ok(Some(stamped.record)),
            false => self.migrate_result(id, stamped.record).map(Some),
        }
    }

    /// A result in format 1 has no checksum and no validation metrics, but the run's tables give
    /// both.
    fn migrate_result(&self, id: &RunId, mut result: RunResult) -> Result<RunResult, StoreError> {
        let names: Vec<&str> = result.metrics.keys().map(String::as_str).collect();
        let mut episodes = Vec::new();
        self.read_table(id, RunTable::Evaluation, &names, |row| episodes.extend_from_slice(row))?;
        let means = brink_common::mean_rows(episodes.chunks(names.len().max(1)));
        if !episodes.is_empty() && !means.iter().eq(result.metrics.values()) {
            let path = Record::Result.path(id, self.attempts(id));
            return Err(self.store.damaged(&path, "it does not match the run's evaluation.csv"));
        }
        let mut last = Vec::new();
        match self.read_table(id, RunTable::Periodic, &names, |row| last = row.to_vec()) {
            // The report names a damaged curve, and the result stands without it.
            Err(StoreError::Damaged(_)) => last.clear(),
            read => read?,
        }
        let validation = names.iter().zip(last).map(|(name, mean)| (name.to_string(), mean as f32));
        result.validation = validation.collect();
        Ok(result)
    }

    /// Fails if a file that the result rests on is missing, or has another size than it recorded.
    pub(crate) fn check_files(&self, id: &RunId, result: &RunResult) -> Result<(), StoreError> {
        let path_of = |name: &str| attempt_path(id, self.attempts(id), name);
        let recorded_sizes: BTreeMap<String, u64> =
            result.file_sizes.iter().map(|(name, size)| (path_of(name), *size)).collect();
        let mut paths = Vec::from_iter(result.policy.clone());
        paths.push(path_of(RunTable::Evaluation.file()));
        let others: Vec<_> = recorded_sizes.keys().filter(|path| !paths.contains(path)).collect();
        for path in paths.iter().chain(others) {
            let missing =
                || StoreError::Damaged(format!("{} is missing", self.store.describe(path)));
            let size = self.store.size(path)?.ok_or_else(missing)?;
            if let Some(recorded) = recorded_sizes.get(path).filter(|&&recorded| recorded != size) {
                return Err(self
                    .store
                    .damaged(path, &format!("it has {size} bytes, not {recorded}")));
            }
        }
        Ok(())
    }
}

impl Store {
    /// Makes a damaged run unfinished, so that it goes on from its checkpoints if it has any.
    pub fn reopen_if_damaged(&self, id: &RunId) -> Result<(), StoreError> {
        if self.survey_of(id)?.damage(id)?.is_none() {
            return Ok(());
        }
        let mut paths = self.list(&state_folder(id))?;
        paths.retain(|path| path.ends_with(Record::Result.suffix()));
        paths.iter().try_for_each(|path| self.delete(path))
    }
}
