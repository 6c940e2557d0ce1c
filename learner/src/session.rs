//! One attempt at a run: resume, train with checkpoints, evaluate, store the result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brink_common::{Halt, Progress, Purpose, Stop};
use brink_experiment::Origin;
use brink_rl::method::Learning;
use brink_rl::{Job, Rollouts};
use brink_store::{Artifacts, Attempt, RunResult, StoreError};

use crate::{Device, Training, evaluate};

/// How often the observer hears of progress.
const TELL_EVERY: Duration = Duration::from_millis(50);

pub trait Observer: Sync {
    fn progress(&self, progress: &Progress);
    /// Episodes of a trained policy's final evaluation that have been played.
    fn evaluated(&self, _episodes: u64) {}
    /// Something that the user should know, as one line.
    fn notice(&self, message: &str);
}

pub struct Session<'a> {
    pub job: Arc<Job>,
    pub attempt: &'a Attempt,
    /// Earlier runs that it may carry on, if it has no checkpoint of its own.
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
pub enum Outcome {
    Finished(RunResult),
    /// The cause has been stored.
    Failed(String),
    Stopped,
}

pub(crate) enum Break {
    Halt(Halt),
    Store(StoreError),
}

impl From<Halt> for Break {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<StoreError> for Break {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Session<'_> {
    /// Blocks until the run ends or is stopped. After a store's error the run is as its last
    /// checkpoint left it, and can be tried again.
    pub fn run(&self) -> Result<Outcome, StoreError> {
        let mut reporter = Reporter::new(self);
        let ended = catch_unwind(AssertUnwindSafe(|| self.complete(&mut reporter)));
        let ended = ended.unwrap_or_else(|panic| Err(self.device.halt_from(panic).into()));
        match ended {
            Ok(result) => Ok(Outcome::Finished(result)),
            Err(Break::Store(error)) => Err(error),
            Err(Break::Halt(Halt::Failed(cause))) => {
                self.attempt.fail(&cause).map(|()| Outcome::Failed(cause))
            }
            Err(Break::Halt(Halt::Stopped)) => {
                self.attempt.report(&Progress { stopped: true, ..reporter.progress })?;
                Ok(Outcome::Stopped)
            }
        }
    }

    fn complete(&self, reporter: &mut Reporter<'_>) -> Result<RunResult, Break> {
        let job = &self.job;
        let training = job.learning().map(|learning| self.train(learning, reporter)).transpose()?;
        if training.as_ref().is_some_and(Training::lacks_best_policy) {
            self.observer.notice(
                "it gets no policy-best.safetensors, since that policy was not kept from its \
                 earlier training; `select = \"best\"` trains it from the start",
            );
        }
        let policy = training.as_ref().map(|training| training.selected().0);
        let episodes = (Purpose::Evaluation, job.evaluation.episodes);
        let figures = evaluate(self.rollouts, (job, policy), episodes, self.stop, |played| {
            if training.is_some() {
                self.observer.evaluated(played);
            }
            reporter.tell(training.as_ref().map_or(played, Training::episodes_done));
        })?;
        let history = training.as_ref().map(|training| &training.history);
        Ok(self.attempt.finish(Artifacts {
            spec: &job.spec,
            policies: training.as_ref().map(Training::policies),
            figure_names: job.kind.figures,
            figures: &figures,
            train_s: history.map_or(0.0, |history| history.train_s),
            builds: history.map_or(vec![self.attempt.build.clone()], |h| h.builds.clone()),
            devices: history.map(|history| history.devices.clone()).unwrap_or_default(),
        })?)
    }

    fn train(&self, learning: &Learning, reporter: &mut Reporter<'_>) -> Result<Training, Break> {
        let (mut training, mut saved) = self.resume(learning)?;
        let last_build = training.history.builds.last().cloned();
        let last_build = last_build.map(|build| build.upgraded(&self.job.spec.settings));
        if !last_build.is_some_and(|build| build.agrees_with(&self.attempt.build)) {
            training.history.builds.push(self.attempt.build.clone());
        }
        reporter.begin(&training)?;
        let (mut saved_at, headline) = (Instant::now(), self.job.main_figures()[0]);
        loop {
            let advanced = match training.is_done() {
                true => Ok(()),
                false if self.stop.is_requested() => Err(Halt::Stopped),
                false => training.advance(self.rollouts, self.stop),
            };
            let history = &training.history;
            reporter.progress.figure =
                history.periodic.latest(headline).or(history.curve.latest(headline));
            reporter.tell(training.episodes_done());
            if let Err(failure @ Halt::Failed(_)) = advanced {
                // They show how it came to this.
                self.attempt.write_curves(&history.curve, &history.periodic)?;
                return Err(failure.into());
            }
            let is_last = advanced.is_err() || training.is_done();
            // A longer run has a whole update in place of a short last one, so it starts from here.
            let is_branching = learning.schedule.is_before_short_update(history.updates)
                && learning.dependence_on_budget().is_none();
            if is_last || is_branching || saved_at.elapsed() >= self.checkpoint_every {
                if history.updates > saved.as_ref().map_or(0, |kept| kept.name.updates) {
                    saved = Some(self.keep(&training, saved.as_ref())?);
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
    began: (Instant, u64),
    told_at: Instant,
    stored_at: Instant,
}

impl<'a> Reporter<'a> {
    fn new(session: &'a Session<'a>) -> Self {
        let (job, now) = (&session.job, Instant::now());
        let episodes = job.learning().map_or(job.evaluation.episodes, |l| l.schedule.episodes);
        let progress = Progress { episodes, ..Progress::default() };
        Self { session, progress, began: (now, 0), told_at: now, stored_at: now }
    }

    fn begin(&mut self, training: &Training) -> Result<(), StoreError> {
        self.began = (Instant::now(), training.episodes_done());
        self.progress.episodes_done = training.episodes_done();
        self.progress.resumed_at = training.history.updates;
        self.progress.mixed = training.history.builds.len() > 1;
        self.session.observer.progress(&self.progress);
        self.session.attempt.report(&self.progress)
    }

    fn tell(&mut self, episodes_done: u64) {
        self.progress.episodes_done = episodes_done;
        if self.told_at.elapsed() < TELL_EVERY {
            return;
        }
        self.told_at = Instant::now();
        let (since, done_then) = self.began;
        let (done, left) = (episodes_done - done_then, self.progress.episodes - episodes_done);
        self.progress.seconds_left =
            (done > 0).then(|| since.elapsed().as_secs_f64() * left as f64 / done as f64);
        self.session.observer.progress(&self.progress);
        if self.stored_at.elapsed() >= self.session.report_every {
            // Progress is only for show: a store that is in trouble fails the next checkpoint.
            let _ = self.session.attempt.report(&self.progress);
            self.stored_at = Instant::now();
        }
    }
}
