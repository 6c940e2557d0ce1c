//! One episode's share of the data: who takes part, and which stretch of the trace.

use std::ops::Range;

use super::{Arrival, OwnData, Point, Ranges, Split};
use crate::random::Rng;

/// Apart from every scenario's own streams.
const CAST_STREAM: u64 = 1 << 32;
const START_STREAM: u64 = CAST_STREAM + 1;
const MOST_DRAWS: usize = 64;
const ABSENT: u32 = u32::MAX;

/// Which of the data's users the agents are.
#[derive(Clone, Debug, Default)]
pub struct Cast {
    /// By agent, in the data's order. Empty if the data has no users.
    users: Vec<u32>,
    /// By user.
    agents: Vec<u32>,
    count: usize,
}

/// `count` of `0..population`, rising. A smaller choice with one seed is part of a larger one.
pub fn choose(population: usize, count: usize, seed: u64) -> Vec<u32> {
    let (mut all, mut rng) = (Vec::from_iter(0..population as u32), Rng::new(&[seed, CAST_STREAM]));
    for place in 0..count {
        all.swap(place, place + rng.below(population - place));
    }
    all.truncate(count);
    all.sort_unstable();
    all
}

impl Cast {
    pub fn draw(&mut self, own: &OwnData, count: usize, seed: u64) {
        self.count = count;
        let Some(population) = own.population else { return };
        self.users = choose(population, count, seed);
        self.agents.clear();
        self.agents.resize(population, ABSENT);
        for (agent, &user) in self.users.iter().enumerate() {
            self.agents[user as usize] = agent as u32;
        }
    }

    /// Who gets the trace's task number `index`, if its user takes part.
    fn agent_of(&self, own: &OwnData, index: usize) -> Option<usize> {
        match own.user_of.get(own.tasks()?.arrivals[index].user as usize) {
            Some(&user) => {
                Some(self.agents[user as usize]).filter(|&a| a != ABSENT).map(|a| a as usize)
            }
            // Tasks without users are dealt out in turn.
            None => Some(index % self.count),
        }
    }

    /// By agent; none unless the data places users.
    pub fn places<'a>(&'a self, own: &'a OwnData) -> impl Iterator<Item = Point> + 'a {
        self.users.iter().map_while(|&user| own.positions()?.users.get(user as usize).copied())
    }
}

impl OwnData {
    /// Over the trace, once the tasks that one of `agents` agents gets in a slot are added up.
    pub fn ranges_of_sums(&self, agents: usize) -> Option<Ranges> {
        let (tasks, ticks) = (self.tasks()?, self.timeline.ticks);
        let is_dealt = tasks.user_ids.is_empty();
        let mut sums = vec![(0.0, 0.0); if is_dealt { agents } else { tasks.user_ids.len() }];
        let owner = |index: usize| {
            if is_dealt { index % agents } else { tasks.arrivals[index].user as usize }
        };
        let (mut ranges, mut first) = (Ranges::NONE, 0);
        for slot in tasks.arrivals.chunk_by(|a, b| a.time / ticks == b.time / ticks) {
            let indices = first..first + slot.len();
            for (index, arrival) in indices.clone().zip(slot) {
                let (size_mb, work) = &mut sums[owner(index)];
                (*size_mb, *work) = (*size_mb + arrival.size_mb, *work + arrival.work_gcycles);
            }
            first = indices.end;
            let taken = indices.map(|index| std::mem::take(&mut sums[owner(index)]));
            taken.filter(|sum| sum.0 > 0.0).for_each(|sum| ranges.widen(sum));
        }
        Some(ranges)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Playback {
    pub split: Split,
    /// The next slot of the trace, the slot at which its part ends, and the next arrival.
    slot: u64,
    end: u64,
    next: usize,
}

impl Playback {
    /// Goes to the start of a stretch of `slots` slots of the split. One that holds no task of the
    /// cast would count as a delay of 0, so it is drawn again.
    pub fn rewind(&mut self, own: &OwnData, cast: &Cast, slots: usize, seed: u64) {
        let Some(tasks) = own.tasks() else { return };
        let (part, ticks, slots) =
            (own.timeline.part(self.split), own.timeline.ticks, slots as u64);
        let last_start = part.start.max(part.end.saturating_sub(slots));
        let first_from =
            |slot: u64| tasks.arrivals.partition_point(|task| task.time < slot * ticks);
        let first_own = |slots: Range<u64>| {
            (first_from(slots.start)..first_from(slots.end))
                .find(|&index| cast.agent_of(own, index).is_some())
        };
        let mut rng = Rng::new(&[seed, START_STREAM]);
        let mut draw = || part.start + rng.below((last_start - part.start) as usize + 1) as u64;
        let mut starts = std::iter::repeat_with(&mut draw).take(MOST_DRAWS);
        let found = starts.find(|&start| first_own(start..part.end.min(start + slots)).is_some());
        // In a very sparse trace, the stretch begins at the task that follows a random slot.
        self.slot = found.unwrap_or_else(|| {
            let next = first_own(draw()..part.end).or_else(|| first_own(part.clone()));
            next.map_or(part.start, |index| last_start.min(tasks.arrivals[index].time / ticks))
        });
        (self.end, self.next) = (part.end, first_from(self.slot));
    }

    /// The next slot's tasks, each with its agent.
    pub fn advance<'a>(
        &mut self,
        own: &'a OwnData,
        cast: &'a Cast,
    ) -> impl Iterator<Item = (usize, &'a Arrival)> + use<'a> {
        let all = own.tasks().map_or(&[][..], |tasks| &tasks.arrivals);
        self.slot = (self.slot + 1).min(self.end);
        let (first, until) = (self.next, self.slot * own.timeline.ticks);
        self.next += all[first..].iter().take_while(|arrival| arrival.time < until).count();
        (first..self.next).filter_map(move |index| Some((cast.agent_of(own, index)?, &all[index])))
    }
}
