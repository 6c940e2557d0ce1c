//! A legend in as many columns as fit.

use super::style::Style;
use super::{Anchor, Canvas, MARGIN, font};

const LINE_HEIGHT: f64 = 10.0;
const SYMBOL_WIDTH: f64 = 15.0;
const GAP: f64 = 4.0;

/// What is drawn beside a label.
#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    Marker,
    Line,
    MarkedLine,
}

#[derive(PartialEq)]
pub struct LegendEntry {
    pub label: String,
    symbol: Symbol,
    style: Style,
}

impl LegendEntry {
    pub fn marker(label: &str, style: Style) -> Self {
        Self { label: label.to_string(), symbol: Symbol::Marker, style }
    }

    pub fn line(label: &str, style: Style) -> Self {
        Self { label: label.to_string(), symbol: Symbol::Line, style }
    }

    pub fn marked_line(label: &str, style: Style) -> Self {
        Self { label: label.to_string(), symbol: Symbol::MarkedLine, style }
    }
}

impl Canvas {
    /// Draws a legend downwards from `top`, and returns where it ends.
    pub(super) fn legend(&mut self, entries: &[LegendEntry], top: f64) -> f64 {
        let available_width = self.width - 2.0 * MARGIN;
        let column_widths = |lines: usize| {
            let width = |column: &[LegendEntry]| {
                SYMBOL_WIDTH + 2.5 * GAP + font::max_width(column.iter().map(|entry| &entry.label))
            };
            entries.chunks(lines).map(width).collect::<Vec<_>>()
        };
        let fits = |lines: &usize| {
            column_widths(*lines).iter().sum::<f64>() <= available_width + 1.5 * GAP
        };
        let lines = (1..entries.len()).find(fits).unwrap_or(entries.len().max(1));
        let widths = column_widths(lines);
        let mut left = MARGIN + (available_width - widths.iter().sum::<f64>()).max(0.0) / 2.0;
        for (column, width) in entries.chunks(lines).zip(widths) {
            for (line, entry) in column.iter().enumerate() {
                let y = top + LINE_HEIGHT * (line as f64 + 0.5);
                if entry.symbol != Symbol::Marker {
                    self.line([[left, y], [left + SYMBOL_WIDTH, y]], entry.style.pen());
                }
                match entry.symbol {
                    Symbol::MarkedLine => self.marker([left + SYMBOL_WIDTH / 2.0, y], entry.style),
                    Symbol::Marker => {
                        self.sized_marker([left + SYMBOL_WIDTH - 3.0, y], entry.style, 2.6)
                    }
                    Symbol::Line => {}
                }
                let label = font::elide(&entry.label, available_width - SYMBOL_WIDTH - GAP);
                self.text([left + SYMBOL_WIDTH + GAP, y], &label, Anchor::Start);
            }
            left += width;
        }
        top + LINE_HEIGHT * entries.len().min(lines) as f64
    }
}
