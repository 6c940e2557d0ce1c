//! Chooses each method's reference point: the one at which methods are compared outside sweeps.

use std::cmp::Reverse;
use std::collections::HashMap;

use brink_common::keys::{Value, pick};
use brink_common::{BadInput, RunSpec, Settings};
use brink_experiment::data::DataKind;
use brink_experiment::{Catalog, Experiment, MethodPlan, Point, short_key};

/// Chooses reference points by the values that the swept keys should have there.
pub struct ReferenceSelector<'a> {
    experiment: &'a Experiment,
    catalog: &'a Catalog,
    /// The user's choices, and then the most common value of each swept key that all methods share.
    preferences: Vec<Preference<'a>>,
}

/// The value that a swept key should have at a reference point.
#[derive(Clone, Copy)]
struct Preference<'a> {
    key: &'a str,
    value: &'a Value,
}

/// How a value ranks among a key's values. The fields are compared in order, and the greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    count: usize,
    is_default: bool,
    first_position: Reverse<usize>,
}

/// Returns the value at the most points, which is the file's own when several sweeps cross there.
/// Ties go to `default`, then to the first.
fn most_common<'a>(
    values: impl Iterator<Item = &'a Value>,
    default: Option<&Value>,
) -> Option<&'a Value> {
    let mut ranks = HashMap::new();
    for (position, value) in values.enumerate() {
        let is_default = Some(value) == default;
        let unseen = Rank { count: 0, is_default, first_position: Reverse(position) };
        ranks.entry(value).or_insert(unseen).count += 1;
    }
    ranks.into_iter().max_by_key(|&(_, rank)| rank).map(|(value, _)| value)
}

/// Returns the settings that the method would have if no key were swept. They are empty if this
/// program cannot run it so.
fn unswept_settings(catalog: &Catalog, method: &MethodPlan, swept: &[&str]) -> Settings {
    let mut settings = method.settings.clone();
    settings.retain(|key, _| !swept.contains(&key.as_str()) && DataKind::of_key(key).is_none());
    catalog.job(&RunSpec { settings, seed: 0 }).map(|job| job.spec.settings).unwrap_or_default()
}

impl<'a> ReferenceSelector<'a> {
    pub fn new(
        experiment: &'a Experiment,
        catalog: &'a Catalog,
        chosen: &[String],
    ) -> Result<Self, BadInput> {
        let swept = experiment.swept_keys();
        let mut preferences = Vec::new();
        for setting in chosen {
            let malformed = || BadInput(format!("--at {setting:?}: write KEY=VALUE"));
            let (key, text) = setting.split_once('=').ok_or_else(malformed)?;
            let short_keys: Vec<_> = swept.iter().map(|key| short_key(key)).collect();
            let key = match pick(key, &swept).or_else(|_| pick(key, &short_keys)) {
                Ok(index) => swept[index],
                Err(_) if swept.is_empty() => return Err(BadInput("--at needs a sweep".into())),
                Err(reason) => return Err(BadInput(format!("--at {reason}"))),
            };
            let value = experiment.points().find_map(|(method, point)| {
                method.value_at(point, key).filter(|_| method.has_value_at(point, key, text))
            });
            let absent = || BadInput(format!("--at: no run has {key} = {text:?}"));
            preferences.push(Preference { key, value: value.ok_or_else(absent)? });
        }
        let first = experiment.methods.first();
        let defaults =
            first.map(|method| unswept_settings(catalog, method, &swept)).unwrap_or_default();
        for key in swept.into_iter().filter(|key| !key.starts_with("method.")) {
            let values =
                experiment.points().filter_map(|(method, point)| method.value_at(point, key));
            let value = most_common(values, defaults.get(key));
            preferences.extend(value.map(|value| Preference { key, value }));
        }
        Ok(Self { experiment, catalog, preferences })
    }

    /// Returns the index of the method's point that best meets the preferences. An earlier
    /// preference outweighs all later ones.
    pub fn point_index(&self, method: &'a MethodPlan) -> usize {
        let swept = self.experiment.swept_keys();
        let defaults = unswept_settings(self.catalog, method, &swept);
        let method_preferences = swept.into_iter().filter_map(|key| {
            let values = method.points.iter().filter_map(|point| method.value_at(point, key));
            Some(Preference { key, value: most_common(values, defaults.get(key))? })
        });
        let preferences: Vec<_> =
            self.preferences.iter().copied().chain(method_preferences).collect();
        let mismatches = |(_, point): &(usize, &Point)| -> Vec<bool> {
            preferences
                .iter()
                .map(|&Preference { key, value }| method.value_at(point, key) != Some(value))
                .collect()
        };
        method.points.iter().enumerate().min_by_key(mismatches).map_or(0, |(index, _)| index)
    }
}
