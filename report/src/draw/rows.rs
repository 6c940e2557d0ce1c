//! Charts with a labelled row for each thing compared: bars, stacked bars and dots.

use super::axis::{Axis, X_AXIS_HEIGHT, extent, padded};
use super::legend::LegendEntry;
use super::style::{INK, PAPER, PART_COLOURS, Style};
use super::{AXIS_PEN, Anchor, COLUMN_WIDTH, Canvas, MARGIN, Pen, WhiskerEnd, font};
use crate::interval::Interval;

const ROW_HEIGHT: f64 = 11.5;
const HALF_BAR_HEIGHT: f64 = 3.9;
const MAX_LABEL_WIDTH: f64 = 110.0;

pub enum Mark {
    Bar(Interval, Style),
    Dot(Interval, Style),
    Stack(Vec<f64>),
    /// The row has no mark, and its label heads the rows that follow.
    Heading,
}

pub struct Row {
    pub label: String,
    pub mark: Mark,
    /// The text at the row's right end.
    pub value: String,
}

#[derive(Default)]
pub struct RowChart {
    pub rows: Vec<Row>,
    /// The title of the axis.
    pub title: String,
    /// Whether the axis reaches zero and has a rule there.
    pub has_zero: bool,
    pub legend: Vec<LegendEntry>,
}

pub fn part_style(index: usize) -> Style {
    Style::square(PART_COLOURS[index % PART_COLOURS.len()])
}

impl Mark {
    /// Returns the values that the axis must include to show the whole mark.
    fn extreme_values(&self) -> Vec<f64> {
        match self {
            Self::Bar(interval, _) | Self::Dot(interval, _) => {
                interval.range.into_iter().flatten().chain([interval.centre]).collect()
            }
            Self::Stack(parts) => vec![parts.iter().sum()],
            Self::Heading => vec![],
        }
    }

    fn draw(&self, canvas: &mut Canvas, axis: &Axis, y: f64) {
        let bar = |canvas: &mut Canvas, ends: [f64; 2], style: Style| {
            let x_range = ends.map(|end| axis.project(end));
            canvas.rectangle(x_range, [y - HALF_BAR_HEIGHT, y + HALF_BAR_HEIGHT], style.colour);
        };
        let whisker = |canvas: &mut Canvas, interval: &Interval, colour| {
            if let Some(range) = interval.range {
                canvas.whisker(
                    range.map(|end| WhiskerEnd { at: [axis.project(end), y], is_capped: true }),
                    colour,
                );
            }
        };
        match self {
            Self::Bar(interval, style) => {
                bar(canvas, [0.0, interval.centre], *style);
                // A pale line under the whisker keeps it in sight on a dark bar.
                if let Some(range) = interval.range {
                    canvas.line(range.map(|end| [axis.project(end), y]), Pen::solid(PAPER, 1.7));
                }
                whisker(canvas, interval, INK);
            }
            Self::Dot(interval, style) => {
                whisker(canvas, interval, style.colour);
                canvas.sized_marker([axis.project(interval.centre), y], *style, 2.3);
            }
            Self::Stack(parts) => {
                let mut sum = 0.0;
                for (index, part) in parts.iter().enumerate() {
                    bar(canvas, [sum, sum + part], part_style(index));
                    sum += part;
                }
            }
            Self::Heading => {}
        }
    }
}

impl RowChart {
    pub fn draw(&self) -> Canvas {
        let values = self.rows.iter().flat_map(|row| row.mark.extreme_values());
        let [low, high] = extent(values.chain(self.has_zero.then_some(0.0)));
        let [from, to] = padded([low, high], 0.04);
        let has_dots = self.rows.iter().any(|row| matches!(row.mark, Mark::Dot(..)));
        let from = if low == 0.0 && !has_dots { 0.0 } else { from };
        let mut axis = Axis::new(&self.title, [from, to], 6);

        let labelled = self.rows.iter().filter(|row| !matches!(row.mark, Mark::Heading));
        let label_width = font::max_width(labelled.map(|row| &row.label)).min(MAX_LABEL_WIDTH);
        let value_width = font::max_width(self.rows.iter().map(|row| &row.value));
        axis.span = [2.0 * MARGIN + label_width + 2.0, COLUMN_WIDTH - 2.0 * MARGIN - value_width];
        let mut canvas = Canvas::new(COLUMN_WIDTH);
        let bottom = MARGIN + ROW_HEIGHT * self.rows.len() as f64 + 2.0;
        axis.draw_horizontal(&mut canvas, MARGIN, bottom, true);
        if self.has_zero {
            canvas.line([MARGIN, bottom].map(|y| [axis.project(0.0), y]), AXIS_PEN);
        }
        for (index, row) in self.rows.iter().enumerate() {
            let y = MARGIN + ROW_HEIGHT * (index as f64 + 0.5);
            if matches!(row.mark, Mark::Heading) {
                canvas.rectangle([MARGIN, COLUMN_WIDTH - MARGIN], [y - 5.0, y + 5.0], 0xf0f2f4);
                let label = font::elide(&row.label, COLUMN_WIDTH - 3.0 * MARGIN);
                canvas.text([MARGIN + 2.0, y], &label, Anchor::Start);
                continue;
            }
            row.mark.draw(&mut canvas, &axis, y);
            canvas.text(
                [axis.span[0] - MARGIN, y],
                &font::elide(&row.label, label_width),
                Anchor::End,
            );
            canvas.text([COLUMN_WIDTH - MARGIN, y], &row.value, Anchor::End);
        }
        canvas.height = canvas.legend(&self.legend, bottom + X_AXIS_HEIGHT + 1.0) + MARGIN;
        canvas
    }
}
