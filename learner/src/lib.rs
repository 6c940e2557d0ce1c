//! The algorithms and the one training loop, which asks for its episodes through
//! [`brink_rl::Rollouts`] and so neither knows nor cares where they are played.

mod carry_on;
mod checkpoint;
mod device;
mod evaluation;
mod keeping;
mod off_policy;
mod ppo;
mod replay;
mod session;
mod trainer;
mod training;
mod validation;

pub use device::Device;
pub use evaluation::evaluate;
pub use session::{Observer, Outcome, Session};
pub use training::Training;
