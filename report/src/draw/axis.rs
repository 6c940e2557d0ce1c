//! Scales, with ticks chosen by `plotters`, and the frame that two of them make.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::data::float::FloatPrettyPrinter;

use super::style::GRID;
use super::{AXIS_PEN, Anchor, COLUMN_WIDTH, Canvas, MARGIN, Pen, TEXT_SIZE, Xy, font};

const TICK_LENGTH: f64 = 2.5;
/// The room under a frame for its ticks and title.
pub const X_AXIS_HEIGHT: f64 = 25.0;

pub struct Tick {
    pub value: f64,
    pub label: String,
}

pub struct Axis {
    title: String,
    /// The values at the two ends, or their logarithms on a logarithmic axis.
    range: [f64; 2],
    is_logarithmic: bool,
    ticks: Vec<Tick>,
    /// The positions of the two ends on the canvas.
    pub span: [f64; 2],
}

/// Returns the minimum and the maximum of the finite values, or 0 and 1 if there are none.
pub fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let ranges = values.into_iter().filter(|value| value.is_finite()).map(|value| [value; 2]);
    ranges.reduce(|[a, b], [c, d]| [a.min(c), b.max(d)]).unwrap_or([0.0, 1.0])
}

/// Widens a range at each end by a fraction of its length. The result is never too short to divide.
pub fn padded([low, high]: [f64; 2], fraction: f64) -> [f64; 2] {
    let magnitude = low.abs().max(high.abs());
    let padding = match high - low > 1e-9 * magnitude {
        true => fraction * (high - low),
        false if magnitude > 0.0 => 0.05 * magnitude,
        false => 1.0,
    };
    [low - padding, high + padding]
}

fn tick(value: f64) -> Tick {
    let magnitude = value.abs();
    let label = match magnitude == 0.0 || (1e-4..1e7).contains(&magnitude) {
        true => FloatPrettyPrinter { allow_scientific: false, min_decimal: 0, max_decimal: 9 }
            .print(value + 0.0),
        false => format!("{:e}", value as f32),
    };
    Tick { value, label: label.replace('-', "−") }
}

impl Axis {
    pub fn new(title: &str, range: [f64; 2], max_ticks: usize) -> Self {
        let range @ [low, high] = padded(range, 0.0);
        // `plotters` takes a very short range for a point, and may round an end's tick away.
        let unit = libm::exp10(libm::log10(high - low).floor());
        let values = RangedCoordf64::from(low / unit - 1e-6..high / unit + 1e-6);
        let values = values.key_points(max_ticks).into_iter();
        let ticks = values.map(|value| tick((value * 1e3).round() / 1e3 * unit)).collect();
        Self { title: title.to_string(), range, is_logarithmic: false, ticks, span: [0.0, 1.0] }
    }

    /// Makes the axis for a swept key's ascending `values`. It is logarithmic if they are spaced
    /// so, and has a tick at each if they are few.
    pub fn for_values(title: &str, values: &[f64]) -> Self {
        let range @ [low, high] = extent(values.iter().copied());
        let median = values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(high);
        let mut axis = Self::new(title, padded(range, 0.06), 7);
        if low > 0.0 && high >= 10.0 * low && values.len() > 2 && median < 0.31 * high {
            axis = Self::logarithmic(title, range);
        }
        if values.len() <= 8 {
            axis.ticks = values.iter().copied().map(tick).collect();
        }
        axis
    }

    /// Makes a logarithmic axis. The range must be positive.
    pub fn logarithmic(title: &str, range: [f64; 2]) -> Self {
        let range @ [low, high] = padded(range.map(libm::log10), 0.04);
        let steps: &[f64] = if high - low < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let decades = (low.floor() as i32..=high as i32).step_by(1 + (high - low) as usize / 10);
        let ticks = decades
            .flat_map(|decade| steps.iter().map(move |step| step * libm::exp10(decade.into())));
        let title = format!("{title}, log scale");
        let axis = Self { title, range, is_logarithmic: true, ticks: vec![], span: [0.0, 1.0] };
        let ticks = ticks.filter(|&value| axis.contains(value)).map(tick).collect();
        axis.with_ticks(ticks)
    }

    pub fn with_ticks(self, ticks: Vec<Tick>) -> Self {
        Self { ticks, ..self }
    }

    /// Drops the ticks at fractions, for an axis of counts.
    pub fn with_integer_ticks(mut self) -> Self {
        self.ticks.retain(|tick| tick.value.fract() == 0.0);
        self
    }

