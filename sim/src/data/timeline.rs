//! A trace as slots, and its cut into a part to train on and a part to evaluate on.

use std::ops::Range;

use super::{Clock, Split, Tasks};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// The number of ticks of the trace's clock in a slot.
    pub ticks: u64,
    /// The slots of each [`Split`]. The two are equal if nothing is held out.
    training: Range<u64>,
    held_out: Range<u64>,
}

impl Timeline {
    /// Splits the trace for episodes of `slots` slots, and returns a note on the split for the
    /// user.
    pub fn new(tasks: &Tasks, slots: u64, slot_s: f64, held_out_share: f64) -> (Self, String) {
        let ticks = match tasks.clock {
            Clock::Slots => 1,
            Clock::Microseconds => ((slot_s * 1e6).round() as u64).max(1),
        };
        let count = tasks.arrivals.len();
        let first = tasks.arrivals[0].time / ticks;
        let last = tasks.arrivals[count - 1].time / ticks;
        // A quiet start that is shorter than an episode is part of the trace. A longer one, such as
        // the years before a timestamp, is skipped.
        let whole = if first < slots { 0 } else { first }..last + 1;
        let length = whole.end - whole.start;
        let mut training = whole.clone();
        let mut held_out = whole.clone();
        let split_note = if length < slots {
            format!(
                "an episode has {slots}, so every episode plays the same tasks and then none: \
                 evaluation is on the tasks trained on"
            )
        } else if held_out_share == 0.0 {
            "none is held out, so evaluation is on the tasks trained on".to_string()
        } else if length < 2 * slots {
            format!(
                "holding some out takes {} slots, so evaluation is on the tasks trained on",
                2 * slots
            )
        } else {
            let held_out_slots =
                ((length as f64 * held_out_share).round() as u64).clamp(slots, length - slots);
            training.end = whole.end - held_out_slots;
            held_out.start = whole.end - held_out_slots;
            format!("the last {held_out_slots} slots are held out for evaluation")
        };
        let is_sparse = (count as f64) < length as f64 / slots as f64;
        let sparse_note = if is_sparse {
            "; that is under one task an episode: check the unit of time"
        } else {
            ""
        };
        let users = match tasks.user_ids.len() {
            0 => "not named".to_string(),
            users => users.to_string(),
        };
        let work = if tasks.has_work() { "given" } else { "drawn" };
        let summary = format!("tasks: {count}, users: {users}, work: {work}, slots: {length}");
        (Self { ticks, training, held_out }, format!("{summary}; {split_note}{sparse_note}"))
    }

    /// The time on the trace's clock from which nothing is trained on.
    pub fn end_of_training(&self) -> u64 {
        self.training.end * self.ticks
    }

    /// The time from which evaluation draws, if it claims to be held out.
    pub fn start_of_held_out(&self) -> Option<u64> {
        (self.training != self.held_out).then_some(self.held_out.start * self.ticks)
    }

    pub fn part(&self, split: Split) -> Range<u64> {
        match split {
            Split::Training => self.training.clone(),
            Split::HeldOut => self.held_out.clone(),
        }
    }
}
