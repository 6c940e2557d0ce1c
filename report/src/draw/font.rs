//! The font that PDFs embed and that all text is measured in. It is as wide as Arial, near enough.

use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId};

use super::TEXT_SIZE;

pub use dejavu::sans_condensed::regular as file;

pub static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(file(), 0).expect("the font is part of the program"));

/// Returns the character's glyph, or glyph 0, a box, if the font lacks it.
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

pub fn max_width<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> f64 {
    texts.into_iter().map(|text| width(text.as_ref())).fold(0.0, f64::max)
}

/// Shortens text to fit a width. It cuts from the middle, since names often differ only at an end.
pub fn elide(text: &str, available_width: f64) -> String {
    if width(text) <= available_width {
        return text.to_string();
    }
    let characters: Vec<char> = text.chars().collect();
    let keep_ends = |kept: usize| {
        let head = &characters[..kept];
        let tail = &characters[characters.len() - kept..];
        head.iter().chain(&['…']).chain(tail).collect()
    };
    let mut candidates =
        (0..=(characters.len() / 2).min(available_width as usize)).rev().map(keep_ends);
    candidates.find(|text: &String| width(text) <= available_width).unwrap_or_default()
}
