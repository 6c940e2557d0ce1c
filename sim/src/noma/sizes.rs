//! Task sizes: an exponential conditioned on a range, with a given mean.

use crate::units::ratio;

/// Bounds of the range's width in units of the exponential's scale: from uniform to a constant.
const STEEPNESS: [f64; 2] = [1e-6, 1e20];

#[derive(Clone, Copy, Debug)]
pub struct TaskSizes {
    range: [f64; 2],
    scale: f64,
    /// The probability that the unconditioned exponential falls within the range.
    mass: f64,
}

impl TaskSizes {
    pub fn new(range @ [low, high]: [f64; 2], mean: f64) -> Self {
        let wanted = ratio(mean - low, high - low);
        // The mean's place in the range falls with the steepness; bisect on its logarithm.
        let [mut flat, mut steep] = STEEPNESS;
        for _ in 0..64 {
            let middle = (flat * steep).sqrt();
            if 1.0 / middle - 1.0 / libm::expm1(middle) > wanted {
                flat = middle;
            } else {
                steep = middle;
            }
        }
        Self { range, scale: (high - low) / steep, mass: -libm::expm1(-steep) }
    }

    /// The size below which a share `unit`, in [0, 1), of the tasks lie.
    #[inline]
    pub fn quantile(&self, unit: f64) -> f64 {
        let [low, high] = self.range;
        (low - self.scale * libm::log(1.0 - unit * self.mass)).min(high)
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
