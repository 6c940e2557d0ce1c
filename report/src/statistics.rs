//! Means with their uncertainty.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// A sample mean with its confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// Half the width of Student's 95% confidence interval. A single sample has none.
    pub ci95: Option<f64>,
}

/// Returns the two-sided 95% critical value of Student's t, or `None` for a single sample.
pub(crate) fn t_critical_value(sample_count: usize) -> Option<f64> {
    StudentsT::new(0.0, 1.0, sample_count as f64 - 1.0).ok().map(|t| t.inverse_cdf(0.975))
}

impl Estimate {
    pub fn of(samples: &[f64]) -> Self {
        let count = samples.len() as f64;
        let ci95 = t_critical_value(samples.len()).map(|t| t * samples.std_dev() / count.sqrt());
        Self { mean: samples.mean(), ci95 }
    }
}

/// Writes four significant digits of the mean, and as many decimals of the interval.
impl std::fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let decimals =
            [10.0, 100.0, 1000.0].iter().filter(|&&limit| self.mean.abs() < limit).count();
        write!(formatter, "{:.decimals$}", self.mean)?;
        self.ci95.iter().try_for_each(|half_width| write!(formatter, " ± {half_width:.decimals$}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // t(0.975, 2) = 4.302653, and the standard error of these is √(7/9).
        let estimate = Estimate::of(&[1.0, 2.0, 4.0]);
        assert!((estimate.ci95.unwrap() - 4.302_653 * (7.0f64 / 9.0).sqrt()).abs() < 1e-5);
        assert_eq!(estimate.to_string(), "2.333 ± 3.795");
        assert_eq!(Estimate::of(&[137.52]).to_string(), "137.5");
    }
}
