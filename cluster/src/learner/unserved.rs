//! The experiments whose environment in Python none of a learner's actors can play.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use brink_experiment::python_env::EnvRequirement;

use super::dispatch::Dispatcher;
use crate::lock;

/// Their runs are leased again after this time, since an actor or another submission may have come.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct UnservedExperiments(Mutex<BTreeMap<String, Finding>>);

struct Finding {
    reason: String,
    found_at: Instant,
}

impl UnservedExperiments {
    /// Records and returns whether no actor meets the requirement of one of an experiment's runs.
    pub fn check(&self, dispatcher: &Dispatcher, name: &str, requirement: &EnvRequirement) -> bool {
        let Some(reason) = dispatcher.scheduler().obstacle(requirement) else {
            lock(&self.0).remove(name);
            return false;
        };
        let finding = Finding { reason: reason.clone(), found_at: Instant::now() };
        if lock(&self.0).insert(name.to_string(), finding).is_none_or(|old| old.reason != reason) {
            tracing::warn!(experiment = name, "no actor can serve it: {reason}");
        }
        true
    }

    /// Lists those whose runs are not to be leased now.
    pub fn to_skip(&self) -> Vec<String> {
        let findings = lock(&self.0);
        let recent = findings.iter().filter(|(_, found)| found.found_at.elapsed() < RETRY_AFTER);
        recent.map(|(name, _)| name.clone()).collect()
    }

    /// Returns the reason for each.
    pub fn reasons(&self) -> BTreeMap<String, String> {
        lock(&self.0).iter().map(|(name, found)| (name.clone(), found.reason.clone())).collect()
    }

    pub fn retain(&self, is_unfinished: impl Fn(&str) -> bool) {
        lock(&self.0).retain(|name, _| is_unfinished(name));
    }
}
