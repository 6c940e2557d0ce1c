//! A statistic over seeds, with a 95% interval that keeps its coverage when the seeds are few.
//!
//! A percentile bootstrap never leaves the range of its samples, and three samples lie all on one
//! side of the truth a quarter of the time. So unless the bare bootstrap is asked for, an interval
//! is widened to hold Student's (Yuen's, for the interquartile mean).

use brink_common::random::Rng;
use statrs::statistics::{Data, OrderStatistics, Statistics};

use crate::statistics::t_critical_value;

const RESAMPLES: usize = 2000;
const BOOTSTRAP_SEED: u64 = 0;

/// The statistic that summarises a method's seeds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CentralStatistic {
    #[default]
    Mean,
    /// The mean without the lowest and the highest quarter of the samples, each rounded down.
    InterquartileMean,
}

/// A point estimate with its interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub centre: f64,
    /// The lower and the upper bound. A single sample has none.
    pub range: Option<[f64; 2]>,
    /// The number of seeds that the estimate rests on.
    pub seeds: usize,
}

/// The samples of a statistic: at least one finite number, in ascending order.
pub struct Samples {
    sorted: Vec<f64>,
    /// The number of samples that the statistic trims from each end.
    trim: usize,
}

/// Returns the smallest range that contains both ranges.
fn hull(first: [f64; 2], second: [f64; 2]) -> [f64; 2] {
    [first[0].min(second[0]), first[1].max(second[1])]
}

impl Samples {
    /// Keeps the finite values, and returns `None` if there are none.
    pub fn new(values: impl IntoIterator<Item = f64>, centre: CentralStatistic) -> Option<Self> {
        let mut sorted: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let trim = if centre == CentralStatistic::Mean { 0 } else { sorted.len() / 4 };
        (!sorted.is_empty()).then_some(Self { sorted, trim })
    }

    /// Returns the percentile bootstrap interval alone.
    pub fn bootstrap_interval(&self) -> Interval {
        self.with_range((self.sorted.len() > 1).then(|| self.bootstrap_range()))
    }

    /// Returns the bootstrap interval, widened to contain Student's or Yuen's.
    pub fn widened_interval(&self) -> Interval {
        self.with_range(self.yuen_range(self.trim).map(|yuen_range| {
            let [low, high] = yuen_range;
            // A bootstrap stays within the samples, so it cannot widen a range that has them all.
            let contains_all = self.sorted.iter().all(|value| (low..=high).contains(value));
            if contains_all { yuen_range } else { hull(yuen_range, self.bootstrap_range()) }
        }))
    }

    /// Returns the interval for paired differences. It is the widened one, and also contains
    /// Student's interval of the plain mean, so that trimming cannot make a difference significant.
    pub fn conservative_interval(&self) -> Interval {
        let ranges = self.widened_interval().range.zip(self.yuen_range(0));
        self.with_range(ranges.map(|(widened, student)| hull(widened, student)))
    }

    fn with_range(&self, range: Option<[f64; 2]>) -> Interval {
        Interval { centre: self.trimmed(self.trim).mean(), range, seeds: self.sorted.len() }
    }

    fn trimmed(&self, trim: usize) -> &[f64] {
        &self.sorted[trim..self.sorted.len() - trim]
    }

    /// Returns the 95% interval of a trimmed mean (Yuen 1974), which is Student's if `trim` is 0.
    fn yuen_range(&self, trim: usize) -> Option<[f64; 2]> {
        let kept = self.trimmed(trim);
        let total_count = self.sorted.len() as f64;
        let kept_count = kept.len() as f64;
        let winsorised = self.sorted.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1]));
        let variance =
            winsorised.variance() * (total_count - 1.0) / (kept_count * (kept_count - 1.0));
        let half_width = t_critical_value(kept.len())? * variance.sqrt();
        Some([kept.mean() - half_width, kept.mean() + half_width])
    }

    /// Returns the 2.5th and 97.5th percentiles of the statistic over resamples.
    fn bootstrap_range(&self) -> [f64; 2] {
        let count = self.sorted.len();
        let mut rng = Rng::new(&[BOOTSTRAP_SEED]);
        let mut draw_counts = vec![0; count];
        let clamp_rank = |rank: usize| rank.clamp(self.trim, count - self.trim);
        // Counting how often each sample is drawn leaves the resample in order, with no sort.
        let resampled_statistic = |_| {
            draw_counts.fill(0);
            (0..count).for_each(|_| draw_counts[rng.below(count)] += 1);
            let mut rank = 0;
            let mut sum = 0.0;
            for (value, draw_count) in self.sorted.iter().zip(&draw_counts) {
                let untrimmed_copies = clamp_rank(rank + draw_count) - clamp_rank(rank);
                sum += value * untrimmed_copies as f64;
                rank += draw_count;
            }
            sum / (count - 2 * self.trim) as f64
        };
        let mut statistics = Data::new((0..RESAMPLES).map(resampled_statistic).collect::<Vec<_>>());
        [0.025, 0.975].map(|probability| statistics.quantile(probability))
    }
}

impl Interval {
    /// Returns whether zero lies within the bounds, or `None` if there are no bounds.
    pub fn spans_zero(&self) -> Option<bool> {
        self.range.map(|[low, high]| low <= 0.0 && 0.0 <= high)
    }
}
