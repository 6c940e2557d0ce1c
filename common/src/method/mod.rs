//! A method: a fixed policy, or a learning algorithm with its keys.

mod keys;

use brink_sim::keys::{KeyDoc, KeyError, Keys, Setting, Table, pick};
use brink_sim::{Distribution, ScenarioKind, Shapes, Stance};

pub use keys::{GuidanceKeys, Nonlinearity, PpoKeys, Schedule, Sharing};

/// A named set of choices of the one PPO.
#[derive(Debug, PartialEq, Eq)]
pub struct Algorithm {
    pub name: &'static str,
    /// Cooperative agents have one central critic; independent ones judge by their own view.
    pub stance: Stance,
    pub has_master: bool,
}

pub const ALGORITHMS: &[Algorithm] = &[
    Algorithm { name: "mr-mappo", stance: Stance::Cooperative, has_master: true },
    Algorithm { name: "mappo", stance: Stance::Cooperative, has_master: false },
    Algorithm { name: "ippo", stance: Stance::Independent, has_master: false },
];

/// Only Gaussian heads have a σ.
const LOG_STD_KEY: &str = "initial_log_std";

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
    pub ppo: PpoKeys,
    pub master: Option<Master>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Master {
    pub keys: GuidanceKeys,
    /// Ascending indices into the scenario's candidates.
    pub candidates: Vec<usize>,
}

impl Master {
    /// β of a training episode, counted from 0.
    pub fn probability(&self, episode: u64) -> f64 {
        let left = 1.0 - (episode + 1) as f64 / self.keys.guidance_episodes.max(1) as f64;
        self.keys.guidance_probability * left.max(0.0)
    }

    fn read(table: &Table, kind: &ScenarioKind) -> Result<Self, KeyError> {
        let mut keys = GuidanceKeys::read(table)?;
        let mut candidates: Vec<usize> = match &keys.candidates {
            Some(names) => (names.iter().map(|name| pick(name, kind.candidates)))
                .collect::<Result<_, _>>()
                .map_err(|why| KeyError::new("candidates", format!("has an entry that {why}")))?,
            None => (0..kind.candidates.len()).collect(),
        };
        candidates.sort_unstable();
        candidates.dedup();
        keys.candidates = Some(candidates.iter().map(|&c| kind.candidates[c].into()).collect());
        Ok(Self { keys, candidates })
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
            Some(algorithm) if algorithm.has_master && kind.candidates.is_empty() => {
                Err(blame(format!("needs a master, and the {} scenario has none", kind.name)))
            }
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

    /// The keys that have an effect on it, in a scenario with these shapes.
    pub fn keys(self, shapes: &Shapes) -> Vec<&'static str> {
        let Self::Learned(algorithm) = self else { return Vec::new() };
        let mut distributions = shapes.heads.iter().map(|head| head.distribution);
        let has_gaussian = distributions.any(|d| matches!(d, Distribution::Gaussian { .. }));
        let master = if algorithm.has_master { GuidanceKeys::NAMES } else { &[] };
        let mut keys = [Schedule::NAMES, PpoKeys::NAMES, master].concat();
        keys.retain(|&key| has_gaussian || key != LOG_STD_KEY);
        keys
    }
}

/// The keys of all learned methods, with the defaults that they have in this kind of scenario.
pub fn key_docs(kind: &ScenarioKind) -> Vec<KeyDoc> {
    let mut docs = [Schedule::docs(), PpoKeys::docs(), GuidanceKeys::docs()].concat();
    let mut defaults = (kind.method_defaults)();
    defaults.insert("candidates".to_string(), kind.candidates.into());
    for doc in &mut docs {
        doc.default = defaults.remove(doc.name).unwrap_or(doc.default.take());
    }
    docs
}

pub fn all_keys() -> Vec<&'static str> {
    [Schedule::NAMES, PpoKeys::NAMES, GuidanceKeys::NAMES].concat()
}

fn only(table: &Table, names: &[&str]) -> Table {
    let entries = table.iter().filter(|(key, _)| names.contains(&key.as_str()));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

impl Method {
    /// The method, and every key that it has with defaults filled in.
    pub(crate) fn read(
        choice: Choice,
        given: &Table,
        kind: &ScenarioKind,
        shapes: &Shapes,
    ) -> Result<(Self, Table), KeyError> {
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
                let mut table = (kind.method_defaults)();
                table.extend(given.clone());
                let schedule = Schedule::read(&only(&table, Schedule::NAMES))?;
                let ppo = PpoKeys::read(&only(&table, PpoKeys::NAMES))?;
                let master = (algorithm.has_master)
                    .then(|| Master::read(&only(&table, GuidanceKeys::NAMES), kind))
                    .transpose()?;
                resolved.extend(schedule.table().into_iter().chain(ppo.table()));
                resolved.extend(master.iter().flat_map(|master| master.keys.table()));
                resolved.retain(|key, _| own_keys.contains(&key.as_str()));
                Self::Learned(Box::new(Learning { algorithm, schedule, ppo, master }))
            }
        };
        resolved.insert("algorithm".to_string(), name.into());
        Ok((method, resolved))
    }
}
