//! Counting work, for `brink status` and for metrics.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

const WINDOW: Duration = Duration::from_secs(5);

/// A count that only grows, exported as the metric of its name.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    count: Arc<AtomicU64>,
    unit: f64,
}

impl Tally {
    pub fn new(name: &'static str, description: &'static str) -> Self {
        Self::export(name, description, "", 1.0)
    }

    /// One that is fed by [`Self::add_time`] and reads in seconds.
    pub fn of_time(name: &'static str, description: &'static str) -> Self {
        Self::export(name, description, "s", 1e-6)
    }

    pub fn add(&self, count: u64) {
        self.count.fetch_add(count, Relaxed);
    }

    pub fn add_time(&self, time: Duration) {
        self.add(time.as_micros() as u64);
    }

    pub fn total(&self) -> f64 {
        self.count.load(Relaxed) as f64 * self.unit
    }

    fn export(
        name: &'static str,
        description: &'static str,
        symbol: &'static str,
        unit: f64,
    ) -> Self {
        let tally = Self { count: Arc::default(), unit };
        let observed = tally.clone();
        (opentelemetry::global::meter("brink").f64_observable_counter(name))
            .with_description(description)
            .with_unit(symbol)
            .with_callback(move |observer| observer.observe(observed.total(), &[]))
            .build();
        tally
    }
}

/// Means over the last few seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub episodes_per_s: f64,
    /// Of training episodes.
    pub slots_per_s: f64,
    pub busy_threads: f64,
}

/// Turns `N` totals into their rates over the last few seconds.
#[derive(Debug, Default)]
pub(crate) struct Window<const N: usize>(VecDeque<(Instant, [f64; N])>);

impl<const N: usize> Window<N> {
    pub fn rates(&mut self, totals: [f64; N]) -> [f64; N] {
        self.0.push_back((Instant::now(), totals));
        while self.0.get(1).is_some_and(|(time, _)| time.elapsed() >= WINDOW) {
            self.0.pop_front();
        }
        let (since, then) = self.0[0];
        let seconds = since.elapsed().as_secs_f64().max(1e-3);
        std::array::from_fn(|index| (totals[index] - then[index]) / seconds)
    }
}
