//! Logarithms of whole slices, which are most of a slot's arithmetic.
//!
//! This is `libm`'s `log` less its special cases, so that it inlines and vectorises. It uses only
//! correctly rounded operations, so it gives `libm`'s bits on every instruction set.

use std::f64::consts::LOG2_E;

/// The constant ln 2 in two parts, the first of which has an exact product with any exponent.
const LN_2: [f64; 2] = [6.931_471_803_691_238e-1, 1.908_214_929_270_587_7e-10];
/// The minimax polynomial's coefficients, split so that the two halves are evaluated in parallel.
const ODD_COEFFICIENTS: [f64; 4] = [
    0.666_666_666_666_673_5,
    0.285_714_287_436_623_9,
    0.181_835_721_616_180_5,
    0.147_981_986_051_165_86,
];
const EVEN_COEFFICIENTS: [f64; 3] =
    [0.399_999_999_994_094_2, 0.222_221_984_321_497_84, 0.153_138_376_992_093_73];

/// The natural logarithm of `x`, which must be positive and normal.
#[inline(always)]
fn ln(x: f64) -> f64 {
    // x = 2^k · (1 + f), with 1 + f between √½ and √2.
    const SQRT_HALF_BITS: u64 = 0x3fe6_a09e << 32;
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    let bits = x.to_bits() + (1f64.to_bits() - SQRT_HALF_BITS);
    let k = f64::from_bits(TWO_TO_52.to_bits() | bits >> 52) - (TWO_TO_52 + 1023.0);
    let f = f64::from_bits((bits & ((1 << 52) - 1)) + SQRT_HALF_BITS) - 1.0;

    let half_square = 0.5 * f * f;
    let s = f / (2.0 + f);
    let z = s * s;
    let w = z * z;
    let odd = z
        * (ODD_COEFFICIENTS[0]
            + w * (ODD_COEFFICIENTS[1] + w * (ODD_COEFFICIENTS[2] + w * ODD_COEFFICIENTS[3])));
    let even = w * (EVEN_COEFFICIENTS[0] + w * (EVEN_COEFFICIENTS[1] + w * EVEN_COEFFICIENTS[2]));
    s * (half_square + (odd + even)) + k * LN_2[1] - half_square + f + k * LN_2[0]
}

/// Replaces each positive, normal number by its natural logarithm.
pub(crate) fn ln_in_place(values: &mut [f64]) {
    values.iter_mut().for_each(|value| *value = ln(*value));
}

/// Replaces each SINR by its spectral efficiency, Shannon's log₂(1 + SINR), in bit/s/Hz.
pub(crate) fn spectral_efficiency_in_place(sinrs: &mut [f64]) {
    for sinr in sinrs {
        let rounded = 1.0 + *sinr;
        // The second term restores the digits that a faint signal loses in that sum.
        *sinr = (ln(rounded) + (*sinr - (rounded - 1.0)) / rounded) * LOG2_E;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    fn samples() -> Vec<f64> {
        let mut rng = Rng::new(&[1]);
        let mut samples = vec![1.0, 2.0, f64::MIN_POSITIVE, f64::MAX];
        for decades in [300.0, 10.0, 1.0, 1e-6] {
            samples.extend((0..50_001).map(|_| libm::exp10(rng.between([-decades, decades]))));
        }
        samples
    }

    #[test]
    fn logarithms_have_the_bits_of_libm() {
        let mut logs = samples();
        ln_in_place(&mut logs);
        for (x, log) in samples().into_iter().zip(logs) {
            assert_eq!(log.to_bits(), libm::log(x).to_bits(), "{x}");
        }
    }

    #[test]
    fn efficiencies_keep_their_digits_however_faint_the_signal() {
        let mut efficiencies = samples();
        spectral_efficiency_in_place(&mut efficiencies);
        for (sinr, efficiency) in samples().into_iter().zip(efficiencies) {
            assert!((efficiency / (libm::log1p(sinr) * LOG2_E) - 1.0).abs() < 1e-15, "{sinr}");
        }
    }
}
