//! The environments, their fixed policies and the master refiner. No I/O, no async.

mod catalog;
mod environment;
pub mod keys;
pub mod random;
mod shapes;

pub use catalog::{Catalog, ScenarioKind};
pub use environment::{Ending, Environment, Scenario, Stance, TraceRecord, View};
pub use shapes::{Condition, Distribution, Head, Shapes};
