//! `brink submit`, `brink cancel` and `brink delete`

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use brink_cluster::{Command, ErrorLog, LearnerEntry, Redis, Reply, Request, telemetry};
use brink_common::BadInput;
use brink_experiment::check_name;
use brink_store::Choices;
use clap::Args;
use serde_json::json;

use super::block_on;
use super::cluster_status::{ClusterStatus, ExperimentState};
use super::flags::RedisFlags;
use crate::Program;
use crate::input::{ChoiceFlags, ExperimentFile, resolve};
use crate::output::{Output, has_consent, say};

const REPLY_POLL_INTERVAL: Duration = Duration::from_millis(50);
const STATUS_POLL_INTERVAL: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct RequestFlags {
    #[command(flatten)]
    pub redis: RedisFlags,
    /// How long to wait for a learner to store the request; 0 for no limit
    #[arg(long, value_name = "SECONDS", env = "BRINK_TIMEOUT", default_value_t = 60)]
    timeout: u32,
}

#[derive(Args)]
#[command(mut_arg("keep", |keep| keep.env("BRINK_KEEP")))]
pub struct SubmitCommand {
    #[command(flatten)]
    experiment: ExperimentFile,
    /// Follow the experiment to its end, and succeed only if every run finished
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    choices: ChoiceFlags,
    #[command(flatten)]
    request: RequestFlags,
}

#[derive(Args)]
pub struct CancelCommand {
    /// The experiment's name
    name: String,
    #[command(flatten)]
    request: RequestFlags,
}

#[derive(Args)]
pub struct DeleteCommand {
    /// The experiment's name
    name: String,
    /// Delete it without asking
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    request: RequestFlags,
}

impl RequestFlags {
    /// Sends the command until a learner has stored it, and returns where the experiment's files
    /// are.
    pub async fn send(&self, redis: &Redis, command: Command) -> anyhow::Result<String> {
        let request = Request::new(command);
        let start = Instant::now();
        let mut error_log = ErrorLog::default();
        let mut has_reported_no_learners = false;
        while self.timeout == 0 || start.elapsed().as_secs() < self.timeout.into() {
            let reply = match redis.send_request(&request).await {
                Err(error) if error.is_denied => return Err(BadInput(error.to_string()).into()),
                reply => error_log.record(reply),
            };
            match reply {
                Some(Some(Reply::Stored { location, notes })) => {
                    notes.iter().for_each(|note| say!("{note}"));
                    return Ok(location);
                }
                Some(Some(Reply::Refused(reason))) => return Err(BadInput(reason).into()),
                Some(None) if !has_reported_no_learners => {
                    has_reported_no_learners = redis
                        .members::<LearnerEntry>()
                        .await
                        .is_ok_and(|learners| learners.is_empty());
                    if has_reported_no_learners {
                        tracing::info!("waiting for a learner: start `brink learner`");
                    }
                }
                _ => {}
            }
            tokio::time::sleep(REPLY_POLL_INTERVAL).await;
        }
        let cause = error_log.cause().unwrap_or("`brink status` shows the learners");
        bail!(
            "no learner confirmed the request in {} s; repeating it is safe ({cause})",
            self.timeout
        )
    }
}

impl CancelCommand {
    pub fn run(self, output: Output) -> anyhow::Result<()> {
        let name = &self.name;
        let redis = self.request.redis.open()?;
        check_name(name).map_err(|reason| BadInput(format!("an experiment's name {reason}")))?;
        telemetry::log_only();
        let location = block_on(1, self.request.send(&redis, Command::Cancel(name.clone())))?;
        output.print(&json!({ "name": name, "output": location }), || {
            format!("cancelled {name}; submit it again to carry on from {location}")
        })
    }
}

