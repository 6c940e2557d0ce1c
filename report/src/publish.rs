//! Reads the experiments' folders and writes the report into the first.

use std::collections::HashSet;

use brink_common::BadInput;
use brink_experiment::Catalog;
use brink_store::{Store, StoreError};
use rayon::prelude::*;
use serde::Serialize;

use crate::options::Options;
use crate::page::RenderedReport;
use crate::sections::warnings;
use crate::study::{ResultsContext, Study, merge_experiments};
use crate::text::slug;

pub const PAGE: &str = "report.html";
/// This file lists the report's other files, so that the next report can remove the stale ones.
const FILE_INDEX: &str = "report-files.csv";

/// A report that has been written.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The page's location, as the user would write it.
    pub page: String,
    /// The paths of the other files, relative to the page.
    pub files: Vec<String>,
    pub warnings: Vec<String>,
    /// The number of the experiment's rows that had finished when it was read.
    #[serde(skip)]
    finished: usize,
}

/// Writes the report. The same runs and options give the same bytes, and a file that already holds
/// them is not touched.
pub fn write(stores: &[Store], options: &Options, catalog: &Catalog) -> Result<Report, StoreError> {
    let surveys = stores.iter().map(Store::run_index).collect::<Result<Vec<_>, _>>()?;
    let experiment = merge_experiments(stores, &surveys, catalog)?;
    if experiment.methods.is_empty() {
        return Err(BadInput(format!("{} holds no run", stores[0].location())).into());
    }
    let metric_names = experiment.metrics.iter().map(String::as_str).collect();
    let context =
        ResultsContext { metric_names, options, design_keys: experiment.design_keys(catalog) };
    let study = Study::read(&experiment, &surveys, &context, catalog)?;
    let warnings = warnings(&study);
    let RenderedReport { page, attachments, index, .. } = RenderedReport::new(&study, &warnings);

    let store = &stores[0];
    let files: Vec<String> = attachments.iter().map(|file| file.path.clone()).collect();
    remove_stale(store, &files.iter().map(String::as_str).collect())?;
    store.publish(FILE_INDEX, index.to_csv())?;
    attachments.into_par_iter().try_for_each(|file| store.publish(&file.path, file.bytes))?;
    store.publish(PAGE, page.into_bytes())?;
    let finished = experiment.rows().filter(|row| surveys[0].has_finished(row.id)).count();
    Ok(Report { page: store.describe(PAGE), files, warnings, finished })
}

/// Writes the report with default options, and again if runs finished meanwhile. So when several
/// processes do this at once, the last to write does not leave a stale report.
pub fn refresh(store: &Store, catalog: &Catalog) -> Result<Report, StoreError> {
    /// A process that is still finishing runs after this many passes will write its own report.
    const MAX_PASSES: usize = 3;
    let mut passes = 1;
    loop {
        let report = write(std::slice::from_ref(store), &Options::default(), catalog)?;
        let run_index = store.run_index()?;
        let experiment = run_index.shown(&store.revision()?.stored);
        let finished = experiment.rows().filter(|row| run_index.has_finished(row.id)).count();
        let is_complete = finished == experiment.rows().count();
        if finished == report.finished || (passes >= MAX_PASSES && !is_complete) {
            return Ok(report);
        }
        passes += 1;
    }
}

/// Deletes the report, as when its last run has been removed.
pub fn withdraw(store: &Store) -> Result<(), StoreError> {
    remove_stale(store, &HashSet::new())?;
    [PAGE, FILE_INDEX].into_iter().try_for_each(|path| store.unpublish(path))
}

/// Deletes the files that the previous report listed, except those in `kept`.
fn remove_stale(store: &Store, kept: &HashSet<&str>) -> Result<(), StoreError> {
    let index = store.get(FILE_INDEX)?.unwrap_or_default();
    // The index may have been edited, so only paths that a report could have made are deleted.
    let is_report_file = |path: &&str| {
        let name = path.strip_prefix("figures/").or(path.strip_prefix("tables/"));
        name.is_some_and(|name| {
            name.split(['.', '-']).all(|word| !word.is_empty() && slug(word) == word)
        })
    };
    for row in csv::Reader::from_reader(&index[..]).records().flatten() {
        if let Some(path) = row.get(0).filter(is_report_file).filter(|path| !kept.contains(path)) {
            store.unpublish(path)?;
        }
    }
    Ok(())
}
