//! A request to stop work, shared between threads.

use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

#[derive(Clone, Debug, Default)]
pub struct Stop {
    requested_at: Arc<OnceLock<Instant>>,
    /// Shared by the threads that are writing a checkpoint.
    saving: Arc<RwLock<()>>,
}

impl Stop {
    /// How long an update under way may take to finish, so that it can be checkpointed.
    pub const GRACE: Duration = Duration::from_secs(5);

    pub fn request(&self) {
        self.requested_at.get_or_init(Instant::now);
    }

    pub fn is_requested(&self) -> bool {
        self.requested_at.get().is_some()
    }

    /// Whether even work that is half done should be dropped.
    pub fn is_overdue(&self) -> bool {
        self.requested_at.get().is_some_and(|since| since.elapsed() > Self::GRACE)
    }

    /// Held while a checkpoint is written, which the end of the process should wait for.
    pub fn saving(&self) -> RwLockReadGuard<'_, ()> {
        self.saving.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the checkpoints under way. No other begins while this is held.
    pub fn between_checkpoints(&self) -> RwLockWriteGuard<'_, ()> {
        self.saving.write().unwrap_or_else(PoisonError::into_inner)
    }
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
    /// Makes a failure of what `catch_unwind` caught.
    pub fn from_panic(panic: Box<dyn std::any::Any + Send>) -> Self {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied());
        Self::Failed(message.unwrap_or("a panic").to_string())
    }
}
