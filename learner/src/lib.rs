//! The one training loop and its checkpoints. It asks for its episodes through
//! [`brink_rl::Rollouts`], and so neither knows nor cares where they are played.

mod carry_on;
mod checkpoint;
mod evaluation;
mod keeping;
mod session;
mod training;
mod validation;

pub use brink_rl::Device;
pub use evaluation::{Evaluation, evaluate};
pub use session::{LoggedMetrics, Observer, Session, SessionOutcome};
pub use training::Training;
