//! The font that PDFs embed and that all text is measured in. It is as wide as Arial, near enough.

use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId};

use super::TEXT_SIZE;

pub use dejavu::sans_condensed::regular as file;

pub static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(file(), 0).expect("the font is part of the program"));

/// Glyph 0, a box, for a character that the font lacks.
pub fn glyph(character: char) -> GlyphId {
    FACE.glyph_index(character).unwrap_or_default()
}

pub fn in_ems(units: impl Into<f64>) -> f64 {
    units.into() / f64::from(FACE.units_per_em())
}

pub fn advance_ems(glyph: GlyphId) -> f64 {
    in_ems(FACE.glyph_hor_advance(glyph).unwrap_or(0))
}

pub fn width(text: &str) -> f64 {
    // A browser finds what the font lacks elsewhere, and it may be a whole em wide.
    let ems = |character| FACE.glyph_index(character).map_or(1.0, advance_ems);
    TEXT_SIZE * text.chars().map(ems).sum::<f64>()
}

pub fn widest<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> f64 {
    texts.into_iter().map(|text| width(text.as_ref())).fold(0.0, f64::max)
}

/// Cuts from the middle, since names often differ only at an end.
pub fn fitted(text: &str, room: f64) -> String {
    if width(text) <= room {
        return text.to_string();
    }
    let all: Vec<char> = text.chars().collect();
    let cut = |half| all[..half].iter().chain(&['…']).chain(&all[all.len() - half..]).collect();
    let mut shorter = (0..=(all.len() / 2).min(room as usize)).rev().map(cut);
    shorter.find(|text: &String| width(text) <= room).unwrap_or_default()
}
