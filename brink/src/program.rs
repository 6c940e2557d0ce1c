//! The scenarios that a command can play: the program's own, or a user's environment in Python.
//!
//! Only a name that the user has given, in a flag or an experiment file, is ever imported. One that
//! a folder or a policy holds is not, since those may come from anyone.

use std::path::Path;

use brink_actor::{BackgroundRollouts, LocalRollouts};
use brink_cluster::PythonWorkers;
use brink_common::keys::Table;
use brink_common::{BadInput, Settings, section};
use brink_experiment::file::Draft;
use brink_experiment::python_env::EnvDescription;
use brink_experiment::{Catalog, Experiment, PYTHON_KIND};
use brink_learner::Device;
use brink_rl::Rollouts;
use brink_store::{Build, Probes};

use crate::fingerprint::build_for;

/// What the Python package lends to the commands.
pub trait Interpreter: Sync {
    /// Returns whether the caller has passed an environment, which then needs no name.
    fn has_environment(&self) -> bool;

    /// Loads that environment, or else imports `name` from `folder` or Python's path. `keys` are
    /// those of any one of the scenario's points.
    fn load(
        &self,
        name: Option<&str>,
        folder: &Path,
        keys: &Table,
    ) -> anyhow::Result<Box<dyn UserEnvironment>>;

    /// Starts workers that may import these environments, each given as `module` or `module:name`.
    fn workers(&self, environments: &[String]) -> anyhow::Result<Box<dyn PythonWorkers>>;
}

pub trait UserEnvironment: Send + Sync {
    /// Its only kind of scenario is this environment.
    fn catalog(&self) -> &Catalog;

    fn rollouts(&self) -> &dyn Rollouts;

    /// Says how the environment that a stored run's settings describe differs from this one.
    fn difference_from(&self, settings: &Settings) -> anyhow::Result<Option<String>>;

    /// Hashes its behaviour at the points of these experiments.
    fn probes(&self, experiments: &[&Experiment]) -> anyhow::Result<Probes>;

    /// Describes it at an experiment's points, for a cluster.
    fn describe(&self, experiment: &Experiment) -> anyhow::Result<EnvDescription>;
}

#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub catalog: &'a Catalog,
    pub interpreter: Option<&'a dyn Interpreter>,
}

/// What one command plays.
pub struct Scenarios<'a> {
    built_in: &'a Catalog,
    user_env: Option<Box<dyn UserEnvironment>>,
}

impl<'a> Program<'a> {
    pub fn built_in(self) -> Scenarios<'a> {
        Scenarios { built_in: self.catalog, user_env: None }
    }

    /// Loads what a draft that the user has written needs.
    pub fn for_file(self, draft: &Draft) -> anyhow::Result<Scenarios<'a>> {
        if !draft.is_python() {
            return Ok(self.built_in());
        }
        let keys = draft.first_scenario();
        let name = keys.get("env").and_then(|name| name.as_str());
        if name.is_none() && !self.has_environment() {
            let advice = "such as `env = \"uav:UavMec\"` for the class UavMec in uav.py";
            return Err(
                BadInput(format!("`scenario.env` must name the environment, {advice}")).into()
            );
        }
        self.load(name, draft.import_folder(), &keys)
    }

    /// Loads what stored settings need. `given_name` is the user's `--env`, and `subject` says in a
    /// message whose settings they are.
    pub fn for_stored(
        self,
        keys: &Table,
        given_name: Option<&str>,
        subject: &str,
    ) -> anyhow::Result<Scenarios<'a>> {
        let kind = keys.get("kind").and_then(|kind| kind.as_str()).unwrap_or_default();
        let is_given = given_name.is_some() || self.has_environment();
        let reason = match (kind == PYTHON_KIND, is_given) {
            (true, true) => return self.load(given_name, Path::new(""), keys),
            (false, false) => return Ok(self.built_in()),
            (false, true) => format!("is of the {kind} scenario: leave `env` out"),
            (true, false) => {
                let name = keys.get("env").map(|name| format!(", {name}")).unwrap_or_default();
                format!(
                    "was trained on an environment in Python{name}, and Brink imports only what \
                     you name: pass that as `env`, or as --env MODULE:NAME"
                )
            }
        };
        Err(BadInput(format!("{subject} {reason}")).into())
    }

    /// Loads what a folder's experiment needs.
    pub fn for_folder(
        self,
        experiment: &Experiment,
        given_name: Option<&str>,
    ) -> anyhow::Result<Scenarios<'a>> {
        let Some(first) = experiment.methods.first() else { return Ok(self.built_in()) };
        let subject = format!("the experiment `{}`", experiment.name);
        self.for_stored(&section(&first.settings, "scenario"), given_name, &subject)
    }

    pub fn interpreter(self) -> Result<&'a dyn Interpreter, BadInput> {
        let advice = "an environment in Python needs the `brink` command of the Python package: \
                      `pip install` Brink, and run `python -m brink`";
        self.interpreter.ok_or_else(|| BadInput(advice.to_string()))
    }

    fn has_environment(self) -> bool {
        self.interpreter.is_some_and(Interpreter::has_environment)
    }

    fn load(
        self,
        name: Option<&str>,
        folder: &Path,
        keys: &Table,
    ) -> anyhow::Result<Scenarios<'a>> {
        let interpreter = self.interpreter()?;
        Ok(Scenarios {
            built_in: self.catalog,
            user_env: Some(interpreter.load(name, folder, keys)?),
        })
    }
}

impl Scenarios<'_> {
    pub fn catalog(&self) -> &Catalog {
        self.user_env.as_ref().map_or(self.built_in, |user_env| user_env.catalog())
    }

    pub fn is_python(&self) -> bool {
        self.user_env.is_some()
    }

    /// Describes an environment in Python for a cluster.
    pub fn describe(&self, experiment: &Experiment) -> anyhow::Result<Option<EnvDescription>> {
        self.user_env.as_ref().map(|user_env| user_env.describe(experiment)).transpose()
    }

    pub fn rollouts(&self) -> &dyn Rollouts {
        self.user_env.as_ref().map_or(&LocalRollouts, |user_env| user_env.rollouts())
    }

    /// Returns the rollouts that suit training on a device. The native learner keeps every thread
    /// busy, so playing beside it would gain nothing.
    pub fn rollouts_for(&self, device: Device) -> &dyn Rollouts {
        if device == Device::Cpu || self.is_python() {
            self.rollouts()
        } else {
            &BackgroundRollouts
        }
    }

    /// Runs the probes that bear on a folder's experiment and on a file's. It refuses a folder that
    /// was trained on another environment.
    pub fn build(
        &self,
        stored: Option<&Experiment>,
        file: Option<&Experiment>,
    ) -> anyhow::Result<Build> {
        let experiments: Vec<_> = file.into_iter().chain(stored).collect();
        let build = build_for(self.built_in, experiments.iter().copied())?;
        let Some(user_env) = &self.user_env else { return Ok(build) };
        let stored = stored.filter(|stored| stored.scenario_kind() == Some(PYTHON_KIND));
        let name = stored.map_or("", |stored| &stored.name);
        for method in stored.iter().flat_map(|stored| &stored.methods) {
            if let Some(difference) = user_env.difference_from(&method.settings)? {
                let reason = format!("was trained on another environment: {difference}");
                return Err(BadInput(format!("the experiment `{name}` {reason}")).into());
            }
        }
        let in_python: Vec<_> = file.into_iter().chain(stored).collect();
        Ok(build.with_environment(user_env.probes(&in_python)?))
    }
}
