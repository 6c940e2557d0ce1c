//! Experiment files: from text and `--set` flags to a validated [`Experiment`].

mod data;
mod effects;
mod expand;
mod overrides;
mod parse;
mod policies;
mod ranges;
mod sweep;
mod template;
#[cfg(test)]
mod tests;
mod trials;
mod tuning;
mod tuning_point;
mod writing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use brink_common::keys::{KeyError, Table, Value};
use brink_common::{BadInput, RunSpec, Settings, section};
use brink_rl::Job;

use crate::{Catalog, Experiment, PYTHON_KIND, Submission, short_key, split_entry};

pub use policies::InitialPolicies;
use ranges::Ranges;
pub use template::template;
pub use tuning::{MAX_TRIALS, NoFinishedTrial, RunMeans, Search, TunedMethod, Tuning};

pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// A value, and where the user wrote it: `file:line` or the flag.
#[derive(Clone, Debug)]
struct SourcedValue {
    value: Value,
    origin: String,
}

/// The keys that were written under one header, by their dotted names.
#[derive(Clone, Debug, Default)]
struct Block {
    origin: String,
    keys: BTreeMap<String, SourcedValue>,
}

/// An experiment file that has been parsed and not yet checked.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    default_name: String,
    /// The folder of the file that it came from. Stored data is looked for from here upwards.
    folder: PathBuf,
    /// The folder that an environment in Python is imported from.
    import_folder: PathBuf,
    /// The keys `name`, `seeds`, `scenario.*` and `evaluation.*`.
    top: Block,
    methods: Vec<Block>,
    sweeps: Vec<Block>,
    /// The `method.*` keys from flags, which apply to every method that has the key.
    method_overrides: Block,
    /// The ranges that `brink tune` searches for all methods, and for each one alone.
    ranges: Ranges,
    method_ranges: Vec<Ranges>,
    /// Whether its text is exactly a run's own `config.toml`, as [`RunSpec::to_toml`] writes it.
    is_stored_run: bool,
}

impl Draft {
    pub fn resolve(&self, catalog: &Catalog) -> Result<Experiment, BadInput> {
        Ok(self.submission(catalog)?.experiment)
    }

    /// Returns the experiment, with what a store needs to merge it into the one that it holds.
    pub fn submission(&self, catalog: &Catalog) -> Result<Submission, BadInput> {
        let mut draft = self.with_data_loaded()?;
        let policies = draft.read_policies()?;
        expand::expand(&draft, policies, catalog)
    }

    /// Returns the scenario's keys, without their section, as its first method has them at the
    /// first point of its sweeps.
    pub fn first_scenario(&self) -> Table {
        let mut settings = self.top.settings();
        for (key, values) in self.sweeps.iter().rev().flat_map(Block::settings) {
            settings.extend(values.get(0).map(|first| (key, first.clone())));
        }
        settings.extend(self.methods.first().map(Block::settings).unwrap_or_default());
        section(&settings, "scenario")
    }

    pub fn import_folder(&self) -> &Path {
        &self.import_folder
    }

    /// Returns whether its scenario is an environment in Python, whose keys mean nothing to Brink.
    pub fn is_python(&self) -> bool {
        self.top.keys.get("scenario.kind").is_some_and(|kind| kind.value == PYTHON_KIND)
    }

    /// Returns whether [`Self::from_scenario`] made this draft with this origin.
    pub(crate) fn is_scenario_of(&self, origin: &str) -> bool {
        self.top.is_inherited(origin)
    }

    pub(crate) fn sets(&self, key: &str) -> bool {
        self.top.keys.contains_key(key)
    }

    /// Makes a draft of only the scenario of `settings`. Messages name `origin` as its source.
    pub fn from_scenario(settings: &Settings, origin: &str) -> Self {
        let scenario = settings.iter().filter(|(key, _)| key.starts_with("scenario."));
        let given =
            |value: &Value| SourcedValue { value: value.clone(), origin: origin.to_string() };
        let keys = scenario.map(|(key, value)| (key.clone(), given(value))).collect();
        let top = Block { origin: origin.to_string(), keys };
        let folder = data::folder_of(origin);
        Self { top, import_folder: folder.clone(), folder, ..Self::default() }
    }

