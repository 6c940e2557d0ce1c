//! Experiment files: from text and `--set` flags to a validated [`Experiment`].

mod data;
mod effects;
mod expand;
mod overrides;
mod parse;
mod policies;
mod sweep;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use brink_sim::Catalog;
use brink_sim::keys::{KeyError, Value};

use crate::experiment::{Experiment, Submission};
use crate::{BadInput, Job, RunSpec, Settings};

pub use policies::InitialPolicies;
pub use template::template;

pub const LARGEST_FILE_BYTES: u64 = 1 << 20;

/// A value, and where the user wrote it: `file:line` or the flag.
#[derive(Clone, Debug)]
struct Given {
    value: Value,
    origin: String,
}

/// What was written under one header, by dotted key.
#[derive(Clone, Debug, Default)]
struct Block {
    origin: String,
    keys: BTreeMap<String, Given>,
}

/// An experiment file that has been parsed and not yet checked.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    default_name: String,
    /// Of the file that it came from. Stored data is looked for from here upwards.
    folder: PathBuf,
    /// `name`, `seeds`, `scenario.*` and `evaluation.*`.
    top: Block,
    methods: Vec<Block>,
    sweeps: Vec<Block>,
    /// `method.*` from flags, for every method that has the key.
    method_overrides: Block,
}

impl Draft {
    pub fn resolve(&self, catalog: &Catalog) -> Result<Experiment, BadInput> {
        Ok(self.submission(catalog)?.experiment)
    }

    /// The experiment, with what a folder needs to know of the file to take it in.
    pub fn submission(&self, catalog: &Catalog) -> Result<Submission, BadInput> {
        let mut draft = self.with_data()?;
        let policies = draft.read_policies()?;
        expand::expand(&draft, policies, catalog)
    }

    /// Whether [`Self::from_scenario`] made it with this origin.
    pub(crate) fn is_scenario_of(&self, origin: &str) -> bool {
        self.top.is_inherited(origin)
    }

    pub(crate) fn sets(&self, key: &str) -> bool {
        self.top.keys.contains_key(key)
    }

    /// A draft that holds only the scenario of `settings`, said to come from `origin`.
    pub fn from_scenario(settings: &Settings, origin: &str) -> Self {
        let scenario = settings.iter().filter(|(key, _)| key.starts_with("scenario."));
        let given = |value: &Value| Given { value: value.clone(), origin: origin.to_string() };
        let keys = scenario.map(|(key, value)| (key.clone(), given(value))).collect();
        let top = Block { origin: origin.to_string(), keys };
        Self { top, folder: data::folder_of(origin), ..Self::default() }
    }

    /// One run in the draft's scenario, leaving its methods and sweeps aside. `more` adds
    /// settings, each with the flag that it came from.
    pub fn job(
        &self,
        catalog: &Catalog,
        more: &[(&str, Value, &str)],
        seed: u64,
    ) -> Result<Job, BadInput> {
        let alone = Self { methods: Vec::new(), sweeps: Vec::new(), ..self.clone() };
        let mut block = alone.with_data()?.top.without(&["name", "seeds"]);
        for (key, value, origin) in more {
            let given = Given { value: value.clone(), origin: origin.to_string() };
            block.keys.insert(key.to_string(), given);
        }
        block.job(catalog, seed)
    }
}

impl Given {
    fn is_from_flag(&self) -> bool {
        self.origin.starts_with(overrides::FLAG)
    }

    fn blame(&self, key: &str, reason: impl std::fmt::Display) -> BadInput {
        BadInput(format!("{}: `{}` {reason}", self.origin, key.escape_debug()))
    }
}

impl Block {
    fn settings(&self) -> Settings {
        self.keys.iter().map(|(key, given)| (key.clone(), given.value.clone())).collect()
    }

    fn job(&self, catalog: &Catalog, seed: u64) -> Result<Job, BadInput> {
        let spec = RunSpec { settings: self.settings(), seed };
        let job = Job::new(catalog, &spec).map_err(|error| self.blame(error))?;
        for key in job.scenario.overruled().iter().map(|name| format!("scenario.{name}")) {
            if let Some(given) =
                self.keys.get(&key).filter(|given| !self.is_inherited(&given.origin))
            {
                let reason = format!(
                    "cannot be {} with the other keys: change it or leave it out",
                    given.value
                );
                return Err(given.blame(&key, reason));
            }
        }
        Ok(job)
    }

    /// A value with no line or flag of its own comes from a stored run, by [`Draft::from_scenario`].
    fn is_inherited(&self, origin: &str) -> bool {
        origin == self.origin
    }

    fn without(&self, keys: &[&str]) -> Self {
        let mut block = self.clone();
        block.keys.retain(|key, _| !keys.contains(&key.as_str()));
        block
    }

    /// Points at where the key was written, or else one of those related to it.
    fn blame(&self, error: KeyError) -> BadInput {
        let mut suspects = std::iter::once(&error.key).chain(&error.related);
        let origin =
            suspects.find_map(|key| self.keys.get(key)).map_or(&self.origin, |g| &g.origin);
        Given { value: Value::Null, origin: origin.clone() }.blame(&error.key, error.reason)
    }

    /// Reads and checks one key, if it is there.
    fn read<T: brink_sim::keys::Setting>(
        &self,
        key: &str,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Option<T>, BadInput> {
        let Some(given) = self.keys.get(key) else { return Ok(None) };
        let value = T::read(&given.value).and_then(|value| check(&value).map(|()| value));
        value.map(Some).map_err(|reason| given.blame(key, reason))
    }
}
