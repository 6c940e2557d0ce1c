//! Reading the folders and writing the report into the first.

use std::collections::HashSet;

use brink_common::BadInput;
use brink_experiment::Catalog;
use brink_store::{Store, StoreError};
use rayon::prelude::*;
use serde::Serialize;

use crate::options::Options;
use crate::page::Files;
use crate::sections::warnings;
use crate::study::{Columns, Study, merged};
use crate::words::slug;

pub const PAGE: &str = "report.html";
/// Lists the report's other files, so that the next report can remove those it does not make.
const INDEX: &str = "report-files.csv";

#[derive(Debug, Serialize)]
pub struct Report {
    /// As the user would write it.
    pub page: String,
    /// Relative to the page.
    pub files: Vec<String>,
    pub warnings: Vec<String>,
    /// Rows of the experiment that had finished when it was read.
    #[serde(skip)]
    finished: usize,
}

/// The same runs and options give the same bytes, and a file that is right is not touched.
pub fn write(stores: &[Store], options: &Options, catalog: &Catalog) -> Result<Report, StoreError> {
    let surveys = stores.iter().map(Store::survey).collect::<Result<Vec<_>, _>>()?;
    let experiment = merged(stores, &surveys, catalog)?;
    if experiment.methods.is_empty() {
        return Err(BadInput(format!("{} holds no run", stores[0].location())).into());
    }
    let names = experiment.figures.iter().map(String::as_str).collect();
    let columns = Columns { names, options, design_keys: experiment.design_keys(catalog) };
    let study = Study::read(&experiment, &surveys, &columns, catalog)?;
    let warnings = warnings(&study);
    let Files { page, others, index, .. } = Files::new(&study, &warnings);

    let store = &stores[0];
    let files: Vec<String> = others.iter().map(|(path, _)| path.clone()).collect();
    remove_stale(store, &files.iter().map(String::as_str).collect())?;
    store.publish(INDEX, index.to_csv())?;
    others.into_par_iter().try_for_each(|(path, bytes)| store.publish(&path, bytes))?;
    store.publish(PAGE, page.into_bytes())?;
    let finished = experiment.rows().filter(|row| surveys[0].has_finished(row.id)).count();
    Ok(Report { page: store.describe(PAGE), files, warnings, finished })
}

/// Writes the plain report, and again if runs finished meanwhile: of several processes that do
/// this at once, the last to write does not leave a stale one.
pub fn refresh(store: &Store, catalog: &Catalog) -> Result<Report, StoreError> {
    /// Others that are still finishing runs after this many will write their own.
    const MOST_PASSES: usize = 3;
    let mut passes = 1;
    loop {
        let report = write(std::slice::from_ref(store), &Options::default(), catalog)?;
        let survey = store.survey()?;
        let experiment = survey.shown(&store.revision()?.stored);
        let finished = experiment.rows().filter(|row| survey.has_finished(row.id)).count();
        let is_complete = finished == experiment.rows().count();
        if finished == report.finished || (passes >= MOST_PASSES && !is_complete) {
            return Ok(report);
        }
        passes += 1;
    }
}

/// Deletes the report, as when its last run has been removed.
pub fn withdraw(store: &Store) -> Result<(), StoreError> {
    remove_stale(store, &HashSet::new())?;
    [PAGE, INDEX].into_iter().try_for_each(|path| store.unpublish(path))
}

fn remove_stale(store: &Store, kept: &HashSet<&str>) -> Result<(), StoreError> {
    let index = store.get(INDEX)?.unwrap_or_default();
    // Whatever has been done to the list, it cannot name a run's files.
    let is_ours = |path: &&str| {
        let name = path.strip_prefix("figures/").or(path.strip_prefix("tables/"));
        name.is_some_and(|name| name.split(['.', '-']).all(|w| !w.is_empty() && slug(w) == w))
    };
    for row in csv::Reader::from_reader(&index[..]).records().flatten() {
        if let Some(path) = row.get(0).filter(is_ours).filter(|path| !kept.contains(path)) {
            store.unpublish(path)?;
        }
    }
    Ok(())
}
