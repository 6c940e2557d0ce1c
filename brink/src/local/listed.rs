//! Follows the folder's revisions during training, since another command may take runs out.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use brink_common::RunId;
use brink_store::{Revision, Store, StoreError};

/// The runs that the folder's latest revision lists.
pub struct ListedRuns<'a> {
    store: &'a Store,
    cache: Mutex<ListedIds>,
}

struct ListedIds {
    revision_number: u64,
    ids: HashSet<RunId>,
}

impl ListedIds {
    fn of(Revision { number, stored, .. }: &Revision) -> Self {
        let ids = stored.experiment.rows().map(|row| row.id).filter(|id| stored.is_listed(id));
        Self { revision_number: *number, ids: ids.cloned().collect() }
    }
}

impl<'a> ListedRuns<'a> {
    pub fn new(store: &'a Store, revision: &Revision) -> Self {
        Self { store, cache: Mutex::new(ListedIds::of(revision)) }
    }

    /// A revision can be large, so it is read only when there is a new one.
    pub fn contains(&self, id: &RunId) -> Result<bool, StoreError> {
        let latest_number = self.store.revision_number()?;
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if latest_number > Some(cache.revision_number) {
            *cache = ListedIds::of(&self.store.revision()?);
        }
        Ok(cache.ids.contains(id))
    }
}
