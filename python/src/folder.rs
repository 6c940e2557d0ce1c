//! What training and evaluating both return of an experiment's folder.

use brink::Closing;
use brink_store::Store;
use pyo3::IntoPyObject;

/// The arguments of `brink.Results`, which reach Python as a dictionary.
#[derive(IntoPyObject)]
pub struct RawResults {
    folder: String,
    /// The contents of `results.csv`.
    table: String,
    /// The closing summary as JSON.
    closing: String,
    /// The closing summary as it is printed.
    text: String,
}

pub fn raw_results(store: &Store, closing: &Closing<'_>) -> anyhow::Result<RawResults> {
    Ok(RawResults {
        folder: store.location().to_string(),
        table: String::from_utf8(store.get("results.csv")?.unwrap_or_default().to_vec())?,
        closing: serde_json::to_string(closing)?,
        text: closing.text(),
    })
}
