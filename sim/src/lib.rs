//! The environments, their fixed policies and the master refiner. No I/O, no async.

pub mod data;
mod limits;
mod logarithm;
mod master;
mod mobility;
pub mod noma;
mod observation;
mod outage;
mod trace;
pub mod ucmec;
mod units;
mod variant;

// The interface is exported with the scenarios, since whoever builds on them needs all of it.
pub use brink_common::{AgentGroup, EnvSpec, Stances};
pub use brink_common::{Condition, Distribution, Ending, Environment, Head, Life, Scenario};
pub use brink_common::{ScenarioKind, Shapes, Stance, TaskLatencies, TraceRecord, View};
pub use brink_common::{choices, keys, legend, picture, random};
pub use master::Master;
pub use variant::{Base, Outcome, Variant, variant_kind};
