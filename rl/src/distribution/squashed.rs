//! A policy whose Gaussians tanh squashes, as in soft actor-critic.

use std::f32::consts::LN_2;

use brink_common::random::Rng;
use brink_nn::{Backend, Var};

use super::{ActionDistribution, HALF_LN_2PI, HeadDistribution, learned, noise};

/// The tanh of a network's output is mapped linearly onto a log σ from −5 to 2.
const LOG_STD_SCALE: f32 = 3.5;
const LOG_STD_SHIFT: f32 = -1.5;

/// A sample through which a gradient passes.
pub struct SoftSample<'n, B: Backend> {
    /// They are encoded like the heads' outputs.
    pub actions: Var<'n, B>,
    /// A categorical head has a column with its entropy. A continuous one has an unbiased estimate
    /// of each of its actions' entropy.
    pub entropies: Vec<Var<'n, B>>,
}

/// Returns the σ that the tanh of a network's output stands for.
pub(super) fn squashed_std(tanh_output: f32) -> f32 {
    libm::expf(LOG_STD_SCALE * tanh_output + LOG_STD_SHIFT)
}

impl<'n, B: Backend> ActionDistribution<'n, B> {
    pub fn soft_sample(&self, backend: &B, rng: &mut Rng) -> SoftSample<'n, B> {
        let sample_head = |head: &HeadDistribution<'n, B>| match head {
            HeadDistribution::Gaussian { before_tanh, log_std, .. } => {
                let log_std = learned(log_std).tanh().affine(LOG_STD_SCALE, LOG_STD_SHIFT);
                let draws = noise(backend, before_tanh, || rng.normal() as f32);
                let unsquashed = log_std.exp() * draws + before_tanh;
                let entropy =
                    log_std.affine(1.0, HALF_LN_2PI + 0.5) + log_slope_of_tanh(&unsquashed);
                (unsquashed.tanh(), entropy)
            }
            HeadDistribution::Categorical(categorical) => {
                let choice = categorical.straight_through_sample(backend, 1.0, rng);
                (choice, categorical.entropy_terms().row_sums())
            }
        };
        let (actions, entropies): (Vec<_>, _) = self.heads.iter().map(sample_head).unzip();
        SoftSample { actions: Var::concat(&actions), entropies }
    }

    /// Returns a head's entropy, if it is categorical.
    pub fn categorical_entropy(&self, head: usize) -> Option<Var<'n, B>> {
        match &self.heads[head] {
            HeadDistribution::Categorical(it) => Some(it.entropy_terms().row_sums()),
            HeadDistribution::Gaussian { .. } => None,
        }
    }
}

/// Computes ln(1 − tanh² x) as ln 4 + ln σ(2x) + ln σ(−2x), which stays exact where tanh saturates.
/// Those two sigmoids are the softmax of x and −x.
fn log_slope_of_tanh<'n, B: Backend>(x: &Var<'n, B>) -> Var<'n, B> {
    let column = x.reshape(1);
    let log_sigmoids = Var::concat(&[column.clone(), -column]).log_softmax();
    log_sigmoids.row_sums().affine(1.0, 2.0 * LN_2).reshape(x.value().column_count())
}
