//! One attempt at a run: resume, train with checkpoints, evaluate, store the result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brink_common::{Halt, Progress, Purpose, Stop, mean_rows};
use brink_experiment::Origin;
use brink_rl::method::Learning;
use brink_rl::{Job, Rollouts};
use brink_store::{Artifacts, Attempt, RunResult, StoreError};

use crate::{Device, Evaluation, Training, evaluate};

/// How often the observer hears of progress.
const NOTIFY_EVERY: Duration = Duration::from_millis(50);

/// The metrics of one update or one evaluation.
pub struct LoggedMetrics<'a> {
    /// What the episodes behind them were played for.
    pub purpose: Purpose,
    /// The updates that have been made, and the episodes that they trained on.
    pub updates: u64,
    pub episodes: u64,
    pub values: Vec<(&'a str, f64)>,
}

pub trait Observer: Sync {
    fn metrics(&self, _metrics: &LoggedMetrics<'_>) {}
    fn progress(&self, progress: &Progress);
    /// Reports how many episodes of a trained policy's final evaluation have been played.
    fn evaluated(&self, _episodes: u64) {}
    /// Reports that a checkpoint has been written.
    fn checkpointed(&self) {}
    /// Passes on something that the user should know, as one line.
    fn notice(&self, message: &str);
}

pub struct Session<'a> {
    pub job: Arc<Job>,
    pub attempt: &'a Attempt,
    /// The earlier runs that it may carry on, if it has no checkpoint of its own.
    pub origins: &'a [Origin],
    pub rollouts: &'a dyn Rollouts,
    pub device: Device,
    pub stop: &'a Stop,
    pub checkpoint_every: Duration,
    /// How often progress is written to the store, for `brink status`.
    pub report_every: Duration,
    pub observer: &'a dyn Observer,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SessionOutcome {
    Finished(RunResult),
    /// The cause has been stored.
    Failed(String),
    Stopped,
}

/// The reason why a session ends without a result.
pub(crate) enum Abort {
    Halt(Halt),
    Store(StoreError),
}

impl From<Halt> for Abort {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<StoreError> for Abort {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Session<'_> {
    /// Blocks until the run ends or is stopped. After a store's error the run is as its last
    /// checkpoint left it, and can be tried again.
    pub fn run(&self) -> Result<SessionOutcome, StoreError> {
        let mut reporter = Reporter::new(self);
        let ended = catch_unwind(AssertUnwindSafe(|| self.complete(&mut reporter)));
        let ended = ended.unwrap_or_else(|panic| Err(self.device.halt_from(panic).into()));
        match ended {
            Ok(result) => Ok(SessionOutcome::Finished(result)),
            Err(Abort::Store(error)) => Err(error),
            Err(Abort::Halt(Halt::Failed(cause))) => {
                self.attempt.fail(&cause).map(|()| SessionOutcome::Failed(cause))
            }
            Err(Abort::Halt(Halt::Stopped)) => {
                self.attempt.report(&Progress { stopped: true, ..reporter.progress })?;
                Ok(SessionOutcome::Stopped)
            }
        }
    }

    fn complete(&self, reporter: &mut Reporter<'_>) -> Result<RunResult, Abort> {
        let job = &self.job;
        let training = job.learning().map(|learning| self.train(learning, reporter)).transpose()?;
        if training.as_ref().is_some_and(Training::lacks_best_policy) {
            self.observer.notice(
                "it gets no policy-best.safetensors, since that policy was not kept from its \
                 earlier training; `select = \"best\"` trains it from the start",
            );
        }
        let policy = training.as_ref().map(|training| training.selected().0);
        let episodes = job.evaluation.episodes;
        let Evaluation { metrics, task_latencies } = evaluate(
            self.rollouts,
            job,
            policy,
            Purpose::Evaluation,
            episodes,
            self.stop,
            |played| {
                if training.is_some() {
                    self.observer.evaluated(played);
                }
                reporter.update(training.as_ref().map_or(played, Training::episodes_done));
            },
        )?;
        let history = training.as_ref().map(|training| &training.history);
        let names = job.metric_names(Purpose::Evaluation);
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.observer.metrics(&LoggedMetrics {
            purpose: Purpose::Evaluation,
            updates: history.map_or(0, |history| history.updates),
            episodes: training.as_ref().map_or(0, Training::episodes_done),
            values: names.iter().copied().zip(mean_rows(metrics.chunks(names.len()))).collect(),
        });
        Ok(self.attempt.finish(Artifacts {
            spec: &job.spec,
            policies: training.as_ref().map(Training::policies),
            metric_names: &names,
            task_latencies: task_latencies.as_ref(),
            metrics: &metrics,
            train_s: history.map_or(0.0, |history| history.train_s),
            builds: history
                .map_or(vec![self.attempt.build.clone()], |history| history.builds.clone()),
            devices: history.map(|history| history.devices.clone()).unwrap_or_default(),
        })?)
    }

