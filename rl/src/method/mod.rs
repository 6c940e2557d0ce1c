//! A method: a fixed policy, or a learning algorithm with its keys.

mod algorithm;
mod choice;
mod criterion;
mod effects;
mod keys;
mod off_policy;

use brink_common::keys::{KeyError, Keys, Table};
use brink_common::{ScenarioKind, Shapes};

pub use algorithm::{ALGORITHMS, Algorithm, Rule};
pub use choice::{Choice, all_keys};
pub use criterion::Criterion;
pub use keys::{GuidanceKeys, MasterRole, NetworkKeys, Nonlinearity, PolicyKeys, PpoKeys};
pub use keys::{Schedule, Selected, Sharing};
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
    pub policies: PolicyKeys,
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
        let schedule = only(table)?;
        let networks = only(table)?;
        let mut policies: PolicyKeys = only(table)?;
        // Empty text unsets a file, so that a sweep can compare fine-tuning with a fresh start.
        policies.init_from.take_if(|name| name.is_empty());
        if let Some(text) = &mut policies.select_by {
            *text = Criterion::parse(text, kind)?.to_string();
        }
        let family = match algorithm.rule.is_ppo() {
            true => Family::Ppo(only(table)?),
            false => Family::OffPolicy(OffPolicy::read(algorithm.rule, table, &schedule)?),
        };
        let master = (algorithm.rule == Rule::GuidedPpo)
            .then(|| Master::read(table, kind, &schedule))
            .transpose()?;
        Ok(Self { algorithm, schedule, policies, networks, family, master })
    }

    fn table(&self) -> Table {
        let family = match &self.family {
            Family::Ppo(keys) => keys.table(),
            Family::OffPolicy(method) => method.table(),
        };
        let master = self.master.iter().flat_map(|master| master.keys.table());
        [self.schedule.table(), self.policies.table(), self.networks.table(), family]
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
        let candidates = (kind.candidates_named(keys.candidates.as_deref()))
            .map_err(|why| KeyError::new("candidates", format!("has an entry that {why}")))?;
        keys.candidates = Some(candidates.iter().map(|&c| kind.candidates[c].into()).collect());
        let by_share = keys.guidance_share.map(|share| share * schedule.episodes as f64);
        Ok(Self { horizon: by_share.unwrap_or(keys.guidance_episodes as f64), keys, candidates })
    }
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
        defaults: Table,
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
                let mut table = defaults;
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
