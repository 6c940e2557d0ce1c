//! An experiment with its sweeps expanded: the list of runs, as it is stored and submitted.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use brink_common::keys::Value;
use brink_common::{RunId, RunSpec, Settings};
use brink_rl::constraints::Constraint;
use serde::{Deserialize, Serialize};

use crate::InitialPolicy;

pub const MAX_RUNS: usize = 100_000;
pub const ALGORITHM_KEY: &str = "method.algorithm";
pub const EPISODES_KEY: &str = "method.episodes";
pub const EVALUATION_EPISODES_KEY: &str = "evaluation.episodes";
/// The algorithm of a policy that was played outside Brink.
pub const EXTERNAL: &str = "external";
/// Stands for such a policy in its runs' settings.
pub const DIGEST_KEY: &str = "method.digest";
/// The kind of scenario that is the user's own environment in Python.
pub const PYTHON_KIND: &str = "python";
/// This is false for such an environment that does not follow its seed.
pub const REPEATABLE_KEY: &str = "scenario.repeatable";
/// What a method gives to a built-in scenario within such an environment has keys under this name.
pub const WRAPPED: &str = "wrapped";
/// This is true for a trial of `brink tune`.
pub const TUNING_KEY: &str = "evaluation.tuning";
/// The keys whose value is a table. A flag or a sweep may also set one entry, as `KEY.ENTRY`.
pub(crate) const TABLE_KEYS: [&str; 2] = ["method.at_most", "method.at_least"];
const MAX_NOTES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    /// Passed by [`check_name`].
    pub name: String,
    /// Each sweep's dotted keys, by the sweep's name.
    pub sweeps: BTreeMap<String, Vec<String>>,
    pub methods: Vec<MethodPlan>,
    /// The scenario's metrics, and those of them that tables show, the headline first.
    #[serde(rename = "figures")]
    pub metrics: Vec<String>,
    #[serde(rename = "main_figures")]
    pub main_metrics: Vec<String>,
    /// These are the [`brink_common::Scenario::notes`], each once.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub notes: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MethodPlan {
    pub name: String,
    /// The resolved settings of its first point.
    pub settings: Settings,
    pub points: Vec<Point>,
    /// The file that each of its datasets was read from, by the dataset's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

/// One method at one sweep point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The sweeps that lead here; none for a method that no sweep covers.
    pub sweeps: Vec<String>,
    /// How its settings differ from the method's; null for a key that is unset here.
    pub changes: Settings,
    /// The estimated cost of one of its runs, from [`brink_rl::Job::effort`].
    pub effort: f64,
    pub runs: Vec<(u64, RunId)>,
}

/// One row of the results: a method at a point with a seed. Rows may share a run.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub method: &'a MethodPlan,
    pub point: &'a Point,
    pub seed: u64,
    pub id: &'a RunId,
}

impl Experiment {
    pub fn points(&self) -> impl Iterator<Item = (&MethodPlan, &Point)> {
        self.methods
            .iter()
            .flat_map(|method| method.points.iter().map(move |point| (method, point)))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.points().flat_map(|(method, point)| method.rows(point))
    }

