//! What `algorithm = "…"` names, and the keys and defaults that come with it.

use brink_sim::keys::{KeyDoc, KeyError, Setting, Table, Value, pick};
use brink_sim::{ScenarioKind, Shapes, Stance};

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

    /// The defaults that it gives to scenario keys. None of them changes the world.
    pub fn scenario_keys(self, kind: &ScenarioKind) -> Table {
        let Self::Learned(algorithm) = self else { return Table::new() };
        match defaults(kind, algorithm).remove("scenario") {
            Some(Value::Object(keys)) => keys.into_iter().collect(),
            _ => Table::new(),
        }
    }

    /// The defaults that it gives to method keys, in place of the declared ones.
    pub(crate) fn method_keys(self, kind: &ScenarioKind) -> Table {
        let Self::Learned(algorithm) = self else { return Table::new() };
        defaults(kind, algorithm)
    }

    /// The keys that have an effect on it in some scenario.
    pub(crate) fn declared_keys(self) -> Vec<KeyDoc> {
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

/// Rising in rank: what a kind of scenario sets for every algorithm, the algorithm's recipe, and
/// what that kind sets for this one.
fn defaults(kind: &ScenarioKind, algorithm: &Algorithm) -> Table {
    let mut defaults = (kind.method_defaults)();
    defaults.extend(toml::from_str::<Table>(algorithm.recipe).expect("a recipe is TOML"));
    if let Some(Value::Object(own)) = defaults.remove(algorithm.name) {
        defaults.extend(own);
    }
    defaults
}

/// An algorithm's shapes in a kind of scenario at its defaults.
fn usual_shapes(kind: &ScenarioKind, algorithm: &'static Algorithm) -> Shapes {
    let scenario = (kind.build)(&Choice::Learned(algorithm).scenario_keys(kind));
    scenario.expect("a scenario's defaults are valid").shapes(algorithm.stance)
}

/// Those that can learn a kind of scenario at its defaults.
pub fn algorithms_for(kind: &ScenarioKind) -> Vec<&'static Algorithm> {
    ALGORITHMS.iter().filter(|a| a.refusal(kind, &usual_shapes(kind, a)).is_none()).collect()
}

/// The keys that an algorithm heeds in a kind of scenario, with their defaults there.
pub fn key_docs(kind: &ScenarioKind, algorithm: &'static Algorithm) -> Vec<KeyDoc> {
    let (mut docs, mut defaults) = (algorithm.declared_keys(), defaults(kind, algorithm));
    let heeded = algorithm.keys(&usual_shapes(kind, algorithm));
    docs.retain(|doc| heeded.contains(&doc.name));
    defaults.insert("candidates".to_string(), kind.candidates.into());
    if defaults.contains_key("guidance_share") {
        defaults.insert("guidance_episodes".to_string(), Value::Null);
    }
    for doc in &mut docs {
        doc.default = defaults.remove(doc.name).unwrap_or(doc.default.take());
    }
    docs
}

pub fn all_keys() -> Vec<&'static str> {
    let mut keys: Vec<_> =
        ALGORITHMS.iter().flat_map(Algorithm::declared_keys).map(|key| key.name).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}
