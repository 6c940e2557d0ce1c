//! A trace as slots, and its cut into a part to train on and a part to evaluate on.

use std::ops::Range;

use super::{Clock, Split, Tasks};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// Of the trace's clock, in a slot.
    pub ticks: u64,
    /// The slots of each [`Split`].
    parts: [Range<u64>; 2],
}

impl Timeline {
    /// Also returns what the user should know of the cut.
    pub fn new(tasks: &Tasks, slots: u64, slot_s: f64, share: f64) -> (Self, String) {
        let ticks = match tasks.clock {
            Clock::Slots => 1,
            Clock::Microseconds => ((slot_s * 1e6).round() as u64).max(1),
        };
        let count = tasks.arrivals.len();
        let [first, last] = [0, count - 1].map(|index| tasks.arrivals[index].time / ticks);
        // A quiet start is part of the trace; the years before a date are not.
        let whole = if first < slots { 0 } else { first }..last + 1;
        let length = whole.end - whole.start;
        let mut parts = [whole.clone(), whole.clone()];
        let cut = if length < slots {
            format!(
                "an episode has {slots}, so every episode plays the same tasks and then none: \
                 evaluation is on the tasks trained on"
            )
        } else if share == 0.0 {
            "none is held out, so evaluation is on the tasks trained on".to_string()
        } else if length < 2 * slots {
            format!(
                "holding some out takes {} slots, so evaluation is on the tasks trained on",
                2 * slots
            )
        } else {
            let held = ((length as f64 * share).round() as u64).clamp(slots, length - slots);
            parts = [whole.start..whole.end - held, whole.end - held..whole.end];
            format!("the last {held} slots are held out for evaluation")
        };
        let is_sparse = (count as f64) < length as f64 / slots as f64;
        let sparse = if is_sparse {
            "; that is under one task an episode: check the unit of time"
        } else {
            ""
        };
        let users = match tasks.user_ids.len() {
            0 => "not named".to_string(),
            users => users.to_string(),
        };
        let work = if tasks.has_work() { "given" } else { "drawn" };
        let found = format!("tasks: {count}, users: {users}, work: {work}, slots: {length}");
        (Self { ticks, parts }, format!("{found}; {cut}{sparse}"))
    }

    /// The time on the trace's clock from which nothing is trained on.
    pub fn end_of_training(&self) -> u64 {
        self.parts[Split::Training as usize].end * self.ticks
    }

    /// The time from which evaluation draws, if it claims to be held out.
    pub fn start_of_held_out(&self) -> Option<u64> {
        let [trained, held] = &self.parts;
        (trained != held).then_some(held.start * self.ticks)
    }

    pub fn part(&self, split: Split) -> Range<u64> {
        self.parts[split as usize].clone()
    }
}
