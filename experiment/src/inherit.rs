//! `--keep`: a key that the file leaves unset takes the value that the folder's runs have.

use std::collections::BTreeMap;

use brink_common::BadInput;
use brink_common::keys::Value;

use crate::{ALGORITHM_KEY, Completion, Experiment, MethodPlan, Point, Reviser, StoredExperiment};
use crate::{Submission, unswept_changes};

/// A default that differs from what the stored runs of one method have.
struct ChangedDefault<'a> {
    method: &'a MethodPlan,
    key: String,
    was: Value,
    now: Value,
}

impl Reviser<'_> {
    /// The file's experiment with the stored values. `notes` is told of each.
    pub(crate) fn with_stored_defaults(
        &self,
        stored: &StoredExperiment,
        file: &Submission,
        notes: &mut Vec<String>,
    ) -> Result<Experiment, BadInput> {
        let methods = file.experiment.methods.iter().filter(|method| !self.reruns(method));
        let changed: Vec<_> =
            methods.flat_map(|method| self.changed_defaults(stored, file, method)).collect();
        let mut kept = Vec::new();
        for method in &file.experiment.methods {
            let values = self.values_for(method, stored, file, &changed);
            for (key, value) in &values {
                let name = &method.name;
                notes.push(format!(
                    "`{name}` keeps `{key}` = {value}, as the folder's runs have it"
                ));
            }
            kept.push(self.with_values(method, &values)?);
        }
        Ok(file.experiment.with_methods(kept))
    }

    fn changed_defaults<'a>(
        &self,
        stored: &StoredExperiment,
        file: &Submission,
        method: &'a MethodPlan,
    ) -> Vec<ChangedDefault<'a>> {
        let has_work = |point: &Point| {
            point.runs.iter().any(|(_, id)| {
                !stored.replaced.contains_key(id) && (self.completion)(id) != Completion::Waiting
            })
        };
        let mut points = stored.experiment.points();
        let Some((old, point)) =
            points.find(|(old, point)| old.name == method.name && has_work(point))
        else {
            return Vec::new();
        };
        let settings = old.settings_at(point);
        let changed =
            unswept_changes(&stored.experiment, &settings, point, &file.experiment, method);
        // A key that has come or gone follows from another that the user has changed.
        let is_comparable =
            |key: &String, now: &Value| settings.contains_key(key) && !now.is_null();
        let has_edit = changed.keys().any(|key| file.is_given(&method.name, key));
        let unset = changed.iter().filter(|(key, now)| {
            !file.is_given(&method.name, key) && (!has_edit || is_comparable(key, now))
        });
        let describe = |(key, now): (&String, &Value)| ChangedDefault {
            method,
            key: key.clone(),
            was: settings.get(key).cloned().unwrap_or_default(),
            now: now.clone(),
        };
        unset.map(describe).collect()
    }

    /// A method that is new to the folder takes the scenario's and the evaluation's values from any
    /// other, so that it can be compared with them, and its own keys from one of its algorithm.
    fn values_for(
        &self,
        method: &MethodPlan,
        stored: &StoredExperiment,
        file: &Submission,
        changed: &[ChangedDefault<'_>],
    ) -> BTreeMap<String, Value> {
        let is_new = stored.experiment.methods.iter().all(|old| old.name != method.name);
        let applies = |change: &&ChangedDefault<'_>| {
            let is_same_algorithm =
                change.method.settings[ALGORITHM_KEY] == method.settings[ALGORITHM_KEY];
            change.method.name == method.name
                || (is_new
                    && (is_same_algorithm || !change.key.starts_with("method."))
                    && !file.is_given(&method.name, &change.key)
                    && method.settings.get(&change.key) == Some(&change.now))
        };
        changed
            .iter()
            .filter(applies)
            .map(|change| (change.key.clone(), change.was.clone()))
            .collect()
    }

    fn with_values(
        &self,
        method: &MethodPlan,
        values: &BTreeMap<String, Value>,
    ) -> Result<MethodPlan, BadInput> {
        if values.is_empty() {
            return Ok(method.clone());
        }
        let mut kept = method.without_points();
        for point in &method.points {
            let mut settings = method.settings_at(point);
            // A key that only some points have stays away from the others.
            let reaches = |key: &String| point.changes.get(key) != Some(&Value::Null);
            settings.extend(values.clone().into_iter().filter(|(key, _)| reaches(key)));
            settings.retain(|_, value| !value.is_null());
            let job = (self.restore)(&settings).map_err(|why| {
                BadInput(format!("`{}` cannot keep the stored values: {why}", method.name))
            })?;
            let seeds: Vec<u64> = point.runs.iter().map(|&(seed, _)| seed).collect();
            let runs = seeds.iter().copied().zip(job.ids(&seeds)).collect();
            kept.push_point(
                &job.spec.settings,
                Point { runs, effort: job.effort(), ..point.clone() },
            );
        }
        Ok(kept)
    }
}
