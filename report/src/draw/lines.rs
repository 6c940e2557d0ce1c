//! Lines with bands or whiskers: learning curves and sweeps.

use statrs::statistics::{Data, Median};

use super::axis::{Axis, FOOT, Frame, extent, padded};
use super::legend::Sample;
use super::style::Style;
use super::{COLUMN, Canvas, MARGIN, Shape, Xy};
use crate::interval::Interval;
use crate::words::Digits;

const HEIGHT: f64 = 140.0;
/// With more points than this a line has a band, and only some of its points have markers.
const MOST_WHISKERS: usize = 10;
const SPARSE_MARKERS: usize = 4;
/// Lines that differ by more than this factor get a logarithmic scale.
const LOGARITHMIC_RATIO: f64 = 15.0;

pub struct Series {
    pub label: String,
    pub style: Style,
    /// At least one, by ascending x. A level has one point, with no x.
    pub points: Vec<(Option<f64>, Interval)>,
}

pub enum Across<'a> {
    Episodes,
    Key(&'a str),
}

pub fn chart(series: &[Series], across: &Across<'_>, y_title: &str) -> Canvas {
    let mut xs: Vec<f64> = series.iter().flat_map(|s| &s.points).filter_map(|p| p.0).collect();
    xs.sort_by(f64::total_cmp);
    xs.dedup();
    let (x, is_sparse) = match across {
        Across::Episodes => {
            let last = xs.last().map_or(1.0, |last| last.max(1.0));
            (Axis::new("Training episodes", [0.0, 1.02 * last], 7).whole(), false)
        }
        Across::Key(title) => (Axis::through(title, &xs), xs.len() <= MOST_WHISKERS),
    };
    let y = y_axis(y_title, series, if is_sparse { 0.6 } else { 0.15 });
    let mut canvas = Canvas::new(COLUMN);
    let (sides, bottom) = ([y.indent(), COLUMN - 2.0 * MARGIN], 2.0 * MARGIN + HEIGHT);
    let frame = Frame::draw(&mut canvas, (x, sides), (y, [2.0 * MARGIN, bottom]));

    // Each series is set off a little from the others, so that none hides another's marks.
    let phases = (0..series.len()).map(|index| (index as f64 + 0.5) / series.len() as f64);
    let spread = (series.len() as f64 * 0.9).min(6.0);
    let beyond = |series: &Series| Some(series.points[0].1.centre).filter(|&y| !frame.y.holds(y));
    let staggered = || series.iter().zip(phases.clone()).rev().filter(|(s, _)| beyond(s).is_none());
    for (series, phase) in staggered() {
        let nudge = is_sparse.then_some(spread * (phase - 0.5));
        draw_intervals(&mut canvas, &frame, series, nudge);
    }
    for (series, phase) in staggered() {
        let nudge = if is_sparse { spread * (phase - 0.5) } else { 0.0 };
        let place = |&(x, interval): &(Option<f64>, Interval)| {
            Some([frame.x.place(x?) + nudge, frame.y.place(interval.centre)])
        };
        let along = |count: usize| (0..count).map(move |i| (i as f64 + phase) / count as f64);
        let (line, marks): (Vec<Xy>, Vec<Xy>) = match series.points.iter().map(place).collect() {
            Some(line) if is_sparse => (Vec::clone(&line), line),
            Some(line) => {
                let line: Vec<Xy> = line;
                let at = |share: f64| line.get((share * line.len() as f64) as usize).copied();
                let marks = along(SPARSE_MARKERS).filter_map(at).collect();
                (line, marks)
            }
            None => {
                let y = frame.y.place(series.points[0].1.centre);
                let at = |share| [sides[0] + share * (sides[1] - sides[0]), y];
                (vec![at(0.0), at(1.0)], along(2).map(at).collect())
            }
        };
        canvas.line(line, series.style.pen());
        marks.into_iter().for_each(|at| canvas.marker(at, series.style));
    }
    let label = |series: &Series| match beyond(series) {
        Some(y) => format!("{} (off scale: {})", series.label, Digits::to_suit([y]).show(y)),
        None => series.label.clone(),
    };
    let labels: Vec<_> = series.iter().map(label).collect();
    let samples = series.iter().map(|series| Sample::MarkedLine(series.style));
    let entries: Vec<_> = labels.iter().map(String::as_str).zip(samples).collect();
    canvas.height = canvas.legend(&entries, bottom + FOOT + 2.0) + MARGIN;
    canvas
}

/// Whiskers if there is a `nudge`, else a band. Levels get neither.
fn draw_intervals(canvas: &mut Canvas, frame: &Frame, series: &Series, nudge: Option<f64>) {
    let known = series.points.iter().filter_map(|&(x, interval)| x.zip(interval.range));
    let known: Vec<_> = known.map(|(x, range)| (frame.x.place(x), range)).collect();
    if let Some(nudge) = nudge {
        for (x, range) in known {
            let ends = range.map(|end| ([x + nudge, frame.y.place(end)], frame.y.holds(end)));
            canvas.whisker(ends, series.style.colour);
        }
    } else if !known.is_empty() {
        let edge = |side: usize| known.iter().map(move |(x, r)| [*x, frame.y.place(r[side])]);
        let outline = edge(0).chain(edge(1).rev()).collect();
        canvas.shapes.push(Shape::Band(outline, series.style.colour));
    }
}

/// Holds every line and the usual interval, but lets neither a very wide interval nor a far-off
/// level flatten the lines. `slack` is how far any interval may reach, in spans of the lines.
fn y_axis(title: &str, series: &[Series], slack: f64) -> Axis {
    let all = || series.iter().flat_map(|series| &series.points);
    let [low, high] = extent(all().filter_map(|(x, interval)| x.and(Some(interval.centre))));
    let far = (2.0 * (high - low)).max(2.0 * low.abs().max(high.abs()));
    let is_near = |centre: &f64| (low - far..=high + far).contains(centre);
    let [low, high] = extent(all().map(|(_, interval)| interval.centre).filter(is_near));
    if low > 0.0 && high > LOGARITHMIC_RATIO * low {
        return Axis::logarithmic(title, [low / 1.2, high * 1.2]);
    }
    let ranges = || all().filter_map(|(x, interval)| x.and(interval.range));
    let halves: Vec<_> = ranges().map(|[from, to]| (to - from) / 2.0).collect();
    let most = (high - low).max(0.5 * low.abs().max(high.abs()));
    // The median of nothing is NaN, which `min` passes over.
    let reach = most.min(1.5 * Data::new(halves).median()).max(slack * (high - low));
    let ends = ranges().flatten().map(|end| end.clamp(low - reach, high + reach));
    Axis::new(title, padded(extent(ends.chain([low, high])), 0.04), 8)
}
