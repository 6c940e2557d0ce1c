//! Processes that play environments in Python, since one process runs Python on one core at a time.

mod child;
mod pool;
mod process;

pub use child::serve_worker;
pub use pool::{ActorWorkers, WorkerError, WorkerPool, say};
pub use process::Launch;
