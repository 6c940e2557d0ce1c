//! The experiment's list of runs. Each change is a new object, made create-only, so that writers
//! who race cannot lose each other's work.

use brink_common::BadInput;
use brink_experiment::StoredExperiment;
use serde::{Deserialize, Serialize};

use crate::records::encode;
use crate::{Build, Store, StoreError};

const FOLDER: &str = "experiment";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// Revisions are numbered from 1.
    pub number: u64,
    pub build: Build,
    #[serde(flatten)]
    pub stored: StoredExperiment,
}

impl Revision {
    pub fn followed_by(&self, stored: StoredExperiment, build: &Build) -> Self {
        Self { number: self.number + 1, build: build.clone(), stored }
    }
}

fn revision_path(number: u64) -> String {
    format!("{FOLDER}/{number:06}.json")
}

impl Store {
    /// Returns the highest number among the objects `NUMBER.json` in a folder.
    pub(crate) fn highest_number(&self, folder: &str) -> Result<Option<u64>, StoreError> {
        let number = |path: &String| -> Option<u64> {
            path.strip_prefix(folder)?.strip_prefix('/')?.strip_suffix(".json")?.parse().ok()
        };
        Ok(self.list(folder)?.iter().filter_map(number).max())
    }

    pub fn revision_number(&self) -> Result<Option<u64>, StoreError> {
        self.highest_number(FOLDER)
    }

    pub fn latest_revision(&self) -> Result<Option<Revision>, StoreError> {
        let Some(latest) = self.revision_number()? else {
            return Ok(None);
        };
        match self.read(&revision_path(latest)) {
            Err(StoreError::Damaged(damage)) => {
                Err(BadInput(damage + ": restore or delete it").into())
            }
            read => Ok(read?.map(|stamped| stamped.record)),
        }
    }

    /// Returns the latest revision, which must exist.
    pub fn revision(&self) -> Result<Revision, StoreError> {
        let missing = || BadInput(format!("{} holds no experiment", self.location())).into();
        self.latest_revision()?.ok_or_else(missing)
    }

    /// Returns false, with nothing written, if another writer has taken its number.
    pub fn add_revision(&self, revision: &Revision) -> Result<bool, StoreError> {
        self.create(&revision_path(revision.number), encode(revision))
    }
}
