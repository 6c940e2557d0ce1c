//! The sequences of views and rewards that one stack of critics values.

use std::ops::Range;

use brink_common::{EnvSpec, Life, Trajectory};
use rayon::prelude::*;

use super::decisions::MIN_ROWS_PER_JOB;
use super::{History, HistoryStep};
use crate::ActorLayout;
use crate::method::{CriticInput, Learning, Reward, SignalKeys};
use crate::normalization::{InputEncoder, Normalizer};

/// Where each slot lies in a critic's batch. A critic that values the team's reward from the state
/// is central, and has a sequence for each episode. Otherwise each group has critics, with a
/// sequence for each agent and episode, and one agent's sequences are consecutive.
pub(super) struct Sequences {
    /// These are the agents that have sequences, or `None` for a central critic.
    pub members: Option<Range<usize>>,
    pub episodes: usize,
    /// Every sequence is padded to this many rows, the final view included.
    pub length: usize,
    /// A row holds this many numbers of the state, and then so many that are the actor's input.
    state_width: usize,
    actor_width: usize,
    observation_stride: usize,
}

pub(super) fn is_central(signals: &SignalKeys) -> bool {
    signals.reward == Reward::Team && signals.critic_input == CriticInput::State
}

impl Sequences {
    pub fn new(
        env_spec: &EnvSpec,
        learning: &Learning,
        group: usize,
        actor: &ActorLayout,
        trajectories: &[Trajectory],
    ) -> Self {
        let is_central = is_central(&learning.signals);
        Self {
            members: (!is_central).then(|| env_spec.members(group)),
            episodes: trajectories.len(),
            length: 1 + trajectories.iter().map(|trajectory| trajectory.slots).max().unwrap_or(0),
            state_width: learning.state_width(env_spec),
            actor_width: if is_central { 0 } else { actor.architecture.inputs },
            observation_stride: env_spec.observation(),
        }
    }

    pub fn width(&self) -> usize {
        self.state_width + self.actor_width
    }

    pub fn row_count(&self) -> usize {
        self.episodes * self.members.as_ref().map_or(1, Range::len) * self.length
    }

    pub fn row(&self, episode: usize, slot: usize, agent: usize) -> u32 {
        let member = self.members.as_ref().map_or(0, |members| agent - members.start);
        ((member * self.episodes + episode) * self.length + slot) as u32
    }

    /// Returns the agents that have a sequence in an episode. A central critic's is agent 0's.
    pub fn agents_in(&self, trajectory: &Trajectory) -> Range<usize> {
        self.members.as_ref().map_or(0..1, |it| it.start..it.end.min(trajectory.agents))
    }

    /// Returns the part of an episode that an agent's critic values.
    pub fn life(&self, trajectory: &Trajectory, agent: usize) -> Life {
        if self.members.is_some() { trajectory.life(agent) } else { trajectory.team_life() }
    }

    /// Lists the rows of each life, and last the view after it, from which it is bootstrapped.
    pub fn histories(&self, trajectories: &[Trajectory], networks: usize) -> Vec<History> {
        let mut histories = Vec::new();
        for (episode, trajectory) in trajectories.iter().enumerate() {
            for (member, agent) in self.agents_in(trajectory).enumerate() {
                let slots = self.life(trajectory, agent).slots;
                let step = |slot| HistoryStep { slot, row: self.row(episode, slot, agent) };
                let steps = (slots.start..=slots.end).map(step).collect();
                histories.push(History { network: member % networks, episode, steps });
            }
        }
        histories
    }

    /// Returns `[rows, width]`, what the critics see.
    pub fn inputs(
        &self,
        trajectories: &[Trajectory],
        state_normalizer: Option<&Normalizer>,
        encoder: InputEncoder<'_>,
    ) -> Vec<f32> {
        let observation_width = encoder.layout.observation_width();
        let width = self.width();
        let mut inputs = vec![0.0; self.row_count() * width];
        let sequences = inputs.par_chunks_exact_mut(self.length * width).enumerate();
        let observations_per_sequence = self.length * width.div_ceil(self.observation_stride);
        let jobs = sequences.with_min_len(MIN_ROWS_PER_JOB.div_ceil(observations_per_sequence));
        jobs.for_each(|(sequence, rows)| {
            let trajectory = &trajectories[sequence % self.episodes];
            let Some(agent) = self.agents_in(trajectory).nth(sequence / self.episodes) else {
                return;
            };
            for (slot, row) in rows.chunks_exact_mut(width).take(trajectory.slots + 1).enumerate() {
                let (state, input) = row.split_at_mut(self.state_width);
                state.copy_from_slice(&trajectory.states[slot * state.len()..][..state.len()]);
                if let Some(normalizer) = state_normalizer {
                    normalizer.apply(state);
                }
                if let Some(members) = &self.members {
                    let start = (slot * trajectory.agents + agent) * self.observation_stride;
                    let observation = &trajectory.observations[start..][..observation_width];
                    encoder.encode(observation, agent - members.start, input);
                }
            }
        });
        inputs
    }
}
