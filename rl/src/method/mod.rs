//! A method: a fixed policy, or a learning algorithm with its keys.

mod criterion;
mod effects;
mod keys;
mod kind;
mod master;
mod replay;
mod signals;

use std::sync::Arc;

use brink_common::keys::{KeyError, Keys, Table};
use brink_common::{EnvSpec, ScenarioKind};

use crate::algorithm::AnyAlgorithm;
use crate::constraints::{ConstraintKeys, Constraints};
use crate::{ActorLayout, AlgorithmKind, OutputForm, PolicyLayout, PolicyType};
pub use criterion::{Criterion, Score};
pub use keys::{ActionValueKeys, Memory, MemoryKeys};
pub use keys::{NetworkKeys, Nonlinearity, NormalizationKeys, ParameterSharing};
pub use keys::{PolicyKeys, PolicySelection, Schedule};
pub use kind::MethodKind;
pub use master::{GuidanceKeys, GuidanceSchedule, MasterRole};
pub use replay::{Exploration, ReplayKeys};
pub use signals::{CriticInput, Reward, SignalKeys};

/// The default of `batch_slots` with memory.
const RECURRENT_BATCH_SLOTS: usize = 256;

#[derive(Clone)]
pub enum Method {
    /// It is the scenario's fixed policy of this index.
    Fixed(usize),
    Learned(Box<Learning>),
}

/// An algorithm with all its keys.
#[derive(Clone)]
pub struct Learning {
    pub kind: &'static AlgorithmKind,
    pub(crate) algorithm: Arc<dyn AnyAlgorithm>,
    pub schedule: Schedule,
    pub policies: PolicyKeys,
    pub signals: SignalKeys,
    pub networks: NetworkKeys,
    pub memory: MemoryKeys,
    pub action_values: ActionValueKeys,
    pub normalization: NormalizationKeys,
    /// An algorithm that learns from replay has none.
    pub constraints: Constraints,
    /// Only an algorithm that learns from replay has these.
    pub replay: Option<ReplayKeys>,
    /// Only an algorithm that needs a teacher has this.
    pub guidance: Option<GuidanceSchedule>,
}

impl Learning {
    /// Returns the first of the training episodes that meet the same world as this one.
    pub fn world_of(&self, episode: u64) -> u64 {
        let per_world = self.algorithm.episodes_per_world() as u64;
        episode - episode % self.schedule.episodes_per_update % per_world
    }

    /// Returns whether a training episode's world is played again without exploration, to measure
    /// how far the policy is from its limits. No world is measured twice.
    pub fn measures_constraints_in(&self, episode: u64) -> bool {
        const MIN_INTERVAL: usize = 4;
        let interval = self.algorithm.episodes_per_world().max(MIN_INTERVAL);
        !self.constraints.list.is_empty() && episode.is_multiple_of(interval as u64)
    }

    /// Returns how a training episode explores, if the algorithm learns from replay.
    pub fn exploration(&self, episode: u64) -> Option<Exploration> {
        let policy = self.kind.needs.policy;
        let samples = policy != PolicyType::ActionValues;
        let exploration = self.replay.as_ref()?.exploration(&self.schedule, episode, samples);
        let is_warm_up = exploration.noise.is_none();
        let samples_own_policy = policy == PolicyType::Squashed && !is_warm_up;
        Some(if samples_own_policy { Exploration::BY_THE_POLICY } else { exploration })
    }

    /// Returns the discount γ of the values that it learns.
    pub fn discount(&self) -> f64 {
        self.replay.as_ref().map_or_else(|| self.algorithm.discount(), |keys| keys.gamma)
    }

    pub fn cloning_weight(&self) -> f64 {
        self.guidance.as_ref().map_or(0.0, |guidance| guidance.keys.cloning_weight)
    }

    /// Returns how many numbers of each slot's state a trajectory keeps: none unless a critic
    /// sees them.
    pub fn state_width(&self, env_spec: &EnvSpec) -> usize {
        if self.signals.critic_input == CriticInput::State { env_spec.state } else { 0 }
    }

    pub fn policy_layout(&self, env_spec: &EnvSpec) -> PolicyLayout {
        let keys = &self.networks;
        let actors = env_spec.groups.iter().map(|group| {
            let networks = if keys.actor == ParameterSharing::Shared { 1 } else { group.agents };
            let mut actor =
                ActorLayout::new(group, networks, &keys.actor_hidden, keys.activation.into());
            actor.is_normalized = self.normalization.normalize_observations;
            if keys.agent_id && networks < group.agents {
                actor = actor.with_identities(group.agents);
            }
            actor.architecture.is_recurrent = self.memory.is_recurrent();
            match self.kind.needs.policy {
                PolicyType::Stochastic => actor,
                PolicyType::Squashed => actor.with_form(OutputForm::Squashed),
                _ if self.action_values.dueling => actor.with_form(OutputForm::Dueling),
                _ => actor.without_log_std(),
            }
        });
        PolicyLayout { actors: actors.collect(), stance: self.signals.observation_stance }
    }

