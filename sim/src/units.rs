//! Conversions and ratios that the scenarios share.

pub(crate) fn from_db(db: f64) -> f64 {
    libm::pow(10.0, db / 10.0)
}

pub(crate) fn watts(dbm: f64) -> f64 {
    from_db(dbm) / 1e3
}

/// A ratio over nothing is 0.
#[inline]
pub(crate) fn ratio(amount: f64, whole: f64) -> f64 {
    if whole > 0.0 { amount / whole } else { 0.0 }
}

/// Maps [-1, 1] onto a range; numbers beyond it go to the range's ends.
#[inline]
pub(crate) fn decode(number: f32, [low, high]: [f64; 2]) -> f64 {
    low + (f64::from(number.clamp(-1.0, 1.0)) + 1.0) / 2.0 * (high - low)
}

/// The number in [-1, 1] that [`decode`] takes nearest to `value`.
#[inline]
pub(crate) fn encode(value: f64, [low, high]: [f64; 2]) -> f32 {
    (2.0 * ratio(value.clamp(low, high) - low, high - low) - 1.0) as f32
}
