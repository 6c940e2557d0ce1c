//! The environments, their fixed policies and the master refiner. No I/O, no async.

mod catalog;
pub mod data;
mod environment;
pub mod keys;
pub mod legend;
mod limits;
mod logarithm;
mod master;
mod mobility;
pub mod noma;
mod observation;
mod outage;
pub mod picture;
pub mod random;
mod shapes;
mod trace;
pub mod ucmec;
mod units;
mod variant;

pub use catalog::{Catalog, ScenarioKind};
pub use environment::{Ending, Environment, Life, Scenario, Stance, TraceRecord, View};
pub use master::Master;
pub use shapes::{Condition, Distribution, Head, Shapes};
pub use variant::{Base, Outcome, Variant};
