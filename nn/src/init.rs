//! Orthogonal initialisation.

use crate::architecture::Architecture;
use crate::native;
use crate::weights::Weights;

const HIDDEN_GAIN: f32 = std::f32::consts::SQRT_2;
/// This is √3. A GRU's three matrices are filled as one, which leaves each with a gain of about 1.
const GRU_GAIN: f32 = 1.732_050_8;

impl Weights {
    /// Orthogonal weights (gain √2 in the dense hidden layers), zero biases, and every constant at
    /// `constant`. `normal` gives standard normal draws.
    pub fn orthogonal(
        architecture: &Architecture,
        networks: usize,
        head_gain: f32,
        constant: f32,
        mut normal: impl FnMut() -> f32,
    ) -> Self {
        let mut weights = Self::zeros(architecture, networks);
        for parameters in &mut weights.networks {
            for index in 0..architecture.dense_layers() {
                let layer = architecture.layer(index);
                fill(&mut parameters[layer.weights()], layer.outputs, HIDDEN_GAIN, &mut normal);
            }
            if architecture.is_recurrent {
                let of_inputs = architecture.layer(architecture.dense_layers());
                for layer in [of_inputs, architecture.recurrent_layer()] {
                    fill(&mut parameters[layer.weights()], layer.outputs, GRU_GAIN, &mut normal);
                }
            }
            let head = architecture.head();
            fill(&mut parameters[head.weights()], head.inputs, head_gain, &mut normal);
            parameters[head.biases().end..].fill(constant);
        }
        weights
    }
}

/// Makes the rows of `matrix` orthogonal, or its columns if they are fewer, each of length `gain`.
fn fill(matrix: &mut [f32], columns: usize, gain: f32, normal: impl FnMut() -> f32) {
    let rows = matrix.len() / columns;
    let length = rows.max(columns);
    let mut vectors: Vec<f32> = std::iter::repeat_with(normal).take(matrix.len()).collect();
    for done in 0..rows.min(columns) {
        let (basis, rest) = vectors.split_at_mut(done * length);
        let vector = &mut rest[..length];
        // Gram-Schmidt, twice: once loses orthogonality in single precision.
        for unit in basis.chunks(length).chain(basis.chunks(length)) {
            native::add_scaled(vector, -native::dot(vector, unit), unit);
        }
        let norm = native::dot(vector, vector).sqrt();
        vector.iter_mut().for_each(|value| *value /= norm);
    }
    for (index, value) in matrix.iter_mut().enumerate() {
        let transposed = index % columns * rows + index / columns;
        *value = gain * vectors[if rows <= columns { index } else { transposed }];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shorter_side_is_orthogonal_with_the_gain_as_its_length() {
        let mut rng = brink_common::random::Rng::new(&[1]);
        for (rows, columns) in [(6, 128), (128, 128), (190, 32), (1, 7)] {
            let mut matrix = vec![0.0; rows * columns];
            fill(&mut matrix, columns, 2.0, || rng.normal() as f32);
            let entry = |vector: usize, along: usize| match rows <= columns {
                true => matrix[vector * columns + along],
                false => matrix[along * columns + vector],
            };
            for a in 0..rows.min(columns) {
                for b in 0..=a {
                    let dot: f32 = (0..rows.max(columns)).map(|i| entry(a, i) * entry(b, i)).sum();
                    assert!((dot - if a == b { 4.0 } else { 0.0 }).abs() < 1e-5, "{a}·{b} = {dot}");
                }
            }
        }
    }
}
