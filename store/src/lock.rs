//! OS locks, which keep processes that share a folder off each other's runs.

use std::fs::{File, TryLockError};

use brink_common::RunId;

use crate::{Store, StoreError};

/// The lock is held until it is dropped or the process ends, however that happens.
pub struct RunLock {
    file: Option<File>,
}

impl RunLock {
    /// Returns false for a store that is not a directory, where the fence alone guards a run.
    pub fn is_os_lock(&self) -> bool {
        self.file.is_some()
    }
}

fn lock_path(id: &RunId) -> String {
    format!("locks/{id}")
}

impl Store {
    /// Returns `None` if another process holds the run's lock.
    pub fn try_lock(&self, id: &RunId) -> Result<Option<RunLock>, StoreError> {
        let Some(directory) = &self.directory else { return Ok(Some(RunLock { file: None })) };
        let unavailable = |error: std::io::Error| self.unavailable("lock", &lock_path(id), &error);
        std::fs::create_dir_all(directory.join("locks")).map_err(unavailable)?;
        let file = File::create(directory.join(lock_path(id))).map_err(unavailable)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(RunLock { file: Some(file) })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(unavailable(error)),
        }
    }

    pub(crate) fn is_locked(&self, id: &RunId) -> bool {
        let file =
            self.directory.as_ref().and_then(|root| File::open(root.join(lock_path(id))).ok());
        file.is_some_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
