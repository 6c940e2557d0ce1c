//! Rollouts: episodes played by a policy, with the master's guidance where it is due.

mod background;
mod batch;
mod local;
mod player;
mod reference;

pub use background::{BackgroundRollouts, PlayChunk, order_in_chunks};
pub use batch::render_batch;
pub use local::{LocalRollouts, play_in_turn};
pub use player::{Player, TraceSink};
