//! One figure against another: a path through each method's points, with whiskers both ways.

use super::axis::{Axis, FOOT, Frame, extent, padded};
use super::legend::Sample;
use super::style::Style;
use super::{COLUMN, Canvas, MARGIN};
use crate::interval::Interval;

const HEIGHT: f64 = 160.0;

pub struct Path {
    pub label: String,
    pub style: Style,
    pub points: Vec<[Interval; 2]>,
}

pub fn chart(paths: &[Path], titles: [&str; 2]) -> Canvas {
    let [x, y] = [0, 1].map(|side| {
        let centres = paths.iter().flat_map(|path| &path.points).map(|point| point[side].centre);
        match extent(centres) {
            [low, high] if low > 0.0 && high > 15.0 * low => {
                Axis::logarithmic(titles[side], [low / 1.2, high * 1.2])
            }
            ends => Axis::new(titles[side], padded(ends, 0.06), 7),
        }
    });
    let mut canvas = Canvas::new(COLUMN);
    let (sides, bottom) = ([y.indent(), COLUMN - 2.0 * MARGIN], 2.0 * MARGIN + HEIGHT);
    let frame = Frame::draw(&mut canvas, (x, sides), (y, [2.0 * MARGIN, bottom]));
    for Path { style, points, .. } in paths.iter().rev() {
        let place = |[x, y]: &[Interval; 2]| frame.place([x.centre, y.centre]);
        for point @ [x, y] in points {
            let across = x
                .range
                .map(|ends| ends.map(|end| (frame.place([end, y.centre]), frame.x.holds(end))));
            let upright = y
                .range
                .map(|ends| ends.map(|end| (frame.place([x.centre, end]), frame.y.holds(end))));
            across.into_iter().chain(upright).for_each(|ends| canvas.whisker(ends, style.colour));
            canvas.marker(place(point), *style);
        }
        canvas.line(Vec::from_iter(points.iter().map(place)), style.pen());
    }
    let entry = |path: &Path| (path.label.clone(), Sample::MarkedLine(path.style));
    let (labels, samples): (Vec<_>, Vec<_>) = paths.iter().map(entry).unzip();
    let entries: Vec<_> = labels.iter().map(String::as_str).zip(samples).collect();
    canvas.height = canvas.legend(&entries, bottom + FOOT + 2.0) + MARGIN;
    canvas
}
