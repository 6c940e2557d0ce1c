//! What a learning algorithm implements, and the built-in ones. `docs/extending.md` adds one.

mod ddpg;
mod dqn;
mod erased;
mod happo;
mod kind;
mod ppo;
mod qmix;
mod sac;

use brink_common::keys::{InertKey, KeyDoc, KeyError, Keys, Table};
use brink_common::{EnvSpec, Halt};
use brink_nn::Backend;

use crate::method::{Learning, SignalKeys, read_own};
use crate::on_policy::Passes;
use crate::{CriticLayout, Model, Update};
use ddpg::{Ddpg, Td3};
use dqn::Dqn;
pub(crate) use erased::AnyAlgorithm;
pub use kind::{AlgorithmKind, Needs, PolicyType};
use ppo::Ppo;
use qmix::{Decomposition, Qmix, Vdn};
use sac::Sac;

/// The shared keys that an algorithm that learns no values has no use for.
pub const CRITIC_KEYS: &[&str] = &[
    "critic_input",
    "critic_hidden",
    "critic_head_gain",
    "critic_learning_rate",
    "normalize_values",
];

/// The rule by which an update changes the networks. Implement it on a struct of
/// [`keys!`](brink_common::keys!), which join the keys that all algorithms share.
///
/// Everything that an update leaves for the next must be in the [`Model`], and every random draw
/// must come from [`Update::rng`]. Checkpoints, resuming and the cluster then need no more code.
pub trait Algorithm: KeySet + Send + Sync + 'static {
    /// The names of the metrics that [`Self::update`] returns.
    const METRICS: &'static [&'static str];
    /// Those of the shared keys that it never reads, and that a user may therefore not set.
    const UNUSED_KEYS: &'static [&'static str] = &[];
    /// Those of its own keys that matter only if some action is continuous.
    const CONTINUOUS_KEYS: &'static [&'static str] = &[];
    /// Those of its own keys that matter only if some action is categorical.
    const CATEGORICAL_KEYS: &'static [&'static str] = &[];

    /// Trains on an update's trajectories, and returns a value for each of [`Self::METRICS`].
    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt>;

    /// Describes the networks that it trains besides the actors.
    fn critics(&self, _env_spec: &EnvSpec, _learning: &Learning) -> Vec<CriticLayout> {
        Vec::new()
    }

    /// Returns the first values of the numbers that it learns outside any network.
    fn initial_scalars(&self, _env_spec: &EnvSpec) -> Vec<f32> {
        Vec::new()
    }

    /// Returns the natural logarithm of a stochastic policy's σ before training.
    fn initial_log_std(&self) -> f64 {
        -0.5
    }

    /// Returns the discount γ of an on-policy algorithm's values, from which their unit follows.
    fn discount(&self) -> f64 {
        0.99
    }

    /// Returns how many consecutive episodes of an update meet the same world.
    fn episodes_per_world(&self) -> usize {
        1
    }

    /// Says how an on-policy update goes through its episodes, for estimates of time and memory.
    fn passes(&self) -> Passes {
        Passes { epochs: 1, minibatches: 1 }
    }

    /// Says why its first updates would differ under a larger `episodes`. Return `None` if they
    /// would not, and a larger budget then carries stored runs on instead of starting them again.
    fn dependence_on_budget(&self) -> Option<&'static str> {
        Some("the algorithm's updates may follow the budget")
    }

    /// Lists those of its own keys that other keys leave without effect.
    fn inert_keys(&self, _learning: &Learning) -> Vec<InertKey> {
        Vec::new()
    }
}

/// One or more structs of keys. Every struct of [`keys!`](brink_common::keys!) is one.
pub trait KeySet: Sized {
    fn key_docs() -> Vec<KeyDoc>;

    /// Reads its own keys from a table that holds others too.
    fn read_keys(table: &Table) -> Result<Self, KeyError>;

    fn key_table(&self) -> Table;
}

impl<K: Keys> KeySet for K {
    fn key_docs() -> Vec<KeyDoc> {
        K::docs()
    }

    fn read_keys(table: &Table) -> Result<Self, KeyError> {
        read_own(table)
    }

    fn key_table(&self) -> Table {
        self.table()
    }
}

const CENTRALISED: Needs =
    Needs { signals: SignalKeys::CENTRALISED, policy: PolicyType::Stochastic, teacher: false };
const INDEPENDENT: Needs = Needs { signals: SignalKeys::INDEPENDENT, ..CENTRALISED };
const GUIDED: Needs = Needs { teacher: true, ..CENTRALISED };
const DETERMINISTIC: Needs = Needs { policy: PolicyType::Deterministic, ..CENTRALISED };
const DECOMPOSED: Needs = Needs { policy: PolicyType::ActionValues, ..CENTRALISED };

pub static BUILT_IN: [AlgorithmKind; 11] = [
    AlgorithmKind::new::<Ppo>("mr-mappo", GUIDED),
    AlgorithmKind::new::<Ppo>("mr-mappo-plus", GUIDED)
        .with_preset(include_str!("../../presets/mr-mappo-plus.toml")),
    AlgorithmKind::new::<Ppo>("mappo", CENTRALISED),
    AlgorithmKind::new::<Ppo>("ippo", INDEPENDENT),
    AlgorithmKind::new::<Ppo>("happo", CENTRALISED).in_turn(),
    AlgorithmKind::new::<Ddpg>("maddpg", DETERMINISTIC),
    AlgorithmKind::new::<Td3>("matd3", DETERMINISTIC),
    AlgorithmKind::new::<Sac>("masac", Needs { policy: PolicyType::Squashed, ..CENTRALISED }),
    AlgorithmKind::new::<Dqn>("iql", Needs { policy: PolicyType::ActionValues, ..INDEPENDENT }),
    AlgorithmKind::new::<Decomposition<Vdn>>("vdn", DECOMPOSED),
    AlgorithmKind::new::<Decomposition<Qmix>>("qmix", DECOMPOSED),
];
