//! Conversions and ratios that the scenarios share.

pub(crate) fn from_db(db: f64) -> f64 {
    libm::pow(10.0, db / 10.0)
}

pub(crate) fn watts(dbm: f64) -> f64 {
    from_db(dbm) / 1e3
}

/// Shannon's bits a second a hertz, accurate for the faintest signals too.
#[inline]
pub(crate) fn spectral_efficiency(sinr: f64) -> f64 {
    // `log` is the faster, but adding 1 to a tiny ratio would lose its digits.
    let nats = if sinr > 1e-4 { libm::log(1.0 + sinr) } else { libm::log1p(sinr) };
    nats * std::f64::consts::LOG2_E
}

/// A ratio over nothing is 0.
#[inline]
pub(crate) fn ratio(amount: f64, whole: f64) -> f64 {
    if whole > 0.0 { amount / whole } else { 0.0 }
}
