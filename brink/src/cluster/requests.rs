//! `brink submit` and `brink cancel`

use std::time::{Duration, Instant};

use anyhow::bail;
use brink_cluster::{LearnerEntry, Redis, Reply, Request, Trouble, Wish, telemetry};
use brink_common::BadInput;
use brink_experiment::{Catalog, check_name};
use brink_store::Choices;
use clap::Args;
use serde_json::json;

use super::block_on;
use super::flags::RedisFlags;
use super::outlook::{ExperimentState, Outlook};
use crate::input::{ChoiceFlags, ExperimentFile};
use crate::output::{Output, say};

const ASK_EVERY: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const TELL_EVERY: Duration = Duration::from_secs(5);

#[derive(Args)]
struct RequestFlags {
    #[command(flatten)]
    redis: RedisFlags,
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

impl RequestFlags {
    /// Returns where the experiment's files are, once a learner has stored the wish there.
    async fn send(&self, redis: &Redis, wish: Wish) -> anyhow::Result<String> {
        let (request, start) = (Request::new(wish), Instant::now());
        let (mut trouble, mut has_said_alone) = (Trouble::default(), false);
        while self.timeout == 0 || start.elapsed().as_secs() < self.timeout.into() {
            let reply = match redis.ask(&request).await {
                Err(error) if error.is_denied => return Err(BadInput(error.to_string()).into()),
                reply => trouble.note(reply),
            };
            match reply {
                Some(Some(Reply::Stored { location, notes })) => {
                    notes.iter().for_each(|note| say!("{note}"));
                    return Ok(location);
                }
                Some(Some(Reply::Refused(reason))) => return Err(BadInput(reason).into()),
                Some(None) if !has_said_alone => {
                    has_said_alone =
                        redis.members::<LearnerEntry>().await.is_ok_and(|all| all.is_empty());
                    if has_said_alone {
                        tracing::info!("waiting for a learner: start `brink learner`");
                    }
                }
                _ => {}
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
        let cause = trouble.cause().unwrap_or("`brink status` shows the learners");
        bail!(
            "no learner confirmed the request in {} s; repeating it is safe ({cause})",
            self.timeout
        )
    }
}

impl CancelCommand {
    pub fn run(self, output: Output) -> anyhow::Result<()> {
        let (name, redis) = (&self.name, self.request.redis.open()?);
        check_name(name).map_err(|reason| BadInput(format!("an experiment's name {reason}")))?;
        telemetry::log_only();
        let location = block_on(1, self.request.send(&redis, Wish::Cancel(name.clone())))?;
        output.print(&json!({ "name": name, "output": location }), || {
            format!("cancelled {name}; submit it again to carry on from {location}")
        })
    }
}

impl SubmitCommand {
    pub fn run(self, catalog: &Catalog, output: Output) -> anyhow::Result<()> {
        let file = self.experiment.resolve(catalog)?;
        let name = file.experiment.name.clone();
        let redis = self.request.redis.open()?;
        let Choices { keep, rerun, .. } = self.choices.into();
        telemetry::log_only();
        block_on(1, async {
            let wish = Wish::Submit { file: Box::new(file), keep, rerun };
            let location = self.request.send(&redis, wish).await?;
            let submitted = format!("submitted {name}; its files go to {location}");
            if !self.wait {
                return output.print(&json!({ "name": name, "output": location }), || submitted);
            }
            say!("{submitted}");
            let outlook = follow(&redis, &name).await;
            let experiment = &outlook.experiments[0];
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
async fn follow(redis: &Redis, name: &str) -> Outlook {
    let (mut trouble, mut told_at) = (Trouble::default(), Instant::now());
    let has_ended =
        |outlook: &Outlook| outlook.experiments.first().is_some_and(|it| it.state.is_final());
    loop {
        match trouble.note(Outlook::gather(redis, Some(name), false).await) {
            Some(outlook) if has_ended(&outlook) => {
                let detailed = trouble.note(Outlook::gather(redis, Some(name), true).await);
                if let Some(outlook) = detailed.filter(has_ended) {
                    return outlook;
                }
            }
            Some(outlook) if told_at.elapsed() >= TELL_EVERY => {
                told_at = Instant::now();
                say!("{}", outlook.progress_line());
            }
            _ => {}
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
