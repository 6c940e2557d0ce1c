//! Settings on their way in from Python, as JSON, and errors on their way out.

use brink_common::keys::Table;
use brink_experiment::file::Draft;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

/// Stands for a file's name in messages, until [`raised`] takes it out.
pub const ORIGIN: &str = "<arguments>";

/// Bad input is a `ValueError`, and all else comes from the store.
pub fn raised(error: impl Into<anyhow::Error>) -> PyErr {
    let error = error.into();
    let message = format!("{error:#}");
    // Arguments have neither lines nor flags.
    let start = match &message {
        _ if message.starts_with(ORIGIN) => message.find(": "),
        _ if message.starts_with("--set ") => message.find(": `"),
        _ => None,
    };
    let message = &message[start.map_or(0, |colon| colon + 2)..];
    let message =
        message.replace("--rerun METHOD", "rerun=[METHOD]").replace("--keep", "keep=True");
    match brink::is_bad_input(&error) {
        true => PyValueError::new_err(message),
        false => PyOSError::new_err(message),
    }
}

pub fn bad(message: impl Into<String>) -> PyErr {
    PyValueError::new_err(message.into())
}

pub fn table(json: &str) -> PyResult<Table> {
    serde_json::from_str(json).map_err(|error| bad(error.to_string()))
}

/// From what an experiment file would hold.
pub fn draft(json: &str) -> PyResult<Draft> {
    let text = toml::to_string(&table(json)?).map_err(|error| bad(error.to_string()))?;
    Draft::parse(&text, ORIGIN, "experiment").map_err(raised)
}

/// Dotted keys, as `--set` takes them.
pub fn assignments(json: &str) -> PyResult<Vec<String>> {
    let assignment = |(key, value)| Ok(format!("{key}={}", toml::Value::try_from(value)?));
    let all = table(json)?.into_iter().map(assignment).collect::<Result<_, _>>();
    all.map_err(|error: toml::ser::Error| bad(error.to_string()))
}

/// One of `names`, for the argument called `argument`.
pub fn pick(argument: &str, word: &str, names: &[&str]) -> PyResult<usize> {
    brink_common::keys::pick(word, names).map_err(|reason| bad(format!("`{argument}` {reason}")))
}
