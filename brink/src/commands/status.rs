use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;
use std::time::Duration;

use brink_common::keys::Value;
use brink_common::{Progress, RunId, counted};
use brink_experiment::{Catalog, Experiment, Row, shown_key};
use brink_report::statistics::Estimate;
use brink_store::{RunState, Store, StoreError, Survey};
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
        let survey = store.survey()?;
        let experiment = survey.shown(&stored);
        let mut listing = Listing::new(&experiment, experiment.table_keys(catalog), &survey)?;
        let shown: HashSet<_> = experiment.rows().map(|row| row.id).collect();
        let has_files = |id: &&RunId| !shown.contains(id) && survey.attempts(id) > 0;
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
    /// What each run's `figure` is.
    headline: &'a str,
    counts: BTreeMap<&'static str, usize>,
    runs: Vec<RunStatus<'a>>,
    /// Runs that have files and are in no table: replaced, or unfinished and no longer listed.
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
    figure: Option<f64>,
    seconds_left: Option<f64>,
    mixed: bool,
    cause: Option<String>,
    #[serde(skip)]
    row: Row<'a>,
}

impl<'a> Listing<'a> {
    /// `keys` get a column each.
    pub fn new(
        experiment: &'a Experiment,
        keys: Vec<&'a str>,
        survey: &Survey<'_>,
    ) -> Result<Self, StoreError> {
        let headline = experiment.headline();
        let (mut counts, mut runs) = (BTreeMap::new(), Vec::new());
        for row in experiment.rows() {
            let state = survey.state(row.id)?;
            let attempts = survey.attempts(row.id);
            let (episodes, none) = (row.episodes(), Progress::default());
            let (state, progress, cause) = match state {
                RunState::Waiting => ("waiting", none, None),
                RunState::Running(progress) => ("running", progress, None),
                RunState::Interrupted(progress) => ("interrupted", progress, None),
                RunState::Failed(failure) => ("failed", none, Some(failure.cause)),
                RunState::Damaged(damage) => ("damaged", none, Some(damage)),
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
                point: row.method.values_at(row.point, &keys),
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
        Ok(Self { name: &experiment.name, headline, counts, runs, set_aside: 0, keys })
    }

    pub fn text(&self) -> String {
        let cells = |run: &RunStatus<'_>| {
            let settings = self.keys.iter().map(|key| run.row.method.text_at(run.row.point, key));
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
