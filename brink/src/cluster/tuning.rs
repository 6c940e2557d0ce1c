//! A search whose trials are trained on a cluster.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::bail;
use brink_cluster::{Command, RunStatus, telemetry};
use brink_experiment::file::{RunMeans, Search, Tuning};
use brink_store::Choices;

use super::block_on;
use super::cluster_status::ExperimentState;
use super::requests::{RequestFlags, follow};
use crate::Scenarios;
use crate::output::say;

#[derive(clap::Args)]
#[command(next_help_heading = "To train the trials on a cluster")]
pub struct TuningCluster {
    #[command(flatten)]
    request: RequestFlags,
}

impl TuningCluster {
    pub fn is_given(&self) -> bool {
        self.request.redis.is_given()
    }

    /// Submits each round and waits for it. The results come through Redis, since the cluster's store
    /// may be out of this machine's reach.
    pub fn run(
        &self,
        search: &Search,
        scenarios: &Scenarios<'_>,
        choices: &Choices,
    ) -> anyhow::Result<Tuning> {
        let name = search.name();
        let mut rerun = search.trial_names(&choices.rerun);
        telemetry::log_only();
        search.run(|mut round| {
            round.environment = scenarios.describe(&round.experiment)?.map(Arc::new);
            let listed: HashSet<_> = round.experiment.rows().map(|row| row.id.clone()).collect();
            let rerun = std::mem::take(&mut rerun);
            let command =
                Command::Submit { submission: Box::new(round), keep: choices.keep, rerun };
            // A connection does not outlive its runtime, so each round opens its own.
            let redis = self.request.redis.open()?;
            block_on(1, async {
                let location = self.request.send(&redis, command).await?;
                say!("submitted a round of {name}; its files go to {location}");
                let experiment = follow(&redis, name).await.experiments.remove(0);
                if experiment.state == ExperimentState::Cancelled {
                    bail!("{name} was cancelled: the same command carries it on");
                }
                let runs = experiment.runs.into_iter().map(|run| run.entry);
                let finished = runs
                    .filter(|run| run.state == RunStatus::Finished && listed.contains(&run.run));
                Ok(finished.map(|run| (run.run, run.trial_metrics)).collect::<RunMeans>())
            })
        })
    }
}