impl DeleteCommand {
    pub fn run(self, output: Output) -> anyhow::Result<()> {
        let name = &self.name;
        let redis = self.request.redis.open()?;
        check_name(name).map_err(|reason| BadInput(format!("an experiment's name {reason}")))?;
        telemetry::log_only();
        let location = block_on(1, async {
            let listed = ClusterStatus::gather(&redis, Some(name), false).await?.experiments;
            listed.iter().for_each(|experiment| say!("{}", experiment.text(false)));
            if !self.yes && !has_consent(&format!("Delete {name} and all its files for good?"))? {
                return Err(BadInput("nothing was deleted: pass --yes to go ahead".into()).into());
            }
            self.request.send(&redis, Command::Cancel(name.clone())).await?;
            await_last_checkpoints(&redis, name).await;
            self.request.send(&redis, Command::Delete(name.clone())).await
        })?;
        output.print(&json!({ "name": name, "output": location }), || format!("deleted {location}"))
    }
}

/// Waits until no learner has a run of a cancelled experiment, which would write files anew.
async fn await_last_checkpoints(redis: &Redis, name: &str) {
    let mut error_log = ErrorLog::default();
    loop {
        // A learner lists a run only at the heartbeat after it has leased it.
        tokio::time::sleep(3 * STATUS_POLL_INTERVAL).await;
        let learners = error_log.record(redis.members::<LearnerEntry>().await).unwrap_or_default();
        let mut runs = learners.iter().flat_map(|learner| &learner.runs);
        if !learners.is_empty() && runs.all(|run| run.lease.experiment != name) {
            return;
        }
    }
}

impl SubmitCommand {
    pub fn run(self, program: Program<'_>, output: Output) -> anyhow::Result<()> {
        let draft = self.experiment.draft()?;
        let scenarios = program.for_file(&draft)?;
        let mut submission = resolve(&draft, scenarios.catalog())?;
        submission.environment = scenarios.describe(&submission.experiment)?.map(Arc::new);
        let name = submission.experiment.name.clone();
        let redis = self.request.redis.open()?;
        let Choices { keep, rerun, .. } = self.choices.into();
        telemetry::log_only();
        block_on(1, async {
            let command = Command::Submit { submission: Box::new(submission), keep, rerun };
            let location = self.request.send(&redis, command).await?;
            let submitted = format!("submitted {name}; its files go to {location}");
            if !self.wait {
                return output.print(&json!({ "name": name, "output": location }), || submitted);
            }
            say!("{submitted}");
            let cluster_status = follow(&redis, &name).await;
            let experiment = &cluster_status.experiments[0];
            let answer = json!({ "name": name, "output": location, "experiment": experiment });
            output.print(&answer, || experiment.text(true))?;
            match experiment.state {
                ExperimentState::Finished => say!("results: {location}/results.csv"),
                ExperimentState::Failed => {
                    bail!("{} of its runs failed", experiment.summary.failed)
                }
                _ => bail!("{name} was cancelled"),
            }
            Ok(())
        })
    }
}

/// Waits for the experiment's end, through any outage of Redis or the learners.
pub(super) async fn follow(redis: &Redis, name: &str) -> ClusterStatus {
    let mut error_log = ErrorLog::default();
    let mut reported_at = Instant::now();
    let has_ended = |cluster_status: &ClusterStatus| {
        cluster_status.experiments.first().is_some_and(|experiment| experiment.state.is_final())
    };
    loop {
        match error_log.record(ClusterStatus::gather(redis, Some(name), false).await) {
            Some(cluster_status) if has_ended(&cluster_status) => {
                let detailed =
                    error_log.record(ClusterStatus::gather(redis, Some(name), true).await);
                // The list of runs may have been evicted between the two reads.
                let has_all_runs = |cluster_status: &ClusterStatus| {
                    cluster_status.experiments.iter().all(|it| it.runs.len() == it.summary.total)
                };
                if let Some(cluster_status) = detailed.filter(has_ended).filter(has_all_runs) {
                    return cluster_status;
                }
            }
            Some(cluster_status) if reported_at.elapsed() >= PROGRESS_INTERVAL => {
                reported_at = Instant::now();
                say!("{}", cluster_status.progress_line());
            }
            _ => {}
        }
        tokio::time::sleep(STATUS_POLL_INTERVAL).await;
    }
}
