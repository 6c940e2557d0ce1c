//! Wires Brink's crates into its commands. A program with scenarios of its own gets the whole
//! command line by calling [`main`] with a larger [`Catalog`].

mod cli;
mod cluster;
mod commands;
mod fingerprint;
mod input;
mod local;
mod output;
mod signals;

pub use brink_sim::Catalog;
pub use cli::main;
