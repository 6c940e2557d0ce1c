//! What on-policy algorithms build on: batches of decisions, advantages and minibatch descent.

mod actor_batch;
mod advantages;
mod decisions;
mod leave_one_out;
mod minibatches;
mod sequences;

pub use actor_batch::ActorBatch;
pub use advantages::{CriticBatch, Gae};
pub use decisions::{Decision, Decisions};
pub use minibatches::{Batch, Loss, Minibatch, Minibatches, Passes, RowsBySlot};
