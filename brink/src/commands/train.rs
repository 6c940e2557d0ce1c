use std::process::ExitCode;

use brink_actor::LocalRollouts;
use brink_common::experiment::Experiment;
use brink_sim::Catalog;
use brink_store::Store;

use super::status::Listing;
use crate::fingerprint::this_build;
use crate::input::{Computing, ExperimentFile};
use crate::local::{LocalTraining, OtherBuilds, Shard, Trained};
use crate::output::Output;
use crate::signals::Interruption;

#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    experiment: ExperimentFile,
    /// Where results go [default: out/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Resume {
    /// The experiment's folder
    dir: String,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    computing: Computing,
    /// Train only part I of N, counting from 0 or from 1, beside other processes on the same folder
    #[arg(long, value_name = "I/N", default_value = "0/1", hide_default_value = true)]
    shard: Shard,
    #[command(flatten)]
    other_builds: OtherBuilds,
    /// List the runs, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Train {
    pub fn run(self, catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
        let experiment = self.experiment.resolve(catalog)?;
        let store = Store::open(&self.out.unwrap_or_else(|| format!("out/{}", experiment.name)))?;
        self.options.carry_on(catalog, &store, &experiment, output)
    }
}

impl Resume {
    pub fn run(mut self, catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
        let store = Store::open(&self.dir)?;
        let experiment = self.options.other_builds.resuming(&store)?;
        self.options.carry_on(catalog, &store, &experiment, output)
    }
}

impl Options {
    fn carry_on(
        self,
        catalog: &Catalog,
        store: &Store,
        experiment: &Experiment,
        output: Output,
    ) -> anyhow::Result<ExitCode> {
        self.computing.threads.start()?;
        let build = this_build(catalog)?;
        let training = LocalTraining {
            catalog,
            store,
            experiment,
            build: &build,
            other_builds: &self.other_builds,
            shard: self.shard,
            rollouts: &LocalRollouts,
            device: self.computing.device,
            checkpoint_every: self.computing.checkpoint_every,
            shows_progress: true,
        };
        if self.dry_run {
            let survey = store.survey()?;
            let (plan, mine) = (training.plan(&survey)?, self.shard.part_of(experiment));
            let listing = Listing::read(store, &mine)?;
            output.print(&listing, || listing.text())?;
            training.rehearse(&plan, &survey)?;
            return Ok(ExitCode::SUCCESS);
        }
        let interruption = Interruption::watch()?;
        let trained = training.run(&interruption.stop)?;
        let Trained { closing, has_failed, .. } = &trained;
        output.print(closing, || closing.text())?;
        // In JSON the closing table is the whole answer.
        if let Some(report) = trained.write_report(store, catalog).filter(|_| !output.json) {
            super::report::announce(&report, output)?;
        }
        let signalled = interruption.exit_code().filter(|_| !closing.is_complete());
        Ok(signalled.unwrap_or(if *has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }))
    }
}
