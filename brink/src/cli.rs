//! The command line, and the exit status.

use std::ffi::OsString;
use std::process::ExitCode;

use brink_common::BadInput;
use brink_experiment::Catalog;
use brink_store::StoreError;
use clap::{Parser, Subcommand};

use crate::commands::{export, init, keys, remove, report, simulate, status, train, tune};
use crate::output::{Output, say};
use crate::{Program, cluster};

/// Trains multi-agent schedulers for mobile edge computing.
#[derive(Parser)]
#[command(
    name = "brink",
    version,
    after_help = "Exit status: 0 done, 1 a run failed, 2 bad input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON value on standard output, and nothing else there
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole experiment in this process, or carry it on
    Train(train::Train),
    /// Carry an experiment on from its last checkpoints
    Resume(train::Resume),
    /// Search for each learned method's best settings, with the same number of trials for all
    Tune(tune::Tune),
    /// Show each run's state, progress, latest metric and time left
    Status(status::Status),
    /// Delete runs from an experiment's folder
    Remove(remove::Remove),
    /// Write the report page, with its figures and tables
    Report(report::Report),
    /// Play a fixed or trained policy and print its metrics
    Simulate(simulate::Simulate),
    /// Write a trained actor as an ONNX model, for deployment
    Export(export::Export),
    /// Print a commented experiment file to start from
    Init(init::Init),
    /// Print every key with its unit, default and limits
    Keys,
    /// Claim a cluster's runs and train them
    Learner(cluster::LearnerCommand),
    /// Play episodes for whichever of a cluster's learners need them
    Actor(cluster::ActorCommand),
    /// Queue an experiment on a cluster
    Submit(cluster::SubmitCommand),
    /// Stop a cluster's experiment at its next checkpoints
    Cancel(cluster::CancelCommand),
    /// Stop a cluster's experiment, and delete all its files
    Delete(cluster::DeleteCommand),
}

pub fn main(catalog: &Catalog) -> ExitCode {
    run(catalog, std::env::args_os())
}

/// The first argument is the program's name. It takes over the process's signals and `rayon`
/// pool, and may end the process, so it can be called once only.
pub fn run(catalog: &Catalog, arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    run_program(Program { catalog, interpreter: None }, arguments)
}

/// Does what [`run`] does, in a program that may also play environments in Python.
pub fn run_program(
    program: Program<'_>,
    arguments: impl IntoIterator<Item = OsString>,
) -> ExitCode {
    let catalog = program.catalog;
    let cli = Cli::parse_from(arguments);
    let output = Output { json: cli.json };
    let result = match cli.command {
        Command::Train(command) => command.run(program, output),
        Command::Resume(command) => command.run(program, output),
        Command::Tune(command) => command.run(program, output),
        Command::Status(command) => command.run(catalog, output),
        Command::Remove(command) => command.run(catalog, output),
        Command::Report(command) => command.run(catalog, output),
        Command::Simulate(command) => command.run(program, output),
        Command::Export(command) => command.run(program, output),
        Command::Init(command) => command.run(catalog, output),
        Command::Keys => keys::run(catalog, output),
        Command::Learner(command) => command.run(catalog).map(|()| ExitCode::SUCCESS),
        Command::Actor(command) => command.run(program).map(|()| ExitCode::SUCCESS),
        Command::Submit(command) => command.run(program, output).map(|()| ExitCode::SUCCESS),
        Command::Delete(command) => command.run(output).map(|()| ExitCode::SUCCESS),
        Command::Cancel(command) => command.run(output).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        say!("error: {error:#}");
        ExitCode::from(if is_bad_input(&error) { 2 } else { 1 })
    })
}

/// Returns whether the user can put the error right, which means exit status 2.
pub fn is_bad_input(error: &anyhow::Error) -> bool {
    error.is::<BadInput>()
        || matches!(error.downcast_ref(), Some(StoreError::Refused(_) | StoreError::Damaged(_)))
}
