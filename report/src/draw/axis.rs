//! Scales, with ticks chosen by `plotters`, and the frame that two of them make.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::data::float::FloatPrettyPrinter;

use super::style::GRID;
use super::{Anchor, Canvas, MARGIN, Pen, RULE, TEXT_SIZE, Xy, font};

const TICK: f64 = 2.5;
/// Room under a frame for its ticks and title.
pub const FOOT: f64 = 25.0;

pub struct Axis {
    title: String,
    /// Of the logarithms, on a logarithmic axis.
    range: [f64; 2],
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
    /// Where the range's ends lie on the canvas.
    pub span: [f64; 2],
}

/// The least and the greatest; 0 and 1 of nothing.
pub fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let each = values.into_iter().filter(|value| value.is_finite()).map(|value| [value; 2]);
    each.reduce(|[a, b], [c, d]| [a.min(c), b.max(d)]).unwrap_or([0.0, 1.0])
}

/// Wider at each end by `share` of its length, and never too short to divide.
pub fn padded([low, high]: [f64; 2], share: f64) -> [f64; 2] {
    let size = low.abs().max(high.abs());
    let pad = match high - low > 1e-9 * size {
        true => share * (high - low),
        false if size > 0.0 => 0.05 * size,
        false => 1.0,
    };
    [low - pad, high + pad]
}

fn tick(value: f64) -> (f64, String) {
    let size = value.abs();
    let label = match size == 0.0 || (1e-4..1e7).contains(&size) {
        true => FloatPrettyPrinter { allow_scientific: false, min_decimal: 0, max_decimal: 9 }
            .print(value + 0.0),
        false => format!("{:e}", value as f32),
    };
    (value, label.replace('-', "−"))
}

impl Axis {
    pub fn new(title: &str, range: [f64; 2], most_ticks: usize) -> Self {
        let range @ [low, high] = padded(range, 0.0);
        // `plotters` takes a very short range for a point, and may round an end's tick away.
        let unit = libm::exp10(libm::log10(high - low).floor());
        let values = RangedCoordf64::from(low / unit - 1e-6..high / unit + 1e-6);
        let values = values.key_points(most_ticks).into_iter();
        let ticks = values.map(|value| tick((value * 1e3).round() / 1e3 * unit)).collect();
        Self { title: title.to_string(), range, is_logarithmic: false, ticks, span: [0.0, 1.0] }
    }

    /// For a swept key's ascending `values`: logarithmic if they are spaced so, and with a tick at
    /// each if they are few.
    pub fn through(title: &str, values: &[f64]) -> Self {
        let range @ [low, high] = extent(values.iter().copied());
        let middle = values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(high);
        let mut axis = Self::new(title, padded(range, 0.06), 7);
        if low > 0.0 && high >= 10.0 * low && values.len() > 2 && middle < 0.31 * high {
            axis = Self::logarithmic(title, range);
        }
        if values.len() <= 8 {
            axis.ticks = values.iter().copied().map(tick).collect();
        }
        axis
    }

    /// Of a positive range.
    pub fn logarithmic(title: &str, range: [f64; 2]) -> Self {
        let range @ [low, high] = padded(range.map(libm::log10), 0.04);
        let steps: &[f64] = if high - low < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let decades = (low.floor() as i32..=high as i32).step_by(1 + (high - low) as usize / 10);
        let ticks =
            decades.flat_map(|d| steps.iter().map(move |step| step * libm::exp10(d.into())));
        let title = format!("{title}, log scale");
        let axis = Self { title, range, is_logarithmic: true, ticks: vec![], span: [0.0, 1.0] };
        let ticks = ticks.filter(|&value| axis.holds(value)).map(tick).collect();
        axis.with_ticks(ticks)
    }

    pub fn with_ticks(self, ticks: Vec<(f64, String)>) -> Self {
        Self { ticks, ..self }
    }

    /// For what is counted.
    pub fn whole(mut self) -> Self {
        self.ticks.retain(|(value, _)| value.fract() == 0.0);
        self
    }

    /// A value beyond the range lies at its end.
    pub fn place(&self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.range, self.span);
        from + (to - from) * ((self.scaled(value) - low) / (high - low)).clamp(0.0, 1.0)
    }

    fn scaled(&self, value: f64) -> f64 {
        if self.is_logarithmic { libm::log10(value.max(0.0)) } else { value }
    }

    pub fn holds(&self, value: f64) -> bool {
        (self.range[0]..=self.range[1]).contains(&self.scaled(value))
    }

    /// The left edge of a frame that has this axis up its side.
    pub fn indent(&self) -> f64 {
        MARGIN + TEXT_SIZE + 8.0 + font::widest(self.ticks.iter().map(|(_, label)| label))
    }

    /// Draws it under a frame that reaches from `top` to `bottom`, with grid lines if wanted.
    pub fn draw_across(&self, canvas: &mut Canvas, [top, bottom]: [f64; 2], has_grid: bool) {
        let mut free_from = 0.0;
        for (value, label) in &self.ticks {
            let (x, half) = (self.place(*value), font::width(label) / 2.0);
            if has_grid {
                canvas.line([[x, top], [x, bottom]], Pen::solid(GRID, 0.4));
            }
            canvas.line([[x, bottom], [x, bottom + TICK]], RULE);
            if x - half >= free_from && x + half <= canvas.width {
                canvas.text([x, bottom + 8.0], label, Anchor::Middle);
                free_from = x + half + 3.0;
            }
        }
        canvas.line(self.span.map(|x| [x, bottom]), RULE);
        let title = font::fitted(&self.title, canvas.width - 2.0 * MARGIN);
        let furthest = canvas.width - MARGIN - font::width(&title) / 2.0;
        let middle = f64::midpoint(self.span[0], self.span[1]).min(furthest);
        if !title.is_empty() {
            canvas.text([middle, bottom + 19.0], &title, Anchor::Middle);
        }
    }
}

pub struct Frame {
    pub x: Axis,
    pub y: Axis,
}

impl Frame {
    /// Draws both axes round the rectangle.
    pub fn draw(
        canvas: &mut Canvas,
        (mut x, across @ [left, right]): (Axis, [f64; 2]),
        (mut y, down @ [top, bottom]): (Axis, [f64; 2]),
    ) -> Self {
        (x.span, y.span) = (across, [bottom, top]);
        for (value, label) in &y.ticks {
            let level = y.place(*value);
            canvas.line([[left, level], [right, level]], Pen::solid(GRID, 0.4));
            canvas.line([[left - TICK, level], [left, level]], RULE);
            canvas.text([left - TICK - 1.5, level], label, Anchor::End);
        }
        canvas.line([[left, top], [left, bottom]], RULE);
        let at = [MARGIN + TEXT_SIZE / 2.0, f64::midpoint(top, bottom)];
        canvas.upright_text(at, &font::fitted(&y.title, bottom - top + 20.0));
        x.draw_across(canvas, down, false);
        Self { x, y }
    }

    pub fn place(&self, [x, y]: Xy) -> Xy {
        [self.x.place(x), self.y.place(y)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_at_any_scale() {
        let labels = |range| -> Vec<String> {
            Axis::new("", range, 4).ticks.into_iter().map(|(_, label)| label).collect()
        };
        assert_eq!(labels([0.0, 0.3]), ["0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels([-1100.0, 2000.0]), ["−1000", "0", "1000", "2000"]);
        assert_eq!(labels([1e-27, 3e-27]), ["1e−27", "2e−27", "3e−27"]);
        assert_eq!(labels([0.0, 0.0]), ["−1", "0", "1"]);
    }
}
