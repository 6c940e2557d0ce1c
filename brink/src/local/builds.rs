//! Runs that another build of Brink made are never reused silently.

use std::collections::HashSet;

use brink_common::experiment::Experiment;
use brink_common::{BadInput, RunId};
use brink_sim::keys::pick;
use brink_store::{Build, StoreError, Survey};

#[derive(clap::Args)]
pub struct OtherBuilds {
    /// Delete this method's runs that another build made, and train them again; others are kept
    #[arg(long, value_name = "METHOD")]
    rerun: Vec<String>,
    /// Keep runs that another build made; unfinished ones carry on, marked as mixed
    #[arg(long)]
    pub keep: bool,
}

impl OtherBuilds {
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
            stale.extend(survey.is_tainted(row.id, build)?.then_some(row.id));
        }
        let kept = experiment.rows().filter(|row| !stale.contains(row.id));
        if let Some(found) = survey.made_elsewhere(kept, build)? {
            if !self.keep && rerun.is_empty() {
                let advice = "pass --rerun METHOD to train them again, or --keep to use them";
                return Err(BadInput(format!("{found}; {advice}")).into());
            }
            eprintln!("{found}; keeping them");
        }
        Ok(stale)
    }
}
