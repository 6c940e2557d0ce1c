//! Runs that another build of Brink made are never reused silently.

use std::collections::{BTreeSet, HashSet};

use brink_common::experiment::Experiment;
use brink_common::{BadInput, RunId};
use brink_sim::keys::pick;
use brink_store::{Build, StoreError, Survey};

use crate::output::counted;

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
        let (mut stale, mut kept, mut kept_methods) = (HashSet::new(), 0, BTreeSet::new());
        for row in experiment.rows() {
            let is_rerun = rerun.contains(&row.method.name.as_str());
            let builds = survey.builds(row.id)?;
            if is_rerun && builds.iter().any(|other| other != build) {
                stale.insert(row.id);
            } else if builds.last().is_some_and(|last| last != build) {
                kept += 1;
                kept_methods.insert(row.method.name.as_str());
            }
        }
        if kept > 0 {
            let methods = kept_methods.into_iter().collect::<Vec<_>>().join(", ");
            let found =
                format!("another build of Brink made {} of {methods}", counted(kept, "run"));
            if !self.keep && rerun.is_empty() {
                let advice = "pass --rerun METHOD to train them again, or --keep to use them";
                return Err(BadInput(format!("{found}; {advice}")).into());
            }
            eprintln!("{found}; keeping them");
        }
        Ok(stale)
    }
}
