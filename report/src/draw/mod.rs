//! Charts. Each is laid out once on a [`Canvas`], which is then written as SVG or as PDF.

mod axis;
pub mod cdf;
pub mod episode;
mod font;
pub mod legend;
pub mod lines;
mod pdf;
pub mod rows;
pub mod style;
mod svg;
pub mod tradeoff;

use style::{Colour, INK};

/// The width of a column of a two-column paper, 3.5 inches. Every length here is in points.
const COLUMN_WIDTH: f64 = 252.0;
const TEXT_SIZE: f64 = 7.5;
/// The clear space at a canvas's edges.
const MARGIN: f64 = 4.0;

/// A position on a canvas, measured from its top left corner.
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

/// The part of a line of text that lies at its position.
#[derive(Clone, Copy)]
enum Anchor {
    Start,
    Middle,
    End,
}

enum Shape {
    Line(Vec<Xy>, Pen),
    Polygon(Vec<Xy>, Colour, Option<Pen>),
    /// A translucent polygon.
    Band(Vec<Xy>, Colour),
    /// Text whose anchor `at` is on the baseline. Vertical text reads from bottom to top.
    Text {
        at: Xy,
        text: String,
        anchor: Anchor,
        is_vertical: bool,
    },
}

const BAND_OPACITY: f32 = 0.13;
/// The distance from the middle of a line of text to its baseline.
const BASELINE_OFFSET: f64 = 0.35 * TEXT_SIZE;

/// One end of a whisker.
#[derive(Clone, Copy)]
struct WhiskerEnd {
    at: Xy,
    /// An end has no cap if the interval goes on beyond the chart.
    is_capped: bool,
}

/// A drawing, as shapes from back to front.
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

    /// Writes a line of text whose vertical middle is at `y`.
    fn text(&mut self, [x, y]: Xy, text: &str, anchor: Anchor) {
        let at = [x, y + BASELINE_OFFSET];
        let text = text.to_string();
        self.shapes.push(Shape::Text { at, text, anchor, is_vertical: false });
    }

    fn vertical_text(&mut self, [x, y]: Xy, text: &str) {
        let at = [x + BASELINE_OFFSET, y];
        let text = text.to_string();
        self.shapes.push(Shape::Text { at, text, anchor: Anchor::Middle, is_vertical: true });
    }

    /// Draws a horizontal or vertical error bar.
    fn whisker(&mut self, ends: [WhiskerEnd; 2], colour: Colour) {
        let [from, to] = ends;
        let pen = Pen::solid(colour, 0.6);
        let is_horizontal = from.at[1] == to.at[1];
        let [dx, dy] = if is_horizontal { [0.0, 1.8] } else { [1.5, 0.0] };
        self.line([from.at, to.at], pen);
        for end in ends.into_iter().filter(|end| end.is_capped) {
            let [x, y] = end.at;
            self.line([[x - dx, y - dy], [x + dx, y + dy]], pen);
        }
    }
}

const AXIS_PEN: Pen = Pen::solid(INK, 0.5);

/// Rounds a length to a hundredth of a point.
fn rounded(length: f64) -> f32 {
    ((length * 100.0).round() / 100.0) as f32
}
