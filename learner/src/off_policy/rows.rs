//! The replay buffer's states, observations and actions, as arrays on the back end.
//!
//! Where an upload is free, a batch's rows are read from the trajectories. Any other back end keeps
//! a copy of the buffer: an episode is uploaded once, and a batch sends only its row numbers.

use std::ops::Range;

use brink_common::{Shapes, Trajectory};
use brink_nn::{Array, Backend, Table};
use brink_rl::{HeadPlace, Job, PolicyLayout};

use super::batch::Moment;
use super::heads::encode;

/// Numbers that one upload of episodes may hold (16 MiB), unless a single episode has more.
const MOST_UPLOADED_NUMBERS: usize = 1 << 22;
/// The first row of each table is never written, and stands for an idle agent or for padding.
const ROW_OF_ZEROS: u32 = 0;

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// Of the whole slot, so the agent is 0.
    State,
    Observation,
    /// As executed, and encoded like the network's outputs.
    Action,
}

/// One agent in one slot of the buffer.
#[derive(Clone, Copy)]
pub(super) struct RowId<'a> {
    pub moment: Moment<'a>,
    pub agent: usize,
}

pub(super) struct ReplayRows<B: Backend> {
    backend: B,
    shapes: Shapes,
    places: Vec<HeadPlace>,
    /// By [`Field`]. Without a central critic the state's is 0.
    widths: [usize; 3],
    copy: Option<DeviceCopy<B>>,
}

/// A ring in which episode `e` has the place `e % capacity`. Each place has room for the most
/// slots and agents that the scenario allows.
struct DeviceCopy<B: Backend> {
    /// By [`Field`].
    tables: [Table<B>; 3],
    capacity: u64,
    episodes: Range<u64>,
}

impl<B: Backend> ReplayRows<B> {
    /// Reads every row from the trajectories.
    pub fn new(backend: &B, job: &Job, layout: &PolicyLayout) -> Self {
        Self {
            backend: backend.clone(),
            shapes: job.shapes.clone(),
            places: layout.places(),
            widths: [job.state_width(), job.shapes.observation, layout.architecture.outputs],
            copy: None,
        }
    }

    /// Makes room for `capacity` episodes on the device, from which all rows then come.
    pub fn keep_on_device(&mut self, capacity: u64) {
        let tables = Field::ALL.map(|field| {
            let rows = self.first_row(field, capacity);
            Table::zeros(&self.backend, rows, self.widths[field as usize])
        });
        self.copy = Some(DeviceCopy { tables, capacity, episodes: 0..0 });
    }

    /// Uploads what the device lacks of the buffer `paths`, whose last episode is number `end - 1`.
    pub fn catch_up(&mut self, paths: &[Trajectory], end: u64) {
        let Some(mut copy) = self.copy.take() else { return };
        let first = end - paths.len() as u64;
        let numbers = |field| self.rows_per_episode(field) * self.widths[field as usize];
        let episode_numbers: usize = Field::ALL.map(numbers).iter().sum();
        let most_episodes = (MOST_UPLOADED_NUMBERS / episode_numbers).max(1) as u64;
        let mut next = copy.episodes.end.max(first);
        while next < end {
            let place = next % copy.capacity;
            let count = (end - next).min(copy.capacity - place).min(most_episodes);
            let fresh = &paths[(next - first) as usize..][..count as usize];
            for field in Field::ALL.into_iter().filter(|&field| numbers(field) > 0) {
                let rows = self.whole_episodes(field, fresh);
                copy.tables[field as usize].write(self.first_row(field, place), &rows);
            }
            next += count;
        }
        copy.episodes = first..end;
        self.copy = Some(copy);
    }

    /// A row for each id, with zeros for `None`.
    pub fn gather<'a>(
        &self,
        field: Field,
        ids: impl ExactSizeIterator<Item = Option<RowId<'a>>>,
    ) -> Array<B> {
        self.gather_counted(field, ids.len(), ids)
    }

    /// As [`Self::gather`], for `count` ids from an iterator that does not know its length.
    pub fn gather_counted<'a>(
        &self,
        field: Field,
        count: usize,
        ids: impl Iterator<Item = Option<RowId<'a>>>,
    ) -> Array<B> {
        let Some(copy) = &self.copy else { return self.upload(field, count, ids) };
        let row_of = |RowId { moment, agent }| {
            let place = (copy.episodes.start + moment.episode as u64) % copy.capacity;
            (self.first_row(field, place) + moment.slot * self.rows_per_slot(field) + agent) as u32
        };
        let mut indices = Vec::with_capacity(count);
        ids.for_each(|id| indices.push(id.map_or(ROW_OF_ZEROS, row_of)));
        copy.tables[field as usize].gather(&self.backend, indices)
    }

    /// The rows of some places in the ring, with zeros wherever an episode has nothing.
    fn whole_episodes(&self, field: Field, paths: &[Trajectory]) -> Array<B> {
        let per_slot = self.rows_per_slot(field);
        let per_episode = self.rows_per_episode(field);
        let ids = paths.iter().enumerate().flat_map(|(episode, path)| {
            // No action follows the view after the last slot.
            let slots = path.slots + usize::from(!matches!(field, Field::Action));
            (0..per_episode).map(move |row| {
                let moment = Moment { path, episode, slot: row / per_slot };
                let agent = row % per_slot;
                (moment.slot < slots && agent < path.agents).then_some(RowId { moment, agent })
            })
        });
        self.upload(field, paths.len() * per_episode, ids)
    }

    fn upload<'a>(
        &self,
        field: Field,
        count: usize,
        ids: impl Iterator<Item = Option<RowId<'a>>>,
    ) -> Array<B> {
        let width = self.widths[field as usize];
        let values = match field {
            Field::State => concatenated(count, width, ids, |id| id.moment.state(width)),
            Field::Observation => {
                concatenated(count, width, ids, |id| id.moment.observation(id.agent, width))
            }
            Field::Action => self.encoded_actions(count, ids),
        };
        self.backend.upload(values, width)
    }

    fn encoded_actions<'a>(
        &self,
        count: usize,
        ids: impl Iterator<Item = Option<RowId<'a>>>,
    ) -> Vec<f32> {
        let width = self.widths[Field::Action as usize];
        let action_width = self.shapes.action();
        let mut values = vec![0.0; count * width];
        ids.enumerate().for_each(|(row, id)| {
            let Some(RowId { moment, agent }) = id else { return };
            let action = moment.action(agent, action_width);
            self.places.iter().for_each(|place| encode(place, action, &mut values[row * width..]));
        });
        values
    }

    fn rows_per_slot(&self, field: Field) -> usize {
        if matches!(field, Field::State) { 1 } else { self.shapes.agents }
    }

    fn rows_per_episode(&self, field: Field) -> usize {
        (self.shapes.slots + 1) * self.rows_per_slot(field)
    }

    /// Where a place in the ring begins, after the row of zeros.
    fn first_row(&self, field: Field, place: u64) -> usize {
        1 + place as usize * self.rows_per_episode(field)
    }
}

fn concatenated<'a>(
    count: usize,
    width: usize,
    ids: impl Iterator<Item = Option<RowId<'a>>>,
    row_of: impl Fn(RowId<'a>) -> &'a [f32],
) -> Vec<f32> {
    let mut values = Vec::with_capacity(count * width);
    ids.for_each(|id| match id {
        Some(id) => values.extend_from_slice(row_of(id)),
        None => values.resize(values.len() + width, 0.0),
    });
    values
}

impl Field {
    const ALL: [Self; 3] = [Self::State, Self::Observation, Self::Action];
}
