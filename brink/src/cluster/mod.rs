//! The cluster's commands. Every flag can also come from a `BRINK_*` variable.

mod actor;
mod cluster_status;
mod flags;
mod learner;
mod requests;
mod status;
mod tuning;

pub use actor::ActorCommand;
pub use flags::RedisFlags;
pub use learner::LearnerCommand;
pub use requests::{CancelCommand, DeleteCommand, SubmitCommand};
pub use status::status;
pub use tuning::TuningCluster;

use tokio::runtime::Builder;

/// Runs `work` on a new runtime. It does not wait for blocking calls that are left, so a store that
/// hangs cannot delay an exit.
fn block_on<T>(workers: usize, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = match workers {
        0 | 1 => Builder::new_current_thread().enable_all().build()?,
        _ => Builder::new_multi_thread().worker_threads(workers).enable_all().build()?,
    };
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
