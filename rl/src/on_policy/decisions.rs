//! One group's decisions as the rows of tables. A large update has millions, and a GPU waits while
//! they are copied, so the episodes are spread over threads.

use std::ops::Range;

use brink_common::{EnvSpec, Guidance, Trajectory};
use brink_nn::Backend;
use rayon::prelude::*;

use super::{History, HistoryStep, RowsBySlot};
use crate::distribution::{Actions, HeadActions, encode};
use crate::{ActorLayout, HeadColumns};

/// Fewer rows than this are copied sooner than another thread wakes up.
pub(super) const MIN_ROWS_PER_JOB: usize = 1 << 13;

/// A row for each slot in which one of a group's agents is active, by episode, slot and agent.
///
/// Row 0 of every table is zeros and belongs to no decision. It pads short minibatches with a weight
/// of 0, so it must exist even if nobody decided.
pub struct Decisions<'a> {
    episodes: Vec<EpisodeRows<'a>>,
    members: Range<usize>,
    row_count: usize,
}

struct EpisodeRows<'a> {
    index: usize,
    trajectory: &'a Trajectory,
    positions: Vec<Position>,
    /// For each slot that is guided, this has the number of guided slots before it.
    guided_slots: Vec<Option<usize>>,
    observation: RowLayout,
    action: RowLayout,
    mask: RowLayout,
}

/// The width of an agent's row in one of a trajectory's arrays, and the part that the group uses.
#[derive(Clone, Copy)]
struct RowLayout {
    stride: usize,
    width: usize,
}

#[derive(Clone, Copy)]
struct Position {
    slot: u32,
    agent: u32,
}

/// One active agent in one slot.
#[derive(Clone, Copy)]
pub struct Decision<'a> {
    episode: &'a EpisodeRows<'a>,
    position: Position,
}

impl<'a> Decisions<'a> {
    pub fn new(trajectories: &'a [Trajectory], env_spec: &EnvSpec, group: usize) -> Self {
        let members = env_spec.members(group);
        let group = &env_spec.groups[group];
        let rows_of = |(index, trajectory)| EpisodeRows {
            index,
            trajectory,
            positions: active_positions(trajectory, &members),
            guided_slots: guided_slots(trajectory),
            observation: RowLayout { stride: env_spec.observation(), width: group.observation },
            action: RowLayout { stride: env_spec.action(), width: group.action() },
            mask: RowLayout { stride: env_spec.mask(), width: group.mask() },
        };
        let rows_per_episode = trajectories.first().map_or(1, |first| first.active.len());
        let jobs = trajectories.par_iter().enumerate();
        let jobs = jobs.with_min_len(MIN_ROWS_PER_JOB.div_ceil(rows_per_episode));
        let episodes: Vec<_> = jobs.map(rows_of).collect();
        let row_count = 1 + episodes.iter().map(|episode| episode.positions.len()).sum::<usize>();
        Self { episodes, members, row_count }
    }

