//! Cumulative distributions, on a scale from 0 to 1.

use super::Canvas;
use super::axis::{Axis, extent};
use super::lines::{Series, chart_with_axes};

/// Every series must have an x for each point.
pub fn chart(series: &[Series], x_title: &str, y_title: &str) -> Canvas {
    let [_, last] =
        extent(series.iter().flat_map(|series| &series.points).filter_map(|point| point.x));
    let x_axis = Axis::new(x_title, [0.0, 1.02 * last], 7);
    chart_with_axes(series, x_axis, Axis::new(y_title, [0.0, 1.0], 6), false)
}
