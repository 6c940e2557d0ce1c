//! `brink init`, which prints an experiment file to start from.

use std::process::ExitCode;

use brink_common::BadInput;
use brink_experiment::Catalog;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Init {
    /// The scenario: noma or ucmec
    #[arg(default_value = "noma")]
    kind: String,
}

impl Init {
    pub fn run(self, catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
        let kind = catalog.find(&self.kind).map_err(|error| BadInput(error.to_string()))?;
        let text = brink_experiment::file::template(catalog, kind);
        output.print(&text, || text.clone())?;
        Ok(ExitCode::SUCCESS)
    }
}
