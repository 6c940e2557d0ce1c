//! What `algorithm = "…"` names, and the keys that come with it.

use brink_common::keys::{KeyDoc, KeyError, Setting, Table, pick};
use brink_common::{ScenarioKind, Shapes, Stance};

use super::{ALGORITHMS, Algorithm};

#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Fixed(usize),
    Learned(&'static Algorithm),
}

impl Choice {
    pub fn read(table: &Table, kind: &ScenarioKind) -> Result<Self, KeyError> {
        let blame = |reason| KeyError::new("algorithm", reason);
        let learned = ALGORITHMS.iter().map(|algorithm| algorithm.name);
        let names: Vec<_> = learned.chain(kind.fixed_policies.iter().copied()).collect();
        let given = (table.get("algorithm"))
            .ok_or_else(|| blame(format!("is missing; use one of {}", names.join(", "))))?;
        let index = String::read(given).and_then(|name| pick(&name, &names)).map_err(blame)?;
        match ALGORITHMS.get(index) {
            Some(algorithm) => Ok(Self::Learned(algorithm)),
            None => Ok(Self::Fixed(index - ALGORITHMS.len())),
        }
    }

    pub fn name(self, kind: &ScenarioKind) -> &'static str {
        match self {
            Self::Fixed(index) => kind.fixed_policies[index],
            Self::Learned(algorithm) => algorithm.name,
        }
    }

    pub fn stance(self) -> Stance {
        match self {
            Self::Fixed(_) => Stance::Cooperative,
            Self::Learned(algorithm) => algorithm.stance,
        }
    }

    /// The keys that have an effect on it in some scenario.
    pub fn declared_keys(self) -> Vec<KeyDoc> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Learned(algorithm) => algorithm.declared_keys(),
        }
    }

    /// The keys that have an effect on it, in a scenario with these shapes.
    pub fn keys(self, shapes: &Shapes) -> Vec<&'static str> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Learned(algorithm) => algorithm.keys(shapes),
        }
    }
}

pub fn all_keys() -> Vec<&'static str> {
    let mut keys: Vec<_> =
        ALGORITHMS.iter().flat_map(Algorithm::declared_keys).map(|key| key.name).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}
