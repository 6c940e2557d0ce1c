use std::collections::HashSet;
use std::process::ExitCode;

use brink_common::experiment::Experiment;
use brink_sim::Catalog;
use brink_store::{Plan, Store};

use super::status::Listing;
use crate::fingerprint::this_build;
use crate::input::{Computing, ExperimentFile};
use crate::local::{Closing, OtherBuilds, Runner, Shard};
use crate::output::{Output, counted};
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
        let (experiment, survey) = (store.revision()?.experiment, store.survey()?);
        // Nothing is mixed by leaving a finished experiment as it is.
        self.options.other_builds.keep |= experiment.rows().all(|row| survey.has_finished(row.id));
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
        let plan = store.plan_revision(experiment, &build)?;
        if self.dry_run {
            let mine = self.shard.part_of(experiment);
            let listing = Listing::read(store, &mine)?;
            output.print(&listing, || listing.text())?;
        }
        // The folder may hold more runs than the file lists, and they share its results.
        let (survey, whole) = (store.survey()?, plan.experiment().clone());
        let stale = self.other_builds.stale_runs(&whole, &survey, &build)?;
        if !stale.is_empty() {
            eprintln!("to be deleted and trained again: {}", counted(stale.len(), "run"));
        }
        if self.dry_run {
            return Ok(ExitCode::SUCCESS);
        }
        let interruption = Interruption::watch()?;
        let has_changed = matches!(plan, Plan::New(_));
        store.adopt(plan, experiment)?;

        let listed: HashSet<_> = experiment.rows().map(|row| row.id).collect();
        let mut runs = self.shard.runs_of(experiment);
        let unlisted =
            self.shard.runs_of(&whole).into_iter().filter(|run| !listed.contains(run.id));
        runs.extend(unlisted.filter(|run| stale.contains(run.id)));
        runs.retain(|run| stale.contains(run.id) || !survey.has_finished(run.id));
        let runner = Runner {
            catalog,
            store,
            experiment,
            build: &build,
            computing: &self.computing,
            stale: &stale,
            stop: &interruption.stop,
        };
        runner.run_all(&runs)?;
        store.refresh_results()?;

        let closing = Closing::read(store, experiment)?;
        output.print(&closing, || closing.text())?;
        super::report::after_training(store, catalog, has_changed || !runs.is_empty(), output);
        let has_failed = runs.iter().any(|run| closing.has_failed(run.id));
        let signalled = interruption.exit_code().filter(|_| !closing.is_complete());
        Ok(signalled.unwrap_or(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }))
    }
}
