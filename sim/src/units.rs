//! Conversions and ratios that the scenarios share.

pub(crate) fn db_to_linear(db: f64) -> f64 {
    libm::pow(10.0, db / 10.0)
}

pub(crate) fn dbm_to_watts(dbm: f64) -> f64 {
    db_to_linear(dbm) / 1e3
}

/// Divides, but gives 0 unless the denominator is positive.
#[inline]
pub(crate) fn ratio_or_zero(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 { numerator / denominator } else { 0.0 }
}

/// Maps [-1, 1] onto a range; numbers beyond it go to the range's ends.
#[inline]
pub(crate) fn decode(number: f32, [low, high]: [f64; 2]) -> f64 {
    low + (f64::from(number.clamp(-1.0, 1.0)) + 1.0) / 2.0 * (high - low)
}

/// The number in [-1, 1] that [`decode`] takes nearest to `value`.
#[inline]
pub(crate) fn encode(value: f64, [low, high]: [f64; 2]) -> f32 {
    (2.0 * ratio_or_zero(value.clamp(low, high) - low, high - low) - 1.0) as f32
}
