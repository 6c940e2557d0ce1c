//! Action heads, and the sizes of a scenario whose agents are all alike.

use serde::{Deserialize, Serialize};

/// The short form of an [`crate::EnvSpec`] with one group of agents and no action masks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shapes {
    /// The most agents that an episode has.
    pub agents: usize,
    /// The most slots that an episode lasts.
    pub slots: usize,
    /// The size of one agent's observation.
    pub observation: usize,
    /// The size of the central critic's state.
    pub state: usize,
    pub heads: Vec<Head>,
}

impl Shapes {
    /// The size of one agent's action, which is its heads' parts in order.
    pub fn action(&self) -> usize {
        self.heads.iter().map(|head| head.distribution.action_width()).sum()
    }
}

/// One part of an agent's action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub distribution: Distribution,
    /// Where this condition fails the environment ignores the head's part, so it is left out
    /// of log-probabilities and losses.
    pub used_when: Option<Condition>,
}

impl Head {
    pub fn is_continuous(&self) -> bool {
        matches!(self.distribution, Distribution::Gaussian { .. })
    }

    pub fn is_used(&self, action: &[f32]) -> bool {
        self.used_when.is_none_or(|when| (action[when.column] == 0.0) == when.is_zero)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distribution {
    /// A continuous action of `size` numbers, which the environment clamps to [-1, 1].
    Gaussian { size: usize },
    /// A discrete action, stored as one number: an index below `choices`.
    Categorical { choices: usize },
}

impl Distribution {
    pub fn action_width(self) -> usize {
        match self {
            Self::Gaussian { size } => size,
            Self::Categorical { .. } => 1,
        }
    }

    /// The number of flags that the head has in an action mask.
    pub fn mask_width(self) -> usize {
        match self {
            Self::Gaussian { .. } => 0,
            Self::Categorical { choices } => choices,
        }
    }

    /// The number of network outputs that describe the distribution: means or logits.
    pub fn output_width(self) -> usize {
        match self {
            Self::Gaussian { size } => size,
            Self::Categorical { choices } => choices,
        }
    }
}

/// Whether an earlier categorical part of the same action is choice 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub column: usize,
    pub is_zero: bool,
}
