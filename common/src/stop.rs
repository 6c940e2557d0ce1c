//! A request to stop work, shared between threads.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long an update under way may take to finish, so that it can be checkpointed.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<OnceLock<Instant>>);

impl Stop {
    pub fn request(&self) {
        self.0.get_or_init(Instant::now);
    }

    pub fn is_requested(&self) -> bool {
        self.0.get().is_some()
    }

    /// Whether even work that is half done should be dropped.
    pub fn is_overdue(&self) -> bool {
        self.0.get().is_some_and(|since| since.elapsed() > GRACE)
    }
}
