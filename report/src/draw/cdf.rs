//! Cumulative distributions, on a scale from 0 to 1.

use super::Canvas;
use super::axis::{Axis, extent};
use super::lines::{Series, SeriesPoint, chart_with_axes};

/// Every series must have an x for each point.
pub fn chart(series: &[Series], x_title: &str, y_title: &str) -> Canvas {
    let [_, last] =
        extent(series.iter().flat_map(|series| &series.points).filter_map(|point| point.x));
    let x_axis = Axis::new(x_title, [0.0, 1.02 * last], 7);
    let staircases: Vec<_> = series.iter().map(|series| staircase(series, last)).collect();
    chart_with_axes(&staircases, x_axis, Axis::new(y_title, [0.0, 1.0], 6), false)
}

/// Holds each value up to the next point, and the last one up to `end`.
fn staircase(series: &Series, end: f64) -> Series {
    let next_xs = series.points.iter().skip(1).map(|point| point.x).chain([Some(end)]);
    let steps = series
        .points
        .iter()
        .zip(next_xs)
        .flat_map(|(&point, x)| [point, SeriesPoint { x, ..point }]);
    Series { label: series.label.clone(), style: series.style, points: steps.collect() }
}
