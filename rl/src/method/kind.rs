//! What `algorithm = "…"` names, and the keys that come with it.

use brink_common::keys::{KeyDoc, KeyError, Setting, Table, pick};
use brink_common::{EnvSpec, ScenarioKind, Stance};

use crate::AlgorithmKind;

#[derive(Clone, Copy, Debug)]
pub enum MethodKind {
    /// It is the scenario's fixed policy of this index.
    Fixed(usize),
    Learned(&'static AlgorithmKind),
}

impl MethodKind {
    pub fn read(
        table: &Table,
        algorithms: &[&'static AlgorithmKind],
        kind: &ScenarioKind,
    ) -> Result<Self, KeyError> {
        let error = |reason| KeyError::new("algorithm", reason);
        let learned = algorithms.iter().map(|algorithm| algorithm.name);
        let names: Vec<_> = learned.chain(kind.fixed_policies.iter().copied()).collect();
        let given = (table.get("algorithm"))
            .ok_or_else(|| error(format!("is missing; use one of {}", names.join(", "))))?;
        // A near miss may be an algorithm that Brink lacks, so the whole list follows the guess.
        let with_list = |reason: String| match reason.ends_with('?') {
            true => format!("{reason} The choices are {}", names.join(", ")),
            false => reason,
        };
        let name = String::read(given).map_err(error)?;
        let index = pick(&name, &names).map_err(with_list).map_err(error)?;
        match algorithms.get(index) {
            Some(algorithm) => Ok(Self::Learned(algorithm)),
            None => Ok(Self::Fixed(index - algorithms.len())),
        }
    }

    pub fn name(self, kind: &ScenarioKind) -> &'static str {
        match self {
            Self::Fixed(index) => kind.fixed_policies[index],
            Self::Learned(algorithm) => algorithm.name,
        }
    }

    /// Returns the stance under which it observes, given a table of its keys.
    pub fn stance(self, table: &Table) -> Result<Stance, KeyError> {
        match self {
            Self::Fixed(_) => Ok(Stance::Cooperative),
            Self::Learned(algorithm) => Ok(algorithm.needs.signals.with(table)?.observation_stance),
        }
    }

    /// Lists the keys that it has, whether or not they have an effect.
    pub fn declared_keys(self) -> Vec<KeyDoc> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Learned(algorithm) => algorithm.declared_keys(),
        }
    }

    /// Lists the keys that have an effect on it in this environment.
    pub fn keys(self, env_spec: &EnvSpec) -> Vec<&'static str> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Learned(algorithm) => algorithm.keys(env_spec),
        }
    }
}
