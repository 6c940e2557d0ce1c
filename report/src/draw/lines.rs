//! Lines with bands or whiskers: learning curves and sweeps.

use statrs::statistics::{Data, Median};

use super::axis::{Axis, Frame, PlotArea, X_AXIS_HEIGHT, extent, padded};
use super::legend::LegendEntry;
use super::style::Style;
use super::{COLUMN_WIDTH, Canvas, MARGIN, Shape, WhiskerEnd, Xy};
use crate::interval::Interval;
use crate::text::NumberFormat;

const HEIGHT: f64 = 140.0;
/// With more points than this a line has a band, and only some of its points have markers.
const MAX_WHISKERS: usize = 10;
const MARKERS_ON_DENSE_LINE: usize = 4;
/// Lines that differ by more than this factor get a logarithmic scale.
const LOGARITHMIC_RATIO: f64 = 15.0;

pub struct Series {
    pub label: String,
    pub style: Style,
    /// The points, by ascending x. There is at least one.
    pub points: Vec<SeriesPoint>,
}

#[derive(Clone, Copy)]
pub struct SeriesPoint {
    /// A series that does not depend on x has one point without it, and is a horizontal line.
    pub x: Option<f64>,
    pub y: Interval,
}

impl SeriesPoint {
    /// Returns x as a cell of a CSV file, which is empty for a horizontal line.
    pub fn x_text(&self) -> String {
        self.x.map(|x| x.to_string()).unwrap_or_default()
    }
}

pub enum XAxis<'a> {
    Episodes,
    /// A swept key, with the axis's title.
    SweptKey(&'a str),
}

pub fn chart(series: &[Series], x_axis: &XAxis<'_>, y_title: &str) -> Canvas {
    let mut xs: Vec<f64> =
        series.iter().flat_map(|series| &series.points).filter_map(|point| point.x).collect();
    xs.sort_by(f64::total_cmp);
    xs.dedup();
    let is_sparse = matches!(x_axis, XAxis::SweptKey(_)) && xs.len() <= MAX_WHISKERS;
    let x_axis = match x_axis {
        XAxis::Episodes => {
            let last = xs.last().map_or(1.0, |last| last.max(1.0));
            Axis::new("Training episodes", [0.0, 1.02 * last], 7).with_integer_ticks()
        }
        XAxis::SweptKey(title) => Axis::for_values(title, &xs),
    };
    let y_axis = y_axis(y_title, series, if is_sparse { 0.6 } else { 0.15 });
    chart_with_axes(series, x_axis, y_axis, is_sparse)
}

/// A sparse chart has whiskers and a marker at every point, and any other has bands.
pub(super) fn chart_with_axes(
    series: &[Series],
    x_axis: Axis,
    y_axis: Axis,
    is_sparse: bool,
) -> Canvas {
    let mut canvas = Canvas::new(COLUMN_WIDTH);
    let area = PlotArea::in_column(&y_axis, HEIGHT);
    let frame = Frame::draw(&mut canvas, x_axis, y_axis, area);

    // Each series has a phase between 0 and 1 that shifts its marks, so that none hides another's.
    let phases = (0..series.len()).map(|index| (index as f64 + 0.5) / series.len() as f64);
    let dodge_width = (series.len() as f64 * 0.9).min(6.0);
    let dodge = |phase: f64| is_sparse.then_some(dodge_width * (phase - 0.5));
    let off_scale_value =
        |series: &Series| Some(series.points[0].y.centre).filter(|&y| !frame.y.contains(y));
    // The first series is drawn last, so that it lies on top.
    let visible = || {
        series
            .iter()
            .zip(phases.clone())
            .rev()
            .filter(|(series, _)| off_scale_value(series).is_none())
    };
    for (series, phase) in visible() {
        draw_intervals(&mut canvas, &frame, series, dodge(phase));
    }
    for (series, phase) in visible() {
        draw_line(&mut canvas, &frame, series, phase, dodge(phase));
    }
    let legend_entry = |series: &Series| {
        let label = match off_scale_value(series) {
            Some(y) => {
                format!("{} (off scale: {})", series.label, NumberFormat::suited_to([y]).format(y))
            }
            None => series.label.clone(),
        };
        LegendEntry::marked_line(&label, series.style)
    };
    let entries: Vec<_> = series.iter().map(legend_entry).collect();
    canvas.height = canvas.legend(&entries, area.bottom + X_AXIS_HEIGHT + 2.0) + MARGIN;
    canvas
}

