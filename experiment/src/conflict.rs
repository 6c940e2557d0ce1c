//! Where a file contradicts the runs that a method already has, and what the user can do about it.

use brink_common::keys::Value;
use brink_common::{BadInput, Settings};

use crate::{ALGORITHM_KEY, Experiment, MethodPlan, Point, changes};

/// How a method now differs from one of its stored points, in keys that no sweep accounts for.
pub fn unswept_changes(
    stored: &Experiment,
    stored_settings: &Settings,
    stored_point: &Point,
    file: &Experiment,
    method: &MethodPlan,
) -> Settings {
    // A method's points on one sweep agree on every other key, so the first stands for all.
    let on_same_sweep = stored_point.sweeps.iter().find_map(|sweep| {
        Some((method.points.iter().find(|point| point.sweeps.contains(sweep))?, sweep))
    });
    let swept: Vec<&str> = match on_same_sweep {
        Some((_, sweep)) => {
            let keys = [stored, file].into_iter().filter_map(|it| it.sweeps.get(sweep));
            keys.flatten().map(String::as_str).collect()
        }
        None => [stored.swept_keys(), file.swept_keys()].concat(),
    };
    let point = on_same_sweep.map_or(&method.points[0], |(point, _)| point);
    let mut changed = changes(stored_settings, &method.settings_at(point));
    let is_elsewhere = changed.keys().any(|key| swept.contains(&key.as_str()));
    // At another value of a swept key, other keys may come and go with it.
    changed.retain(|key, now| {
        let comes_or_goes = now.is_null() || !stored_settings.contains_key(key);
        !(swept.contains(&key.as_str()) || (is_elsewhere && comes_or_goes))
    });
    changed
}

/// One key in which a file departs from a method's stored runs.
pub(crate) struct Conflict<'a> {
    pub method: &'a str,
    pub key: &'a str,
    pub was: &'a Value,
    pub now: &'a Value,
    /// False if the new value is a default.
    pub is_given: bool,
}

impl Conflict<'_> {
    /// The key that is most worth naming, of those that have changed.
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

    pub fn fixed_budget(&self, dependence: &str) -> BadInput {
        self.refusal(&format!(
            "they cannot be carried on, because {dependence}; to fine-tune one, add a method with \
             `init_from` set to its policy file, or pass --rerun METHOD to train afresh"
        ))
    }

    fn refusal(&self, advice: &str) -> BadInput {
        let Self { method, key, .. } = self;
        let show = |value: &Value| if value.is_null() { "unset".into() } else { value.to_string() };
        let subject = if self.is_given { "it" } else { "its default" };
        BadInput(format!(
            "its runs of `{method}` have `{key}` = {}, and now {subject} is {}; {advice}",
            show(self.was),
            show(self.now)
        ))
    }
}
