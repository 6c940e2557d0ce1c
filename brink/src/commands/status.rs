use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use brink_common::experiment::{Experiment, Row, short_key};
use brink_common::{Progress, RunId, counted};
use brink_report::statistics::Estimate;
use brink_sim::keys::Value;
use brink_store::{RunState, Store, StoreError};
use serde::Serialize;

use crate::cluster;
use crate::output::{Output, table};

#[derive(clap::Args)]
pub struct Status {
    /// The experiment's folder, or s3://BUCKET/PREFIX; without it, the cluster at --redis
    dir: Option<String>,
    #[command(flatten)]
    cluster: cluster::RedisFlags,
}

impl Status {
    pub fn run(self, output: Output) -> anyhow::Result<ExitCode> {
        let Some(dir) = &self.dir else {
            return cluster::status(&self.cluster, output).map(|()| ExitCode::SUCCESS);
        };
        let store = Store::open(dir)?;
        let experiment = store.revision()?.experiment;
        let listing = Listing::read(&store, &experiment)?;
        output.print(&listing, || listing.text())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Every row of an experiment with its state.
#[derive(Serialize)]
pub struct Listing<'a> {
    name: &'a str,
    /// What each run's `figure` is.
    headline: &'a str,
    counts: BTreeMap<&'static str, usize>,
    runs: Vec<RunStatus<'a>>,
    #[serde(skip)]
    swept: Vec<&'a str>,
}

#[derive(Serialize)]
struct RunStatus<'a> {
    run: &'a RunId,
    method: &'a str,
    seed: u64,
    /// The swept keys that the method has.
    point: BTreeMap<&'a str, &'a Value>,
    state: &'static str,
    attempts: u32,
    episodes_done: u64,
    episodes: u64,
    resumed_at_update: u64,
    figure: Option<f64>,
    seconds_left: Option<f64>,
    mixed: bool,
    cause: Option<String>,
    #[serde(skip)]
    row: Row<'a>,
}

impl<'a> Listing<'a> {
    pub fn read(store: &Store, experiment: &'a Experiment) -> Result<Self, StoreError> {
        let survey = store.survey()?;
        Self::new(experiment, |id| Ok((survey.state(id)?, survey.attempts(id))))
    }

    /// `look` gives a run's state and how often it has been claimed.
    pub fn new(
        experiment: &'a Experiment,
        look: impl Fn(&RunId) -> Result<(RunState, u32), StoreError>,
    ) -> Result<Self, StoreError> {
        let (swept, headline) = (experiment.swept_keys(), experiment.headline());
        let (mut counts, mut runs) = (BTreeMap::new(), Vec::new());
        for row in experiment.rows() {
            let (state, attempts) = look(row.id)?;
            let (episodes, none) = (row.episodes(), Progress::default());
            let (state, progress, cause) = match state {
                RunState::Waiting => ("waiting", none, None),
                RunState::Running(progress) => ("running", progress, None),
                RunState::Interrupted(progress) => ("interrupted", progress, None),
                RunState::Failed(failure) => ("failed", none, Some(failure.cause)),
                RunState::Finished(result) => {
                    let (figure, mixed) =
                        (result.figures.get(headline).copied(), result.is_mixed());
                    ("finished", Progress { episodes_done: episodes, figure, mixed, ..none }, None)
                }
            };
            *counts.entry(state).or_default() += 1;
            runs.push(RunStatus {
                run: row.id,
                method: &row.method.name,
                seed: row.seed,
                point: row.method.values_at(row.point, &swept),
                state,
                attempts,
                episodes_done: progress.episodes_done,
                episodes,
                resumed_at_update: progress.resumed_at,
                figure: progress.figure,
                seconds_left: progress.seconds_left,
                mixed: progress.mixed,
                cause,
                row,
            });
        }
        Ok(Self { name: &experiment.name, headline, counts, runs, swept })
    }

    pub fn text(&self) -> String {
        let cells = |run: &RunStatus<'_>| {
            let settings = self.swept.iter().map(|key| run.row.method.text_at(run.row.point, key));
            let left =
                run.seconds_left.map(|s| indicatif::HumanDuration(Duration::from_secs(s as u64)));
            let mixed = run.mixed.then(|| "mixed builds".to_string());
            let rest = [
                run.seed.to_string(),
                run.state.to_string(),
                format!("{}/{}", run.episodes_done, run.episodes),
                run.figure.map(|figure| Estimate::of(&[figure]).to_string()).unwrap_or_default(),
                left.map(|left| format!("{left:#}")).unwrap_or_default(),
                run.cause.clone().or(mixed).unwrap_or_default(),
            ];
            [run.method.to_string()].into_iter().chain(settings).chain(rest).collect()
        };
        let header = (["method"].into_iter().chain(self.swept.iter().map(|key| short_key(key))))
            .chain(["seed", "state", "episodes", self.headline, "left", "note"]);
        let counts: Vec<_> = self.counts.iter().map(|(state, n)| format!("{n} {state}")).collect();
        let (table, total) =
            (table(header, self.runs.iter().map(cells)), counted(self.runs.len(), "run"));
        format!("{table}\n{}: {total}, {}", self.name, counts.join(", "))
    }
}
