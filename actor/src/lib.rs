//! Rollouts: episodes played by a policy, with the master's guidance where it is due.

mod background;
mod local;
mod player;

pub use background::BackgroundRollouts;
pub use local::{LocalRollouts, play_in_turn};
pub use player::{Player, TraceSink};
