//! The experiments whose environment in Python none of a learner's actors can play.

use std::collections::BTreeMap;
use std::sync::Mutex;

use brink_experiment::python_env::EnvRequirement;

use super::dispatch::Dispatcher;
use super::reconciler::Snapshot;
use crate::{ExperimentSummary, lock};

/// The learner leases none of their runs, which would keep other experiments from it.
#[derive(Default)]
pub struct UnservedExperiments(Mutex<BTreeMap<String, Finding>>);

struct Finding {
    /// Another submission may require something else.
    version: String,
    requirement: EnvRequirement,
    reason: String,
}

impl UnservedExperiments {
    /// Records and returns whether no actor meets the requirement of one of an experiment's runs.
    pub fn check(
        &self,
        dispatcher: &Dispatcher,
        snapshot: &Snapshot,
        requirement: &EnvRequirement,
    ) -> bool {
        let Some(reason) = dispatcher.scheduler().obstacle(requirement) else { return false };
        let name = &snapshot.experiment.name;
        let finding = Finding {
            version: snapshot.version.clone(),
            requirement: requirement.clone(),
            reason: reason.clone(),
        };
        if lock(&self.0).insert(name.clone(), finding).is_none() {
            tracing::warn!(experiment = name, "no actor can serve it: {reason}");
        }
        true
    }

    /// Forgets those that have ended, have been submitted again, or have an actor now.
    pub fn refresh(&self, dispatcher: &Dispatcher, summaries: &[ExperimentSummary]) {
        lock(&self.0).retain(|name, finding| {
            let Some(reason) = dispatcher.scheduler().obstacle(&finding.requirement) else {
                return false;
            };
            finding.reason = reason;
            summaries
                .iter()
                .any(|it| it.name == *name && it.version == finding.version && it.left > 0)
        });
    }

    /// Returns the reason for each, by its name.
    pub fn reasons(&self) -> BTreeMap<String, String> {
        lock(&self.0).iter().map(|(name, found)| (name.clone(), found.reason.clone())).collect()
    }
}
