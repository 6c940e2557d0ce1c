//! A statistic over seeds, with a 95% interval that does not flatter a few of them.
//!
//! A percentile bootstrap never leaves the range of its samples, and three samples lie all on one
//! side of the truth a quarter of the time. So unless the bare bootstrap is asked for, an interval
//! is widened to hold Student's (Yuen's, for the interquartile mean).

use brink_common::random::Rng;
use statrs::statistics::{Data, OrderStatistics, Statistics};

use crate::statistics::student_factor;

const RESAMPLES: usize = 2000;
const BOOTSTRAP_SEED: u64 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Centre {
    #[default]
    Mean,
    /// The mean without the lowest and the highest quarter, each rounded down.
    InterquartileMean,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub centre: f64,
    /// `None` from one sample.
    pub range: Option<[f64; 2]>,
    pub seeds: usize,
}

/// At least one finite number, in ascending order.
pub struct Samples {
    sorted: Vec<f64>,
    /// How many the statistic leaves out at each end.
    cut: usize,
}

fn hull([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    [a.min(c), b.max(d)]
}

impl Samples {
    pub fn new(values: impl IntoIterator<Item = f64>, centre: Centre) -> Option<Self> {
        let mut sorted: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let cut = if centre == Centre::Mean { 0 } else { sorted.len() / 4 };
        (!sorted.is_empty()).then_some(Self { sorted, cut })
    }

    /// The percentile bootstrap alone.
    pub fn bootstrap(&self) -> Interval {
        self.with((self.sorted.len() > 1).then(|| self.percentiles()))
    }

    pub fn widened(&self) -> Interval {
        self.with(self.yuen(self.cut).map(|yuen @ [low, high]| {
            let holds_all = self.sorted.iter().all(|value| (low..=high).contains(value));
            if holds_all { yuen } else { hull(yuen, self.percentiles()) }
        }))
    }

    /// For paired differences: widened, and holding Student's interval of their plain mean too.
    pub fn cautious(&self) -> Interval {
        self.with(self.widened().range.zip(self.yuen(0)).map(|(own, student)| hull(own, student)))
    }

    fn with(&self, range: Option<[f64; 2]>) -> Interval {
        Interval { centre: self.kept(self.cut).mean(), range, seeds: self.sorted.len() }
    }

    fn kept(&self, cut: usize) -> &[f64] {
        &self.sorted[cut..self.sorted.len() - cut]
    }

    /// Student's interval when nothing is cut.
    fn yuen(&self, cut: usize) -> Option<[f64; 2]> {
        let kept = self.kept(cut);
        let (all, left) = (self.sorted.len() as f64, kept.len() as f64);
        let winsorised = self.sorted.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1]));
        let variance = winsorised.variance() * (all - 1.0) / (left * (left - 1.0));
        let half = student_factor(kept.len())? * variance.sqrt();
        Some([kept.mean() - half, kept.mean() + half])
    }

    fn percentiles(&self) -> [f64; 2] {
        let (count, mut rng) = (self.sorted.len(), Rng::new(&[BOOTSTRAP_SEED]));
        let mut draws = vec![0; count];
        // Counting how often each sample is drawn leaves the resample in order, with no sort.
        let resample = |_| {
            draws.fill(0);
            (0..count).for_each(|_| draws[rng.below(count)] += 1);
            let (mut rank, mut sum, inside) =
                (0, 0.0, |r: usize| r.clamp(self.cut, count - self.cut));
            for (value, drawn) in self.sorted.iter().zip(&draws) {
                sum += value * (inside(rank + drawn) - inside(rank)) as f64;
                rank += drawn;
            }
            sum / (count - 2 * self.cut) as f64
        };
        let mut statistics = Data::new((0..RESAMPLES).map(resample).collect::<Vec<_>>());
        [0.025, 0.975].map(|share| statistics.quantile(share))
    }
}

impl Interval {
    /// `None` without an interval.
    pub fn spans_zero(&self) -> Option<bool> {
        self.range.map(|[low, high]| low <= 0.0 && 0.0 <= high)
    }
}
