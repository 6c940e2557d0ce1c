//! The replay buffer's states, observations, masks and actions, as arrays on the back end.
//!
//! Where an upload is free, a batch's rows are read from the trajectories. Any other back end keeps
//! a copy of the buffer: an episode is uploaded once, and a batch sends only its row numbers.

use std::ops::Range;

use brink_common::{EnvSpec, Trajectory};
use brink_nn::{Array, Backend, RowBuffer};

use super::Transition;
use crate::distribution::encode;
use crate::{HeadColumns, Job, PolicyLayout};

/// The numbers that one upload of episodes may hold (16 MiB), unless a single episode has more.
const MAX_UPLOADED_NUMBERS: usize = 1 << 22;
/// The first row of each buffer is never written, and stands for an idle agent or for padding.
const ROW_OF_ZEROS: u32 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    /// The state is the whole slot's, so its agent is 0.
    State,
    Observation,
    Mask,
    /// An action is clamped as the environment clamps it, and encoded like the network's outputs.
    Action,
}

const FIELDS: [Field; 4] = [Field::State, Field::Observation, Field::Mask, Field::Action];

/// One agent in one slot of the buffer.
#[derive(Clone, Copy)]
pub struct RowId<'a> {
    pub transition: Transition<'a>,
    pub agent: usize,
}

pub(crate) struct ReplayRows<B: Backend> {
    backend: B,
    env_spec: EnvSpec,
    /// This has each group's heads.
    heads: Vec<Vec<HeadColumns>>,
    agent_groups: Vec<usize>,
    /// This has the width of each field for the widest group, or 0 if the job has no use for it.
    widths: [usize; FIELDS.len()],
    copy: Option<DeviceCopy<B>>,
}

/// A ring in which episode `e` has the position `e % capacity`. Each position has room for the most
/// slots and agents that the scenario allows.
struct DeviceCopy<B: Backend> {
    buffers: [RowBuffer<B>; FIELDS.len()],
    capacity: u64,
    episodes: Range<u64>,
}

impl RowId<'_> {
    /// Returns the agent's row of `[slots, agents, stride]`.
    pub(super) fn row_in<T>(self, values: &[T], stride: usize) -> &[T] {
        let Transition { trajectory, slot, .. } = self.transition;
        &values[(slot * trajectory.agents + self.agent) * stride..][..stride]
    }
}

impl<B: Backend> ReplayRows<B> {
    /// Reads every row from the trajectories.
    pub fn new(backend: &B, job: &Job, layout: &PolicyLayout) -> Self {
        let env_spec = job.env_spec.clone();
        let outputs = layout.actors.iter().map(|actor| actor.action_outputs()).fold(0, usize::max);
        Self {
            backend: backend.clone(),
            heads: layout.actors.iter().map(|actor| actor.head_columns()).collect(),
            agent_groups: env_spec.agent_groups().collect(),
            widths: [job.state_width(), env_spec.observation(), env_spec.mask(), outputs],
            env_spec,
            copy: None,
        }
    }

    /// Makes room for `capacity` episodes on the device, from which all rows then come.
    pub fn keep_on_device(&mut self, capacity: u64) {
        let buffers = FIELDS.map(|field| {
            let rows = self.first_row(field, capacity);
            RowBuffer::zeros(&self.backend, rows, self.widths[field as usize])
        });
        self.copy = Some(DeviceCopy { buffers, capacity, episodes: 0..0 });
    }

    /// Uploads what the device lacks of a buffer whose last episode is number `end - 1`.
    pub fn catch_up(&mut self, trajectories: &[Trajectory], end: u64) {
        let Some(mut copy) = self.copy.take() else { return };
        let first = end - trajectories.len() as u64;
        let numbers = |field| self.rows_per_episode(field) * self.widths[field as usize];
        let episode_numbers: usize = FIELDS.map(numbers).iter().sum();
        let max_episodes = (MAX_UPLOADED_NUMBERS / episode_numbers).max(1) as u64;
        let mut next = copy.episodes.end.max(first);
        while next < end {
            let position = next % copy.capacity;
            let count = (end - next).min(copy.capacity - position).min(max_episodes);
            let fresh = &trajectories[(next - first) as usize..][..count as usize];
            for field in FIELDS.into_iter().filter(|&field| numbers(field) > 0) {
                let rows = self.whole_episodes(field, fresh);
                copy.buffers[field as usize].write(self.first_row(field, position), &rows);
            }
            next += count;
        }
        copy.episodes = first..end;
        self.copy = Some(copy);
    }

