//! One episode's part of the data: which users take part, and which window of the trace is played.

use std::ops::Range;

use super::{Arrival, Point, ScenarioData, Split, TaskRanges};
use crate::random::Rng;

/// These streams are numbered apart from every scenario's own.
const USER_SAMPLE_STREAM: u64 = 1 << 32;
const START_STREAM: u64 = USER_SAMPLE_STREAM + 1;
/// The number of windows that are tried before the trace is treated as very sparse.
const MAX_DRAWS: usize = 64;
/// This marks a user who is not an agent in the episode.
const ABSENT: u32 = u32::MAX;

/// The sample of the data's users who are an episode's agents.
#[derive(Clone, Debug, Default)]
pub struct UserSample {
    /// Each agent's user, in the data's order. It is empty if the data has no users.
    users: Vec<u32>,
    /// Each user's agent, or [`ABSENT`].
    agents: Vec<u32>,
    agent_count: usize,
}

/// Samples `count` of `0..population` without replacement, in ascending order. For one seed, a
/// smaller sample is a subset of a larger one.
pub fn sample_indices(population: usize, count: usize, seed: u64) -> Vec<u32> {
    let mut all = Vec::from_iter(0..population as u32);
    let mut rng = Rng::new(&[seed, USER_SAMPLE_STREAM]);
    for position in 0..count {
        all.swap(position, position + rng.below(population - position));
    }
    all.truncate(count);
    all.sort_unstable();
    all
}

impl UserSample {
    pub fn draw(&mut self, data: &ScenarioData, count: usize, seed: u64) {
        self.agent_count = count;
        let Some(population) = data.population else { return };
        self.users = sample_indices(population, count, seed);
        self.agents.clear();
        self.agents.resize(population, ABSENT);
        for (agent, &user) in self.users.iter().enumerate() {
            self.agents[user as usize] = agent as u32;
        }
    }

    /// The agent that gets the trace's task number `index`, if its user takes part.
    fn agent_of(&self, data: &ScenarioData, index: usize) -> Option<usize> {
        match data.user_of.get(data.tasks()?.arrivals[index].user as usize) {
            Some(&user) => {
                Some(self.agents[user as usize]).filter(|&a| a != ABSENT).map(|a| a as usize)
            }
            // Tasks without users are assigned round-robin.
            None => Some(index % self.agent_count),
        }
    }

    /// Each agent's position, or none unless the data has positions for users.
    pub fn positions<'a>(&'a self, data: &'a ScenarioData) -> impl Iterator<Item = Point> + 'a {
        self.users.iter().map_while(|&user| data.positions()?.users.get(user as usize).copied())
    }
}

/// The sum of the tasks that one agent gets in one slot.
#[derive(Clone, Copy, Default)]
struct TaskSum {
    size_mb: f64,
    work_gcycles: f64,
}

impl ScenarioData {
    /// The ranges over the whole trace, once the tasks that one of `agents` agents gets in a slot
    /// are added up.
    pub fn ranges_of_sums(&self, agents: usize) -> Option<TaskRanges> {
        let tasks = self.tasks()?;
        let ticks = self.timeline.ticks;
        let is_round_robin = tasks.user_ids.is_empty();
        let mut sums =
            vec![TaskSum::default(); if is_round_robin { agents } else { tasks.user_ids.len() }];
        let owner = |index: usize| {
            if is_round_robin { index % agents } else { tasks.arrivals[index].user as usize }
        };
        let mut ranges = TaskRanges::NONE;
        let mut first = 0;
        for slot in tasks.arrivals.chunk_by(|a, b| a.time / ticks == b.time / ticks) {
            let indices = first..first + slot.len();
            for (index, arrival) in indices.clone().zip(slot) {
                let sum = &mut sums[owner(index)];
                sum.size_mb += arrival.size_mb;
                sum.work_gcycles += arrival.work_gcycles;
            }
            first = indices.end;
            let taken = indices.map(|index| std::mem::take(&mut sums[owner(index)]));
            taken
                .filter(|sum| sum.size_mb > 0.0)
                .for_each(|sum| ranges.widen(sum.size_mb, sum.work_gcycles));
        }
        Some(ranges)
    }
}

/// A cursor that plays a window of the trace, slot by slot.
#[derive(Clone, Debug, Default)]
pub struct Playback {
    pub split: Split,
    /// The next slot of the trace.
    slot: u64,
    /// The slot at which the split's part of the trace ends.
    end_slot: u64,
    /// The index of the next arrival.
    next_arrival: usize,
}

impl Playback {
    /// Goes to the start of a random window of `slots` slots of the split. A window that holds no
    /// task of the sampled users would count as a delay of 0, so it is drawn again.
    pub fn seek_episode_start(
        &mut self,
        data: &ScenarioData,
        user_sample: &UserSample,
        slots: usize,
        seed: u64,
    ) {
        let Some(tasks) = data.tasks() else { return };
        let part = data.timeline.part(self.split);
        let ticks = data.timeline.ticks;
        let slots = slots as u64;
        let last_start = part.start.max(part.end.saturating_sub(slots));
        let first_arrival_from =
            |slot: u64| tasks.arrivals.partition_point(|task| task.time < slot * ticks);
        let first_sampled_arrival = |slots: Range<u64>| {
            (first_arrival_from(slots.start)..first_arrival_from(slots.end))
                .find(|&index| user_sample.agent_of(data, index).is_some())
        };
        let mut rng = Rng::new(&[seed, START_STREAM]);
        let mut draw_start =
            || part.start + rng.below((last_start - part.start) as usize + 1) as u64;
        let mut starts = std::iter::repeat_with(&mut draw_start).take(MAX_DRAWS);
        let found = starts
            .find(|&start| first_sampled_arrival(start..part.end.min(start + slots)).is_some());
        // In a very sparse trace, the window begins at the task that follows a random slot.
        self.slot = found.unwrap_or_else(|| {
            let next = first_sampled_arrival(draw_start()..part.end)
                .or_else(|| first_sampled_arrival(part.clone()));
            next.map_or(part.start, |index| last_start.min(tasks.arrivals[index].time / ticks))
        });
        self.end_slot = part.end;
        self.next_arrival = first_arrival_from(self.slot);
    }

    /// Moves on by one slot, and returns that slot's tasks, each with its agent.
    pub fn advance<'a>(
        &mut self,
        data: &'a ScenarioData,
        user_sample: &'a UserSample,
    ) -> impl Iterator<Item = (usize, &'a Arrival)> + use<'a> {
        let arrivals = data.tasks().map_or(&[][..], |tasks| &tasks.arrivals);
        self.slot = (self.slot + 1).min(self.end_slot);
        let first = self.next_arrival;
        let until = self.slot * data.timeline.ticks;
        self.next_arrival +=
            arrivals[first..].iter().take_while(|arrival| arrival.time < until).count();
        (first..self.next_arrival)
            .filter_map(move |index| Some((user_sample.agent_of(data, index)?, &arrivals[index])))
    }
}
