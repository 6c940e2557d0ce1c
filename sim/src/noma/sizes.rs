//! Task sizes: a truncated exponential distribution with a given range and mean.

use crate::units::ratio_or_zero;

/// The bounds of the rate, which is the range's width over the exponential's scale. They take the
/// distribution from uniform to a constant.
const RATE_BOUNDS: [f64; 2] = [1e-6, 1e20];

#[derive(Clone, Copy, Debug)]
pub struct TaskSizes {
    range: [f64; 2],
    scale: f64,
    /// The probability that the untruncated exponential falls within the range.
    mass: f64,
}

impl TaskSizes {
    pub fn new(range @ [low, high]: [f64; 2], mean: f64) -> Self {
        let relative_mean = ratio_or_zero(mean - low, high - low);
        // The mean's position in the range falls as the rate rises, so this bisects on the rate's
        // logarithm.
        let [mut low_rate, mut high_rate] = RATE_BOUNDS;
        for _ in 0..64 {
            let rate = (low_rate * high_rate).sqrt();
            if 1.0 / rate - 1.0 / libm::expm1(rate) > relative_mean {
                low_rate = rate;
            } else {
                high_rate = rate;
            }
        }
        Self { range, scale: (high - low) / high_rate, mass: -libm::expm1(-high_rate) }
    }

    /// The size below which a fraction `probability`, in [0, 1), of the tasks lie.
    #[inline]
    pub fn quantile(&self, probability: f64) -> f64 {
        let [low, high] = self.range;
        (low - self.scale * libm::log(1.0 - probability * self.mass)).min(high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_stay_in_their_range_and_have_the_mean_asked_for() {
        let cases = [
            ([0.5, 5.0], 1.5),
            ([0.5, 5.0], 0.5),
            ([0.5, 5.0], 2.75),
            ([1.0, 1e4], 1.5),
            ([2.0, 2.0], 2.0),
        ];
        for (range @ [low, high], mean) in cases {
            let sizes = TaskSizes::new(range, mean);
            let all: Vec<_> =
                (0..100_000).map(|i| sizes.quantile((i as f64 + 0.5) / 1e5)).collect();
            assert!(all.iter().all(|size| (low..=high).contains(size)));
            assert!((all.iter().sum::<f64>() / 1e5 - mean).abs() < 1e-4, "{range:?}, {mean}");
        }
    }
}
