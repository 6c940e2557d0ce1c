//! A legend in as many columns as fit.

use super::style::Style;
use super::{Anchor, Canvas, MARGIN, font};

const LINE: f64 = 10.0;
const SAMPLE: f64 = 15.0;
const GAP: f64 = 4.0;

#[derive(Clone, Copy)]
pub enum Sample {
    Marker(Style),
    Line(Style),
    MarkedLine(Style),
}

impl Canvas {
    /// Draws it downwards from `top`, and returns where it ends.
    pub(super) fn legend(&mut self, entries: &[(&str, Sample)], top: f64) -> f64 {
        let room = self.width - 2.0 * MARGIN;
        let columns_of = |lines: usize| {
            let width = |column: &[(&str, Sample)]| {
                SAMPLE + 2.5 * GAP + font::widest(column.iter().map(|(label, _)| label))
            };
            entries.chunks(lines).map(width).collect::<Vec<_>>()
        };
        let fits = |lines: &usize| columns_of(*lines).iter().sum::<f64>() <= room + 1.5 * GAP;
        let lines = (1..entries.len()).find(fits).unwrap_or(entries.len().max(1));
        let widths = columns_of(lines);
        let mut left = MARGIN + (room - widths.iter().sum::<f64>()).max(0.0) / 2.0;
        for (column, width) in entries.chunks(lines).zip(widths) {
            for (line, &(label, sample)) in column.iter().enumerate() {
                let y = top + LINE * (line as f64 + 0.5);
                if let Sample::Line(style) | Sample::MarkedLine(style) = sample {
                    self.line([[left, y], [left + SAMPLE, y]], style.pen());
                }
                match sample {
                    Sample::MarkedLine(style) => self.marker([left + SAMPLE / 2.0, y], style),
                    Sample::Marker(style) => {
                        self.sized_marker([left + SAMPLE - 3.0, y], style, 2.6)
                    }
                    Sample::Line(_) => {}
                }
                let label = font::fitted(label, room - SAMPLE - GAP);
                self.text([left + SAMPLE + GAP, y], &label, Anchor::Start);
            }
            left += width;
        }
        top + LINE * entries.len().min(lines) as f64
    }
}
