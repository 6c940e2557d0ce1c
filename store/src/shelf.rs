//! The store that a cluster's learners share: a folder for each experiment.

use brink_common::BadInput;
use brink_common::experiment::check_name;

use crate::records::encode;
use crate::{Store, StoreError};

/// No experiment's name starts with a dot.
const MARK: &str = ".brink-store.json";

#[derive(Clone, Debug)]
pub struct Shelf {
    root: Store,
    /// The same for all who open it, wherever they have mounted it.
    pub id: String,
}

impl Shelf {
    /// A store that is new takes `fresh_id`.
    pub fn open(root: Store, fresh_id: &str) -> Result<Self, StoreError> {
        let is_taken = || Ok::<_, StoreError>(!root.create(MARK, encode(&fresh_id))?);
        let id = match root.read::<String>(MARK)? {
            Some(mark) => mark.record,
            None if is_taken()? => return Self::open(root, fresh_id),
            None => fresh_id.to_string(),
        };
        if !root.create(MARK, encode(&id))? {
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
    pub fn check_presence(&self) -> Result<(), StoreError> {
        match self.root.read::<String>(MARK)? {
            Some(mark) if mark.record == self.id => Ok(()),
            _ => Err(StoreError::Unavailable(format!(
                "{} is gone or is no longer the store that this learner started with",
                self.location()
            ))),
        }
    }

    /// The folders that may hold an experiment.
    pub fn names(&self) -> Result<Vec<String>, StoreError> {
        Ok(self.root.folders()?.into_iter().filter(|name| check_name(name).is_ok()).collect())
    }

    pub fn experiment(&self, name: &str) -> Result<Store, StoreError> {
        check_name(name).map_err(|reason| BadInput(format!("an experiment's name {reason}")))?;
        self.root.child(name)
    }
}
