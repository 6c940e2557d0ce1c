//! Adam's settings. The moments live with each back end's networks.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    pub learning_rate: f64,
    pub betas: [f64; 2],
    pub epsilon: f64,
    /// Each network's gradient is scaled down to at most this length.
    pub max_gradient_norm: f64,
}

/// One step's numbers, with the bias corrections folded in. With `g` the clipped gradient:
/// `m ← β₁m + (1−β₁)g`, `v ← β₂v + (1−β₂)g²`, `θ ← θ − rate·m / (√v + epsilon)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamStep {
    pub rate: f32,
    pub betas: [f32; 2],
    pub epsilon: f32,
    pub max_gradient_norm: f32,
}

impl Adam {
    /// Steps count from 1.
    pub fn step(&self, number: u64) -> AdamStep {
        let [first, second] = self.betas.map(|beta| 1.0 - libm::pow(beta, number as f64));
        AdamStep {
            rate: (self.learning_rate * second.sqrt() / first) as f32,
            betas: self.betas.map(|beta| beta as f32),
            epsilon: (self.epsilon * second.sqrt()) as f32,
            max_gradient_norm: self.max_gradient_norm as f32,
        }
    }
}
