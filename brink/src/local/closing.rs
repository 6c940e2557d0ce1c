//! The table that ends `train`: each method's mean over its seeds.

use std::collections::BTreeMap;

use brink_common::experiment::{Experiment, short_key};
use brink_common::{RunId, counted};
use brink_report::statistics::Estimate;
use brink_report::{Summary, summarise};
use brink_sim::keys::Value;
use brink_store::{RunState, Store, StoreError, Survey};
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::output::table;

/// More rows than this are for `results.csv`, not for a terminal.
const MOST_LINES: usize = 100;

#[derive(Serialize)]
pub struct Closing<'a> {
    name: &'a str,
    results: String,
    runs: usize,
    finished: usize,
    failed: Vec<Failed<'a>>,
    summary: Lines<'a>,
}

#[derive(Serialize)]
struct Failed<'a> {
    run: &'a RunId,
    label: String,
    cause: String,
}

/// Read from the store while it is printed.
struct Lines<'a> {
    store: &'a Store,
    experiment: &'a Experiment,
    survey: Survey<'a>,
}

#[derive(Serialize)]
struct Line<'a> {
    method: &'a str,
    point: BTreeMap<&'a str, &'a Value>,
    seeds: usize,
    figures: BTreeMap<&'a str, Estimate>,
    train_s: f64,
    mixed: bool,
}

impl Serialize for Lines<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut lines, swept) = (serializer.serialize_seq(None)?, self.experiment.swept_keys());
        for summary in summarise(self.experiment, &self.survey) {
            let summary = summary.map_err(S::Error::custom)?;
            let names = self.experiment.figures.iter();
            lines.serialize_element(&Line {
                method: &summary.method.name,
                point: summary.method.values_at(summary.point, &swept),
                seeds: summary.results.len(),
                figures: names
                    .filter_map(|name| Some((&name[..], summary.figure(name)?)))
                    .collect(),
                train_s: summary.mean_train_s(),
                mixed: summary.is_mixed(),
            })?;
        }
        lines.end()
    }
}

impl<'a> Closing<'a> {
    pub fn read(store: &'a Store, experiment: &'a Experiment) -> Result<Self, StoreError> {
        Self::of(store, experiment, store.survey()?)
    }

    pub(super) fn of(
        store: &'a Store,
        experiment: &'a Experiment,
        survey: Survey<'a>,
    ) -> Result<Self, StoreError> {
        let (runs, swept) = (experiment.runs(), experiment.swept_keys());
        let mut failed = Vec::new();
        for run in runs.iter().filter(|run| survey.has_failed(run.id)) {
            if let RunState::Failed(failure) = survey.state(run.id)? {
                failed.push(Failed { run: run.id, label: run.label(&swept), cause: failure.cause });
            }
        }
        Ok(Self {
            name: &experiment.name,
            results: store.describe("results.csv"),
            runs: runs.len(),
            finished: runs.iter().filter(|run| survey.has_finished(run.id)).count(),
            failed,
            summary: Lines { store, experiment, survey },
        })
    }

    pub fn has_failed(&self, id: &RunId) -> bool {
        self.summary.survey.has_failed(id)
    }

    pub fn is_complete(&self) -> bool {
        self.finished + self.failed.len() == self.runs
    }

    pub fn text(&self) -> String {
        let Lines { store, experiment, survey } = &self.summary;
        let swept = experiment.swept_keys();
        let cells = |summary: Summary<'_>| {
            let mixed = if summary.is_mixed() { " (mixed builds)" } else { "" };
            let mut cells = vec![format!("{}{mixed}", summary.method.name)];
            cells.extend(swept.iter().map(|key| summary.method.text_at(summary.point, key)));
            cells.push(summary.results.len().to_string());
            let figures = experiment.main_figures.iter().map(|name| summary.figure(name));
            cells.extend(figures.map(|figure| figure.map(|f| f.to_string()).unwrap_or_default()));
            cells.extend(
                summary.results[0]
                    .policy
                    .as_ref()
                    .map(|_| format!("{:.1}", summary.mean_train_s())),
            );
            cells
        };
        let mut summaries = summarise(experiment, survey).flatten();
        let lines: Vec<_> = summaries.by_ref().take(MOST_LINES).map(cells).collect();
        let mut text = String::new();
        if !lines.is_empty() {
            let header = (["method"].into_iter().chain(swept.iter().map(|key| short_key(key))))
                .chain(["seeds"])
                .chain(experiment.main_figures.iter().map(String::as_str))
                .chain(["train_s"]);
            let cut = if summaries.next().is_some() { "…\n" } else { "" };
            text = format!("\n{}{cut}\n", table(header, lines));
            text +=
                "Means over seeds, ± the 95% confidence interval where there are two or more.\n";
            text += &format!("Every run and its policy file: {}\n", self.results);
        }
        for Failed { label, cause, .. } in self.failed.iter().take(MOST_LINES) {
            text += &format!("Failed: {label}: {cause}\n");
        }
        if !self.is_complete() {
            let left = counted(self.runs - self.finished - self.failed.len(), "run");
            text += &format!("{left} unfinished. To carry on: brink resume {}\n", store.location());
        }
        text
    }
}
