//! The extension module `brink._native`. The public classes and functions are in Python, and wrap
//! these.

mod batch;
mod calling_thread;
mod evaluate;
mod folder;
mod input;
mod parallel;
mod policy;
mod seeded_scenario;
mod stepper;
mod train;
mod user_env;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: brink::Allocator = brink::Allocator;

/// Runs the whole command line, and returns the exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let code = py.detach(|| brink::run(&brink::Catalog::default(), arguments));
    // `ExitCode` does not expose its number, so search for it.
    (0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        batch::Batch, evaluate::evaluate, main, parallel::Parallel, policy::Policy,
        seeded_scenario::SeededScenario, train::train,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
