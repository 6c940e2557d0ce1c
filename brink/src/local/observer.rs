//! Passes on what a run reports, to its progress bar and to the caller's listener.

use std::collections::BTreeMap;

use brink_common::Progress;
use brink_common::keys::Value;
use brink_experiment::Row;
use brink_learner::{LoggedMetrics, Observer};

use super::Listener;

pub struct RunObserver<'a> {
    pub bar: &'a dyn Observer,
    pub run: Row<'a>,
    /// The run's values of the swept keys.
    pub point: BTreeMap<&'a str, &'a Value>,
    pub listener: Option<&'a Listener<'a>>,
}

impl Observer for RunObserver<'_> {
    fn metrics(&self, metrics: &LoggedMetrics<'_>) {
        if let Some(listener) = self.listener {
            listener(self.run, &self.point, metrics);
        }
    }

    fn progress(&self, progress: &Progress) {
        self.bar.progress(progress);
    }

    fn evaluated(&self, episodes: u64) {
        self.bar.evaluated(episodes);
    }

    fn notice(&self, message: &str) {
        self.bar.notice(message);
    }
}
