//! Charts with a labelled row for each thing compared: bars, stacked bars and dots.

use super::axis::{Axis, FOOT, extent, padded};
use super::legend::Sample;
use super::style::{INK, PAPER, PARTS, Style};
use super::{Anchor, COLUMN, Canvas, MARGIN, Pen, RULE, font};
use crate::interval::Interval;

const ROW: f64 = 11.5;
const HALF_BAR: f64 = 3.9;
const WIDEST_LABEL: f64 = 110.0;

pub enum Mark {
    Bar(Interval, Style),
    Dot(Interval, Style),
    Stack(Vec<f64>),
    /// The label heads the rows that follow.
    Heading,
}

pub struct Row {
    pub label: String,
    pub mark: Mark,
    /// Written at the row's right end.
    pub value: String,
}

#[derive(Default)]
pub struct Rows<'a> {
    pub rows: Vec<Row>,
    pub title: String,
    /// Whether the axis reaches zero and has a rule there.
    pub has_zero: bool,
    pub legend: Vec<(&'a str, Style)>,
}

pub fn part_style(index: usize) -> Style {
    Style::square(PARTS[index % PARTS.len()])
}

impl Mark {
    fn reaches(&self) -> Vec<f64> {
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
            let across = ends.map(|end| axis.place(end));
            canvas.rectangle(across, [y - HALF_BAR, y + HALF_BAR], style.colour);
        };
        let whisker = |canvas: &mut Canvas, interval: &Interval, colour| {
            if let Some(range) = interval.range {
                canvas.whisker(range.map(|end| ([axis.place(end), y], true)), colour);
            }
        };
        match self {
            Self::Bar(interval, style) => {
                bar(canvas, [0.0, interval.centre], *style);
                // A pale line under the whisker keeps it in sight on a dark bar.
                if let Some(range) = interval.range {
                    canvas.line(range.map(|end| [axis.place(end), y]), Pen::solid(PAPER, 1.7));
                }
                whisker(canvas, interval, INK);
            }
            Self::Dot(interval, style) => {
                whisker(canvas, interval, style.colour);
                canvas.sized_marker([axis.place(interval.centre), y], *style, 2.3);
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

impl Rows<'_> {
    pub fn chart(&self) -> Canvas {
        let reaches = self.rows.iter().flat_map(|row| row.mark.reaches());
        let [low, high] = extent(reaches.chain(self.has_zero.then_some(0.0)));
        let [from, to] = padded([low, high], 0.04);
        let has_dots = self.rows.iter().any(|row| matches!(row.mark, Mark::Dot(..)));
        let from = if low == 0.0 && !has_dots { 0.0 } else { from };
        let mut axis = Axis::new(&self.title, [from, to], 6);

        let labelled = self.rows.iter().filter(|row| !matches!(row.mark, Mark::Heading));
        let labels = font::widest(labelled.map(|row| &row.label)).min(WIDEST_LABEL);
        let values = font::widest(self.rows.iter().map(|row| &row.value));
        axis.span = [2.0 * MARGIN + labels + 2.0, COLUMN - 2.0 * MARGIN - values];
        let (mut canvas, bottom) =
            (Canvas::new(COLUMN), MARGIN + ROW * self.rows.len() as f64 + 2.0);
        axis.draw_across(&mut canvas, [MARGIN, bottom], true);
        if self.has_zero {
            canvas.line([MARGIN, bottom].map(|y| [axis.place(0.0), y]), RULE);
        }
        for (index, row) in self.rows.iter().enumerate() {
            let y = MARGIN + ROW * (index as f64 + 0.5);
            if matches!(row.mark, Mark::Heading) {
                canvas.rectangle([MARGIN, COLUMN - MARGIN], [y - 5.0, y + 5.0], 0xf0f2f4);
                let label = font::fitted(&row.label, COLUMN - 3.0 * MARGIN);
                canvas.text([MARGIN + 2.0, y], &label, Anchor::Start);
                continue;
            }
            row.mark.draw(&mut canvas, &axis, y);
            canvas.text([axis.span[0] - MARGIN, y], &font::fitted(&row.label, labels), Anchor::End);
            canvas.text([COLUMN - MARGIN, y], &row.value, Anchor::End);
        }
        let entries: Vec<_> = self.legend.iter().map(|&(l, s)| (l, Sample::Marker(s))).collect();
        canvas.height = canvas.legend(&entries, bottom + FOOT + 1.0) + MARGIN;
        canvas
    }
}
