//! Progress on standard error: bars on a terminal, and a line for each run elsewhere.

use std::sync::atomic::{AtomicUsize, Ordering};

use brink_common::Progress;
use brink_common::experiment::{Experiment, Row};
use brink_learner::{Observer, Outcome};
use brink_report::statistics::Estimate;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::output::say;

/// The whole experiment's bar has this many steps, shared out by effort.
const STEPS: f64 = 1e12;

pub struct Bars<'a> {
    is_shown: bool,
    all: MultiProgress,
    whole: ProgressBar,
    steps_per_effort: f64,
    runs: usize,
    ended: AtomicUsize,
    swept: Vec<&'a str>,
    headline: &'a str,
}

pub struct RunBar<'a> {
    bars: &'a Bars<'a>,
    bar: ProgressBar,
    steps: f64,
    training_episodes: u64,
}

fn bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(length)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

impl<'a> Bars<'a> {
    pub fn new(runs: &[Row<'_>], experiment: &'a Experiment, is_shown: bool) -> Self {
        let target =
            if is_shown { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let all = MultiProgress::with_draw_target(target);
        let whole = all.add(bar(STEPS as u64, "[{bar:24}] {percent:>3}% {eta:>4} left  {msg}"));
        let steps_per_effort = STEPS / runs.iter().map(|run| run.point.effort).sum::<f64>();
        let (swept, headline) = (experiment.varied_keys(), experiment.headline());
        whole.set_message(format!("all runs: 0/{}", runs.len()));
        Self {
            is_shown,
            all,
            whole,
            steps_per_effort,
            runs: runs.len(),
            ended: 0.into(),
            swept,
            headline,
        }
    }

    pub fn add(&'a self, run: Row<'_>) -> RunBar<'a> {
        let bar =
            bar(run.all_episodes(), "[{bar:24}] {percent:>3}% {eta:>4} left  {prefix}  {wide_msg}");
        let bar = self.all.insert_before(&self.whole, bar.with_prefix(run.label(&self.swept)));
        let steps = run.point.effort * self.steps_per_effort;
        RunBar { bars: self, bar, steps, training_episodes: run.episodes() }
    }

    pub fn say(&self, line: &str) {
        if self.is_shown {
            self.all.suspend(|| say!("{line}"));
        }
    }

    fn figure(&self, value: Option<f64>) -> String {
        value
            .map(|value| format!("{} {}", self.headline, Estimate::of(&[value])))
            .unwrap_or_default()
    }
}

impl RunBar<'_> {
    /// `None` if another process has done the run.
    pub fn finish(self, outcome: Option<Outcome>) {
        let bars = self.bars;
        let ending = match outcome {
            Some(Outcome::Stopped) => return,
            Some(Outcome::Finished(result)) => {
                bars.figure(result.figures.get(bars.headline).copied())
            }
            Some(Outcome::Failed(cause)) => format!("failed: {cause}"),
            None => "done by another process".to_string(),
        };
        self.move_to(self.bar.length().unwrap_or(1));
        let count = format!("{}/{}", bars.ended.fetch_add(1, Ordering::Relaxed) + 1, bars.runs);
        bars.whole.set_message(format!("all runs: {count}"));
        self.bar.finish_and_clear();
        bars.all.remove(&self.bar);
        bars.say(&format!("[{count}] {}: {ending}", self.bar.prefix()));
    }

    /// Returns the steps that this is worth on the whole experiment's bar.
    fn steps_to(&self, episodes: u64) -> u64 {
        let gained = episodes.saturating_sub(self.bar.position()) as f64;
        (self.steps * gained / self.bar.length().unwrap_or(1) as f64) as u64
    }

    fn move_to(&self, episodes: u64) {
        self.bars.whole.inc(self.steps_to(episodes));
        self.bar.set_position(episodes.max(self.bar.position()));
    }
}

impl Observer for RunBar<'_> {
    fn progress(&self, progress: &Progress) {
        if progress.resumed_at > 0 && self.bar.position() == 0 {
            // Work done earlier says nothing of the speed now.
            self.bars.whole.dec_length(self.steps_to(progress.episodes_done));
            self.bar.set_position(progress.episodes_done);
            self.bar.reset_eta();
            self.notice(&format!("resuming at update {}", progress.resumed_at));
        }
        self.move_to(progress.episodes_done);
        self.bar.set_message(self.bars.figure(progress.figure));
    }

    fn evaluated(&self, episodes: u64) {
        self.move_to(self.training_episodes + episodes);
    }

    fn notice(&self, message: &str) {
        self.bars.say(&format!("{}: {message}", self.bar.prefix()));
    }
}
