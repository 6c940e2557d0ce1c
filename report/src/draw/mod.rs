//! Charts. Each is laid out once on a [`Canvas`], which is then written as SVG or as PDF.

mod axis;
pub mod episode;
mod font;
mod legend;
pub mod lines;
pub mod paths;
mod pdf;
pub mod rows;
pub mod style;
mod svg;

use style::{Colour, INK};

/// A column of a two-column paper, 3.5 inches, in points.
const COLUMN: f64 = 252.0;
const TEXT_SIZE: f64 = 7.5;
/// Clear space at a canvas's edges.
const MARGIN: f64 = 4.0;

/// In points, from the top left.
type Xy = [f64; 2];

#[derive(Clone, Copy)]
struct Pen {
    colour: Colour,
    width: f64,
    dashes: &'static [f64],
}

impl Pen {
    const fn solid(colour: Colour, width: f64) -> Self {
        Self { colour, width, dashes: &[] }
    }
}

#[derive(Clone, Copy)]
enum Anchor {
    Start,
    Middle,
    End,
}

enum Shape {
    Line(Vec<Xy>, Pen),
    Polygon(Vec<Xy>, Colour, Option<Pen>),
    /// A polygon that lets what is under it show.
    Band(Vec<Xy>, Colour),
    /// `at` is on the baseline. Upright text reads from bottom to top.
    Text {
        at: Xy,
        text: String,
        anchor: Anchor,
        is_upright: bool,
    },
}

const BAND_OPACITY: f32 = 0.13;
/// From the middle of a line of text to its baseline.
const TO_BASELINE: f64 = 0.35 * TEXT_SIZE;

pub struct Canvas {
    width: f64,
    height: f64,
    shapes: Vec<Shape>,
}

impl Canvas {
    fn new(width: f64) -> Self {
        Self { width, height: 0.0, shapes: Vec::new() }
    }

    fn line(&mut self, points: impl Into<Vec<Xy>>, pen: Pen) {
        self.shapes.push(Shape::Line(points.into(), pen));
    }

    fn rectangle(&mut self, [left, right]: [f64; 2], [top, bottom]: [f64; 2], colour: Colour) {
        let corners = vec![[left, top], [right, top], [right, bottom], [left, bottom]];
        self.shapes.push(Shape::Polygon(corners, colour, None));
    }

    /// `y` is the middle of the line.
    fn text(&mut self, [x, y]: Xy, text: &str, anchor: Anchor) {
        let (at, text) = ([x, y + TO_BASELINE], text.to_string());
        self.shapes.push(Shape::Text { at, text, anchor, is_upright: false });
    }

    fn upright_text(&mut self, [x, y]: Xy, text: &str) {
        let (at, text) = ([x + TO_BASELINE, y], text.to_string());
        self.shapes.push(Shape::Text { at, text, anchor: Anchor::Middle, is_upright: true });
    }

    /// A whisker from `from` to `to`, with a cap at each end that is the interval's own.
    fn whisker(&mut self, ends: [(Xy, bool); 2], colour: Colour) {
        let ([(from, _), (to, _)], pen) = (ends, Pen::solid(colour, 0.6));
        let [dx, dy] = if from[1] == to[1] { [0.0, 1.8] } else { [1.5, 0.0] };
        self.line([from, to], pen);
        for ([x, y], _) in ends.into_iter().filter(|&(_, is_capped)| is_capped) {
            self.line([[x - dx, y - dy], [x + dx, y + dy]], pen);
        }
    }
}

const RULE: Pen = Pen::solid(INK, 0.5);

/// To a hundredth of a point.
fn rounded(length: f64) -> f32 {
    ((length * 100.0).round() / 100.0) as f32
}
