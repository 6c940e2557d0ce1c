//! Means with their uncertainty.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// Half the width of Student's 95% confidence interval; `None` from a single sample.
    pub ci95: Option<f64>,
}

/// Standard errors in half of a 95% interval; `None` from a single sample.
pub(crate) fn student_factor(samples: usize) -> Option<f64> {
    StudentsT::new(0.0, 1.0, samples as f64 - 1.0).ok().map(|t| t.inverse_cdf(0.975))
}

impl Estimate {
    pub fn of(samples: &[f64]) -> Self {
        let count = samples.len() as f64;
        let ci95 = student_factor(samples.len()).map(|t| t * samples.std_dev() / count.sqrt());
        Self { mean: samples.mean(), ci95 }
    }
}

/// Four significant digits of the mean, and as many decimals of the interval.
impl std::fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let decimals =
            [10.0, 100.0, 1000.0].iter().filter(|&&limit| self.mean.abs() < limit).count();
        write!(formatter, "{:.decimals$}", self.mean)?;
        self.ci95.iter().try_for_each(|half| write!(formatter, " ± {half:.decimals$}"))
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