    /// Builds one run in the draft's scenario, leaving its methods and sweeps aside. Each of
    /// `extra_settings` is a key, its value and the flag that it came from.
    pub fn job(
        &self,
        catalog: &Catalog,
        extra_settings: &[(&str, Value, &str)],
        seed: u64,
    ) -> Result<Job, BadInput> {
        let scenario_only = Self { methods: Vec::new(), sweeps: Vec::new(), ..self.clone() };
        let mut block = scenario_only.with_data_loaded()?.top.without(&["name", "seeds"]);
        for (key, value, origin) in extra_settings {
            let given = SourcedValue { value: value.clone(), origin: origin.to_string() };
            block.keys.insert(key.to_string(), given);
        }
        block.job(catalog, seed)
    }
}

impl SourcedValue {
    fn is_from_flag(&self) -> bool {
        self.origin.starts_with(overrides::FLAG)
    }

    /// Returns an error that points at where this value was written.
    fn error_at(&self, key: &str, reason: impl std::fmt::Display) -> BadInput {
        BadInput(format!("{}: `{}` {reason}", self.origin, key.escape_debug()))
    }
}

impl Block {
    fn settings(&self) -> Settings {
        self.keys.iter().map(|(key, given)| (key.clone(), given.value.clone())).collect()
    }

    fn job(&self, catalog: &Catalog, seed: u64) -> Result<Job, BadInput> {
        let spec = RunSpec { settings: self.settings(), seed };
        let job = catalog.job(&spec).map_err(|error| self.error_at(error))?;
        for key in job.scenario.overruled().iter().map(|name| format!("scenario.{name}")) {
            if let Some(given) =
                self.keys.get(&key).filter(|given| !self.is_inherited(&given.origin))
            {
                let reason = format!(
                    "cannot be {} with the other keys: change it or leave it out",
                    given.value
                );
                return Err(given.error_at(&key, reason));
            }
        }
        Ok(job)
    }

    /// A value with no line or flag of its own comes from a stored run, by
    /// [`Draft::from_scenario`].
    fn is_inherited(&self, origin: &str) -> bool {
        origin == self.origin
    }

    /// Moves each key that names an entry, such as `method.at_most.latency_s`, into its table. A
    /// table that the user has not set starts as the `preset` has it.
    fn gather_entries(&mut self, preset: &Table) -> Result<(), BadInput> {
        let entries: Vec<_> =
            self.keys.extract_if(.., |key, _| split_entry(key).is_some()).collect();
        for (key, given) in entries {
            let (table_key, entry) = split_entry(&key).expect("only such keys were taken");
            let value = preset.get(short_key(table_key)).cloned().unwrap_or(serde_json::json!({}));
            let table = self
                .keys
                .entry(table_key.to_string())
                .or_insert(SourcedValue { value, ..given.clone() });
            let Some(entries) = table.value.as_object_mut() else {
                return Err(table.error_at(table_key, "must be a table"));
            };
            entries.insert(entry.to_string(), given.value);
            table.origin = given.origin;
        }
        Ok(())
    }

    fn without(&self, keys: &[&str]) -> Self {
        let mut block = self.clone();
        block.keys.retain(|key, _| !keys.contains(&key.as_str()));
        block
    }

    /// Returns an error that points at where the key was written, or else at a related key.
    fn error_at(&self, error: KeyError) -> BadInput {
        let mut candidate_keys = std::iter::once(&error.key).chain(&error.related);
        let origin = candidate_keys
            .find_map(|key| self.keys.get(key))
            .map_or(&self.origin, |given| &given.origin);
        SourcedValue { value: Value::Null, origin: origin.clone() }
            .error_at(&error.key, error.reason)
    }

    /// Reads and checks one key, if it is there.
    fn read<T: brink_common::keys::Setting>(
        &self,
        key: &str,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Option<T>, BadInput> {
        let Some(given) = self.keys.get(key) else { return Ok(None) };
        let value = T::read(&given.value).and_then(|value| check(&value).map(|()| value));
        value.map(Some).map_err(|reason| given.error_at(key, reason))
    }
}
