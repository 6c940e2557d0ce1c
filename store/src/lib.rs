//! The layout of an experiment's files. The store is the truth: whatever else is lost, an
//! experiment carries on from here. Calls block, so async code makes them on a blocking thread.
//!
//! ```text
//! experiment/000001.json             revisions of the list of runs; the highest counts
//! requests/000001.json               what a cluster was asked: submit or cancel
//! data/SORT-HASH.csv                 the user's own positions and tasks
//! policies/policy-HASH.safetensors   the policies that runs start from
//! results.csv                        derived from the runs' results
//! report.html, figures/, tables/     likewise
//! state/RUN/000001.claim.json        an attempt's fence; then its progress, result or failure
//! runs/RUN/attempt-1/…               checkpoints, replay, curves, policy, evaluation, configuration
//! runs/RUN/events.out.tfevents.…     the curves, for TensorBoard
//! locks/RUN                          directories only
//! ```

mod attempt;
mod builds;
mod checkpoints;
mod data;
mod integrity;
mod lock;
mod objects;
mod plan;
mod policies;
mod published;
mod records;
mod removal;
mod requests;
mod results;
mod revisions;
mod run_index;
mod s3;
mod segments;
mod store_root;
mod tables;
mod tensorboard;

pub use attempt::{Artifacts, Attempt, TrainedPolicies};
pub use builds::{Build, Probes};
pub use checkpoints::{CheckpointName, RunFiles};
pub use lock::RunLock;
pub use objects::{Store, StoreError};
pub use plan::{Choices, Plan, Planner};
pub use published::RunTable;
pub use records::{Claim, Failure, RunResult};
pub use requests::StoredRequest;
pub use revisions::Revision;
pub use run_index::{RunIndex, RunState};
pub use segments::SegmentName;
pub use store_root::StoreRoot;
