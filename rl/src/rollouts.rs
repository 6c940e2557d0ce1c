//! How the training loop asks for episodes, from threads of its own or from a cluster's actors.

use std::ops::Range;
use std::sync::Arc;

use brink_common::{Episode, Halt, Purpose, Stop};

use crate::{Job, Policy};

#[derive(Clone)]
pub struct Assignment {
    pub job: Arc<Job>,
    pub purpose: Purpose,
    pub episodes: Range<u64>,
    /// `None` for a fixed policy, which the job names.
    pub policy: Option<Arc<Policy>>,
}

impl Assignment {
    /// Returns its episodes from `first` on: at least `count` of them if it has so many, and as many
    /// more as complete the last [`crate::Block`].
    pub fn part_from(&self, first: u64, count: u64) -> Range<u64> {
        let block = self.job.block_of(self.purpose, first + count - 1);
        first..self.episodes.end.min(block.episodes.end)
    }

    /// Cuts it into consecutive parts, as [`Self::part_from`] does.
    pub fn parts(&self, count: u64) -> impl Iterator<Item = Range<u64>> {
        let part_from = move |first| Some(self.part_from(first, count)).filter(|it| !it.is_empty());
        std::iter::successors(part_from(self.episodes.start), move |part| part_from(part.end))
    }
}

pub trait Rollouts: Sync {
    /// Returns at once. Dropping the delivery withdraws the order.
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery>;
}

pub trait Delivery: Send {
    /// Waits for the episodes: all of them, in index order, each passed by [`Job::check_episode`].
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt>;
}
