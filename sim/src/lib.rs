//! The environments, their fixed policies and the master refiner. No I/O, no async.

mod catalog;
mod environment;
pub mod keys;
pub mod legend;
mod limits;
mod logarithm;
mod master;
mod mobility;
pub mod noma;
mod outage;
pub mod picture;
pub mod random;
mod shapes;
mod sight;
mod trace;
pub mod ucmec;
mod units;

pub use catalog::{Catalog, ScenarioKind};
pub use environment::{Ending, Environment, Scenario, Stance, TraceRecord, View};
pub use shapes::{Condition, Distribution, Head, Shapes};
