//! What training and evaluating both do with an experiment's folder.

use std::sync::OnceLock;

use brink::Closing;
use brink_common::BadInput;
use brink_experiment::{Catalog, Experiment};
use brink_store::{Build, Store};

use crate::foreign;
use crate::foreign::Foreign;

/// The folder, `results.csv`, and the closing table as JSON and as text.
pub type Results = [String; 4];

pub fn results(store: &Store, closing: &Closing<'_>) -> anyhow::Result<Results> {
    let rows = String::from_utf8(store.get("results.csv")?.unwrap_or_default().to_vec())?;
    Ok([store.location().to_string(), rows, serde_json::to_string(closing)?, closing.text()])
}

/// The binary's build, or with the user's environment that and how the environment behaves.
pub fn build_with(foreign: Option<&Foreign>) -> anyhow::Result<Build> {
    static OURS: OnceLock<Build> = OnceLock::new();
    let build = match OURS.get() {
        Some(build) => build.clone(),
        None => brink::this_build(&Catalog::default()).map(|b| OURS.get_or_init(|| b).clone())?,
    };
    Ok(match foreign {
        Some(foreign) => build.with_environment(foreign::KIND, &foreign.digest),
        None => build,
    })
}

/// Refuses a stored experiment that is not of the environment given, or of none.
pub fn check_environment(
    experiment: &Experiment,
    foreign: Option<&Foreign>,
) -> Result<(), BadInput> {
    let Some(kind) = experiment.scenario_kind() else { return Ok(()) };
    let reason = match (foreign, kind == foreign::KIND) {
        (None, false) => return Ok(()),
        (None, true) => "was trained on an environment in Python: pass that as `env`".to_string(),
        (Some(_), false) => format!("is of the {kind} scenario: leave `env` out"),
        (Some(foreign), true) => {
            let mut settings = experiment.methods.iter().map(|method| &method.settings);
            match settings.find_map(|settings| foreign.difference_from(settings)) {
                Some(difference) => format!("was trained on another environment: {difference}"),
                None => return Ok(()),
            }
        }
    };
    Err(BadInput(format!("the experiment `{}` {reason}", experiment.name)))
}
