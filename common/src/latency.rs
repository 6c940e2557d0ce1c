//! The distribution of tasks' latencies, when some tasks are still unfinished at an episode's end.

/// Counts of tasks, indexed by a whole number of slots. The two lists are equally long.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskLatencies {
    pub slot_s: f64,
    /// The tasks that finished after exactly that many slots.
    pub finished: Vec<u64>,
    /// The tasks that were unfinished at the end after that many slots, and so take longer.
    pub unfinished: Vec<u64>,
}

impl TaskLatencies {
    /// Makes room for a task of so many slots.
    pub fn extend_to(&mut self, slots: usize) {
        if self.finished.len() <= slots {
            self.finished.resize(slots + 1, 0);
            self.unfinished.resize(slots + 1, 0);
        }
    }

    /// Pools the tasks of another episode with these.
    pub fn add(&mut self, other: &Self) {
        self.slot_s = other.slot_s;
        for (slots, count) in other.finished.iter().enumerate() {
            self.extend_to(slots);
            self.finished[slots] += count;
            self.unfinished[slots] += other.unfinished[slots];
        }
    }

    /// Returns, for each number of slots, the share of tasks that take longer.
    ///
    /// This is the Kaplan–Meier estimate, in which an unfinished task goes on like the other tasks
    /// that reached its age. Leaving it out, or counting it as finished, would reward starving it.
    pub fn survival(&self) -> Vec<f64> {
        let mut at_risk: u64 = self.finished.iter().chain(&self.unfinished).sum();
        let mut share = if at_risk > 0 { 1.0 } else { 0.0 };
        let next_share = |(&finished, &unfinished): (&u64, &u64)| {
            share *= 1.0 - finished as f64 / at_risk.max(1) as f64;
            at_risk -= finished + unfinished;
            share
        };
        self.finished.iter().zip(&self.unfinished).map(next_share).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_task_goes_on_like_those_that_reached_its_age() {
        let finished = vec![0, 1, 1, 0, 1];
        let unfinished = vec![0, 1, 0, 0, 0];
        let mut latencies = TaskLatencies { slot_s: 1.0, finished, unfinished };
        // One of four finishes in a slot. Of the two that are seen in a second slot, one does.
        let expected = [1.0, 0.75, 0.375, 0.375, 0.0];
        assert_eq!(latencies.survival(), expected);
        latencies.add(&latencies.clone());
        assert_eq!(latencies.finished, [0, 2, 2, 0, 2]);
        assert_eq!(latencies.survival(), expected);
    }
}