    /// Each run once, the longest first.
    pub fn runs(&self) -> Vec<Row<'_>> {
        let mut seen = HashSet::new();
        let mut runs: Vec<_> = self.rows().filter(|row| seen.insert(row.id)).collect();
        runs.sort_by(|a, b| b.point.effort.total_cmp(&a.point.effort));
        runs
    }

    /// Each once, in alphabetical order.
    pub fn swept_keys(&self) -> Vec<&str> {
        let mut keys: Vec<_> = self.sweeps.values().flatten().map(String::as_str).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The names of the data that its runs use.
    pub fn datasets(&self) -> BTreeSet<&str> {
        self.all_settings().flat_map(crate::data::named_in).collect()
    }

    /// The names of the policies that its runs start from.
    pub fn initial_policies(&self) -> BTreeSet<&str> {
        self.all_settings().filter_map(InitialPolicy::named_in).collect()
    }

    pub(crate) fn all_settings(&self) -> impl Iterator<Item = &Settings> {
        self.points().flat_map(|(method, point)| [&method.settings, &point.changes])
    }

    /// The experiment with only the rows that `keep` holds for.
    #[must_use]
    pub fn filtered(&self, mut keep: impl FnMut(Row<'_>) -> bool) -> Self {
        let mut methods = Vec::new();
        for method in &self.methods {
            let mut kept = method.without_points();
            for point in &method.points {
                let rows = method.rows(point).filter(|&row| keep(row));
                let runs = rows.map(|row| (row.seed, row.id.clone())).collect();
                kept.add_point(method, Point { runs, ..point.clone() });
            }
            methods.extend(Some(kept).filter(|kept| !kept.points.is_empty()));
        }
        let mut filtered = self.with_methods(methods);
        filtered.drop_unused_sweeps();
        filtered
    }

    pub(crate) fn with_methods(&self, methods: Vec<MethodPlan>) -> Self {
        Self {
            name: self.name.clone(),
            sweeps: self.sweeps.clone(),
            methods,
            metrics: self.metrics.clone(),
            main_metrics: self.main_metrics.clone(),
            notes: self.notes.clone(),
        }
    }

    fn drop_unused_sweeps(&mut self) {
        let points = self.methods.iter().flat_map(|method| &method.points);
        let in_use: HashSet<&String> = points.flat_map(|point| &point.sweeps).collect();
        self.sweeps.retain(|name, _| in_use.contains(name));
    }

    /// The metric that stands for a run where there is room for only one.
    pub fn headline(&self) -> &str {
        self.main_metrics.first().map_or("", String::as_str)
    }

    pub fn scenario_kind(&self) -> Option<&str> {
        self.methods.first()?.settings.get("scenario.kind")?.as_str()
    }
}

impl MethodPlan {
    pub fn is_external(&self) -> bool {
        self.settings.get(ALGORITHM_KEY).is_some_and(|name| name == EXTERNAL)
    }

    pub(crate) fn without_points(&self) -> Self {
        Self { name: self.name.clone(), files: self.files.clone(), ..Self::default() }
    }

    /// Appends a point of `source`, unless it has no run.
    fn add_point(&mut self, source: &Self, point: Point) {
        if point.runs.is_empty() {
            return;
        }
        if !self.points.is_empty() && self.settings == source.settings {
            self.points.push(point);
        } else {
            self.push_point(&source.settings_at(&point), point);
        }
    }

    /// Appends a point that has these settings, whatever its `changes` say.
    pub(crate) fn push_point(&mut self, settings: &Settings, point: Point) {
        if self.points.is_empty() {
            self.settings.clone_from(settings);
        }
        self.points.push(Point { changes: changes(&self.settings, settings), ..point });
    }

    pub fn rows<'a>(&'a self, point: &'a Point) -> impl Iterator<Item = Row<'a>> {
        point.runs.iter().map(move |(seed, id)| Row { method: self, point, seed: *seed, id })
    }

    pub fn settings_at(&self, point: &Point) -> Settings {
        let mut settings = self.settings.clone();
        settings.extend(point.changes.clone());
        settings.retain(|_, value| !value.is_null());
        settings
    }

    pub fn value_at<'a>(&'a self, point: &'a Point, key: &str) -> Option<&'a Value> {
        if let Some((table, entry)) = split_entry(key) {
            return self.value_at(point, table)?.get(entry);
        }
        point.changes.get(key).or(self.settings.get(key)).filter(|value| !value.is_null())
    }

    /// Returns its name with the values that it has of `keys` at a point, as in `mappo devices=20`.
    pub fn label_at(&self, point: &Point, keys: &[&str]) -> String {
        let mut label = self.name.clone();
        for key in keys.iter().filter(|key| self.value_at(point, key).is_some()) {
            label += &format!(" {}={}", shown_key(key), self.text_at(point, key));
        }
        label
    }

    pub fn constraints_at(&self, point: &Point) -> Vec<Constraint> {
        let keys = TABLE_KEYS
            .iter()
            .filter_map(|&key| Some((key.to_string(), self.value_at(point, key)?.clone())));
        Constraint::all_in(&keys.collect())
    }

    /// Those of `keys` that the method has, with their values.
    pub fn values_at<'a>(
        &'a self,
        point: &'a Point,
        keys: &[&'a str],
    ) -> BTreeMap<&'a str, &'a Value> {
        keys.iter().filter_map(|&key| Some((key, self.value_at(point, key)?))).collect()
    }

    /// Whether a key has the value that a user has typed, as a file or a table would spell it.
    pub fn has_value_at(&self, point: &Point, key: &str, typed: &str) -> bool {
        fn is_same(stored: &Value, typed: &Value) -> bool {
            match (stored, typed) {
                (Value::Array(stored), Value::Array(typed)) => {
                    stored.len() == typed.len()
                        && stored.iter().zip(typed).all(|(a, b)| is_same(a, b))
                }
                (Value::Number(stored), Value::Number(typed))
                    if stored.is_f64() || typed.is_f64() =>
                {
                    stored.as_f64() == typed.as_f64()
                }
                _ => stored == typed,
            }
        }
        let parsed =
            typed.parse::<toml::Value>().ok().and_then(|value| serde_json::to_value(value).ok());
        self.value_at(point, key).is_some_and(|value| {
            parsed.is_some_and(|parsed| is_same(value, &parsed))
                || self.text_at(point, key).eq_ignore_ascii_case(typed)
        })
    }

    /// A key's value as a table's cell: text without quotes, and empty if the method lacks it.
    pub fn text_at(&self, point: &Point, key: &str) -> String {
        match self.value_at(point, key) {
            Some(Value::String(text)) => match self.files.get(text).filter(|&file| file != text) {
                // The hash tells apart two versions of one file.
                Some(file) => format!("{file} ({:.6})", text.rsplit('-').next().unwrap_or(text)),
                None => text.clone(),
            },
            Some(table @ Value::Object(_)) => {
                toml::Value::try_from(table).map(|it| it.to_string()).unwrap_or_default()
            }
            other => other.map(Value::to_string).unwrap_or_default(),
        }
    }
}

impl Row<'_> {
    pub fn spec(&self) -> RunSpec {
        RunSpec { settings: self.method.settings_at(self.point), seed: self.seed }
    }

    /// Returns whether it is a trial of `brink tune`.
    pub fn is_trial(&self) -> bool {
        self.method.value_at(self.point, TUNING_KEY).is_some_and(|value| value == true)
    }

    /// Episodes that it trains on; for a fixed policy, that it is evaluated on.
    pub fn episodes(&self) -> u64 {
        self.count(EPISODES_KEY).or(self.count(EVALUATION_EPISODES_KEY)).unwrap_or(0)
    }

    /// Those of its training and of its final evaluation together.
    pub fn all_episodes(&self) -> u64 {
        [EPISODES_KEY, EVALUATION_EPISODES_KEY].iter().filter_map(|key| self.count(key)).sum()
    }

    fn count(&self, key: &str) -> Option<u64> {
        self.method.value_at(self.point, key)?.as_u64()
    }

    /// Such as `mappo devices=20 seed 37`, given [`Experiment::varied_keys`].
    pub fn label(&self, keys: &[&str]) -> String {
        format!("{} seed {}", self.method.label_at(self.point, keys), self.seed)
    }
}

