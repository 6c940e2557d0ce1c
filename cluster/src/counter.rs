//! Counters and rates of work, for `brink status` and for telemetry.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

const WINDOW: Duration = Duration::from_secs(5);

/// A count that only grows, exported as the metric of its name.
#[derive(Clone, Debug)]
pub(crate) struct Counter {
    count: Arc<AtomicU64>,
    /// The factor from the stored count to the exported value.
    scale: f64,
}

impl Counter {
    pub fn new(name: &'static str, description: &'static str) -> Self {
        Self::export(name, description, "", 1.0)
    }

    /// Creates a counter that is fed by [`Self::add_time`] and reads in seconds.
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
        self.count.load(Relaxed) as f64 * self.scale
    }

    fn export(
        name: &'static str,
        description: &'static str,
        unit: &'static str,
        scale: f64,
    ) -> Self {
        let counter = Self { count: Arc::default(), scale };
        let observed = counter.clone();
        (opentelemetry::global::meter("brink").f64_observable_counter(name))
            .with_description(description)
            .with_unit(unit)
            .with_callback(move |observer| observer.observe(observed.total(), &[]))
            .build();
        counter
    }
}

/// The rates at which a process works, as means over the last few seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throughput {
    pub episodes_per_s: f64,
    /// Only the slots of training episodes count.
    pub slots_per_s: f64,
    pub busy_threads: f64,
}

/// Turns `N` totals into their rates over the last few seconds.
#[derive(Debug, Default)]
pub(crate) struct RateWindow<const N: usize> {
    samples: VecDeque<Sample<N>>,
}

#[derive(Clone, Copy, Debug)]
struct Sample<const N: usize> {
    time: Instant,
    totals: [f64; N],
}

impl<const N: usize> RateWindow<N> {
    pub fn rates(&mut self, totals: [f64; N]) -> [f64; N] {
        self.samples.push_back(Sample { time: Instant::now(), totals });
        while self.samples.get(1).is_some_and(|sample| sample.time.elapsed() >= WINDOW) {
            self.samples.pop_front();
        }
        let oldest = self.samples[0];
        let seconds = oldest.time.elapsed().as_secs_f64().max(1e-3);
        std::array::from_fn(|index| (totals[index] - oldest.totals[index]) / seconds)
    }
}