    fn read(
        kind: &'static AlgorithmKind,
        table: &Table,
        scenario_kind: &ScenarioKind,
    ) -> Result<Self, KeyError> {
        let schedule = read_own(table)?;
        let networks = read_own(table)?;
        let mut policies: PolicyKeys = read_own(table)?;
        // Empty text unsets a file, so that a sweep can compare fine-tuning with a fresh start.
        policies.init_from.take_if(|name| name.is_empty());
        if let Some(text) = &mut policies.select_by {
            *text = Criterion::parse(text, scenario_kind)?.to_string();
        }
        let replay = kind.needs.replay().then(|| ReplayKeys::read_for(table, &schedule));
        let guidance =
            kind.needs.teacher.then(|| GuidanceSchedule::read(table, scenario_kind, &schedule));
        Ok(Self {
            kind,
            replay: replay.transpose()?,
            algorithm: (kind.read)(table)?,
            guidance: guidance.transpose()?,
            signals: kind.needs.signals.with(table)?,
            memory: read_own(table)?,
            action_values: read_own(table)?,
            normalization: read_own(table)?,
            constraints: match kind.needs.replay() {
                true => Constraints::default(),
                false => Constraints::read(table, scenario_kind)?,
            },
            schedule,
            policies,
            networks,
        })
    }

    fn table(&self) -> Table {
        let shared = [
            self.schedule.table(),
            self.policies.table(),
            self.signals.table(),
            self.networks.table(),
            self.memory.table(),
            self.action_values.table(),
            self.normalization.table(),
            self.constraints.keys.table(),
        ];
        let replay = self.replay.iter().map(Keys::table);
        let guidance = self.guidance.iter().map(|guidance| guidance.keys.table());
        shared
            .into_iter()
            .chain(replay)
            .chain(guidance)
            .chain([self.algorithm.table()])
            .flatten()
            .collect()
    }
}

/// Reads those of the table's keys that belong to the set.
pub(crate) fn read_own<K: Keys>(table: &Table) -> Result<K, KeyError> {
    let entries = table.iter().filter(|(key, _)| K::NAMES.contains(&key.as_str()));
    K::read(&entries.map(|(key, value)| (key.clone(), value.clone())).collect())
}

impl Method {
    /// Reads the keys that a user has `given`, over the values that a `preset` gives.
    pub(crate) fn read(
        kind: MethodKind,
        given: &Table,
        preset: Table,
        scenario_kind: &ScenarioKind,
        env_spec: &EnvSpec,
    ) -> Result<Self, KeyError> {
        if let MethodKind::Learned(algorithm) = kind
            && let Some(reason) = algorithm.refusal(scenario_kind, env_spec)
        {
            return Err(KeyError::new("algorithm", reason));
        }
        let own_keys = kind.keys(env_spec);
        let is_foreign = |key: &&String| *key != "algorithm" && !own_keys.contains(&key.as_str());
        if let Some(key) = given.keys().find(is_foreign) {
            let mut built_in = crate::algorithm::BUILT_IN.iter().flat_map(|it| it.declared_keys());
            let name = kind.name(scenario_kind);
            return Err(match built_in.any(|other| other.name == key) {
                true if ConstraintKeys::NAMES.contains(&key.as_str()) => {
                    let reason =
                        format!("has no effect on {name}: only the PPO methods hold limits");
                    KeyError::new(key, reason)
                }
                true => KeyError::new(key, format!("has no effect on {name} here: remove it")),
                false => KeyError::unknown(key, &[&own_keys[..], &["algorithm", "name"]].concat()),
            });
        }
        let algorithm = match kind {
            MethodKind::Fixed(index) => return Ok(Self::Fixed(index)),
            MethodKind::Learned(algorithm) => algorithm,
        };
        let mut table = algorithm.own_defaults();
        table.extend(preset.into_iter().filter(|(key, _)| algorithm.reads(key)));
        if given.contains_key("guidance_episodes") {
            table.remove("guidance_share");
            if given.contains_key("guidance_share") {
                let reason = "and `guidance_episodes` say the same: give one of them";
                return Err(KeyError::new("guidance_share", reason));
            }
        }
        table.extend(given.clone());
        // At a constant learning rate the policy keeps circling its limits, and may end beyond one.
        let has_limits =
            Constraints::read(&table, scenario_kind).is_ok_and(|it| !it.list.is_empty());
        if has_limits {
            table.entry("final_learning_rate_share".to_string()).or_insert(0.into());
        }
        // A window's slots are much alike, so a batch needs more of them to be as varied.
        if read_own(&table).is_ok_and(|keys: MemoryKeys| keys.is_recurrent()) {
            table.entry("batch_slots".to_string()).or_insert(RECURRENT_BATCH_SLOTS.into());
        }
        let learning = Learning::read(algorithm, &table, scenario_kind)?;
        let has_one_actor =
            learning.networks.actor == ParameterSharing::Shared && env_spec.groups.len() == 1;
        if algorithm.updates_in_turn && has_one_actor && env_spec.agents() > 1 {
            let reason = format!(
                "cannot be \"shared\" for {}, which updates one actor after another: set it to \
                 \"per-agent\", or use mappo",
                algorithm.name
            );
            return Err(KeyError::new("actor", reason).related_to(&["algorithm"]));
        }
        Ok(Self::Learned(Box::new(learning)))
    }

    /// Returns every key that has an effect on it, with defaults filled in.
    pub(crate) fn resolved_keys(&self, scenario_kind: &ScenarioKind, env_spec: &EnvSpec) -> Table {
        let learning = match self {
            Self::Learned(learning) => learning,
            Self::Fixed(index) => {
                let name = scenario_kind.fixed_policies[*index];
                return [("algorithm".to_string(), name.into())].into();
            }
        };
        let own_keys = learning.kind.keys(env_spec);
        let mut keys = learning.table();
        keys.retain(|key, _| own_keys.contains(&key.as_str()));
        if keys.contains_key("guidance_share") {
            keys.remove("guidance_episodes");
        }
        keys.insert("algorithm".to_string(), learning.kind.name.into());
        keys
    }
}
