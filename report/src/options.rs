//! The options of `brink report`.

use crate::interval::{CentralStatistic, Interval, Samples};

/// The user's choices. Methods are named as in the experiment, before any relabelling.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The methods to show, in order. If it is empty, all are shown.
    pub methods: Vec<String>,
    /// New labels for methods, each as `NAME=LABEL`.
    pub labels: Vec<String>,
    /// The method that the others are compared with; by default the first shown.
    pub against: Option<String>,
    /// The values of swept keys at which methods are compared, each as `KEY=VALUE`.
    pub at: Vec<String>,
    pub centre: CentralStatistic,
    pub spread: IntervalKind,
}

/// The kind of interval that bands, whiskers and brackets show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IntervalKind {
    /// The bootstrap over seeds, widened to Student's interval.
    #[default]
    Widened,
    /// The percentile bootstrap over seeds alone.
    Bootstrap,
    /// One standard deviation over the final evaluation's episodes.
    Episodes,
}

impl Options {
    /// Returns the chosen interval over one value for each seed. It also replaces the standard
    /// deviation over episodes where a run has only one number, as in curves and training times.
    pub(crate) fn interval_over_seeds(
        &self,
        values: impl IntoIterator<Item = f64>,
    ) -> Option<Interval> {
        let samples = Samples::new(values, self.centre)?;
        Some(if self.spread == IntervalKind::Bootstrap {
            samples.bootstrap_interval()
        } else {
            samples.widened_interval()
        })
    }
}
