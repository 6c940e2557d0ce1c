//! The store that a cluster's learners share: a folder for each experiment.

use brink_common::BadInput;
use brink_experiment::check_name;

use crate::records::encode;
use crate::{Store, StoreError};

/// The file that holds the store's id. No experiment's name starts with a dot, so none clashes.
const MARKER_FILE: &str = ".brink-store.json";

#[derive(Clone, Debug)]
pub struct StoreRoot {
    root: Store,
    /// The id is the same for all who open it, wherever they have mounted it.
    pub id: String,
}

impl StoreRoot {
    /// A store that is new takes `new_id`.
    pub fn open(root: Store, new_id: &str) -> Result<Self, StoreError> {
        let has_lost_race = || Ok::<_, StoreError>(!root.create(MARKER_FILE, encode(&new_id))?);
        let id = match root.read::<String>(MARKER_FILE)? {
            Some(marker) => marker.record,
            None if has_lost_race()? => return Self::open(root, new_id),
            None => new_id.to_string(),
        };
        // The marker exists by now, so a store that honours conditional writes refuses this one.
        if !root.create(MARKER_FILE, encode(&id))? {
            return Ok(Self { root, id });
        }
        let reason = "ignores `If-None-Match`, so it cannot keep two learners off one run";
        Err(BadInput(format!("{} {reason}", root.location())).into())
    }

    pub fn location(&self) -> &str {
        self.root.location()
    }

    /// Fails if the store cannot be reached, or has been unmounted or replaced: an empty folder
    /// must not be taken to mean that there is nothing to do.
    pub fn check_available(&self) -> Result<(), StoreError> {
        match self.root.read::<String>(MARKER_FILE)? {
            Some(marker) if marker.record == self.id => Ok(()),
            _ => Err(StoreError::Unavailable(format!(
                "{} is gone or is no longer the store that this learner started with",
                self.location()
            ))),
        }
    }

    /// Lists the folders that may hold an experiment.
    pub fn names(&self) -> Result<Vec<String>, StoreError> {
        Ok(self.root.folders()?.into_iter().filter(|name| check_name(name).is_ok()).collect())
    }

    pub fn experiment(&self, name: &str) -> Result<Store, StoreError> {
        check_name(name).map_err(|reason| BadInput(format!("an experiment's name {reason}")))?;
        self.root.child(name)
    }
}
