//! Loops over slices, compiled for the best vector unit that the CPU turns out to have.

use pulp::{Simd, WithSimd};

use crate::adam::AdamStep;

/// Runs `$body`, and whatever it inlines, with the CPU's widest vector instructions.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::native::vector::dispatch(
            #[inline(always)]
            move || $body,
        )
    };
}
pub(super) use vectorised;

/// The bound matters: a closure that is more than `FnOnce` would be called through a shim, which
/// is compiled without the vector instructions and runs ten times more slowly.
#[inline(always)]
pub(super) fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// Moments below this are set to zero: decaying further they turn subnormal, which some CPUs
/// compute a hundred times more slowly.
const NEGLIGIBLE: f32 = 1e-30;

/// A dot product in `LANES` running sums, whatever the hardware's own width, which are then
/// added half to half.
#[inline(always)]
pub(super) fn dot_in_lanes<const LANES: usize, S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let (a_lines, a_rest) = a.as_chunks::<LANES>();
    let (b_lines, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [simd.splat_f32s(0.0); LANES];
    let mut registers = LANES / S::F32_LANES;
    for (a, b) in a_lines.iter().zip(b_lines) {
        let a = S::as_simd_f32s(a).0;
        let b = S::as_simd_f32s(b).0;
        for index in 0..registers {
            sums[index] = simd.mul_add_f32s(a[index], b[index], sums[index]);
        }
    }
    while registers > 1 {
        registers /= 2;
        for index in 0..registers {
            sums[index] = simd.add_f32s(sums[index], sums[index + registers]);
        }
    }
    let mut sum = simd.reduce_sum_f32s(sums[0]);
    for (a, b) in a_rest.iter().zip(b_rest) {
        sum = a.mul_add(*b, sum);
    }
    sum
}

struct Dot<'a>(&'a [f32], &'a [f32]);

impl WithSimd for Dot<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        dot_in_lanes::<64, S>(simd, self.0, self.1)
    }
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    pulp::Arch::new().dispatch(Dot(a, b))
}

/// `target += scale · values`
pub fn add_scaled(target: &mut [f32], scale: f32, values: &[f32]) {
    vectorised!(for (target, value) in target.iter_mut().zip(values) {
        *target = value.mul_add(scale, *target);
    });
}

pub(super) fn polyak_update(target: &mut [f32], tau: f32, values: &[f32]) {
    vectorised!(for (target, value) in target.iter_mut().zip(values) {
        *target = (value - *target).mul_add(tau, *target);
    });
}

pub fn all_finite(values: &[f32]) -> bool {
    vectorised!(values.iter().fold(true, |all, value| all & value.is_finite()))
}

pub(super) fn adam(
    step: AdamStep,
    gradient: &[f32],
    parameters: &mut [f32],
    [firsts, seconds]: [&mut [f32]; 2],
) {
    let AdamStep { rate, betas: [beta1, beta2], epsilon, max_gradient_norm } = step;
    let norm = dot(gradient, gradient).sqrt();
    let clip = if norm > max_gradient_norm { max_gradient_norm / norm } else { 1.0 };
    let gain1 = (1.0 - beta1) * clip;
    let gain2 = (1.0 - beta2) * clip * clip;
    let moments = firsts.iter_mut().zip(seconds);
    vectorised!(for ((parameter, g), (first, second)) in
        parameters.iter_mut().zip(gradient).zip(moments)
    {
        let m = first.mul_add(beta1, gain1 * g);
        let v = second.mul_add(beta2, gain2 * g * g);
        *first = if m.abs() < NEGLIGIBLE { 0.0 } else { m };
        *second = if v < NEGLIGIBLE { 0.0 } else { v };
        *parameter = (m / (v.sqrt() + epsilon)).mul_add(-rate, *parameter);
    });
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_dot_product_has_the_same_bits_at_every_vector_width() {
        let mut rng = brink_common::random::Rng::new(&[1]);
        for length in [0, 5, 64, 200, 4099] {
            let [a, b] =
                [(); 2].map(|()| (0..length).map(|_| rng.normal() as f32).collect::<Vec<_>>());
            let scalar = Simd::vectorize(pulp::Scalar, Dot(&a, &b));
            assert_eq!(dot(&a, &b), scalar);
            let avx2 = pulp::x86::V3::try_new().expect("the same bits are promised from AVX2 up");
            assert_eq!(Simd::vectorize(avx2, Dot(&a, &b)), scalar);
        }
    }
}
