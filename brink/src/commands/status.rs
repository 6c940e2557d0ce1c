//! `brink status`, which lists the runs of an experiment with their states.

use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;
use std::time::Duration;

use brink_common::keys::Value;
use brink_common::{Progress, RunId, counted};
use brink_experiment::{Catalog, Experiment, Row, shown_key};
use brink_report::statistics::Estimate;
use brink_store::{RunIndex, RunState, Store, StoreError};
use serde::Serialize;

use crate::cluster;
use crate::output::{Output, no_runs_text, table};

#[derive(clap::Args)]
pub struct Status {
    /// The experiment's folder, or s3://BUCKET/PREFIX; without it, the cluster at --redis
    dir: Option<String>,
    #[command(flatten)]
    cluster: cluster::RedisFlags,
}

impl Status {
    pub fn run(self, catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
        let Some(dir) = &self.dir else {
            return cluster::status(&self.cluster, output).map(|()| ExitCode::SUCCESS);
        };
        let store = Store::open(dir)?;
        let stored = store.revision()?.stored;
        let run_index = store.run_index()?;
        let experiment = run_index.shown(&stored);
        let mut listing = Listing::new(&experiment, experiment.table_keys(catalog), &run_index)?;
        let shown: HashSet<_> = experiment.rows().map(|row| row.id).collect();
        let has_files = |id: &&RunId| !shown.contains(id) && run_index.attempts(id) > 0;
        listing.set_aside = stored.unlisted.iter().filter(has_files).count();
        let is_empty = stored.experiment.methods.is_empty();
        output.print(&listing, || if is_empty { no_runs_text(&store) } else { listing.text() })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Every row of an experiment with its state.
#[derive(Serialize)]
pub struct Listing<'a> {
    name: &'a str,
    /// The name of the metric that is given for each run.
    headline: &'a str,
    counts: BTreeMap<&'static str, usize>,
    runs: Vec<RunStatus<'a>>,
    /// The number of runs that have files and are in no table, because they have been replaced or
    /// have left the file unfinished.
    set_aside: usize,
    #[serde(skip)]
    keys: Vec<&'a str>,
}

#[derive(Serialize)]
struct RunStatus<'a> {
    run: &'a RunId,
    method: &'a str,
    seed: u64,
    /// Those of the keys that tell the rows apart which the method has.
    point: BTreeMap<&'a str, &'a Value>,
    state: &'static str,
    attempts: u32,
    episodes_done: u64,
    episodes: u64,
    resumed_at_update: u64,
    #[serde(rename = "figure")]
    metric: Option<f64>,
    seconds_left: Option<f64>,
    mixed: bool,
    cause: Option<String>,
    #[serde(skip)]
    row: Row<'a>,
}

impl<'a> Listing<'a> {
    /// Each of `keys` gets a column.
    pub fn new(
        experiment: &'a Experiment,
        keys: Vec<&'a str>,
        run_index: &RunIndex<'_>,
    ) -> Result<Self, StoreError> {
        let headline = experiment.headline();
        let mut counts = BTreeMap::new();
        let mut runs = Vec::new();
        for row in experiment.rows() {
            let state = run_index.state(row.id)?;
            let attempts = run_index.attempts(row.id);
            let episodes = row.episodes();
            let progress = match &state {
                RunState::Running(progress) | RunState::Interrupted(progress) => progress.clone(),
                RunState::Finished(result) => Progress {
                    episodes_done: episodes,
                    metric: result.metrics.get(headline).copied(),
                    mixed: result.is_mixed(),
                    ..Progress::default()
                },
                _ => Progress::default(),
            };
            let (state, cause) = match state {
                RunState::Waiting => ("waiting", None),
                RunState::Running(_) => ("running", None),
                RunState::Interrupted(_) => ("interrupted", None),
                RunState::Failed(failure) => ("failed", Some(failure.cause)),
                RunState::Damaged(damage) => ("damaged", Some(damage)),
                RunState::Finished(_) => ("finished", None),
            };
            *counts.entry(state).or_default() += 1;
            runs.push(RunStatus {
                run: row.id,
                method: &row.method.name,
                seed: row.seed,
                point: row.method.values_at(row.point, &keys),
                state,
                attempts,
                episodes_done: progress.episodes_done,
                episodes,
                resumed_at_update: progress.resumed_at,
                metric: progress.metric,
                seconds_left: progress.seconds_left,
                mixed: progress.mixed,
                cause,
                row,
            });
        }
        Ok(Self { name: &experiment.name, headline, counts, runs, set_aside: 0, keys })
    }

    pub fn text(&self) -> String {
        let cells = |run: &RunStatus<'_>| {
            let settings = self.keys.iter().map(|key| run.row.method.text_at(run.row.point, key));
            let left = run
                .seconds_left
                .map(|seconds| indicatif::HumanDuration(Duration::from_secs(seconds as u64)));
            let mixed = run.mixed.then(|| "mixed builds".to_string());
            let rest = [
                run.seed.to_string(),
                run.state.to_string(),
                format!("{}/{}", run.episodes_done, run.episodes),
                run.metric.map(|metric| Estimate::of(&[metric]).to_string()).unwrap_or_default(),
                left.map(|left| format!("{left:#}")).unwrap_or_default(),
                run.cause.clone().or(mixed).unwrap_or_default(),
            ];
            [run.method.to_string()].into_iter().chain(settings).chain(rest).collect()
        };
        let header = (["method"].into_iter().chain(self.keys.iter().map(|key| shown_key(key))))
            .chain(["seed", "state", "episodes", self.headline, "left", "note"]);
        let table = table(header, self.runs.iter().map(cells));
        let mut counts = vec![counted(self.runs.len(), "run")];
        counts.extend(self.counts.iter().map(|(state, count)| format!("{count} {state}")));
        let mut text = format!("{table}\n{}: {}", self.name, counts.join(", "));
        if self.set_aside > 0 {
            let runs = counted(self.set_aside, "more run");
            text += &format!("\nSet aside, since the file no longer asks for them: {runs}");
        }
        text
    }
}
