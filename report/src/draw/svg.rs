//! Writes a canvas as SVG. It has no ids, styles or scripts, so one page can hold any number.

use super::style::INK;
use super::{Anchor, BAND_OPACITY, Canvas, Pen, Shape, TEXT_SIZE, Xy, rounded};
use crate::text::escape_xml;

/// A screen shows a column's figure at twice its size in points.
const PIXELS_PER_POINT: f64 = 2.0;
const FONTS: &str = "Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans Condensed', sans-serif";

fn space_separated(lengths: impl IntoIterator<Item = f64>) -> String {
    lengths.into_iter().map(|length| rounded(length).to_string()).collect::<Vec<_>>().join(" ")
}

fn points(points: &[Xy]) -> String {
    format!(r#"points="{}""#, space_separated(points.iter().flatten().copied()))
}

fn stroke(pen: &Pen) -> String {
    let Pen { colour, width, dashes } = pen;
    let solid = format!(r##" stroke="#{colour:06x}" stroke-width="{}""##, rounded(*width));
    match dashes {
        [] => solid,
        _ => format!(r#"{solid} stroke-dasharray="{}""#, space_separated(dashes.iter().copied())),
    }
}

fn element(shape: &Shape) -> String {
    match shape {
        Shape::Line(line, pen) => {
            format!(r#"<polyline {} fill="none"{}/>"#, points(line), stroke(pen))
        }
        Shape::Polygon(outline, fill, pen) => {
            let stroke = pen.as_ref().map(stroke).unwrap_or_default();
            format!(r##"<polygon {} fill="#{fill:06x}"{stroke}/>"##, points(outline))
        }
        Shape::Band(outline, fill) => {
            let outline = points(outline);
            format!(r##"<polygon {outline} fill="#{fill:06x}" fill-opacity="{BAND_OPACITY}"/>"##)
        }
        Shape::Text { at, text, anchor, is_vertical } => {
            let anchor = match anchor {
                Anchor::Start => "start",
                Anchor::Middle => "middle",
                Anchor::End => "end",
            };
            let [x, y] = at.map(rounded);
            let position = match is_vertical {
                true => format!(r#"transform="translate({x} {y}) rotate(-90)""#),
                false => format!(r#"x="{x}" y="{y}""#),
            };
            format!(r#"<text {position} text-anchor="{anchor}">{}</text>"#, escape_xml(text))
        }
    }
}

impl Canvas {
    pub fn to_svg(&self, title: &str) -> String {
        let width = rounded(self.width * PIXELS_PER_POINT);
        let height = rounded(self.height * PIXELS_PER_POINT);
        let size = space_separated([self.width, self.height]);
        let elements: Vec<_> = self.shapes.iter().map(element).collect();
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{width}\" \
             height=\"{height}\" viewBox=\"0 0 {size}\" font-family=\"{FONTS}\" \
             font-size=\"{TEXT_SIZE}\" fill=\"#{INK:06x}\" stroke-linejoin=\"round\" \
             text-rendering=\"geometricPrecision\">\n\
             <title>{}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}\n</svg>\n",
            escape_xml(title),
            elements.join("\n")
        )
    }
}
