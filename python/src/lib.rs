//! The extension module `brink._native`. The public classes and functions are in Python, and wrap
//! these.

mod batch;
mod calling_thread;
mod evaluate;
mod folder;
mod input;
mod parallel;
mod policy;
mod rollouts;
mod seeded_scenario;
mod stepper;
mod train;
mod user_env;
mod user_scenario;
mod workers;

use std::ffi::OsString;
use std::process::ExitCode;

use brink::{Catalog, Program};
use pyo3::prelude::*;

use crate::user_env::Caller;

#[global_allocator]
static ALLOCATOR: brink::Allocator = brink::Allocator;

/// Runs the whole command line, and returns the exit status.
#[pyfunction]
fn main(arguments: Vec<OsString>, source: &Bound<'_, PyAny>) -> PyResult<u8> {
    let mut caller = Caller::new(source)?;
    caller.is_command_line = true;
    let program = Program { catalog: &Catalog::default(), interpreter: Some(&caller) };
    let code = caller.thread.serve(source.py(), || brink::run_program(program, arguments))?;
    // `ExitCode` does not expose its number, so search for it.
    Ok((0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        batch::Batch,
        evaluate::evaluate,
        main,
        parallel::Parallel,
        policy::{Policy, PolicyGroup},
        seeded_scenario::SeededScenario,
        train::{train, tune},
        workers::serve_worker,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
