//! The words that all of Brink shares: keys, seeding, the environment interface and trajectories.
//! It does no I/O.

mod batch;
mod curve;
mod env_spec;
mod environment;
mod episode;
pub mod keys;
mod kind;
mod latency;
pub mod legend;
mod lockstep;
pub mod picture;
mod progress;
pub mod random;
pub mod seeding;
mod shapes;
mod spec;
mod stop;

pub use batch::{BatchEnvironment, Batching, Lane};
pub use curve::LearningCurve;
pub use env_spec::{AgentGroup, EnvSpec};
pub use environment::{Ending, Environment, Life, Scenario, Split, TraceRecord, View};
pub use environment::{Stance, Stances};
pub use episode::{Episode, Guidance, Purpose, Trajectory, mean_rows};
pub use kind::ScenarioKind;
pub use latency::TaskLatencies;
pub use progress::Progress;
pub use shapes::{Condition, Distribution, Head, Shapes};
pub use spec::{RunId, RunSpec, Settings, section, toml_lines};
pub use stop::{Halt, Stop};

/// A mistake in what the user gave, as one line that names the cause. It means exit status 2.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Such as "1 run" or "3 runs".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
