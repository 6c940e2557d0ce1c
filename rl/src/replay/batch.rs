//! Slots that are drawn from the replay buffer for one gradient step.

use brink_common::Trajectory;
use brink_common::random::Rng;
use brink_nn::{Array, Backend};

use super::ReplayDecisions;
use super::rows::{Field, RowId};
use crate::Update;
use crate::method::ReplayKeys;

/// One slot of an episode, with all its agents. It may also be the view after the last slot.
#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub trajectory: &'a Trajectory,
    /// The trajectory's index in the buffer, where the oldest is 0.
    pub episode: usize,
    pub slot: usize,
    /// Transitions that were drawn together, as consecutive slots, share this number.
    pub window: usize,
}

impl<'a> Transition<'a> {
    /// Cuts every episode into windows of `window_slots`, and draws those uniformly and with
    /// replacement until they hold `count` slots. No episode is longer than `max_slots`.
    pub fn sample(
        trajectories: &'a [Trajectory],
        max_slots: usize,
        window_slots: usize,
        count: usize,
        rng: &mut Rng,
    ) -> Vec<Self> {
        let mut transitions = Vec::with_capacity(count);
        while transitions.len() < count {
            let episode = rng.below(trajectories.len());
            let trajectory = &trajectories[episode];
            let first = rng.below(max_slots.div_ceil(window_slots)) * window_slots;
            let window = transitions.len();
            let slots = first..trajectory.slots.min(first + window_slots);
            transitions.extend(slots.map(|slot| Self { trajectory, episode, slot, window }));
        }
        transitions
    }

    #[must_use]
    pub fn next(self) -> Self {
        Self { slot: self.slot + 1, ..self }
    }

    /// An agent that the episode does not have is not active.
    pub fn is_active(self, agent: usize) -> bool {
        let Trajectory { agents, active, .. } = self.trajectory;
        agent < *agents && active[self.slot * agents + agent]
    }
}

/// Methods that return an array give a row for each transition.
pub struct ReplayBatch<'a, B: Backend> {
    pub update: &'a Update<'a, B>,
    keys: &'a ReplayKeys,
    pub transitions: Vec<Transition<'a>>,
}

impl<'a, B: Backend> ReplayBatch<'a, B> {
    pub(super) fn sample(update: &'a Update<'a, B>, keys: &'a ReplayKeys, rng: &mut Rng) -> Self {
        let max_slots = update.job.env_spec.slots;
        let window_slots = update.learning.memory.window_slots();
        let transitions =
            Transition::sample(update.trajectories, max_slots, window_slots, keys.batch_slots, rng);
        Self { update, keys, transitions }
    }

    pub fn keys(&self) -> &'a ReplayKeys {
        self.keys
    }

    /// Returns the batch of the following slots.
    #[must_use]
    pub fn next(&self) -> Self {
        Self { transitions: self.transitions.iter().map(|it| it.next()).collect(), ..*self }
    }

    /// Returns each group's decisions in these slots.
    pub fn decisions(&self) -> Vec<ReplayDecisions<'_, B>> {
        (0..self.update.layout.actors.len()).map(|it| ReplayDecisions::new(self, it)).collect()
    }

    pub fn states(&self) -> Array<B> {
        let ids = self.transitions.iter().map(|&transition| Some(RowId { transition, agent: 0 }));
        let width = self.update.job.env_spec.state;
        let states =
            self.update.replay_rows.gather(Field::State, self.transitions.len(), ids, width);
        match &self.update.statistics.state {
            Some(normalizer) => normalizer.apply_to(self.update.backend, states),
            None => states,
        }
    }

    /// Returns the encoded actions of all agents as they were executed, with zeros for the idle.
    pub fn joint_actions(&self) -> Array<B> {
        let Update { job, layout, replay_rows, .. } = self.update;
        let mut groups = Vec::new();
        for (group, actor) in layout.actors.iter().enumerate() {
            let members = job.env_spec.members(group);
            let ids = self.transitions.iter().flat_map(|&transition| {
                let id = move |agent| RowId { transition, agent };
                members.clone().map(move |agent| transition.is_active(agent).then(|| id(agent)))
            });
            let count = self.transitions.len() * members.len();
            let width = actor.action_outputs();
            let actions = replay_rows.gather(Field::Action, count, ids, width);
            groups.push(actions.reshape(members.len() * width));
        }
        if groups.len() == 1 { groups.remove(0) } else { Array::concat(&groups) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn slots_are_drawn_evenly_from_episodes_of_any_length() {
        let trajectories = [5, 3].map(|slots| Trajectory { slots, ..Trajectory::default() });
        for window_slots in [1, 2, 8] {
            let rng = &mut Rng::new(&[5]);
            let mut counts = HashMap::new();
            for transition in Transition::sample(&trajectories, 5, window_slots, 8000, rng) {
                *counts.entry((transition.episode, transition.slot)).or_insert(0) += 1;
            }
            assert_eq!(counts.len(), 8);
            assert!(counts.values().all(|count| (900..1100).contains(count)), "{counts:?}");
        }
    }
}
