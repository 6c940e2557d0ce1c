//! What a cluster has been asked to do with an experiment. Requests are made create-only, and
//! the latest counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use brink_common::{BadInput, RunId};
use brink_experiment::Submission;
use brink_experiment::python_env::EnvDescription;
use serde::{Deserialize, Serialize};

use crate::records::{encode, unix_seconds};
use crate::{Planner, Store, StoreError};

const FOLDER: &str = "requests";
/// A request that is repeated is recognised among this many of the latest.
const REMEMBERED: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredRequest {
    pub id: String,
    pub cancelled: bool,
    pub submitted_unix_s: u64,
    /// Failed runs that were submitted again, each with the attempts that no longer count.
    pub forgiven: BTreeMap<RunId, u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Arc<EnvDescription>>,
}

impl StoredRequest {
    pub fn attempts_before_request(&self, id: &RunId) -> u32 {
        self.forgiven.get(id).copied().unwrap_or(0)
    }
}

fn path(number: u64) -> String {
    format!("{FOLDER}/{number:06}.json")
}

impl Store {
    pub fn latest_request(&self) -> Result<Option<StoredRequest>, StoreError> {
        self.highest_number(FOLDER)?.map_or(Ok(None), |number| self.request(number))
    }

    pub fn cancel(&self, id: &str) -> Result<(), StoreError> {
        self.add_request(id, |latest| {
            let unknown = || BadInput(format!("nothing was submitted as {}", self.location()));
            Ok(StoredRequest { id: id.into(), cancelled: true, ..latest.ok_or_else(unknown)? })
        })
    }

    /// Deletes every file of a cancelled experiment. The requests go last, so that a deletion that is
    /// cut short can be repeated.
    pub fn delete_cancelled(&self) -> Result<(), StoreError> {
        let Some(request) = self.latest_request()? else { return Ok(()) };
        if !request.cancelled {
            let reason = format!("{} was submitted again, so it is not deleted", self.location());
            return Err(BadInput(reason).into());
        }
        let mut paths = self.list("")?;
        paths.sort_by_cached_key(|path| (path.starts_with(&format!("{FOLDER}/")), path.clone()));
        paths.iter().try_for_each(|path| self.delete(path))?;
        // A folder has directories as well as objects, and those are now empty.
        if let Some(directory) = &self.directory {
            let _ = std::fs::remove_dir_all(directory);
        }
        Ok(())
    }

    fn add_request(
        &self,
        id: &str,
        mut following: impl FnMut(Option<StoredRequest>) -> Result<StoredRequest, StoreError>,
    ) -> Result<(), StoreError> {
        loop {
            let latest = self.highest_number(FOLDER)?.unwrap_or(0);
            let recent = (latest.saturating_sub(REMEMBERED) + 1..=latest).map(|n| self.request(n));
            let mut recent = recent.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
            if recent.iter().any(|request| request.id == id)
                || self.create(&path(latest + 1), encode(&following(recent.pop())?))?
            {
                return Ok(());
            }
        }
    }

    fn request(&self, number: u64) -> Result<Option<StoredRequest>, StoreError> {
        Ok(self.read(&path(number))?.map(|stamped| stamped.record))
    }
}

impl Planner<'_> {
    /// Revises the experiment as `train` does, and gives its failed runs a fresh start. Returns what
    /// the user should know.
    pub fn submit(&self, id: &str, file: &Submission) -> Result<Vec<String>, StoreError> {
        let store = self.store;
        let mut notes = Vec::new();
        store.add_request(id, |latest| {
            let plan = self.adopt(Some(file))?;
            let listed = plan.revision.stored.listed();
            for run in listed.runs() {
                if plan.stale.contains(run.id) {
                    store.restart_if_stale(run, self.build)?;
                } else if plan.damaged.contains(run.id) {
                    store.reopen_if_damaged(run.id)?;
                }
            }
            let run_index = store.run_index()?;
            let is_forgiven = |id: &&RunId| run_index.has_failed(id) || plan.damaged.contains(*id);
            let retried = listed.rows().map(|row| row.id).filter(is_forgiven);
            let mut forgiven = latest.unwrap_or_default().forgiven;
            // A run that has been removed counts its attempts from the start again.
            forgiven.retain(|id, attempts| *attempts <= run_index.attempts(id));
            forgiven.extend(retried.map(|id| (id.clone(), run_index.attempts(id))));
            notes = plan.notes;
            Ok(StoredRequest {
                id: id.into(),
                cancelled: false,
                submitted_unix_s: unix_seconds(),
                forgiven,
                environment: file.environment.clone(),
            })
        })?;
        Ok(notes)
    }
}
