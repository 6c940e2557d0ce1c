//! What on-policy algorithms build on: batches of decisions, advantages and minibatch descent.

mod actor_batch;
mod advantages;
mod decisions;
mod histories;
mod leave_one_out;
mod minibatch_rows;
mod minibatches;
mod sequences;

pub use actor_batch::ActorBatch;
pub use advantages::{CriticBatch, Gae};
pub use decisions::{Decision, Decisions};
pub use histories::{History, HistoryStep};
pub(crate) use minibatch_rows::TrainingRows;
pub use minibatch_rows::{Batch, RowsBySlot};
pub use minibatches::{Loss, Minibatch, Minibatches, Passes};