    fn advance(&self, training: &mut Training) -> Result<(), Halt> {
        let is_validation = training.is_evaluation_due();
        let values = training.advance(self.rollouts, self.stop)?;
        let names = if is_validation { &training.periodic_columns } else { &training.columns };
        self.observer.metrics(&LoggedMetrics {
            purpose: if is_validation { Purpose::Validation } else { Purpose::Training },
            updates: training.history.updates,
            episodes: training.episodes_done(),
            values: names.iter().map(String::as_str).zip(values).collect(),
        });
        Ok(())
    }

    fn train(&self, learning: &Learning, reporter: &mut Reporter<'_>) -> Result<Training, Abort> {
        let (mut training, mut saved) = self.resume(learning)?;
        let last_build = training.history.builds.last().cloned();
        let last_build = last_build.map(|build| build.upgraded(&self.job.spec.settings));
        if !last_build.is_some_and(|build| build.agrees_with(&self.attempt.build)) {
            training.history.builds.push(self.attempt.build.clone());
        }
        reporter.begin(&training)?;
        let mut saved_at = Instant::now();
        let headline = self.job.main_metrics()[0];
        loop {
            let advanced = match training.is_done() {
                true => Ok(()),
                false if self.stop.is_requested() => Err(Halt::Stopped),
                false => self.advance(&mut training),
            };
            let history = &training.history;
            reporter.progress.metric =
                history.periodic.latest(headline).or(history.curve.latest(headline));
            reporter.update(training.episodes_done());
            if let Err(failure @ Halt::Failed(_)) = advanced {
                // The curves show how the run came to fail.
                self.attempt.write_curves(&history.curve, &history.periodic)?;
                return Err(failure.into());
            }
            let is_last = advanced.is_err() || training.is_done();
            // A longer run has a whole update in place of a short last one, so it starts from here.
            let is_branching = learning.schedule.is_before_short_update(history.updates)
                && learning.dependence_on_budget().is_none();
            if is_last || is_branching || saved_at.elapsed() >= self.checkpoint_every {
                if history.updates > saved.as_ref().map_or(0, |saved| saved.name.updates) {
                    saved = Some(self.save_checkpoint(&training, saved.as_ref())?);
                    self.observer.checkpointed();
                }
                self.attempt.write_curves(&history.curve, &history.periodic)?;
                saved_at = Instant::now();
            }
            if is_last {
                return Ok(advanced.map(|()| training)?);
            }
        }
    }
}

/// Tells the observer and the store how far the run is, each no more often than it needs.
struct Reporter<'a> {
    session: &'a Session<'a>,
    progress: Progress,
    started_at: Instant,
    /// The episodes that earlier attempts had done, which say nothing of the speed now.
    episodes_at_start: u64,
    notified_at: Instant,
    stored_at: Instant,
}

impl<'a> Reporter<'a> {
    fn new(session: &'a Session<'a>) -> Self {
        let job = &session.job;
        let now = Instant::now();
        let episodes =
            job.learning().map_or(job.evaluation.episodes, |learning| learning.schedule.episodes);
        let progress = Progress { episodes, ..Progress::default() };
        Self {
            session,
            progress,
            started_at: now,
            episodes_at_start: 0,
            notified_at: now,
            stored_at: now,
        }
    }

    fn begin(&mut self, training: &Training) -> Result<(), StoreError> {
        self.started_at = Instant::now();
        self.episodes_at_start = training.episodes_done();
        self.progress.episodes_done = training.episodes_done();
        self.progress.resumed_at = training.history.updates;
        self.progress.mixed = training.history.builds.len() > 1;
        self.session.observer.progress(&self.progress);
        self.session.attempt.report(&self.progress)
    }

    fn update(&mut self, episodes_done: u64) {
        self.progress.episodes_done = episodes_done;
        if self.notified_at.elapsed() < NOTIFY_EVERY {
            return;
        }
        self.notified_at = Instant::now();
        let done = episodes_done - self.episodes_at_start;
        let left = self.progress.episodes - episodes_done;
        self.progress.seconds_left =
            (done > 0).then(|| self.started_at.elapsed().as_secs_f64() * left as f64 / done as f64);
        self.session.observer.progress(&self.progress);
        if self.stored_at.elapsed() >= self.session.report_every {
            // Progress is only for show: a store that is in trouble fails the next checkpoint.
            let _ = self.session.attempt.report(&self.progress);
            self.stored_at = Instant::now();
        }
    }
}
