//! Rollouts: episodes played by a policy, with the master's guidance where it is due.

mod decision;
mod local;
mod player;

pub use local::LocalRollouts;
pub use player::{Player, TraceSink};
