//! The learning algorithms by name, and the keys that each one heeds.

use brink_common::keys::{KeyDoc, Keys};
use brink_common::{Distribution, ScenarioKind, Shapes, Stance};

use super::keys::{GuidanceKeys, NetworkKeys, PolicyKeys, PpoKeys, Schedule};
use super::off_policy::{DdpgKeys, DqnKeys, ReplayKeys, Td3Keys};

#[derive(Debug, PartialEq, Eq)]
pub struct Algorithm {
    pub name: &'static str,
    /// Cooperative agents have one central critic; independent ones judge by their own view.
    pub stance: Stance,
    pub rule: Rule,
}

/// How an update changes the networks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Ppo,
    /// PPO that also clones a master.
    GuidedPpo,
    Ddpg,
    /// DDPG with twin critics, target smoothing and a delayed actor.
    Td3,
    Dqn,
}

impl Rule {
    pub fn is_ppo(self) -> bool {
        matches!(self, Self::Ppo | Self::GuidedPpo)
    }
}

pub const ALGORITHMS: &[Algorithm] = &[
    plain("mr-mappo", Stance::Cooperative, Rule::GuidedPpo),
    plain("mr-mappo-plus", Stance::Cooperative, Rule::GuidedPpo),
    plain("mappo", Stance::Cooperative, Rule::Ppo),
    plain("ippo", Stance::Independent, Rule::Ppo),
    plain("maddpg", Stance::Cooperative, Rule::Ddpg),
    plain("matd3", Stance::Cooperative, Rule::Td3),
    plain("iql", Stance::Independent, Rule::Dqn),
];

const fn plain(name: &'static str, stance: Stance, rule: Rule) -> Algorithm {
    Algorithm { name, stance, rule }
}

const CONTINUOUS_KEYS: &[&str] =
    &["initial_log_std", "action_noise", "target_noise", "target_noise_clip"];
const CATEGORICAL_KEYS: &[&str] = &["epsilon", "temperature"];

/// Whether some head is continuous, and whether some head is categorical.
fn sorts_of_heads(shapes: &Shapes) -> (bool, bool) {
    let is_continuous =
        shapes.heads.iter().map(|head| matches!(head.distribution, Distribution::Gaussian { .. }));
    (is_continuous.clone().any(|is| is), is_continuous.into_iter().any(|is| !is))
}

impl Algorithm {
    /// Why it cannot learn this scenario, reading on from the key `algorithm`.
    pub fn refusal(&self, kind: &ScenarioKind, shapes: &Shapes) -> Option<String> {
        let (name, (has_continuous, _)) = (kind.name, sorts_of_heads(shapes));
        match self.rule {
            Rule::GuidedPpo if kind.candidates.is_empty() => Some(format!(
                "needs a master, and the {name} scenario has none: it needs a `refine`"
            )),
            Rule::Dqn if has_continuous => Some(format!(
                "needs discrete actions, and the {name} scenario's are continuous: use maddpg or matd3"
            )),
            _ => None,
        }
    }

    /// The keys that have an effect on it, in a scenario with these shapes.
    pub fn keys(&self, shapes: &Shapes) -> Vec<&'static str> {
        let (has_continuous, has_categorical) = sorts_of_heads(shapes);
        let mut keys: Vec<_> = self.declared_keys().iter().map(|key| key.name).collect();
        keys.retain(|key| {
            (has_continuous || !CONTINUOUS_KEYS.contains(key))
                && (has_categorical || !CATEGORICAL_KEYS.contains(key))
                && (self.rule != Rule::Dqn || !key.starts_with("critic_"))
        });
        keys
    }

    pub fn declared_keys(&self) -> Vec<KeyDoc> {
        let own: &[fn() -> Vec<KeyDoc>] = match self.rule {
            Rule::Ppo => &[PpoKeys::docs],
            Rule::GuidedPpo => &[PpoKeys::docs, GuidanceKeys::docs],
            Rule::Ddpg => &[ReplayKeys::docs, DdpgKeys::docs],
            Rule::Td3 => &[ReplayKeys::docs, DdpgKeys::docs, Td3Keys::docs],
            Rule::Dqn => &[ReplayKeys::docs, DqnKeys::docs],
        };
        let shared = [Schedule::docs, PolicyKeys::docs, NetworkKeys::docs];
        shared.iter().chain(own).flat_map(|docs| docs()).collect()
    }
}
