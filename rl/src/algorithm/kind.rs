//! An algorithm under a name, with what it needs of rollouts and the keys that it heeds.

use std::sync::Arc;

use brink_common::keys::{KeyDoc, KeyError, Keys, Table};
use brink_common::{EnvSpec, Head, ScenarioKind};

use super::{Algorithm, AnyAlgorithm};
use crate::constraints::ConstraintKeys;
use crate::method::{
    ActionValueKeys, GuidanceKeys, MemoryKeys, NetworkKeys, NormalizationKeys, PolicyKeys,
};
use crate::method::{ReplayKeys, Schedule, SignalKeys};

/// What the actors' outputs are, which decides how training episodes are played and kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyType {
    /// They describe a distribution. Actions are sampled from it, and an update gets its own
    /// episodes with their log-probabilities.
    Stochastic,
    /// They are the action, to which exploration adds noise. An update gets the replay buffer.
    Deterministic,
    /// They are the values of discrete actions, played ε-greedily. An update gets the replay buffer.
    ActionValues,
    /// They describe a distribution whose Gaussians tanh squashes, and each has a σ of the network's
    /// choosing. Actions are sampled from it, and an update gets the replay buffer.
    Squashed,
}

/// What an algorithm needs of the episodes that are played for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Needs {
    /// The defaults of its reward, its critics' input and its observation.
    pub signals: SignalKeys,
    pub policy: PolicyType,
    /// Whether the scenario's master is asked for actions to clone.
    pub teacher: bool,
}

impl Needs {
    pub fn replay(&self) -> bool {
        self.policy != PolicyType::Stochastic
    }

    /// Returns whether its networks may be recurrent.
    pub fn allows_memory(&self) -> bool {
        matches!(self.policy, PolicyType::Stochastic | PolicyType::ActionValues)
    }
}

type ReadAlgorithm = fn(&Table) -> Result<Arc<dyn AnyAlgorithm>, KeyError>;

/// What the key `algorithm` names.
#[derive(Debug)]
pub struct AlgorithmKind {
    pub name: &'static str,
    pub needs: Needs,
    /// TOML text with the values that it gives to keys, in place of their declared defaults. A
    /// table under a scenario's name holds those for that scenario alone.
    pub preset: &'static str,
    pub metrics: &'static [&'static str],
    /// Whether its actors are updated one after another, so that each agent has its own by default.
    pub updates_in_turn: bool,
    pub(crate) read: ReadAlgorithm,
    own_keys: fn() -> Vec<KeyDoc>,
    unused_keys: &'static [&'static str],
    continuous_keys: &'static [&'static str],
    categorical_keys: &'static [&'static str],
}

impl AlgorithmKind {
    pub const fn new<A: Algorithm>(name: &'static str, needs: Needs) -> Self {
        Self {
            name,
            needs,
            preset: "",
            metrics: A::METRICS,
            updates_in_turn: false,
            read: |table| Ok(Arc::new(A::read_keys(table)?)),
            own_keys: A::key_docs,
            unused_keys: A::UNUSED_KEYS,
            continuous_keys: A::CONTINUOUS_KEYS,
            categorical_keys: A::CATEGORICAL_KEYS,
        }
    }

    #[must_use]
    pub const fn with_preset(self, preset: &'static str) -> Self {
        Self { preset, ..self }
    }

    pub(super) const fn in_turn(self) -> Self {
        Self { updates_in_turn: true, ..self }
    }

    /// Returns the defaults of shared keys that follow from what it is, whatever the scenario.
    pub(crate) fn own_defaults(&self) -> Table {
        let mut defaults = self.needs.signals.table();
        defaults.extend(self.updates_in_turn.then(|| ("actor".to_string(), "per-agent".into())));
        defaults
    }

    /// Returns whether it may read a shared key. A preset's value for any other is ignored.
    pub(crate) fn reads(&self, key: &str) -> bool {
        !self.unused_keys.contains(&key)
    }

    /// Says why it cannot learn this scenario, reading on from the key `algorithm`.
    pub fn refusal(&self, kind: &ScenarioKind, env_spec: &EnvSpec) -> Option<String> {
        let name = kind.name;
        if self.needs.teacher && kind.candidates.is_empty() {
            return Some(format!(
                "needs a master, and the {name} scenario has none: it needs a `refine`"
            ));
        }
        let needs_discrete = self.needs.policy == PolicyType::ActionValues;
        (needs_discrete && env_spec.heads().any(Head::is_continuous)).then(|| {
            let has_grid = (kind.keys)().iter().any(|key| key.name == "action_levels");
            let grid = if has_grid { "set `scenario.action_levels` to 2 or more, or " } else { "" };
            format!(
                "needs discrete actions, and the {name} scenario's are continuous: {grid}use \
                 masac, maddpg or matd3"
            )
        })
    }

    /// Lists the keys that have an effect on it in this environment.
    pub fn keys(&self, env_spec: &EnvSpec) -> Vec<&'static str> {
        let mut unheeded = self.unused_keys.to_vec();
        if !env_spec.heads().any(Head::is_continuous) {
            unheeded.extend(self.continuous_keys);
            unheeded.extend(self.needs.replay().then_some("action_noise"));
        }
        if env_spec.heads().all(Head::is_continuous) {
            unheeded.extend(self.categorical_keys);
            unheeded.extend(self.needs.replay().then_some("epsilon"));
        }
        let names = self.declared_keys().into_iter().map(|key| key.name);
        names.filter(|name| !unheeded.contains(name)).collect()
    }

    /// Lists the shared keys that its needs bring, and its own.
    pub fn declared_keys(&self) -> Vec<KeyDoc> {
        let mut keys =
            [Schedule::docs(), PolicyKeys::docs(), SignalKeys::docs(), NetworkKeys::docs()]
                .concat();
        let mut defaults = self.own_defaults();
        for key in &mut keys {
            key.default = defaults.remove(key.name).unwrap_or(key.default.take());
        }
        if self.needs.allows_memory() {
            keys.extend(MemoryKeys::docs());
        }
        if self.needs.policy == PolicyType::ActionValues {
            keys.extend(ActionValueKeys::docs());
        }
        keys.extend(NormalizationKeys::docs());
        if self.needs.replay() {
            keys.extend(ReplayKeys::docs());
        } else {
            keys.extend(ConstraintKeys::docs());
        }
        keys.extend((self.own_keys)());
        if self.needs.teacher {
            keys.extend(GuidanceKeys::docs());
        }
        keys
    }
}
