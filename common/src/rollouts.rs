//! How the training loop asks for episodes, from threads of its own or from a cluster's actors.

use std::ops::Range;
use std::sync::Arc;

use brink_sim::data::Split;

use crate::{Episode, Job, Policy, Stop};

/// Each purpose has episodes of its own. The numbers seed them: never change one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Sampled actions, the master's guidance, and a trajectory.
    Training = 0,
    /// The periodic evaluation during training: the likeliest action, figures only.
    Validation = 1,
    /// The final evaluation, played in the same way.
    Evaluation = 2,
}

impl Purpose {
    pub fn split(self) -> Split {
        if self == Self::Training { Split::Training } else { Split::HeldOut }
    }
}

#[derive(Clone)]
pub struct Assignment {
    pub job: Arc<Job>,
    pub purpose: Purpose,
    pub episodes: Range<u64>,
    /// `None` for a fixed policy, which the job names.
    pub policy: Option<Arc<Policy>>,
}

/// Why work ended early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error("stopped")]
    Stopped,
    /// The run cannot go on, and trying again would end the same way.
    #[error("{0}")]
    Failed(String),
}

impl Halt {
    /// From what `catch_unwind` caught.
    pub fn from_panic(panic: Box<dyn std::any::Any + Send>) -> Self {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied());
        Self::Failed(message.unwrap_or("a panic").to_string())
    }
}

pub trait Rollouts: Sync {
    /// Returns at once. Dropping the delivery withdraws the order.
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery>;
}

pub trait Delivery: Send {
    /// Waits for the episodes: all of them, in index order, each passed by [`Episode::check`].
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt>;
}