/// Splits a dotted key that names an entry of one of [`TABLE_KEYS`] into that key and the entry.
pub(crate) fn split_entry(key: &str) -> Option<(&'static str, &str)> {
    TABLE_KEYS
        .into_iter()
        .find_map(|table| Some((table, key.strip_prefix(table)?.strip_prefix('.')?)))
}

/// Returns the key that holds a dotted key's value: its table if it names an entry, or else itself.
pub(crate) fn table_key_of(key: &str) -> &str {
    split_entry(key).map_or(key, |(table, _)| table)
}

/// Returns whether a method's key, with or without its section, is one of [`TABLE_KEYS`].
pub(crate) fn is_table_key(key: &str) -> bool {
    TABLE_KEYS.iter().any(|table| *table == key || short_key(table) == key)
}

/// A dotted key without its section.
pub fn short_key(key: &str) -> &str {
    key.split_once('.').map_or(key, |(_, name)| name)
}

/// A key as tables head it. The evaluation's keep their section, since `episodes` is a method's too.
pub fn shown_key(key: &str) -> &str {
    if key.starts_with("evaluation.") { key } else { short_key(key) }
}

/// How `other` differs from `base`, with null for a key that it lacks.
pub fn changes(base: &Settings, other: &Settings) -> Settings {
    let differing = base.keys().chain(other.keys()).filter(|&key| base.get(key) != other.get(key));
    differing.map(|key| (key.clone(), other.get(key).cloned().unwrap_or_default())).collect()
}

/// The first of a scenario's notes, and how many more there are.
pub fn shown_notes<'a>(notes: impl ExactSizeIterator<Item = &'a String>) -> Vec<String> {
    let more = notes.len().saturating_sub(MAX_NOTES);
    notes
        .take(MAX_NOTES)
        .cloned()
        .chain((more > 0).then(|| format!("and {more} more such")))
        .collect()
}
