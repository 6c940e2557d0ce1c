//! The keys that all learned methods have. The defaults are the NOMA paper's; a scenario may have its own.

use std::ops::Range;

use brink_common::keys::{any, each, within};
use brink_common::{choices, keys};
use brink_nn::{Activation, Adam};

keys! {
    /// Which episodes each update trains on, and which weights play them.
    pub struct Schedule {
        /// Training episodes in all.
        episodes: u64 = 3000, within(1, 1_000_000_000);
        /// Episodes that each update trains on.
        episodes_per_update: u64 = 1, within(1, 100_000);
        /// Updates by which the playing weights trail; from 1, actors play during an update.
        policy_lag: u64 = 0, within(0, 64);
    }
}

impl Schedule {
    pub fn updates(&self) -> u64 {
        self.episodes.div_ceil(self.episodes_per_update)
    }

    /// Counts the episodes that the first `updates` updates train on. The last takes what is left.
    pub fn episodes_after(&self, updates: u64) -> u64 {
        self.episodes.min(updates * self.episodes_per_update)
    }

    pub fn episodes_of(&self, update: u64) -> Range<u64> {
        self.episodes_after(update)..self.episodes_after(update + 1)
    }

    /// Returns whether, after `updates` updates, only the last is left and it has fewer episodes
    /// than the others.
    pub fn is_before_short_update(&self, updates: u64) -> bool {
        (1..self.episodes_per_update).contains(&(self.episodes - self.episodes_after(updates)))
    }

    /// Returns the version of the weights that play an update's episodes. Version `k` is the
    /// result of `k` updates.
    pub fn version_for(&self, update: u64) -> u64 {
        update.saturating_sub(self.policy_lag)
    }
}

choices! {
    pub enum ParameterSharing {
        Shared = "shared",
        PerAgent = "per-agent",
    }
}

choices! {
    pub enum Nonlinearity {
        Tanh = "tanh",
        Relu = "relu",
    }
}

impl From<Nonlinearity> for Activation {
    fn from(choice: Nonlinearity) -> Self {
        match choice {
            Nonlinearity::Tanh => Self::Tanh,
            Nonlinearity::Relu => Self::Relu,
        }
    }
}

keys! {
    /// The networks and their optimiser. A value-based method's "actor" is its Q-network.
    pub struct NetworkKeys {
        /// "shared": one actor for all agents; "per-agent": one each. IPPO's critics follow it.
        actor: ParameterSharing = ParameterSharing::Shared, any;
        /// Whether a shared network is also given the agent's index, to tell its agents apart.
        agent_id: bool = false, any, added;
        /// Widths of the actor's hidden layers.
        actor_hidden: Vec<usize> = vec![128, 128], each(16, within(1, 4096));
        /// Widths of the critic's hidden layers.
        critic_hidden: Vec<usize> = vec![128, 128], each(16, within(1, 4096));
        /// Of the hidden layers: "tanh" or "relu".
        activation: Nonlinearity = Nonlinearity::Tanh, any;
        /// Gain of the actor's last layer at the start.
        actor_head_gain: f64 = 0.01, within(0.0, 100.0);
        /// Gain of the critic's last layer at the start.
        critic_head_gain: f64 = 1.0, within(0.0, 100.0);
        /// Adam's step size for the actor.
        actor_learning_rate: f64 = 3e-4, within(0.0, 1e38);
        /// Adam's step size for the critic.
        critic_learning_rate: f64 = 1e-3, within(0.0, 1e38);
        /// Decay of Adam's first moment.
        adam_beta1: f64 = 0.9, within(0.0, 0.999_999);
        /// Decay of Adam's second moment.
        adam_beta2: f64 = 0.999, within(0.0, 0.999_999);
        /// Adam's ε.
        adam_epsilon: f64 = 1e-5, within(1e-12, 1.0);
        /// Each network's gradient is scaled down to at most this length.
        max_gradient_norm: f64 = 0.5, within(1e-9, 1e30);
    }
}

impl NetworkKeys {
    pub fn adam(&self, learning_rate: f64) -> Adam {
        Adam {
            learning_rate,
            betas: [self.adam_beta1, self.adam_beta2],
            epsilon: self.adam_epsilon,
            max_gradient_norm: self.max_gradient_norm,
        }
    }
}

choices! {
    pub enum Memory {
        None = "none",
        Gru = "gru",
    }
}

keys! {
    /// What the networks remember of an episode's earlier slots.
    pub struct MemoryKeys {
        /// "gru" makes the last hidden layer a GRU, in the actor and in PPO's critic.
        memory: Memory = Memory::None, any, added;
        /// With memory, the slots of an episode that a gradient flows back through.
        sequence_length: usize = 32, within(2, 100_000), added;
    }
}

impl MemoryKeys {
    pub fn is_recurrent(&self) -> bool {
        self.memory == Memory::Gru
    }

    /// Returns the length of the windows that episodes are cut into for training.
    pub fn window_slots(&self) -> usize {
        if self.is_recurrent() { self.sequence_length } else { 1 }
    }
}

keys! {
    /// The head of a network whose outputs are the values of actions.
    pub struct ActionValueKeys {
        /// Whether Q is learned as the state's value plus each action's advantage.
        dueling: bool = false, any, added;
    }
}

keys! {
    /// Which quantities are standardised by running statistics.
    pub struct NormalizationKeys {
        /// Whether observations and states are standardised by their running mean and σ.
        normalize_observations: bool = false, any, added;
        /// Whether values are learned in units of the returns' running mean and σ.
        normalize_values: bool = false, any, added;
    }
}

choices! {
    pub enum PolicySelection {
        Last = "last",
        Best = "best",
    }
}

keys! {
    /// The policy that a run starts from, and the one that it ends with.
    pub struct PolicyKeys {
        /// A trained policy's file, whose weights the actor starts from.
        init_from: Option<String> = None, any, added;
        /// The policy to evaluate and export: the "last", or the "best" in the periodic evaluation.
        select: PolicySelection = PolicySelection::Last, any, added;
        /// What makes a policy the best, such as "lowest delay_s" or "highest reward".
        select_by: Option<String> = None, any, added;
    }
}
