//! Lines with bands or whiskers: learning curves and sweeps.

use statrs::statistics::{Data, Median};

use super::axis::{Axis, FOOT, Frame, extent, padded};
use super::legend::Sample;
use super::style::Style;
use super::{COLUMN, Canvas, MARGIN, Shape, Xy};
use crate::interval::Interval;

const HEIGHT: f64 = 140.0;
/// With more points than this a line has a band, and only some of its points have markers.
const MOST_WHISKERS: usize = 10;
const SPARSE_MARKERS: usize = 4;

pub struct Series {
    pub label: String,
    pub style: Style,
    /// By ascending x. A level has one point, with no x.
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
    let (mut canvas, y) = (Canvas::new(COLUMN), Axis::new(y_title, y_range(series), 8));
    let (sides, bottom) = ([y.indent(), COLUMN - 2.0 * MARGIN], 2.0 * MARGIN + HEIGHT);
    let frame = Frame::draw(&mut canvas, (x, sides), (y, [2.0 * MARGIN, bottom]));

    // Each series is set off a little from the others, so that none hides another's marks.
    let phases = (0..series.len()).map(|index| (index as f64 + 0.5) / series.len() as f64);
    let spread = (series.len() as f64 * 0.9).min(6.0);
    let staggered = || series.iter().zip(phases.clone()).rev();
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
    let entries: Vec<_> = series.iter().map(|s| (&*s.label, Sample::MarkedLine(s.style))).collect();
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

/// Holds every line and the usual interval, but lets no very wide one flatten the lines.
fn y_range(series: &[Series]) -> [f64; 2] {
    let all = || series.iter().flat_map(|series| &series.points);
    let ranges = || all().filter_map(|(x, interval)| x.and(interval.range));
    let [low, high] = extent(all().map(|(_, interval)| interval.centre));
    let halves: Vec<_> = ranges().map(|[from, to]| (to - from) / 2.0).collect();
    // The median of nothing is NaN, which `max` passes over.
    let reach = (0.15 * (high - low)).max(1.2 * Data::new(halves).median());
    let ends = ranges().flatten().map(|end| end.clamp(low - reach, high + reach));
    padded(extent(ends.chain([low, high])), 0.04)
}
