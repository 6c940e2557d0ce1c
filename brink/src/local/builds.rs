//! Runs that another build of Brink made are never reused silently.

use std::collections::HashSet;

use brink_common::experiment::Experiment;
use brink_common::{BadInput, RunId, counted};
use brink_sim::keys::pick;
use brink_store::{Build, Store, StoreError, Survey};

use super::external::is_external;

#[derive(clap::Args)]
pub struct OtherBuilds {
    /// Delete this method's runs that another build made, and train them again; others are kept
    #[arg(long, value_name = "METHOD")]
    pub rerun: Vec<String>,
    /// Keep runs that another build made; unfinished ones carry on, marked as mixed
    #[arg(long)]
    pub keep: bool,
    /// How to choose, for a caller that has no flags.
    #[arg(skip)]
    pub advice: Option<&'static str>,
}

impl OtherBuilds {
    /// The experiment to resume. Nothing is mixed by leaving a finished one as it is.
    pub fn resuming(&mut self, store: &Store) -> Result<Experiment, StoreError> {
        let (experiment, survey) = (store.revision()?.experiment, store.survey()?);
        self.keep |= experiment.rows().all(|row| survey.has_finished(row.id));
        Ok(experiment)
    }

    /// The runs to discard and train again.
    pub fn stale_runs<'a>(
        &self,
        experiment: &'a Experiment,
        survey: &Survey<'_>,
        build: &Build,
    ) -> Result<HashSet<&'a RunId>, StoreError> {
        let names: Vec<&str> =
            experiment.methods.iter().map(|method| method.name.as_str()).collect();
        let known = |name: &String| pick(name, &names).map(|index| names[index]);
        let rerun: Vec<&str> = (self.rerun.iter().map(known).collect::<Result<_, _>>())
            .map_err(|reason| BadInput(format!("--rerun {reason}")))?;
        let mut stale = HashSet::new();
        for row in experiment.rows().filter(|row| rerun.contains(&row.method.name.as_str())) {
            if is_external(row.method) {
                let (name, advice) = (&row.method.name, "call brink.evaluate() again");
                return Err(BadInput(format!("`{name}` is not Brink's to run: {advice}")).into());
            }
            stale.extend(survey.is_tainted(row.id, build)?.then_some(row.id));
        }
        let kept = experiment.rows().filter(|row| !stale.contains(row.id));
        if let Some(found) = survey.made_elsewhere(kept, build)? {
            if !self.keep && rerun.is_empty() {
                let flags = "pass --rerun METHOD to train them again, or --keep to use them";
                let advice = self.advice.unwrap_or(flags);
                return Err(BadInput(format!("{found}; {advice}")).into());
            }
            eprintln!("{found}; keeping them");
        }
        if !stale.is_empty() {
            eprintln!("to be deleted and trained again: {}", counted(stale.len(), "run"));
        }
        Ok(stale)
    }
}
