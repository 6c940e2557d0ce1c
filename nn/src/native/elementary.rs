//! `tanh` and `exp` from IEEE operations alone: loops over them vectorise, and give the same bits
//! at any vector width. Both are within 4·10⁻⁷ of the true value, relatively, and pass NaN on.

use super::vector::vectorised;

pub fn tanh_all(values: &mut [f32]) {
    vectorised!(for value in values {
        *value = tanh(*value);
    });
}

pub fn exp_all(values: &mut [f32]) {
    vectorised!(for value in values {
        *value = exp(*value);
    });
}

/// Evaluates a polynomial, highest power first.
#[inline(always)]
fn horner<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, &next| sum.mul_add(x, next))
}

/// Up to this bound, tanh(x)/x is a minimax fit: a ratio of two quartics in x².
pub(crate) const TANH_BOUND: f32 = 9.0;
pub(crate) const TANH_ABOVE: [f32; 5] =
    [1.341_982_35e-8, 2.066_126_4e-5, 3.498_996_1e-3, 0.133_839_8, 1.0];
pub(crate) const TANH_BELOW: [f32; 5] =
    [7.804_73e-7, 3.291_038_4e-4, 2.589_020_7e-2, 0.467_173, 1.0];

#[inline(always)]
pub(super) fn tanh(x: f32) -> f32 {
    let x = x.clamp(-TANH_BOUND, TANH_BOUND);
    let square = x * x;
    (x * horner(square, TANH_ABOVE) / horner(square, TANH_BELOW)).clamp(-1.0, 1.0)
}

/// Zero below −87.7, and infinite above 88.3.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, which lands in the low bits with the exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const TAYLOR: [f32; 8] =
        [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let x = x.clamp(-88.0, 89.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let twos = shifted - ROUNDER;
    let rest = twos.mul_add(-LN_2[1], twos.mul_add(-LN_2[0], x));
    horner(rest, TAYLOR) * f32::from_bits(shifted.to_bits() << 23)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(limit: f32) -> Vec<f32> {
        let bits = (1e-20f32.to_bits()..limit.to_bits()).step_by(997);
        bits.map(f32::from_bits).flat_map(|x| [x, -x]).collect()
    }

    #[test]
    fn both_are_close_to_libm() {
        let error = |ours: f32, exact: f64| (f64::from(ours) / exact - 1.0).abs();
        for x in samples(50.0) {
            assert!(error(tanh(x), libm::tanh(x.into())) < 4e-7, "tanh({x})");
        }
        for x in samples(87.0) {
            assert!(error(exp(x), libm::exp(x.into())) < 4e-7, "exp({x})");
        }
    }

    #[test]
    fn extremes_saturate_and_nan_passes_through() {
        assert_eq!([exp(-1e30), exp(0.0), exp(1e30)], [0.0, 1.0, f32::INFINITY]);
        assert_eq!(tanh(0.0), 0.0);
        assert!((1.0 - 2e-7..=1.0).contains(&tanh(1e30)));
        assert!(tanh(f32::NAN).is_nan() && exp(f32::NAN).is_nan());
    }

    #[test]
    fn vector_and_scalar_code_give_the_same_bits() {
        let inputs = samples(100.0);
        let mut squashed = inputs.clone();
        let mut raised = inputs.clone();
        tanh_all(&mut squashed);
        exp_all(&mut raised);
        for (index, x) in inputs.into_iter().map(std::hint::black_box).enumerate() {
            assert_eq!([tanh(x), exp(x)], [squashed[index], raised[index]], "at {x}");
        }
    }
}
