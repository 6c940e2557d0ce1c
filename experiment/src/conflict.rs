//! Where a file contradicts the runs that a method already has, and what the user can do about it.

use std::collections::HashMap;

use brink_common::keys::Value;
use brink_common::{BadInput, Settings};
use brink_rl::Job;

use crate::data::DataKind;
use crate::{ALGORITHM_KEY, Experiment, MethodPlan, Point, changes, table_key_of};

/// One method of a file, indexed so that many stored points can be compared with it.
pub struct MethodComparison<'a> {
    pub(crate) method: &'a MethodPlan,
    restore: &'a dyn Fn(&Settings) -> Result<Job, String>,
    points_by_sweep: HashMap<&'a str, PointIndex<'a>>,
    /// This serves for a stored point that shares no sweep with the method.
    all_points: PointIndex<'a>,
}

/// Some of a method's points, by their values of the swept keys.
struct PointIndex<'a> {
    swept_keys: Vec<&'a str>,
    first_point: &'a Point,
    points_by_values: HashMap<Vec<Option<Value>>, &'a Point>,
}

impl<'a> PointIndex<'a> {
    fn new(swept_keys: Vec<&'a str>, first_point: &'a Point) -> Self {
        Self { swept_keys, first_point, points_by_values: HashMap::new() }
    }

    fn insert(&mut self, method: &MethodPlan, point: &'a Point) {
        let values = self.swept_keys.iter().map(|key| method.value_at(point, key).cloned());
        self.points_by_values.entry(values.collect()).or_insert(point);
    }

    /// Returns the point that has the swept values of `settings`, or else the first.
    fn counterpart_of(&self, settings: &Settings) -> &'a Point {
        let values: Vec<_> =
            self.swept_keys.iter().map(|key| settings.get(*key).cloned()).collect();
        self.points_by_values.get(&values).copied().unwrap_or(self.first_point)
    }
}

impl<'a> MethodComparison<'a> {
    /// `method` is one of `file`, and `restore` is [`crate::Catalog::restore`].
    pub fn new(
        stored: &'a Experiment,
        file: &'a Experiment,
        method: &'a MethodPlan,
        restore: &'a dyn Fn(&Settings) -> Result<Job, String>,
    ) -> Self {
        let keys_of = |sweep: &str| {
            let keys = [stored, file].into_iter().filter_map(|source| source.sweeps.get(sweep));
            keys.flatten().map(|key| table_key_of(key)).collect()
        };
        let all_swept_keys =
            stored.swept_keys().into_iter().chain(file.swept_keys()).map(table_key_of).collect();
        let mut all_points = PointIndex::new(all_swept_keys, &method.points[0]);
        let mut points_by_sweep = HashMap::new();
        for point in &method.points {
            all_points.insert(method, point);
            for sweep in &point.sweeps {
                points_by_sweep
                    .entry(sweep.as_str())
                    .or_insert_with(|| PointIndex::new(keys_of(sweep), point))
                    .insert(method, point);
            }
        }
        Self { method, restore, points_by_sweep, all_points }
    }

    /// Returns how the method differs from a stored point, in keys that no sweep accounts for.
    pub fn unswept_changes(&self, stored_settings: &Settings, stored_point: &Point) -> Settings {
        let mut stored_sweeps = stored_point.sweeps.iter();
        let index = stored_sweeps.find_map(|sweep| self.points_by_sweep.get(sweep.as_str()));
        let index = index.unwrap_or(&self.all_points);
        let settings = self.method.settings_at(index.counterpart_of(stored_settings));
        let mut changed = changes(stored_settings, &settings);
        let is_swept = |key: &String| index.swept_keys.contains(&key.as_str());
        let has_other_swept_values = changed.keys().any(is_swept);
        changed.retain(|key, _| {
            let is_derived =
                || has_other_swept_values && self.follows_sweep(key, stored_settings, &settings);
            !(is_swept(key) || is_derived())
        });
        changed
    }

    /// Returns whether only one of two sweep points has the key because the other has no use for
    /// it, as opposed to an optional key that the user has set or unset.
    fn follows_sweep(&self, key: &str, first: &Settings, second: &Settings) -> bool {
        let (value, lacking) = match (first.get(key), second.get(key)) {
            (Some(value), None) => (value, second),
            (None, Some(value)) => (value, first),
            _ => return false,
        };
        let mut extended = lacking.clone();
        extended.insert(key.to_string(), value.clone());
        // A data file displaces other keys, so it would fail the trial although it is optional.
        let is_optional = DataKind::of_key(key).is_some()
            || (self.restore)(&extended).is_ok_and(|job| job.spec.settings == extended);
        !is_optional
    }
}

/// One key in which a file departs from a method's stored runs.
pub(crate) struct Conflict<'a> {
    pub method: &'a str,
    pub key: &'a str,
    pub stored_value: &'a Value,
    pub new_value: &'a Value,
    /// This is false if the new value is a default.
    pub is_given: bool,
}

impl Conflict<'_> {
    /// Returns the changed key that is most worth naming.
    pub fn main_key(changed: &Settings, is_given: impl Fn(&str) -> bool) -> Option<&str> {
        let keys = changed.keys().map(String::as_str);
        keys.min_by_key(|&key| (key != ALGORITHM_KEY, !is_given(key)))
    }

    pub fn changed_setting(&self) -> BadInput {
        self.refusal(match self.is_given {
            true => "sweep that key, give the method another name, or pass --rerun METHOD to train it again",
            false => "pass --keep to go on with the stored value, or --rerun METHOD to take the new one",
        })
    }

    /// `dependence` says which schedule follows the budget.
    pub fn fixed_budget(&self, dependence: &str) -> BadInput {
        let keep = if self.is_given { "" } else { "pass --keep to go on with the stored value; " };
        self.refusal(&format!(
            "they cannot be carried on, because {dependence}; {keep}to fine-tune one, add a method \
             with `init_from` set to its policy file, or pass --rerun METHOD to train afresh"
        ))
    }

    fn refusal(&self, advice: &str) -> BadInput {
        let Self { method, key, .. } = self;
        let show = |value: &Value| if value.is_null() { "unset".into() } else { value.to_string() };
        let subject = if self.is_given { "it" } else { "its default" };
        BadInput(format!(
            "its runs of `{method}` have `{key}` = {}, and now {subject} is {}; {advice}",
            show(self.stored_value),
            show(self.new_value)
        ))
    }
}
