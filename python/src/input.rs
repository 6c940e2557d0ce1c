//! Converts settings that come from Python as JSON, and errors that go back to it.

use brink_common::keys::Table;
use brink_experiment::file::Draft;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

/// This takes the place of a file's name in messages, until [`to_py_err`] removes it.
pub const ORIGIN: &str = "<arguments>";

/// Makes a `ValueError` of bad input, and an `OSError` of all else, which comes from the store.
pub fn to_py_err(error: impl Into<anyhow::Error>) -> PyErr {
    let error = error.into();
    let message = format!("{error:#}");
    // Python's arguments have neither line numbers nor flags, so drop a prefix that names one.
    let prefix_end = match &message {
        _ if message.starts_with(ORIGIN) => message.find(": "),
        _ if message.starts_with("--set ") => message.find(": `"),
        _ => None,
    };
    let message = &message[prefix_end.map_or(0, |colon| colon + 2)..];
    let message =
        message.replace("--rerun METHOD", "rerun=[METHOD]").replace("--keep", "keep=True");
    match brink::is_bad_input(&error) {
        true => PyValueError::new_err(message),
        false => PyOSError::new_err(message),
    }
}

pub fn value_error(message: impl Into<String>) -> PyErr {
    PyValueError::new_err(message.into())
}

pub fn table(json: &str) -> PyResult<Table> {
    serde_json::from_str(json).map_err(|error| value_error(error.to_string()))
}

/// Parses JSON that holds what an experiment file would.
pub fn draft(json: &str) -> PyResult<Draft> {
    let text = toml::to_string(&table(json)?).map_err(|error| value_error(error.to_string()))?;
    Draft::parse(&text, ORIGIN, "experiment").map_err(to_py_err)
}

/// Turns JSON with dotted keys into assignments, as `--set` takes them.
pub fn assignments(json: &str) -> PyResult<Vec<String>> {
    let assignment = |(key, value)| Ok(format!("{key}={}", toml::Value::try_from(value)?));
    let assignments = table(json)?.into_iter().map(assignment).collect::<Result<_, _>>();
    assignments.map_err(|error: toml::ser::Error| value_error(error.to_string()))
}

/// Returns the index of `word` in `names`, or an error about the argument called `argument`.
pub fn pick(argument: &str, word: &str, names: &[&str]) -> PyResult<usize> {
    brink_common::keys::pick(word, names)
        .map_err(|reason| value_error(format!("`{argument}` {reason}")))
}
