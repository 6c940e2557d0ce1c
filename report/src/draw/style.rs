//! Colours and markers.

use std::f64::consts::TAU;

use super::{Canvas, Pen, Shape, Xy};

/// A colour as 0xRRGGBB.
pub type Colour = u32;

pub const INK: Colour = 0x222222;
pub const GREY: Colour = 0x8a8a8a;
pub const GRID: Colour = 0xe4e4e4;
pub const PAPER: Colour = 0xffffff;

/// Okabe and Ito's palette without its yellow, then colours from Paul Tol's.
pub const PALETTE: [Colour; 14] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x303030, 0x882255, 0x999933,
    0x332288, 0x44aa99, 0x888888, 0xaa4499, 0x117733,
];

/// The colours of a stacked bar's parts. Neighbours differ in lightness, and no method has any.
pub const PART_COLOURS: [Colour; 6] = [0x9db8d2, 0x1f3a5f, 0xf3dc9b, 0xa8552f, 0xd8d8d8, 0x5d5d5d];

/// A regular polygon or a star.
#[derive(Clone, Copy)]
struct MarkerShape {
    corners: usize,
    /// The angle of the first corner, in turns.
    rotation: f64,
    radius: f64,
    /// The radius of the notches between a star's corners.
    inner_radius: Option<f64>,
}

/// A circle, a square, a triangle, a diamond, an inverted triangle, a star and a cross.
const MARKERS: [MarkerShape; 7] = [
    MarkerShape { corners: 16, rotation: 0.0, radius: 1.0, inner_radius: None },
    MarkerShape { corners: 4, rotation: 0.125, radius: 1.25, inner_radius: None },
    MarkerShape { corners: 3, rotation: 0.75, radius: 1.35, inner_radius: None },
    MarkerShape { corners: 4, rotation: 0.0, radius: 1.3, inner_radius: None },
    MarkerShape { corners: 3, rotation: 0.25, radius: 1.35, inner_radius: None },
    MarkerShape { corners: 5, rotation: 0.75, radius: 1.5, inner_radius: Some(0.7) },
    MarkerShape { corners: 4, rotation: 0.125, radius: 1.5, inner_radius: Some(0.6) },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    pub colour: Colour,
    marker: usize,
    is_hollow: bool,
    is_dashed: bool,
}

impl Style {
    /// Returns the style of the method at `index`. The first fourteen styles differ in colour, and
    /// also in marker alone. Later ones combine the same colours and markers in new ways.
    pub fn nth(index: usize) -> Self {
        let marker_variant = (index + index / PALETTE.len()) % (2 * MARKERS.len());
        Self {
            colour: PALETTE[index % PALETTE.len()],
            marker: marker_variant % MARKERS.len(),
            is_hollow: marker_variant >= MARKERS.len(),
            is_dashed: false,
        }
    }

    pub fn dashed(self, is_dashed: bool) -> Self {
        Self { is_dashed, ..self }
    }

    pub fn dot(colour: Colour, is_hollow: bool) -> Self {
        Self { colour, marker: 0, is_hollow, is_dashed: false }
    }

    pub fn square(colour: Colour) -> Self {
        Self { marker: 1, ..Self::dot(colour, false) }
    }

    pub fn triangle(colour: Colour) -> Self {
        Self { marker: 2, ..Self::dot(colour, true) }
    }

    pub(super) fn pen(self) -> Pen {
        match self.is_dashed {
            true => Pen { colour: self.colour, width: 0.8, dashes: &[3.0, 1.8] },
            false => Pen::solid(self.colour, 1.1),
        }
    }
}

impl Canvas {
    pub(super) fn marker(&mut self, at: Xy, style: Style) {
        self.sized_marker(at, style, 1.9);
    }

    pub(super) fn sized_marker(&mut self, [x, y]: Xy, style: Style, size: f64) {
        let MarkerShape { corners, rotation, radius, inner_radius } = MARKERS[style.marker];
        let corner = |half_step: usize| {
            let distance = size * if half_step.is_multiple_of(2) { radius } else { inner_radius? };
            let (sin, cos) =
                libm::sincos(TAU * (rotation + half_step as f64 / (2 * corners) as f64));
            Some([x + distance * cos, y + distance * sin])
        };
        let outline = (0..2 * corners).filter_map(corner).collect();
        let fill = if style.is_hollow { PAPER } else { style.colour };
        self.shapes.push(Shape::Polygon(outline, fill, Some(Pen::solid(style.colour, 0.6))));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn fourteen_methods_differ_in_colour_and_without_it() {
        let styles: Vec<_> = (0..14).map(Style::nth).collect();
        let colours: HashSet<_> = styles.iter().map(|style| style.colour).collect();
        let markers: HashSet<_> =
            styles.iter().map(|style| (style.marker, style.is_hollow)).collect();
        assert_eq!((colours.len(), markers.len()), (14, 14));
        assert_ne!(Style::nth(0), Style::nth(14));
    }
}
