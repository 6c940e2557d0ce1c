//! Naming, finding and pruning a run's checkpoints.

use bytes::Bytes;

use crate::{Attempt, StoreError};

/// Ordered from the oldest to the one that a reader prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckpointName {
    pub fence: u32,
    pub updates: u64,
}

impl Attempt {
    /// Those of this attempt and earlier ones, the preferred first.
    pub fn checkpoints(&self) -> Result<Vec<CheckpointName>, StoreError> {
        let name = |path: &String| {
            let (fence, file) = self.parse(path).filter(|&(fence, _)| fence <= self.fence)?;
            let updates = file.strip_prefix("checkpoint-")?.strip_suffix(".safetensors")?;
            Some(CheckpointName { fence, updates: updates.parse().ok()? })
        };
        let mut names: Vec<_> = self.objects()?.iter().filter_map(name).collect();
        names.sort_by(|a, b| b.cmp(a));
        Ok(names)
    }

    /// `None` if it has been pruned since it was listed.
    pub fn read_checkpoint(&self, name: CheckpointName) -> Result<Option<Bytes>, StoreError> {
        self.store.get(&self.checkpoint_path(name))
    }

    pub fn describe_checkpoint(&self, name: CheckpointName) -> String {
        self.store.describe(&self.checkpoint_path(name))
    }

    /// Keeps this one and `previous`, the last known to be good, and deletes the older rest.
    pub fn write_checkpoint(
        &self,
        updates: u64,
        bytes: Vec<u8>,
        previous: Option<CheckpointName>,
    ) -> Result<CheckpointName, StoreError> {
        let name = CheckpointName { fence: self.fence, updates };
        self.store.put(&self.checkpoint_path(name), bytes)?;
        if self.store.survey_of(&self.id)?.has_finished(&self.id) {
            // Another attempt got there first, and its last checkpoints stay with its result.
            return Ok(name);
        }
        for old in
            self.checkpoints()?.into_iter().filter(|&old| old != name && Some(old) != previous)
        {
            self.store.delete(&self.checkpoint_path(old))?;
        }
        Ok(name)
    }

    fn checkpoint_path(&self, CheckpointName { fence, updates }: CheckpointName) -> String {
        self.path_under(fence, &format!("checkpoint-{updates:010}.safetensors"))
    }
}
