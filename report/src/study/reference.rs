//! The one point of each method at which methods are set side by side.

use std::cmp::Reverse;
use std::collections::HashMap;

use brink_common::keys::{Value, pick};
use brink_common::{BadInput, RunSpec, Settings};
use brink_experiment::data::Sort;
use brink_experiment::{Catalog, Experiment, MethodPlan, Point, short_key};

pub struct Reference<'a> {
    experiment: &'a Experiment,
    catalog: &'a Catalog,
    /// The user's choices, and then the usual value of each swept key that all methods share.
    wanted: Vec<(&'a str, &'a Value)>,
}

/// The value at the most points, which is the file's own when several sweeps cross there. Ties go
/// to `default`, then to the first.
fn usual<'a>(
    values: impl Iterator<Item = &'a Value>,
    default: Option<&Value>,
) -> Option<&'a Value> {
    let mut votes = HashMap::new();
    for (place, value) in values.enumerate() {
        votes.entry(value).or_insert((0, Some(value) == default, Reverse(place))).0 += 1;
    }
    votes.into_iter().max_by_key(|&(_, rank)| rank).map(|(value, _)| value)
}

/// The method's settings had no key been swept; none if this program cannot run it so.
fn defaults(catalog: &Catalog, method: &MethodPlan, swept: &[&str]) -> Settings {
    let mut settings = method.settings.clone();
    settings.retain(|key, _| !swept.contains(&key.as_str()) && Sort::of_key(key).is_none());
    catalog.job(&RunSpec { settings, seed: 0 }).map(|job| job.spec.settings).unwrap_or_default()
}

impl<'a> Reference<'a> {
    pub fn new(
        experiment: &'a Experiment,
        catalog: &'a Catalog,
        chosen: &[String],
    ) -> Result<Self, BadInput> {
        let swept = experiment.swept_keys();
        let mut wanted = Vec::new();
        for setting in chosen {
            let malformed = || BadInput(format!("--at {setting:?}: write KEY=VALUE"));
            let (key, text) = setting.split_once('=').ok_or_else(malformed)?;
            let short: Vec<_> = swept.iter().map(|key| short_key(key)).collect();
            let key = match pick(key, &swept).or_else(|_| pick(key, &short)) {
                Ok(index) => swept[index],
                Err(_) if swept.is_empty() => return Err(BadInput("--at needs a sweep".into())),
                Err(reason) => return Err(BadInput(format!("--at {reason}"))),
            };
            let value = experiment.points().find_map(|(method, point)| {
                method.value_at(point, key).filter(|_| method.has_value_at(point, key, text))
            });
            let absent = || BadInput(format!("--at: no run has {key} = {text:?}"));
            wanted.push((key, value.ok_or_else(absent)?));
        }
        let first = experiment.methods.first();
        let defaults = first.map(|method| defaults(catalog, method, &swept)).unwrap_or_default();
        for key in swept.into_iter().filter(|key| !key.starts_with("method.")) {
            let values = experiment.points().filter_map(|(method, p)| method.value_at(p, key));
            wanted.extend(usual(values, defaults.get(key)).map(|value| (key, value)));
        }
        Ok(Self { experiment, catalog, wanted })
    }

    /// The index of the method's point that agrees with the most important of the wanted values.
    pub fn point_of(&self, method: &'a MethodPlan) -> usize {
        let swept = self.experiment.swept_keys();
        let defaults = defaults(self.catalog, method, &swept);
        let own = swept.into_iter().filter_map(|key| {
            let values = method.points.iter().filter_map(|point| method.value_at(point, key));
            Some((key, usual(values, defaults.get(key))?))
        });
        let wanted: Vec<_> = self.wanted.iter().copied().chain(own).collect();
        let misses = |(_, point): &(usize, &Point)| -> Vec<bool> {
            wanted.iter().map(|&(key, value)| method.value_at(point, key) != Some(value)).collect()
        };
        method.points.iter().enumerate().min_by_key(misses).map_or(0, |(index, _)| index)
    }
}
