//! The table that ends `train`: each method's mean over its seeds, for all that the folder shows.

use std::collections::BTreeMap;

use brink_common::keys::Value;
use brink_common::{RunId, counted};
use brink_experiment::{Catalog, Experiment, StoredExperiment, shown_key};
use brink_report::statistics::Estimate;
use brink_report::{LimitSummary, Summary, seeds_text, summarise};
use brink_store::{RunIndex, RunState, Store, StoreError};
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::output::{no_runs_text, table};

/// Any more rows than this are for `results.csv`, not for a terminal.
const MAX_LINES: usize = 100;

#[derive(Serialize)]
pub struct Closing<'a> {
    name: String,
    results: String,
    runs: usize,
    finished: usize,
    failed: Vec<Fault>,
    /// The finished runs whose record or files are not as they were stored.
    damaged: Vec<Fault>,
    summary: SummaryRows<'a>,
    /// The scenario's keys in which methods differ without meeting other episodes. They get no
    /// column, since most presets set some.
    #[serde(skip)]
    differing_design_keys: Vec<String>,
}

/// A run that has failed or is damaged.
#[derive(Serialize)]
struct Fault {
    run: RunId,
    label: String,
    cause: String,
    /// This is false if the file no longer asks for the run.
    listed: bool,
}

/// The table's rows, which are read from the store while they are printed.
struct SummaryRows<'a> {
    store: &'a Store,
    experiment: Experiment,
    /// The keys that get a column.
    keys: Vec<String>,
    run_index: RunIndex<'a>,
}

#[derive(Serialize)]
struct SummaryRow<'a> {
    method: &'a str,
    point: BTreeMap<&'a str, &'a Value>,
    seeds: usize,
    failed_seeds: usize,
    #[serde(rename = "figures")]
    metrics: BTreeMap<&'a str, Estimate>,
    train_s: f64,
    mixed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    limits: Vec<LimitSummary>,
}

impl Serialize for SummaryRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut lines = serializer.serialize_seq(None)?;
        let keys: Vec<&str> = self.keys.iter().map(String::as_str).collect();
        for summary in summarise(&self.experiment, &self.run_index) {
            let summary = summary.map_err(S::Error::custom)?;
            let names = self.experiment.metrics.iter();
            lines.serialize_element(&SummaryRow {
                method: &summary.method.name,
                point: summary.method.values_at(summary.point, &keys),
                seeds: summary.results.len(),
                failed_seeds: self.run_index.failed_seeds(summary.point),
                metrics: names
                    .filter_map(|name| Some((&name[..], summary.metric(name)?)))
                    .collect(),
                train_s: summary.mean_train_s(),
                mixed: summary.is_mixed(),
                limits: summary.limits(),
            })?;
        }
        lines.end()
    }
}

impl<'a> Closing<'a> {
    pub fn new(
        store: &'a Store,
        catalog: &Catalog,
        stored: &StoredExperiment,
        run_index: RunIndex<'a>,
    ) -> Result<Self, StoreError> {
        let experiment = run_index.shown(stored);
        let keys = experiment.table_keys(catalog);
        let differing_design_keys = (experiment.differing_keys().into_iter())
            .filter(|key| key.starts_with("scenario.") && !keys.contains(key))
            .map(|key| shown_key(key).to_string())
            .collect();
        let runs = experiment.runs();
        let mut failed = Vec::new();
        let mut damaged = Vec::new();
        for run in &runs {
            let (faults, cause) = match run_index.state(run.id)? {
                RunState::Failed(failure) => (&mut failed, failure.cause),
                RunState::Damaged(damage) if run_index.has_finished(run.id) => {
                    (&mut damaged, damage)
                }
                _ => continue,
            };
            let listed = stored.is_listed(run.id);
            faults.push(Fault { run: run.id.clone(), label: run.label(&keys), cause, listed });
        }
        Ok(Self {
            name: experiment.name.clone(),
            results: store.describe("results.csv"),
            runs: runs.len(),
            finished: runs.iter().filter(|run| run_index.has_finished(run.id)).count(),
            failed,
            damaged,
            differing_design_keys,
            summary: SummaryRows {
                keys: keys.into_iter().map(String::from).collect(),
                store,
                experiment,
                run_index,
            },
        })
    }

    pub fn is_empty(&self) -> bool {
        self.runs == 0
    }

    pub fn is_complete(&self) -> bool {
        self.finished + self.failed.len() == self.runs
    }

    /// Says of each constraint whether it held on the test episodes.
    fn limits_text(&self) -> String {
        let SummaryRows { experiment, keys, run_index, .. } = &self.summary;
        let keys = Vec::from_iter(keys.iter().map(String::as_str));
        let mut text = String::new();
        for summary in summarise(experiment, run_index).flatten().take(MAX_LINES) {
            let label = summary.method.label_at(summary.point, &keys);
            text.extend(summary.limits().iter().map(|limit| format!("{label}: {limit}\n")));
        }
        text
    }

    pub fn text(&self) -> String {
        let SummaryRows { store, experiment, keys, run_index } = &self.summary;
        if self.is_empty() {
            return no_runs_text(store);
        }
        let cells = |summary: Summary<'_>| {
            let mixed = if summary.is_mixed() { " (mixed builds)" } else { "" };
            let mut cells = vec![format!("{}{mixed}", summary.method.name)];
            cells.extend(keys.iter().map(|key| summary.method.text_at(summary.point, key)));
            cells.push(seeds_text(summary.results.len(), run_index.failed_seeds(summary.point)));
            let metrics = experiment.main_metrics.iter().map(|name| summary.metric(name));
            cells.extend(metrics.map(|mean| mean.map(|mean| mean.to_string()).unwrap_or_default()));
            let is_learned = summary.results[0].policy.is_some();
            cells.extend(is_learned.then(|| format!("{:.1}", summary.mean_train_s())));
            cells
        };
        let mut summaries = summarise(experiment, run_index).flatten();
        let lines: Vec<_> = summaries.by_ref().take(MAX_LINES).map(cells).collect();
        let mut text = String::new();
        if !lines.is_empty() {
            let header = (["method"].into_iter().chain(keys.iter().map(|key| shown_key(key))))
                .chain(["seeds"])
                .chain(experiment.main_metrics.iter().map(String::as_str))
                .chain(["train_s"]);
            let ellipsis = if summaries.next().is_some() { "…\n" } else { "" };
            text = format!("\n{}{ellipsis}\n", table(header, lines));
            text +=
                "Means over seeds, ± the 95% confidence interval where there are two or more.\n";
            if !self.differing_design_keys.is_empty() {
                let keys = self.differing_design_keys.join(", ");
                text +=
                    &format!("The methods' scenarios also differ in {keys}; see results.csv.\n");
            }
            text += &self.limits_text();
            text += &format!("Every run and its policy file: {}\n", self.results);
        }
        for (heading, faults) in [("Failed", &self.failed), ("Damaged", &self.damaged)] {
            for Fault { label, cause, .. } in faults.iter().take(MAX_LINES) {
                text += &format!("{heading}: {label}: {cause}\n");
            }
        }
        if !self.is_complete() {
            let left = counted(self.runs - self.finished - self.failed.len(), "run");
            text += &format!("{left} unfinished. To carry on: brink resume {}\n", store.location());
        }
        text
    }
}
