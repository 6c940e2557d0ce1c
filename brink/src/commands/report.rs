//! `brink report`, which writes the report of one or more experiments.

use std::process::ExitCode;

use brink_common::BadInput;
use brink_experiment::Catalog;
use brink_report::interval::CentralStatistic;
use brink_report::{IntervalKind, Options};
use brink_store::Store;

use crate::input::Threads;
use crate::output::{Output, say};

#[derive(clap::Args)]
pub struct Report {
    /// Experiments' folders or s3:// prefixes; the report goes into the first
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<String>,
    /// Show this method; repeat it to pick several, in order [default: all]
    #[arg(long = "method", value_name = "NAME")]
    methods: Vec<String>,
    /// Show a method under another name
    #[arg(long = "label", value_name = "NAME=LABEL")]
    labels: Vec<String>,
    /// The method that differences are taken from [default: the first shown]
    #[arg(long, value_name = "NAME")]
    against: Option<String>,
    /// Compare methods at this value of a swept key [default: its usual value]
    #[arg(long, value_name = "KEY=VALUE")]
    at: Vec<String>,
    /// What stands for a method's seeds
    #[arg(long, value_enum, default_value = "mean")]
    statistic: Statistic,
    /// What bands, whiskers and brackets show
    #[arg(long, value_enum, default_value = "widened")]
    interval: Interval,
    #[command(flatten)]
    threads: Threads,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Statistic {
    Mean,
    /// The interquartile mean
    Iqm,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Interval {
    /// A 95% bootstrap interval over seeds, widened to hold Student's
    Widened,
    /// The percentile bootstrap alone, which is too narrow with few seeds
    Bootstrap,
    /// One standard deviation over evaluation episodes
    Episodes,
}

impl Report {
    pub fn run(self, catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
        let options = self.options()?;
        let stores = self.dirs.iter().map(|dir| Store::open(dir)).collect::<Result<Vec<_>, _>>()?;
        self.threads.start()?;
        let report = brink_report::write(&stores, &options, catalog)?;
        report.warnings.iter().for_each(|warning| say!("{warning}"));
        announce(&report, output)?;
        Ok(ExitCode::SUCCESS)
    }

    fn options(&self) -> Result<Options, BadInput> {
        let centre = match (self.statistic, self.interval) {
            (Statistic::Iqm, Interval::Episodes) => {
                return Err(BadInput("--interval episodes goes with the mean, not iqm".into()));
            }
            (Statistic::Iqm, _) => CentralStatistic::InterquartileMean,
            (Statistic::Mean, _) => CentralStatistic::Mean,
        };
        Ok(Options {
            methods: self.methods.clone(),
            labels: self.labels.clone(),
            against: self.against.clone(),
            at: self.at.clone(),
            centre,
            spread: match self.interval {
                Interval::Widened => IntervalKind::Widened,
                Interval::Bootstrap => IntervalKind::Bootstrap,
                Interval::Episodes => IntervalKind::Episodes,
            },
        })
    }
}

pub fn announce(report: &brink_report::Report, output: Output) -> anyhow::Result<()> {
    output.print(report, || format!("Report: {}", report.page))
}
