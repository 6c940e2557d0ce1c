//! The experiment's list of runs. Each change is a new object, made create-only, so that writers
//! who race cannot lose each other's work.

use brink_common::BadInput;
use brink_common::experiment::Experiment;
use serde::{Deserialize, Serialize};

use crate::records::{Build, encode};
use crate::results::RESULTS;
use crate::{Store, StoreError, Survey};

const FOLDER: &str = "experiment";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// From 1.
    pub number: u64,
    pub build: Build,
    pub experiment: Experiment,
}

fn path(number: u64) -> String {
    format!("{FOLDER}/{number:06}.json")
}

impl Store {
    /// Of the objects `NUMBER.json` in a folder.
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
        Ok(self.read(&path(latest))?.map(|stamped| stamped.record))
    }

    /// The latest revision, which must exist.
    pub fn revision(&self) -> Result<Revision, StoreError> {
        let missing = || BadInput(format!("{} holds no experiment", self.location())).into();
        self.latest_revision()?.ok_or_else(missing)
    }

    /// The revision that `experiment` would make the latest, or why it cannot.
    pub fn plan_revision(
        &self,
        experiment: &Experiment,
        build: &Build,
        survey: &Survey<'_>,
    ) -> Result<Plan, StoreError> {
        let mut next = Revision { number: 1, build: build.clone(), experiment: experiment.clone() };
        let refuse = |reason| BadInput(format!("cannot use {}: {reason}", self.location()));
        let Some(latest) = self.latest_revision()? else {
            // Whoever wrote results has written a revision before them.
            if self.get(RESULTS)?.is_some() && self.latest_revision()?.is_none() {
                return Err(refuse(format!("it holds a {RESULTS} that is not Brink's")).into());
            }
            return Ok(Plan::New(next));
        };
        if latest.experiment != *experiment {
            next.experiment = (latest.experiment.grown_to(experiment, |id| survey.has_failed(id)))
                .map_err(|BadInput(reason)| refuse(reason))?;
        }
        next.number = latest.number + 1;
        Ok(if next.experiment == latest.experiment {
            Plan::Stored(latest)
        } else {
            Plan::New(next)
        })
    }

    /// Carries out the plan made for `experiment`, planning anew if another writer came first.
    pub fn adopt(&self, mut plan: Plan, experiment: &Experiment) -> Result<Revision, StoreError> {
        self.keep_data(experiment)?;
        loop {
            plan = match plan {
                Plan::Stored(revision) => return Ok(revision),
                Plan::New(next) if self.create(&path(next.number), encode(&next))? => {
                    return Ok(next);
                }
                Plan::New(next) => self.plan_revision(experiment, &next.build, &self.survey()?)?,
            };
        }
    }
}

pub enum Plan {
    Stored(Revision),
    New(Revision),
}

impl Plan {
    pub fn experiment(&self) -> &Experiment {
        let (Self::Stored(revision) | Self::New(revision)) = self;
        &revision.experiment
    }
}
