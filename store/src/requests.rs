//! What a cluster has been asked to do with an experiment. Requests are made create-only, and
//! the latest counts.

use std::collections::BTreeMap;

use brink_common::experiment::Experiment;
use brink_common::{BadInput, RunId};
use serde::{Deserialize, Serialize};

use crate::records::{Build, encode, unix_seconds};
use crate::{Store, StoreError};

const FOLDER: &str = "requests";
/// A request that is repeated is recognised among this many of the latest.
const REMEMBERED: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredRequest {
    pub id: String,
    pub cancelled: bool,
    pub submitted_unix_s: u64,
    /// Failed runs that were submitted again, each with the attempts that no longer count.
    pub forgiven: BTreeMap<RunId, u32>,
}

impl StoredRequest {
    pub fn forgiven_attempts(&self, id: &RunId) -> u32 {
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

    /// Revises the experiment as `train` does, and gives its failed runs a fresh start. Runs
    /// that another build made are refused unless the user said to `keep` them.
    pub fn submit(
        &self,
        id: &str,
        experiment: &Experiment,
        build: &Build,
        keep: bool,
    ) -> Result<(), StoreError> {
        self.add_request(id, |latest| {
            let survey = self.survey()?;
            let plan = self.plan_revision(experiment, build, &survey)?;
            if !keep && let Some(found) = survey.made_elsewhere(plan.experiment().rows(), build)? {
                let advice = "pass --keep to use them, or --set name=NEW to start afresh";
                return Err(BadInput(format!("{found}; {advice}")).into());
            }
            let revision = self.adopt(plan, experiment)?;
            let failed = revision.experiment.rows().filter(|row| survey.has_failed(row.id));
            let mut forgiven = latest.unwrap_or_default().forgiven;
            forgiven.extend(failed.map(|row| (row.id.clone(), survey.attempts(row.id))));
            Ok(StoredRequest {
                id: id.into(),
                cancelled: false,
                submitted_unix_s: unix_seconds(),
                forgiven,
            })
        })
    }

    pub fn cancel(&self, id: &str) -> Result<(), StoreError> {
        self.add_request(id, |latest| {
            let unknown = || BadInput(format!("nothing was submitted as {}", self.location()));
            Ok(StoredRequest { id: id.into(), cancelled: true, ..latest.ok_or_else(unknown)? })
        })
    }

    fn add_request(
        &self,
        id: &str,
        following: impl Fn(Option<StoredRequest>) -> Result<StoredRequest, StoreError>,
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
