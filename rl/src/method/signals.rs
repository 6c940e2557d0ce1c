//! What an agent earns, what its critic sees and what it observes, which can be chosen one by one.

use brink_common::keys::{KeyError, Keys, Table, any};
use brink_common::{Life, Stance, Stances, Trajectory, choices, keys};

use super::read_own;

choices! {
    pub enum Reward {
        /// Each agent maximises the mean of all agents' rewards, under the cooperative stance.
        Team = "team",
        /// Each agent maximises its own reward, under the independent stance.
        Own = "own",
    }
}

choices! {
    pub enum CriticInput {
        /// A critic sees the global state and, if it values one agent's reward, its observation.
        State = "state",
        Observation = "observation",
    }
}

keys! {
    /// Each algorithm has defaults of its own for these, in its [`crate::Needs`].
    pub struct SignalKeys {
        /// What each agent maximises: the "team"'s reward or its "own".
        reward: Reward = Reward::Team, any, added;
        /// What a critic sees: the global "state", or one agent's "observation".
        critic_input: CriticInput = CriticInput::State, any, added;
        /// Whether agents observe as in the "cooperative" stance or the "independent" one.
        observation_stance: Stance = Stance::Cooperative, any, added;
    }
}

impl SignalKeys {
    /// These are MAPPO's.
    pub const CENTRALISED: Self = Self {
        reward: Reward::Team,
        critic_input: CriticInput::State,
        observation_stance: Stance::Cooperative,
    };
    /// These are IPPO's.
    pub const INDEPENDENT: Self = Self {
        reward: Reward::Own,
        critic_input: CriticInput::Observation,
        observation_stance: Stance::Independent,
    };

    pub fn stances(&self) -> Stances {
        let reward = match self.reward {
            Reward::Team => Stance::Cooperative,
            Reward::Own => Stance::Independent,
        };
        Stances { observation: self.observation_stance, reward }
    }

    /// Returns these keys, overridden by those that the table sets.
    pub(crate) fn with(&self, table: &Table) -> Result<Self, KeyError> {
        let mut keys = self.table();
        keys.extend(table.clone());
        read_own(&keys)
    }
}

impl Reward {
    /// Returns the part of an episode over which an agent's reward of this kind is valued.
    pub fn life(self, trajectory: &Trajectory, agent: usize) -> Life {
        if self == Self::Team { trajectory.team_life() } else { trajectory.life(agent) }
    }

    /// Returns a function from an agent to what it earned in a slot.
    #[inline]
    pub fn in_slot(self, trajectory: &Trajectory, slot: usize) -> impl Fn(usize) -> f64 {
        let team_reward = (self == Self::Team).then(|| trajectory.team_reward(slot));
        move |agent| {
            team_reward
                .unwrap_or_else(|| trajectory.rewards[slot * trajectory.agents + agent].into())
        }
    }
}
