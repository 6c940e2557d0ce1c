//! All that a learner knows of an environment, as plain data.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::environment::Environment;
use crate::random::Rng;
use crate::shapes::{Distribution, Head, Shapes};

/// The agents of an environment, and the sizes of what they exchange with it.
///
/// Agents are numbered through the groups in order. In the buffers of an environment and in a
/// trajectory, every agent's row is as wide as the widest group's: its own numbers come first, and
/// the rest is padding that nothing reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvSpec {
    pub groups: Vec<AgentGroup>,
    /// The size of the global state, which a central critic sees.
    pub state: usize,
    /// The most slots that an episode lasts.
    pub slots: usize,
}

/// Agents that observe and act alike. Each group has networks of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentGroup {
    pub name: String,
    /// The most agents that the group has in an episode.
    pub agents: usize,
    /// The size of one agent's observation.
    pub observation: usize,
    pub heads: Vec<Head>,
    /// Whether [`crate::Environment::action_masks`] may forbid choices of its categorical heads.
    pub is_masked: bool,
}

impl AgentGroup {
    /// The name of the only group of an environment whose agents are all alike.
    pub const ONLY_NAME: &str = "agent";

    /// Returns the size of one agent's action, which is its heads' parts in order.
    pub fn action(&self) -> usize {
        self.heads.iter().map(|head| head.distribution.action_width()).sum()
    }

    /// Returns the size of one agent's action mask, which has a flag for each choice of each
    /// categorical head, in order. It is 0 for a group that is not masked.
    pub fn mask(&self) -> usize {
        let choices = self.heads.iter().map(|head| head.distribution.mask_width());
        if self.is_masked { choices.sum() } else { 0 }
    }
}

impl EnvSpec {
    /// Returns the most agents that an episode has.
    pub fn agents(&self) -> usize {
        self.groups.iter().map(|group| group.agents).sum()
    }

    /// Returns the width of a row of observations.
    pub fn observation(&self) -> usize {
        self.widest(|group| group.observation)
    }

    /// Returns the width of a row of actions.
    pub fn action(&self) -> usize {
        self.widest(AgentGroup::action)
    }

    /// Returns the width of a row of action masks, which is 0 if no group is masked.
    pub fn mask(&self) -> usize {
        self.widest(AgentGroup::mask)
    }

    /// Returns the numbers of a group's agents.
    pub fn members(&self, group: usize) -> Range<usize> {
        let first = self.groups[..group].iter().map(|group| group.agents).sum();
        first..first + self.groups[group].agents
    }

    /// Describes so many episodes as one, in which each group has the agents of all of them, episode
    /// by episode, and the state is all their states.
    #[must_use]
    pub fn tiled(&self, episodes: usize) -> Self {
        let tile =
            |group: &AgentGroup| AgentGroup { agents: group.agents * episodes, ..group.clone() };
        let groups = self.groups.iter().map(tile).collect();
        Self { groups, state: self.state * episodes, slots: self.slots }
    }

    /// Iterates over the agents, and gives the index of each one's group.
    pub fn agent_groups(&self) -> impl Iterator<Item = usize> {
        let groups = self.groups.iter().enumerate();
        groups.flat_map(|(index, group)| std::iter::repeat_n(index, group.agents))
    }

    /// Iterates over the heads of all groups.
    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        self.groups.iter().flat_map(|group| &group.heads)
    }

    /// Writes the current slot's action masks, as `[agents, mask]`. A head for which the
    /// environment allows no choice keeps them all, since the agent must choose something.
    pub fn observe_masks(&self, environment: &(impl Environment + ?Sized), masks: &mut [bool]) {
        if masks.is_empty() {
            return;
        }
        masks.fill(true);
        environment.action_masks(masks);
        let groups = self.agent_groups().map(|index| &self.groups[index]);
        for (mut row, group) in masks.chunks_exact_mut(self.mask()).zip(groups) {
            for head in group.heads.iter().filter(|_| group.is_masked) {
                let flags = row.split_off_mut(..head.distribution.mask_width());
                if let Some(flags) = flags.filter(|flags| !flags.contains(&true)) {
                    flags.fill(true);
                }
            }
        }
    }

    /// Draws each agent's choices among those that `masks`, from [`Self::observe_masks`], allow, and
    /// its continuous numbers from −`bound` to `bound`.
    pub fn random_actions(&self, masks: &[bool], bound: f64, rng: &mut Rng, actions: &mut [f32]) {
        let rows = actions.chunks_mut(self.action()).zip(self.agent_groups());
        let mask_stride = self.mask();
        for (agent, (row, group)) in rows.enumerate() {
            let group = &self.groups[group];
            let mut flags = masks[agent * mask_stride..][..group.mask()].iter();
            let mut values = row.iter_mut();
            for head in &group.heads {
                for value in values.by_ref().take(head.distribution.action_width()) {
                    *value = match head.distribution {
                        Distribution::Gaussian { .. } => rng.between([-bound, bound]) as f32,
                        Distribution::Categorical { choices } => {
                            let is_allowed = |_: &usize| flags.next().is_none_or(|&flag| flag);
                            let allowed: Vec<_> = (0..choices).filter(is_allowed).collect();
                            allowed[rng.below(allowed.len())] as f32
                        }
                    };
                }
            }
        }
    }

    /// Says what is wrong with a description that no environment can have.
    pub fn check(&self) -> Result<(), String> {
        if self.groups.is_empty() || self.slots == 0 {
            return Err("it needs a group of agents and at least one slot".to_string());
        }
        for (index, group) in self.groups.iter().enumerate() {
            let name = &group.name;
            if self.groups[..index].iter().any(|other| other.name == *name) {
                return Err(format!("two groups of agents are called {name:?}"));
            }
            let has_empty_head = group.heads.iter().any(|it| it.distribution.output_width() == 0);
            if [group.agents, group.observation, group.heads.len()].contains(&0) || has_empty_head {
                return Err(format!("the group {name:?} needs agents, observations and actions"));
            }
            if group.is_masked && group.mask() == 0 {
                return Err(format!("the group {name:?} is masked, but has no categorical head"));
            }
        }
        Ok(())
    }

    fn widest(&self, width: impl Fn(&AgentGroup) -> usize) -> usize {
        self.groups.iter().map(width).max().unwrap_or(0)
    }
}

impl From<Shapes> for EnvSpec {
    fn from(Shapes { agents, slots, observation, state, heads }: Shapes) -> Self {
        let name = AgentGroup::ONLY_NAME.to_string();
        let group = AgentGroup { name, agents, observation, heads, is_masked: false };
        Self { groups: vec![group], state, slots }
    }
}
