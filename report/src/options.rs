//! What the reader of a report may choose.

use crate::interval::{Centre, Interval, Samples};

/// Methods are named as in the experiment, before any relabelling.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The methods to show, in order; all of them if empty.
    pub methods: Vec<String>,
    /// Each `NAME=LABEL`.
    pub labels: Vec<String>,
    /// The method that the others are compared with; by default the first shown.
    pub against: Option<String>,
    /// Each `KEY=VALUE`, of a swept key: where methods are set side by side.
    pub at: Vec<String>,
    pub centre: Centre,
    pub spread: Spread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spread {
    /// The bootstrap over seeds, widened to Student's interval.
    #[default]
    Widened,
    Bootstrap,
    /// One standard deviation over the final evaluation's episodes.
    Episodes,
}

impl Options {
    /// Also stands in for the spread over episodes where a run has one number: curves and times.
    pub(crate) fn over_seeds(&self, values: impl IntoIterator<Item = f64>) -> Option<Interval> {
        let samples = Samples::new(values, self.centre)?;
        Some(if self.spread == Spread::Bootstrap { samples.bootstrap() } else { samples.widened() })
    }
}
