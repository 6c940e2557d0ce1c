//! Which settings tell an experiment's rows apart.

use std::collections::{BTreeSet, HashMap};

use brink_common::Settings;
use brink_common::keys::{Table, Value};

use crate::data::DataKind;
use crate::{ALGORITHM_KEY, Catalog, DIGEST_KEY, EVALUATION_EPISODES_KEY, Experiment, MethodPlan};
use crate::{
    InitialPolicy, Point, REPEATABLE_KEY, WRAPPED, changes, data, short_key, table_key_of,
};

impl Experiment {
    /// Returns every key that some row has or that is swept, in alphabetical order like the other lists here.
    pub fn keys(&self) -> Vec<&str> {
        let keys = self.all_settings().flat_map(Settings::keys).map(String::as_str);
        BTreeSet::from_iter(keys.chain(self.swept_keys())).into_iter().collect()
    }

    /// Returns the swept keys and those that vary within one method, which are what a row's label
    /// needs beside the method's name.
    pub fn varied_keys(&self) -> Vec<&str> {
        let swept = self.swept_keys();
        let mut keys = BTreeSet::from_iter(swept.iter().copied());
        for method in &self.methods {
            let mut first_values = HashMap::new();
            for (key, value) in method.points.iter().flat_map(|point| &point.changes) {
                let first = || method.settings.get(key).unwrap_or(value);
                let has_other_value =
                    !value.is_null() && *first_values.entry(key).or_insert_with(first) != value;
                let is_swept = || swept.iter().any(|swept| table_key_of(swept) == key);
                if (has_other_value && !is_swept()) || names_file(key) {
                    keys.insert(key);
                }
            }
        }
        // Other keys that only some points have usually follow from a swept one, so they are added
        // only where two points would have the same label without them.
        let label_keys = Vec::from_iter(keys.iter().copied());
        for method in &self.methods {
            let mut points_by_label = HashMap::new();
            for point in &method.points {
                let label = method.values_at(point, &label_keys);
                let first = *points_by_label.entry(label).or_insert(point);
                let candidates = first.changes.keys().chain(point.changes.keys());
                keys.extend(
                    candidates
                        .map(String::as_str)
                        .filter(|key| method.value_at(first, key) != method.value_at(point, key)),
                );
            }
        }
        keys.into_iter().collect()
    }

    /// Returns every key in which two rows differ, the swept ones, and the mark of results that are
    /// not repeatable.
    pub fn differing_keys(&self) -> Vec<&str> {
        let mut keys = BTreeSet::from_iter(self.swept_keys());
        let is_shown = |key| key == REPEATABLE_KEY || (key != DIGEST_KEY && self.differs_in(key));
        keys.extend(self.keys().into_iter().filter(|key| is_shown(*key)));
        keys.into_iter().collect()
    }

    /// Returns the varied keys, and those that give some rows other episodes than the rest.
    pub fn table_keys(&self, catalog: &Catalog) -> Vec<&str> {
        let design_keys = self.design_keys(catalog);
        let mut keys = BTreeSet::from_iter(self.varied_keys());
        let differing = self.differing_keys().into_iter();
        keys.extend(differing.filter(|key| decides_episodes(key, &design_keys)));
        keys.into_iter().collect()
    }

    /// Returns [`brink_common::Scenario::design_keys`]. An unknown scenario has none.
    pub fn design_keys(&self, catalog: &Catalog) -> Vec<&'static str> {
        let kind = self.scenario_kind().and_then(|kind| catalog.find(kind).ok());
        let scenario = kind.and_then(|kind| (kind.build)(&Table::new()).ok());
        scenario.map(|scenario| scenario.design_keys()).unwrap_or_default()
    }

    fn differs_in(&self, key: &str) -> bool {
        let mut values = self.points().filter_map(|(method, point)| method.value_at(point, key));
        let first = values.next();
        if values.any(|value| Some(value) != first) {
            return true;
        }
        // An unset key counts as a value, unless the method has no such key or data decides it.
        let has_key =
            |&(method, point): &(&MethodPlan, &Point)| method.value_at(point, key).is_some();
        let having = self.points().filter(has_key);
        let algorithms: BTreeSet<_> = having.filter_map(|(method, _)| method.algorithm()).collect();
        self.points().filter(|point| !has_key(point)).any(|(method, point)| {
            match key.starts_with("scenario.") {
                true => DataKind::of_key(key).is_some() || !method.has_data_at(point),
                false => method.algorithm().is_some_and(|name| algorithms.contains(name)),
            }
        })
    }
}

impl MethodPlan {
    fn algorithm(&self) -> Option<&str> {
        self.settings.get(ALGORITHM_KEY).and_then(Value::as_str)
    }

    fn has_data_at(&self, point: &Point) -> bool {
        data::named_in(&self.settings_at(point)).next().is_some()
    }
}

/// Returns whether the key names a policy or a data file, which only the user sets.
fn names_file(key: &str) -> bool {
    key == InitialPolicy::KEY || DataKind::of_key(key).is_some()
}

fn decides_episodes(key: &str, design_keys: &[&str]) -> bool {
    let name = short_key(key);
    // No preset changes what an episode draws.
    let is_of_recipe = name.split_once('.').is_some_and(|(table, _)| table == WRAPPED);
    key == EVALUATION_EPISODES_KEY
        || (key.starts_with("scenario.") && !design_keys.contains(&name) && !is_of_recipe)
}

/// Returns whether two runs with one seed are evaluated on the same episodes, and so form a pair.
pub fn meet_same_episodes(first: &Settings, second: &Settings, design_keys: &[&str]) -> bool {
    !first.contains_key(REPEATABLE_KEY)
        && !changes(first, second).keys().any(|key| decides_episodes(key, design_keys))
}
