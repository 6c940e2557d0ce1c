//! `--keep`: a key that the file leaves unset takes the value that the folder's runs have.

use std::collections::BTreeMap;

use brink_common::BadInput;
use brink_common::keys::Value;

use crate::{ALGORITHM_KEY, Completion, Experiment, MethodPlan, Point, Reviser, StoredExperiment};
use crate::{MethodComparison, Submission};

/// A default that differs from what the stored runs of one method have.
struct ChangedDefault<'a> {
    method: &'a MethodPlan,
    key: String,
    stored_value: Value,
    new_value: Value,
}

impl Reviser<'_> {
    /// Returns the file's experiment with the stored values, and adds a line on each to `notes`.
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

    /// Compares the method with its first stored point that has been worked on. If all its runs are
    /// still waiting, its first stored point has the folder's values just as well.
    fn changed_defaults<'a>(
        &self,
        stored: &StoredExperiment,
        file: &Submission,
        method: &'a MethodPlan,
    ) -> Vec<ChangedDefault<'a>> {
        let rows = || {
            let own_rows = stored.experiment.rows().filter(|row| row.method.name == method.name);
            own_rows.filter(|row| !stored.replaced.contains_key(row.id))
        };
        let begun = rows().find(|row| (self.completion)(row.id) != Completion::Waiting);
        let Some(row) = begun.or_else(|| rows().next()) else { return Vec::new() };
        let settings = row.spec().settings;
        let comparison =
            MethodComparison::new(&stored.experiment, &file.experiment, method, self.restore);
        let changed = comparison.unswept_changes(&settings, row.point);
        // Another algorithm has defaults of its own, which are no change of the stored one's.
        if changed.contains_key(ALGORITHM_KEY) {
            return Vec::new();
        }
        // A key that has come or gone follows from another that the user has changed.
        let has_edit = changed.keys().any(|key| file.is_given(&method.name, key));
        let mut defaults = Vec::new();
        for (key, new_value) in changed {
            let stored_value = settings.get(&key).cloned().unwrap_or_default();
            let follows_edit = has_edit && (stored_value.is_null() || new_value.is_null());
            if !file.is_given(&method.name, &key) && !follows_edit {
                defaults.push(ChangedDefault { method, key, stored_value, new_value });
            }
        }
        defaults
    }

    /// Returns the stored values that a method keeps. One that is new to the folder takes the
    /// scenario's and the evaluation's values from any other, so that it can be compared with them,
    /// and its own keys from one of its algorithm.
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
                    && method.settings.get(&change.key) == Some(&change.new_value))
        };
        changed
            .iter()
            .filter(applies)
            .map(|change| (change.key.clone(), change.stored_value.clone()))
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
            let applies = |key: &String| point.changes.get(key) != Some(&Value::Null);
            settings.extend(values.clone().into_iter().filter(|(key, _)| applies(key)));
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
