//! Progress on standard error: bars on a terminal, and a line for each run elsewhere.

use std::sync::atomic::{AtomicUsize, Ordering};

use brink_common::Progress;
use brink_experiment::{Experiment, Row};
use brink_learner::{Observer, SessionOutcome};
use brink_report::statistics::Estimate;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::output::say;

/// The whole experiment's bar has this many steps, divided among the runs by their effort.
const OVERALL_STEPS: f64 = 1e12;

pub struct ProgressBars<'a> {
    is_shown: bool,
    multi_progress: MultiProgress,
    overall: ProgressBar,
    steps_per_effort: f64,
    runs: usize,
    runs_ended: AtomicUsize,
    varied_keys: Vec<&'a str>,
    headline_metric: &'a str,
}

pub struct RunProgressBar<'a> {
    bars: &'a ProgressBars<'a>,
    bar: ProgressBar,
    /// The steps of the overall bar that this whole run is worth.
    overall_steps: f64,
    training_episodes: u64,
}

fn new_bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(length)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

impl<'a> ProgressBars<'a> {
    pub fn new(runs: &[Row<'_>], experiment: &'a Experiment, is_shown: bool) -> Self {
        let target =
            if is_shown { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let multi_progress = MultiProgress::with_draw_target(target);
        let overall = multi_progress
            .add(new_bar(OVERALL_STEPS as u64, "[{bar:24}] {percent:>3}% {eta:>4} left  {msg}"));
        let steps_per_effort = OVERALL_STEPS / runs.iter().map(|run| run.point.effort).sum::<f64>();
        overall.set_message(format!("all runs: 0/{}", runs.len()));
        Self {
            is_shown,
            multi_progress,
            overall,
            steps_per_effort,
            runs: runs.len(),
            runs_ended: 0.into(),
            varied_keys: experiment.varied_keys(),
            headline_metric: experiment.headline(),
        }
    }

    pub fn add(&'a self, run: Row<'_>) -> RunProgressBar<'a> {
        let bar = new_bar(
            run.all_episodes(),
            "[{bar:24}] {percent:>3}% {eta:>4} left  {prefix}  {wide_msg}",
        );
        let bar = self
            .multi_progress
            .insert_before(&self.overall, bar.with_prefix(run.label(&self.varied_keys)));
        let overall_steps = run.point.effort * self.steps_per_effort;
        RunProgressBar { bars: self, bar, overall_steps, training_episodes: run.episodes() }
    }

    pub fn say(&self, line: &str) {
        if self.is_shown {
            self.multi_progress.suspend(|| say!("{line}"));
        }
    }

    fn format_headline(&self, value: Option<f64>) -> String {
        value
            .map(|value| format!("{} {}", self.headline_metric, Estimate::of(&[value])))
            .unwrap_or_default()
    }
}

impl RunProgressBar<'_> {
    /// The outcome is `None` if another process has done the run.
    pub fn finish(self, outcome: Option<SessionOutcome>) {
        let bars = self.bars;
        let summary = match outcome {
            Some(SessionOutcome::Stopped) => return,
            Some(SessionOutcome::Finished(result)) => {
                bars.format_headline(result.metrics.get(bars.headline_metric).copied())
            }
            Some(SessionOutcome::Failed(cause)) => format!("failed: {cause}"),
            None => "done by another process".to_string(),
        };
        self.finish_with(&summary);
    }

    pub fn finish_with(self, summary: &str) {
        let bars = self.bars;
        self.advance_to(self.bar.length().unwrap_or(1));
        let count =
            format!("{}/{}", bars.runs_ended.fetch_add(1, Ordering::Relaxed) + 1, bars.runs);
        bars.overall.set_message(format!("all runs: {count}"));
        self.bar.finish_and_clear();
        bars.multi_progress.remove(&self.bar);
        bars.say(&format!("[{count}] {}: {summary}", self.bar.prefix()));
    }

    /// Returns the steps of the overall bar that advancing to `episodes` is worth.
    fn overall_steps_to(&self, episodes: u64) -> u64 {
        let gained = episodes.saturating_sub(self.bar.position()) as f64;
        (self.overall_steps * gained / self.bar.length().unwrap_or(1) as f64) as u64
    }

    fn advance_to(&self, episodes: u64) {
        self.bars.overall.inc(self.overall_steps_to(episodes));
        self.bar.set_position(episodes.max(self.bar.position()));
    }
}

impl Observer for RunProgressBar<'_> {
    fn progress(&self, progress: &Progress) {
        if progress.resumed_at > 0 && self.bar.position() == 0 {
            // Work done earlier says nothing of the speed now.
            self.bars.overall.dec_length(self.overall_steps_to(progress.episodes_done));
            self.bar.set_position(progress.episodes_done);
            self.bar.reset_eta();
            // With no training left, the session has said that it only evaluates.
            if progress.episodes_done < progress.episodes {
                self.notice(&format!("resuming at update {}", progress.resumed_at));
            }
        }
        self.advance_to(progress.episodes_done);
        self.bar.set_message(self.bars.format_headline(progress.metric));
    }

    fn evaluated(&self, episodes: u64) {
        self.advance_to(self.training_episodes + episodes);
    }

    fn notice(&self, message: &str) {
        self.bars.say(&format!("{}: {message}", self.bar.prefix()));
    }
}
