//! Naming, finding and pruning a run's checkpoints.

use std::ops::RangeInclusive;

use brink_common::RunId;
use bytes::Bytes;

use crate::attempt::{attempt_path, parse_attempt_path, run_folder};
use crate::{Attempt, Store, StoreError};

/// Names are ordered from the oldest checkpoint to the one that a reader prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckpointName {
    pub fence: u32,
    pub updates: u64,
}

/// Reads what some attempts at a run have written.
pub struct RunFiles<'a> {
    pub(crate) store: &'a Store,
    pub id: &'a RunId,
    pub(crate) fences: RangeInclusive<u32>,
}

impl Store {
    /// Returns a reader of all the attempts at the run that no restart has voided.
    pub fn run_files<'a>(&'a self, id: &'a RunId) -> Result<RunFiles<'a>, StoreError> {
        Ok(RunFiles { store: self, id, fences: self.survey_of(id)?.fences(id) })
    }
}

impl RunFiles<'_> {
    /// Lists every file of the run, whichever attempt wrote it.
    pub(crate) fn paths(&self) -> Result<Vec<String>, StoreError> {
        self.store.list(&run_folder(self.id))
    }

    /// Lists the checkpoints, with the preferred one first.
    pub fn checkpoints(&self) -> Result<Vec<CheckpointName>, StoreError> {
        let name = |path: &String| {
            let (fence, file) = parse_attempt_path(self.id, path)
                .filter(|(fence, _)| self.fences.contains(fence))?;
            let updates = file.strip_prefix("checkpoint-")?.strip_suffix(".safetensors")?;
            Some(CheckpointName { fence, updates: updates.parse().ok()? })
        };
        let mut names: Vec<_> = self.paths()?.iter().filter_map(name).collect();
        names.sort_by(|a, b| b.cmp(a));
        Ok(names)
    }

    /// Returns `None` if it has been pruned since it was listed.
    pub fn read_checkpoint(&self, name: CheckpointName) -> Result<Option<Bytes>, StoreError> {
        self.store.get(&self.checkpoint_path(name))
    }

    pub fn describe_checkpoint(&self, name: CheckpointName) -> String {
        self.store.describe(&self.checkpoint_path(name))
    }

    fn checkpoint_path(&self, name: CheckpointName) -> String {
        let CheckpointName { fence, updates } = name;
        attempt_path(self.id, fence, &format!("checkpoint-{updates:010}.safetensors"))
    }
}

impl Attempt {
    /// Writes a checkpoint, and deletes all older ones but `previous`, the last known to be good.
    pub fn write_checkpoint(
        &self,
        updates: u64,
        bytes: Vec<u8>,
        previous: Option<CheckpointName>,
    ) -> Result<CheckpointName, StoreError> {
        let name = CheckpointName { fence: self.fence, updates };
        let files = self.files();
        self.store.put(&files.checkpoint_path(name), bytes)?;
        if self.store.survey_of(&self.id)?.has_finished(&self.id) {
            // Another attempt got there first, and its last checkpoints stay with its result.
            return Ok(name);
        }
        for old in
            files.checkpoints()?.into_iter().filter(|&old| old != name && Some(old) != previous)
        {
            self.store.delete(&files.checkpoint_path(old))?;
        }
        Ok(name)
    }
}
