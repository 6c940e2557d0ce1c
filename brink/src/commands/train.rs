//! `brink train` and `brink resume`, which run an experiment in this process.

use std::process::ExitCode;

use brink_experiment::Submission;
use brink_store::{Planner, Store};

use super::status::Listing;
use crate::input::{ChoiceFlags, ComputeFlags, ExperimentFile, resolve};
use crate::local::{LocalTraining, Shard, Trained};
use crate::output::{Output, say};
use crate::signals::Interruption;
use crate::{Program, Scenarios};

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
    /// Import this environment in Python, which the folder was trained on
    #[arg(long, value_name = "MODULE:NAME")]
    env: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    computing: ComputeFlags,
    /// Train only part I of N, counting from 0 or from 1, beside other processes on the same folder
    #[arg(long, value_name = "I/N", default_value = "0/1", hide_default_value = true)]
    shard: Shard,
    #[command(flatten)]
    choices: ChoiceFlags,
    /// List the runs, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Train {
    pub fn run(self, program: Program<'_>, output: Output) -> anyhow::Result<ExitCode> {
        let draft = self.experiment.draft()?;
        let scenarios = program.for_file(&draft)?;
        let file = resolve(&draft, scenarios.catalog())?;
        let out = self.out.unwrap_or_else(|| format!("out/{}", file.experiment.name));
        self.options.run(program, &scenarios, &Store::open(&out)?, Some(&file), output)
    }
}

impl Resume {
    pub fn run(self, program: Program<'_>, output: Output) -> anyhow::Result<ExitCode> {
        let store = Store::open(&self.dir)?;
        let scenarios =
            program.for_folder(&store.revision()?.stored.experiment, self.env.as_deref())?;
        self.options.run(program, &scenarios, &store, None, output)
    }
}

impl Options {
    fn run(
        self,
        program: Program<'_>,
        scenarios: &Scenarios<'_>,
        store: &Store,
        file: Option<&Submission>,
        output: Output,
    ) -> anyhow::Result<ExitCode> {
        self.computing.threads.start()?;
        let stored = store.latest_revision()?.map(|latest| latest.stored.experiment);
        let build = scenarios.build(stored.as_ref(), file.map(|file| &file.experiment))?;
        let catalog = scenarios.catalog();
        let planner = Planner { store, catalog, build: &build, choices: &self.choices.into() };
        if self.dry_run {
            let plan = planner.plan(file)?;
            plan.notes.iter().for_each(|note| say!("{note}"));
            let own_part = self.shard.part_of(&plan.requested);
            let listing =
                Listing::new(&own_part, plan.requested.table_keys(catalog), &store.run_index()?)?;
            output.print(&listing, || listing.text())?;
            return Ok(ExitCode::SUCCESS);
        }
        let training = LocalTraining {
            planner,
            file,
            shard: self.shard,
            rollouts: scenarios.rollouts_for(self.computing.device),
            device: self.computing.device,
            checkpoint_every: self.computing.checkpoint_every,
            shows_progress: true,
            listener: None,
        };
        let interruption = Interruption::watch(store.location())?;
        let trained = training.run(&interruption.stop)?;
        let Trained { closing, has_failed, .. } = &trained;
        // The report is written even if the table cannot be printed, as when the terminal has
        // closed.
        let printed = output.print(closing, || closing.text());
        let report = trained.write_report(store, program.catalog);
        let signalled = interruption.exit_code().filter(|_| !closing.is_complete());
        if let (Err(_), Some(code)) = (&printed, signalled) {
            return Ok(code);
        }
        printed?;
        // In JSON the closing table is the whole answer.
        if let Some(report) = report.filter(|_| !output.json) {
            super::report::announce(&report, output)?;
        }
        Ok(signalled.unwrap_or(if *has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }))
    }
}
