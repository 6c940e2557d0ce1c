//! One metric against another: a line through each method's points, with whiskers both ways.

use super::axis::{Axis, Frame, PlotArea, X_AXIS_HEIGHT, extent, padded};
use super::legend::LegendEntry;
use super::style::Style;
use super::{COLUMN_WIDTH, Canvas, MARGIN, WhiskerEnd};
use crate::interval::Interval;

const HEIGHT: f64 = 160.0;

pub struct TradeoffSeries {
    pub label: String,
    pub style: Style,
    pub points: Vec<TradeoffPoint>,
}

pub struct TradeoffPoint {
    pub x: Interval,
    pub y: Interval,
}

/// Makes an axis that holds the values. It is logarithmic if they differ more than fifteenfold.
fn axis_for(title: &str, values: impl Iterator<Item = f64>) -> Axis {
    let [low, high] = extent(values);
    if low > 0.0 && high > 15.0 * low {
        Axis::logarithmic(title, [low / 1.2, high * 1.2])
    } else {
        Axis::new(title, padded([low, high], 0.06), 7)
    }
}

pub fn chart(series: &[TradeoffSeries], x_title: &str, y_title: &str) -> Canvas {
    let all_points = || series.iter().flat_map(|series| &series.points);
    let x_axis = axis_for(x_title, all_points().map(|point| point.x.centre));
    let y_axis = axis_for(y_title, all_points().map(|point| point.y.centre));
    let mut canvas = Canvas::new(COLUMN_WIDTH);
    let area = PlotArea::in_column(&y_axis, HEIGHT);
    let frame = Frame::draw(&mut canvas, x_axis, y_axis, area);
    let project = |point: &TradeoffPoint| frame.project([point.x.centre, point.y.centre]);
    // The first series is drawn last, so that it lies on top.
    for TradeoffSeries { style, points, .. } in series.iter().rev() {
        for point in points {
            if let Some(range) = point.x.range {
                let end = |x| WhiskerEnd {
                    at: frame.project([x, point.y.centre]),
                    is_capped: frame.x.contains(x),
                };
                canvas.whisker(range.map(end), style.colour);
            }
            if let Some(range) = point.y.range {
                let end = |y| WhiskerEnd {
                    at: frame.project([point.x.centre, y]),
                    is_capped: frame.y.contains(y),
                };
                canvas.whisker(range.map(end), style.colour);
            }
            canvas.marker(project(point), *style);
        }
        canvas.line(Vec::from_iter(points.iter().map(project)), style.pen());
    }
    let entries: Vec<_> =
        series.iter().map(|series| LegendEntry::marked_line(&series.label, series.style)).collect();
    canvas.height = canvas.legend(&entries, area.bottom + X_AXIS_HEIGHT + 2.0) + MARGIN;
    canvas
}
