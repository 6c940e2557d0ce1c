//! An experiment file on its way into a folder, on this machine or through a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brink_common::keys::Value;
use serde::{Deserialize, Serialize};

use crate::Experiment;
use crate::file::InitialPolicies;
use crate::python_env::EnvDescription;

#[derive(Clone, Serialize, Deserialize)]
pub struct Submission {
    pub experiment: Experiment,
    /// By method, the dotted keys that the file or a flag sets. The others are at their defaults.
    pub given_keys: BTreeMap<String, BTreeSet<String>>,
    pub inert_settings: Vec<InertSetting>,
    /// This describes an environment in Python to learners, which have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Arc<EnvDescription>>,
    /// They are too large for a request, and travel beside it.
    #[serde(skip)]
    pub policies: InitialPolicies,
}

/// A value that the user has set, and that has no effect on any run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InertSetting {
    pub key: String,
    /// This is `None` if the runs' settings leave the key out.
    pub value: Option<Value>,
    /// The message names the line and the reason.
    pub message: String,
    /// Whether a run's own `config.toml` has it. Such a file is never refused for it.
    #[serde(default)]
    pub is_from_stored_run: bool,
}

impl Submission {
    pub(crate) fn is_given(&self, method: &str, key: &str) -> bool {
        self.given_keys.get(method).is_some_and(|keys| keys.contains(key))
    }
}
