//! A method: a fixed policy, or a learning algorithm with its keys.

mod algorithm;
mod keys;
mod off_policy;

use brink_sim::keys::{KeyDoc, KeyError, Keys, Setting, Table, Value, pick};
use brink_sim::{ScenarioKind, Shapes, Stance};

pub use algorithm::{ALGORITHMS, Algorithm, Rule};
pub use keys::{GuidanceKeys, MasterRole, NetworkKeys, Nonlinearity, PpoKeys, Schedule, Sharing};
pub use off_policy::{DdpgKeys, DqnKeys, Exploration, OffPolicy, ReplayKeys, Td3Keys, Values};

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    /// An index into the scenario's fixed policies.
    Fixed(usize),
    Learned(Box<Learning>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Learning {
    pub algorithm: &'static Algorithm,
    pub schedule: Schedule,
    pub networks: NetworkKeys,
    pub family: Family,
    pub master: Option<Master>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Family {
    Ppo(PpoKeys),
    OffPolicy(OffPolicy),
}

impl Learning {
    pub fn off_policy(&self) -> Option<&OffPolicy> {
        match &self.family {
            Family::Ppo(_) => None,
            Family::OffPolicy(method) => Some(method),
        }
    }

    /// The first of the training episodes that meet the same world as this one.
    pub fn world_of(&self, episode: u64) -> u64 {
        let Family::Ppo(keys) = &self.family else { return episode };
        episode - episode % self.schedule.episodes_per_update % keys.episodes_per_world as u64
    }

    fn read(
        algorithm: &'static Algorithm,
        table: &Table,
        kind: &ScenarioKind,
    ) -> Result<Self, KeyError> {
        let (schedule, networks) = (only(table)?, only(table)?);
        let family = match algorithm.rule.is_ppo() {
            true => Family::Ppo(only(table)?),
            false => Family::OffPolicy(OffPolicy::read(algorithm.rule, table, &schedule)?),
        };
        let master = (algorithm.rule == Rule::GuidedPpo)
            .then(|| Master::read(table, kind, &schedule))
            .transpose()?;
        Ok(Self { algorithm, schedule, networks, family, master })
    }

    fn table(&self) -> Table {
        let family = match &self.family {
            Family::Ppo(keys) => keys.table(),
            Family::OffPolicy(method) => method.table(),
        };
        let master = self.master.iter().flat_map(|master| master.keys.table());
        [self.schedule.table(), self.networks.table(), family]
            .into_iter()
            .flatten()
            .chain(master)
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Master {
    pub keys: GuidanceKeys,
    /// Ascending indices into the scenario's candidates.
    pub candidates: Vec<usize>,
    /// Episodes over which it fades.
    horizon: f64,
}

impl Master {
    /// β of a training episode, counted from 0.
    pub fn probability(&self, episode: u64) -> f64 {
        let left = 1.0 - (episode + 1) as f64 / self.horizon.max(1.0);
        self.keys.guidance_probability * left.max(0.0)
    }

    fn read(table: &Table, kind: &ScenarioKind, schedule: &Schedule) -> Result<Self, KeyError> {
        let mut keys: GuidanceKeys = only(table)?;
        let mut candidates: Vec<usize> = match &keys.candidates {
            Some(names) => (names.iter().map(|name| pick(name, kind.candidates)))
                .collect::<Result<_, _>>()
                .map_err(|why| KeyError::new("candidates", format!("has an entry that {why}")))?,
            None => (0..kind.candidates.len()).collect(),
        };
        candidates.sort_unstable();
        candidates.dedup();
        keys.candidates = Some(candidates.iter().map(|&c| kind.candidates[c].into()).collect());
        let by_share = keys.guidance_share.map(|share| share * schedule.episodes as f64);
        Ok(Self { horizon: by_share.unwrap_or(keys.guidance_episodes as f64), keys, candidates })
    }
}

/// What `algorithm = "…"` names.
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

/// Reads those of the table's keys that belong to the set.
fn only<K: Keys>(table: &Table) -> Result<K, KeyError> {
    let entries = table.iter().filter(|(key, _)| K::NAMES.contains(&key.as_str()));
    K::read(&entries.map(|(key, value)| (key.clone(), value.clone())).collect())
}

impl Method {
    /// The method, and every key that it has with defaults filled in.
    pub(crate) fn read(
        choice: Choice,
        given: &Table,
        kind: &ScenarioKind,
        shapes: &Shapes,
    ) -> Result<(Self, Table), KeyError> {
        if let Choice::Learned(algorithm) = choice
            && let Some(reason) = algorithm.refusal(kind, shapes)
        {
            return Err(KeyError::new("algorithm", reason));
        }
        let (name, own_keys) = (choice.name(kind), choice.keys(shapes));
        let is_foreign = |key: &&String| *key != "algorithm" && !own_keys.contains(&key.as_str());
        if let Some(key) = given.keys().find(is_foreign) {
            return Err(match all_keys().contains(&key.as_str()) {
                true => KeyError::new(key, format!("has no effect on {name} here: remove it")),
                false => KeyError::unknown(key, &[&own_keys[..], &["algorithm", "name"]].concat()),
            });
        }
        let mut resolved = Table::new();
        let method = match choice {
            Choice::Fixed(index) => Self::Fixed(index),
            Choice::Learned(algorithm) => {
                let mut table = defaults(kind, algorithm);
                if given.contains_key("guidance_episodes") {
                    table.remove("guidance_share");
                    if given.contains_key("guidance_share") {
                        let reason = "and `guidance_episodes` say the same: give one of them";
                        return Err(KeyError::new("guidance_share", reason));
                    }
                }
                table.extend(given.clone());
                let learning = Learning::read(algorithm, &table, kind)?;
                resolved = learning.table();
                resolved.retain(|key, _| own_keys.contains(&key.as_str()));
                if resolved.contains_key("guidance_share") {
                    resolved.remove("guidance_episodes");
                }
                Self::Learned(Box::new(learning))
            }
        };
        resolved.insert("algorithm".to_string(), name.into());
        Ok((method, resolved))
    }
}
