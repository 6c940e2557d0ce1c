//! An update's decisions as the rows of tables. A large update has millions, and a GPU waits while
//! they are copied, so the episodes are spread over threads.

use std::borrow::Cow;

use brink_common::{Guidance, Trajectory};
use brink_rl::PolicyLayout;
use rayon::prelude::*;

use super::minibatches::RowsBySlot;

/// Fewer rows than this are copied sooner than another thread wakes up.
pub(super) const LEAST_ROWS_PER_JOB: usize = 1 << 13;

/// A row for each slot in which an agent is active, by episode, slot and agent. Row 0 is all zeros:
/// it pads short minibatches with a share of 0, so it must exist even if nobody decided.
pub(super) struct Decisions<'a> {
    /// The padding is an episode of its own, the first.
    episodes: Vec<EpisodeRows<'a>>,
    len: usize,
}

struct EpisodeRows<'a> {
    index: usize,
    path: Cow<'a, Trajectory>,
    rows: Vec<Position>,
    /// For each slot: how many guided slots precede it, if it is guided itself.
    guided_slots: Vec<Option<usize>>,
    observation_width: usize,
    action_width: usize,
}

#[derive(Clone, Copy)]
struct Position {
    slot: u32,
    agent: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Decision<'a> {
    episode: &'a EpisodeRows<'a>,
    position: Position,
}

impl<'a> Decisions<'a> {
    pub fn new(paths: &'a [Trajectory], layout: &PolicyLayout) -> Self {
        let observation_width = layout.architecture.inputs;
        let action_width = layout.places().last().map_or(0, |place| place.action.end);
        let rows_of = |index, path: Cow<'a, Trajectory>| EpisodeRows {
            index,
            rows: active_positions(&path),
            guided_slots: guided_slots(&path),
            path,
            observation_width,
            action_width,
        };
        let padding = Trajectory {
            agents: 1,
            slots: 1,
            active: vec![true],
            observations: vec![0.0; observation_width],
            actions: vec![0.0; action_width],
            log_probabilities: vec![0.0],
            guidance: vec![Guidance::NotAsked],
            ..Trajectory::default()
        };
        let mut episodes = vec![rows_of(0, Cow::Owned(padding))];
        let most_rows = paths.first().map_or(1, |path| path.active.len());
        let jobs =
            paths.par_iter().enumerate().with_min_len(LEAST_ROWS_PER_JOB.div_ceil(most_rows));
        episodes.par_extend(jobs.map(|(index, path)| rows_of(index, Cow::Borrowed(path))));
        Self { len: episodes.iter().map(|episode| episode.rows.len()).sum(), episodes }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the master was asked in any slot.
    pub fn is_guided(&self) -> bool {
        self.episodes.iter().any(|episode| !episode.path.teacher_actions.is_empty())
    }

    /// `[decisions, width]`. `fill` writes a decision's row, which starts as zeros.
    pub fn table<'s, T: Clone + Default + Send>(
        &'s self,
        width: usize,
        fill: impl Fn(Decision<'s>, &mut [T]) + Sync,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.len * width];
        let mut rest = &mut values[..];
        let take_rows = |episode: &EpisodeRows<'_>| {
            rest.split_off_mut(..episode.rows.len() * width).expect("the rows were counted")
        };
        let parts: Vec<_> = self.episodes.iter().map(take_rows).collect();
        let episodes_per_job = (LEAST_ROWS_PER_JOB * self.episodes.len()).div_ceil(self.len);
        let jobs = self.episodes.par_iter().zip(parts).with_min_len(episodes_per_job);
        jobs.for_each(|(episode, part)| {
            for (&position, row) in episode.rows.iter().zip(part.chunks_exact_mut(width)) {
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

    pub fn rows_by_slot(&self, layout: &PolicyLayout) -> RowsBySlot {
        let mut by_slot = RowsBySlot::new(layout.networks);
        let mut first_row = 1;
        for episode in &self.episodes[1..] {
            let mut rows = episode.rows.iter().zip(first_row..).peekable();
            for slot in 0..episode.path.slots as u32 {
                while let Some((position, row)) = rows.next_if(|(at, _)| at.slot == slot) {
                    by_slot.add(layout.network_of(position.agent as usize), row);
                }
                by_slot.end_slot();
            }
            first_row += episode.rows.len();
        }
        by_slot
    }
}

fn active_positions(path: &Trajectory) -> Vec<Position> {
    let mut positions = Vec::with_capacity(path.slots * path.agents);
    for (active, slot) in path.active.chunks_exact(path.agents).take(path.slots).zip(0..) {
        let agents = active.iter().zip(0..).filter(|&(&is_active, _)| is_active);
        positions.extend(agents.map(|(_, agent)| Position { slot, agent }));
    }
    positions
}

fn guided_slots(path: &Trajectory) -> Vec<Option<usize>> {
    let mut numbers = 0..;
    let number = |&guidance| if guidance == Guidance::NotAsked { None } else { numbers.next() };
    path.guidance.iter().map(number).collect()
}

impl<'a> Decision<'a> {
    pub fn episode(self) -> usize {
        self.episode.index
    }

    pub fn slot(self) -> usize {
        self.position.slot as usize
    }

    pub fn agent(self) -> usize {
        self.position.agent as usize
    }

    pub fn observation(self) -> &'a [f32] {
        self.row_in(&self.episode.path.observations, self.slot(), self.episode.observation_width)
    }

    pub fn action(self) -> &'a [f32] {
        self.row_in(&self.episode.path.actions, self.slot(), self.episode.action_width)
    }

    pub fn log_probability(self) -> f32 {
        self.row_in(&self.episode.path.log_probabilities, self.slot(), 1)[0]
    }

    pub fn teacher_action(self) -> Option<&'a [f32]> {
        let guided_slot = self.episode.guided_slots[self.slot()]?;
        Some(self.row_in(
            &self.episode.path.teacher_actions,
            guided_slot,
            self.episode.action_width,
        ))
    }

    /// The agent's row of `[slots, agents, width]`.
    fn row_in(self, values: &'a [f32], slot: usize, width: usize) -> &'a [f32] {
        &values[(slot * self.episode.path.agents + self.agent()) * width..][..width]
    }
}
