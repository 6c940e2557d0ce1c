//! An experiment's own data: each dataset once, under the hash of its content.

use std::sync::{Arc, Mutex, PoisonError};

use brink_common::Settings;
use brink_experiment::data::{Dataset, FOLDER, stored_path};
use brink_experiment::{Experiment, data};

use crate::{Store, StoreError};

impl Store {
    /// Lists those of the experiment's datasets that are not stored.
    pub fn missing_data<'a>(&self, experiment: &'a Experiment) -> Result<Vec<&'a str>, StoreError> {
        let mut names = experiment.datasets();
        if !names.is_empty() {
            let stored = self.list(FOLDER)?;
            names.retain(|name| !stored.contains(&stored_path(name)));
        }
        Ok(names.into_iter().collect())
    }

    /// Stores those of the missing datasets that this process has read.
    pub(crate) fn store_data(&self, experiment: &Experiment) -> Result<(), StoreError> {
        for dataset in self.missing_data(experiment)?.into_iter().filter_map(data::find) {
            self.put(&stored_path(&dataset.name), data::to_csv(&dataset.content))?;
        }
        Ok(())
    }

    /// Registers the run's datasets in this process. They stay at least while the result is held.
    pub fn load_data(&self, settings: &Settings) -> Result<Vec<Arc<Dataset>>, StoreError> {
        // Runs that start together would each parse the file.
        static LOADING: Mutex<()> = Mutex::new(());
        let load = |name| {
            let _guard = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(dataset) = data::find(name) {
                return Ok(dataset);
            }
            let path = stored_path(name);
            let restored = match self.get(&path)? {
                Some(csv) => data::restore(name, &csv).map_err(|why| why + "; delete it, then"),
                None => Err("is missing;".to_string()),
            };
            restored.map_err(|why| self.unusable_input(&path, &why))
        };
        data::named_in(settings).map(load).collect()
    }
}
