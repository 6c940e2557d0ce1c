//! What training and evaluating both do with an experiment's folder.

use std::sync::OnceLock;

use brink::Closing;
use brink_common::BadInput;
use brink_experiment::{Catalog, Experiment};
use brink_store::{Build, Store};
use pyo3::IntoPyObject;

use crate::user_env::{self, UserEnv};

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

/// Returns the binary's build, extended by the behaviour of the user's environment if there is one.
pub fn current_build(user_env: Option<&UserEnv>) -> anyhow::Result<Build> {
    static BINARY_BUILD: OnceLock<Build> = OnceLock::new();
    let build = match BINARY_BUILD.get() {
        Some(build) => build.clone(),
        None => brink::this_build(&Catalog::default())
            .map(|build| BINARY_BUILD.get_or_init(|| build).clone())?,
    };
    Ok(match user_env {
        Some(user_env) => build.with_environment(user_env::KIND, &user_env.digest),
        None => build,
    })
}

/// Refuses a stored experiment that does not match `user_env`: one trained on another environment,
/// or on a built-in scenario if an environment is given, or on an environment if none is.
pub fn check_environment(
    experiment: &Experiment,
    user_env: Option<&UserEnv>,
) -> Result<(), BadInput> {
    let Some(kind) = experiment.scenario_kind() else { return Ok(()) };
    let reason = match (user_env, kind == user_env::KIND) {
        (None, false) => return Ok(()),
        (None, true) => "was trained on an environment in Python: pass that as `env`".to_string(),
        (Some(_), false) => format!("is of the {kind} scenario: leave `env` out"),
        (Some(user_env), true) => {
            let mut settings = experiment.methods.iter().map(|method| &method.settings);
            match settings.find_map(|settings| user_env.difference_from(settings)) {
                Some(difference) => format!("was trained on another environment: {difference}"),
                None => return Ok(()),
            }
        }
    };
    Err(BadInput(format!("the experiment `{}` {reason}", experiment.name)))
}
