//! Experiments: their files, sweeps and presets, the user's data, and how a stored one is revised.

mod catalog;
mod columns;
mod conflict;
pub mod data;
mod experiment;
pub mod file;
mod inherit;
mod initial_policy;
mod join;
mod lineage;
mod names;
mod policy_file;
pub mod presets;
pub mod python_env;
mod reading;
mod rename;
mod revise;
mod stored;
mod submission;
#[cfg(test)]
mod tests;

pub use brink_rl::constraints;
pub use catalog::Catalog;
pub use columns::meet_same_episodes;
pub use conflict::MethodComparison;
pub use experiment::{ALGORITHM_KEY, DIGEST_KEY, EPISODES_KEY, EVALUATION_EPISODES_KEY, EXTERNAL};
pub use experiment::{Experiment, MAX_RUNS, MethodPlan, Point, Row};
pub use experiment::{PYTHON_KIND, REPEATABLE_KEY, TUNING_KEY, WRAPPED};
pub use experiment::{changes, short_key, shown_key, shown_notes};
pub(crate) use experiment::{is_table_key, split_entry, table_key_of};
pub use initial_policy::InitialPolicy;
pub use names::{check_label, check_name};
pub use policy_file::PolicyFile;
pub(crate) use reading::{find_in_ancestors, read_limited};
pub use revise::{Revised, Reviser};
pub use stored::{Completion, Origin, StoredExperiment};
pub use submission::{InertSetting, Submission};
