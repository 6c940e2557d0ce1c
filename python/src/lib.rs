//! `brink._native`. The public classes and functions are in Python, around these.

mod batch;
mod caller;
mod evaluate;
mod folder;
mod foreign;
mod input;
mod parallel;
mod play;
mod policy;
mod train;
mod world;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;

/// The whole command line. Returns the exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let code = py.detach(|| brink::run(&brink::Catalog::default(), arguments));
    (0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        batch::Batch, evaluate::evaluate, main, parallel::Parallel, policy::Policy, train::train,
        world::World,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
