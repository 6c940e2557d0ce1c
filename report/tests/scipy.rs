//! Checks the intervals against SciPy 1.17. Each expected value stands under the call that gave it.

#![allow(clippy::unwrap_used)]

use brink_common::random::Rng;
use brink_report::interval::CentralStatistic::{InterquartileMean, Mean};
use brink_report::interval::{CentralStatistic, Interval, Samples};

const COSTS: [f64; 12] = [6.62, 7.78, 7.18, 6.35, 6.72, 6.78, 9.9, 6.41, 7.02, 6.55, 12.4, 6.9];

fn samples(values: &[f64], centre: CentralStatistic) -> Samples {
    Samples::new(values.iter().copied(), centre).unwrap()
}

/// An expected bound. Each has its own tolerance, since a bootstrap's bound agrees only to within
/// its sampling error.
struct Bound {
    value: f64,
    tolerance: f64,
}

fn near(value: f64, tolerance: f64) -> Bound {
    Bound { value, tolerance }
}

#[track_caller]
fn assert_range(interval: Interval, expected: [Bound; 2]) {
    for (actual, Bound { value, tolerance }) in interval.range.unwrap().into_iter().zip(expected) {
        assert!((actual - value).abs() < tolerance, "{interval:?}: {value}");
    }
}

#[test]
fn the_mean() {
    let samples = samples(&COSTS, Mean);
    assert!((samples.widened_interval().centre - 7.550_833_333_333_334).abs() < 1e-12);
    // bootstrap((x,), np.mean, n_resamples=200000, method="percentile")
    assert_range(samples.bootstrap_interval(), [near(6.7358, 0.04), near(8.6542, 0.1)]);
    // ttest_1samp(x, 0).confidence_interval()
    assert_range(
        samples.widened_interval(),
        [near(6.404_211_605_6, 1e-8), near(8.697_455_061_1, 1e-8)],
    );
}

#[test]
fn the_interquartile_mean() {
    let samples = samples(&COSTS, InterquartileMean);
    // trim_mean(x, 0.25)
    assert!((samples.widened_interval().centre - 6.87).abs() < 1e-12);
    // The bootstrap as above, of trim_mean.
    assert_range(samples.bootstrap_interval(), [near(6.61, 0.02), near(8.02, 0.2)]);
    // ttest_ind(x, np.zeros(12), trim=0.25, equal_var=False).confidence_interval() is
    // 6.4814 to 7.2586, so the upper end is the bootstrap's.
    assert_range(samples.widened_interval(), [near(6.481_368_604_8, 1e-8), near(8.02, 0.2)]);
}

#[test]
fn three_differences_of_one_sign_are_not_enough() {
    let differences: Vec<_> = (0..3).map(|seed| COSTS[seed] - COSTS[seed + 3]).collect();
    let samples = samples(&differences, Mean);
    assert_range(samples.bootstrap_interval(), [near(0.27, 1e-9), near(1.06, 1e-9)]);
    // ttest_rel(x[:3], x[3:6]).confidence_interval()
    assert_range(
        samples.conservative_interval(),
        [near(-0.475_603_434, 1e-8), near(1.628_936_767, 1e-8)],
    );
    assert_eq!(samples.conservative_interval().spans_zero(), Some(true));
}

#[test]
fn trimming_an_outlier_does_not_make_a_difference_real() {
    let differences = [1.0, 1.1, 1.2, 0.9, 1.05, 0.95, 1.15, -9.0];
    // ttest_1samp(d, 0).confidence_interval()
    let interval = samples(&differences, InterquartileMean).conservative_interval();
    assert!((interval.centre - 1.025).abs() < 1e-12);
    assert_range(interval, [near(-3.177_985_413, 1e-8), near(2.765_485_413, 1e-8)]);
}

#[test]
fn over_three_seeds_only_the_widened_interval_has_its_stated_coverage() {
    let mut rng = Rng::new(&[1]);
    let mut covered = [0, 0];
    for _ in 0..1000 {
        let samples = samples(&[(); 3].map(|()| rng.normal()), Mean);
        for (count, interval) in
            covered.iter_mut().zip([samples.bootstrap_interval(), samples.widened_interval()])
        {
            *count += usize::from(interval.spans_zero().unwrap());
        }
    }
    assert!((700..800).contains(&covered[0]) && (925..975).contains(&covered[1]), "{covered:?}");
}

#[test]
fn one_seed_has_no_interval_and_order_does_not_matter() {
    let one = samples(&[2.0, f64::NAN], InterquartileMean);
    assert_eq!(
        [one.bootstrap_interval(), one.widened_interval(), one.conservative_interval()]
            .map(|interval| interval.range),
        [None; 3]
    );
    assert!(Samples::new([], Mean).is_none());
    let reversed: Vec<_> = COSTS.into_iter().rev().collect();
    assert_eq!(
        samples(&COSTS, Mean).bootstrap_interval(),
        samples(&reversed, Mean).bootstrap_interval()
    );
}