    /// Returns the first `width` columns of a row for each of `count` ids, with zeros for `None`.
    pub(super) fn gather<'a>(
        &self,
        field: Field,
        count: usize,
        ids: impl Iterator<Item = Option<RowId<'a>>>,
        width: usize,
    ) -> Array<B> {
        let Some(copy) = &self.copy else { return self.upload(field, count, ids, width) };
        let row_of = |RowId { transition, agent }| {
            let position = (copy.episodes.start + transition.episode as u64) % copy.capacity;
            let in_episode = transition.slot * self.rows_per_slot(field) + agent;
            (self.first_row(field, position) + in_episode) as u32
        };
        let mut indices = Vec::with_capacity(count);
        ids.for_each(|id| indices.push(id.map_or(ROW_OF_ZEROS, row_of)));
        copy.buffers[field as usize].gather(&self.backend, indices).columns(0..width)
    }

    /// Returns the rows of some positions in the ring, with zeros wherever an episode has nothing.
    fn whole_episodes(&self, field: Field, trajectories: &[Trajectory]) -> Array<B> {
        let per_slot = self.rows_per_slot(field);
        let per_episode = self.rows_per_episode(field);
        let ids = trajectories.iter().enumerate().flat_map(|(episode, trajectory)| {
            // No action follows the view after the last slot.
            let slots = trajectory.slots + usize::from(field != Field::Action);
            (0..per_episode).map(move |row| {
                let transition =
                    Transition { trajectory, episode, slot: row / per_slot, window: 0 };
                let agent = row % per_slot;
                let exists = transition.slot < slots && agent < trajectory.agents;
                exists.then_some(RowId { transition, agent })
            })
        });
        self.upload(field, trajectories.len() * per_episode, ids, self.widths[field as usize])
    }

    fn upload<'a>(
        &self,
        field: Field,
        count: usize,
        ids: impl Iterator<Item = Option<RowId<'a>>>,
        width: usize,
    ) -> Array<B> {
        let stride = self.widths[field as usize];
        let action_stride = self.env_spec.action();
        let values = match field {
            Field::State => concat_rows(count, width, ids, |RowId { transition, .. }, values| {
                values.extend(&transition.trajectory.states[transition.slot * stride..][..width]);
            }),
            Field::Observation => concat_rows(count, width, ids, |id, values| {
                values.extend(&id.row_in(&id.transition.trajectory.observations, stride)[..width]);
            }),
            Field::Mask => concat_rows(count, width, ids, |id, values| {
                let flags = &id.row_in(&id.transition.trajectory.action_masks, stride)[..width];
                values.extend(flags.iter().copied().map(f32::from));
            }),
            Field::Action => {
                let mut values = vec![0.0; count * width];
                ids.enumerate().for_each(|(row, id)| {
                    let Some(id) = id else { return };
                    let action = id.row_in(&id.transition.trajectory.actions, action_stride);
                    for columns in &self.heads[self.agent_groups[id.agent]] {
                        encode(columns, action, &mut values[row * width..][columns.output.clone()]);
                    }
                });
                values.iter_mut().for_each(|value| *value = value.clamp(-1.0, 1.0));
                values
            }
        };
        self.backend.upload(values, width)
    }

    fn rows_per_slot(&self, field: Field) -> usize {
        if field == Field::State { 1 } else { self.agent_groups.len() }
    }

    fn rows_per_episode(&self, field: Field) -> usize {
        (self.env_spec.slots + 1) * self.rows_per_slot(field)
    }

    /// Returns the row at which a position in the ring begins, after the row of zeros.
    fn first_row(&self, field: Field, position: u64) -> usize {
        1 + position as usize * self.rows_per_episode(field)
    }
}

fn concat_rows<'a>(
    count: usize,
    width: usize,
    ids: impl Iterator<Item = Option<RowId<'a>>>,
    append_row: impl Fn(RowId<'a>, &mut Vec<f32>),
) -> Vec<f32> {
    let mut values = Vec::with_capacity(count * width);
    ids.for_each(|id| match id {
        Some(id) => append_row(id, &mut values),
        None => values.resize(values.len() + width, 0.0),
    });
    values
}