    /// Counts the rows of a table, the padding included.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// Iterates over the decisions, which are the rows from 1 on.
    pub fn iter(&self) -> impl Iterator<Item = Decision<'_>> {
        self.episodes.iter().flat_map(|episode| {
            episode.positions.iter().map(move |&position| Decision { episode, position })
        })
    }

    /// Returns whether the master was asked in any slot.
    pub fn is_guided(&self) -> bool {
        self.episodes.iter().any(|episode| !episode.trajectory.teacher_actions.is_empty())
    }

    /// Returns `[rows, width]`. `fill` writes a decision's row, which starts as zeros.
    pub fn table<'s, T: Clone + Default + Send>(
        &'s self,
        width: usize,
        fill: impl Fn(Decision<'s>, &mut [T]) + Sync,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.row_count * width];
        let mut rest = &mut values[width..];
        let take_rows = |episode: &EpisodeRows<'_>| {
            rest.split_off_mut(..episode.positions.len() * width).expect("the rows were counted")
        };
        let parts: Vec<_> = self.episodes.iter().map(take_rows).collect();
        let episodes_per_job = (MIN_ROWS_PER_JOB * self.episodes.len()).div_ceil(self.row_count);
        let jobs = self.episodes.par_iter().zip(parts).with_min_len(episodes_per_job);
        jobs.for_each(|(episode, part)| {
            for (&position, row) in episode.positions.iter().zip(part.chunks_exact_mut(width)) {
                fill(Decision { episode, position }, row);
            }
        });
        values
    }

    pub fn column<'s, T: Clone + Default + Send>(
        &'s self,
        value: impl Fn(Decision<'s>) -> T + Sync,
    ) -> Vec<T> {
        self.table(1, |decision, row| row[0] = value(decision))
    }

    /// Encodes the action that `action_of` gives for each decision. Where it gives none, every
    /// number is 0, as is `is_used` for a head that has it.
    pub fn actions<'s, B: Backend>(
        &'s self,
        backend: &B,
        layout: &ActorLayout,
        action_of: impl Fn(Decision<'s>) -> Option<&'s [f32]> + Sync,
    ) -> Actions<B> {
        let head = |columns: &HeadColumns| {
            let width = columns.output.len();
            let values = self.table(width, |decision, row| {
                action_of(decision).iter().for_each(|action| encode(columns, action, row));
            });
            let is_used = |it| action_of(it).is_some_and(|action| columns.head.is_used(action));
            let is_used = columns.head.used_when.map(|_| self.column(|it| f32::from(is_used(it))));
            HeadActions {
                values: backend.upload(values, width),
                is_used: is_used.map(|column| backend.upload(column, 1)),
            }
        };
        Actions { heads: layout.head_columns().iter().map(head).collect() }
    }

    pub(super) fn rows_by_slot(&self, layout: &ActorLayout) -> RowsBySlot {
        let mut by_slot = RowsBySlot::new(layout.networks);
        let mut first_row = 1;
        for episode in &self.episodes {
            let mut rows = episode.positions.iter().zip(first_row..).peekable();
            for slot in 0..episode.trajectory.slots as u32 {
                while let Some((position, row)) = rows.next_if(|(at, _)| at.slot == slot) {
                    let member = position.agent as usize - self.members.start;
                    by_slot.add(layout.network_of(member), row);
                }
                by_slot.end_slot();
            }
            first_row += episode.positions.len();
        }
        by_slot
    }

    pub(super) fn histories(&self, layout: &ActorLayout) -> Vec<History> {
        let blank = |index: usize| History {
            network: layout.network_of(index % self.members.len()),
            episode: index / self.members.len(),
            steps: Vec::new(),
        };
        let mut histories: Vec<_> =
            (0..self.episodes.len() * self.members.len()).map(blank).collect();
        for (decision, row) in self.iter().zip(1..) {
            let member = decision.agent() - self.members.start;
            let history = &mut histories[decision.episode() * self.members.len() + member];
            history.steps.push(HistoryStep { slot: decision.slot(), row });
        }
        histories
    }
}

fn active_positions(trajectory: &Trajectory, members: &Range<usize>) -> Vec<Position> {
    let present = members.start..members.end.min(trajectory.agents);
    let mut positions = Vec::with_capacity(trajectory.slots * present.len());
    let slots = trajectory.active.chunks_exact(trajectory.agents).take(trajectory.slots);
    for (active, slot) in slots.zip(0..) {
        let agents = present.clone().filter(|&agent| active[agent]);
        positions.extend(agents.map(|agent| Position { slot, agent: agent as u32 }));
    }
    positions
}

fn guided_slots(trajectory: &Trajectory) -> Vec<Option<usize>> {
    let mut numbers = 0..;
    let number = |&guidance| if guidance == Guidance::NotAsked { None } else { numbers.next() };
    trajectory.guidance.iter().map(number).collect()
}

impl<'a> Decision<'a> {
    /// Returns the index of its trajectory in the update.
    pub fn episode(self) -> usize {
        self.episode.index
    }

    pub fn slot(self) -> usize {
        self.position.slot as usize
    }

    /// Returns the agent's number among those of all groups.
    pub fn agent(self) -> usize {
        self.position.agent as usize
    }

    pub fn observation(self) -> &'a [f32] {
        self.row_in(&self.episode.trajectory.observations, self.slot(), self.episode.observation)
    }

    pub fn action_mask(self) -> &'a [bool] {
        self.row_in(&self.episode.trajectory.action_masks, self.slot(), self.episode.mask)
    }

    pub fn action(self) -> &'a [f32] {
        self.row_in(&self.episode.trajectory.actions, self.slot(), self.episode.action)
    }

    pub fn log_prob(self) -> f32 {
        let trajectory = self.episode.trajectory;
        trajectory.log_probs[self.slot() * trajectory.agents + self.agent()]
    }

    /// Returns the master's action, if it was asked in this slot.
    pub fn teacher_action(self) -> Option<&'a [f32]> {
        let EpisodeRows { trajectory, guided_slots, action, .. } = self.episode;
        Some(self.row_in(&trajectory.teacher_actions, guided_slots[self.slot()]?, *action))
    }

    /// Returns the agent's row of `[slots, agents, stride]`.
    fn row_in<T>(self, values: &'a [T], slot: usize, field: RowLayout) -> &'a [T] {
        let row = slot * self.episode.trajectory.agents + self.agent();
        &values[row * field.stride..][..field.width]
    }
}
