//! The policies that an experiment's runs start from: each once, under the hash of its content.

use brink_common::BadInput;
use brink_experiment::{Experiment, InitialPolicy, Submission};

use crate::{Store, StoreError};

impl Store {
    /// Lists those of the experiment's initial policies that are not stored.
    pub fn missing_policies<'a>(
        &self,
        experiment: &'a Experiment,
    ) -> Result<Vec<&'a str>, StoreError> {
        let mut lacking = Vec::new();
        for name in experiment.initial_policies() {
            if !self.exists(&InitialPolicy::stored_path(name))? {
                lacking.push(name);
            }
        }
        Ok(lacking)
    }

    pub(crate) fn store_policies(&self, submission: &Submission) -> Result<(), StoreError> {
        let lacking = self.missing_policies(&submission.experiment)?.into_iter();
        for policy in lacking.filter_map(|name| submission.policies.get(name)) {
            self.put(&InitialPolicy::stored_path(&policy.name), policy.bytes.clone())?;
        }
        Ok(())
    }

    pub fn load_policy(&self, name: &str) -> Result<InitialPolicy, StoreError> {
        let path = InitialPolicy::stored_path(name);
        let restored = match self.get(&path)? {
            Some(bytes) => {
                InitialPolicy::restore(name, bytes.into()).map_err(|why| why + "; delete it, then")
            }
            None => Err("is missing;".to_string()),
        };
        restored.map_err(|why| self.unusable_input(&path, &why))
    }

    /// Returns the error for a dataset or a policy that the user must supply again. `why` is worded
    /// to follow its path.
    pub(crate) fn unusable_input(&self, path: &str, why: &str) -> StoreError {
        let advice = "train or submit the experiment's file again";
        BadInput(format!("{} {why} {advice}", self.describe(path))).into()
    }
}
