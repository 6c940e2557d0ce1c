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

pub trait Rollouts: Sync {
    /// Returns at once. Dropping the delivery withdraws the order.
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery>;
}

pub trait Delivery: Send {
    /// Waits for the episodes: all of them, in index order, each passed by [`Job::check_episode`].
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt>;
}
