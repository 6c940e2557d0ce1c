//! Wires Brink's crates into its commands. A program with scenarios or algorithms of its own gets
//! the whole command line by calling [`main`] with a larger [`Catalog`]. One that has its own way
//! of talking to the user, such as the Python package, calls [`LocalTraining`] and [`External`].

#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a closed stream")]

mod cli;
mod cluster;
mod commands;
mod fingerprint;
mod input;
mod local;
mod output;
mod program;
mod signals;

pub use brink_cluster::PythonWorkers;
pub use brink_experiment::Catalog;
pub use cli::{is_bad_input, main, run, run_program};
pub use commands::tune::tuning_text;
pub use fingerprint::this_build;
pub use input::{print_notes, read_draft};
pub use local::{
    Closing, External, Listener, LocalTraining, Shard, Trained, Trial, refresh_report,
};
pub use local::{LocalTuning, TUNED_FILE};
pub use program::{Interpreter, Program, Scenarios, UserEnvironment};

/// The allocator that Brink's own programs declare as their `#[global_allocator]`. A loss allocates
/// a node for each operation, so small networks train faster with it than with the C library's.
pub use mimalloc::MiMalloc as Allocator;

/// The built-in scenarios, and all that a variant of one or a new scenario is written with.
pub mod sim {
    pub use brink_experiment::Catalog;
    pub use brink_sim::*;
}

/// All that an algorithm is written with: distributions, batches, arrays and their gradients.
pub mod rl {
    pub use brink_common::{Halt, Trajectory};
    pub use brink_nn::{Adam, Array, Backend, Ensemble, Var};
    pub use brink_rl::*;
}