/// Draws a series' line and markers. Only a sparse chart has a `dodge`, the shift along x, and only
/// there does every point get a marker.
fn draw_line(canvas: &mut Canvas, frame: &Frame, series: &Series, phase: f64, dodge: Option<f64>) {
    let project = |point: &SeriesPoint| {
        Some([frame.x.project(point.x?) + dodge.unwrap_or(0.0), frame.y.project(point.y.centre)])
    };
    let marker_fractions =
        |count: usize| (0..count).map(move |index| (index as f64 + phase) / count as f64);
    let projected: Option<Vec<Xy>> = series.points.iter().map(project).collect();
    let markers: Vec<Xy> = match projected {
        Some(line) => {
            canvas.line(line.clone(), series.style.pen());
            if dodge.is_some() {
                line
            } else {
                let at = |fraction: f64| line.get((fraction * line.len() as f64) as usize).copied();
                marker_fractions(MARKERS_ON_DENSE_LINE).filter_map(at).collect()
            }
        }
        None => {
            let y = frame.y.project(series.points[0].y.centre);
            let [left, right] = frame.x.span;
            let at = |fraction| [left + fraction * (right - left), y];
            canvas.line([at(0.0), at(1.0)], series.style.pen());
            marker_fractions(2).map(at).collect()
        }
    };
    markers.into_iter().for_each(|at| canvas.marker(at, series.style));
}

/// Draws whiskers if there is a `dodge`, and otherwise a band. A horizontal line gets neither.
fn draw_intervals(canvas: &mut Canvas, frame: &Frame, series: &Series, dodge: Option<f64>) {
    let ranges: Vec<_> = series
        .points
        .iter()
        .filter_map(|point| Some((frame.x.project(point.x?), point.y.range?)))
        .collect();
    if let Some(dodge) = dodge {
        for (x, range) in ranges {
            let end = |y| WhiskerEnd {
                at: [x + dodge, frame.y.project(y)],
                is_capped: frame.y.contains(y),
            };
            canvas.whisker(range.map(end), series.style.colour);
        }
    } else if !ranges.is_empty() {
        let lower_edge = ranges.iter().map(|&(x, [low, _])| [x, frame.y.project(low)]);
        let upper_edge = ranges.iter().map(|&(x, [_, high])| [x, frame.y.project(high)]);
        let outline = lower_edge.chain(upper_edge.rev()).collect();
        canvas.shapes.push(Shape::Band(outline, series.style.colour));
    }
}

/// Makes an axis that holds every line and a typical interval, but lets neither a very wide
/// interval nor a distant horizontal line flatten the lines. Any interval may overshoot the lines
/// by `slack` times their range.
fn y_axis(title: &str, series: &[Series], slack: f64) -> Axis {
    let all_points = || series.iter().flat_map(|series| &series.points);
    let line_points = || all_points().filter(|point| point.x.is_some());
    let [low, high] = extent(line_points().map(|point| point.y.centre));
    let max_distance = (2.0 * (high - low)).max(2.0 * low.abs().max(high.abs()));
    let is_near = |centre: &f64| (low - max_distance..=high + max_distance).contains(centre);
    let [low, high] = extent(all_points().map(|point| point.y.centre).filter(is_near));
    if low > 0.0 && high > LOGARITHMIC_RATIO * low {
        return Axis::logarithmic(title, [low / 1.2, high * 1.2]);
    }
    let ranges = || line_points().filter_map(|point| point.y.range);
    let half_widths: Vec<_> = ranges().map(|[from, to]| (to - from) / 2.0).collect();
    let max_overshoot = (high - low).max(0.5 * low.abs().max(high.abs()));
    // The median of nothing is NaN, which `min` passes over.
    let overshoot =
        max_overshoot.min(1.5 * Data::new(half_widths).median()).max(slack * (high - low));
    let bounds = ranges().flatten().map(|bound| bound.clamp(low - overshoot, high + overshoot));
    Axis::new(title, padded(extent(bounds.chain([low, high])), 0.04), 8)
}