    /// Returns a value's position on the canvas. A value beyond the range lies at its end.
    pub fn project(&self, value: f64) -> f64 {
        let [low, high] = self.range;
        let [from, to] = self.span;
        from + (to - from) * ((self.scaled(value) - low) / (high - low)).clamp(0.0, 1.0)
    }

    fn scaled(&self, value: f64) -> f64 {
        if self.is_logarithmic { libm::log10(value.max(0.0)) } else { value }
    }

    pub fn contains(&self, value: f64) -> bool {
        (self.range[0]..=self.range[1]).contains(&self.scaled(value))
    }

    /// Returns the left edge of a frame that has this as its y axis.
    fn left_margin(&self) -> f64 {
        MARGIN + TEXT_SIZE + 8.0 + font::max_width(self.ticks.iter().map(|tick| &tick.label))
    }

    /// Draws the axis under a frame that reaches from `top` to `bottom`, with grid lines if wanted.
    pub fn draw_horizontal(&self, canvas: &mut Canvas, top: f64, bottom: f64, has_grid: bool) {
        let mut next_free_x = 0.0;
        for Tick { value, label } in &self.ticks {
            let x = self.project(*value);
            let half_width = font::width(label) / 2.0;
            if has_grid {
                canvas.line([[x, top], [x, bottom]], Pen::solid(GRID, 0.4));
            }
            canvas.line([[x, bottom], [x, bottom + TICK_LENGTH]], AXIS_PEN);
            // A label is left out if it would overlap the previous one or leave the canvas.
            if x - half_width >= next_free_x && x + half_width <= canvas.width {
                canvas.text([x, bottom + 8.0], label, Anchor::Middle);
                next_free_x = x + half_width + 3.0;
            }
        }
        canvas.line(self.span.map(|x| [x, bottom]), AXIS_PEN);
        let title = font::elide(&self.title, canvas.width - 2.0 * MARGIN);
        let furthest = canvas.width - MARGIN - font::width(&title) / 2.0;
        let middle = f64::midpoint(self.span[0], self.span[1]).min(furthest);
        if !title.is_empty() {
            canvas.text([middle, bottom + 19.0], &title, Anchor::Middle);
        }
    }
}

/// The rectangle of the canvas in which data is drawn.
#[derive(Clone, Copy)]
pub struct PlotArea {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl PlotArea {
    /// Returns the area of a chart that is one column wide and has `y_axis` on its left.
    pub fn in_column(y_axis: &Axis, height: f64) -> Self {
        Self {
            left: y_axis.left_margin(),
            right: COLUMN_WIDTH - 2.0 * MARGIN,
            top: 2.0 * MARGIN,
            bottom: 2.0 * MARGIN + height,
        }
    }
}

/// Two axes that have been placed on a canvas.
pub struct Frame {
    pub x: Axis,
    pub y: Axis,
}

impl Frame {
    /// Draws both axes round the area.
    pub fn draw(canvas: &mut Canvas, mut x: Axis, mut y: Axis, area: PlotArea) -> Self {
        let PlotArea { left, right, top, bottom } = area;
        x.span = [left, right];
        y.span = [bottom, top];
        for Tick { value, label } in &y.ticks {
            let height = y.project(*value);
            canvas.line([[left, height], [right, height]], Pen::solid(GRID, 0.4));
            canvas.line([[left - TICK_LENGTH, height], [left, height]], AXIS_PEN);
            canvas.text([left - TICK_LENGTH - 1.5, height], label, Anchor::End);
        }
        canvas.line([[left, top], [left, bottom]], AXIS_PEN);
        let at = [MARGIN + TEXT_SIZE / 2.0, f64::midpoint(top, bottom)];
        canvas.vertical_text(at, &font::elide(&y.title, bottom - top + 20.0));
        x.draw_horizontal(canvas, top, bottom, false);
        Self { x, y }
    }

    pub fn project(&self, [x, y]: Xy) -> Xy {
        [self.x.project(x), self.y.project(y)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_at_any_scale() {
        let labels = |range| -> Vec<String> {
            Axis::new("", range, 4).ticks.into_iter().map(|tick| tick.label).collect()
        };
        assert_eq!(labels([0.0, 0.3]), ["0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels([-1100.0, 2000.0]), ["−1000", "0", "1000", "2000"]);
        assert_eq!(labels([1e-27, 3e-27]), ["1e−27", "2e−27", "3e−27"]);
        assert_eq!(labels([0.0, 0.0]), ["−1", "0", "1"]);
    }
}
