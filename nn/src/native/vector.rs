//! Loops over slices, compiled for the best vector unit that the CPU turns out to have.

use crate::adam::AdamStep;

/// Runs `$body`, and whatever it inlines, with the CPU's widest vector instructions.
macro_rules! vectorised {
    ($body:expr) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorised;

/// Moments below this are set to zero: decaying further they turn subnormal, which some CPUs
/// compute a hundred times more slowly.
const NEGLIGIBLE: f32 = 1e-30;

/// A dot product in `LANES` running sums, whatever the hardware's own width.
#[inline(always)]
pub(super) fn dot_in_lanes<const LANES: usize>(a: &[f32], b: &[f32]) -> f32 {
    let ((a_lines, a_rest), (b_lines, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0f32; LANES];
    for (a, b) in a_lines.iter().zip(b_lines) {
        for lane in 0..LANES {
            sums[lane] = a[lane].mul_add(b[lane], sums[lane]);
        }
    }
    let mut half = LANES / 2;
    while half > 0 {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
        half /= 2;
    }
    a_rest.iter().zip(b_rest).fold(sums[0], |sum, (a, b)| a.mul_add(*b, sum))
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    vectorised!(dot_in_lanes::<64>(a, b))
}

/// `target += scale · values`
pub fn add_scaled(target: &mut [f32], scale: f32, values: &[f32]) {
    vectorised!(for (target, value) in target.iter_mut().zip(values) {
        *target = value.mul_add(scale, *target);
    });
}

pub(super) fn move_toward(target: &mut [f32], share: f32, values: &[f32]) {
    vectorised!(for (target, value) in target.iter_mut().zip(values) {
        *target = (value - *target).mul_add(share, *target);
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
    let (gain1, gain2) = ((1.0 - beta1) * clip, (1.0 - beta2) * clip * clip);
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
