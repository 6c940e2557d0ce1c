//! The learning algorithms by name, and the keys that each one heeds.

use brink_sim::keys::Keys;
use brink_sim::{Distribution, ScenarioKind, Shapes, Stance};

use super::keys::{GuidanceKeys, NetworkKeys, PpoKeys, Schedule};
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

pub const ALGORITHMS: &[Algorithm] = &[
    Algorithm { name: "mr-mappo", stance: Stance::Cooperative, rule: Rule::GuidedPpo },
    Algorithm { name: "mappo", stance: Stance::Cooperative, rule: Rule::Ppo },
    Algorithm { name: "ippo", stance: Stance::Independent, rule: Rule::Ppo },
    Algorithm { name: "maddpg", stance: Stance::Cooperative, rule: Rule::Ddpg },
    Algorithm { name: "matd3", stance: Stance::Cooperative, rule: Rule::Td3 },
    Algorithm { name: "iql", stance: Stance::Independent, rule: Rule::Dqn },
];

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
            Rule::GuidedPpo if kind.candidates.is_empty() => {
                Some(format!("needs a master, and the {name} scenario has none"))
            }
            Rule::Dqn if has_continuous => Some(format!(
                "needs discrete actions, and the {name} scenario's are continuous: use maddpg or matd3"
            )),
            _ => None,
        }
    }

    /// The keys that have an effect on it, in a scenario with these shapes.
    pub fn keys(&self, shapes: &Shapes) -> Vec<&'static str> {
        let (has_continuous, has_categorical) = sorts_of_heads(shapes);
        let mut keys = self.declared_keys();
        keys.retain(|key| {
            (has_continuous || !CONTINUOUS_KEYS.contains(key))
                && (has_categorical || !CATEGORICAL_KEYS.contains(key))
                && (self.rule != Rule::Dqn || !key.starts_with("critic_"))
        });
        keys
    }

    pub(super) fn declared_keys(&self) -> Vec<&'static str> {
        let own: &[&[&str]] = match self.rule {
            Rule::Ppo => &[PpoKeys::NAMES],
            Rule::GuidedPpo => &[PpoKeys::NAMES, GuidanceKeys::NAMES],
            Rule::Ddpg => &[ReplayKeys::NAMES, DdpgKeys::NAMES],
            Rule::Td3 => &[ReplayKeys::NAMES, DdpgKeys::NAMES, Td3Keys::NAMES],
            Rule::Dqn => &[ReplayKeys::NAMES, DqnKeys::NAMES],
        };
        [Schedule::NAMES, NetworkKeys::NAMES, &own.concat()].concat()
    }
}
